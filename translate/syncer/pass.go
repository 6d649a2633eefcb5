package syncer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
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
		_, err := p.apply(ctx, plans)
		return err
	}

	// 2. Ask the servers.
	pair, err = p.readUncached(ctx)
	if err != nil {
		return err
	}
	if pair.Source == nil && pair.Target == nil {
		return p.keep(ctx, translate.State{})
	}

	if isTarget, err := p.isTargetHere(ctx, pair.Source); isTarget || err != nil {
		p.result = Result{}
		return err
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
	return !reliesOnState || plans[0].State.Equal(p.state)
}

// isTargetHere reports whether a source is some tenant's target in the very cluster that we write to.
// Two syncers there would copy each other's targets without end. One in another cluster is a nested tenant's.
func (p *pass) isTargetHere(ctx context.Context, source *corev1.Service) (bool, error) {
	if source == nil {
		return false, nil
	}
	_, err := p.Options.Scheme.Source(source)
	// A mark of ours that is not the Service's own was copied along with a manifest.
	hasOtherMark := !errors.Is(err, translate.ErrUnmarked) &&
		!metav1.HasAnnotation(source.ObjectMeta, sourcemark.Annotation)
	if !sourcemark.IsOn(source) && !hasOtherMark {
		return false, nil
	}
	same, err := getOrNil(ctx, p.Target.Uncached(), p.source)
	if apierrors.IsForbidden(err) {
		return false, nil // We could read the source, so this is another cluster.
	}
	// In-memory servers count their UIDs up, so the marks must be the same too.
	return same != nil && same.UID == source.UID &&
		same.Annotations[sourcemark.Annotation] == source.Annotations[sourcemark.Annotation], err
}

// mostRounds is enough for a write, the State with its answer, and that write's own answer, on each side.
const mostRounds = 5

// syncSpec plans and applies, and does so again at once for as long as there is an answer to store.
// Until then it is only in memory, and a restart would take it for an edit.
func (p *pass) syncSpec(ctx context.Context, pair translate.Pair) error {
	opts := p.Options
	var errs []error
	for round := 1; ; round++ {
		plans, err := translate.Sync(pair, opts)
		if err != nil {
			return errors.Join(append(errs, err)...)
		}
		again, err := p.apply(ctx, plans)
		errs = append(errs, err)
		if yielding, canYield := yieldAllocation(opts, pair, err); canYield {
			opts, again = yielding, true
		}
		// Other controllers are quick to write to a Service that we have just created.
		again = again || round > 1 && apierrors.IsConflict(err)
		if !again {
			return errors.Join(errs...)
		}
		if round == mostRounds {
			p.result.requeue(policy.NextPass)
			return errors.Join(errs...)
		}
		pair, err = p.readUncached(ctx)
		if err != nil {
			return errors.Join(append(errs, err)...)
		}
	}
}

// yieldAllocation returns the options that give up an allocation which a server has
// refused with err, where to insist would cost more than the allocation is worth.
func yieldAllocation(
	opts translate.Options,
	pair translate.Pair,
	err error,
) (yielding translate.Options, canYield bool) {
	if !apierrors.IsInvalid(err) && !apierrors.IsInternalError(err) {
		return opts, false
	}
	directions := map[plan.Field]translate.Direction{}
	maps.Copy(directions, opts.Directions)
	opts.Directions = directions
	_, borrowsAddress := directions[plan.FieldClusterIP]
	_, choseFamilies := directions[plan.FieldIPFamilyPolicy]
	switch {
	case borrowsAddress && pair.Source == nil:
		// The source was deleted to take its target's address. It is better back with any other.
		delete(directions, plan.FieldClusterIP)
	case directions[plan.FieldNodePorts] == translate.BothWays && strings.Contains(err.Error(), "nodePort"):
		// The source's node port would hold back all its other edits. The target's stands.
		directions[plan.FieldNodePorts] = translate.ToSource
	case !choseFamilies && pair.Target != nil && strings.Contains(err.Error(), "ipFamilyPolicy"):
		// So would a second family that the target's cluster lacks. The target goes on with the one.
		directions[plan.FieldIPFamilyPolicy] = translate.NeitherWay
	default:
		return opts, false
	}
	return opts, true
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
	if state.Equal(p.state) {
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
