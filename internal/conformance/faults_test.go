package conformance

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// faultyRun is a plan with every kind of write: an early prune, a swap, an update,
// a recreate, a create and a late prune, beside a Service that is not ours.
type faultyRun struct {
	client   apply.Client
	opts     plan.Options
	desired  []*corev1.Service
	stranger *corev1.Service
}

// faultyWrites counts two for the move off a node port.
const faultyWrites = 9

func newFaultyRun(t *testing.T, client apply.Client) faultyRun {
	pin := func(name string, port int) string {
		return fmt.Sprintf("%s: type: NodePort, ports: [{name: http, port: 80, nodePort: %d}]", name, port)
	}
	r := faultyRun{
		client: client,
		opts:   plan.Options{Owner: fixture.Owner("main"), Prune: true, Recreate: plan.RecreateAlways},
		desired: fixture.Services(
			pin("successor", 30001),
			pin("left", 30003),
			pin("right", 30002),
			"edited: type: LoadBalancer",
			"headless: clusterIP: None",
		),
	}
	reconcile(
		t,
		client,
		fixture.Services(
			pin("holder", 30001),
			pin("left", 30002),
			pin("right", 30003),
			pin("edited", 30004),
			"headless",
			"stale",
		),
		r.opts,
	)
	create(t, client, fixture.Service("stranger", ""))
	r.stranger = get(t, client, fixture.Key("stranger"))
	return r
}

func (r faultyRun) all(t *testing.T) []*corev1.Service {
	return fixture.Must(r.client.List(t.Context(), fixture.Namespace, labels.Everything()))
}

// converge runs passes while a controller lets go of its finalizers, and checks
// that only the given Service, if any, ends up otherwise than desired.
func (r faultyRun) converge(t *testing.T, impostor *corev1.Service) {
	const mostPasses = 4
	for pass := 1; ; pass++ {
		result, _ := apply.Reconcile(t.Context(), r.client, r.desired, r.opts) // The outcomes are checked instead.
		for _, outcome := range result.Outcomes {
			require.True(t, outcome.Err == nil || impostor != nil && outcome.State == apply.Refused, "%s", outcome)
		}
		terminating := slices.DeleteFunc(r.all(t), func(svc *corev1.Service) bool { return svc.DeletionTimestamp == nil })
		for _, svc := range terminating {
			edit(t, r.client, shape.Key(svc), func(svc *corev1.Service) { svc.Finalizers = nil })
		}
		// A prune waits for as long as an impostor has the name of what may be its successor.
		waitsForImpostor := impostor != nil && result.RequeueAfter == policy.RefusalPoll
		if (result.RequeueAfter == 0 || waitsForImpostor) && len(terminating) == 0 {
			break
		}
		require.Less(t, pass, mostPasses, "%v", result.Outcomes)
	}

	spy := servicetest.NewSpy(r.client)
	_, err := apply.Reconcile(t.Context(), spy, r.desired, r.opts)
	require.Empty(t, spy.Writes())
	requireSame(t, r.stranger, get(t, r.client, shape.Key(r.stranger)))
	takesOurName := false
	for _, want := range r.desired {
		if impostor != nil && impostor.Name == want.Name {
			takesOurName = true
			continue
		}
		got := get(t, r.client, shape.Key(want))
		got.Finalizers = nil
		requireFulfils(t, got, want)
		if want.Name == "edited" {
			require.EqualValues(t, 30004, got.Spec.Ports[0].NodePort)
		}
	}
	require.Equal(t, takesOurName, err != nil, "%v", err)
	if impostor != nil {
		requireSame(t, impostor, get(t, r.client, shape.Key(impostor)))
	} else {
		require.Len(t, r.all(t), len(r.desired)+1)
	}
}

func TestAFaultAtEveryWrite(t *testing.T) {
	timeout := apierrors.NewTimeoutError("injected", 0)
	faults := map[string]func(context.CancelFunc) servicetest.Fault{
		"an error before it lands": func(context.CancelFunc) servicetest.Fault { return servicetest.FailBefore(timeout) },
		"an error after it landed": func(context.CancelFunc) servicetest.Fault { return servicetest.FailAfter(timeout) },
		"a cancelled context":      servicetest.Cancel,
		"a conflict": func(context.CancelFunc) servicetest.Fault {
			return servicetest.EditFirst(func(svc *corev1.Service) { svc.Labels["foreign"] = "yes" })
		},
		"a finalizer": func(context.CancelFunc) servicetest.Fault {
			return servicetest.EditFirst(func(svc *corev1.Service) { svc.Finalizers = []string{"example.com/lb"} })
		},
		"another Service of the same name": func(context.CancelFunc) servicetest.Fault {
			return servicetest.SwapFirst(fixture.Web("labels: {impostor: x}"))
		},
	}
	eachWriter(t, dualStack, func(t *testing.T, client apply.Funcs) {
		for name, fault := range faults {
			for n := 1; n <= faultyWrites; n++ {
				t.Run(fmt.Sprintf("%s/write %d", name, n), func(t *testing.T) {
					dualStack.use(t)
					r := newFaultyRun(t, client)
					spy := servicetest.NewSpy(client)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					spy.Inject(n, fault(cancel))
					result, _ := apply.Reconcile(ctx, spy, r.desired, r.opts) // The fault may or may not show as an error.
					require.GreaterOrEqual(t, len(spy.Writes()), n, "the fault must strike")
					requireNoRecreateLostItsService(t, client, result)

					var impostor *corev1.Service
					if struck := get(t, client, spy.Writes()[n-1].Key); name == "another Service of the same name" {
						impostor = struck
						require.Equal(t, map[string]string{"impostor": "x"}, impostor.Labels)
					}
					r.converge(t, impostor)
				})
			}
		}
	})
}

// One fault is never enough for that, as a create that fails is undone.
func requireNoRecreateLostItsService(t *testing.T, client apply.Client, result apply.Result) {
	for _, outcome := range result.Outcomes {
		if outcome.Step.Action == plan.Recreate {
			require.NotNil(t, get(t, client, outcome.Step.Key), "%s", outcome)
		}
	}
}

// The cache stops after each number of writes in turn, and a pass runs on what it shows.
func TestAStaleCacheAtEveryWrite(t *testing.T) {
	for n := 1; n <= faultyWrites; n++ {
		t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			client := dualStack.use(t).services()
			r := newFaultyRun(t, client)
			spy := servicetest.NewSpy(client)
			var cache apply.Reader
			spy.Inject(n, servicetest.Cancel(func() { cache = servicetest.Cache(r.all(t)...) }))
			reconcile(t, spy, r.desired, r.opts)
			require.Len(t, spy.Writes(), faultyWrites)

			before := r.all(t)
			_, _ = apply.Reconcile(t.Context(), readingFrom(cache, client), r.desired, r.opts) // It may meet conflicts.
			for _, svc := range before {
				require.Equal(t, svc.UID, get(t, client, shape.Key(svc)).UID, "a stale view must not delete what is current")
			}
			r.converge(t, nil)
		})
	}
}

// readingFrom returns a client that reads from a cache, and can still ask the server.
func readingFrom(cache apply.Reader, client apply.Client) apply.Client {
	return cachedClient{client, cache}
}

type cachedClient struct {
	apply.Client
	cache apply.Reader
}

func (c cachedClient) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	return c.cache.Get(ctx, key)
}

func (c cachedClient) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	return c.cache.List(ctx, namespace, selector)
}

func TestACacheThatHidesAServiceForGood(t *testing.T) {
	for name, fields := range map[string]string{
		"no pin":              "",
		"a nodePort":          "type: NodePort, ports: [{port: 80, nodePort: 30001}]",
		"an address":          "clusterIP: 10.96.0.11",
		"a health check port": "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30001",
	} {
		t.Run(name, func(t *testing.T) {
			client := dualStack.use(t).services()
			desired := fixture.Services("web: " + fields)
			opts := plan.Options{Owner: fixture.Owner("main")}
			// An earlier release made it, without the label that the cache filters by.
			create(t, client, fixture.Web(fixture.ControlledBy("main")+", "+fields))
			for range 2 {
				result, _ := apply.Reconcile(
					t.Context(),
					readingFrom(servicetest.Cache(), client),
					desired,
					opts,
				) // Only a pin makes it an error.
				require.Equal(t, apply.Hidden, result.Outcomes[0].State, "%s", result.Outcomes[0])
			}
			require.Equal(t, []plan.Action{plan.Update}, actions(reconcile(t, client, desired, opts)))
			requireQuiet(t, client, desired, opts)
		})
	}
}
