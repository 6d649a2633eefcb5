package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/renames"
	"github.com/svckit/svckit/internal/shape"
)

// A bridge is a copy of a Service's slices that has a port under its new name too. It serves the
// port from the rename until the Service's own slices have followed. No one keeps its addresses
// right, so it goes in the same run, and a note on the Service covers a crash. The stored format
// is described in docs/formats.md.
const (
	bridgeAnnotation = policy.KeyPrefix + "bridge"
	bridgeNote       = "v1"

	// These two add up to the 30 seconds within which a bridge is gone.
	timeToFollow = 25 * time.Second
	timeToRemove = 5 * time.Second
	// timeToBuild is the part of timeToFollow that the copies may take.
	timeToBuild = 10 * time.Second
	bridgePoll  = 100 * time.Millisecond

	bridgeRights = "list, create and delete on endpointslices.discovery.k8s.io"
)

func hasBridgeNote(svc *corev1.Service) bool {
	return svc != nil && svc.Annotations[bridgeAnnotation] == bridgeNote
}

// update sends an update of a Service, over a bridge if it renames a port.
//
//  1. If the selector moves, remove a bridge that a crash has left.
//  2. If a dry run shows the rename, note the bridge and build it. If that is not allowed, warn and go on.
//  3. Send the update. The bridge goes once the Service's own slices have followed.
func (r *runner) update(ctx context.Context, live, body *corev1.Service) (*corev1.Service, error) {
	// 1. A left bridge.
	if hasBridgeNote(live) && !maps.Equal(live.Spec.Selector, body.Spec.Selector) {
		_ = r.deleteBridge(ctx, live) // Closing does not wait, and removeBridge reports what is left.
	}

	// 2. A new bridge.
	names, err := r.namesToBridge(ctx, live, body)
	if err != nil {
		return nil, err
	}
	var whyUnbridged error
	body = body.DeepCopy()
	if len(names) > 0 {
		noted, err := r.buildBridge(ctx, live, names)
		if noted != nil {
			live = noted
			body.ResourceVersion = noted.ResourceVersion
			body.Annotations = keys.Put(body.Annotations, bridgeAnnotation, bridgeNote)
		}
		if err != nil && mayPass(err) && !closes(live, body) {
			return nil, fmt.Errorf("bridge the change of a port's name: %w", err)
		}
		whyUnbridged = err
	}

	// 3. The update. Clients decode into their arguments.
	if bridge := r.bridgeOf(shape.Key(live)); bridge != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, bridge.ends)
		defer cancel()
	}
	stored, err := r.client.Update(ctx, live.DeepCopy(), body)
	if err == nil && whyUnbridged != nil {
		r.warnOfGap(live, whyUnbridged)
	}
	return stored, err
}

// namesToBridge returns the new name for each old one that needs a bridge, or the server's refusal
// of the update. The note of a bridge wakes the controller, so one for a rename that a webhook
// refuses or undoes would be built again without end.
func (r *runner) namesToBridge(ctx context.Context, live, body *corev1.Service) (map[string]string, error) {
	names := renames.Of(&live.Spec, &body.Spec).Bridgeable
	// Slices that are neither Kubernetes' nor ours may never follow.
	if len(names) == 0 || !shape.SelectsPods(&live.Spec) && notedManager(live) == "" {
		return nil, nil
	}
	if r.client.EndpointsClient() == nil {
		return names, nil // No bridge will be built, and the warning says why.
	}
	tried := body.DeepCopy()
	switch err := r.client.DryRunUpdate(ctx, live.DeepCopy(), tried); {
	case err == nil:
		return renames.Of(&live.Spec, &tried.Spec).Bridgeable, nil
	case isClientError(err):
		return nil, err
	}
	return names, nil // The client has no dry run, or its answer was lost.
}

// mayPass reports whether another pass could succeed where this error was met.
func mayPass(err error) bool {
	isRefusal := errors.Is(err, errors.ErrUnsupported) || isClientError(err)
	return !isRefusal || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err)
}

// closes reports whether the update shuts out a client or takes a port away.
func closes(live, body *corev1.Service) bool {
	kept := shape.PortsByID(body.Spec.Ports)
	isDropped := func(port corev1.ServicePort) bool { return kept[shape.IDOf(&port)] == nil }
	return cloud.IsLessOpen(body, live) || slices.ContainsFunc(live.Spec.Ports, isDropped)
}

func (r *runner) warnOfGap(svc *corev1.Service, cause error) {
	r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(
		"Service %s drops connections for a moment as a port changes its name: "+
			"a change without a gap needs %s (%v)", shape.Key(svc), bridgeRights, cause))
}

// buildBridge returns the Service as stored with the note, or nil if it did not get that far.
func (r *runner) buildBridge(
	ctx context.Context,
	live *corev1.Service,
	names map[string]string,
) (*corev1.Service, error) {
	own, _, err := r.slicesOf(ctx, live)
	if !shape.SelectsPods(&live.Spec) {
		// A mirror puts the new name in its slices beforehand.
		served := servedNames(own)
		maps.DeleteFunc(names, func(_, name string) bool { return served.Has(name) })
	}
	copies := bridgeSlices(live, own, names)
	if err != nil || len(copies) == 0 {
		return nil, err
	}

	// A bridge that we may create and not delete would stay for good, so try a delete first.
	client := r.client.EndpointsClient()
	err = client.DeleteSlice(ctx, sliceKey(copies[0]), metav1.Preconditions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	// The note is written even if live has it, since the write proves that live is current.
	noted := live.DeepCopy()
	noted.Annotations = keys.Put(noted.Annotations, bridgeAnnotation, bridgeNote)
	noted, err = r.client.Update(ctx, live.DeepCopy(), noted)
	if err != nil {
		return nil, err
	}
	r.watchBridge(ctx, noted)
	ctx, cancel := context.WithTimeout(ctx, timeToBuild)
	defer cancel()
	if hasBridgeNote(live) {
		if err := r.deleteBridge(ctx, live); err != nil {
			return noted, err
		}
	}
	for i, slice := range copies {
		if _, err := client.CreateSlice(ctx, slice); err != nil {
			if i > 0 {
				break // Some of the backends will do for a moment.
			}
			return noted, err
		}
	}
	return noted, nil
}

func (r *runner) deleteBridge(ctx context.Context, svc *corev1.Service) error {
	_, bridge, err := r.slicesOf(ctx, svc)
	errs := []error{err}
	for _, slice := range bridge {
		err := r.client.EndpointsClient().DeleteSlice(ctx, sliceKey(slice), metav1.Preconditions{UID: &slice.UID})
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// slicesOf asks the server for the Service's own slices, whoever manages them, and for its bridge.
func (r *runner) slicesOf(
	ctx context.Context,
	svc *corev1.Service,
) (own, bridge []*discoveryv1.EndpointSlice, err error) {
	client := r.client.EndpointsClient()
	if client == nil {
		return nil, nil, missing("Endpoints client")
	}
	listed, err := client.ListSlicesUncached(ctx, svc.Namespace, shape.SliceSelector(svc.Name))
	if err != nil {
		return nil, nil, err
	}
	for _, slice := range listed {
		if managerOf(slice) == policy.BridgeManager {
			bridge = append(bridge, slice)
		} else if slice.DeletionTimestamp == nil {
			own = append(own, slice)
		}
	}
	return own, bridge, nil
}
