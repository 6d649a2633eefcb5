package translate

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// observation is what each side of a pair has to say to the other.
type observation struct {
	// forSource and forTarget are each a copy of the other side.
	forSource, forTarget *corev1.Service
	// imposed lists the fields of forTarget that a hook or an option has changed.
	imposed []plan.Field
	// now is the State in which the two sides would agree as they are.
	now State
}

// observe takes its digests from the copies, so what a hook derives from a field
// travels with that field, and what does not cross leaves no trace.
func (o *Options) observe(source, target *corev1.Service) (observation, error) {
	copied, err := o.copyForTarget(source, shape.Key(target), target)
	if err := cmp.Or(err, copied.refusal()); err != nil {
		return observation{}, err
	}
	forTarget := copied.service
	forSource, err := o.copyForSource(target, shape.Key(source))
	if err != nil {
		return observation{}, err
	}
	entries := make(map[plan.Field]digests, len(source.Labels)+len(source.Annotations)+3)
	o.digest(Source, source, forTarget, func(f plan.Field, sum uint64) {
		entries[f] = digests{source: sum}
	})
	o.digest(Target, target, forSource, func(f plan.Field, sum uint64) {
		entries[f] = digests{source: entries[f].source, target: sum}
	})
	now := State{sourceUID: sumUID(source.UID), entries: entries, checksLabels: true}
	now.isTied = len(target.Spec.Selector) == 0 || hasAll(target.Spec.Selector, o.Scheme.TenantLabels(source.Namespace))
	if target.UID != "" {
		now.targetUID = sumUID(target.UID)
	}
	return observation{forSource: forSource, forTarget: forTarget, imposed: copied.imposed, now: now}, nil
}

// history is what a pass knows of the time before it.
type history struct {
	// agreed is the State that edits are measured against.
	agreed State
	// received is nil unless a pass stopped between its two writes.
	received receipt
	// sourceWasReplaced is true if the source was overwritten as a whole, by someone
	// who knew nothing of what the target had given it.
	sourceWasReplaced bool
	// sourceIsNew is true if someone has deleted the source and made it again.
	sourceIsNew bool
	// outdated has what the target gave to a source that has since come back from a backup.
	outdated sets.Set[plan.Field]
	// kept has the fields that a side keeps as they are, whatever the other side has.
	kept struct{ onSource, onTarget sets.Set[plan.Field] }
	// hostKeys is the part of kept.onTarget that the preset protects.
	hostKeys sets.Set[plan.Field]
	// notes has the answers that still hold, and what the target has added to the source.
	notes notes
}

// recall returns the history of a pair whose Services are both there.
func (p *pass) recall(seen observation) history {
	now := seen.now
	past := history{agreed: p.comparableState(now), notes: additionsIn(p.State, p.State.fromTarget)}
	if past.agreed.isZero() && p.AssumeAgreed {
		past.agreed = now
	}
	if !p.CallerKeepsState {
		past.received = openReceipt(p.Source, p.Target)
	}
	// A recreate of our own leaves a receipt open.
	past.sourceIsNew = past.agreed.sourceUID != 0 && past.agreed.sourceUID != now.sourceUID && past.received == nil

	// An edit of single keys leaves the last receipt in place, and a replace does not.
	_, hasReceipt := p.Source.Annotations[receiptAnnotation]
	switch {
	case p.Untrusted != nil:
		past.hostKeys = p.hostKeys(seen)
		past.kept.onTarget = maps.Clone(past.hostKeys)
	case p.CallerKeepsState:
		past.sourceWasReplaced = lostAllFromTarget(past.agreed, now)
	case !hasReceipt:
		past.sourceWasReplaced = true
	case past.received != nil:
		past.notes = past.notes.joined(p.additionsOnSource())
	case past.sourceIsNew:
		past.outdated = past.agreed.fromTarget.Clone()
		for n, sums := range p.additionsOnSource() {
			if sums.source == now.entries[n.field].source {
				past.outdated.Insert(n.field)
			}
		}
	}
	p.recallAnswers(&past, now)
	return past
}

// lostAllFromTarget is the sign of a replace on a source that carries no receipts.
func lostAllFromTarget(agreed, now State) bool {
	for f := range agreed.fromTarget {
		if now.entries[f].source == agreed.entries[f].source {
			return false
		}
	}
	return true
}

// comparableState returns the pair's State as today's options would have recorded it,
// so that neither an upgrade nor a change of options looks like an edit.
func (p *pass) comparableState(now State) State {
	state := p.State
	if state.isZero() || maps.Equal(state.entries, now.entries) {
		return state
	}
	state.entries = maps.Clone(state.entries)
	for f := range bothFields(now.entries, p.State.entries) {
		sums, isPresent := now.entries[f]
		_, wasRecorded := p.State.entries[f]
		// Servers fill in the families, so a State lacks them only if they did not travel then.
		startedToTravel := isFamily(f) && !wasRecorded && sums.source == sums.target
		stoppedTravelling := !isPresent && p.direction(f) == NeitherWay
		if startedToTravel {
			state.entries[f] = sums
		} else if stoppedTravelling {
			delete(state.entries, f)
		}
	}
	return state
}
