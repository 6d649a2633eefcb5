package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// withBackends returns the plan with the steps for each member's slices after its own.
func (ps *pass) withBackends(ctx context.Context, services plan.Plan) plan.Plan {
	isNoted := func(step plan.Step) bool { return notedManager(step.Live) != "" }
	if len(ps.backends) == 0 && !slices.ContainsFunc(services.Steps, isNoted) {
		return services
	}
	var p plan.Plan
	for rest := services.Steps; len(rest) > 0; {
		// The steps of one Service are next to each other.
		count := 1
		for count < len(rest) && rest[count].Key == rest[0].Key {
			count++
		}
		more := ps.planBackends(ctx, &rest[0])
		for i := range more.Steps {
			more.Steps[i].Controller = rest[0].Controller
		}
		p.Steps = append(append(p.Steps, rest[:count]...), more.Steps...)
		p.SkippedBackends = append(p.SkippedBackends, more.SkippedBackends...)
		p.Warnings = append(p.Warnings, more.Warnings...)
		rest = rest[count:]
	}
	return p
}

// planBackends returns the plan for the slices of a Service, given its first step. It edits
// that step to carry the note, which saves a write.
func (ps *pass) planBackends(ctx context.Context, own *plan.Step) plan.Plan {
	backends, isListed := ps.backends[own.Key]
	isNoted := notedManager(own.Live) != ""
	if own.IsUndesired || own.Action == plan.Conflict || !isListed && !isNoted {
		return plan.Plan{}
	}
	if !isListed {
		member := ps.member(own.Key)
		if member.CreateOnly {
			return plan.Plan{} // The note and the slices may be another owner's.
		}
		backends = &memberBackends{handsOver: leadsElsewhere(member.Service)}
	}
	isUnusable := own.Action == plan.Invalid || own.HasFailed
	switch {
	case isUnusable && (!isListed || !isNoted):
		return plan.Plan{} // Only backends that are known follow, and only on a Service that has had some.
	case own.Service != nil:
		return planBackendsLater(own, backends)
	case own.Action == plan.Delete || !isStanding(own.Live):
		return plan.Plan{}
	}
	p := backends.planOrRefuse(ctx, ps.client.EndpointsClient(), own.Live, ps.proven.Has(own.Key))
	if own.IsHeld && own.Action == plan.None {
		own.IsBehind = own.IsBehind || slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.Action != plan.None })
		return plan.Plan{}
	}
	return p
}

// planBackendsLater returns the step that stands for the slices of a Service that is yet to be written.
func planBackendsLater(own *plan.Step, backends *memberBackends) plan.Plan {
	if backends.Manager() != "" && notedManager(own.Service) == "" {
		noteManager(own.Service, backends.Manager())
		own.Changes = append(own.Changes, noteChange(own.Live, own.Service))
	}
	lacksNode := func(b endpoints.Backend) bool { return b.NodeName == "" }
	if shape.IsLocal(&own.Service.Spec) && slices.ContainsFunc(backends.list, lacksNode) {
		own.Reason += "; drops connections under its Local traffic policy, as some backends have no NodeName"
	}
	later := plan.Step{
		Action: plan.Update, Kind: plan.KindEndpointSlice, Key: own.Key,
		Reason: "the slices follow once the Service is stored",
	}
	later.BackendsOf = own.Key
	later.NeedsProof = own.Live != nil
	later.Later = backends
	return plan.Plan{Steps: []plan.Step{later}}
}

func isStanding(svc *corev1.Service) bool { return svc != nil && svc.DeletionTimestamp == nil }
