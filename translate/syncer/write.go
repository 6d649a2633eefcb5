package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// apply runs all but the status steps, in order, until one does not go through. It reports whether
// the rest is to be planned again, because a server has stored something else than was sent.
func (p *pass) apply(ctx context.Context, plans []translate.SidePlan) (again bool, err error) {
	// A source is saved on its target before its recreate. If a dry run shows that the
	// recreate would be refused, the saved one would only bring back what its user deletes.
	if i := slices.IndexFunc(plans, deletesSource); i > 0 {
		if err := apply.CheckRecreates(ctx, p.Source, plans[i].Plan); err != nil {
			p.result.addFailure(plans[i], err)
			return false, err
		}
	}
	for _, sidePlan := range plans {
		if action(sidePlan) == plan.Status {
			continue
		}
		sidePlan, isOverruled, err := p.tryFirst(ctx, sidePlan)
		if err != nil {
			p.result.addFailure(sidePlan, err)
			return false, err
		}
		result, err := apply.Run(ctx, p.client(sidePlan.Side), sidePlan.Plan)
		p.result.add(sidePlan.Side, result)
		switch outcome := result.Outcomes[0]; outcome.State {
		case apply.Unchanged, apply.Applied, apply.NotKept, apply.Waiting:
			if again, err := p.keepAnswer(ctx, sidePlan, outcome.Stored); again || isOverruled || err != nil {
				return err == nil, err
			}
		case apply.Failed:
			return p.recover(ctx, sidePlan, err)
		case apply.NamespaceTerminating:
			// No event tells us when the namespace is back.
			p.result.requeue(policy.FinalizerPoll)
			return false, err
		default:
			return false, err
		}
	}
	return false, nil
}

// keepAnswer keeps the State that goes with what a server has stored.
func (p *pass) keepAnswer(
	ctx context.Context,
	sidePlan translate.SidePlan,
	stored *corev1.Service,
) (again bool, err error) {
	answered, differs, dropped := sidePlan.Answer(stored)
	if dropped != nil {
		p.result.addFailure(sidePlan, dropped)
	}
	if err := p.keep(ctx, answered.State); err != nil {
		return false, errors.Join(dropped, err)
	}
	return differs && dropped == nil, dropped
}

// recover deals with a failed write that has left something behind.
func (p *pass) recover(ctx context.Context, sidePlan translate.SidePlan, failure error) (again bool, err error) {
	if errors.As(failure, new(*apply.UndoneError)) && sidePlan.Side == translate.Source {
		return true, failure // The old source is back, so the one that is saved on the target must go.
	}
	stored := p.landed(ctx, sidePlan, failure)
	if stored == nil {
		return false, failure
	}
	again, err = p.keepAnswer(ctx, sidePlan, stored)
	return again, errors.Join(failure, err)
}

// landed returns the Service if a write took effect in spite of its error, as one does whose
// answer is lost. Without the State that goes with it, it could pass for a user's edit.
func (p *pass) landed(ctx context.Context, sidePlan translate.SidePlan, failure error) *corev1.Service {
	step := sidePlan.Plan.Steps[0]
	if step.Service == nil || apierrors.IsConflict(failure) || errors.As(failure, new(*apply.UndoneError)) {
		return nil
	}
	stored, err := getOrNil(ctx, p.client(sidePlan.Side).Uncached(), step.Key)
	if err != nil || stored == nil || step.Live != nil && stored.ResourceVersion == step.Live.ResourceVersion {
		return nil
	}
	if step.Action != plan.Update {
		source, isMarked := translate.SourceOf(p.Options.Scheme, stored)
		isOurs := sidePlan.Side == translate.Source || isMarked && source == p.source
		if isOurs && (step.Live == nil || stored.UID != step.Live.UID) {
			return stored
		}
		return nil
	}
	// A webhook may have undone some of the changes, but someone else's write has none of them.
	if len(step.NotKept(stored)) < len(step.Changes) {
		return stored
	}
	return nil
}

// tryFirst sends a write of the target as a dry run, and returns an error if the server would drop a
// restriction. So an open load balancer, or a selector for every tenant's pods, is never stored.
// Otherwise it returns the plan that stores the server's answer too, and whether that differs.
func (p *pass) tryFirst(ctx context.Context, sidePlan translate.SidePlan) (translate.SidePlan, bool, error) {
	step := sidePlan.Plan.Steps[0]
	if sidePlan.Side != translate.Target || step.Service == nil {
		return sidePlan, false, nil
	}
	answer := step.Service.DeepCopy()
	var err error
	switch step.Action {
	case plan.Update:
		err = p.Target.DryRunUpdate(ctx, step.Live.DeepCopy(), answer)
	case plan.Recreate:
		// The old Service still holds the name and the allocations.
		answer.Name, answer.GenerateName = "", "dry-run-"
		shape.ClearAllocations(&answer.Spec)
		if p.Target.DryRunCreate(ctx, answer) != nil {
			return sidePlan, false, nil // It may be the old Service's share of a quota. The recreate has a dry run of its own.
		}
	default:
		err = p.Target.DryRunCreate(ctx, answer)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return sidePlan, false, nil // The write meets the same, and its outcome says so.
	} else if err != nil {
		return sidePlan, false, fmt.Errorf("%s Service %s, as a dry run: %w", step.Action, step.Key, err)
	}
	answered, differs, err := sidePlan.Answer(answer)
	if err != nil && narrowsAllTheSame(sidePlan, answer) {
		return answered, differs, nil // The write's own answer gives the error again.
	}
	return answered, differs, err
}

// narrowsAllTheSame reports whether an update closes a running load balancer further, though the server
// widens its source ranges, and drops nothing else. To hold it back would leave the target more open.
func narrowsAllTheSame(sidePlan translate.SidePlan, answer *corev1.Service) bool {
	step := sidePlan.Plan.Steps[0]
	if step.Action != plan.Update || !cloud.IsLessOpen(answer, step.Live) || cloud.IsLessOpen(step.Live, answer) {
		return false
	}
	withSentRanges := answer.DeepCopy()
	withSentRanges.Spec.LoadBalancerSourceRanges = step.Service.Spec.LoadBalancerSourceRanges
	_, _, err := sidePlan.Answer(withSentRanges)
	return err == nil
}

// action returns that of the one step which each plan of translate.Sync has.
func action(p translate.SidePlan) plan.Action { return p.Plan.Steps[0].Action }

func deletesSource(p translate.SidePlan) bool {
	return p.Side == translate.Source && (action(p) == plan.Recreate || action(p) == plan.Delete)
}
