package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
)

// order returns the steps such that each pinned node port or address is freed before
// another Service takes it.
//
// It works on a graph with a node for each Service, and an edge from each claimant to the
// holder of each value that it pins. A holder frees a value by its own write, by going
// away, or by an eviction: a write that only moves it off the value.
//
//  1. Sort the Services so that holders come before their claimants. In a ring, as in a
//     swap, one edge has to point the wrong way. Let that be one that an eviction can free.
//  2. Block each claimant of a value that nothing can free. It then keeps what it holds,
//     so block its own claimants too.
//  3. Make each claimant wait whose holder needs time: for finalizers, or for a write that
//     only prepares. Its own claimants wait too, so that no one is evicted long in advance.
//  4. Evict each holder that has a value still wanted, and does not release it in time.
//  5. An evicted holder makes its own write in a later pass. Make those wait who rely on it.
//  6. Put the evictions first, then the writes that others rely on, in sorted order, and
//     then the rest as they were.
//
// Each step looks at an edge a fixed number of times, so the cost is linear, but for
// sorting the needs of each step.
func order(steps []Step, placements map[types.NamespacedName]placement) []Step {
	if len(placements) == 0 {
		return steps
	}
	g := newGraph(steps, placements)
	sorted := g.sort()                  // 1. Holders come first.
	g.stopClaimants(blockIfNeverFreed)  // 2. Block the hopeless.
	g.stopClaimants(waitIfHolderIsSlow) // 3. Wait for slow holders.
	for _, holder := range sorted {     // 4. Evict the others.
		holder.evictIfNeeded()
	}
	g.stopClaimants(waitIfNotFreedNow) // 5. Wait for the evicted.
	return g.steps(sorted)             // 6. List the steps.
}

// sort returns the nodes with holders first, and sets their positions. The first walk follows
// every edge, and leaves any one edge of each ring pointing the wrong way. The second keeps
// that order, except that it turns round the edges that no eviction can free.
func (g *graph) sort() []*node {
	sorted := holdersFirst(g.nodes, func(e *edge) bool { return e.isReleased })
	sorted = holdersFirst(sorted, func(e *edge) bool { return e.isReleased && !e.isEvictable })
	for i, n := range sorted {
		n.position = i
	}
	return sorted
}

// holdersFirst walks depth first along the edges that it follows, and lists each node as it
// leaves it. A holder behind finalizers frees nothing in this pass, so its place does not matter.
func holdersFirst(nodes []*node, follows func(*edge) bool) []*node {
	sorted := make([]*node, 0, len(nodes))
	visited := make(sets.Set[*node], len(nodes))
	var visit func(*node)
	visit = func(n *node) {
		if visited.Has(n) {
			return
		}
		visited.Insert(n)
		for _, e := range n.pins {
			if follows(e) && !e.holder.awaitsFinalizers() {
				visit(e.holder)
			}
		}
		sorted = append(sorted, n)
	}
	for _, n := range nodes {
		visit(n)
	}
	return sorted
}

// stopClaimants gives a claimant the step that obstacle returns for one of its edges, if
// any. That may be an obstacle for its own claimants, so their edges are looked at again.
func (g *graph) stopClaimants(obstacle func(*edge) *Step) {
	queue := slices.Clone(g.edges)
	for len(queue) > 0 {
		e := queue[0]
		queue = queue[1:]
		if e.claimant.stop != nil {
			continue
		}
		e.claimant.stop = obstacle(e)
		if e.claimant.stop != nil {
			queue = append(queue, e.claimant.holdings...)
		}
	}
}

// blockIfNeverFreed also applies to a claimant that is only deleted in this pass: a Service
// is not deleted for a create that is sure to be blocked.
func blockIfNeverFreed(e *edge) *Step {
	holder := e.holder
	canBeFreed := holder.awaitsFinalizers() || holder.isPreparing() || e.isReleasedInTime() || e.isEvictable
	isOwnWish := e.isReleasedInTime() && !holder.steps[0].IsUndesired
	switch {
	case e.failure != "" && !isOwnWish:
		return e.block(e.describe("has made way before, in vain " + e.failure))
	case canBeFreed && !holder.isBlocked():
		return nil
	case holder.isHeld():
		return e.block(e.describe("is held"))
	}
	return e.block(e.describe("cannot give it up"))
}

func waitIfHolderIsSlow(e *edge) *Step {
	switch holder := e.holder; {
	case holder.isPreparing():
		// Even a delete waits, as the holder may turn out to keep the value for good.
		return e.wait(policy.NextPass, "has to change first")
	case !e.isDue():
		return nil
	case holder.awaitsFinalizers():
		return e.wait(policy.FinalizerPoll, "is being deleted")
	case holder.stop != nil:
		return e.wait(holder.stop.Wait, "is waiting too")
	}
	return nil
}

// evictIfNeeded moves n off every wanted value that it can be moved off, if there is one
// that its own write would not free in time.
func (n *node) evictIfNeeded() {
	var wanted []*edge
	for _, e := range n.holdings {
		if e.isDue() && e.isEvictable {
			wanted = append(wanted, e)
		}
	}
	if !slices.ContainsFunc(wanted, func(e *edge) bool { return !e.isReleasedInTime() }) {
		return
	}
	if eviction, ok := n.evictable.evict(valuesOf(wanted)); ok {
		eviction.Reason = fmt.Sprintf("gives up %s, which another Service pins", wanted[0].value) +
			announcement([]string{"it until that Service has it"})
		eviction.MakesWay = true
		eviction.IsUndesired = n.movesBeforePrune
		eviction.Successor = n.steps[0].target().DeepCopy()
		n.eviction = &eviction
	}
}

func waitIfNotFreedNow(e *edge) *Step {
	switch holder := e.holder; {
	case !e.isDue(), holder.eviction != nil && e.isEvictable:
		return nil
	case holder.eviction != nil, holder.stop != nil && !holder.isBlocked():
		return e.wait(policy.NextPass, "has to change first")
	case holder.isBlocked() || !e.isReleasedInTime():
		// The eviction failed, though each part of it had passed alone.
		return e.block(e.describe("cannot give it up"))
	}
	return nil
}

func (e *edge) block(reason string) *Step { return ptr.To(e.claimant.steps[0].blocked(reason)) }

// wait names the write that it puts off and every holder that is in its way, so that the
// server can be asked about that write before any of them is deleted.
func (e *edge) wait(duration time.Duration, holderState string) *Step {
	postponed := e.claimant.steps[0]
	wait := postponed.waiting(duration, e.describe(holderState))
	wait.Successor = postponed.Service.DeepCopy()
	for _, pin := range e.claimant.pins {
		wait.Needs = append(wait.Needs, pin.holder.key)
	}
	wait.Needs = sortedKeys(wait.Needs)
	return &wait
}

// sortedKeys edits and returns keys, which then has no repeats.
func sortedKeys(keys []types.NamespacedName) []types.NamespacedName {
	slices.SortFunc(keys, compareKeys)
	return slices.Compact(keys)
}

// steps returns the plan's steps, as order has decided them.
func (g *graph) steps(sorted []*node) []Step {
	var evictions, early, others []Step
	isEarly := sets.New[*node]()
	for _, n := range sorted {
		switch {
		case n.eviction != nil:
			wait := n.eviction.waiting(policy.NextPass, "its own changes follow in a later pass")
			evictions = append(evictions, *n.eviction, wait)
		case n.makesWay():
			early = append(early, n.earlySteps()...)
			isEarly.Insert(n)
		}
	}
	for _, n := range g.nodes {
		switch {
		case n.eviction != nil || isEarly.Has(n):
		case n.stop != nil:
			others = append(others, *n.stop)
		default:
			others = append(others, n.stepsWithNeeds()...)
		}
	}
	return slices.Concat(evictions, early, others)
}

// makesWay reports whether another Service relies on n's own write. A prune with finalizers
// also makes way for one that waits, which would otherwise hold back that very prune.
func (n *node) makesWay() bool {
	isSlowPrune := n.awaitsFinalizers() && n.steps[0].Cleanup
	return slices.ContainsFunc(n.holdings, func(e *edge) bool {
		return e.isTaken() || isSlowPrune && !e.claimant.isBlocked()
	})
}

// isTaken reports whether the claimant does take the value in this pass.
func (e *edge) isTaken() bool { return e.isDue() && e.claimant.eviction == nil }

// earlySteps returns the steps of a Service that makes way. If that is a prune, it is no
// longer one that waits for its successor.
func (n *node) earlySteps() []Step {
	prune := n.steps[0]
	if !prune.Cleanup {
		return n.stepsWithNeeds()
	}
	prune.Cleanup = false
	prune.MakesWay = true
	return []Step{prune}
}

// stepsWithNeeds returns n's own steps, of which the first names the holders that it relies on.
func (n *node) stepsWithNeeds() []Step {
	write := &n.steps[0]
	for _, e := range n.pins {
		if e.isTaken() {
			write.Needs = append(write.Needs, e.holder.key)
		}
	}
	write.Needs = sortedKeys(write.Needs)
	return n.steps
}
