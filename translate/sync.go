package translate

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
)

// Pair is a source and its target, as they were just read.
type Pair struct {
	// Key is the namespace and name of the source.
	Key types.NamespacedName
	// Source is nil if there is none. So is Target, which is the Service at
	// Scheme.Target(Key), whoever made it. They may come from caches, but confirm
	// with the server that a Service is missing if that would delete the other.
	Source, Target *corev1.Service
	// Uncached says that both were read from their servers. Otherwise a Service that
	// has the resourceVersion which we last overwrote is taken for stale, and waited
	// for. That wait never ends if the write changed nothing, or etcd was restored.
	Uncached bool
	// State is the last one that you kept, if you keep any. One that is stored on
	// the target takes precedence.
	State State
	// Now is needed for [Options.Grace]. With the default grace, only a target that has not been
	// seen with its source needs it.
	Now time.Time
}

// SidePlan is a plan for one side.
type SidePlan struct {
	Side Side
	Plan plan.Plan
	// State is the one to keep once Plan has been applied. [SidePlan.Answer] completes it.
	State State

	options *Options
	// received is what a write of the source takes from the target.
	received receipt
}

// Sync returns the plans that bring a pair into agreement. Apply them in order, give each answer
// to [SidePlan.Answer], and stop at the first error; the next pass takes it from there.
// [github.com/svckit/svckit/translate/syncer] does that, and the reading too.
//
// With both Services there, each field and key that one side changed since the
// last agreed [State] is carried to the other, and [Options.Winner] settles those
// that both changed. If the two sets of edits do not make a valid Service together,
// the winner's spec stands. With no State, it stands too, and labels and annotations
// are joined. The target's status is copied to the source after all else.
//
// A source without a target gets one. A target whose source is gone or terminating
// is deleted. A Service in the target's place that records another source, or
// none, is a conflict for as long as the source exists.
//
// The error is for bad options or arguments, or from a hook or the Scheme.
//
// The selector and the list of ports each travel whole. A pair settles in one pass, or in at most four
// if the source takes allocations or a status.
//
// # Life cycle
//
// A source that was deleted and made again with a frozen field changed has its target replaced,
// unless Options.RecreateTarget is "Never". If the target is gone, its address is withdrawn from the
// source.
//
// "kubectl replace", or a delete and a create between two passes, wipes what the source had taken from
// its target, and the source is given that again. A replace shows in the loss of the annotation
// svckit/received, or under CallerKeepsState in the loss of all those keys at once. A source that is
// restored from a backup gets the target's present values. What a target added to its source dies with
// that target, except for source ranges and annotations that keep a load balancer private.
//
// # Crashes
//
// A pass may stop after any write, so the plans are in this order:
//
//  1. The source, if it takes anything, with a receipt for that. The receipt tells the next pass that
//     those values were no edits. A tenant that edits it can only have the source take the target's
//     value again, or have its own value count as an edit.
//  2. The target, with the new State. That makes the receipt lapse.
//  3. The source's borrowed allocations, in a pass that carries no edit.
//  4. The source's status.
//
// # A loop of your own
//
// Set Pair.Now, and pass the State of the last answered plan back in Pair.State. The Syncer also does
// the following, which is then up to you:
//
//   - Send each write of a target as a dry run, give that answer to [SidePlan.Answer], and apply the
//     plan that it returns.
//   - If both sides are in one cluster, give no tenant's target as a source.
//   - Read both sides from the servers before a delete or a wait, and set Pair.Uncached.
//   - Send [SyncStatus] apart from the rest, as a refused write holds back the plans after it.
//   - Call apply.CheckRecreates on a plan that recreates the source, before the plan that saves it. If
//     a saved source cannot be created with its target's address, stop borrowing that for a pass.
//
// # Limits
//
//   - A write of the source has no dry run. If its server drops a value and the process is killed
//     before the next write, the value is removed from the target too.
//   - A value that a server has dropped is not tried again when that server is upgraded. Change it, or
//     remove it and set it again.
//   - A node port that is enforced on the target, and that a webhook there always undoes, is sent in
//     every pass.
//   - If a source requires both IP families and the target's cluster has one, a new target is refused,
//     and one that exists goes on with an error in every pass.
//   - The digests are quick ones. A trusted tenant that finds two values with one digest can hide a
//     change between them.
func Sync(pair Pair, opts Options) ([]SidePlan, error) {
	p, err := newPass(pair, &opts)
	if err != nil {
		return nil, err
	}
	plans, err := p.run()
	if err == nil {
		return plans, nil
	}
	var refused *refusal
	if !errors.As(err, &refused) {
		return nil, err
	}
	state := p.State
	if len(plans) > 0 {
		state = plans[len(plans)-1].State
	}
	return slices.Concat(plans, p.statusPlans(p.Target, state), []SidePlan{p.refusalPlan(refused, state)}), nil
}

// pass is one pass over a pair. Nothing changes it after newPass.
type pass struct {
	*Options
	// Pair has the State that holds, which may be the one from the target.
	Pair
	targetKey types.NamespacedName
	// stateIsStored is true if the State was read from the target.
	stateIsStored bool
	// hasNewAnswers is true if the caller's State has answers that the stored one lacks.
	hasNewAnswers bool
	// isBehindCaller is true if the caller's State has answers to a later write than the target shows.
	isBehindCaller bool
	// notOurs says why the Service in the target's place is not this source's target.
	notOurs error
}

func newPass(pair Pair, opts *Options) (*pass, error) {
	if err := cmp.Or(opts.validate(), validateSize(pair.Source), validateSize(pair.Target)); err != nil {
		return nil, err
	}
	if errs := apiserver.ValidateKey(pair.Key, field.NewPath("Key")); len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	targetKey, err := opts.Scheme.Target(pair.Key)
	if err != nil {
		return nil, err
	}
	errs := append(validateIsAt(pair.Source, pair.Key, "Source"), validateIsAt(pair.Target, targetKey, "Target")...)
	if opts.Grace > 0 && pair.Now.IsZero() {
		errs = append(errs, timeRequired())
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}

	p := &pass{Options: opts, Pair: pair, targetKey: targetKey}
	if pair.Target == nil {
		return p, nil
	}
	p.notOurs = checkMark(opts.Scheme, pair.Target, pair.Key)
	switch {
	case p.notOurs != nil:
		// An adoption writes the source before it marks the target, and that write may have been answered.
		p.State = State{notes: p.State.notes.only(func(kind noteKind) bool { return kind == sourceAnswered })}
	case opts.CallerKeepsState, isGone(pair.Target):
		// The state on a terminating target does not say who deleted it. The caller's does.
	default:
		p.readStoredState()
	}
	if !isGone(p.Source) && p.State.notes.has(sourceCreated, "") {
		// The note speaks of the saved source that we created, and must not of one that this pass saves.
		p.State.notes = p.State.notes.only(func(kind noteKind) bool { return kind != sourceCreated })
	}
	return p, nil
}

func timeRequired() *field.Error {
	return field.Required(field.NewPath("Now"), "a grace period needs the time; a negative Options.Grace turns it off")
}

func validateIsAt(svc *corev1.Service, key types.NamespacedName, name string) field.ErrorList {
	if svc == nil || shape.Key(svc) == key {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath(name), shape.Key(svc).String(), "must be "+key.String())}
}

// checkMark returns nil if the target records exactly this source.
func checkMark(scheme Scheme, target *corev1.Service, source types.NamespacedName) error {
	recorded, err := recordedSource(scheme, target)
	if err == nil && recorded != source {
		return &HeldError{Holder: "source " + recorded.String()}
	}
	return err
}

// readStoredState replaces the caller's State by the target's, if that has one which we can read.
// What the caller has learnt since that was stored is added to it.
func (p *pass) readStoredState() {
	callers := p.State
	stored, ok := parseState(p.Target.Annotations[stateAnnotation])
	if !ok {
		return
	}
	if callers.targetUID == sumUID(p.Target.UID) {
		// A State that went with the create could not know the UID, and we spend no write on it.
		stored.targetUID = callers.targetUID
		stored.isTied = stored.isTied || callers.isTied
	}
	if callers.serial == stored.serial && len(callers.notes) > 0 {
		before := stored.notes.answers()
		stored.notes = stored.notes.joined(callers.notes.only(func(kind noteKind) bool { return kind != targetAdded }))
		p.hasNewAnswers = !maps.Equal(before, stored.notes.answers())
	}
	p.isBehindCaller = callers.serial > stored.serial && len(callers.notes.answers()) > 0
	p.State = stored
	p.stateIsStored = true
}

// run chooses by which of the two Services are there.
func (p *pass) run() ([]SidePlan, error) {
	switch {
	case p.Source == nil && p.Target == nil:
		return nil, nil
	case p.Ignore != nil && p.Ignore(p.Source, p.Target):
		return []SidePlan{p.none(Source, "the pair is ignored", p.State)}, nil
	case p.notOurs != nil:
		return p.syncWithStranger()
	case isGone(p.Source):
		return p.syncWithoutSource()
	case isGone(p.Target):
		return p.syncWithoutTarget()
	}
	return p.syncOrRestrict()
}

func isGone(svc *corev1.Service) bool { return svc == nil || svc.DeletionTimestamp != nil }

// syncWithStranger plans a pass in which the Service in the target's place lacks our mark.
func (p *pass) syncWithStranger() ([]SidePlan, error) {
	isFree := errors.Is(p.notOurs, ErrUnmarked) && !isGone(p.Target)
	imports := isFree && p.Import && p.Source == nil
	adopts := isFree && p.Adopt && !isGone(p.Source)
	obstacle := conflict(p.Target, p.notOurs)
	if imports || adopts {
		_, obstacle = (ownership.Claim{}).Judge(p.Target)
	}
	switch {
	case obstacle == nil && imports:
		return p.importTarget()
	case obstacle == nil:
		return p.syncOrRestrict()
	case isGone(p.Source):
		return []SidePlan{p.none(Target, "it is someone else's, and the source is gone", p.State)}, nil
	case p.Untrusted != nil:
		obstacle = conflict(p.Target, &HeldError{Holder: "someone else"}) // The tenant reads this.
	}
	return nil, refuse(Target, obstacle)
}

// syncOrRestrict is syncBoth. With a refusal it returns the plans that go ahead all the same.
func (p *pass) syncOrRestrict() ([]SidePlan, error) {
	plans, err := p.syncBoth()
	if !errors.As(err, new(*refusal)) {
		return plans, err
	}
	plans, restrictErr := p.restrict()
	if restrictErr != nil && !errors.As(restrictErr, new(*refusal)) {
		return nil, restrictErr
	}
	return plans, err
}

// syncBoth plans a pass over a pair whose Services are both there, in four phases:
//
//  1. Observe: copy each side for the other, take digests, and recall what was agreed.
//  2. Decide which side takes each field that differs.
//  3. Merge those fields into the two Services.
//  4. Write them, in an order that survives a crash at any point.
func (p *pass) syncBoth() ([]SidePlan, error) {
	for _, side := range []Side{Source, Target} {
		if p.isStale(side) {
			return []SidePlan{p.wait(side, policy.NextPass, "it was read before our last write to it", p.State)}, nil
		}
	}

	// 1. Observe both sides.
	seen, err := p.observe(p.Source, p.Target)
	if err != nil {
		return nil, err
	}
	past := p.recall(seen)

	// 2. Decide what moves.
	decided := p.decide(seen, past, false)
	if plans := p.planIfSettled(decided, seen, past); plans != nil {
		return plans, nil
	}
	return p.carry(decided, seen, past)
}

// carry is the last two phases of syncBoth.
func (p *pass) carry(decided decision, seen observation, past history) ([]SidePlan, error) {
	// 3. Merge. Edits that are valid apart can be invalid together, and then the winner's spec stands.
	result, err := p.merge(decided.edits, seen, past)
	if errors.As(err, new(*refusal)) {
		decided = p.decide(seen, past, true)
		result, err = p.merge(decided.edits, seen, past)
	}
	if err != nil {
		return nil, err
	}

	// 4. Write in order.
	plans, err := p.write(result, decided.borrowed, seen, past)
	mayReplace := past.sourceIsNew && p.RecreateTarget != plan.RecreateNever
	if errors.As(err, new(*refusal)) && mayReplace && len(result.target.Frozen) > 0 {
		// A pass between the old source's delete and the new one's create would have done the same.
		const reason = "its source was deleted, and the new one needs another target"
		return []SidePlan{
			p.plan(Target, plan.Step{Action: plan.Delete, Reason: reason}, p.State),
			p.wait(Target, policy.NextPass, "the new target follows in the next pass", p.State),
		}, nil
	}
	return plans, err
}

// isStale reports whether a Service comes from a cache that has not seen our last write
// to it. Its old values would look like a user's edits.
func (p *pass) isStale(side Side) bool {
	overwritten := p.State.overwritten.on(side)
	wasOverwritten := overwritten != 0 && overwritten == sumRevision(p.live(side))
	return !p.Uncached && (wasOverwritten || side == Target && p.isBehindCaller)
}

// planIfSettled is a short cut past the last two phases. It returns nil unless they would
// write neither Service.
func (p *pass) planIfSettled(decided decision, seen observation, past history) []SidePlan {
	_, isRecreating := p.Target.Annotations[restoreAnnotation]
	selectsOnlyTenant := len(p.Target.Spec.Selector) > 0 && len(seen.forSource.Spec.Selector) == 0
	needsTie := selectsOnlyTenant || p.State.isTied && !seen.now.isTied
	isEnforcing := len(seen.imposed) > 0 || p.Untrusted != nil
	if !decided.isEmpty() || isEnforcing || isRecreating || needsTie || !p.isRecorded(seen.now, past) {
		return nil
	}
	marked := p.Target.DeepCopy()
	p.mark(marked, p.Source)
	if !maps.Equal(marked.Labels, p.Target.Labels) || !maps.Equal(marked.Annotations, p.Target.Annotations) {
		return nil
	}
	state := p.seenState(seen.now)
	inSync := p.plan(Target, plan.Step{Action: plan.None, Reason: "in sync", Live: marked}, state)
	return append([]SidePlan{inSync}, p.statusPlans(p.Target, state)...)
}

func (p *pass) live(side Side) *corev1.Service { return pick(side, p.Source, p.Target) }
