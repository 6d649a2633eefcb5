package translate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/servicegen/plan"
)

// moves has the fields that each side is to take from the other.
type moves struct {
	toSource, toTarget sets.Set[plan.Field]
}

// decision is what a pass has to carry.
type decision struct {
	edits moves
	// borrowed has the target's allocations that the source lacks. They are kept apart,
	// since the source's cluster may refuse them, and that must not hold back an edit.
	borrowed sets.Set[plan.Field]
}

func (d decision) isEmpty() bool {
	return len(d.edits.toSource)+len(d.edits.toTarget)+len(d.borrowed) == 0
}

// move is where a field's value goes.
type move int

const (
	stay move = iota
	toSource
	toTarget
)

// only returns m if it is due, and otherwise stay.
func (m move) only(isDue bool) move {
	if isDue {
		return m
	}
	return stay
}

// decide compares what is now with what was agreed. With winnerTakesSpec, the loser's
// changes to the spec are undone even where the winner made none.
func (p *pass) decide(seen observation, past history, winnerTakesSpec bool) decision {
	var decided decision
	for f := range bothFields(seen.now.entries, past.agreed.entries) {
		switch m := p.moveOf(f, seen, past, winnerTakesSpec); {
		case m == toTarget && !past.kept.onTarget.Has(f):
			decided.edits.toTarget = with(decided.edits.toTarget, f)
		case m == toSource && isAllocated(f):
			decided.borrowed = with(decided.borrowed, f)
		case m == toSource && !past.kept.onSource.Has(f):
			decided.edits.toSource = with(decided.edits.toSource, f)
		}
	}
	return decided
}

// moveOf has one arm for each rule about a field. The first that applies decides.
func (p *pass) moveOf(f plan.Field, seen observation, past history, winnerTakesSpec bool) move {
	now := seen.now.entries[f]
	was, isReceived := past.received[f]
	if !isReceived {
		was = past.agreed.entries[f]
	}
	sourceChanged := now.source != was.source
	targetChanged := now.target != was.target
	differs := now.source != now.target
	wasNeverAgreed := !isReceived && past.agreed.isZero()
	direction := p.direction(f)
	if p.Untrusted != nil && direction == BothWays {
		direction = ToTarget
	}

	switch {
	// An allocation has rules of its own.
	case isAllocated(f):
		return p.moveOfAllocation(direction, was, now, seen.now.sourceUID == past.agreed.sourceUID)

	// A restriction that the target's server dropped is sent again.
	case past.notes.has(targetLacks, f):
		return toTarget

	// What a hook or an option sets is enforced.
	case slices.Contains(seen.imposed, f) && isEnforced(Source, f, past.agreed, seen.now):
		return toTarget

	// A field that does not travel stays.
	case direction == NeitherWay:
		return stay

	// To enforce a class that the pair was taken over without would replace the load balancer.
	case direction == ToTarget && f == plan.FieldLoadBalancerClass && p.AssumeAgreed:
		return toTarget.only(now.source != past.agreed.entries[f].source)

	// A field that travels only to the target is enforced there.
	case direction == ToTarget:
		return toTarget.only(isEnforced(Source, f, past.agreed, seen.now))

	// A field that travels only to the source is enforced there.
	case direction == ToSource:
		return toSource.only(isEnforced(Target, f, past.agreed, seen.now))

	// A restored source has old values of what the target gave it, which are no edits.
	case past.outdated.Has(f):
		return toSource.only(differs)

	// A replaced source is given again what the target gave it.
	case past.sourceWasReplaced && past.agreed.fromTarget.Has(f) && now.source == 0:
		return toSource.only(differs)

	// If both sides changed, or nothing was ever agreed about the spec, the winner's value stands.
	case sourceChanged && targetChanged, !isKey(f) && (winnerTakesSpec || wasNeverAgreed):
		return pick(p.winner(), toTarget, toSource).only(differs)

	// The source's edit is carried.
	case sourceChanged:
		return toTarget

	// So is the target's. What a receipt lists is given again, so a forged one hides no difference.
	case targetChanged, isReceived:
		return toSource
	}
	return stay
}

// isEnforced reports whether a side has a say on a field that only it decides: it has a
// value, or it has dropped one of its own. No receipt plays a part in that.
func isEnforced(from Side, f plan.Field, agreed, now State) bool {
	hadOwnValue := agreed.entries[f].on(from) != 0 && (from == Target || !agreed.fromTarget.Has(f))
	return now.entries[f].on(from) != 0 || hadOwnValue || f == plan.FieldSelector || f == plan.FieldPorts
}

// moveOfAllocation is moveOf for an address or a node port. The target's stands, unless the source's
// user has changed one that the source had. A source that was made again did not choose its new values.
func (p *pass) moveOfAllocation(direction Direction, was, now digests, isSameSource bool) move {
	movedByUser := isSameSource && was.source != 0 && now.source != 0 && now.source != was.source
	sourceWins := now.target == was.target || p.winner() == Source
	switch {
	case direction == NeitherWay, now.source == now.target:
		return stay
	case direction == ToTarget, direction == BothWays && movedByUser && sourceWins:
		return toTarget.only(now.source != 0)
	}
	return toSource.only(now.target != 0)
}
