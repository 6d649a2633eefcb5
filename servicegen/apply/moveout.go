package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/servicegen/plan"
)

// MoveOut takes svckit's labels and annotations off the Services, before other code
// takes them over. Call it in place of [Reconcile], with the same arguments. It is
// [Gather], [plan.MoveOut] and [Run], and sends nothing but updates of Services.
//
// To need no such step, store nothing: use [plan.NoRecord], claim without svckit's marker, and name in
// [plan.Exactly] the optional fields that you sometimes set.
func MoveOut(
	ctx context.Context, client Client, desired []*corev1.Service, opts plan.Options, moveOut plan.MoveOutOptions,
	members ...Member,
) (Result, error) {
	settings, _ := splitMembers(members, &opts)
	planner, err := plan.NewPlanner(desired, opts, settings...)
	if err != nil {
		return Result{}, err
	}
	found, err := read(ctx, client, planner.Query())
	if err != nil {
		return Result{}, err
	}
	p, err := plan.MoveOut(desired, found.live, opts, moveOut, settings...)
	if err != nil {
		return Result{}, err
	}
	return Run(ctx, client, p)
}
