package plan

import (
	"fmt"
	"slices"

	"github.com/svckit/svckit/internal/rules"
)

// order returns the steps of the entries such that each pinned node port or
// address is released before it is claimed.
func (p *planner) order(entries []entry) []Step {
	var first []*entry
	if contests := findContests(entries); len(contests) > 0 {
		s := scheduler{planner: p, contests: contests}
		first = s.schedule()
	}
	steps := make([]Step, 0, len(entries))
	emit := func(e *entry) {
		if e.step.Action != "" {
			steps = append(steps, e.step)
		}
		if e.then != nil {
			steps = append(steps, *e.then)
		}
		e.step.Action, e.then = "", nil
	}
	for _, e := range first {
		e.step.Cleanup = false
		emit(e)
	}
	for i := range entries {
		emit(&entries[i])
	}
	return steps
}

// contest is a value that one Service pins while another holds it.
type contest struct {
	value            rules.Allocation
	claimant, holder *entry
}

func findContests(entries []entry) []contest {
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.desired && e.step.Service != nil }) {
		return nil
	}
	holders := map[rules.Allocation]*entry{}
	for i := range entries {
		if e := &entries[i]; e.live != nil {
			for _, value := range rules.Allocations(&e.live.Spec) {
				holders[value] = e
			}
		}
	}
	var contests []contest
	for i := range entries {
		if e := &entries[i]; e.desired && e.step.Service != nil {
			for _, value := range rules.Allocations(&e.step.Service.Spec) {
				if holder := holders[value]; holder != nil && holder != e {
					contests = append(contests, contest{value, e, holder})
				}
			}
		}
	}
	return contests
}

// scheduler settles contests. Each attempt either finds an order or stops some
// claimant, which then keeps what it holds and so may stop others in turn.
type scheduler struct {
	*planner
	contests []contest
	// leaving are deletes that finalizers hold up. They go first all the same.
	leaving []*entry

	// The state of one attempt.
	claims          map[*entry][]contest
	wanted          map[*entry][]rules.Allocation
	evictions       map[*entry]Step
	visiting, done  map[*entry]bool
	first           []*entry
	stoppedClaimant bool
}

// schedule edits the entries, and returns those that must go first, in order.
func (s *scheduler) schedule() []*entry {
	for s.attempt(); s.stoppedClaimant; {
		s.attempt()
	}
	for _, c := range s.contests {
		if _, evicted := s.evictions[c.claimant]; !evicted && !slices.Contains(c.claimant.step.Needs, c.holder.step.Key) {
			c.claimant.step.Needs = append(c.claimant.step.Needs, c.holder.step.Key)
		}
	}
	for e, step := range s.evictions {
		e.step = step
		e.thenWait(rules.NextPass, "its own changes follow in the next pass")
	}
	return append(s.leaving, s.first...)
}

func (s *scheduler) attempt() {
	s.contests = slices.DeleteFunc(s.contests, func(c contest) bool { return c.claimant.step.Service == nil })
	s.claims, s.wanted, s.evictions = map[*entry][]contest{}, map[*entry][]rules.Allocation{}, map[*entry]Step{}
	s.visiting, s.done, s.first, s.stoppedClaimant = map[*entry]bool{}, map[*entry]bool{}, nil, false
	for _, c := range s.contests {
		s.claims[c.claimant] = append(s.claims[c.claimant], c)
		s.wanted[c.holder] = append(s.wanted[c.holder], c.value)
	}
	for _, c := range s.contests {
		s.clearWayFor(c.claimant)
	}
}

// clearWayFor puts the holders of what e pins among the first, each after its own.
func (s *scheduler) clearWayFor(e *entry) {
	if s.done[e] {
		return
	}
	s.visiting[e] = true
	for _, c := range s.claims[e] {
		if _, evicted := s.evictions[e]; evicted || e.step.Service == nil {
			break
		}
		s.free(c)
	}
	s.visiting[e], s.done[e] = false, true
}

func (s *scheduler) free(c contest) {
	holder, step := c.holder, &c.claimant.step
	heldBy := fmt.Sprintf("%s is held by %s", c.value, rules.Printable(rules.Key(holder.live).String()))
	if _, evicted := s.evictions[holder]; evicted {
		return
	}
	switch {
	case holder.live.DeletionTimestamp != nil, holder.step.Action == Delete && len(holder.live.Finalizers) > 0:
		*step, c.claimant.then = step.waiting(rules.FinalizerPoll, heldBy+", which is being deleted"), nil
		if s.stoppedClaimant = true; holder.step.Action == Delete {
			s.leaving = append(s.leaving, holder)
		}
	case holder.step.Action == Wait:
		*step, c.claimant.then = step.waiting(holder.step.Wait, heldBy+", which is waiting too"), nil
		s.stoppedClaimant = true
	case !s.visiting[holder] && letsGo(holder, s.wanted[holder]):
		s.clearWayFor(holder)
		s.first = append(s.first, holder)
	default:
		// The holder would keep the value, or is itself waiting for the claimant.
		if eviction, ok := s.evict(holder, s.wanted[holder]); ok {
			s.evictions[holder], s.first = eviction, append(s.first, holder)
			return
		}
		step.block(heldBy + ", which cannot give it up")
		c.claimant.then, s.stoppedClaimant = nil, true
	}
}

// letsGo reports whether the holder's own step frees all the values.
func letsGo(holder *entry, values []rules.Allocation) bool {
	if holder.step.Service == nil {
		return holder.step.Action == Delete
	}
	kept := rules.Allocations(&holder.step.Service.Spec)
	return !slices.ContainsFunc(values, func(v rules.Allocation) bool { return slices.Contains(kept, v) })
}
