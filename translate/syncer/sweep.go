package syncer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Sweep removes the tenant's targets that no event will lead to. It looks in one
// namespace of the target's cluster, or with "", in all.
//
// Only a Service with the scheme's exact mark is ever deleted, and none that
// [translate.Options.Ignore] names. For each, Sweep runs a pass over its source, which
// deletes the target if the source is gone. If the scheme now gives the source another
// target, or none, the old one is deleted too, once the new one is there.
func (s *Syncer) Sweep(ctx context.Context, namespace string) (Result, error) {
	return s.forEachTarget(ctx, namespace, s.sweep)
}

// Teardown deletes all the targets that [Syncer.Sweep] would look at, and leaves their
// sources. Stop calling [Syncer.Sync] first. It is done once it returns no error and no
// RequeueAfter.
func (s *Syncer) Teardown(ctx context.Context, namespace string) (Result, error) {
	return s.forEachTarget(ctx, namespace, s.tearDown)
}

// visit deals with one target, and adds to the result.
type visit func(ctx context.Context, source types.NamespacedName, target *corev1.Service, result *Result) error

// forEachTarget goes on after a visit that fails.
func (s *Syncer) forEachTarget(ctx context.Context, namespace string, visit visit) (Result, error) {
	if err := s.validate(); err != nil {
		return Result{}, err
	}
	ofTenant := labels.SelectorFromValidatedSet(s.Options.Scheme.TenantLabels(""))
	listed, err := s.Target.Uncached().List(ctx, namespace, ofTenant)
	if err != nil {
		return Result{}, fmt.Errorf("list Services in namespace %q: %w", namespace, err)
	}
	var result Result
	var errs []error
	for _, target := range listed {
		source, isOurs := translate.SourceOf(s.Options.Scheme, target)
		if !isOurs {
			continue
		}
		if err := visit(ctx, source, target, &result); err != nil {
			errs = append(errs, err)
		}
	}
	return result, policy.JoinErrors(errs)
}

func (s *Syncer) sweep(ctx context.Context, source types.NamespacedName, target *corev1.Service, result *Result) error {
	current, err := s.Options.Scheme.Target(source)
	if errors.As(err, new(*translate.NoTargetError)) {
		return s.remove(ctx, source, target, "its source's namespace has no targets", result)
	} else if err != nil {
		return err
	}
	hasMoved := current != shape.Key(target)
	if hasMoved {
		// The source has yet to get its new target, which must not pass for a deleted one.
		if err := s.forget(ctx, source, current); err != nil {
			return err
		}
	}
	passed, err := s.Sync(ctx, source)
	result.add(translate.Source, apply.Result{Outcomes: passed.Source})
	result.add(translate.Target, apply.Result{Outcomes: passed.Target, RequeueAfter: passed.RequeueAfter})
	if err != nil || !hasMoved {
		return err
	}

	// A pass that was content with the caches proves nothing, so ask the servers.
	live, sourceErr := getOrNil(ctx, s.Source.Uncached(), source)
	successor, targetErr := getOrNil(ctx, s.Target.Uncached(), current)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	recorded, isOurs := translate.SourceOf(s.Options.Scheme, successor)
	if live != nil && (!isOurs || recorded != source || successor.DeletionTimestamp != nil) {
		return nil
	}
	return s.remove(ctx, source, target, "the scheme gives its source another target", result)
}

// forget drops the State of a source that has no Service at the target's key.
func (s *Syncer) forget(ctx context.Context, source, target types.NamespacedName) error {
	existing, err := getOrNil(ctx, s.Target.Uncached(), target)
	if err != nil || existing != nil {
		return err
	}
	return s.store().Save(ctx, source, translate.State{})
}

func (s *Syncer) tearDown(
	ctx context.Context,
	source types.NamespacedName,
	target *corev1.Service,
	result *Result,
) error {
	// Under DeleteSource, a State that was left would have a later pass delete the source.
	if err := s.store().Save(ctx, source, translate.State{}); err != nil {
		return err
	}
	return s.remove(ctx, source, target, "its tenant is torn down", result)
}

// remove deletes a target unless its pair is ignored, and asks for another look if finalizers hold it.
func (s *Syncer) remove(
	ctx context.Context, source types.NamespacedName, target *corev1.Service, reason string, result *Result,
) error {
	if s.Options.Ignore != nil {
		live, err := getOrNil(ctx, s.Source.Uncached(), source)
		if err != nil || s.Options.Ignore(live, target) {
			return err
		}
	}
	var steps []plan.Step
	key := shape.Key(target)
	if target.DeletionTimestamp == nil {
		steps = append(steps, plan.Step{Action: plan.Delete, Key: key, Live: target.DeepCopy(), Reason: reason})
	}
	if len(target.Finalizers) > 0 {
		const reason = "it is gone once its finalizers have run"
		steps = append(steps, plan.Step{Action: plan.Wait, Key: key, Wait: policy.FinalizerPoll, Reason: reason})
	}
	removed, err := apply.Run(ctx, s.Target, plan.Plan{Steps: steps})
	result.add(translate.Target, removed)
	return err
}
