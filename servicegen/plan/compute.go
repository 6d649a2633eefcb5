package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// Compute plans the way from the live Services to the desired ones. live must
// hold what [Planner.Query] asks for, and may hold more. It is taken for the truth, so before
// you run a plan that deletes, read it from the server. apply.Plan does.
//
//  1. Each desired Service is judged as by [ownership.Claim.Judge], merged as by [Merge],
//     stamped with the claim, and given its steps as by [Write]. One that is held, invalid, in
//     conflict or blocked stops only itself.
//  2. With Options.Prune, each other Service that has our exact claim is pruned.
//  3. The steps are ordered so that a node port or address is freed before another
//     Service takes it. See [Plan].
//  4. A prune waits for each desired Service that may be its successor and is not ready.
//
// While a generated Service's workload has old pods, the Service keeps the ports, the targets and
// the wider selector that they need, and has a wait step that says so.
//
// A terminating owner gets no write at all.
//
// The error is an *[InvalidError], for bad options, a set that is too large, or a clash
// within the desired set: two of one name, or one pin twice. There is no Plan then.
//
// # When a prune waits
//
// An old Service stays for a desired one that could reach the same pods, pins one of its values, or is
// in error. It stays until that exists with its type, selector, ports and slices. A load balancer with
// an address also stays until its successor has one, unless that asks for the same address. These are
// the exceptions:
//
//   - The Service of one pod of a StatefulSet does not wait for one that selects other pods too.
//   - It does not wait for a Service that is less open, since closing never waits, nor for one that
//     lacks only the quota which the old one uses.
//   - If the new Service needs a node port of an old one that has finalizers or a load balancer's
//     address, the old one moves to another node port, and then waits.
//   - If the new Service needs any other node port or address of the old one, the prune goes first, and
//     is undone if the create fails.
//
// If two controllers trade the names of their Services, both wait, and someone has to delete one.
// Neither can know that the other would give its name up.
//
// An undesired Service with only part of our claim is reported, and stays. The exception is one whose
// marker names that very Service, our controller and an earlier UID of the owner. That is pruned once
// the owner is confirmed, unless Takeover is NoTakeover.
//
// Only our exact claim permits a recreate. So a Service that needs a takeover too gets the claim in one
// pass, and the recreate in the next.
func Compute(desired, live []*corev1.Service, opts Options, members ...Member) (Plan, error) {
	p, err := newPlanner(desired, opts, members...)
	if err != nil {
		return Plan{}, err
	}
	return p.compute(live)
}

// compute is Compute with checked options, and edits p. The numbers are those in the comment there.
func (p *planner) compute(live []*corev1.Service) (Plan, error) {
	unmatched := make(map[types.NamespacedName]*corev1.Service, len(live))
	if err := index(live, unmatched); err != nil {
		return Plan{}, err
	}
	set, rollouts := p.followPods(unmatched)
	p.set = set
	p.merger.notedForSet = p.notePrefixes(live)

	// 1. The desired Services.
	steps := []Step{}
	for i := range p.set {
		key := shape.Key(p.set[i].Service)
		own := p.planMember(&p.set[i], unmatched[key])
		p.leaveOthersBridge(own, &p.set[i])
		if i == 0 {
			steps = slices.Grow(own, len(p.set)-1) // A step is large, and most sets have one Service.
		} else {
			steps = append(steps, own...)
		}
		delete(unmatched, key)
	}
	if err := p.validateUnheld(steps); err != nil {
		return Plan{}, err
	}

	// 2. The others.
	if p.Prune && !p.Owner.Terminating {
		for _, svc := range sortedByKey(unmatched) {
			steps = append(steps, p.planUndesired(svc)...)
		}
	}

	steps = p.merger.blockOpenSuccessors(steps)

	// 3. The order.
	steps = order(steps, p.placements(steps, live))

	// 4. The prunes that wait.
	p.holdBackPrunes(steps)
	steps = rollouts.addWaits(steps)

	for i := range steps {
		steps[i].Controller = p.Ownership.Name
		steps[i].NeedsProof = steps[i].NeedsProof || steps[i].isDestructive()
	}
	return Plan{Steps: steps}, nil
}

// index adds the live Services to byKey.
func index(live []*corev1.Service, byKey map[types.NamespacedName]*corev1.Service) error {
	var errs field.ErrorList
	for i, svc := range live {
		switch {
		case svc == nil:
		case byKey[shape.Key(svc)] == nil:
			byKey[shape.Key(svc)] = svc
		case len(errs) <= rules.MaxErrors:
			errs = append(errs, field.Duplicate(field.NewPath("live").Index(i).Child("metadata", "name"), svc.Name))
		}
	}
	return rules.AsError(errs)
}

func sortedByKey(byKey map[types.NamespacedName]*corev1.Service) []*corev1.Service {
	services := make([]*corev1.Service, 0, len(byKey))
	for _, svc := range byKey {
		services = append(services, svc)
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int { return compareKeys(shape.Key(a), shape.Key(b)) })
	return services
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// planDesired is planMember for a Service that may be written.
func (p *planner) planDesired(desired, live *corev1.Service) []Step {
	var steps []Step
	var err error
	switch {
	case live == nil:
		steps, err = p.planCreate(desired)
	case live.DeletionTimestamp != nil:
		terminating := Step{Key: shape.Key(live), Live: live}
		const reason = "the Service is being deleted, and can be created once it is gone"
		steps = []Step{terminating.waiting(policy.FinalizerPoll, reason)}
	default:
		steps, err = p.planExisting(desired, live)
	}
	if err != nil {
		return []Step{refusalFor(shape.Key(desired), live, err)}
	}
	return steps
}

func refusalFor(key types.NamespacedName, live *corev1.Service, err error) Step {
	refusal := Refusal(key, err)
	refusal.Live = live.DeepCopy()
	return refusal
}

func (p *planner) planCreate(desired *corev1.Service) ([]Step, error) {
	if desired.Namespace == "" || desired.Name == "" {
		return nil, rules.AsError(p.problemsOfUnnamed(desired))
	}
	merged, err := p.merger.merge(desired, nil)
	if err != nil {
		return nil, err
	}
	return p.merger.stepsFor(nil, desired, merged, p.Recreate)
}

// problemsOfUnnamed returns all the problems of a Service that lacks its name or its
// namespace. A client could fill those in, but we could never find the Service again.
func (p *planner) problemsOfUnnamed(desired *corev1.Service) field.ErrorList {
	named := *desired
	named.Namespace = "placeholder"
	named.Name = "placeholder"
	_, others := p.merger.validateDesired(&named, nil)
	return append(apiserver.ValidateKey(shape.Key(desired), field.NewPath("metadata")), others...)
}

func (p *planner) planExisting(desired, live *corev1.Service) ([]Step, error) {
	own, err := p.claimed(desired, live)
	if err != nil {
		return nil, err
	}
	var steps []Step
	if !own.isRestamped && own.merger.isUpToDate(own.desired, live) {
		steps = upToDate(own.stamped) // Most passes end here.
	} else {
		steps, err = p.planChange(&own)
		if err != nil {
			steps = []Step{refusalFor(shape.Key(live), live, err)}
		} else {
			steps[0].Warnings = append(steps[0].Warnings, own.merger.staleWarnings(desired, live)...)
		}
		steps = own.restoreNamesBefore(steps)
	}

	first := &steps[0]
	// A seed is a takeover of fields, and reads the managedFields that a cache may strip.
	takesOver := own.judgement.Verdict != ownership.Ours || own.merger.usesSeedOn(live)
	first.NeedsProof = own.staysOrphaned || first.Action.Writes() && takesOver
	first.Adopts = own.judgement.Verdict == ownership.Unclaimed && first.Action == Update
	if own.staysOrphaned {
		first.Warnings = append(first.Warnings, orphanWarning)
	}
	return steps, nil
}

func (m *merger) isUpToDate(desired, live *corev1.Service) bool {
	return m.settled(desired, live) && !hasRecreateNote(live)
}

// upToDate returns the step for a Service that needs no write. The step keeps live.
func upToDate(live *corev1.Service) []Step {
	return []Step{{Action: None, Key: shape.Key(live), Live: live, Reason: "up to date"}}
}

// planChange merges a Service that we may write.
func (p *planner) planChange(own *claimedService) ([]Step, error) {
	merged, err := own.merger.mergeOnto(own.desired, own.stamped, own.live)
	if err != nil {
		return nil, err
	}
	if err := own.checkSharing(merged); err != nil {
		return nil, err
	}
	steps, err := own.merger.stepsFor(own.live, own.desired, merged, p.Recreate)
	if err != nil {
		if update, follows := own.updateWhileBlocked(merged.Service); follows {
			return []Step{update, refusalFor(update.Key, own.live, err)}, nil
		}
		return nil, err
	}
	if len(merged.Frozen) > 0 && own.judgement.Verdict != ownership.Ours {
		steps, err = own.claimBeforeRecreate(merged)
		if err != nil {
			return nil, err
		}
	}
	if steps[0].Action == Update {
		steps[0].Reason = takeoverReason(own.judgement.Verdict) + steps[0].Reason
	}
	return steps, nil
}

func takeoverReason(verdict ownership.Verdict) string {
	switch verdict {
	case ownership.Reclaimable:
		return "reclaims it and "
	case ownership.Joinable:
		return "joins its owners and "
	case ownership.Unclaimed:
		return "adopts it and "
	}
	return ""
}
