package conformance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// TestRandomSequences runs each sequence of desired edits, foreign edits and
// deletions on the real server and on servicetest, side by side.
func TestRandomSequences(t *testing.T) {
	c := dualStack.use(t)
	seen := map[plan.Action]int{}
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, c.clear())
		roll := dice(t)
		s := sequence{t: t, roll: roll, seen: seen, desired: desiredSet{}, foreign: map[string]bool{}}
		s.clients = [2]apply.Client{
			fixture.Pick(roll, c.services(), apply.ClientGoPatch(c.clientset.CoreV1().Services)),
			c.twin(),
		}
		s.opts = plan.Options{
			Owner: fixture.Owner("main"), Prune: true,
			Recreate: fixture.Pick(roll, plan.RecreateNever, plan.RecreateIfLossless, plan.RecreateAlways, plan.RecreateAlways),
			Merge:    plan.MergeOptions{ServerVersion: c.version},
		}
		for range 8 {
			for range 1 + roll(3) {
				s.disturb()
			}
			s.settle()
		}
	})
	t.Logf("steps: %v", seen)
	for _, action := range []plan.Action{plan.Create, plan.Update, plan.Recreate, plan.Delete, plan.Wait, plan.Blocked} {
		require.NotZero(t, seen[action], "the sequences never led to a %s", action)
	}
}

type sequence struct {
	t       *rapid.T
	roll    fixture.Dice
	clients [2]apply.Client
	opts    plan.Options
	desired desiredSet
	// foreign has the Services that carry someone else's label and annotation.
	foreign map[string]bool
	seen    map[plan.Action]int
}

func (s *sequence) disturb() {
	name := fixture.Pick(s.roll, sequenceNames...)
	switch choice := s.roll(14); {
	case s.desired[name] == nil || choice > 2:
		s.desired.edit(s.roll)
	case choice == 0:
		s.onLive(name, func(c apply.Client) {
			require.NoError(s.t, c.Delete(s.t.Context(), fixture.Key(name), metav1.Preconditions{}))
		})
		s.foreign[name] = false
	default:
		drift := s.roll(3)
		s.onLive(name, func(c apply.Client) {
			edit(s.t, c, fixture.Key(name), func(svc *corev1.Service) { editAsStranger(svc, drift) })
			s.foreign[name] = true
		})
	}
}

// editAsStranger adds keys that are not ours, and perhaps changes a field that is.
func editAsStranger(svc *corev1.Service, drift int) {
	svc.Labels = keys.Put(svc.Labels, "foreign", "yes")
	svc.Annotations = keys.Put(svc.Annotations, "foreign", "yes")
	switch {
	case drift == 1 && len(svc.Spec.Selector) > 0:
		svc.Spec.Selector["drift"] = "yes"
	case drift == 2 && len(svc.Spec.Ports) > 0:
		svc.Spec.Ports[0].AppProtocol = new("drift")
	}
}

func (s *sequence) onLive(name string, act func(apply.Client)) {
	for _, client := range s.clients {
		if get(s.t, client, fixture.Key(name)) != nil {
			act(client)
		}
	}
}

// settle reconciles until a pass asks for no other, and then expects silence.
func (s *sequence) settle() {
	const mostPasses = 3
	for pass := 1; ; pass++ {
		result := s.pass()
		if result.RequeueAfter == 0 {
			break
		}
		require.Less(s.t, pass, mostPasses, "still not settled: %v", result.Outcomes)
	}
	for _, client := range s.clients {
		spy := servicetest.NewSpy(client)
		result, _ := apply.Reconcile(s.t.Context(), spy, s.desired.list(), s.opts) // pass has checked the refusals.
		require.Empty(s.t, spy.Writes(), "%v", result.Outcomes)
		for _, outcome := range result.Outcomes {
			if want := s.desired[outcome.Step.Key.Name]; want != nil && outcome.State == apply.Unchanged {
				requireFulfils(s.t, outcome.Stored, want)
			}
		}
	}
}

func (s *sequence) pass() apply.Result {
	var results [2]apply.Result
	var states [2][]*corev1.Service
	for i, client := range s.clients {
		results[i], _ = apply.Reconcile(s.t.Context(), client, s.desired.list(), s.opts) // Each outcome is checked instead.
		require.GreaterOrEqual(s.t, len(results[i].Outcomes), len(s.desired.list()))
		for _, outcome := range results[i].Outcomes {
			s.check(outcome)
			states[i] = append(states[i], fixture.Abstract(outcome.Stored, s.desired[outcome.Step.Key.Name], outcome.Step.Live))
		}
	}
	require.Equal(s.t, actions(results[0]), actions(results[1]), "%v\n%v", results[0].Outcomes, results[1].Outcomes)
	requireSame(s.t, states[0], states[1])
	for _, outcome := range results[0].Outcomes {
		s.seen[outcome.Step.Action]++
		if outcome.Step.Action == plan.Delete {
			s.foreign[outcome.Step.Key.Name] = false
		}
	}
	return results[0]
}

func (s *sequence) check(outcome apply.Outcome) {
	step, stored := outcome.Step, outcome.Stored
	s.t.Logf("%s%v", outcome, step.Changes)
	if step.Action == plan.Blocked {
		require.NotEqual(
			s.t,
			plan.RecreateAlways,
			s.opts.Recreate,
			"nothing here can block when recreates are allowed: %s",
			outcome,
		)
		return
	}
	require.Contains(
		s.t,
		[]apply.OutcomeState{apply.Unchanged, apply.Applied, apply.Waiting},
		outcome.State,
		"%s\nlive: %v\nsent: %v",
		outcome,
		step.Live,
		step.Service,
	)
	if stored == nil || step.Live == nil {
		return
	}
	if s.foreign[stored.Name] {
		require.Equal(s.t, []string{"yes", "yes"}, []string{stored.Labels["foreign"], stored.Annotations["foreign"]})
	}
	require.Equal(s.t, step.Action != plan.Recreate, stored.UID == step.Live.UID)
	change := transition{before: step.Live, after: stored, set: s.desired.list(), recreate: s.opts.Recreate}
	require.Empty(s.t, change.lost(), "%s", outcome)
}

// requireFulfils checks that a settled Service is what a fresh create of want
// would be, apart from what the server chooses and what strangers added.
func requireFulfils(t tester, stored, want *corev1.Service) {
	require.True(
		t,
		portdiff.Equal(want.Spec.Ports, stored.Spec.Ports),
		fmt.Sprint(portdiff.Diff(want.Spec.Ports, stored.Spec.Ports)),
	)
	require.Subset(t, shape.Allocations(&stored.Spec), shape.Allocations(&want.Spec))
	got, want := stored.DeepCopy(), want.DeepCopy()
	delete(got.Labels, "foreign")
	delete(got.Annotations, "foreign")
	got.OwnerReferences, got.Spec.Ports = nil, want.Spec.Ports
	if want.Spec.IPFamilyPolicy == nil {
		got.Spec.IPFamilyPolicy = nil // An unset policy may keep live's.
	}
	apiserver.VersionOf(dualStack.version).DropUnkept(&want.Spec)
	requireSame(t, want, got, servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping())
}
