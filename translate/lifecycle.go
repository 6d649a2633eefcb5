package translate

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// restoreAnnotation holds a source that is about to be created. While a target has it, a
// missing source is no reason to delete that target.
const restoreAnnotation = policy.KeyPrefix + "restore"

// syncWithoutSource plans a pass over a pair whose source is gone or terminating.
func (p *pass) syncWithoutSource() ([]SidePlan, error) {
	if isGone(p.Target) {
		return []SidePlan{p.none(Target, "both sides are being deleted", p.State)}, nil
	}
	saved, isSaved := p.Target.Annotations[restoreAnnotation]
	// If we have created the saved source, it is its user who has deleted it since.
	wasRestored := p.State.notes.has(sourceCreated, "")
	// A restored target has the State of the one that was backed up, and another UID.
	uid := sumUID(p.Target.UID)
	isOurCreate := p.State.notes[note{kind: targetCreated}].target == uid
	wasSeenWithSource := p.Source != nil || p.State.targetUID == uid || isOurCreate || wasRestored
	imports := p.Import && p.Source == nil && p.State.isZero()
	grace := p.Grace
	if grace == 0 && !imports {
		grace = defaultGrace
	}
	graceLeft := min(p.Target.CreationTimestamp.Add(grace).Sub(p.Now), grace)
	switch {
	case isSaved && !wasRestored && p.Source != nil:
		const reason = "the source can be created again once its finalizers have run"
		return []SidePlan{p.wait(Source, policy.FinalizerPoll, reason, p.State)}, nil
	case isSaved && !wasRestored:
		return p.restoreSource(saved)
	case !wasSeenWithSource && grace > 0 && p.Now.IsZero():
		return nil, rules.AsError(field.ErrorList{timeRequired()})
	case !wasSeenWithSource && graceLeft > 0:
		const reason = "the target may have been made or restored before its source"
		return []SidePlan{p.wait(Target, min(graceLeft, policy.FinalizerPoll), reason, p.State)}, nil
	case imports:
		return p.importTarget()
	}
	return []SidePlan{p.plan(Target, plan.Step{Action: plan.Delete, Reason: "its source is gone"}, p.State)}, nil
}

// syncWithoutTarget plans a pass over a source whose target is gone or terminating.
func (p *pass) syncWithoutTarget() ([]SidePlan, error) {
	body, err := p.newTarget(p.Source, p.targetKey)
	if err != nil {
		return nil, err
	}
	apiserver.ClearIdentity(body)
	seen, err := p.observe(p.Source, body)
	if err != nil {
		return nil, err
	}
	if p.DeleteSource && p.comparableState(seen.now).sameSource(seen.now) {
		return []SidePlan{p.plan(Source, plan.Step{Action: plan.Delete, Reason: "its target was deleted"}, p.State)}, nil
	}

	// The old target's address is withdrawn first, as the create may be refused for ever.
	plans := p.statusPlans(nil, p.State)
	if p.Target != nil {
		const reason = "the target can be created again once it is gone"
		return append(plans, p.wait(Target, policy.FinalizerPoll, reason, p.State)), nil
	}
	left := p.leftByOldTarget(seen)
	agreed := p.leaveOut(body, left, seen.now)
	p.storeState(body, agreed)
	steps, err := p.steps(Target, body, nil, "the source has no target")
	if err != nil {
		return nil, err
	}
	next := agreed.withoutProof()
	if p.CallerKeepsState && p.State.awaitsTarget() {
		// Most likely a cache hides the target that we have created, and this create will
		// find its name taken. That target has the values of the State that went with it.
		next = p.State
	}
	plans = append(plans, p.plans(Target, steps, next)...)
	if p.borrowsAllocations() || len(left) > 0 {
		plans = append(plans, p.wait(Source, policy.NextPass, "the source follows its new target in the next pass", next))
	}
	return plans, nil
}

// importTarget gives a target a source, in three steps:
//
//  1. The target gets its mark, the saved source, and the State in which the two agree.
//     So no later pass takes it for a stranger or an orphan, or undoes an edit of it.
//  2. The source is created.
//  3. The next pass removes the saved source.
func (p *pass) importTarget() ([]SidePlan, error) {
	source, err := p.newSource(p.Target, p.Key)
	if err != nil {
		return nil, err
	}
	apiserver.ClearIdentity(source)
	seen, err := p.observe(source, p.Target)
	if err != nil {
		return nil, err
	}
	state := seen.now.withoutProof()
	// No mark is set for a source that cannot follow, so its create is planned first.
	creation, err := p.createSource(source, "imports the target", state)
	if err != nil {
		return nil, err
	}

	target, err := withSavedSource(p.Target, source)
	if err != nil {
		return nil, err
	}
	p.mark(target, source)
	p.storeState(target, state)
	steps, err := p.steps(Target, target, nil, "marks it for import")
	if err != nil {
		return nil, err
	}
	return slices.Concat(p.plans(Target, steps, state), creation), nil
}

// restoreSource completes a recreate or an import from the body that was saved for it.
func (p *pass) restoreSource(saved string) ([]SidePlan, error) {
	source := &corev1.Service{}
	encoded, isReadable := strings.CutPrefix(saved, "v1;")
	if !isReadable || json.Unmarshal([]byte(encoded), source) != nil || shape.Key(source) != p.Key {
		reason := "cannot read the source that is saved in the target's annotation " + restoreAnnotation
		return nil, refuse(Source, &plan.BlockedError{Service: p.Key, Reason: reason})
	}
	// The source's cluster may refuse what came from the target. The node ports can follow by
	// update. The address cannot, and so it is left out only once it is no longer borrowed.
	for i := range source.Spec.Ports {
		if port := &source.Spec.Ports[i]; shape.UsesNodePort(p.Target.Spec.Ports, port.NodePort) {
			port.NodePort = 0
		}
	}
	if !p.reaches(Source, plan.FieldClusterIP) && !shape.IsHeadless(&source.Spec) {
		shape.SetClusterIPs(&source.Spec, nil)
	}
	return p.createSource(source, "was saved on its target", p.State)
}

func (p *pass) createSource(source *corev1.Service, reason string, state State) ([]SidePlan, error) {
	steps, err := p.steps(Source, source, nil, reason)
	if err != nil {
		return nil, err
	}
	wait := p.wait(Target, policy.NextPass, "the agreed state follows in the next pass", state)
	return append(p.plans(Source, steps, state), wait), nil
}

// withSavedSource returns a copy of target that holds the body of a source.
func withSavedSource(target, source *corev1.Service) (*corev1.Service, error) {
	encoded, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	target = target.DeepCopy()
	target.Annotations = keys.Put(target.Annotations, restoreAnnotation, "v1;"+string(encoded))
	return target, nil
}
