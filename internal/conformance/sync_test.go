package conformance

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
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

func TestATargetThatAWebhookWouldOpenIsNotCreated(t *testing.T) {
	host := syncHost.use(t)
	sources := dualStack.use(t).services()
	admit(t, host, func(svc *corev1.Service, _ bool) error {
		svc.Spec.LoadBalancerSourceRanges = nil
		return nil
	})
	create(t, sources, fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]"))
	opts := translate.Options{Scheme: fixture.Must(translate.OneToOneScheme("red", "")), Trusted: true}

	for _, target := range []apply.Client{
		host.services(),
		controllerruntime.NewForClient(host.client, controllerruntime.Options{}).Client(),
	} {
		_, err := (&syncer.Syncer{Source: sources, Target: target, Options: opts}).Sync(t.Context(), fixture.Key("web"))
		require.ErrorContains(t, err, "does not keep spec.loadBalancerSourceRanges")
		require.Nil(t, get(t, target, fixture.Key("web")))
	}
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
