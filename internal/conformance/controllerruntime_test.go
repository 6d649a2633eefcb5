package conformance

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// startAdapter runs a manager whose cache shows only the Services labelled cached=yes.
// To the adapter, any other looks as one does that the cache has not heard of yet.
func startAdapter(t *testing.T, config *rest.Config, opts controllerruntime.Options) *controllerruntime.Services {
	var managerOptions ctrl.Options
	managerOptions.Metrics.BindAddress = "0"
	managerOptions.Cache.ByObject = map[client.Object]cache.ByObject{
		&corev1.Service{}: {Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})},
	}
	manager := fixture.Must(ctrl.NewManager(config, managerOptions))
	opts.Name = cmp.Or(opts.Name, "adapter")
	services := fixture.Must(controllerruntime.New(manager, opts))
	startManager(t, manager)
	require.True(t, manager.GetCache().WaitForCacheSync(t.Context()))
	return services
}

func TestAdapter(t *testing.T) {
	web := fixture.Key("web")
	adopt := controllerruntime.Options{Plan: plan.Options{Ownership: ownership.Policy{Takeover: ownership.Adopt}}}
	settle := func(t *testing.T, services *controllerruntime.Services, owner client.Object, desired ...*corev1.Service) {
		t.Helper()
		result, err := services.Reconcile(t.Context(), owner, desired)
		require.NoError(t, err)
		require.Zero(t, result)
	}

	t.Run("it knows the server's version", func(t *testing.T) {
		c := collected.use(t)
		require.Equal(t, c.version.Minor(), startAdapter(t, c.config, adopt).ServerVersion().Minor())
	})

	for name, patch := range map[string]bool{"updates": false, "patches": true} {
		t.Run("it "+name+" a Service that its cache hides, once and under its name", func(t *testing.T) {
			c, owner := collected.use(t), configMap("adapter-"+name)
			c.add(t, owner)
			create(t, c.services(), fixture.Web("type: NodePort"))
			old := get(t, c.services(), web)
			config, writes := countingWrites(c.config)
			opts := adopt
			opts.Patch = patch
			services := startAdapter(t, config, opts)

			for range 2 {
				settle(t, services, owner, fixture.Web("type: NodePort, labels: {a: b}"))
			}

			stored := get(t, c.services(), web)
			require.EqualValues(t, 1, writes.Load())
			requireSame(t, old.Spec, stored.Spec)
			require.True(t, metav1.IsControlledBy(stored, owner))
			isOurs := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "adapter" }
			require.True(t, slices.ContainsFunc(stored.ManagedFields, isOurs))
			eventually(t, "there is an Event", c.raised(t, "ServiceUpdate", owner.Name, "shop/web"))
		})
	}

	t.Run("a teardown finds a Service that the cache has not seen", func(t *testing.T) {
		c, owner := collected.use(t), configMap("adapter-teardown")
		c.add(t, owner)
		services := startAdapter(t, c.config, controllerruntime.Options{})
		settle(t, services, owner, fixture.Web(""))

		result, err := services.Teardown(t.Context(), owner)

		require.NoError(t, err)
		require.Zero(t, result)
		require.Nil(t, get(t, c.services(), web))
	})

	t.Run("a stale copy of an owner does not take back what was orphaned", func(t *testing.T) {
		c, owner := collected.use(t), configMap("adapter-orphan")
		c.add(t, owner)
		config, writes := countingWrites(c.config)
		services := startAdapter(t, config, adopt)
		settle(t, services, owner, fixture.Web(""))
		require.NoError(t, c.client.Delete(t.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		eventually(t, "it is orphaned", func() bool { return len(get(t, c.services(), web).OwnerReferences) == 0 })

		result, err := services.Reconcile(t.Context(), owner, fixture.Services("web"))

		require.NoError(t, err)
		require.Positive(t, result.RequeueAfter)
		require.EqualValues(t, 1, writes.Load(), "only the create")
		require.Empty(t, get(t, c.services(), web).OwnerReferences)
	})

	t.Run("it confirms a cluster-scoped owner", func(t *testing.T) {
		c, owner := collected.use(t), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "adapter"}}
		c.add(t, owner)
		create(t, c.services(), fixture.Web(""))

		settle(t, startAdapter(t, c.config, adopt), owner, fixture.Web(""))

		require.True(t, metav1.IsControlledBy(get(t, c.services(), web), owner))
	})

	t.Run("a dry run saves a Service whose recreate would be refused", func(t *testing.T) {
		c, owner := collected.use(t), configMap("adapter-recreate")
		c.add(t, owner)
		services := startAdapter(t, c.config, controllerruntime.Options{Plan: plan.Options{Recreate: plan.RecreateAlways}})
		settle(t, services, owner, fixture.Web(""))
		old := get(t, c.services(), web)

		_, err := services.Reconcile(t.Context(), owner, []*corev1.Service{fixture.Web("ipFamilies: [IPv6]")})

		require.ErrorContains(t, err, "IPv6")
		requireSame(t, old, get(t, c.services(), web))
	})
}

// startManager returns the function that stops it, which the test's end calls too.
func startManager(t testing.TB, manager ctrl.Manager) func() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- manager.Start(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// raised returns a check for an Event about the named owner, with the text in its note.
func (c *cluster) raised(t *testing.T, reason, owner, text string) func() bool {
	return func() bool {
		var events eventsv1.EventList
		require.NoError(t, c.client.List(t.Context(), &events, client.InNamespace(fixture.Namespace)))
		return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Reason == reason && e.Regarding.Name == owner && strings.Contains(e.Note, text)
		})
	}
}
