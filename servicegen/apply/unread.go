package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/servicegen/plan"
)

// An ordinary create needs no read before it. If it succeeds, there was no such Service, so the read
// would have led to the same plan. If it fails, the read is made then, and a Service that it finds
// leads to a new plan.

// readAbsent asks the server for the desired Services that the cache lacks, unless their creates can
// do the asking. That takes a cache which hides nothing, or every pass would send a create in vain.
func (ps *pass) readAbsent(ctx context.Context, absent []types.NamespacedName) error {
	if len(absent) == 0 || ps.opts.CacheShowsAll == nil {
		return nil // The client's Get has had the last word.
	}
	if ps.mayCreateUnread && ps.onlyCreates(absent) && ps.opts.CacheShowsAll() {
		ps.createsUnread = true
		return nil
	}
	found, err := read(ctx, ps.client.Uncached(), plan.Query{Get: absent})
	ps.live = append(ps.live, found.live...)
	return err
}

// onlyCreates reports whether the plan from the cache creates each absent Service, with no pin, and
// does nothing else. Any other step, such as a prune, a hold or a refusal, may rest on what is absent,
// and no answer of the server would show that it was wrong.
func (ps *pass) onlyCreates(absent []types.NamespacedName) bool {
	p, err := ps.planner.Compute(ps.live)
	if err != nil {
		return false
	}
	uncreated := sets.New(absent...)
	for i := range p.Steps {
		switch step := &p.Steps[i]; {
		case step.NeedsProof:
			return false
		case step.Action == plan.Create && !takesNewPin(*step):
			uncreated.Delete(step.Key)
		case step.Action != plan.None:
			return false
		}
	}
	return len(uncreated) == 0
}

// wasMisled reports whether a create that had no read before it has failed, and the server does
// not show that its name is free. The kind of error tells nothing, since a quota, a webhook and a
// namespace that is being deleted all answer before the name is looked at.
func (ps *pass) wasMisled(ctx context.Context, result Result) bool {
	if !ps.createsUnread {
		return false
	}
	for i := range result.Outcomes {
		outcome := &result.Outcomes[i]
		if outcome.Step.Action != plan.Create || outcome.Step.Kind != "" || outcome.Stored != nil {
			continue
		}
		if found, err := getOrNil(ctx, ps.client.Uncached(), outcome.Step.Key); found != nil || err != nil {
			return true
		}
	}
	return false
}

// withEarlierWrites returns the result of a second plan, after the writes of the first that went through.
func withEarlierWrites(second, first Result) Result {
	writes := slices.DeleteFunc(first.Outcomes, func(o Outcome) bool { return o.State != Applied && o.State != NotKept })
	second.Outcomes = append(writes, second.Outcomes...)
	return second
}
