package translate

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

// steps returns the steps that turn one side into body.
func (p *pass) steps(side Side, body *corev1.Service, loses []string, reason string) ([]plan.Step, error) {
	steps, err := plan.Write(p.live(side), body, plan.WriteOptions{
		Recreate: pick(side, p.RecreateSource, p.RecreateTarget),
		Loses:    loses,
	})
	if err != nil {
		return nil, refuse(side, err)
	}
	switch first := &steps[0]; first.Action {
	case plan.None:
		first.Reason = "in sync"
	case plan.Create, plan.Update:
		first.Reason = reason
	default: // Write says why it takes a recreate.
		first.Reason = reason + ", and " + first.Reason
	}
	return steps, nil
}

// plans returns a plan for each step, after which the State holds.
func (p *pass) plans(side Side, steps []plan.Step, state State) []SidePlan {
	plans := make([]SidePlan, len(steps))
	for i, step := range steps {
		plans[i] = p.plan(side, step, state)
	}
	return plans
}

// plan returns a plan of one step, after which the State holds.
func (p *pass) plan(side Side, step plan.Step, state State) SidePlan {
	step.Key = pick(side, p.Key, p.targetKey)
	if step.Live == nil {
		step.Live = p.live(side).DeepCopy()
	}
	return SidePlan{Side: side, Plan: plan.Plan{Steps: []plan.Step{step}}, State: state, options: p.Options}
}

func (p *pass) none(side Side, reason string, state State) SidePlan {
	return p.plan(side, plan.Step{Action: plan.None, Reason: reason}, state)
}

func (p *pass) wait(side Side, duration time.Duration, reason string, state State) SidePlan {
	return p.plan(side, plan.Step{Action: plan.Wait, Wait: duration, Reason: reason}, state)
}

func (p *pass) refusalPlan(refused *refusal, state State) SidePlan {
	return p.plan(refused.side, plan.Refusal(p.Key, refused.cause), state)
}

// refusal is an error that [Sync] reports as a step on one side, and not as its own.
type refusal struct {
	side  Side
	cause error
}

func (r *refusal) Error() string { return r.cause.Error() }

// refuse returns nil if cause is nil.
func refuse(side Side, cause error) error {
	if cause == nil {
		return nil
	}
	return &refusal{side: side, cause: cause}
}

func refuseSource(errs field.ErrorList) error { return refuse(Source, rules.AsError(errs)) }

// withoutSide returns the cause of a refusal, and any other error as it is.
func withoutSide(err error) error {
	var refused *refusal
	if errors.As(err, &refused) {
		return refused.cause
	}
	return err
}
