package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/shape"
)

// contest is a node port or address that a step pins while another Service holds it.
type contest struct {
	value  shape.Allocation
	holder types.NamespacedName
	// isTerminating is true if the holder is being deleted already.
	isTerminating bool
	// failure is why the claimant could not take the value, when the holder last made way for it.
	failure string
}

// placement is what order needs to know of a Service's place among the others.
type placement struct {
	// contests are the values that it pins and other Services hold.
	contests []contest
	// evictable is set if another Service pins a value that this one holds, and we may move it.
	evictable *evictable
}

// placements returns those of the Services that pin a value which another holds, or hold one.
func (p *planner) placements(steps []Step, live []*corev1.Service) map[types.NamespacedName]placement {
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.target() != nil }) {
		return nil
	}
	holders := map[shape.Allocation]*corev1.Service{}
	for _, svc := range live {
		if svc != nil {
			for _, value := range shape.Allocations(&svc.Spec) {
				holders[value] = svc
			}
		}
	}

	placements := map[types.NamespacedName]placement{}
	contested := map[types.NamespacedName]*corev1.Service{}
	for _, step := range steps {
		if step.target() == nil {
			continue
		}
		var contests []contest
		for _, value := range shape.Allocations(&step.target().Spec) {
			holder := holders[value]
			if holder == nil || shape.Key(holder) == step.Key {
				continue
			}
			contests = append(contests, contest{
				value:         value,
				holder:        shape.Key(holder),
				isTerminating: holder.DeletionTimestamp != nil,
				failure:       step.failureNotedOn(holder),
			})
			contested[shape.Key(holder)] = holder
		}
		if len(contests) > 0 {
			placements[step.Key] = placement{contests: contests}
		}
	}

	for i := range p.set {
		member := &p.set[i]
		key := shape.Key(member.Service)
		if holder := contested[key]; holder != nil && !member.CreateOnly {
			place := placements[key]
			place.evictable = p.withSettingsOf(member).narrowedToChanges(member, holder).evictable(member.Service, holder)
			placements[key] = place
		}
	}
	for _, step := range steps {
		if holder := contested[step.Key]; holder != nil && step.Action == Delete && step.Cleanup && isCostlyToPrune(holder) {
			placements[step.Key] = placement{
				evictable: p.withSettingsOf(&Member{Recreate: RecreateNever}).evictable(holder, holder),
			}
		}
	}
	return placements
}

// isCostlyToPrune reports whether a Service could not be put back as it was. Such a one is moved
// off its node ports, and pruned once its successor is ready.
func isCostlyToPrune(svc *corev1.Service) bool {
	return len(svc.Finalizers) > 0 || cloud.IsProvisioned(svc)
}

// target returns the Service that the step leads to, now or once finalizers have run.
func (s Step) target() *corev1.Service {
	if s.Action == Delete {
		return s.Successor
	}
	return s.Service
}

// node is one Service in the graph of who waits for whom.
type node struct {
	key types.NamespacedName
	// steps are its own. There are none if the plan leaves it out, as it does another owner's.
	steps []Step
	placement
	isTerminating bool
	// movesBeforePrune is true for an undesired Service that frees its values by an eviction.
	movesBeforePrune bool
	// pins lead to the Services that hold what it pins, and holdings from those that pin what it holds.
	pins, holdings []*edge

	// The rest is what order decides.

	// position is its place in the sorted graph.
	position int
	// stop, if set, is the blocked or wait step that it gets instead of its own.
	stop *Step
	// eviction, if set, is the step that it gets instead of either.
	eviction *Step
}

// edge is one contested value.
type edge struct {
	value            shape.Allocation
	claimant, holder *node
	// isReleased is true if the holder's own write lets go of the value.
	isReleased bool
	// isEvictable is true if a write of its own could move the holder off the value.
	isEvictable bool
	// failure is that of the contest.
	failure string
}

// graph has the Services of a plan, in the plan's order, and the contests between them.
type graph struct {
	nodes []*node
	edges []*edge
}

func newGraph(steps []Step, placements map[types.NamespacedName]placement) *graph {
	g := &graph{}
	byKey := map[types.NamespacedName]*node{}
	for _, step := range steps {
		n := byKey[step.Key]
		if n == nil {
			n = &node{key: step.Key, placement: placements[step.Key]}
			byKey[step.Key] = n
			g.nodes = append(g.nodes, n)
		}
		n.steps = append(n.steps, step)
	}
	for _, claimant := range g.nodes {
		for _, c := range claimant.contests {
			holder := byKey[c.holder]
			if holder == nil {
				holder = &node{key: c.holder}
			}
			holder.isTerminating = c.isTerminating
			e := &edge{value: c.value, claimant: claimant, holder: holder, failure: c.failure}
			claimant.pins = append(claimant.pins, e)
			holder.holdings = append(holder.holdings, e)
			g.edges = append(g.edges, e)
		}
	}
	for _, holder := range g.nodes {
		holder.classifyHoldings()
	}
	return g
}

// classifyHoldings works out how each contested value that n holds can be freed.
func (n *node) classifyHoldings() {
	if len(n.holdings) == 0 {
		return
	}
	write := n.steps[0]
	kept := sets.New[shape.Allocation]()
	if write.Service != nil {
		kept.Insert(shape.Allocations(&write.Service.Spec)...)
	}
	movable := sets.New[shape.Allocation]()
	isRefused := slices.ContainsFunc(n.steps, func(s Step) bool { return s.Err != nil })
	if n.evictable != nil && !isRefused && !n.isHeld() {
		movable = n.evictable.movable(valuesOf(n.holdings))
	}
	if write.IsUndesired {
		// To move it helps only if that frees all, and by an update.
		isNoNodePort := func(e *edge) bool { return !movable.Has(e.value) }
		n.movesBeforePrune = !slices.ContainsFunc(n.holdings, isNoNodePort)
		if !n.movesBeforePrune {
			clear(movable)
		}
	}
	for _, e := range n.holdings {
		e.isReleased = write.Action.Writes() && !kept.Has(e.value) && !n.movesBeforePrune
		e.isEvictable = movable.Has(e.value)
	}
}

func valuesOf(edges []*edge) sets.Set[shape.Allocation] {
	values := make(sets.Set[shape.Allocation], len(edges))
	for _, e := range edges {
		values.Insert(e.value)
	}
	return values
}

// action returns what the Service's first step of its own does.
func (n *node) action() Action {
	if len(n.steps) == 0 {
		return None
	}
	return n.steps[0].Action
}

// awaitsFinalizers reports whether the Service is going, or will be, but keeps its values for now.
func (n *node) awaitsFinalizers() bool {
	return n.isTerminating || n.action() == Delete && len(n.steps[0].Live.Finalizers) > 0 && !n.movesBeforePrune
}

// isPreparing reports whether the Service's write only prepares for its own changes, which
// the next pass plans. Until then nothing says which values it will let go of.
func (n *node) isPreparing() bool {
	return n.action() == Update && n.steps[len(n.steps)-1].Action == Wait
}

func (n *node) isHeld() bool { return len(n.steps) > 0 && n.steps[0].IsHeld }

func (n *node) isBlocked() bool { return n.stop != nil && n.stop.Action == Blocked }

// isDue reports whether the claimant is to take the value in this pass. One that is being
// deleted for a recreate takes it only once its finalizers have run.
func (e *edge) isDue() bool { return e.claimant.stop == nil && e.claimant.action() != Delete }

// isReleasedInTime reports whether the holder's own write lets go of the value, and can come first.
func (e *edge) isReleasedInTime() bool {
	return e.isReleased && e.holder.position < e.claimant.position
}

func (e *edge) describe(holderState string) string {
	return fmt.Sprintf("%s is held by %s, which %s", e.value, printable(e.holder.key), holderState)
}
