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

// decide compares what is now with what was agreed. With winnerTakesSpec, the loser's
// changes to the spec are undone even where the winner made none.
func (p *pass) decide(seen observation, past history, winnerTakesSpec bool) decision {
	var decided decision
	for f := range bothFields(seen.now.entries, past.agreed.entries) {
		receiver, mustMove := p.receiver(f, seen, past, winnerTakesSpec)
		switch {
		case !mustMove:
		case receiver == Target:
			decided.edits.toTarget = with(decided.edits.toTarget, f)
		case isAllocated(f):
			decided.borrowed = with(decided.borrowed, f)
		default:
			decided.edits.toSource = with(decided.edits.toSource, f)
		}
	}
	return decided
}

// receiver returns the side that must take the other's value of one field, if any.
// The first rule that applies decides:
//
//  1. An allocation has rules of its own.
//  2. What a hook or an option sets is enforced on the target.
//  3. A field that travels one way is enforced that way, and one that travels neither stays.
//  4. What the target gave to a source that was then replaced is given again.
//  5. If both sides changed, or nothing was ever agreed about the spec, the winner's stands.
//  6. The side that changed is carried to the other.
//  7. What a receipt lists is given again, so a forged one hides no difference.
func (p *pass) receiver(f plan.Field, seen observation, past history, winnerTakesSpec bool) (Side, bool) {
	now := seen.now.entries[f]
	was, isReceived := past.received[f]
	if !isReceived {
		was = past.agreed.entries[f]
	}
	sourceChanged := now.source != was.source
	targetChanged := now.target != was.target
	isKnown := isReceived || !past.agreed.isZero()

	direction := p.direction(f)
	if p.Untrusted != nil && direction == BothWays && !isAllocated(f) {
		direction = ToTarget
	}
	switch {
	case isAllocated(f):
		if seen.now.sourceUID != past.agreed.sourceUID {
			was.source = 0 // A source that was made again did not choose its new values.
		}
		return p.allocationReceiver(direction, was, now)
	case slices.Contains(seen.imposed, f) && isEnforced(Source, f, past.agreed, seen.now):
		return Target, true
	case direction == NeitherWay:
		return "", false
	case direction == ToTarget && f == plan.FieldLoadBalancerClass && p.AssumeAgreed:
		// Enforcing a class that the pair was taken over without would replace the load balancer.
		return Target, now.source != past.agreed.entries[f].source
	case direction == ToTarget:
		return Target, isEnforced(Source, f, past.agreed, seen.now)
	case direction == ToSource:
		return Source, isEnforced(Target, f, past.agreed, seen.now)
	case past.sourceWasReplaced && past.agreed.fromTarget.Has(f) && now.source == 0:
		return Source, now.target != 0
	case sourceChanged && targetChanged, !isKey(f) && (winnerTakesSpec || !isKnown):
		return p.winner().other(), now.source != now.target
	case sourceChanged:
		return Target, true
	}
	return Source, targetChanged || isReceived
}

// isEnforced reports whether a side has a say on a field that only it decides: it has a
// value, or it has dropped one of its own. No receipt plays a part in that.
func isEnforced(from Side, f plan.Field, agreed, now State) bool {
	hadOwnValue := agreed.entries[f].on(from) != 0 && (from == Target || !agreed.fromTarget.Has(f))
	return now.entries[f].on(from) != 0 || hadOwnValue || f == plan.FieldSelector || f == plan.FieldPorts
}

// allocationReceiver is receiver for an address or a node port. The target's stands,
// unless the source's user has changed one that the source had.
func (p *pass) allocationReceiver(direction Direction, was, now digests) (Side, bool) {
	movedByUser := was.source != 0 && now.source != 0 && now.source != was.source
	sourceWins := now.target == was.target || p.winner() == Source
	receiver := Source
	if direction == ToTarget || direction == BothWays && movedByUser && sourceWins {
		receiver = Target
	}
	return receiver, direction != NeitherWay && now.source != now.target && now.on(receiver.other()) != 0
}
