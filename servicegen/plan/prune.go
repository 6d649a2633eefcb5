package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// Teardown plans the removal of every live Service that has the exact claim, even
// if the owner is terminating: it is the plan for a finalizer. Options.Prune is
// implied. It has a wait step for each Service that finalizers hold up, and a conflict
// for one that has our claim but is now controlled by another owner, or that names the owner
// with a UID when Options.Owner has none.
func Teardown(live []*corev1.Service, opts Options) (Plan, error) {
	opts.Prune = true
	p, err := newPlanner(nil, opts)
	if err != nil {
		return Plan{}, err
	}
	byKey := make(map[types.NamespacedName]*corev1.Service, len(live))
	if err := index(live, byKey); err != nil {
		return Plan{}, err
	}
	var steps []Step
	for _, svc := range sortedByKey(byKey) {
		steps = append(steps, p.planTeardown(svc)...)
	}
	return Plan{Steps: steps}, nil
}

func (p *planner) planTeardown(live *corev1.Service) []Step {
	steps := p.planUndesired(live)
	if len(steps) == 0 {
		return p.reportIfTaken(live)
	}
	step := &steps[0]
	step.Controller = p.Ownership.Name
	if err := p.undecided(step); err != nil {
		refusal := refusalFor(step.Key, live, err)
		refusal.IsUndesired = true
		return []Step{refusal}
	}
	step.Cleanup = false // One failure is no reason to keep the others.
	isGoing := step.Action == Delete || live.DeletionTimestamp != nil
	if isGoing && len(live.Finalizers) > 0 {
		return append(steps, step.waiting(policy.FinalizerPoll, "its finalizers have yet to run"))
	}
	return steps
}

// undecided returns an error for a Service that stays only because its claim has no name. It is
// most likely ours, so the teardown must not count as done.
func (p *planner) undecided(step *Step) error {
	judgement, _ := p.judge(nil, step.Live)
	if len(step.Warnings) == 0 || !judgement.LacksOnlyName {
		return nil
	}
	return &BlockedError{Service: step.Key, Reason: step.Warnings[0]}
}

// reportIfTaken returns a conflict for a Service that would be ours to delete, if another
// owner did not control it, or if we knew our owner's UID. Without that, a teardown would be done
// with the Service still there.
func (p *planner) reportIfTaken(live *corev1.Service) []Step {
	if live.DeletionTimestamp != nil || !p.prunesIn(live.Namespace) || p.spares(live) {
		return nil
	}
	judgement, conflict := p.claim.Judge(live)
	if judgement.NeedsOwnerUID {
		return []Step{refusalFor(shape.Key(live), live, conflict)}
	}
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil {
		return nil
	}
	uncontrolled, _ := p.claim.Ignoring([]types.UID{shape.ReferenceID(*controller)}, nil).Judge(live)
	if uncontrolled.Verdict != ownership.Ours && !uncontrolled.LacksOnlyName {
		return nil
	}
	err := fmt.Errorf("%w, though it has our claim: delete it, or remove that reference or our marker", conflict)
	return []Step{refusalFor(shape.Key(live), live, err)}
}

// planUndesired returns the one step for a Service that is not desired, or none if
// it shows nothing of our claim.
func (p *planner) planUndesired(live *corev1.Service) []Step {
	judgement, _ := p.judge(nil, live) // A conflict matters only for what is desired.
	if judgement.Verdict != ownership.Ours && judgement.Verdict != ownership.Reclaimable {
		return nil
	}
	step := Step{Action: None, Key: shape.Key(live), Live: live.DeepCopy()}
	step.IsUndesired = true
	switch {
	case p.spares(live):
		step.Reason = "not desired, but spared"
	case !p.prunesIn(live.Namespace):
		step.Reason = "not desired, but outside the namespaces to prune"
	case live.DeletionTimestamp != nil:
		step.Reason = "already being deleted"
	case !p.mayDelete(judgement):
		step.Reason = "not desired, but only an exact claim permits a delete"
		step.Warnings = []string{leftoverWarning(judgement)}
		step.NeedsProof = p.mayInherit(judgement)
	case judgement.Shared:
		step.Action = Update
		step.Cleanup = true
		step.AsExposed = p.merger.asExposed(step.Live)
		step.Service = p.claim.Release(live)
		step.Changes = diff(live, step.Service)
		step.Reason = "no longer desired, and left to " + judgement.Holder
	default:
		step.Action = Delete
		step.Cleanup = true
		step.AsExposed = p.merger.asExposed(step.Live)
		step.Reason = "no longer desired"
	}
	return []Step{step}
}

func (p *planner) spares(live *corev1.Service) bool { return p.Spare != nil && p.Spare(live) }

// mayDelete reports whether a Service that shows our claim is surely ours. When the owner goes,
// it does not matter which of its controllers made the Service.
func (p *planner) mayDelete(judgement ownership.Judgement) bool {
	return judgement.Verdict == ownership.Ours ||
		judgement.LacksOnlyName && p.Owner.Terminating ||
		p.mayInherit(judgement) && p.Owner.Confirmed
}

// mayInherit reports whether the Service is that of an earlier owner of our name, and ours to
// take. Until the owner is confirmed, it may just as well be that of a later one.
func (p *planner) mayInherit(judgement ownership.Judgement) bool {
	return judgement.IsInherited && p.Ownership.Takeover != ownership.NoTakeover
}

func leftoverWarning(judgement ownership.Judgement) string {
	cause := "it has only part of our claim, as after an orphaning or a restore"
	if judgement.LacksOnlyName {
		cause = `its claim names no controller, and Ownership.FormerNames does not list ""`
	}
	return "not desired, and not pruned because " + cause + ": delete it if nothing needs it"
}
