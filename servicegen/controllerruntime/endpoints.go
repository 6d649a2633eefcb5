package controllerruntime

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// ReconcileEndpoints is [apply.ReconcileEndpoints] for a stored Service that is someone else's.
// For one of your own, give its [apply.Member] the backends. It records the Events on the owner, and
// returns what your own Reconcile should. Bad input is a Warning and a [reconcile.TerminalError].
func (s *Services) ReconcileEndpoints(
	ctx context.Context, owner client.Object, svc *corev1.Service, backends []endpoints.Backend, opts endpoints.Options,
) (reconcile.Result, error) {
	opts.Manager = cmp.Or(opts.Manager, s.opts.Name)
	result, err := apply.ReconcileEndpoints(ctx, s.EndpointsClient(), svc, backends, opts)
	return s.Report(owner, result, err)
}

// EnqueueSliceOwners is [Services.EnqueueOwners] for a watch of EndpointSlices. A slice
// is controlled by its Service, so the builder's Owns would not lead to your object.
func (s *Services) EnqueueSliceOwners(ownerType client.Object) (handler.EventHandler, error) {
	ownersOf, err := s.requestsForOwners(ownerType)
	if err != nil {
		return nil, err
	}
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, slice client.Object) []reconcile.Request {
		key := types.NamespacedName{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
		if key.Name == "" {
			return nil
		}
		svc, err := reader{from: s.cache()}.Get(ctx, key)
		if err == nil {
			return ownersOf(ctx, svc)
		}
		if client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Could not get the Service of an EndpointSlice", "service", key)
		}
		return nil
	}), nil
}

// EndpointsClient returns the client that [Services.ReconcileEndpoints] uses. It lists
// slices from the cache, and always updates them, whatever [Options].Patch says.
func (s *Services) EndpointsClient() apply.EndpointsClient { return s.endpointsClientOver(s.cache()) }

func (s *Services) endpointsClientOver(cache cacheReader) apply.EndpointsClient {
	return sliceClient{client: s.client, cache: cache, index: s.slices, server: s.server()}
}

type sliceClient struct {
	client client.Client
	cache  client.Reader
	index  *sliceIndex
	// server also answers the get of an Endpoints object, which would otherwise start a watch of them all.
	server client.Reader
}

func (c sliceClient) GetSlice(ctx context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	slice := &discoveryv1.EndpointSlice{}
	return storedSlice(slice, c.server.Get(ctx, key, slice))
}

func (c sliceClient) ListSlices(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	slices, err := listSlices(ctx, c.cache, c.index.current(), namespace, selector)
	if err == nil {
		c.index.addOnce(ctx, namespace)
	}
	return slices, err
}

func (c sliceClient) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	return listSlices(ctx, c.server, "", namespace, selector)
}

func (c sliceClient) Uncached() apply.Reader { return reader{from: c.server} }

func listSlices(
	ctx context.Context,
	from client.Reader,
	index labelIndex,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	if selectsNothing(selector) {
		return nil, nil
	}
	var list discoveryv1.EndpointSliceList
	err := from.List(ctx, &list, &client.ListOptions{
		Namespace: namespace, LabelSelector: selector, FieldSelector: index.candidatesFor(selector),
	})
	if err != nil {
		return nil, err
	}
	slices := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		slices[i] = &list.Items[i]
	}
	return slices, nil
}

func (c sliceClient) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return storedSlice(slice, c.client.Create(ctx, slice))
}

func (c sliceClient) UpdateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return storedSlice(slice, c.client.Update(ctx, slice))
}

func (c sliceClient) DeleteSlice(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return c.client.Delete(ctx, slice, client.Preconditions(preconditions))
}

func (c sliceClient) GetEndpoints(ctx context.Context, key types.NamespacedName) (*metav1.ObjectMeta, error) {
	legacy := legacyEndpoints(key)
	if err := c.server.Get(ctx, key, legacy); err != nil {
		return nil, err
	}
	return &legacy.ObjectMeta, nil
}

func (c sliceClient) DeleteEndpoints(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return c.client.Delete(ctx, legacyEndpoints(key), client.Preconditions(preconditions), untracked{})
}

func legacyEndpoints(key types.NamespacedName) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"},
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
	}
}

func storedSlice(slice *discoveryv1.EndpointSlice, err error) (*discoveryv1.EndpointSlice, error) {
	if err != nil {
		return nil, err
	}
	return slice, nil
}
