package servicetest

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
)

// spiedSlices serves a Server's slices, and tells its Spy of each request.
type spiedSlices struct {
	spy   *Spy
	store *sliceStore
}

func (s spiedSlices) Uncached() apply.Reader { return s.spy.Uncached() }

func (s spiedSlices) GetSlice(ctx context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	s.spy.read(Request{Get, key})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.store.get(key)
}

func (s spiedSlices) ListSlices(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	return s.ListSlicesUncached(ctx, namespace, selector)
}

func (s spiedSlices) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	s.spy.read(Request{List, types.NamespacedName{Namespace: namespace}})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.store.list(namespace, selector), nil
}

func (s spiedSlices) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return s.putSlice(ctx, CreateSlice, slice, s.store.create)
}

func (s spiedSlices) UpdateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return s.putSlice(ctx, UpdateSlice, slice, s.store.update)
}

func (s spiedSlices) DeleteSlice(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return s.spyOn(ctx, Request{DeleteSlice, key}, func() error { return s.store.delete(key, preconditions) })
}

func (s spiedSlices) GetEndpoints(ctx context.Context, key types.NamespacedName) (*metav1.ObjectMeta, error) {
	s.spy.read(Request{Get, key})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.store.getEndpoints(key)
}

func (s spiedSlices) DeleteEndpoints(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return s.spyOn(ctx, Request{DeleteEndpoints, key}, func() error {
		return s.store.deleteEndpoints(key, preconditions)
	})
}

func (s spiedSlices) putSlice(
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
func (s spiedSlices) spyOn(ctx context.Context, request Request, send func() error) error {
	_, err := s.spy.write(ctx, request, func() (*corev1.Service, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return nil, send()
	})
	return err
}
