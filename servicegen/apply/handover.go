package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// awaitsBackend returns what the prune of old has to wait for, or "". That is a ready backend of
// each Service that may be its successor, if old has one. Without the right to list slices it is nothing.
func (r *runner) awaitsBackend(ctx context.Context, old *corev1.Service) (string, error) {
	for i := range r.result.Outcomes {
		next := r.result.Outcomes[i].existing
		if next == nil || !mayGetBackends(next) || !succession.MayReplace(next, old) || !mayServeSamePort(next, old) {
			continue
		}
		oldIsReady, err := r.hasReadyBackend(ctx, old)
		if err != nil || !oldIsReady {
			return "", ignoreNotAllowed(err)
		}
		nextIsReady, err := r.hasReadyBackend(ctx, next)
		if err != nil {
			return "", ignoreNotAllowed(err)
		}
		if !nextIsReady {
			return text.Printable(shape.Key(next).String()) + " has a ready backend", nil
		}
	}
	return "", nil
}

// mayServeSamePort is false if the Services have neither a port nor a target in common. A sibling
// that has no pods, such as a canary's, would otherwise keep every other Service from being pruned.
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

// hasReadyBackend asks the server once in a run for each Service.
func (r *runner) hasReadyBackend(ctx context.Context, svc *corev1.Service) (bool, error) {
	if isReady, known := r.readiness[shape.Key(svc)]; known {
		return isReady, nil
	}
	own, _, err := r.slicesOf(ctx, svc)
	if err != nil {
		return false, fmt.Errorf("list the EndpointSlices of Service %s: %w", shape.Key(svc), err)
	}
	if r.readiness == nil {
		r.readiness = map[types.NamespacedName]bool{}
	}
	isReady := !shape.IsExternalName(&svc.Spec) && slices.ContainsFunc(own, hasReadyEndpoint)
	r.readiness[shape.Key(svc)] = isReady
	return isReady, nil
}
