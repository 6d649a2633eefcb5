package apply

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/slicediff"
	"github.com/svckit/svckit/internal/succession"
	"github.com/svckit/svckit/servicegen/plan"
)

// publish plans and writes the slices of a Service whose own write has been tried. If that has
// failed, the Service still carries traffic, so its slices follow the backends all the same.
func (r *runner) publish(ctx context.Context, key types.NamespacedName, backends *memberBackends) []error {
	now := r.services[key]
	now.backends = backends
	r.services[key] = now
	svc := now.existing
	if svc != nil && now.hasNewUID {
		return r.publishPatiently(ctx, svc, backends)
	}
	if svc != nil && now.written == nil {
		// The failure may have been for a stale copy.
		svc, _ = r.lookUp(ctx, key)
		if !isStanding(svc) || svc.UID != now.existing.UID {
			skipped := plan.Step{Action: plan.Update, Kind: plan.KindEndpointSlice, Key: key}
			skipped.Reason = "the Service could not be read again"
			skipped.BackendsOf = key
			return r.record(Outcome{Step: skipped, State: Skipped})
		}
	}
	if svc == nil {
		return nil
	}
	var p plan.Plan
	var errs []error
	for range publishTries {
		var failures []error
		p, failures = r.publishOnce(ctx, svc, backends)
		errs = append(errs, failures...)
		if !r.services[key].hasStaleSlices {
			break
		}
		svc = cmp.Or(r.services[key].written, svc)
	}
	r.addRemarks(p)
	return errs
}

// publishTries bounds how often the slices of a Service are planned while others write to them too.
const publishTries = 3

// publishPatiently is for a Service that we have deleted and created again. The garbage collector
// deletes its slices while we write, and it has no backends meanwhile. So this outlasts a cancel, and
// errors that may pass.
func (r *runner) publishPatiently(ctx context.Context, svc *corev1.Service, backends *memberBackends) []error {
	key := shape.Key(svc)
	var p plan.Plan
	var errs []error
	outlast(createTries, func() error {
		detached, cancel := detach(ctx)
		defer cancel()
		p, errs = r.publishOnce(detached, svc, backends)
		svc = cmp.Or(r.services[key].written, svc)
		if len(errs) == 0 && r.services[key].hasStaleSlices {
			return errors.New("a slice has changed since it was read")
		}
		return errors.Join(errs...)
	})
	r.addRemarks(p)
	return errs
}

// publishOnce plans the slices from the server, and runs that plan.
func (r *runner) publishOnce(ctx context.Context, svc *corev1.Service, backends *memberBackends) (plan.Plan, []error) {
	key := shape.Key(svc)
	now := r.services[key]
	now.hasStaleSlices = false
	now.lacksBackends = false
	r.services[key] = now
	clear(r.sliceVersions)

	p := backends.planOrRefuse(ctx, r.client.EndpointsClient(), svc, true)
	var errs []error
	for i := range p.Steps {
		errs = append(errs, r.take(ctx, &p.Steps[i])...)
	}
	return p, errs
}

// addRemarks takes the last plan for the slices of a Service, since each earlier one says the same.
func (r *runner) addRemarks(p plan.Plan) {
	r.result.SkippedBackends = append(r.result.SkippedBackends, p.SkippedBackends...)
	r.result.Warnings = append(r.result.Warnings, p.Warnings...)
}

func (r *runner) runSlice(ctx context.Context, step plan.Step) Outcome {
	stored, err := r.writeSlice(ctx, step)
	isGone := apierrors.IsNotFound(err)
	switch {
	case err == nil, isGone && step.Action == plan.Delete:
	case step.IsOptional && isNotAllowed(err):
		r.result.Warnings = append(r.result.Warnings, endpointsWarning(step.Key, err))
		return Outcome{Step: step, State: Unchanged}
	case inTerminatingNamespace(err):
		return Outcome{Step: step, State: NamespaceTerminating}
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err), isGone && step.Action == plan.Update:
		return Outcome{Step: step, State: Hidden, Err: err}
	default:
		return Outcome{Step: step, State: Failed, Err: err}
	}

	if stored == nil {
		return Outcome{Step: step, State: Applied}
	}
	if r.sliceVersions == nil {
		r.sliceVersions = map[types.NamespacedName]string{}
	}
	r.sliceVersions[step.Key] = stored.ResourceVersion
	if notKept := slicediff.NotKept(step, stored); len(notKept) > 0 {
		return Outcome{Step: step, State: NotKept, NotKept: notKept}
	}
	return Outcome{Step: step, State: Applied}
}

// recordSlice notes what an outcome means for the other slices of its Service. After a failure
// those that rely on it are skipped, and after a sign of a stale read all are.
func (r *runner) recordSlice(outcome *Outcome) {
	if outcome.State == Applied || outcome.State == Unchanged {
		return
	}
	key := outcome.Step.BackendsOf
	now := r.services[key]
	if !now.lacksBackends && now.existing != nil {
		r.unready = append(r.unready, unreadyService{Candidate: succession.Candidate{Key: key, Desired: now.existing}})
	}
	now.lacksBackends = true
	now.hasStaleSlices = now.hasStaleSlices || outcome.State == Hidden
	r.services[key] = now
}

// writeSlice hands the client copies, since clients decode into their arguments.
func (r *runner) writeSlice(ctx context.Context, step plan.Step) (*discoveryv1.EndpointSlice, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	client := r.client.EndpointsClient()
	body := step.Slice.DeepCopy()
	switch {
	case client == nil:
		return nil, missing("Endpoints client")
	case step.Action == plan.Create && body != nil:
		return client.CreateSlice(ctx, body)
	case step.Action == plan.Update && body != nil:
		if version, written := r.sliceVersions[step.Key]; written {
			body.ResourceVersion = version
		}
		return client.UpdateSlice(ctx, body)
	case step.Action == plan.Delete && step.Kind == plan.KindEndpointSlice:
		return nil, client.DeleteSlice(ctx, step.Key, *step.Preconditions.DeepCopy())
	case step.Action == plan.Delete && step.Kind == plan.KindEndpoints:
		return nil, client.DeleteEndpoints(ctx, step.Key, *step.Preconditions.DeepCopy())
	}
	return nil, errors.New("the step has an unknown action or kind, or lacks its Slice")
}
