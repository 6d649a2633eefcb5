package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/succession"
)

// holdBackPrunes edits steps to keep each old Service for as long as it may lack its successor.
// Whether a member is ready after its write in this pass, only the runner will know.
func (p *planner) holdBackPrunes(steps []Step) {
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.Cleanup }) {
		return
	}
	unready := p.unreadyMembers(steps)
	isInRollout := slices.ContainsFunc(p.set, func(member Member) bool {
		return podtemplate.IsInRollout(cmp.Or(member.asGiven, member.Service))
	})
	for i, prune := range steps {
		if !prune.Cleanup {
			continue
		}
		steps[i].IsInRollout = isInRollout
		for _, member := range unready {
			if until := member.Delays(prune.AsExposed); until != "" {
				steps[i] = prune.waiting(member.poll, "not pruned until "+until)
				break
			}
		}
	}
}

// unreadyMember is a member that this pass will not make ready.
type unreadyMember struct {
	succession.Candidate
	// poll is when to look at it again.
	poll time.Duration
}

func (p *planner) unreadyMembers(steps []Step) []unreadyMember {
	lastSteps := make(map[types.NamespacedName]Step, len(steps))
	isDeleted := sets.New[types.NamespacedName]()
	for _, step := range steps {
		lastSteps[step.Key] = step
		if step.Action == Delete {
			isDeleted.Insert(step.Key)
		}
	}

	var unready []unreadyMember
	for _, member := range p.set {
		last := lastSteps[shape.Key(member.Service)]
		candidate := succession.Candidate{Key: last.Key, Desired: member.Service}
		if last.Live != nil && last.Live.DeletionTimestamp == nil && last.Action != Conflict && !isDeleted.Has(last.Key) {
			candidate.Live = last.Live
		}
		switch {
		case member.Err != nil:
			candidate.Desired = nil
		case candidate.Live != nil && last.Action == None && !last.IsBehind:
			// What a scope leaves as it is will not change by waiting.
			candidate.Desired = candidate.Live
		}
		if last.Action.Writes() || candidate.IsReady() {
			continue
		}
		poll := policy.FinalizerPoll
		if last.Err != nil || last.IsHeld {
			poll = policy.RefusalPoll
		}
		unready = append(unready, unreadyMember{candidate, poll})
	}
	return unready
}
