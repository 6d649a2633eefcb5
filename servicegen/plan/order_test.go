package plan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// dealPins deals a few node ports and addresses out to a few Services, so that
// nearly every pin changes hands from one deal to the next.
func dealPins(random *rand.Rand) []*corev1.Service {
	numbers, addresses := random.Perm(12), random.Perm(4)
	nodePort := func() int32 {
		number := 30001 + int32(numbers[0])
		numbers = numbers[1:]
		if number > 30006 {
			return 0 // Half of the ports have no pin.
		}
		return number
	}
	var set []*corev1.Service
	for i := range 2 + random.IntN(3) {
		svc := &corev1.Service{
			Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Selector: map[string]string{"app": "web"}},
		}
		svc.Namespace = fixture.Namespace
		svc.Name = fmt.Sprint("s", i)
		for port := range int32(1 + random.IntN(2)) {
			svc.Spec.Ports = append(
				svc.Spec.Ports,
				corev1.ServicePort{Name: fmt.Sprint("p", port), Port: 80 + port, NodePort: nodePort()},
			)
		}
		if random.IntN(3) == 0 {
			svc.Spec.Type = corev1.ServiceTypeLoadBalancer
			svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			svc.Spec.HealthCheckNodePort = nodePort()
		}
		if random.IntN(4) == 0 {
			svc.Spec.ClusterIP = fmt.Sprint("10.96.0.", 11+addresses[i])
		}
		set = append(set, svc)
	}
	return set
}

// Whatever the pins, and whichever Service is held, no write fails, the passes end within
// two, and no spare port is left. With recreates and no hold, every pin is met.
func TestContestedPinsConvergeOrBlock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	passesTaken := map[int]int{}
	for round := range fixture.Cases(3000) {
		server := servicetest.NewServer(servicetest.Options{})
		opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
		opts.Recreate = fixture.Pick(random.IntN, plan.RecreateNever, plan.RecreateIfLossless, plan.RecreateAlways)
		fixture.Must(apply.Reconcile(t.Context(), server, dealPins(random), opts))
		desired := dealPins(random)
		held := ""
		if random.IntN(3) == 0 {
			held = fmt.Sprint("s", random.IntN(4))
		}
		compute := func() plan.Plan {
			return fixture.Must(apply.Plan(t.Context(), server, desired, opts, holding(desired, held)...))
		}

		history := fmt.Sprintf("round %d, %q, holding %v\n", round, opts.Recreate, held)
		for pass := 1; ; pass++ {
			p := compute()
			history += fmt.Sprintf("pass %d\n%s", pass, p)
			result, _ := apply.Run(t.Context(), server, p) // Each outcome is checked instead.
			for _, outcome := range result.Outcomes {
				require.Contains(t, asPlanned, outcome.State, "%s\n%s", outcome, history)
				require.False(t, outcome.Step.Action.Writes() && outcome.Step.Key.Name == held, history)
			}
			// A prune that waits for a blocked or held Service looks again only much later.
			if result.RequeueAfter == 0 || result.RequeueAfter == policy.RefusalPoll {
				passesTaken[pass]++
				break
			}
			require.Positive(t, p.Writes(), "waiting for nothing: %s", history)
			require.Less(t, pass, 2, history)
		}

		last := compute()
		require.Zero(t, last.Writes(), "%sthen\n%s", history, last)
		for _, svc := range server.Services() {
			for _, port := range svc.Spec.Ports {
				require.NotContains(t, port.Name, "parked", history)
			}
		}
		if opts.Recreate == plan.RecreateAlways && held == "" {
			require.NoError(t, last.Err(), history)
			for _, want := range desired {
				stored := server.Service(shape.Key(want))
				require.Subset(t, shape.Allocations(&stored.Spec), shape.Allocations(&want.Spec), history)
			}
		}
	}
	t.Log("passes taken:", passesTaken)
	require.NotZero(t, passesTaken[2])
}
