package syncer_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

func reasons(result syncer.Result) []string {
	var found []string
	for _, event := range result.Events() {
		found = append(found, event.Reason)
	}
	return found
}

func untrusted() translate.Options {
	return translate.Options{Untrusted: &translate.Untrusted{Types: synctest.AllTypes()}}
}

// onHost gives a new rig another cluster for its targets.
func (r *rig) onHost(opts servicetest.Options) *rig {
	r.target = newSide(opts)
	r.Target = r.target
	return r
}

func TestADroppedValueIsReportedOnceAndOutlastsARestart(t *testing.T) {
	for name, opts := range map[string]translate.Options{"trusted": {}, "untrusted": untrusted()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, opts).onHost(servicetest.Options{ServerVersion: version.MajorMinor(1, 29)})
			require.NoError(t, r.source.server.Seed(fixture.Web("trafficDistribution: PreferClose")))
			assert.Contains(t, reasons(fixture.Must(r.sync(web))), "ServiceCreateNotKept")

			r.Syncer = &syncer.Syncer{Source: r.source, Target: r.target, Options: r.Options}
			assert.Empty(t, reasons(fixture.Must(r.sync(web))))
			assert.Equal(t, []servicetest.Verb{servicetest.Create}, r.target.verbs())
			assert.Empty(t, r.source.Writes())
		})
	}
}

func TestATargetThatWouldLoseARestrictionIsNotWritten(t *testing.T) {
	const closed = "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]"
	dropsRanges := func(svc *corev1.Service) error {
		svc.Spec.LoadBalancerSourceRanges = nil
		return nil
	}
	for _, c := range []struct{ name, before string }{
		{name: "a create"},
		{name: "an update", before: "type: NodePort"},
		{name: "a recreate", before: "clusterIP: None"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(
				t,
				translate.Options{RecreateTarget: plan.RecreateAlways},
			).onHost(servicetest.Options{Admit: dropsRanges})
			if c.before != "" {
				r.synced(fixture.Web(c.before))
				require.NoError(t, r.source.server.Remove(web))
			}
			require.NoError(t, r.source.server.Seed(fixture.Web(closed)))
			result, err := r.sync(web)
			_, failure := result.Retry(err)
			assert.ErrorContains(t, failure, "does not keep spec.loadBalancerSourceRanges", "it is retried with backoff")
			assert.Empty(t, r.target.Writes())
			assert.Empty(t, r.source.Writes())
		})
	}
}

func TestRangesThatTheHostWidensStillNarrowARunningLoadBalancer(t *testing.T) {
	const tenants, hosts = "10.0.0.0/8", "192.0.2.0/24"
	for _, c := range []struct {
		name   string
		admit  func(*corev1.Service)
		writes []servicetest.Verb
		want   []string
	}{
		{
			name:   "it adds a range of its own",
			admit:  func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = []string{tenants, hosts} },
			writes: []servicetest.Verb{servicetest.Update},
			want:   []string{tenants, hosts},
		},
		{name: "it drops the ranges", admit: func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = nil }},
		{name: "it also drops the tenant from the selector", admit: func(svc *corev1.Service) {
			svc.Spec.LoadBalancerSourceRanges = []string{tenants, hosts}
			svc.Spec.Selector = map[string]string{"app": "web"}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, untrusted()).onHost(servicetest.Options{Admit: func(svc *corev1.Service) error {
				if len(svc.Spec.LoadBalancerSourceRanges) > 0 {
					c.admit(svc)
				}
				return nil
			}})
			r.synced(fixture.Web("type: LoadBalancer"))
			require.NoError(t, r.source.server.Edit(web, func(svc *corev1.Service) {
				svc.Spec.LoadBalancerSourceRanges = []string{tenants}
			}))
			for range 3 {
				_, err := r.sync(web)
				assert.ErrorContains(t, err, "does not keep")
			}
			assert.Equal(t, c.writes, r.target.verbs())
			assert.Equal(t, c.want, r.target.server.Service(web).Spec.LoadBalancerSourceRanges)
		})
	}
}

func TestATenantLearnsNothingOfOthers(t *testing.T) {
	const secret = "first-customer"
	for name, refusal := range map[string]error{
		"from a quota":           apierrors.NewForbidden(corev1.Resource("services"), "web", errors.New("exceeded quota: "+secret)),
		"from a webhook's value": nil,
	} {
		t.Run(name, func(t *testing.T) {
			admit := func(svc *corev1.Service) error {
				svc.Labels["a"] = secret
				return refusal
			}
			r := newRig(t, untrusted()).onHost(servicetest.Options{Admit: admit})
			require.NoError(t, r.source.server.Seed(fixture.Web("labels: {a: x}")))
			result, _ := r.sync(web)
			assert.Equal(t, corev1.EventTypeWarning, result.Events()[0].Type)
			assert.NotContains(t, fmt.Sprint(result.Events()), secret)
			assert.Contains(t, fmt.Sprint(result.Outcomes), secret, "the operator can see it")
		})
	}
}

func TestATenantIsToldWhichNodePortTheHostListensOn(t *testing.T) {
	r := newRig(t, untrusted())
	require.NoError(t, r.source.server.Seed(fixture.Web("type: NodePort, ports: [{port: 80, nodePort: 30080}]")))
	events := fixture.Must(r.sync(web)).Events()
	require.Len(t, events, 2)
	assert.Contains(
		t,
		events[1].Message,
		fmt.Sprintf("on %d, not on 30080", r.target.server.Service(web).Spec.Ports[0].NodePort),
	)

	r.label(r.source, "x")
	assert.Equal(t, []string{"ServiceUpdate"}, reasons(fixture.Must(r.sync(web))))
}

func TestAFamilyThatTheHostLacksIsReportedAndHoldsBackNoEdit(t *testing.T) {
	r := newRig(t, translate.Options{}).onHost(servicetest.Options{ServiceRanges: upperHalf[:1]})
	r.synced(fixture.Web(""))
	require.NoError(t, r.source.server.Edit(web, func(svc *corev1.Service) {
		svc.Spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicyRequireDualStack)
	}))
	r.label(r.source, "x")
	_, err := r.sync(web)
	assert.ErrorContains(t, err, "ipFamilyPolicy")
	assert.Equal(t, "x", r.target.server.Service(web).Labels["a"])
}

func TestATerminatingNamespaceIsTriedAgain(t *testing.T) {
	r := newRig(t, translate.Options{}).onHost(servicetest.Options{Admit: func(svc *corev1.Service) error {
		err := apierrors.NewForbidden(corev1.Resource("services"), svc.Name, errors.New("the namespace is being terminated"))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
		return err
	}})
	require.NoError(t, r.source.server.Seed(fixture.Web("")))
	assert.NotZero(t, fixture.Must(r.sync(web)).RequeueAfter)
}

func TestASavedSourceIsGoneByTheEndOfThePass(t *testing.T) {
	r := newRig(t, borrowAddress())
	require.NoError(t, r.source.server.Seed(fixture.Web("")))
	fixture.Must(r.sync(web))
	fixture.Must(r.sync(web))
	require.Equal(t, []servicetest.Verb{servicetest.Delete, servicetest.Create}, r.source.verbs())

	require.NoError(t, r.source.server.Remove(web))
	r.Syncer = &syncer.Syncer{Source: r.source, Target: r.target, Options: r.Options}
	fixture.Must(r.sync(web))
	assert.Empty(t, r.source.server.Services())
	assert.Empty(t, r.target.server.Services())
}

func TestNoTargetOfTheClusterIsASource(t *testing.T) {
	syncAll := func(from, to *servicetest.Server, tenant string) {
		opts := translate.Options{Scheme: fixture.Must(translate.FlatScheme(tenant, tenant)), Trusted: true}
		for _, svc := range from.Services() {
			fixture.Must((&syncer.Syncer{Source: from, Target: to, Options: opts}).Sync(t.Context(), shape.Key(svc)))
		}
	}
	cluster := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, cluster.Seed(fixture.Web("")))
	for range 3 {
		syncAll(cluster, cluster, "red")
		syncAll(cluster, cluster, "blue")
	}
	assert.Len(t, cluster.Services(), 3)

	outer := servicetest.NewServer(servicetest.Options{})
	syncAll(cluster, outer, "green")
	assert.Len(t, outer.Services(), 3, "tenants still nest across clusters")
}
