package apply

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Funcs makes a [Client] from plain functions. Leave out the functions that you do not need:
// calling one of them gives [errors.ErrUnsupported].
//
// The dry runs are needed for a recreate, and to move a node port or address to another Service.
// Without ConfirmOwnerFunc, which is a get of your own kind, an orphaned Service does not get its
// reference back, and what an earlier owner of the same name left is not pruned. Both are then reported
// in Events.
type Funcs struct {
	GetFunc          func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error)
	ListFunc         func(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error)
	CreateFunc       func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error)
	UpdateFunc       func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	UpdateStatusFunc func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	DeleteFunc       func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error
	DryRunCreateFunc func(ctx context.Context, svc *corev1.Service) error
	DryRunUpdateFunc func(ctx context.Context, live, merged *corev1.Service) error
	ConfirmOwnerFunc func(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error)
	// UncachedReader asks the server, where GetFunc and ListFunc may ask a cache. A prune, a recreate,
	// a takeover, a write of slices and [Teardown] need it.
	UncachedReader Reader
	// Endpoints reads and writes slices. With client-go, set it to the result of [ClientGoEndpoints].
	Endpoints EndpointsClient
}

// Get calls GetFunc.
func (f Funcs) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	if f.GetFunc == nil {
		return nil, missing("GetFunc")
	}
	return f.GetFunc(ctx, key)
}

// List calls ListFunc.
func (f Funcs) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	if f.ListFunc == nil {
		return nil, missing("ListFunc")
	}
	return f.ListFunc(ctx, namespace, selector)
}

// Create calls CreateFunc.
func (f Funcs) Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	if f.CreateFunc == nil {
		return nil, missing("CreateFunc")
	}
	return f.CreateFunc(ctx, svc)
}

// Update calls UpdateFunc.
func (f Funcs) Update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	if f.UpdateFunc == nil {
		return nil, missing("UpdateFunc")
	}
	return f.UpdateFunc(ctx, live, merged)
}

// UpdateStatus calls UpdateStatusFunc.
func (f Funcs) UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	if f.UpdateStatusFunc == nil {
		return nil, missing("UpdateStatusFunc")
	}
	return f.UpdateStatusFunc(ctx, live, merged)
}

// Delete calls DeleteFunc.
func (f Funcs) Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	if f.DeleteFunc == nil {
		return missing("DeleteFunc")
	}
	return f.DeleteFunc(ctx, key, preconditions)
}

// DryRunCreate calls DryRunCreateFunc.
func (f Funcs) DryRunCreate(ctx context.Context, svc *corev1.Service) error {
	if f.DryRunCreateFunc == nil {
		return missing("DryRunCreateFunc")
	}
	return f.DryRunCreateFunc(ctx, svc)
}

// DryRunUpdate calls DryRunUpdateFunc.
func (f Funcs) DryRunUpdate(ctx context.Context, live, merged *corev1.Service) error {
	if f.DryRunUpdateFunc == nil {
		return missing("DryRunUpdateFunc")
	}
	return f.DryRunUpdateFunc(ctx, live, merged)
}

// ConfirmOwner calls ConfirmOwnerFunc.
func (f Funcs) ConfirmOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
	if f.ConfirmOwnerFunc == nil {
		return false, missing("ConfirmOwnerFunc")
	}
	return f.ConfirmOwnerFunc(ctx, namespace, ref)
}

// Uncached returns UncachedReader.
func (f Funcs) Uncached() Reader { return f.UncachedReader }

// EndpointsClient returns Endpoints.
func (f Funcs) EndpointsClient() EndpointsClient { return f.Endpoints }

func missing(what string) error {
	return fmt.Errorf("%w: no %s was given", errors.ErrUnsupported, what)
}
