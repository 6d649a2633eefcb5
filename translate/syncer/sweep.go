package syncer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Sweep removes the tenant's targets that no event will lead to. It looks in one
// namespace of the target's cluster, or with "", in all.
//
// Only a Service with the scheme's exact mark is ever deleted, and none that
// [translate.Options.Ignore] names. One that has the tenant's label and no mark is reported.
// For each target, Sweep runs a pass over its source, which deletes the target if the source
// is gone. If the scheme now gives the source another target, or none, the old one is
// deleted too: once the new one is there, and has an address if the old one has.
//
// Of two targets that trade places, one is deleted first. After you change a scheme, sweep before you
// start your workers: under DeleteSource, a pass would take the missing new target for a deleted one.
// vcluster's mark is valid only under the name that its formula gives, so tear down with the old
// configuration instead.
func (s *Syncer) Sweep(ctx context.Context, namespace string) (Result, error) {
	w := &walk{Syncer: s, result: s.newResult()}
	w.forEachTarget(ctx, namespace, w.sweep)
	for _, source := range w.displaced {
		w.fail(w.sync(ctx, source))
	}
	return w.result, policy.JoinErrors(w.errs)
}

// Teardown deletes all the targets that [Syncer.Sweep] would look at. It leaves their sources,
// without the addresses of their load balancers. Stop calling [Syncer.Sync] first. It is done once
// it returns no error and no RequeueAfter, so a Service that has lost its mark is an error here.
func (s *Syncer) Teardown(ctx context.Context, namespace string) (Result, error) {
	w := &walk{Syncer: s, result: s.newResult()}
	w.forEachTarget(ctx, namespace, w.tearDown)
	return w.result, policy.JoinErrors(append(w.errs, w.unmarked...))
}

// walk is one sweep or teardown. It goes on after a target that fails.
type walk struct {
	*Syncer
	result Result
	errs   []error
	// unmarked has a conflict for each Service that has the tenant's label and no mark.
	unmarked []error
	// displaced has the sources whose old target went before the new one could be made.
	displaced []types.NamespacedName
}

func (w *walk) fail(err error) {
	if err != nil {
		w.errs = append(w.errs, err)
	}
}

// visit deals with one target.
type visit func(ctx context.Context, source types.NamespacedName, target *corev1.Service) error

func (w *walk) forEachTarget(ctx context.Context, namespace string, visit visit) {
	if err := w.validate(); err != nil {
		w.fail(err)
		return
	}
	ofTenant := w.Options.Scheme.TenantLabels("")
	listed, err := w.Target.Uncached().List(ctx, namespace, labels.SelectorFromValidatedSet(ofTenant))
	if err != nil {
		w.fail(fmt.Errorf("list Services in namespace %q: %w", namespace, err))
		return
	}
	for _, target := range listed {
		if source, isOurs := translate.SourceOf(w.Options.Scheme, target); isOurs {
			w.fail(visit(ctx, source, target))
		} else if len(ofTenant) > 0 {
			w.reportIfUnmarked(ctx, target)
		}
	}
}

func (w *walk) reportIfUnmarked(ctx context.Context, svc *corev1.Service) {
	_, err := w.Options.Scheme.Source(svc)
	if !errors.Is(err, translate.ErrUnmarked) || w.Options.Ignore != nil && w.Options.Ignore(nil, svc) {
		return
	}
	conflict := &ownership.ConflictError{Service: shape.Key(svc)}
	conflict.Verdict = ownership.Unclaimed
	step := plan.Refusal(conflict.Service, fmt.Errorf("has the tenant's label and no mark, so it stays: %w", conflict))
	w.unmarked = append(w.unmarked, w.run(ctx, translate.Target, plan.Plan{Steps: []plan.Step{step}}))
}

func (w *walk) run(ctx context.Context, side translate.Side, p plan.Plan) error {
	result, err := apply.Run(ctx, w.client(side), p)
	w.result.add(side, result)
	return err
}

func (w *walk) sync(ctx context.Context, source types.NamespacedName) error {
	passed, err := w.Sync(ctx, source)
	w.result.addAll(passed)
	return err
}

func (w *walk) sweep(ctx context.Context, source types.NamespacedName, target *corev1.Service) error {
	place, err := w.Options.Scheme.Target(source)
	switch {
	case errors.As(err, new(*translate.NoTargetError)):
		return w.retire(ctx, source, target, "its source's namespace has no targets")
	case err != nil:
		return err
	case place == shape.Key(target):
		return w.sync(ctx, source)
	}
	return w.move(ctx, source, target, place)
}

// move deletes a source's old target once the one at its new place has taken over.
func (w *walk) move(
	ctx context.Context,
	source types.NamespacedName,
	old *corev1.Service,
	place types.NamespacedName,
) error {
	// The source has yet to get its new target, which must not pass for a deleted one.
	if err := w.forget(ctx, source, place); err != nil {
		return err
	}
	isInRing, err := w.waitsForItself(ctx, old, place)
	if err != nil {
		return err
	}
	if isInRing {
		w.displaced = append(w.displaced, source)
		return w.retire(ctx, source, old, "it has to trade places with another target")
	}
	if err := w.sync(ctx, source); err != nil {
		return err
	}

	// A pass that was content with the caches proves nothing, so ask the servers.
	live, sourceErr := getOrNil(ctx, w.Source.Uncached(), source)
	successor, targetErr := getOrNil(ctx, w.Target.Uncached(), place)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	recorded, isOurs := translate.SourceOf(w.Options.Scheme, successor)
	switch {
	case w.ignores(live, old):
		return nil
	case live == nil:
	case !isOurs || recorded != source || successor.DeletionTimestamp != nil:
		return nil
	case awaitsAddress(successor, old):
		const reason = "it stays until the load balancer that replaces it has an address"
		wait := plan.Step{Action: plan.Wait, Key: shape.Key(old), Wait: policy.FinalizerPoll, Reason: reason}
		return w.run(ctx, translate.Target, plan.Plan{Steps: []plan.Step{wait}})
	}
	return w.remove(ctx, old, "the scheme gives its source another target")
}

// awaitsAddress is false for a successor that closes something, or that cannot get its address while old has it.
func awaitsAddress(successor, old *corev1.Service) bool {
	isPending := shape.IsLoadBalancer(&successor.Spec) && !cloud.IsProvisioned(successor)
	return isPending && cloud.IsProvisioned(old) && !cloud.AsksForAddressOf(successor, old) &&
		!cloud.IsLessOpen(successor, old)
}

// waitsForItself reports whether a target's new place is held by one that waits, perhaps through
// others, for the place of that very target. No one in such a ring can move until one is deleted.
func (w *walk) waitsForItself(ctx context.Context, target *corev1.Service, place types.NamespacedName) (bool, error) {
	visited := sets.New[types.NamespacedName]()
	for place != shape.Key(target) {
		holder, err := getOrNil(ctx, w.Target.Uncached(), place)
		source, isOurs := translate.SourceOf(w.Options.Scheme, holder)
		if err != nil || !isOurs || visited.Has(place) {
			return false, err
		}
		visited.Insert(place)
		place, err = w.Options.Scheme.Target(source)
		if errors.As(err, new(*translate.NoTargetError)) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// forget drops the State of a source that does not have its own target at the place.
func (w *walk) forget(ctx context.Context, source, place types.NamespacedName) error {
	existing, err := getOrNil(ctx, w.Target.Uncached(), place)
	if recorded, isOurs := translate.SourceOf(w.Options.Scheme, existing); err != nil || isOurs && recorded == source {
		return err
	}
	return w.store().Save(ctx, source, translate.State{})
}

func (w *walk) tearDown(ctx context.Context, source types.NamespacedName, target *corev1.Service) error {
	// Under DeleteSource, a State that was left would have a later pass delete the source.
	if err := w.store().Save(ctx, source, translate.State{}); err != nil {
		return err
	}
	return w.retire(ctx, source, target, "its tenant is torn down")
}

// retire deletes a target that has no successor, unless its pair is ignored. The source loses its address
// first, since no later walk would find it. If the source's cluster is gone, the target goes all the same.
func (w *walk) retire(ctx context.Context, source types.NamespacedName, target *corev1.Service, reason string) error {
	live, sourceErr := getOrNil(ctx, w.Source.Uncached(), source)
	sourceHasSay := w.Options.Ignore != nil && w.Options.Untrusted == nil
	if sourceErr != nil && sourceHasSay || w.ignores(live, target) {
		return sourceErr
	}
	showsStatus := w.Options.Directions[plan.FieldLoadBalancerStatus] != translate.NeitherWay
	if showsStatus && shape.IsLoadBalancer(&target.Spec) {
		if decision, withdrawal := (translate.Cluster{}).CopyStatus(live, nil); decision != translate.KeepStatus {
			sourceErr = w.run(ctx, translate.Source, withdrawal)
		}
		w.fail(sourceErr)
	}
	return w.remove(ctx, target, reason)
}

// ignores gives an untrusted source no say, or a label of its own would keep its target for ever.
func (w *walk) ignores(source, target *corev1.Service) bool {
	if w.Options.Untrusted != nil {
		source = nil
	}
	return w.Options.Ignore != nil && w.Options.Ignore(source, target)
}

// remove deletes a target, and asks for another look if finalizers hold it.
func (w *walk) remove(ctx context.Context, target *corev1.Service, reason string) error {
	var steps []plan.Step
	key := shape.Key(target)
	if target.DeletionTimestamp == nil {
		steps = append(steps, plan.Step{Action: plan.Delete, Key: key, Live: target.DeepCopy(), Reason: reason})
	}
	if len(target.Finalizers) > 0 {
		const reason = "it is gone once its finalizers have run"
		steps = append(steps, plan.Step{Action: plan.Wait, Key: key, Wait: policy.FinalizerPoll, Reason: reason})
	}
	return w.run(ctx, translate.Target, plan.Plan{Steps: steps})
}
