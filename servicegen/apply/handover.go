package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/succession"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// One way to the backends goes only once the one that replaces it has a ready backend.

// isNotAllowed reports whether a request failed for lack of a right, or of a client for it.
func isNotAllowed(err error) bool {
	return apierrors.IsForbidden(err) || errors.Is(err, errors.ErrUnsupported)
}

// showsFormerPods reports whether a Service without a selector has a slice that Kubernetes left
// behind: one of its own, or one that it mirrors from the Endpoints object of those pods.
func showsFormerPods(svc *corev1.Service, all []*discoveryv1.EndpointSlice) bool {
	isPod := func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.Kind == "Pod" }
	return len(svc.Spec.Selector) == 0 && slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
		manager := managerOf(slice)
		return manager == policy.SliceController ||
			manager == policy.MirroringController && slices.ContainsFunc(slice.Endpoints, isPod)
	})
}

// hasKubernetesSlice reports whether one of the slices is of a kind that goes with an Endpoints object.
func hasKubernetesSlice(all []*discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
		return managerOf(slice) == policy.SliceController || managerOf(slice) == policy.MirroringController
	})
}

func endpointsWarning(key types.NamespacedName, cause error) string {
	return fmt.Sprintf("Endpoints %s may keep sending traffic to pods that are gone: "+
		"retiring it needs get and delete on endpoints (%v)", key, cause)
}

// awaitPods returns a wait if a Service that has gone from our backends to a selector still
// needs the manager's slices, because no ready pod serves one of their ports.
func awaitPods(ctx context.Context, list sliceLister, svc *corev1.Service, manager string) ([]plan.Step, error) {
	all, err := list(ctx, svc.Namespace, shape.SliceSelector(svc.Name))
	if err != nil {
		return nil, fmt.Errorf("list the EndpointSlices of Service %s: %w", shape.Key(svc), err)
	}
	needed := servedNames(managedBy(manager, all)).Intersection(portNames(svc))
	if servedNames(managedBy(policy.SliceController, all)).IsSuperset(needed) {
		return nil, nil
	}
	return []plan.Step{{
		Action: plan.Wait, Kind: plan.KindEndpointSlice, Key: shape.Key(svc), Wait: policy.RolloutPoll,
		Reason: "keeps its backends until a ready pod serves each of their ports",
	}}, nil
}

// timeToGetPods is how long a Service with no backend at all counts as a successor, outside a
// rollout. It is the time that a Deployment has by default to make progress.
const timeToGetPods = 10 * time.Minute

// awaitsBackend returns what a prune has to wait for, or "". That is a ready backend of each Service
// that may be its successor, if it has one itself. Without the right to list slices it is nothing.
func (r *runner) awaitsBackend(ctx context.Context, prune plan.Step) (string, error) {
	old := prune.AsExposed
	for i := range r.result.Outcomes {
		next := r.result.Outcomes[i].existing
		if next == nil || !mayGetBackends(next) || !succession.MayReplace(next, old) || !mayServeSamePort(next, old) {
			continue
		}
		ofOld, err := r.readinessOf(ctx, old)
		if err != nil || ofOld != hasReadyBackend {
			return "", ignoreNotAllowed(err)
		}
		ofNext, err := r.readinessOf(ctx, next)
		if err != nil {
			return "", ignoreNotAllowed(err)
		}
		if ofNext == hasOnlyUnready || ofNext == hasNoBackend && (prune.IsInRollout || !isIdleSibling(next, old)) {
			return text.Printable(shape.Key(next).String()) + " has a ready backend", nil
		}
	}
	return "", nil
}

// isIdleSibling reports whether a Service without backends is more likely one that has no pods on
// purpose, such as a canary's, than the successor of old. Nothing but its age tells them apart.
func isIdleSibling(svc, old *corev1.Service) bool {
	// With the selector of old or a wider one, it lacks only its slices.
	selectsSamePods := shape.SelectsPods(&svc.Spec) &&
		labels.ValidatedSetSelector(svc.Spec.Selector).Matches(labels.Set(old.Spec.Selector))
	age := time.Since(svc.CreationTimestamp.Time) //nolint:forbidigo // The wait is bounded by the clock.
	return !selectsSamePods && age > timeToGetPods
}

// mayServeSamePort is false if the Services have neither a port nor a target in common.
func mayServeSamePort(next, old *corev1.Service) bool {
	ports, targets := sets.New[shape.PortID](), sets.New[intstr.IntOrString]()
	spellings := sets.New[intstr.Type]()
	for i := range old.Spec.Ports {
		port := &old.Spec.Ports[i]
		ports.Insert(shape.IDOf(port))
		targets.Insert(shape.TargetPort(port))
		spellings.Insert(port.TargetPort.Type)
	}
	isShared := func(port corev1.ServicePort) bool {
		// A name may stand for any number.
		isSpeltOtherwise := len(spellings) > 1 || !spellings.Has(port.TargetPort.Type)
		return ports.Has(shape.IDOf(&port)) || targets.Has(shape.TargetPort(&port)) || isSpeltOtherwise
	}
	return len(old.Spec.Ports) == 0 || len(next.Spec.Ports) == 0 || slices.ContainsFunc(next.Spec.Ports, isShared)
}

func ignoreNotAllowed(err error) error {
	if isNotAllowed(err) {
		return nil
	}
	return err
}

// mayGetBackends is false for a Service whose slices are someone else's, and may never come.
func mayGetBackends(svc *corev1.Service) bool {
	return shape.SelectsPods(&svc.Spec) || notedManager(svc) != ""
}

// readiness is what a Service's slices show of its backends.
type readiness int

const (
	hasNoBackend readiness = iota
	hasOnlyUnready
	hasReadyBackend
)

// readinessOf asks the server once in a run for each Service.
func (r *runner) readinessOf(ctx context.Context, svc *corev1.Service) (readiness, error) {
	if found, isKnown := r.readiness[shape.Key(svc)]; isKnown {
		return found, nil
	}
	own, _, err := r.slicesOf(ctx, svc)
	if err != nil {
		return hasNoBackend, fmt.Errorf("list the EndpointSlices of Service %s: %w", shape.Key(svc), err)
	}
	found := hasNoBackend
	switch {
	case shape.IsExternalName(&svc.Spec):
	case slices.ContainsFunc(own, hasReadyEndpoint):
		found = hasReadyBackend
	case slices.ContainsFunc(own, func(slice *discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 }):
		found = hasOnlyUnready
	}
	if r.readiness == nil {
		r.readiness = map[types.NamespacedName]readiness{}
	}
	r.readiness[shape.Key(svc)] = found
	return found, nil
}
