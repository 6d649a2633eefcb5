package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// ReconcileEndpoints makes the EndpointSlices of a Service that is someone else's list the
// backends. For a Service of your own, give its [Member] the backends instead. It is
// [PlanEndpoints] and [Run].
//
// A backend that cannot be used is no error, unless all are such: look at the result's
// SkippedBackends, or record its Events. With no backends it removes all the manager's slices,
// so never call it after an error in finding them. With a nil Service it waits.
func ReconcileEndpoints(
	ctx context.Context, client EndpointsClient, svc *corev1.Service, backends []endpoints.Backend, opts endpoints.Options,
) (Result, error) {
	p, err := PlanEndpoints(ctx, client, svc, backends, opts)
	if err != nil {
		return Result{}, err
	}
	return Run(ctx, Funcs{Endpoints: client}, p)
}

// PlanEndpoints is the half of [ReconcileEndpoints] that only reads. Use it for a dry run.
//
// If the cache shows nothing to do, that is all. Otherwise it reads the Service and its slices
// from the server, and plans again. It also does that if there are no backends, since a cache
// that shows no slice may be hiding them.
func PlanEndpoints(
	ctx context.Context, client EndpointsClient, svc *corev1.Service, backends []endpoints.Backend, opts endpoints.Options,
) (plan.Plan, error) {
	if svc == nil {
		return waitForService(types.NamespacedName{}, policy.FinalizerPoll, "there is no Service to give them to yet"), nil
	}
	errs := append(endpoints.Validate(svc, backends, opts), policy.ValidateStored(svc)...)
	if len(errs) > 0 {
		return plan.Plan{}, rules.AsError(errs)
	}
	if client == nil {
		return plan.Plan{}, missing("EndpointsClient")
	}
	wanted := publication{client: client, backends: backends, opts: opts}
	if len(backends) > 0 {
		p, err := wanted.planFromCache(ctx, svc)
		if err != nil || p.Writes() == 0 {
			return p, err
		}
	}

	server := client.Uncached()
	if server == nil {
		return wanted.planFromServer(ctx, svc, false)
	}
	current, err := getOrNil(ctx, server, shape.Key(svc))
	if err != nil {
		return plan.Plan{}, err
	}
	if current != nil && current.UID != svc.UID {
		return waitForService(shape.Key(svc), policy.NextPass, "the Service has been replaced since it was read"), nil
	}
	// The caller's copy may have other ports or IP families than the Service has by now.
	return wanted.planFromServer(ctx, cmp.Or(current, svc), current != nil)
}

func waitForService(key types.NamespacedName, wait time.Duration, reason string) plan.Plan {
	step := plan.Step{Action: plan.Wait, Kind: plan.KindEndpointSlice, Key: key, Wait: wait, Reason: reason}
	return plan.Plan{Steps: []plan.Step{step}}
}

// publication is the backends that one manager wants a Service to have.
type publication struct {
	client   EndpointsClient
	backends []endpoints.Backend
	opts     endpoints.Options
}

// planFromCache returns a plan that is good only for seeing whether there is anything to do.
func (w publication) planFromCache(ctx context.Context, svc *corev1.Service) (plan.Plan, error) {
	live, err := w.read(ctx, svc, false)
	if err != nil {
		return plan.Plan{}, err
	}
	live.ServiceIsCurrent = true
	return w.compute(svc, live)
}

// planFromServer returns a plan that can be run. isCurrent says that svc has the UID that the
// server has for its name.
func (w publication) planFromServer(ctx context.Context, svc *corev1.Service, isCurrent bool) (plan.Plan, error) {
	live, err := w.read(ctx, svc, true)
	if err != nil {
		return plan.Plan{}, err
	}
	live.ServiceIsCurrent = isCurrent
	// A slice that has lost its label is not in the list, and yet holds its name.
	// Plan again until every name that is to be created is free.
	asked := sets.New[types.NamespacedName]()
	for {
		p, err := w.compute(svc, live)
		if err != nil {
			return plan.Plan{}, err
		}
		holders, err := nameHolders(ctx, w.client, p, asked)
		if err != nil {
			return plan.Plan{}, err
		}
		if len(holders) == 0 {
			return p, nil
		}
		live.Slices = slices.Concat(live.Slices, holders)
	}
}

// liveSlices is what was read for a publication, with a warning for what could not be.
type liveSlices struct {
	endpoints.Live
	warnings []string
}

func (w publication) compute(svc *corev1.Service, live liveSlices) (plan.Plan, error) {
	p, err := endpoints.Compute(svc, w.backends, live.Live, w.opts)
	p.Warnings = append(p.Warnings, live.warnings...)
	return p, err
}

type sliceLister func(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error)

func (w publication) read(ctx context.Context, svc *corev1.Service, isFromServer bool) (liveSlices, error) {
	list := w.client.ListSlices
	if isFromServer {
		list = w.client.ListSlicesUncached
	}
	listed, err := list(ctx, svc.Namespace, shape.SliceSelector(svc.Name))
	if err != nil {
		return liveSlices{}, fmt.Errorf("list the EndpointSlices of Service %s: %w", shape.Key(svc), err)
	}
	live := liveSlices{Live: endpoints.Live{Slices: listed}}
	mayRetire := len(w.backends) > 0 && showsFormerPods(svc, listed)
	if w.opts.RetireLeftovers {
		// No cache has the Endpoints object, so a pass at rest asks for it only if a slice shows it.
		mayRetire = len(svc.Spec.Selector) == 0 && (isFromServer || hasKubernetesSlice(listed))
	}
	if !mayRetire {
		return live, nil
	}
	legacy, err := w.client.GetEndpoints(ctx, shape.Key(svc))
	switch {
	case err == nil:
		live.Endpoints = legacy
	case !w.opts.RetireLeftovers && isNotAllowed(err):
		live.warnings = []string{endpointsWarning(shape.Key(svc), err)}
	case !apierrors.IsNotFound(err):
		return liveSlices{}, fmt.Errorf("get Endpoints %s: %w", shape.Key(svc), err)
	}
	return live, nil
}

// nameHolders returns the slices that have a name which the plan would create. It
// adds each name to asked, and never asks twice.
func nameHolders(
	ctx context.Context, client EndpointsClient, p plan.Plan, asked sets.Set[types.NamespacedName],
) ([]*discoveryv1.EndpointSlice, error) {
	var holders []*discoveryv1.EndpointSlice
	for _, step := range p.Steps {
		if step.Action != plan.Create || asked.Has(step.Key) {
			continue
		}
		asked.Insert(step.Key)
		holder, err := client.GetSlice(ctx, step.Key)
		switch {
		case err == nil:
			holders = append(holders, holder)
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("get EndpointSlice %s: %w", step.Key, err)
		}
	}
	return holders, nil
}
