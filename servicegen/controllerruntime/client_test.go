package controllerruntime_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// behindEmptyCache returns a client that writes to cluster, and whose reads see nothing.
func behindEmptyCache(cluster client.WithWatch) client.Client {
	cache := fake.NewClientBuilder().Build()
	return interceptor.NewClient(cluster, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return cache.Get(ctx, key, obj, opts...)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return cache.List(ctx, list, opts...)
		},
	})
}

func TestAServiceThatTheCacheLacksIsCreatedOnceAndTornDown(t *testing.T) {
	cluster, server := newCluster()
	services := controllerruntime.NewForClient(
		behindEmptyCache(cluster),
		controllerruntime.Options{Name: "web", APIReader: cluster},
	)
	for range 2 {
		result, err := services.Reconcile(t.Context(), deployment(), []*corev1.Service{service("shop", "web")})
		require.NoError(t, err)
		require.Zero(t, result)
	}

	result, err := services.Teardown(t.Context(), deployment())

	require.NoError(t, err)
	assert.Zero(t, result)
	assert.Equal(
		t,
		[]servicetest.Request{request(servicetest.Create, "web"), request(servicetest.Delete, "web")},
		server.Writes(),
	)
}

func TestASettledPassReadsOnlyTheCache(t *testing.T) {
	cluster, _ := newCluster()
	apiReader, apiServer := newCluster()
	services := controllerruntime.NewForClient(cluster, controllerruntime.Options{APIReader: apiReader})
	desired := []*corev1.Service{service("shop", "web")}
	_, err := services.Reconcile(t.Context(), deployment(), desired)
	require.NoError(t, err)
	apiServer.Reset()

	_, err = services.Reconcile(t.Context(), deployment(), desired)

	require.NoError(t, err)
	assert.Empty(t, apiServer.Requests())
}

func TestAnOwnerIsConfirmedBeforeAServiceGainsItsReference(t *testing.T) {
	for _, c := range []struct {
		name string
		// onServer says how the server's owner differs from the one that the pass has.
		onServer func(*appsv1.Deployment)
		adopted  bool
	}{
		{name: "it exists", onServer: func(*appsv1.Deployment) {}, adopted: true},
		{name: "only its status has changed", onServer: func(d *appsv1.Deployment) { d.ResourceVersion = "8" }, adopted: true},
		{name: "its spec has changed", onServer: func(d *appsv1.Deployment) {
			d.ResourceVersion = "8"
			d.Generation = 2
		}},
		{name: "an annotation has changed", onServer: func(d *appsv1.Deployment) {
			d.ResourceVersion = "8"
			d.Annotations = map[string]string{"example.com/expose": "true"}
		}},
		{name: "it is gone", onServer: func(d *appsv1.Deployment) { d.Name = "another" }},
		{name: "it was made again", onServer: func(d *appsv1.Deployment) { d.UID = "u2" }},
		{name: "it is terminating", onServer: func(d *appsv1.Deployment) {
			d.Finalizers = []string{metav1.FinalizerOrphanDependents}
			d.DeletionTimestamp = ptr.To(metav1.Now())
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			stored := deployment()
			stored.ResourceVersion = "7"
			stored.Generation = 1
			c.onServer(stored)
			cluster, server := newCluster(stored, service("shop", "web"))
			services := controllerruntime.NewForClient(cluster, controllerruntime.Options{
				APIReader: cluster,
				Plan:      plan.Options{Ownership: ownership.Policy{Takeover: ownership.Adopt}},
			})

			read := deployment()
			read.ResourceVersion = "7"
			read.Generation = 1

			desired := []*corev1.Service{service("shop", "web")}
			opts, err := services.PlanOptions(read)
			require.NoError(t, err)
			byHand, err := apply.Plan(t.Context(), services.Client(), desired, opts)
			require.NoError(t, err)
			assert.Equal(t, c.adopted, byHand.Writes() == 1, "in a call of package apply too")

			result, err := services.Reconcile(t.Context(), read, desired)

			require.NoError(t, err)
			assert.Equal(t, c.adopted, result.RequeueAfter == 0)
			assert.Equal(t, c.adopted, len(server.Writes()) == 1)
			assert.Equal(t, c.adopted, metav1.IsControlledBy(server.Services()[0], deployment()))
		})
	}
}

func TestAStatusWriteIsLockedToTheVersionThatWasRead(t *testing.T) {
	for name, patch := range map[string]bool{"update": false, "patch": true} {
		t.Run(name, func(t *testing.T) {
			balancer := service("shop", "web")
			balancer.Spec.Type = corev1.ServiceTypeLoadBalancer
			cluster, server := newCluster(balancer)
			c := controllerruntime.NewForClient(cluster, controllerruntime.Options{Patch: patch}).Client()
			live := server.Services()[0]
			merged := live.DeepCopy()
			merged.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}

			stored, err := c.UpdateStatus(t.Context(), live.DeepCopy(), merged.DeepCopy())
			require.NoError(t, err)
			assert.Equal(t, merged.Status, stored.Status)
			assert.Equal(t, stored, server.Services()[0])

			_, err = c.UpdateStatus(t.Context(), live, merged)
			assert.ErrorContains(t, err, "has been modified")
		})
	}
}
