package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// Reconcile makes the cluster's Services what desired says, and those of the members what they
// say. It is [Plan] and [Run].
//
// With pruning on, what the set lacks is deleted. So pass a Service that you could not build as a
// [Member] with its error, and do not call Reconcile if you do not even know its name.
//
// [Result.Retry] says what to do next. For a single Service there is [ReconcileOne].
func Reconcile(
	ctx context.Context, client Client, desired []*corev1.Service, opts plan.Options, members ...Member,
) (Result, error) {
	ps := pass{client: client, desired: desired, opts: opts, mayCreateUnread: true}
	p, err := ps.planFor(ctx, members)
	if err != nil {
		return Result{}, err
	}
	result, err := Run(ctx, client, p)
	if !ps.wasMisled(ctx, result) {
		return result, err
	}
	p, err = Plan(ctx, client, desired, opts, members...)
	if err != nil {
		return withEarlierWrites(Result{}, result), err
	}
	again, err := Run(ctx, client, p)
	return withEarlierWrites(again, result), err
}

// ReconcileOne is [Reconcile] for one Service. It returns the Service as stored, with its
// UID and addresses, or an error, and never neither. If the Service is not yet as desired
// though nothing failed, the error is a *[PendingError].
//
// It refuses [plan.Options].Prune, which would delete all the owner's other Services.
func ReconcileOne(
	ctx context.Context,
	client Client,
	desired *corev1.Service,
	opts plan.Options,
) (*corev1.Service, Result, error) {
	if opts.Prune {
		problem := field.Forbidden(field.NewPath("Prune"), "needs the owner's whole set: call Reconcile")
		return nil, Result{}, rules.AsError(field.ErrorList{problem})
	}
	result, err := Reconcile(ctx, client, []*corev1.Service{desired}, opts)
	if err != nil {
		return nil, result, err
	}
	key := shape.Key(desired)
	if stored := result.Service(key); stored != nil {
		return stored, result, nil
	}
	last := result.Outcomes[len(result.Outcomes)-1]
	return nil, result, &PendingError{Service: key, Reason: last.String(), RequeueAfter: result.RequeueAfter}
}

// Plan is the half of [Reconcile] that only reads. Use it for a dry run, or to look at the plan
// before [Run].
//
// It is [Gather] and [plan.Compute], with the members' slices added. If that would delete, take
// over or move a Service, or write a slice, it reads again from the server all that the decision
// rests on, confirms the owner, and plans again. If the owner turns out to be stale, the plan waits.
//
// So a cache decides only that nothing is to be done, or a plain create or update. With pruning on, it
// does not decide a write that takes a new pin either, as it may not show who holds that.
func Plan(
	ctx context.Context, client Client, desired []*corev1.Service, opts plan.Options, members ...Member,
) (plan.Plan, error) {
	ps := pass{client: client, desired: desired, opts: opts}
	return ps.planFor(ctx, members)
}

// Teardown deletes all the Services that have the exact claim, even for an owner
// that is terminating. Remove your finalizer from the owner once it returns no error
// and no RequeueAfter. A Service with only part of the claim, such as one that was
// orphaned, stays, and is reported in an Event.
//
// It reads from the server, since a cache may not show a Service that was just created.
func Teardown(ctx context.Context, client Client, opts plan.Options) (Result, error) {
	opts.Prune = true
	server, err := serverOf(asClient(client))
	if err != nil {
		return Result{}, err
	}
	live, err := Gather(ctx, server, nil, opts)
	if err != nil {
		return Result{}, err
	}
	p, err := plan.Teardown(live, opts)
	if err != nil {
		return Result{}, err
	}
	return Run(ctx, client, p)
}

// Gather reads the live Services that [plan.Compute] needs. It lists only when
// pruning, and gets each desired name that the list did not show.
func Gather(
	ctx context.Context,
	reader Reader,
	desired []*corev1.Service,
	opts plan.Options,
) ([]*corev1.Service, error) {
	planner, err := plan.NewPlanner(desired, opts)
	if err != nil {
		return nil, err
	}
	found, err := read(ctx, reader, planner.Query())
	return found.live, err
}

// reading is the answer to a query.
type reading struct {
	// live starts with the Services from the lists, which fromLists counts.
	live      []*corev1.Service
	fromLists int
	// absent has the names that no get found.
	absent []types.NamespacedName
}

func read(ctx context.Context, reader Reader, query plan.Query) (reading, error) {
	if reader == nil {
		return reading{}, missing("Reader")
	}
	var found reading
	seen := map[types.NamespacedName]bool{}
	add := func(services ...*corev1.Service) {
		for _, svc := range services {
			if svc != nil && !seen[shape.Key(svc)] {
				seen[shape.Key(svc)] = true
				found.live = append(found.live, svc)
			}
		}
	}
	for _, namespace := range query.List {
		listed, err := reader.List(ctx, namespace, query.Selector)
		if err != nil {
			return reading{}, fmt.Errorf("list Services in namespace %q: %w", namespace, err)
		}
		add(listed...)
	}
	found.fromLists = len(found.live)
	for _, key := range query.Get {
		if seen[key] {
			continue
		}
		svc, err := getOrNil(ctx, reader, key)
		if err != nil {
			return reading{}, err
		}
		if svc == nil {
			found.absent = append(found.absent, key)
		}
		add(svc)
	}
	return found, nil
}
