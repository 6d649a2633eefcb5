package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// A Service notes the manager under which we have published its backends. So a later pass can
// withdraw them, and yet need not look for the slices of any other Service. The stored format is
// described in docs/formats.md.
const (
	backendsAnnotation = policy.KeyPrefix + "backends"
	backendsHead       = "v1;manager="
)

// notedManager returns "" if svc has no note that this release can read.
func notedManager(svc *corev1.Service) string {
	if svc == nil {
		return ""
	}
	manager, isReadable := strings.CutPrefix(svc.Annotations[backendsAnnotation], backendsHead)
	if !isReadable || len(policy.ValidateManager(manager, nil)) > 0 {
		return ""
	}
	return manager
}

// noteManager edits svc to note the manager, or none for "".
func noteManager(svc *corev1.Service, manager string) {
	if manager == "" {
		delete(svc.Annotations, backendsAnnotation)
		return
	}
	svc.Annotations = keys.Put(svc.Annotations, backendsAnnotation, backendsHead+manager)
}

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

// renote returns the update that changes only the note.
func renote(svc *corev1.Service, manager, reason string) plan.Step {
	body := svc.DeepCopy()
	noteManager(body, manager)
	step := plan.Step{Action: plan.Update, Key: shape.Key(svc), Reason: reason, Live: svc.DeepCopy(), Service: body}
	step.Changes = []plan.Change{noteChange(svc, body)}
	step.BackendsOf = step.Key
	return step
}

func noteChange(from, to *corev1.Service) plan.Change {
	change := plan.Change{Field: plan.FieldKey(plan.FieldAnnotations, backendsAnnotation)}
	if from != nil {
		change.From = text.PrintableAt(from.Annotations, backendsAnnotation)
	}
	change.To = text.PrintableAt(to.Annotations, backendsAnnotation)
	return change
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
		backends = &memberBackends{handsOver: leadsElsewhere(ps.desiredService(own.Key))}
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
