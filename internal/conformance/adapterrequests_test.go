package conformance

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// notingRequests returns a config, and a function that gives the methods of its requests for
// a resource since the last call. It leaves out watches.
func notingRequests(config *rest.Config, resource string) (*rest.Config, func() []string) {
	var mutex sync.Mutex
	var methods []string
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/"+resource) && !r.URL.Query().Has("watch") {
				mutex.Lock()
				methods = append(methods, r.Method)
				mutex.Unlock()
			}
			return next.RoundTrip(r)
		})
	})
	return config, func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		noted := methods
		methods = nil
		return noted
	}
}

func TestRequestsOfAnOrdinaryCreateUpdateAndQuietPass(t *testing.T) {
	const get, post, put = http.MethodGet, http.MethodPost, http.MethodPut
	ours := labels.Set{"cached": "yes"}
	for _, row := range []struct {
		name   string
		cache  cache.Options
		prunes bool
		create []string
	}{
		{name: "as in the README", prunes: true, create: []string{post}},
		{name: "without pruning", create: []string{post}},
		{
			name: "a cache that filters needs a read first", prunes: true,
			cache: cache.Options{DefaultLabelSelector: ours.AsSelector()}, create: []string{get, post},
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			c, owner := cached.use(t), configMap("requests")
			c.add(t, owner)
			config, sent := notingRequests(c.config, "services")
			mgr := quietManager(config, ctrl.Options{Cache: row.cache})
			opts := controllerruntime.Options{Name: "db", Plan: plan.Options{Prune: row.prunes}}
			services := fixture.Must(controllerruntime.New(mgr, opts))
			fixture.Must(mgr.GetCache().GetInformer(t.Context(), &corev1.Service{}))
			startManager(t, mgr)
			require.True(t, mgr.GetCache().WaitForCacheSync(t.Context()))
			pass := func(port int32) []string {
				sent()
				stored := fixture.Must(services.ApplySet(t.Context(), owner, servicegen.Set{
					PodLabels: map[string]string{"app": "db"},
					Ports:     []corev1.ContainerPort{{Name: "sql", ContainerPort: port}},
					Services:  []servicegen.Template{{Labels: ours}},
				})).Service(client.ObjectKeyFromObject(owner))
				methods := sent()
				awaitCached(t, mgr, stored)
				return methods
			}

			assert.Equal(t, row.create, pass(5432))
			assert.Equal(t, []string{put}, pass(5433))
			assert.Empty(t, pass(5433))
		})
	}
}

func awaitCached(t *testing.T, mgr ctrl.Manager, stored *corev1.Service) {
	eventually(t, "the cache has the write", func() bool {
		svc := &corev1.Service{}
		return mgr.GetCache().Get(t.Context(), shape.Key(stored), svc) == nil && svc.ResourceVersion == stored.ResourceVersion
	})
}

// This cache shows the API server's own Service, so it passes for one that hides nothing.
func TestARefusedCreateLeadsToANewPlan(t *testing.T) {
	c, owner := cached.use(t), configMap("refused")
	c.add(t, owner)
	var on ctrl.Options
	on.Cache.DefaultLabelSelector = fixture.Must(labels.Parse("!hidden"))
	config, sent := notingRequests(c.config, "services")
	services := startAdapterOn(t, config, on, controllerruntime.Options{Plan: plan.Options{Prune: true}})
	old := fixture.Must(services.Apply(t.Context(), owner, fixture.Services("web: labels: {hidden: 'yes'}")))
	sent()

	result := fixture.Must(services.Apply(t.Context(), owner, fixture.Services("web: labels: {hidden: still}")))

	assert.Equal(t, http.MethodPost, sent()[0])
	assert.Equal(t, []plan.Action{plan.Update}, actions(result))
	stored := get(t, c.services(), fixture.Key("web"))
	assert.Equal(t, old.Service(fixture.Key("web")).UID, stored.UID)
	assert.Equal(t, "still", stored.Labels["hidden"])
}

func TestNothingThatTheAdapterReturnsSharesMemoryWithTheCache(t *testing.T) {
	for name, prunes := range map[string]bool{"with a list": true, "with a get": false} {
		t.Run(name, func(t *testing.T) {
			c, owner, web := cached.use(t), configMap("sharing"), fixture.Key("web")
			c.add(t, owner)
			mgr := quietManager(c.config, ctrl.Options{})
			opts := controllerruntime.Options{Name: "db", Plan: plan.Options{Prune: prunes}}
			services := fixture.Must(controllerruntime.New(mgr, opts))
			startManager(t, mgr)
			require.True(t, mgr.GetCache().WaitForCacheSync(t.Context()))
			awaitCached(t, mgr, fixture.Must(services.Apply(t.Context(), owner, fixture.Services("web"))).Service(web))
			inCache := &corev1.Service{}
			require.NoError(t, mgr.GetCache().Get(t.Context(), web, inCache, client.UnsafeDisableDeepCopy))

			returned := fixture.Must(services.Client().List(t.Context(), web.Namespace, labels.SelectorFromSet(inCache.Labels)))
			returned = append(returned, fixture.Must(services.Client().Get(t.Context(), web)))
			for _, member := range []apply.Member{
				{Service: fixture.Web("")},
				{Service: fixture.Web(""), CreateOnly: true},
				{Service: fixture.Web(""), Err: assert.AnError},
				{Service: fixture.Web("type: NodePort"), Hold: func(*corev1.Service) bool { return true }},
				{Service: fixture.Web("type: NodePort")},
			} {
				result, _ := services.Apply(t.Context(), owner, nil, member)
				returned = append(returned, result.Existing(web), result.Outcomes[0].Step.Live)
			}

			require.Len(t, returned, 12)
			for _, svc := range returned {
				assert.NotSame(t, &inCache.Spec.Ports[0], &svc.Spec.Ports[0])
				assert.NotEqual(t, reflect.ValueOf(inCache.Labels).Pointer(), reflect.ValueOf(svc.Labels).Pointer())
			}
		})
	}
}

func TestSlicesAreIndexedOnceTheyAreListed(t *testing.T) {
	for _, row := range []struct {
		name string
		on   ctrl.Options
		// tried counts the slices that a cache tries the selector on.
		tried int
	}{
		{name: "in a cache of all namespaces", tried: 1},
		{
			name: "in a cache of some", tried: 1,
			on: ctrl.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{fixture.Namespace: {}, "edge": {}}}},
		},
		{
			name: "but not if the cache has other namespaces",
			on:   ctrl.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{metav1.NamespaceDefault: {}}}},
		},
		{
			name: "but not if they are read from the server",
			on: ctrl.Options{Client: client.Options{
				Cache: &client.CacheOptions{DisableFor: []client.Object{&discoveryv1.EndpointSlice{}}},
			}},
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			c := cached.use(t)
			t.Cleanup(func() { c.clearSlices(t) })
			for _, svc := range fixture.Services("a: selector: null", "b: selector: null") {
				create(t, c.services(), svc)
				opts := endpoints.Options{Manager: "test", Allow: endpoints.AnyAddress}
				stored := get(t, c.services(), shape.Key(svc))
				fixture.Must(apply.ReconcileEndpoints(t.Context(), c.services().Endpoints, stored, slicetest.At("192.0.2.1"), opts))
			}
			lister := startAdapterOn(t, c.config, row.on, controllerruntime.Options{}).EndpointsClient()
			first := fixture.Must(lister.ListSlices(t.Context(), fixture.Namespace, shape.SliceSelector("a")))

			tried := 0
			counting := countingSelector{shape.SliceSelector("a"), &tried}
			second := fixture.Must(lister.ListSlices(t.Context(), fixture.Namespace, counting))

			assert.Len(t, first, 1)
			assert.Equal(t, first, second)
			assert.Equal(t, row.tried, tried)
		})
	}
}

// clearSlices is for a cluster without the garbage collector.
func (c *cluster) clearSlices(t testing.TB) {
	err := c.client.DeleteAllOf(context.Background(), &discoveryv1.EndpointSlice{}, client.InNamespace(fixture.Namespace))
	require.NoError(t, err)
}
