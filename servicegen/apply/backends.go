package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// memberBackends are those of one member. The zero value is for a Service that no longer has any.
type memberBackends struct {
	list []endpoints.Backend
	opts endpoints.Options
	// desired is the Service whose ports the list names, or nil if it names the stored ones.
	desired *corev1.Service
	// handsOver is true if the desired Service has a selector or an external name in their place.
	handsOver bool
}

// leadsElsewhere reports whether a Service needs no slices of ours to carry traffic.
func leadsElsewhere(svc *corev1.Service) bool {
	return shape.SelectsPods(&svc.Spec) || shape.IsExternalName(&svc.Spec)
}

// Manager implements [detail.Later]. It returns "" if there is nothing to publish.
func (b *memberBackends) Manager() string {
	if len(b.list) == 0 {
		return ""
	}
	return b.opts.Manager
}

// planSlices returns the plan for the backends of a stored Service. Unless it is from the server,
// it only shows whether there is anything to do.
//
//  1. Note the manager, before any slice is written.
//  2. Publish the backends.
//  3. If the note names a manager that has none any more, delete its slices, and then the note.
//     If the Service has gone over to a selector, wait for a ready pod first.
func (b *memberBackends) planSlices(
	ctx context.Context, client EndpointsClient, svc *corev1.Service, fromServer bool,
) (plan.Plan, error) {
	if client == nil {
		return plan.Plan{}, missing("Endpoints client")
	}
	if b.handsOver && !leadsElsewhere(svc) {
		return plan.Plan{}, nil // The switch has not been made, so the slices are all that it has.
	}
	compute := func(wanted publication) (plan.Plan, error) {
		if fromServer {
			return wanted.planFromServer(ctx, svc, true)
		}
		return wanted.planFromCache(ctx, svc)
	}
	var p plan.Plan
	var err error
	noted := notedManager(svc)
	isOutdated := noted != "" && noted != b.Manager()

	// 2. The backends. Without any, this finds slices that were published with no note.
	if b.Manager() != "" || b.opts.Manager != "" && b.opts.Manager != noted {
		p, err = compute(publication{client, b.listFor(svc), b.opts})
		if err != nil {
			return plan.Plan{}, err
		}
	}
	// 1. The note.
	if noted == "" && b.Manager() != "" {
		p.Steps = slices.Insert(p.Steps, 0, renote(svc, b.Manager(), "notes that it has backends"))
	}
	// 3. What is outdated. A member that says it has no backends does not wait for pods.
	if isOutdated && b.opts.Manager == "" && shape.SelectsPods(&svc.Spec) {
		list := client.ListSlices
		if fromServer {
			list = client.ListSlicesUncached
		}
		if wait, err := awaitPods(ctx, list, svc, noted); err != nil || wait != nil {
			return plan.Plan{Steps: wait}, err
		}
	}
	if isOutdated {
		withdrawal, err := compute(publication{client: client, opts: endpoints.Options{Manager: noted}})
		if err != nil {
			return plan.Plan{}, err
		}
		withdrawal.Steps = append(withdrawal.Steps, renote(svc, b.Manager(), "has no more backends of "+noted))
		for _, step := range withdrawal.Steps {
			step.Cleanup = true
			p.Steps = append(p.Steps, step)
		}
	}
	return p, nil
}

// planOrRefuse is planSlices, with an error as a step that stops only these backends.
func (b *memberBackends) planOrRefuse(
	ctx context.Context, client EndpointsClient, svc *corev1.Service, fromServer bool,
) plan.Plan {
	key := shape.Key(svc)
	p, err := b.planSlices(ctx, client, svc, fromServer)
	if err != nil {
		step := plan.Refusal(key, err)
		if !errors.As(err, new(*plan.InvalidError)) {
			// A read has failed, which says nothing against the backends.
			step.Action = plan.Blocked
			step.Reason = "not sent"
			step.HasFailed = true
		}
		step.Kind = plan.KindEndpointSlice
		p.Steps = []plan.Step{step}
	}
	for i := range p.Steps {
		p.Steps[i].BackendsOf = key
		p.Steps[i].NeedsProof = p.Steps[i].Action.Writes()
	}
	// A set can have several Services with backends.
	for _, skipped := range p.SkippedBackends {
		skipped.Field = fmt.Sprintf("members[%s].%s", key, skipped.Field)
	}
	for i, warning := range p.Warnings {
		p.Warnings[i] = fmt.Sprintf("Service %s: %s", key, warning)
	}
	return p
}
