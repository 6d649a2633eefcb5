package translate

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

const recordsAgreement = "records what is agreed"

// writer collects the plans of a pass. Each method either adds its plans or returns an error.
type writer struct {
	*pass
	// planned has the plans so far, and state holds once they are applied.
	planned []SidePlan
	state   State
	// target is the target's body, and next the State that goes with it.
	target *corev1.Service
	next   State
}

// write plans the writes of a pass. We may stop after any of them, so their order matters:
//
//  1. The source is written first, with a receipt for what it takes. If we stop here,
//     the receipt tells the next pass that those values were no edits of the source's.
//  2. The target is written next, with the new State. That makes the receipt lapse.
//  3. The target's allocations are borrowed only in a pass that carries no edit, and
//     after the target's write. If the source's cluster refuses one, all else is done.
//  4. The status goes last, or in the next pass if the source was written.
//
// A source that has to be recreated is saved on its target first: see writeSourceLast.
func (p *pass) write(result merged, borrowed sets.Set[plan.Field], seen observation, past history) ([]SidePlan, error) {
	w := &writer{pass: p, state: p.State, target: cmp.Or(result.target.Service, p.Target.DeepCopy())}
	p.mark(w.target, p.Source)
	after, err := p.observe(cmp.Or(result.source.Service, p.Source), w.target)
	if err != nil {
		return nil, err
	}
	var isNew bool
	w.next, isNew = p.nextState(result, seen.now, after.now, past)
	if isNew {
		p.storeState(w.target, w.next)
	}
	if p.Uncached || !borrowed.Has(plan.FieldClusterIP) {
		// While the address is still to be borrowed, a source from a cache may be one
		// that we have deleted since, and then the saved one is all that is left.
		delete(w.target.Annotations, restoreAnnotation)
	}

	if result.source.Service != nil || result.target.Service != nil {
		err = w.writeEdits(result, len(borrowed) > 0)
	} else {
		err = w.writeAllocations(borrowed, seen) // 3. The target's allocations.
	}
	return w.planned, err
}

func (w *writer) add(side Side, steps []plan.Step) {
	w.planned = append(w.planned, w.plans(side, steps, w.state)...)
}

func (w *writer) addWait(side Side, reason string) {
	w.planned = append(w.planned, w.wait(side, policy.NextPass, reason, w.state))
}

func (w *writer) addStatus() { w.planned = append(w.planned, w.statusPlans(w.target, w.state)...) }

func (w *writer) writeEdits(result merged, owesAllocation bool) error {
	// 1. The source first.
	writesSource := result.source.Service != nil
	if writesSource {
		received := receipt{}
		for f := range result.toSource {
			received[f] = w.next.entries[f]
		}
		// These are for a caller's State, which no receipt makes up for.
		w.state.fromTarget = w.next.fromTarget
		w.state.notes = w.state.notes.joined(w.next.notes.additions())
		if len(result.source.Frozen) > 0 {
			return w.writeSourceLast(result.source, received, w.Target)
		}
		steps, err := w.sourceSteps(result.source, received, w.Target)
		if err != nil {
			return err
		}
		w.addSource(steps, received)
	}

	// 2. Then the target.
	if err := w.writeTarget(result.target); err != nil {
		return err
	}

	// 4. The status last. It needs the source's new resourceVersion, as borrowing needs the
	// target's new allocations, and only the next pass knows those.
	_, lacksStatus := w.statusFor(cmp.Or(result.source.Service, w.Source), w.target)
	mayAllocate := result.target.Service != nil && w.borrowsAllocations()
	if owesAllocation || mayAllocate || writesSource && lacksStatus {
		w.addWait(Source, "what the target was given follows in the next pass")
	} else if !writesSource {
		w.addStatus()
	}
	return nil
}

// sourceSteps returns the source's write, which finds the target as given.
func (w *writer) sourceSteps(source plan.Merged, received receipt, target *corev1.Service) ([]plan.Step, error) {
	body := w.withReceipt(source.Service, received, target)
	return w.steps(Source, body, source.Loses, "takes the changes of its target")
}

func (w *writer) addSource(steps []plan.Step, received receipt) {
	w.state = received.amend(w.state)
	if !w.state.isZero() {
		w.state.overwritten.source = sumRevision(w.Source)
	}
	first := len(w.planned)
	w.add(Source, steps)
	w.planned[first].received = received
}

// writeTarget adds the target's write, if its edits, its mark or its State need one.
func (w *writer) writeTarget(edited plan.Merged) error {
	reason := "takes the changes of its source"
	if edited.Service == nil {
		reason = recordsAgreement
	}
	steps, err := w.steps(Target, w.target, edited.Loses, reason)
	if err != nil {
		return err
	}
	if len(edited.Frozen) == 0 {
		w.state = w.next
		w.add(Target, steps)
		return nil
	}

	// The caller must drop its proof before the delete, or a create that fails would
	// look like a user's delete of the target.
	w.state = w.state.withoutProof()
	if w.DeleteSource {
		w.planned = append(w.planned, w.none(Target, "its delete is not to be taken for a user's", w.state))
	}
	if steps[0].Action != plan.Delete { // After a delete, the create is left to a later pass.
		w.state = w.next.withoutProof()
	}
	w.add(Target, steps)
	return nil
}

// writeSourceLast adds the target's write, which leaves the State as it is, and then the source's.
// If that is a recreate, the target's write saves the new source. A source that is missing
// for a moment would otherwise be taken for deleted, and its target go too.
func (w *writer) writeSourceLast(source plan.Merged, received receipt, target *corev1.Service) error {
	sourceSteps, err := w.sourceSteps(source, received, target)
	if err != nil {
		return err
	}
	reason := recordsAgreement
	if len(source.Frozen) > 0 {
		reason = "saves the source before its recreate"
		saved := w.withReceipt(source.Service, received, target)
		if _, takesAddress := received[plan.FieldClusterIP]; takesAddress && len(w.Source.Finalizers) == 0 {
			// The saved source is only for when the recreate fails, perhaps over this very address.
			shape.SetClusterIPs(&saved.Spec, nil)
		}
		target, err = withSavedSource(target, saved)
		if err != nil {
			return err
		}
	}
	targetSteps, err := w.steps(Target, target, nil, reason)
	if err != nil {
		return err
	}
	w.add(Target, targetSteps)
	w.addSource(sourceSteps, received)
	w.addWait(Target, "the rest follows in the next pass")
	return nil
}

// writeAllocations adds the target's write, and has the source take some of its allocations. One
// that takes a recreate goes alone, so that a refused node port cannot lose the source.
func (w *writer) writeAllocations(fields sets.Set[plan.Field], seen observation) error {
	switch {
	case len(fields) == 0:
		return w.writeBookkeeping()
	case fields.Has(plan.FieldClusterIP):
		fields = sets.New(plan.FieldClusterIP)
	case fields.Has(plan.FieldHealthCheckNodePort):
		fields = sets.New(plan.FieldHealthCheckNodePort)
	}
	received := receipt{}
	for f := range fields {
		sum := w.next.entries[f].target
		received[f] = digests{source: sum, target: sum}
	}

	source, err := w.mergeSide(Source, fields, seen.forSource)
	if err == nil && source.Service == nil {
		return w.writeBookkeeping()
	}
	if err == nil {
		w.state = w.next
		err = w.writeSourceLast(source, received, w.target)
	}
	var refused *refusal
	if !errors.As(err, &refused) {
		return err
	}

	// The source stays, so the target needs no saved one, and the rest of the pass goes on.
	delete(w.target.Annotations, restoreAnnotation)
	if err := w.writeBookkeeping(); err != nil {
		return err
	}
	w.planned = append(w.planned, w.refusalPlan(refused, w.state))
	return nil
}

// writeBookkeeping is the whole of a pass that carries nothing but the status.
func (w *writer) writeBookkeeping() error {
	if err := w.writeTarget(plan.Merged{}); err != nil {
		return err
	}
	w.addStatus()
	return nil
}
