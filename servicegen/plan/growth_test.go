package plan_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

const firstNodePort = 30000

// withPins returns a NodePort Service with a port for each of count pins, from first on.
func withPins(name string, first, count int) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort},
	}
	for i := range count {
		number := int32(firstNodePort + first + i)
		svc.Spec.Ports = append(
			svc.Spec.Ports,
			corev1.ServicePort{Name: fmt.Sprint("p", i), Port: int32(1 + i), NodePort: number},
		)
	}
	return svc
}

// eachPinning returns n Services, of which number i has the pin pinOf(i).
func eachPinning(n int, pinOf func(i int) int) []*corev1.Service {
	services := make([]*corev1.Service, n)
	for i := range services {
		services[i] = withPins(fmt.Sprint("s", i), pinOf(i), 1)
	}
	return services
}

func inPlace(i int) int { return i }

// contestShapes are the ways in which n pins can change hands at once.
var contestShapes = []struct {
	name string
	// sets returns what was desired before, and what is now.
	sets func(n int) (before, after []*corev1.Service)
	// writes is how many the first pass should plan.
	writes func(n int) int
}{
	{
		name: "chain",
		sets: func(n int) (before, after []*corev1.Service) {
			return eachPinning(n, inPlace), eachPinning(n, func(i int) int { return i + 1 })
		},
		writes: func(n int) int { return n },
	},
	{
		name: "waiting chain",
		sets: func(n int) (before, after []*corev1.Service) {
			before = eachPinning(n+1, inPlace)
			before[n].Finalizers = []string{"example.com/lb"}
			// No update moves it off its address, so the whole chain waits for its finalizer.
			before[n].Spec.ClusterIP = "10.96.200.1"
			heir := fixture.Service("heir", "clusterIP: 10.96.200.1")
			return before, append(eachPinning(n, func(i int) int { return i + 1 }), heir)
		},
		writes: func(int) int { return 1 },
	},
	{
		name: "ring",
		sets: func(n int) (before, after []*corev1.Service) {
			return eachPinning(n, inPlace), eachPinning(n, func(i int) int { return (i + 1) % n })
		},
		writes: func(n int) int { return n },
	},
	{
		name: "swaps",
		sets: func(n int) (before, after []*corev1.Service) {
			return eachPinning(n, inPlace), eachPinning(n, func(i int) int { return i ^ 1 })
		},
		writes: func(n int) int { return n },
	},
	{
		name: "range split",
		sets: func(n int) (before, after []*corev1.Service) {
			return []*corev1.Service{withPins("a", 0, n)}, []*corev1.Service{withPins("a", 0, n/2), withPins("b", n/2, n/2)}
		},
		writes: func(int) int { return 2 },
	},
	{
		name: "range swap",
		sets: func(n int) (before, after []*corev1.Service) {
			before = []*corev1.Service{withPins("a", 0, n/2), withPins("b", n/2, n/2)}
			return before, []*corev1.Service{withPins("a", n/2, n/2), withPins("b", 0, n/2)}
		},
		writes: func(int) int { return 2 },
	},
	{
		name: "range gathered",
		sets: func(n int) (before, after []*corev1.Service) {
			return eachPinning(n, inPlace), []*corev1.Service{withPins("all", 0, n)}
		},
		writes: func(n int) int { return n + 1 },
	},
}

// planning stores before, and returns a function that plans the way to after.
func planning(tb testing.TB, before, after []*corev1.Service, writes int) func() {
	server := servicetest.NewServer(servicetest.Options{})
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	fixture.Must(apply.Reconcile(tb.Context(), server, before, opts))
	live := server.Services()
	return func() { require.Equal(tb, writes, fixture.Must(plan.Compute(after, live, opts)).Writes()) }
}

// BenchmarkContestedPins should take at most 15 times as long at ten times the size. The
// larger size is about all that the default range of node ports holds.
func BenchmarkContestedPins(b *testing.B) {
	for _, c := range contestShapes {
		for _, n := range []int{270, 2700} {
			b.Run(fmt.Sprintf("%s/size=%d", c.name, n), func(b *testing.B) {
				before, after := c.sets(n)
				compute := planning(b, before, after, c.writes(n))
				b.ReportAllocs()
				for b.Loop() {
					compute()
				}
			})
		}
	}
}

// Bytes are a steadier gauge than time.
func TestContestedPinsArePlannedInLinearSpace(t *testing.T) {
	for _, c := range contestShapes {
		t.Run(c.name, func(t *testing.T) {
			allocated := func(n int) float64 {
				before, after := c.sets(n)
				compute := planning(t, before, after, c.writes(n))
				var start, end runtime.MemStats
				runtime.ReadMemStats(&start)
				compute()
				runtime.ReadMemStats(&end)
				return float64(end.TotalAlloc - start.TotalAlloc)
			}
			assert.LessOrEqual(t, allocated(300)/allocated(30), 15.0)
		})
	}
}

func TestASharerTakesBackItsLabelsInLinearSpace(t *testing.T) {
	sharer := func(name string) plan.Options {
		return plan.Options{Owner: fixture.Owner(name), Ownership: ownership.Policy{Reference: ownership.Shared}}
	}
	allocated := func(n int) float64 {
		server, labelled, plain := servicetest.NewServer(servicetest.Options{}), fixture.Web(""), fixture.Services("web")
		labelled.Labels = map[string]string{}
		for i := range n {
			labelled.Labels[fmt.Sprint("l", i)] = "v"
		}
		fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{labelled}, sharer("a")))
		fixture.Must(apply.Reconcile(t.Context(), server, plain, sharer("b")))
		live := server.Services()

		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		p := fixture.Must(plan.Compute(plain, live, sharer("a")))
		runtime.ReadMemStats(&end)

		assert.Equal(t, plan.Update, p.Steps[0].Action)
		return float64(end.TotalAlloc - start.TotalAlloc)
	}
	ratio := allocated(1000) / allocated(100)
	t.Logf("ten times the labels take %.1f times the memory", ratio)
	assert.LessOrEqual(t, ratio, 15.0)
}

// BenchmarkUnchangedPass is for profiles of a whole pass that finds no change. The comparison
// with other ways is in internal/conformance.
func BenchmarkUnchangedPass(b *testing.B) {
	server := servicetest.NewServer(servicetest.Options{})
	desired := []*corev1.Service{fixture.Typical(3)}
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	fixture.Must(apply.Reconcile(b.Context(), server, desired, opts))
	live := server.Services()
	cache := apply.Funcs{
		ListFunc: func(context.Context, string, labels.Selector) ([]*corev1.Service, error) { return live, nil },
	}
	b.ReportAllocs()
	for b.Loop() {
		fixture.Must(apply.Reconcile(b.Context(), cache, desired, opts))
	}
}
