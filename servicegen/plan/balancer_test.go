package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/cloudtest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestBesideALoadBalancerController(t *testing.T) {
	cloudtest.Run(t, func(*testing.T) apply.Client { return servicetest.NewServer(servicetest.Options{}) })
}

// provisioned returns desired as it is stored once its load balancer is up, and the cloud.
func provisioned(t *testing.T, desired *corev1.Service) (*servicetest.Server, *cloudtest.Controller) {
	server := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, server.Seed(fixture.Must(plan.Merge(desired, nil, plan.MergeOptions{})).Service))
	cloud := &cloudtest.Controller{Client: server}
	for range 3 {
		require.NoError(t, cloud.Round(t.Context()))
	}
	return server, cloud
}

func TestMergeAndWriteKnowOfCloudsToo(t *testing.T) {
	nlb, private := cloudtest.Annotated(cloudtest.KindKey, "nlb"), cloudtest.Annotated(cloudtest.PrivateKey, "true")
	web := fixture.Key("web")
	edited := func(svc *corev1.Service, edit cloudtest.Edit) *corev1.Service {
		svc = svc.DeepCopy()
		edit(svc)
		return svc
	}

	t.Run("another kind needs a recreate", func(t *testing.T) {
		server, _ := provisioned(t, cloudtest.Web())
		live := server.Service(web)

		merged := fixture.Must(plan.Merge(cloudtest.Web(nlb), live, plan.MergeOptions{}))
		assert.Equal(t, []plan.Field{plan.FieldKey(plan.FieldAnnotations, cloudtest.KindKey)}, merged.Frozen)
		assert.ErrorAs(t, plan.MergeInto(cloudtest.Web(nlb), live, plan.MergeOptions{}), new(*plan.BlockedError))
		_, err := plan.Write(live, edited(live, nlb), plan.WriteOptions{})
		assert.ErrorAs(t, err, new(*plan.BlockedError))
	})

	t.Run("turning private warns", func(t *testing.T) {
		server, _ := provisioned(t, cloudtest.Web())
		live := server.Service(web)

		assert.Len(t, fixture.Must(plan.Merge(cloudtest.Web(private), live, plan.MergeOptions{})).Warnings, 1)
		assert.Len(t, fixture.Must(plan.Write(live, edited(live, private), plan.WriteOptions{}))[0].Warnings, 1)
	})

	for name, write := range map[string]func(live *corev1.Service) *corev1.Service{
		"MergeInto": func(live *corev1.Service) *corev1.Service {
			require.NoError(t, plan.MergeInto(cloudtest.Web(cloudtest.ClusterIP), live, plan.MergeOptions{}))
			return live
		},
		"Write": func(live *corev1.Service) *corev1.Service {
			body := live.DeepCopy()
			body.Spec = fixture.Must(plan.Merge(cloudtest.Web(cloudtest.ClusterIP), live, plan.MergeOptions{})).Service.Spec
			delete(body.Annotations, cloudtest.KindKey)
			return fixture.Must(plan.Write(live, body, plan.WriteOptions{}))[0].Service
		},
	} {
		t.Run(name+" keeps the kind until the cleanup is done", func(t *testing.T) {
			server, cloud := provisioned(t, cloudtest.Web(nlb))

			fixture.Must(server.Update(t.Context(), nil, write(server.Service(web))))
			require.NoError(t, cloud.Round(t.Context()))

			assert.Empty(t, cloud.Balancers)
			assert.NotContains(t, write(server.Service(web)).Annotations, cloudtest.KindKey)
		})
	}
}

func TestALosslessRecreateDoesNotMakeALoadBalancerHeadless(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	opts := plan.Options{Recreate: plan.RecreateIfLossless}
	fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web: type: LoadBalancer"), opts))
	require.NoError(t, server.Edit(fixture.Key("web"), func(svc *corev1.Service) {
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	}))
	server.Reset()

	_, err := apply.Reconcile(t.Context(), server, fixture.Services("web: clusterIP: None"), opts)

	assert.ErrorContains(t, err, "would lose the address of its load balancer")
	assert.Empty(t, server.Writes())
}
