package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// pass makes the plan for one call.
type pass struct {
	client   Client
	desired  []*corev1.Service
	members  []plan.Member
	backends map[types.NamespacedName]*memberBackends
	opts     plan.Options
	planner  plan.Planner
	// mayCreateUnread is true if the caller plans again after a create that finds its Service there.
	mayCreateUnread bool

	live []*corev1.Service
	// proven has the Services that were read from the server.
	proven sets.Set[types.NamespacedName]
	// isSetProven is true once all of them were.
	isSetProven bool
	// createsUnread is true if only the cache says that the Services to be created do not exist.
	createsUnread bool
	// membersByKey is made on first use.
	membersByKey map[types.NamespacedName]plan.Member
}

// member returns a member of the set, which may be one of the plain list.
func (ps *pass) member(key types.NamespacedName) plan.Member {
	if ps.membersByKey == nil {
		ps.membersByKey = make(map[types.NamespacedName]plan.Member, len(ps.desired)+len(ps.members))
		for _, svc := range ps.desired {
			ps.membersByKey[shape.Key(svc)] = plan.Member{Service: svc}
		}
		for _, member := range ps.members {
			ps.membersByKey[shape.Key(member.Service)] = member
		}
	}
	return ps.membersByKey[key]
}

// planFor checks the arguments, and returns the plan or an error.
func (ps *pass) planFor(ctx context.Context, members []Member) (plan.Plan, error) {
	ps.members, ps.backends = splitMembers(members, &ps.opts)
	var err error
	ps.planner, err = plan.NewPlanner(ps.desired, ps.opts, ps.members...)
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := ps.plan(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	return p, nil
}

// plan lets a cache decide that nothing is to be done, and what does no harm if it is wrong. It
// never lets one decide a delete, a takeover or a change of backends.
//
//  1. Plan from the cache. If no step needs proof, that is all, and no request was sent.
//  2. Read from the server the Services that those steps rest on.
//  3. Confirm the owner. Each write is locked to what step 2 read, so if the garbage collector
//     orphans a Service at any time, either this step or the write fails.
//  4. Plan again, and go on from step 2 while that has other steps that need proof.
//  5. If a write turns out to be harmful, that is its member's error. Plan again, so that no other
//     Service makes way for it or is pruned in its favour.
func (ps *pass) plan(ctx context.Context) (plan.Plan, error) {
	// 1. The cache.
	if err := ps.readCache(ctx); err != nil {
		return plan.Plan{}, err
	}
	for {
		p, err := ps.planner.Compute(ps.live)
		if err != nil {
			return plan.Plan{}, err
		}
		p = ps.withBackends(ctx, p)
		unproven := ps.unproven(p)
		if len(unproven) == 0 {
			// 5. The harmful writes.
			mustReplan, err := ps.refuseHarmful(ctx, p)
			if err != nil || !mustReplan {
				return p, err
			}
			continue
		}

		// 2. The server.
		if err := ps.readAgain(ctx, p, unproven); err != nil {
			return plan.Plan{}, err
		}

		// 3. The owner.
		isStale, err := ps.confirmOwner(ctx)
		if err != nil {
			return plan.Plan{}, err
		}
		if isStale {
			return postponed(p), nil
		}
	}
}

// readCache reads the live Services. If a get finds one that the list should have shown, the
// cache filters, and may hide others that are to be pruned. The server is then asked for the list.
func (ps *pass) readCache(ctx context.Context) error {
	query := ps.planner.Query()
	cached, err := read(ctx, ps.client, query)
	if err != nil {
		return err
	}
	ps.live = cached.live
	if err := ps.readAbsent(ctx, cached.absent); err != nil {
		return err
	}
	wasHidden := func(svc *corev1.Service) bool { return query.Selector.Matches(labels.Set(svc.Labels)) }
	if len(query.List) == 0 || !slices.ContainsFunc(ps.live[cached.fromLists:], wasHidden) {
		return nil
	}
	server := ps.client.Uncached()
	if server == nil {
		return nil
	}
	current, err := read(ctx, server, query)
	ps.live = current.live
	return err
}

// unproven returns the Services that have a step which needs proof, and has none yet.
func (ps *pass) unproven(p plan.Plan) []types.NamespacedName {
	var keys []types.NamespacedName
	for i := range p.Steps {
		step := &p.Steps[i]
		key := cmp.Or(step.BackendsOf, step.Key)
		if step.NeedsProof && !ps.proven.Has(key) || !ps.isSetProven && ps.restsOnSet(*step) {
			keys = append(keys, key)
		}
	}
	return slices.Compact(keys)
}

// restsOnSet reports whether a step needs proof of all our Services, and not only of its own.
//
// A prune or an eviction does. So does a write that takes a pin, as the cache may not show that
// another of ours holds it. A recreate would then be undone, and noted as refused. Any other write
// would fail for as long as the cache hides a holder that is to be pruned.
func (ps *pass) restsOnSet(step plan.Step) bool {
	if step.NeedsProof {
		return step.IsUndesired || step.MakesWay || takesNewPin(step)
	}
	return ps.opts.Prune && takesNewPin(step) && ps.client.Uncached() != nil
}

// takesNewPin reports whether a step asks for a node port or an address that its Service lacks.
func takesNewPin(step plan.Step) bool {
	body := cmp.Or(step.Service, step.Successor)
	if body == nil || !step.Action.Writes() {
		return false
	}
	pins := sets.New(shape.Allocations(&body.Spec)...)
	if step.Live != nil {
		pins.Delete(shape.Allocations(&step.Live.Spec)...)
	}
	return len(pins) > 0
}

// readAgain replaces the cached Services that the steps rest on with the server's.
func (ps *pass) readAgain(ctx context.Context, p plan.Plan, keys []types.NamespacedName) error {
	server, err := serverOf(ps.client)
	if err != nil {
		return err
	}
	if ps.proven == nil {
		ps.proven = sets.New[types.NamespacedName]()
	}
	ps.proven.Insert(keys...)

	if slices.ContainsFunc(p.Steps, ps.restsOnSet) {
		ps.isSetProven = true
		query := ps.planner.Query()
		current, err := read(ctx, server, query)
		ps.live = current.live
		ps.proven.Insert(query.Get...)
		for _, svc := range ps.live {
			ps.proven.Insert(shape.Key(svc))
		}
		return err
	}

	current, err := read(ctx, server, plan.Query{Get: keys})
	isReplaced := sets.New(keys...)
	ps.live = slices.DeleteFunc(ps.live, func(svc *corev1.Service) bool { return isReplaced.Has(shape.Key(svc)) })
	ps.live = append(ps.live, current.live...)
	return err
}

// confirmOwner reports whether the server knows the owner to be stale. If it knows the opposite,
// the plans from here on are for a confirmed owner.
func (ps *pass) confirmOwner(ctx context.Context) (isStale bool, err error) {
	owner := ps.opts.Owner
	if owner.UID == "" || owner.Cluster != "" {
		return false, nil
	}
	ref := metav1.OwnerReference{Name: owner.Name, UID: owner.UID}
	ref.APIVersion, ref.Kind = owner.GVK.ToAPIVersionAndKind()
	ctx = context.WithValue(ctx, detail.OwnerAsReadKey{}, ps.opts.OwnerAsRead)
	confirmed, err := ps.client.ConfirmOwner(ctx, owner.Namespace, ref)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("confirm the owner %s: %w", owner, err)
	case !confirmed:
		return true, nil
	}
	ps.opts.Owner.Confirmed = true
	ps.planner, err = plan.NewPlanner(ps.desired, ps.opts, ps.members...)
	return false, err
}

// postponed returns a plan that waits where p writes, as all of it came from a stale owner.
func postponed(p plan.Plan) plan.Plan {
	for i, step := range p.Steps {
		if step.Action.Writes() || step.NeedsProof {
			p.Steps[i] = plan.Step{
				Action: plan.Wait, Kind: step.Kind, Key: step.Key, Live: step.Live, Wait: policy.NextPass,
				Reason: "the owner has changed or gone since it was read",
			}
			p.Steps[i].IsUndesired = step.IsUndesired
		}
	}
	return p
}
