package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// CheckRecreates sends the dry runs that [Run] would send before the deletes of a plan,
// and nothing else. It is for a caller that has work of its own to do before a recreate.
func CheckRecreates(ctx context.Context, applier Applier, p plan.Plan) error {
	r := newRunner(applier, p)
	var errs []error
	for _, step := range p.Steps {
		if err := r.askFirst(ctx, step); err != nil {
			errs = append(errs, &stepError{action: step.Action, key: step.Key, err: err})
		}
	}
	return policy.JoinErrors(errs)
}

// trial is a write to be sent as a dry run. It is an update if the body has a resourceVersion.
type trial struct{ live, body *corev1.Service }

// trials is what the dry runs of one plan need to know of it.
type trials struct {
	// held has the node ports and addresses of the plan's own Services. A dry run would call
	// such a port taken, but the plan frees each before it is used again.
	held sets.Set[shape.Allocation]
	// heirs has, for each Service, the writes that need a value that it holds.
	heirs map[types.NamespacedName][]trial
	// answers has the answer for each body that was sent.
	answers map[*corev1.Service]error
}

func newTrials(steps []plan.Step) *trials {
	t := &trials{
		held:    sets.New[shape.Allocation](),
		heirs:   map[types.NamespacedName][]trial{},
		answers: map[*corev1.Service]error{},
	}
	for _, step := range steps {
		if step.Live != nil {
			t.held.Insert(shape.Allocations(&step.Live.Spec)...)
		}
		if body := cmp.Or(step.Service, step.Successor); body != nil {
			for _, key := range step.Needs {
				t.heirs[key] = append(t.heirs[key], trial{step.Live, body})
			}
		}
	}
	return t
}

// askFirst sends, as dry runs, the writes for which a step deletes or moves a Service.
//
//  1. The Service's own write: the create of a recreate, or what follows an eviction.
//  2. The writes of the Services that it makes way for.
//  3. The create that would undo a delete, if one of those pins a value that is new. A dry run
//     cannot see that an address is taken or a node port out of range.
func (r *runner) askFirst(ctx context.Context, step plan.Step) error {
	var own []trial
	if step.Action == plan.Recreate && step.Service != nil {
		own = append(own, trial{body: step.Service})
	}
	if step.Successor != nil && step.Action.Writes() {
		own = append(own, trial{step.Live, step.Successor})
	}
	if len(own) == 0 && !step.MakesWay || step.Live == nil {
		return nil
	}
	if r.trials == nil {
		r.trials = newTrials(r.steps)
	}

	// 1. Its own. The old Service still counts against a quota. If its delete would make room, that
	// is a reason to stop only if it is still desired, and the policy accepts no losses.
	for _, write := range own {
		err := r.trials.ask(ctx, r.client, write)
		if err != nil && (step.Recreate != plan.RecreateAlways || !fitsQuotaWithout(step.Live, err)) {
			return fmt.Errorf("left as it is, because a dry run of its successor failed: %w", err)
		}
	}

	// 2. Its heirs.
	var heirs []trial
	if step.MakesWay {
		heirs = r.trials.heirs[step.Key]
	}
	for _, write := range heirs {
		err := r.trials.ask(ctx, r.client, write)
		if err != nil && (step.Action != plan.Delete || !write.fitsQuotaWithout(step.Live, err)) {
			return fmt.Errorf("left as it is, because a dry run of its successor failed: %w", err)
		}
	}

	// 3. The way back.
	canBeUndone := step.Action != plan.Update && len(step.Live.Finalizers) == 0
	if canBeUndone && slices.ContainsFunc(slices.Concat(own, heirs), r.trials.pinsNewValue) {
		err := r.trials.ask(ctx, r.client, trial{body: bodyToPutBack(step.Live)})
		if err != nil && !fitsQuotaWithout(step.Live, err) {
			return fmt.Errorf("left as it is, because it could not be put back if a new pin were refused: %w", err)
		}
	}
	return nil
}

func (write trial) fitsQuotaWithout(old *corev1.Service, err error) bool {
	return write.body.Namespace == old.Namespace && fitsQuotaWithout(old, err)
}

// prunedForQuota returns step, unless that moves an undesired Service off a node port for one that
// also needs its place in a quota. It then returns the prune.
func (r *runner) prunedForQuota(ctx context.Context, step plan.Step) plan.Step {
	if !step.IsUndesired || !step.MakesWay || step.Action != plan.Update {
		return step
	}
	if r.trials == nil {
		r.trials = newTrials(r.steps)
	}
	needsItsPlace := func(heir trial) bool { return heir.fitsQuotaWithout(step.Live, r.trials.ask(ctx, r.client, heir)) }
	if !slices.ContainsFunc(r.trials.heirs[step.Key], needsItsPlace) {
		return step
	}
	prune := plan.Step{Action: plan.Delete, Key: step.Key, Live: step.Live}
	prune.Reason = "no longer desired, and its successor needs its place in a quota"
	prune.IsUndesired = true
	prune.MakesWay = true
	return prune
}

func (t *trials) pinsNewValue(write trial) bool {
	return !t.held.HasAll(shape.Allocations(&write.body.Spec)...)
}

// ask returns the server's objection to a write, if it has one.
func (t *trials) ask(ctx context.Context, client Client, write trial) error {
	if err, asked := t.answers[write.body]; asked {
		return err
	}
	sent := write.body.DeepCopy()
	for i, port := range sent.Spec.Ports {
		if t.held.Has(shape.Allocation{NodePort: port.NodePort}) {
			sent.Spec.Ports[i].NodePort = 0
		}
	}
	if t.held.Has(shape.Allocation{NodePort: sent.Spec.HealthCheckNodePort}) {
		sent.Spec.HealthCheckNodePort = 0
	}

	var err error
	if sent.ResourceVersion != "" {
		err = client.DryRunUpdate(ctx, write.live.DeepCopy(), sent)
	} else {
		err = client.DryRunCreate(ctx, sent)
	}
	// The server checks the name last, so AlreadyExists means that all else has passed.
	if apierrors.IsAlreadyExists(err) {
		err = nil
	}
	t.answers[write.body] = err
	return err
}
