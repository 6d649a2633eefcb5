package conformance

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// TestRandomSequencesInHardClusters holds the promise that a working Service is never
// lost, where much cannot be known offline. Between passes, the desired Services, the
// options, a webhook and the owner all change. hardships_test.go has those changes.
func TestRandomSequencesInHardClusters(t *testing.T) {
	clusters := []*cluster{dualStack, collected, onlyIPv6}
	var hook atomic.Pointer[webhook]
	for _, c := range clusters {
		admit(t, c.use(t), func(svc *corev1.Service, dryRun bool) error { return hook.Load().admit(svc, dryRun) })
		holdPinsElsewhere(t, c)
	}
	seen := map[sight]int{}
	rapid.Check(t, func(t *rapid.T) {
		roll := dice(t)
		s := &hardSequence{t: t, roll: roll, cluster: fixture.Pick(roll, clusters...), hook: &hook, seen: seen}
		s.begin()
		defer s.end()
		for range 4 {
			s.disturb()
			s.settle()
		}
	})
	t.Logf("seen: %v", seen)
	for _, wanted := range []sight{sawRecreate, sawRefusedBeforeDelete, sawUndo, sawHold, sawConflict, sawCollection} {
		require.NotZero(t, seen[wanted], "the sequences never led to %s", wanted)
	}
}

// sight is something that the sequences must lead to, if they are to prove anything.
type sight string

const (
	sawRecreate            sight = "a recreate"
	sawRefusedBeforeDelete sight = "a recreate that was refused before its delete"
	sawUndo                sight = "a recreate that was undone"
	sawExplainedLoss       sight = "a Service that could not be put back"
	sawHold                sight = "a held Service"
	sawConflict            sight = "a conflict"
	sawCollection          sight = "a Service that the garbage collector took"
)

// snapshot is the Services of the fixtures' namespace by name, as just listed.
type snapshot map[string]*corev1.Service

func (s snapshot) Get(_ context.Context, key types.NamespacedName) (*corev1.Service, error) {
	if svc := s[key.Name]; svc != nil {
		return svc, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("services"), key.Name)
}

func (s snapshot) List(_ context.Context, _ string, selector labels.Selector) ([]*corev1.Service, error) {
	return slices.DeleteFunc(slices.Collect(maps.Values(s)), func(svc *corev1.Service) bool {
		return !selector.Matches(labels.Set(svc.Labels))
	}), nil
}

func (s snapshot) sorted() []*corev1.Service {
	return slices.SortedFunc(maps.Values(s), func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
}

type hardSequence struct {
	t       *rapid.T
	roll    fixture.Dice
	cluster *cluster
	hook    *atomic.Pointer[webhook]
	seen    map[sight]int

	client  apply.Funcs
	owner   *corev1.ConfigMap
	opts    plan.Options
	held    []types.NamespacedName
	desired desiredSet
	live    snapshot
	// deletes counts the delete requests for each Service since the inputs last changed.
	deletes map[string]int
}

func (s *hardSequence) begin() {
	services := s.cluster.clientset.CoreV1().Services
	s.client = fixture.Pick(s.roll, apply.ClientGo(services), apply.ClientGoPatch(services))
	send := s.client.DeleteFunc
	s.client.DeleteFunc = func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
		s.deletes[key.Name]++
		return send(ctx, key, preconditions)
	}
	s.hook.Store(&webhook{})
	s.desired = desiredSet{}
	s.opts = plan.Options{
		Prune:    true,
		Recreate: fixture.Pick(s.roll, plan.RecreateIfLossless, plan.RecreateAlways),
		Merge:    plan.MergeOptions{ServerVersion: s.cluster.version},
	}
	s.createOwner()
}

// end deletes the Services before their owner, so that the collector has no part in the next sequence.
func (s *hardSequence) end() {
	s.refresh()
	for _, svc := range s.live {
		s.removeFinalizers(svc)
		err := s.cluster.services().Delete(context.Background(), shape.Key(svc), metav1.Preconditions{})
		require.True(s.t, err == nil || apierrors.IsNotFound(err), "%v", err)
	}
	require.NoError(s.t, s.cluster.client.Delete(context.Background(), s.owner))
}

func (s *hardSequence) refresh() {
	listed, err := s.cluster.services().List(context.Background(), fixture.Namespace, labels.Everything())
	require.NoError(s.t, err)
	s.live = snapshot{}
	for _, svc := range listed {
		s.live[svc.Name] = svc
	}
}

// settle runs passes on the same inputs until one of them changes nothing.
func (s *hardSequence) settle() {
	// A Service may give up a pin, be recreated itself, and be put back.
	const mostPasses, mostDeletes = 8, 2
	s.deletes = map[string]int{}
	for pass := 1; ; pass++ {
		before := s.live
		result, err := s.pass()
		for name, count := range s.deletes {
			require.LessOrEqual(s.t, count, mostDeletes, "%s is deleted again and again", name)
		}
		if maps.EqualFunc(before, s.live, sameRevision) {
			s.checkSettled(result, err)
			return
		}
		require.Less(s.t, pass, mostPasses, "still changing: %v", result.Outcomes)
		s.runFinalizers()
	}
}

func sameRevision(a, b *corev1.Service) bool {
	return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion
}

func (s *hardSequence) pass() (apply.Result, error) {
	var members []apply.Member
	for key := range sets.New(s.held...) {
		stub := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		members = append(
			members,
			apply.Member{Service: cmp.Or(s.desired[key.Name], stub), Hold: func(*corev1.Service) bool { return true }},
		)
	}
	planned, err := apply.Plan(s.t.Context(), readingFrom(s.live, s.client), s.desired.list(), s.opts, members...)
	require.NoError(s.t, err)
	result, err := apply.Run(s.t.Context(), s.client, planned)
	before := s.live
	s.refresh()
	for _, outcome := range result.Outcomes {
		s.t.Logf("%s %v", outcome, outcome.Step.Changes)
		s.checkOutcome(outcome, before)
	}
	for _, svc := range before {
		s.checkService(svc, result)
	}
	return result, err
}

func (s *hardSequence) checkOutcome(outcome apply.Outcome, before snapshot) {
	name := outcome.Step.Key.Name
	switch outcome.State {
	case apply.Failed, apply.Hidden:
		// A Service that makes way is left as it is if the write that it makes way for is refused.
		isForRefused := outcome.Step.MakesWay &&
			slices.ContainsFunc(sequenceNames, func(other string) bool { return s.mayBeRefused(other, before) })
		require.True(
			s.t,
			isForRefused || s.mayBeRefused(name, before),
			"the server had no hidden cause to refuse: %s",
			outcome,
		)
		if outcome.Step.Action == plan.Recreate && s.live[name] != nil && s.live[name].UID == before[name].UID {
			s.seen[sawRefusedBeforeDelete]++
		}
	case apply.Refused:
		require.NotEqual(s.t, plan.Invalid, outcome.Step.Action, "%s", outcome)
		if outcome.Step.Action == plan.Conflict {
			s.seen[sawConflict]++
		}
	}
}

// checkService states what one pass may do to a Service that was there before it.
func (s *hardSequence) checkService(before *corev1.Service, result apply.Result) {
	name, after := before.Name, s.live[before.Name]
	var failure error
	for _, outcome := range result.Outcomes {
		if outcome.Step.Key.Name == name && outcome.State == apply.Failed {
			failure = outcome.Err
		}
	}
	switch {
	case slices.Contains(s.held, shape.Key(before)):
		s.seen[sawHold]++
		require.True(s.t, after != nil && sameRevision(before, after), "%s is held, and was written", name)
	case s.desired[name] == nil:
		if !isThere(after) && isThere(before) {
			s.checkPruned(before)
		}
	case !isThere(before):
	case after == nil:
		s.seen[sawExplainedLoss]++
		require.ErrorAs(s.t, failure, new(*apply.RecreateError), "%s is lost with no word of why", name)
		require.True(s.t, s.hook.Load().refusesRealCreateOf(before), "%s could have been put back", name)
	case after.DeletionTimestamp != nil:
		require.Equal(s.t, plan.RecreateAlways, s.opts.Recreate, "%s is deleted behind its finalizers", name)
	case after.UID != before.UID && failure != nil:
		s.seen[sawUndo]++
		s.checkPutBack(before, after)
	default:
		if after.UID != before.UID {
			s.seen[sawRecreate]++
			require.NotEqual(s.t, plan.RecreateNever, s.opts.Recreate)
		}
		s.checkAllocationsKept(before, after)
	}
}

func isThere(svc *corev1.Service) bool { return svc != nil && svc.DeletionTimestamp == nil }

// checkPruned allows a delete that frees a pin, if that is taken, or cannot be yet, or the Service
// cannot be put back. Any other has to wait for each Service that may be the successor.
func (s *hardSequence) checkPruned(old *corev1.Service) {
	require.True(s.t, s.opts.Prune, "%s is deleted without Prune", old.Name)
	staysGone := len(old.Finalizers) > 0 || s.hook.Load().refusesRealCreateOf(old)
	if sharesAPin(old, s.live.sorted()) || staysGone && sharesAPin(old, s.desired.list()) {
		return
	}
	for _, want := range s.desired.list() {
		next := successor{want: want}
		if live := s.live[want.Name]; isThere(live) {
			next.live = live
			if s.mayStayUnlikeDesired(live) {
				next.want = live
			}
		}
		require.False(s.t, next.holdsBack(old), "%s is pruned before %s can take over", old.Name, want.Name)
	}
}

// mayStayUnlikeDesired reports whether a hold or a scope keeps a pass from some of a Service's fields.
func (s *hardSequence) mayStayUnlikeDesired(svc *corev1.Service) bool {
	sparesSelector := reflect.DeepEqual(s.opts.Merge.Scope, plan.Except(plan.FieldSelector))
	return slices.Contains(s.held, shape.Key(svc)) || s.hasNarrowScope() || sparesSelector
}

func (s *hardSequence) checkPutBack(before, after *corev1.Service) {
	require.Equal(s.t, before.Spec.Type, after.Spec.Type)
	require.Equal(s.t, before.Spec.Selector, after.Spec.Selector)
	require.Equal(s.t, before.Labels, after.Labels)
	require.Equal(s.t, before.OwnerReferences, after.OwnerReferences)
	if s.hook.Load().edits == nil {
		require.Equal(s.t, before.Spec.ClusterIPs, after.Spec.ClusterIPs)
		require.ElementsMatch(s.t, shape.Allocations(&before.Spec), shape.Allocations(&after.Spec))
	}
}

func (s *hardSequence) checkAllocationsKept(before, after *corev1.Service) {
	// Under a narrow scope the ports stay as they are, whatever desired says.
	if s.hasNarrowScope() {
		return
	}
	change := transition{before: before, after: after, set: s.desired.list(), recreate: s.opts.Recreate}
	if !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		require.Empty(s.t, change.lost(), "%s\nbefore: %v\nafter: %v", before.Name, before.Spec, after.Spec)
	}
}

// checkSettled is for a pass that changed nothing.
func (s *hardSequence) checkSettled(result apply.Result, err error) {
	for _, outcome := range result.Outcomes {
		name := outcome.Step.Key.Name
		want, live := s.desired[name], s.live[name]
		require.NotEqual(s.t, apply.Applied, outcome.State, "a needless write: %s", outcome)
		require.False(s.t, err == nil && outcome.State == apply.Waiting, "a wait with no end: %s", outcome)
		if outcome.State != apply.Unchanged || want == nil || slices.Contains(s.held, outcome.Step.Key) {
			continue
		}
		require.NotNil(s.t, live, "%s", outcome)
		if s.opts.Ownership.Reference == ownership.NoReference {
			require.Empty(s.t, live.OwnerReferences, "the garbage collector would still delete %s", name)
		} else {
			require.Len(s.t, live.OwnerReferences, 1)
			require.Equal(s.t, s.owner.UID, live.OwnerReferences[0].UID)
		}
		if !s.hasNarrowScope() {
			require.True(
				s.t,
				portdiff.Equal(want.Spec.Ports, live.Spec.Ports),
				"%v",
				portdiff.Diff(want.Spec.Ports, live.Spec.Ports),
			)
			require.Subset(s.t, shape.Allocations(&live.Spec), shape.Allocations(&want.Spec))
		}
	}
}
