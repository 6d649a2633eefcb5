package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// EndpointsClient reads and writes EndpointSlices. Its methods return the server's
// errors, wrapped or not. What it reads is never edited. What it is given to write, it may edit.
type EndpointsClient interface {
	// ListSlices may read from a cache. That decides only that nothing is to be done.
	ListSlices(ctx context.Context, namespace string, selector labels.Selector) ([]*discoveryv1.EndpointSlice, error)
	// ListSlicesUncached asks the server. Every write is planned from its answer.
	ListSlicesUncached(
		ctx context.Context,
		namespace string,
		selector labels.Selector,
	) ([]*discoveryv1.EndpointSlice, error)
	// GetSlice asks the server for a name that is about to be created.
	GetSlice(ctx context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error)
	// Uncached is as in [Client]. Without it [ReconcileEndpoints] cannot tell whether its Service
	// is the current one, and so never changes which Service a slice belongs to.
	Uncached() Reader
	// CreateSlice and UpdateSlice return the slice as stored. An update must be sent
	// with its resourceVersion, even if it changes nothing.
	CreateSlice(ctx context.Context, slice *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error)
	UpdateSlice(ctx context.Context, slice *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error)
	// DeleteSlice must pass the preconditions on.
	DeleteSlice(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error

	// GetEndpoints and DeleteEndpoints are for the older Endpoints object. They are
	// called only to retire leftovers.
	GetEndpoints(ctx context.Context, key types.NamespacedName) (*metav1.ObjectMeta, error)
	DeleteEndpoints(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error
}

// typedSliceClient is the part of client-go's EndpointSliceInterface that [ClientGoEndpoints] uses.
type typedSliceClient interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*discoveryv1.EndpointSlice, error)
	List(ctx context.Context, opts metav1.ListOptions) (*discoveryv1.EndpointSliceList, error)
	Create(
		ctx context.Context,
		slice *discoveryv1.EndpointSlice,
		opts metav1.CreateOptions,
	) (*discoveryv1.EndpointSlice, error)
	Update(
		ctx context.Context,
		slice *discoveryv1.EndpointSlice,
		opts metav1.UpdateOptions,
	) (*discoveryv1.EndpointSlice, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// typedLeftoversClient is the part of client-go's EndpointsInterface that [WithLeftovers] uses.
type typedLeftoversClient interface {
	// Get reads the deprecated type only to retire it.
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*corev1.Endpoints, error) //nolint:staticcheck
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// ClientGoEndpoints adapts client-go: pass it clientset.DiscoveryV1().EndpointSlices.
// It reads from the server. To read from a lister, embed the result in a type of your
// own that has a ListSlices method. To retire leftovers, add [WithLeftovers].
func ClientGoEndpoints[C typedSliceClient](slices func(namespace string) C) EndpointsClient {
	if slices == nil {
		return nil
	}
	return clientGoSlices[C](slices)
}

type clientGoSlices[C typedSliceClient] func(namespace string) C

func (c clientGoSlices[C]) GetSlice(ctx context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	return c(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
}

func (clientGoSlices[C]) Uncached() Reader { return nil }

func (c clientGoSlices[C]) ListSlices(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	return c.ListSlicesUncached(ctx, namespace, selector)
}

func (c clientGoSlices[C]) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	if selectsNothing(selector) {
		return nil, nil
	}
	list, err := c(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	items := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		items[i] = &list.Items[i]
	}
	return items, nil
}

func (c clientGoSlices[C]) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return c(slice.Namespace).Create(ctx, slice, metav1.CreateOptions{FieldManager: fieldManagerIn(ctx)})
}

func (c clientGoSlices[C]) UpdateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	return c(slice.Namespace).Update(ctx, slice, metav1.UpdateOptions{FieldManager: fieldManagerIn(ctx)})
}

func (c clientGoSlices[C]) DeleteSlice(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return c(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &preconditions})
}

const leftoversClient = "client for Endpoints (see apply.WithLeftovers)"

func (clientGoSlices[C]) GetEndpoints(context.Context, types.NamespacedName) (*metav1.ObjectMeta, error) {
	return nil, missing(leftoversClient)
}

func (clientGoSlices[C]) DeleteEndpoints(context.Context, types.NamespacedName, metav1.Preconditions) error {
	return missing(leftoversClient)
}

// WithLeftovers returns a client that can also retire a Service's Endpoints object.
// Pass it the result of [ClientGoEndpoints] and clientset.CoreV1().Endpoints.
func WithLeftovers[C typedLeftoversClient](client EndpointsClient, legacy func(namespace string) C) EndpointsClient {
	if client == nil || legacy == nil {
		return client
	}
	return clientGoLeftovers[C]{EndpointsClient: client, legacy: legacy}
}

type clientGoLeftovers[C typedLeftoversClient] struct {
	EndpointsClient
	legacy func(namespace string) C
}

func (c clientGoLeftovers[C]) GetEndpoints(ctx context.Context, key types.NamespacedName) (*metav1.ObjectMeta, error) {
	found, err := c.legacy(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &found.ObjectMeta, nil
}

func (c clientGoLeftovers[C]) DeleteEndpoints(
	ctx context.Context,
	key types.NamespacedName,
	preconditions metav1.Preconditions,
) error {
	return c.legacy(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &preconditions})
}
