package syncer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// pass is one call of Sync.
type pass struct {
	*Syncer
	source, target types.NamespacedName
	// state is the one in the Store.
	state  translate.State
	result Result
}

// run has the numbers of the steps in the comment on Sync.
func (p *pass) run(ctx context.Context) error {
	// 1. Read the caches.
	pair, err := p.read(ctx, p.Source, p.Target)
	if err != nil {
		return err
	}
	if plans, err := translate.Sync(pair, p.Options); err == nil && p.isQuiet(plans) {
		return p.apply(ctx, plans)
	}

	// 2. Ask the servers.
	pair, err = p.readUncached(ctx)
	if err != nil {
		return err
	}
	if pair.Source == nil && pair.Target == nil {
		return p.keep(ctx, translate.State{})
	}

	// 3 and 4. Spec, then status.
	specErr := p.syncSpec(ctx, pair)
	return errors.Join(specErr, p.syncStatus(ctx, pair))
}

// isQuiet reports whether plans that were made from the caches are safe to accept.
func (p *pass) isQuiet(plans []translate.SidePlan) bool {
	if len(plans) != 1 || action(plans[0]) != plan.None {
		return false
	}
	// A State that later decides on a write must not come from a stale read.
	reliesOnState := p.Options.CallerKeepsState || p.Options.DeleteSource
	return !reliesOnState || plans[0].State.String() == p.state.String()
}

func (p *pass) syncSpec(ctx context.Context, pair translate.Pair) error {
	err := p.planAndApply(ctx, pair, p.Options)
	yielding, canYield := p.yieldAllocation(pair, err)
	if !canYield {
		return err
	}
	pair, againErr := p.readUncached(ctx)
	if againErr == nil {
		againErr = p.planAndApply(ctx, pair, yielding)
	}
	return errors.Join(err, againErr)
}

// yieldAllocation returns the options that give up an allocation which a server has
// refused with err, where to insist would cost more than the allocation is worth.
func (p *pass) yieldAllocation(pair translate.Pair, err error) (opts translate.Options, canYield bool) {
	if !apierrors.IsInvalid(err) && !apierrors.IsInternalError(err) {
		return opts, false
	}
	opts = p.Options
	opts.Directions = maps.Clone(opts.Directions)
	if _, borrowsAddress := opts.Directions[plan.FieldClusterIP]; borrowsAddress && pair.Source == nil {
		// The source was deleted to take its target's address. It is better back with any other.
		delete(opts.Directions, plan.FieldClusterIP)
		return opts, true
	}
	refusesPort := slices.ContainsFunc(p.result.Target, func(outcome apply.Outcome) bool {
		return outcome.Err != nil && strings.Contains(outcome.Err.Error(), "nodePort")
	})
	if refusesPort && opts.Directions[translate.FieldNodePorts] == translate.BothWays {
		// The source's node port would hold back all its other edits. The target's stands.
		opts.Directions[translate.FieldNodePorts] = translate.ToSource
		return opts, true
	}
	return opts, false
}

func (p *pass) planAndApply(ctx context.Context, pair translate.Pair, opts translate.Options) error {
	plans, err := translate.Sync(pair, opts)
	if err != nil {
		return err
	}
	return p.apply(ctx, plans)
}

// apply runs all but the status steps, in order, until one does not go through.
func (p *pass) apply(ctx context.Context, plans []translate.SidePlan) error {
	// A source is saved on its target before its recreate. If a dry run shows that the
	// recreate would be refused, the saved one would only bring back what its user deletes.
	if i := slices.IndexFunc(plans, deletesSource); i > 0 {
		if err := apply.CheckRecreates(ctx, p.Source, plans[i].Plan); err != nil {
			p.result.add(translate.Source, apply.Result{Outcomes: []apply.Outcome{
				{Step: plans[i].Plan.Steps[0], State: apply.Failed, Err: err},
			}})
			return err
		}
	}
	for _, sidePlan := range plans {
		if action(sidePlan) == plan.Status {
			continue
		}
		result, err := apply.Run(ctx, p.client(sidePlan.Side), sidePlan.Plan)
		p.result.add(sidePlan.Side, result)
		switch outcome := result.Outcomes[0]; outcome.State {
		case apply.Unchanged, apply.Applied, apply.NotKept, apply.Waiting:
			if err := p.keep(ctx, sidePlan.State); err != nil {
				return err
			}
		case apply.Failed:
			if p.Options.CallerKeepsState && p.hasLanded(ctx, sidePlan.Side, outcome) {
				return errors.Join(err, p.keep(ctx, sidePlan.State))
			}
			return err
		default:
			return err
		}
	}
	return nil
}

// hasLanded reports whether a write took effect in spite of its error, as one does whose
// answer is lost. Without the State that goes with it, it would pass for a user's edit.
func (p *pass) hasLanded(ctx context.Context, side translate.Side, failed apply.Outcome) bool {
	step := failed.Step
	if step.Action != plan.Create && step.Action != plan.Update || apierrors.IsConflict(failed.Err) {
		return false
	}
	stored, err := getOrNil(ctx, p.client(side).Uncached(), step.Key)
	if err != nil || stored == nil || step.Live != nil && stored.ResourceVersion == step.Live.ResourceVersion {
		return false
	}
	return len(step.NotKept(stored)) == 0
}

func (p *pass) syncStatus(ctx context.Context, pair translate.Pair) error {
	if pair.Source == nil || !shape.IsLoadBalancer(&pair.Source.Spec) {
		return nil
	}
	if p.result.triedWrites() {
		var err error
		pair, err = p.readUncached(ctx)
		if err != nil {
			return err
		}
	}
	status, err := translate.SyncStatus(pair, p.Options)
	if err != nil {
		return err
	}
	result, err := apply.Run(ctx, p.Source, status)
	p.result.add(translate.Source, result)
	return err
}

func (p *pass) keep(ctx context.Context, state translate.State) error {
	if state.String() == p.state.String() {
		return nil
	}
	if err := p.store().Save(ctx, p.source, state); err != nil {
		return fmt.Errorf("save the sync state of %s: %w", p.source, err)
	}
	p.state = state
	return nil
}

func (p *pass) readUncached(ctx context.Context) (translate.Pair, error) {
	pair, err := p.read(ctx, p.Source.Uncached(), p.Target.Uncached())
	pair.Uncached = true
	return pair, err
}

// read also notes in the result what it learns of the source.
func (p *pass) read(ctx context.Context, sources, targets apply.Reader) (translate.Pair, error) {
	source, sourceErr := getOrNil(ctx, sources, p.source)
	target, targetErr := getOrNil(ctx, targets, p.target)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return translate.Pair{}, err
	}
	p.result.SourceService = source.DeepCopy()
	p.result.Withheld = translate.Withheld(source, p.Options)
	return translate.Pair{Key: p.source, Source: source, Target: target, State: p.state, Now: p.now()}, nil
}

// action returns that of the one step which each plan of translate.Sync has.
func action(p translate.SidePlan) plan.Action { return p.Plan.Steps[0].Action }

func deletesSource(p translate.SidePlan) bool {
	return p.Side == translate.Source && (action(p) == plan.Recreate || action(p) == plan.Delete)
}
