package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Applier writes Services. Its methods return the server's errors, wrapped or
// not, and may edit their arguments.
type Applier interface {
	// Create returns the Service as stored.
	Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error)
	// Update either sends merged, which has live's UID and resourceVersion, or
	// the [MergePatch] of the two. It returns the Service as stored.
	Update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	// Delete must pass the preconditions on. It is called only to prune or recreate.
	Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error
}

// Reader reads Services. What it returns is never edited, so it can come
// straight from a cache.
type Reader interface {
	// Get returns the server's NotFound error for a Service that does not exist.
	Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error)
	// List is called only to prune. An empty namespace means all of them.
	List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error)
}

// Client has every ability that a pass may need, so a type that embeds one loses none.
//
// A method for something that the client cannot do returns [errors.ErrUnsupported]. The write
// that needs it is then not sent, and fails with that error. [Funcs] makes a Client from only
// the functions that you need.
type Client interface {
	Reader
	Applier

	// UpdateStatus is Update for the status subresource.
	UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)

	// DryRunCreate and DryRunUpdate send a write with dryRun=All, and return the server's error
	// as it is. They must store nothing, and leave in their last argument what the server would
	// store. No Service is deleted or moved for a write that has not been tried.
	DryRunCreate(ctx context.Context, svc *corev1.Service) error
	DryRunUpdate(ctx context.Context, live, merged *corev1.Service) error

	// Uncached returns a Reader that asks the server, or nil if there is none. It is used before
	// a delete, a takeover or a write of slices, and after a write whose answer leaves it in doubt.
	Uncached() Reader

	// ConfirmOwner asks the server, and no cache, whether the owner exists with the reference's UID
	// and is not being deleted. It is called along with Uncached. A client that cannot do this is
	// given what does not depend on the owner's UID: an orphaned Service then stays orphaned.
	ConfirmOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error)

	// EndpointsClient returns the client for slices, or nil if there is none. It is called for
	// a Service that has backends or had them, for a rename of a port, and before a prune.
	EndpointsClient() EndpointsClient
}

// asClient returns an Applier as a Client, which can do nothing else unless it is one already.
func asClient(applier Applier) Client {
	if client, ok := applier.(Client); ok {
		return client
	}
	if applier == nil {
		return Funcs{}
	}
	return Funcs{CreateFunc: applier.Create, UpdateFunc: applier.Update, DeleteFunc: applier.Delete}
}

// serverOf returns the Reader that asks the server, or an error that says what it is needed for.
func serverOf(client Client) (Reader, error) {
	if server := client.Uncached(); server != nil {
		return server, nil
	}
	return nil, fmt.Errorf("a cache must not decide a delete, a takeover or a change of backends: %w",
		missing("UncachedReader"))
}

// getOrNil returns nil for a Service that does not exist.
func getOrNil(ctx context.Context, reader Reader, key types.NamespacedName) (*corev1.Service, error) {
	svc, err := reader.Get(ctx, key)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("get Service %s: %w", key, err)
	}
	return svc, nil
}

// controllerKey is the key of the controller's name in a context. An Applier has no argument
// for it, and the clients of this package send it as the field manager.
type controllerKey struct{}

func fieldManagerIn(ctx context.Context) string {
	name, _ := ctx.Value(controllerKey{}).(string)
	return name
}
