package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// way is a Service that is pruned or moved so that others can have a value that it holds.
type way struct {
	// step is the one that made way, once it has been applied.
	step *plan.Step
	// claimants counts the writes that have yet to try for its values.
	claimants int
	// isTaken is true once one of them has succeeded.
	isTaken bool
}

// settleWays returns the outcomes of putting back each Service that made way, once the last
// write that it made way for has failed too.
func (r *runner) settleWays(ctx context.Context, outcome Outcome) []Outcome {
	step := &outcome.Step
	succeeded := outcome.State == Applied || outcome.State == NotKept
	if !step.Action.Writes() || !step.MakesWay && len(step.Needs) == 0 {
		return nil
	}
	if r.ways == nil {
		r.ways = waysIn(r.steps)
	}
	if own := r.ways[step.Key]; own != nil && step.MakesWay && succeeded && canBeUndone(step) {
		own.step = step
	}

	if len(step.Needs) > 0 && (outcome.State == Failed || outcome.State == Hidden) {
		succeeded = r.hasItsPins(ctx, step)
	}

	var outcomes []Outcome
	for _, key := range step.Needs {
		holder := r.ways[key]
		holder.claimants--
		holder.isTaken = holder.isTaken || succeeded
		if holder.claimants == 0 && !holder.isTaken && holder.step != nil {
			outcomes = append(outcomes, r.putBack(ctx, holder.step, outcome))
		}
	}
	return outcomes
}

// hasItsPins reports whether a write that has failed got its values all the same. Its answer may
// have been lost, or be to a second try that met the first, and then no holder can have them back.
func (r *runner) hasItsPins(ctx context.Context, claimant *plan.Step) bool {
	if claimant.Service == nil {
		return false
	}
	found, _ := r.lookUpPatiently(ctx, claimant.Key)
	return found != nil && sets.New(shape.Allocations(&found.Spec)...).HasAll(shape.Allocations(&claimant.Service.Spec)...)
}

// canBeUndone is false for a delete that finalizers hold up, as the name stays taken.
func canBeUndone(step *plan.Step) bool {
	return step.Action != plan.Delete || len(step.Live.Finalizers) == 0
}

func waysIn(steps []plan.Step) map[types.NamespacedName]*way {
	ways := map[types.NamespacedName]*way{}
	for _, step := range steps {
		if !step.Action.Writes() {
			continue
		}
		for _, key := range step.Needs {
			if ways[key] == nil {
				ways[key] = &way{}
			}
			ways[key].claimants++
		}
	}
	return ways
}

// putBack undoes a step that made way for the claimant.
func (r *runner) putBack(ctx context.Context, madeWay *plan.Step, claimant Outcome) Outcome {
	old, moved := madeWay.Live, r.services[madeWay.Key].written
	cause := cmp.Or(claimant.Err, errors.New("it was not sent"))
	step := plan.Step{
		Action: madeWay.Action, Key: madeWay.Key, Live: moved,
		Reason: fmt.Sprintf("gets back what it gave up for %s, which could not take it", claimant.Step.Key),
	}
	step.IsUndesired = madeWay.IsUndesired

	var stored *corev1.Service
	var err error
	switch madeWay.Action {
	case plan.Update:
		stored, err = r.amend(ctx, moved, func(svc *corev1.Service) {
			svc.Spec.Ports = shape.ClonePorts(old.Spec.Ports)
			noteRefusal(svc, claimant.Step.Notes, cause)
		})
	case plan.Recreate:
		step.Service = bodyToPutBack(old)
		noteRefusal(step.Service, claimant.Step.Notes, cause)
		detached, cancel := detach(ctx)
		defer cancel()
		stored, err = r.recreate(detached, step)
	default:
		step.Action = plan.Create
		stored, err = r.restore(ctx, old, claimant.Step.Notes, cause)
	}
	if err != nil {
		return Outcome{Step: step, State: Failed, Err: fmt.Errorf("not put back as it was: %w", err)}
	}
	return Outcome{Step: step, State: Applied, Stored: stored}
}

// saveBackends reads the backends of a Service that is about to be pruned to make way. Its slices
// go with it, and no member is left to say what they held.
func (r *runner) saveBackends(ctx context.Context, step *plan.Step) error {
	manager := notedManager(step.Live)
	if manager == "" || !step.MakesWay || !step.IsUndesired {
		return nil
	}
	client := r.client.EndpointsClient()
	if client == nil {
		return missing("Endpoints client")
	}
	ours := labels.Set{discoveryv1.LabelServiceName: step.Key.Name, discoveryv1.LabelManagedBy: manager}
	published, err := client.ListSlicesUncached(ctx, step.Key.Namespace, labels.SelectorFromValidatedSet(ours))
	if err != nil {
		return fmt.Errorf("list its EndpointSlices: %w", err)
	}
	list, err := endpoints.FromSlices(step.Live, published)
	if err != nil {
		return err
	}
	now := r.services[step.Key]
	now.backends = &memberBackends{
		list: list,
		opts: endpoints.Options{Manager: manager, Allow: endpoints.AnyAddress, WithSelector: true},
	}
	r.services[step.Key] = now
	return nil
}

// putBackSlices gives a Service that was put back under a new UID the slices that it had.
func (r *runner) putBackSlices(ctx context.Context, putBack Outcome) []error {
	backends := r.services[putBack.Step.Key].backends
	if backends == nil || putBack.Stored == nil || putBack.Step.Action == plan.Update {
		return nil
	}
	return r.publishPatiently(ctx, putBack.Stored, backends)
}
