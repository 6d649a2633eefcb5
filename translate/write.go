package translate

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

const recordsAgreement = "records what is agreed"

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
	source := cmp.Or(result.source.Service, p.Source)
	target := cmp.Or(result.target.Service, p.Target.DeepCopy())
	p.mark(target, p.Source)
	after, err := p.observe(source, target)
	if err != nil {
		return nil, err
	}
	next, isNew := p.nextState(result, after.now, past)
	if isNew {
		p.storeState(target, next)
	}
	if !borrowed.Has(plan.FieldClusterIP) {
		// While the address is still to be borrowed, the source that we read may be one
		// that we have deleted since, and then the saved one is all that is left.
		delete(target.Annotations, restoreAnnotation)
	}

	if result.source.Service != nil || result.target.Service != nil {
		return p.writeEdits(result, target, next, len(borrowed) > 0)
	}
	// 3. The allocations.
	plans, err := p.lend(borrowed, seen, target, next)
	if err != nil || len(plans) > 0 {
		return plans, err
	}
	return p.writeBookkeeping(target, next)
}

// writeEdits is write for a pass that carries edits. target is the body with the next State.
func (p *pass) writeEdits(result merged, target *corev1.Service, next State, owesAllocation bool) ([]SidePlan, error) {
	// 1. The source.
	var sourcePlans []SidePlan
	halfway := p.State
	writesSource := result.source.Service != nil
	if writesSource {
		received := receipt{}
		for f := range result.toSource {
			received[f] = next.entries[f]
		}
		before := p.State
		before.fromTarget = next.fromTarget // For a caller's State, which no receipt makes up for.
		if len(result.source.Frozen) > 0 {
			return p.writeSourceLast(result.source, received, p.Target, before)
		}
		var err error
		sourcePlans, halfway, err = p.writeSource(result.source, received, p.Target, before)
		if err != nil {
			return nil, err
		}
	}

	// 2. The target.
	targetPlans, final, err := p.writeTarget(target, result.target, halfway, next)
	if err != nil {
		return nil, err
	}
	plans := slices.Concat(sourcePlans, targetPlans)

	// 4. The status. It needs the source's new resourceVersion, as borrowing needs the
	// target's new allocations, and only the next pass knows those.
	_, lacksStatus := p.statusFor(cmp.Or(result.source.Service, p.Source), target)
	mayAllocate := result.target.Service != nil && p.borrowsAllocations()
	switch {
	case owesAllocation, mayAllocate, writesSource && lacksStatus:
		const reason = "what the target was given follows in the next pass"
		return append(plans, p.wait(Source, policy.NextPass, reason, final)), nil
	case writesSource:
		return plans, nil
	}
	return append(plans, p.statusPlans(target, final)...), nil
}

// writeBookkeeping plans the target's write, if its mark or State needs one, and the status.
func (p *pass) writeBookkeeping(target *corev1.Service, state State) ([]SidePlan, error) {
	steps, err := p.steps(Target, target, nil, recordsAgreement)
	if err != nil {
		return nil, err
	}
	return append(p.plans(Target, steps, state), p.statusPlans(target, state)...), nil
}

// writeSource plans the source's write, which finds the target and the State as given.
// It also returns the State that holds afterwards.
func (p *pass) writeSource(
	source plan.Merged, received receipt, target *corev1.Service, before State,
) ([]SidePlan, State, error) {
	body := p.withReceipt(source.Service, received, target)
	steps, err := p.steps(Source, body, source.Loses, "takes the changes of its target")
	if err != nil {
		return nil, State{}, err
	}
	after := received.amend(before)
	if !after.isZero() {
		after.overwritten.source = sumRevision(p.Source)
	}
	return p.plans(Source, steps, after), after, nil
}

// writeTarget plans the target's write, which takes the State from before to next. It also
// returns the State that holds afterwards, which is not next if the write has to wait.
func (p *pass) writeTarget(body *corev1.Service, target plan.Merged, before, next State) ([]SidePlan, State, error) {
	reason := "takes the changes of its source"
	if target.Service == nil {
		reason = recordsAgreement
	}
	steps, err := p.steps(Target, body, target.Loses, reason)
	if err != nil {
		return nil, State{}, err
	}
	if len(target.Frozen) == 0 {
		return p.plans(Target, steps, next), next, nil
	}

	// The caller must drop its proof before the delete, or a create that fails would
	// look like a user's delete of the target.
	var plans []SidePlan
	before = before.withoutProof()
	if p.DeleteSource {
		plans = append(plans, p.none(Target, "its delete is not to be taken for a user's", before))
	}
	after := next.withoutProof()
	if steps[0].Action == plan.Delete {
		after = before
	}
	return append(plans, p.plans(Target, steps, after)...), after, nil
}

// writeSourceLast plans the target's write, which leaves it in the given State, and then
// the source's. If that is a recreate, the target's write saves the new source. A source
// that is missing for a moment would otherwise be taken for deleted, and its target go too.
func (p *pass) writeSourceLast(
	source plan.Merged, received receipt, target *corev1.Service, state State,
) ([]SidePlan, error) {
	sourcePlans, after, err := p.writeSource(source, received, target, state)
	if err != nil {
		return nil, err
	}
	reason := recordsAgreement
	if len(source.Frozen) > 0 {
		reason = "saves the source before its recreate"
		saved := p.withReceipt(source.Service, received, target)
		if _, takesAddress := received[plan.FieldClusterIP]; takesAddress && len(p.Source.Finalizers) == 0 {
			// The saved source is only for when the recreate fails, perhaps over this very address.
			shape.SetClusterIPs(&saved.Spec, nil)
		}
		target, err = withSavedSource(target, saved)
		if err != nil {
			return nil, err
		}
	}
	steps, err := p.steps(Target, target, nil, reason)
	if err != nil {
		return nil, err
	}
	wait := p.wait(Target, policy.NextPass, "the rest follows in the next pass", after)
	return slices.Concat(p.plans(Target, steps, state), sourcePlans, []SidePlan{wait}), nil
}

// lend plans the target's write, and has the source take some of its allocations. One
// that takes a recreate goes alone, so that a refused node port cannot lose the source.
// It returns no plans if there is nothing that the source can take.
func (p *pass) lend(
	fields sets.Set[plan.Field], seen observation, target *corev1.Service, state State,
) ([]SidePlan, error) {
	switch {
	case len(fields) == 0:
		return nil, nil
	case fields.Has(plan.FieldClusterIP):
		fields = sets.New(plan.FieldClusterIP)
	case fields.Has(plan.FieldHealthCheckNodePort):
		fields = sets.New(plan.FieldHealthCheckNodePort)
	}
	received := receipt{}
	for f := range fields {
		sum := state.entries[f].target
		received[f] = digests{source: sum, target: sum}
	}

	var plans []SidePlan
	source, err := p.mergeSide(Source, fields, seen.forSource)
	if err == nil && source.Service != nil {
		plans, err = p.writeSourceLast(source, received, target, state)
	}
	var refused *refusal
	if !errors.As(err, &refused) {
		return plans, err
	}

	// The source stays, so the target needs no saved one, and the rest of the pass goes on.
	target = target.DeepCopy()
	delete(target.Annotations, restoreAnnotation)
	plans, err = p.writeBookkeeping(target, state)
	if err != nil {
		return nil, err
	}
	return append(plans, p.refusalPlan(refused, state)), nil
}
