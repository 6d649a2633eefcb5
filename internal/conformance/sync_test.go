package conformance

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcluster "sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/svckit/svckit/examples/operator/tenantsync"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
	"github.com/svckit/svckit/translate/vcluster"
)

// syncHost has the upper half of dualStack's Service ranges, so that its addresses can be
// borrowed. Half of its node ports are outside dualStack's range.
var syncHost = &cluster{ranges: "10.96.128.0/17,fd00:10:96::8000/113", nodePorts: "32568-32967"}

func TestTheBorrowedAddressLosesNoSource(t *testing.T) {
	// The sides are swapped here, so that the target can have an address outside the source's range.
	sources := syncHost.use(t).services()
	targets := dualStack.use(t).services()
	opts := fixture.Must(vcluster.New(vcluster.Config{Name: "vc", HostNamespace: "tenant"})).Options()
	create(t, sources, fixture.Service("stranger", "clusterIP: 10.96.128.9"))
	for name, address := range map[string]string{"outside-the-range": "10.96.0.9", "taken": "10.96.128.9"} {
		t.Run(name, func(t *testing.T) {
			source := fixture.Must(sources.Create(t.Context(), fixture.Service(name, "")))
			target := fixture.Must(translate.Copy(source, opts))
			target.Spec.ClusterIP = address
			create(t, targets, target)

			services := &syncer.Syncer{Source: sources, Target: targets, Options: opts}
			for range 3 {
				_, err := services.Sync(t.Context(), fixture.Key(name))
				require.ErrorContains(t, err, address)
				require.Equal(t, source.Spec.ClusterIP, get(t, sources, fixture.Key(name)).Spec.ClusterIP)
			}
			require.NotContains(t, get(t, targets, shape.Key(target)).Annotations, "svckit/restore")
		})
	}
}

func TestTheWatchDrivenSyncer(t *testing.T) {
	tenant := dualStack.use(t)
	sources := tenant.services()
	targets := syncHost.use(t).services()
	opts := translate.Options{
		Scheme:    fixture.Must(translate.TableScheme("red", map[string]string{fixture.Namespace: "tenant"})),
		Untrusted: &translate.Untrusted{},
	}
	target := func(name string) *corev1.Service { return get(t, targets, fixture.Key("tenant/"+name)) }
	create(t, targets, fixture.Must(translate.Copy(fixture.Service("orphan", ""), opts)))

	managerOptions := ctrl.Options{}
	managerOptions.Metrics.BindAddress = "0"
	managerOptions.Controller.SkipNameValidation = new(true)
	manager := fixture.Must(ctrl.NewManager(tenant.config, managerOptions))
	require.NoError(t, tenantsync.Add(manager, fixture.Must(ctrlcluster.New(syncHost.config)), opts))
	startManager(t, manager)
	eventually(t, "a target whose source went earlier is deleted", func() bool { return target("orphan") == nil })

	create(t, sources, fixture.Web("type: LoadBalancer, externalIPs: [192.0.2.1]"))
	eventually(t, "the target is created", func() bool { return target("web") != nil })
	require.Empty(t, target("web").Spec.ExternalIPs)
	eventually(t, "the tenant is told", tenant.raised(t, "ServiceWithheld", "web", "spec.externalIPs[0]"))

	published := target("web")
	published.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	fixture.Must(targets.UpdateStatus(t.Context(), target("web"), published))
	addresses := func() int { return len(get(t, sources, fixture.Key("web")).Status.LoadBalancer.Ingress) }
	eventually(t, "the status is copied back", func() bool { return addresses() == 1 })

	require.NoError(t, targets.Delete(t.Context(), shape.Key(published), metav1.Preconditions{}))
	eventually(t, "a deleted target is made again", func() bool { return target("web") != nil && addresses() == 0 })

	require.NoError(t, sources.Delete(t.Context(), fixture.Key("web"), metav1.Preconditions{}))
	eventually(t, "the target goes with its source", func() bool { return target("web") == nil })
}

func TestRandomSyncBetweenTwoClusters(t *testing.T) {
	source := dualStack.use(t)
	target := syncHost.use(t)
	tally := synctest.Tally{}
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, errors.Join(source.clear(), target.clear()))
		synctest.Random(t, dice(t), source.services(), target.services(), source.version, tally)
	})
	t.Log(tally)
	tally.RequireAll(t)
}
