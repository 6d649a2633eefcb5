package apply_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// cachedSlices lists the slices that it was made with, and asks the server for all else.
type cachedSlices struct {
	apply.EndpointsClient
	shown []*discoveryv1.EndpointSlice
}

func (c cachedSlices) ListSlices(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error) {
	return c.shown, nil
}

// frozen returns a client whose caches stay as the server is now.
func frozen(server *servicetest.Server) apply.Funcs {
	client := readingFrom(servicetest.Cache(server.Services()...), server)
	client.Endpoints = cachedSlices{server, server.Slices()}
	return client
}

func TestAPassThatFindsNoChangeSendsNoRequest(t *testing.T) {
	for name, db := range map[string]apply.Member{"with backends": database("", "192.0.2.1"), "with none": database("")} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web"), named("shop"), db))
			client := frozen(server)
			client.ConfirmOwnerFunc = ownerExists(false)
			server.Reset()

			result := fixture.Must(apply.Reconcile(t.Context(), client, fixture.Services("web"), named("shop"), db))

			assert.Empty(t, server.Requests())
			assert.Empty(t, result.Events())
		})
	}
}

func TestACachedSuccessorIsNoReasonToPrune(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "old", "new")
	client := frozen(server)
	require.NoError(t, server.Remove(fixture.Key("old")))

	fixture.Must(apply.Reconcile(t.Context(), client, fixture.Services("old"), options()))

	assert.Equal(
		t,
		[]servicetest.Request{request(servicetest.Create, "old"), request(servicetest.Delete, "new")},
		server.Writes(),
	)
}

func TestAStaleOwnerDestroysNothing(t *testing.T) {
	for _, c := range []struct {
		name    string
		members []apply.Member
	}{
		{name: "no prune"},
		{name: "no recreate", members: []apply.Member{database("clusterIP: None", "192.0.2.1", "192.0.2.2")}},
		{name: "no backend is removed", members: []apply.Member{database("", "192.0.2.1")}},
		{name: "not along with an update either", members: []apply.Member{database("type: NodePort", "192.0.2.1")}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1", "192.0.2.2")))
			server.Reset()
			client := funcsOf(server)
			client.ConfirmOwnerFunc = ownerExists(false)

			result, err := apply.Reconcile(t.Context(), client, nil, named("shop"), c.members...)

			assert.Empty(t, server.Writes())
			assert.Equal(t, policy.NextPass, fixture.Must(result.Retry(err)))
			assert.Contains(t, result.Condition(1, err).Message, "the owner has changed")
		})
	}
}

func TestAStaleOwnerGivesUpNoAllocation(t *testing.T) {
	for name, stale := range map[string]string{
		"no load balancer": "web: type: NodePort",
		"no node port":     "web: type: LoadBalancer, ports: [{name: other, port: 81, protocol: UDP}]",
		"no cluster IP":    "web: type: ExternalName, externalName: example.com",
	} {
		t.Run(name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "web: type: LoadBalancer")
			client := funcsOf(server)
			client.ConfirmOwnerFunc = ownerExists(false)

			result := fixture.Must(apply.Reconcile(t.Context(), client, fixture.Services(stale), options()))

			assert.Equal(t, []apply.OutcomeState{apply.Waiting}, statesOf(result))
			assert.Empty(t, server.Writes())
		})
	}
}

func TestSlicesThatACacheHidesAreFound(t *testing.T) {
	for name, addresses := range map[string][]string{"one backend is left": {"192.0.2.2"}, "none is left": nil} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			both := database("", "192.0.2.1", "192.0.2.2")
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), both))
			client := funcsOf(server)
			client.Endpoints = cachedSlices{EndpointsClient: server}

			fixture.Must(apply.Reconcile(t.Context(), client, nil, named("shop"), database("", addresses...)))
			assert.Equal(t, addresses, slicetest.Addresses(server.Slices()), "for a member")

			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), both))
			opts := endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress}
			fixture.Must(
				apply.ReconcileEndpoints(t.Context(), client.Endpoints, server.Service(dbKey), slicetest.At(addresses...), opts),
			)
			assert.Equal(t, addresses, slicetest.Addresses(server.Slices()), "for someone else's Service")
		})
	}
}

// blindToServices is a client for slices alone, as that for client-go is.
type blindToServices struct{ apply.EndpointsClient }

func (blindToServices) Uncached() apply.Reader { return nil }

func TestAServiceFromBeforeItsRecreateDoesNotTakeTheSlices(t *testing.T) {
	opts := endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress}
	for _, c := range []struct {
		name string
		pass func(server *servicetest.Server, stale *corev1.Service) (apply.Result, error)
	}{
		{"from a cache", func(server *servicetest.Server, stale *corev1.Service) (apply.Result, error) {
			return apply.Reconcile(t.Context(), readingFrom(servicetest.Cache(stale), server), nil, named("shop"), database("", "192.0.2.1"))
		}},
		{"given to ReconcileEndpoints", func(server *servicetest.Server, stale *corev1.Service) (apply.Result, error) {
			return apply.ReconcileEndpoints(t.Context(), server, stale, slicetest.At("192.0.2.1"), opts)
		}},
		{"with a client that cannot read Services", func(server *servicetest.Server, stale *corev1.Service) (apply.Result, error) {
			return apply.ReconcileEndpoints(t.Context(), blindToServices{server}, stale, slicetest.At("192.0.2.1"), opts)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
			stale := server.Service(dbKey)
			require.NoError(t, server.Remove(dbKey))
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
			server.Reset()

			fixture.Must(c.pass(server, stale))

			assert.Empty(t, server.Writes())
			assert.True(t, metav1.IsControlledBy(server.Slices()[0], server.Service(dbKey)))
		})
	}
}

func TestReconcileEndpointsWaitsForAServiceThatIsNotThereYet(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	result, err := apply.ReconcileEndpoints(t.Context(), server, nil, slicetest.At("192.0.2.1"), anyAddress)
	assert.Equal(t, policy.FinalizerPoll, fixture.Must(result.Retry(err)))
	assert.Equal(t, "Waiting", result.Condition(1, err).Reason)
}

func TestWhatAClientCannotDoIsAnErrorBeforeTheWriteThatNeedsIt(t *testing.T) {
	swapped := []*corev1.Service{pinned("a", 30002), pinned("b", 30001)}
	for _, c := range []struct {
		name string
		lose func(*apply.Funcs)
		pass func(apply.Client) (apply.Result, error)
		says string
	}{
		{
			name: "no dry run means no recreate", says: "DryRunCreateFunc",
			lose: func(f *apply.Funcs) { f.DryRunCreateFunc = nil },
			pass: func(client apply.Client) (apply.Result, error) {
				return apply.Reconcile(t.Context(), client, []*corev1.Service{fixture.Service("a", "clusterIP: None"), pinned("b", 30002)}, options())
			},
		},
		{
			name: "no dry run means no move", says: "DryRunUpdateFunc",
			lose: func(f *apply.Funcs) { f.DryRunUpdateFunc = nil },
			pass: func(client apply.Client) (apply.Result, error) {
				return apply.Reconcile(t.Context(), client, swapped, options())
			},
		},
		{
			name: "no uncached read means no prune", says: "UncachedReader",
			lose: func(f *apply.Funcs) { f.UncachedReader = nil },
			pass: func(client apply.Client) (apply.Result, error) {
				return apply.Reconcile(t.Context(), client, nil, options())
			},
		},
		{
			name: "no uncached read means no teardown", says: "UncachedReader",
			lose: func(f *apply.Funcs) { f.UncachedReader = nil },
			pass: func(client apply.Client) (apply.Result, error) { return apply.Teardown(t.Context(), client, options()) },
		},
		{
			name: "no way to slices means no Service that needs them", says: "Endpoints",
			lose: func(f *apply.Funcs) { f.Endpoints = nil },
			pass: func(client apply.Client) (apply.Result, error) {
				return apply.Reconcile(t.Context(), client, nil, plan.Options{Ownership: ownership.Policy{Name: "shop"}}, database("", "192.0.2.1"))
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(
				apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("a", 30001), pinned("b", 30002)}, options()),
			)
			server.Reset()
			client := funcsOf(server)
			c.lose(&client)

			_, err := c.pass(client)

			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, c.says)
			assert.Empty(t, server.Writes())
			fixture.Must(c.pass(struct{ apply.Client }{server})) // A wrapped client has lost nothing.
			assert.NotEmpty(t, server.Writes())
		})
	}
}

func TestAServiceThatAFilteredCacheHidesIsPruned(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "old", "web")
	client := funcsOf(server)
	client.ListFunc = servicetest.Cache().List // Its gets go on to the server, as the adapter's do.

	fixture.Must(apply.Reconcile(t.Context(), client, fixture.Services("web"), options()))

	assert.Equal(t, []servicetest.Request{request(servicetest.Delete, "old")}, server.Writes())
}
