package translate

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

// nextState returns the State that holds once both sides are written, and whether it
// differs from the one on record. before and after have the digests on either side of the writes.
func (p *pass) nextState(result merged, before, after State, past history) (next State, isNew bool) {
	p.leaveHeldBackUnagreed(result, after, past)
	if result.source.Service == nil && result.target.Service == nil && p.isRecorded(after, past) {
		return p.seenState(after), false
	}
	next = after
	next.notes = past.notes.answers()
	sourceTakes := result.source.Service != nil || past.received != nil
	for f, sums := range after.entries {
		isGiven := sourceTakes && result.toSource.Has(f) && p.direction(f) == BothWays && mayBeAbsent(f)
		// What a replaced source still has is in its user's manifest, and so the user's own.
		wasGiven := past.agreed.fromTarget.Has(f) && !past.sourceWasReplaced
		isTargets := isGiven || wasGiven || past.hostKeys.Has(f)
		if !isTargets || result.toTarget.Has(f) || sums.source == 0 {
			continue
		}
		next.fromTarget = with(next.fromTarget, f)
		if past.notes.has(targetAdded, f) || isGiven && before.entries[f].source == 0 {
			next.notes = next.notes.put(targetAdded, f, digests{source: sums.source})
		}
	}

	// A write that only enforces what is agreed needs no new State. If the server undoes it, the target
	// then keeps its resourceVersion, and no watch starts the next pass.
	onlyEnforces := result.source.Service == nil && past.received == nil && p.stateIsStored && !p.hasNewAnswers
	if onlyEnforces && next.saysTheSame(p.State) {
		return p.seenState(after), false
	}
	next.serial = p.State.serial + 1
	if result.source.Service != nil {
		next.overwritten.source = sumRevision(p.Source)
	}
	if result.target.Service != nil && p.CallerKeepsState { // A stored State is as old as its target.
		next.overwritten.target = sumRevision(p.Target)
	}
	return next, true
}

// leaveHeldBackUnagreed edits after to keep what was agreed of each annotation that the target
// could not take, because its cloud still needs the old value to clean up. The source's edit then
// stays due, and is carried once the cloud's finalizer has gone.
func (p *pass) leaveHeldBackUnagreed(result merged, after State, past history) {
	target := cmp.Or(result.target.Service, p.Target)
	for f := range result.toTarget {
		whole, key, _ := rules.SplitKey(f)
		if whole != plan.FieldAnnotations || !cloud.AwaitsCleanup(p.Target, target, key, p.Source.Annotations[key]) {
			continue
		}
		if agreed, wasAgreed := past.agreed.entries[f]; wasAgreed {
			after.entries[f] = agreed
		} else {
			delete(after.entries, f)
		}
	}
}

// mayBeAbsent reports whether a manifest that lacks the field says nothing about it.
func mayBeAbsent(f plan.Field) bool {
	for spec := range rules.SpecFields {
		if spec.Field == f {
			return spec.Class != rules.Owned && !isFamily(f)
		}
	}
	return isKey(f)
}

// isRecorded reports whether the State on record says what now says, and is where it should be.
func (p *pass) isRecorded(now State, past history) bool {
	_, hasAnnotation := p.Target.Annotations[stateAnnotation]
	isInPlace := p.stateIsStored || p.CallerKeepsState && !hasAnnotation && !p.State.isZero()
	sourceMovedOn := past.received != nil || past.sourceWasReplaced && len(past.agreed.fromTarget) > 0
	answersChanged := p.hasNewAnswers || len(past.notes.answers()) != len(p.State.notes.answers())
	predatesPreset := p.Untrusted != nil && !p.State.checksLabels
	return isInPlace && !sourceMovedOn && !answersChanged && !predatesPreset && past.agreed.sameContent(now)
}

// seenState returns the State on record, for a caller to keep as proof that this target agreed.
func (p *pass) seenState(now State) State {
	state := p.State
	state.targetUID = now.targetUID
	state.isTied = state.isTied || now.isTied
	return state
}

// storeState edits target to have the State, or none if the caller keeps it.
func (o *Options) storeState(target *corev1.Service, state State) {
	if o.CallerKeepsState {
		delete(target.Annotations, stateAnnotation)
		return
	}
	target.Annotations = keys.Put(target.Annotations, stateAnnotation, state.String())
}
