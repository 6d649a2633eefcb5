package servicetest

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
)

// The verbs of the writes that a [Server] gets as an [apply.EndpointsClient]. Its reads
// are recorded as [Get] and [List]. Of the faults, [FailBefore], [FailAfter] and
// [Cancel] apply to these writes.
const (
	CreateSlice     Verb = "create-slice"
	UpdateSlice     Verb = "update-slice"
	DeleteSlice     Verb = "delete-slice"
	DeleteEndpoints Verb = "delete-endpoints"
)

// EndpointsClient implements [apply.Client]. It returns the Server itself.
func (s *Server) EndpointsClient() apply.EndpointsClient { return s }

// GetSlice implements [apply.EndpointsClient].
func (s *Server) GetSlice(ctx context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	s.read(Request{Get, key})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.slices.get(key)
}

// ListSlices implements [apply.EndpointsClient].
func (s *Server) ListSlices(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	return s.ListSlicesUncached(ctx, namespace, selector)
}

// ListSlicesUncached implements [apply.EndpointsClient].
func (s *Server) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	s.read(Request{List, types.NamespacedName{Namespace: namespace}})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.slices.list(namespace, selector), nil
}

// CreateSlice implements [apply.EndpointsClient].
func (s *Server) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return s.putSlice(ctx, CreateSlice, slice, s.slices.create)
}

// UpdateSlice implements [apply.EndpointsClient].
func (s *Server) UpdateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return s.putSlice(ctx, UpdateSlice, slice, s.slices.update)
}

// DeleteSlice implements [apply.EndpointsClient].
func (s *Server) DeleteSlice(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	return s.spyOn(ctx, Request{DeleteSlice, key}, func() error { return s.slices.delete(key, preconditions) })
}

// GetEndpoints implements [apply.EndpointsClient].
func (s *Server) GetEndpoints(ctx context.Context, key types.NamespacedName) (*metav1.ObjectMeta, error) {
	s.read(Request{Get, key})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.slices.getEndpoints(key)
}

// DeleteEndpoints implements [apply.EndpointsClient].
func (s *Server) DeleteEndpoints(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return s.spyOn(ctx, Request{DeleteEndpoints, key}, func() error {
		return s.slices.deleteEndpoints(key, preconditions)
	})
}

// SeedSlices creates EndpointSlices. Like [Server.Seed] it takes stored ones too, and keeps their
// UID and timestamps. The Server runs no controllers, so seed the slices that a selector would
// have given a Service.
func (s *Server) SeedSlices(slices ...*discoveryv1.EndpointSlice) error {
	for i, slice := range slices {
		if err := s.slices.seed(slice); err != nil {
			return fmt.Errorf("seed EndpointSlice %d: %w", i, err)
		}
	}
	return nil
}

// SeedEndpoints stores the metadata of an Endpoints object, for a test that retires it.
func (s *Server) SeedEndpoints(meta metav1.ObjectMeta) { s.slices.seedEndpoints(meta.DeepCopy()) }

// Slices returns a copy of every EndpointSlice, sorted by namespace and name.
func (s *Server) Slices() []*discoveryv1.EndpointSlice {
	return s.slices.list(metav1.NamespaceAll, labels.Everything())
}

func (s *Server) putSlice(
	ctx context.Context, verb Verb, slice *discoveryv1.EndpointSlice,
	put func(*discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error),
) (*discoveryv1.EndpointSlice, error) {
	request := Request{Verb: verb}
	if slice != nil {
		request.Key = metaKey(&slice.ObjectMeta)
	}
	var stored *discoveryv1.EndpointSlice
	err := s.spyOn(ctx, request, func() (err error) {
		stored, err = put(slice)
		return err
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// spyOn counts a write that returns no Service, and lets a fault strike it.
func (s *Server) spyOn(ctx context.Context, request Request, send func() error) error {
	_, err := s.write(ctx, request, func() (*corev1.Service, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return nil, send()
	})
	return err
}
