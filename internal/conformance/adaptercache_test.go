package conformance

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

func startAdapterOn(
	t *testing.T,
	config *rest.Config,
	on ctrl.Options,
	opts controllerruntime.Options,
) *controllerruntime.Services {
	mgr := quietManager(config, on)
	opts.Name = "adapter"
	services := fixture.Must(controllerruntime.New(mgr, opts))
	startManager(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(t.Context()))
	return services
}

func TestTheAdapterAsksTheServerOutsideTheCachedNamespaces(t *testing.T) {
	c, owner := collected.use(t), configMap("outside")
	c.add(t, owner)
	var on ctrl.Options
	on.Cache.DefaultNamespaces = map[string]cache.Config{metav1.NamespaceDefault: {}}
	config, writes := countingWrites(c.config)
	services := startAdapterOn(t, config, on, controllerruntime.Options{Plan: plan.Options{Prune: true}})

	for _, name := range []string{"old", "old", "web"} {
		fixture.Must(services.Reconcile(t.Context(), owner, fixture.Services(name+": selector: null")))
	}
	svc, opts := get(t, c.services(), fixture.Key("web")), endpoints.Options{Allow: endpoints.AnyAddress}
	assert.Nil(t, get(t, c.services(), fixture.Key("old")))
	assert.EqualValues(t, 3, writes.Load(), "two creates and a prune")

	fixture.Must(services.ReconcileEndpoints(t.Context(), owner, svc, slicetest.At("192.0.2.1"), opts))
	published := fixture.Must(services.EndpointsClient().ListSlices(t.Context(), svc.Namespace, labels.Everything()))
	assert.Contains(t, slicetest.Addresses(published), "192.0.2.1")
}

func TestTheAdapterUnderReadYourWrites(t *testing.T) {
	readingOwnWrites := func() ctrl.Options {
		return ctrl.Options{Client: client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}}}
	}
	// bounded makes a hang a failure.
	bounded := func(t *testing.T) context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		t.Cleanup(cancel)
		return ctx
	}

	t.Run("a pin moves to another Service after a dry run", func(t *testing.T) {
		c, owner := collected.use(t), configMap("own-writes-pin")
		c.add(t, owner)
		services := startAdapterOn(
			t,
			c.config,
			readingOwnWrites(),
			controllerruntime.Options{Plan: plan.Options{Prune: true}},
		)
		old := fixture.Must(services.Apply(bounded(t), owner, fixture.Services("old: type: NodePort"))).
			Service(fixture.Key("old"))
		eventually(t, "the cache has it", func() bool {
			return len(fixture.Must(services.Client().List(t.Context(), old.Namespace, labels.Everything()))) == 1
		})
		renamed := fixture.Web("type: NodePort")
		renamed.Spec.Ports[0].NodePort = old.Spec.Ports[0].NodePort

		fixture.Must(services.Apply(bounded(t), owner, []*corev1.Service{renamed}))

		require.Equal(t, old.Spec.Ports, get(t, c.services(), fixture.Key("web")).Spec.Ports)
	})

	t.Run("a read does not wait for a write that the cache filters out", func(t *testing.T) {
		c, owner, filtered := collected.use(t), configMap("own-writes-filter"), readingOwnWrites()
		c.add(t, owner)
		filtered.Cache.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"cached": "yes"})
		services := startAdapterOn(t, c.config, filtered, controllerruntime.Options{Plan: plan.Options{Prune: true}})
		fixture.Must(services.Apply(bounded(t), owner, fixture.Services("web")))

		result := fixture.Must(services.Apply(bounded(t), owner, fixture.Services("web")))

		require.Equal(t, []plan.Action{plan.None}, actions(result))
	})

	t.Run("an Endpoints object is deleted with no right to watch them", func(t *testing.T) {
		c := collected.use(t)
		const user = "no-endpoints-watch"
		named := metav1.ObjectMeta{Name: user}
		legacy := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "legacy"}} //nolint:staticcheck
		c.add(t, legacy,
			&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"endpoints"}, Verbs: []string{"get", "delete"}},
				{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"create"}},
			}},
			&rbacv1.ClusterRoleBinding{
				ObjectMeta: named,
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
				Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
			})
		slices := startAdapterOn(t, c.as(t, user), readingOwnWrites(), controllerruntime.Options{}).EndpointsClient()
		key := client.ObjectKeyFromObject(legacy)

		require.NoError(t, slices.DeleteEndpoints(bounded(t), key, metav1.Preconditions{}))

		require.True(t, apierrors.IsNotFound(c.client.Get(t.Context(), key, legacy)))
	})
}

func TestAListOfNothingIsEmpty(t *testing.T) {
	c := collected.use(t)
	create(t, c.services(), fixture.Web(""))
	c.add(t, slicetest.Slice("listed", "m", ""))
	adapter := controllerruntime.NewForClient(c.client, controllerruntime.Options{}).Client()
	clientGo := c.services()
	clientGo.Endpoints = apply.ClientGoEndpoints(c.clientset.DiscoveryV1().EndpointSlices)

	for name, reader := range map[string]apply.Funcs{"client-go": clientGo, "controller-runtime": adapter} {
		assert.Len(t, fixture.Must(reader.List(t.Context(), "shop", labels.Everything())), 1, name)
		assert.Empty(t, fixture.Must(reader.List(t.Context(), "shop", labels.Nothing())), name)
		assert.NotEmpty(t, fixture.Must(reader.Endpoints.ListSlices(t.Context(), "shop", labels.Everything())), name)
		assert.Empty(t, fixture.Must(reader.Endpoints.ListSlices(t.Context(), "shop", labels.Nothing())), name)
	}
}

func TestClientGosPlainFakeKeepsNoDryRun(t *testing.T) {
	pinned := func(name string, nodePort int32) *corev1.Service {
		svc := fixture.Service(name, "type: NodePort")
		svc.Spec.Ports[0].NodePort = nodePort
		return svc
	}
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	for name, adapt := range map[string]func(*fake.Clientset) apply.Funcs{
		"updates": func(c *fake.Clientset) apply.Funcs { return apply.ClientGo(c.CoreV1().Services) },
		"patches": func(c *fake.Clientset) apply.Funcs { return apply.ClientGoPatch(c.CoreV1().Services) },
	} {
		t.Run(name, func(t *testing.T) {
			services := adapt(fake.NewClientset())
			reconcile(t, services, []*corev1.Service{pinned("old", 30080)}, opts)

			reconcile(t, services, []*corev1.Service{pinned("web", 30080)}, opts)
			live := get(t, services, fixture.Key("web"))
			require.EqualValues(t, 30080, live.Spec.Ports[0].NodePort)

			moved := live.DeepCopy()
			moved.Spec.Ports[0].NodePort = 30081
			require.NoError(t, services.DryRunUpdate(t.Context(), live.DeepCopy(), moved))
			require.Equal(t, live.Spec, get(t, services, fixture.Key("web")).Spec)
		})
	}
}
