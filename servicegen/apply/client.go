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

// StatusApplier is what an [Applier] must also be for plans with a status step.
type StatusApplier interface {
	// UpdateStatus is Update for the status subresource.
	UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
}

// Reader reads Services. What it returns is never edited, so it can come
// straight from a cache.
type Reader interface {
	// Get returns the server's NotFound error for a Service that does not exist.
	Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error)
	// List is called only to prune. An empty namespace means all of them.
	List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error)
}

// Client reads and writes.
type Client interface {
	Reader
	Applier
}

// Funcs makes a [Client] and [StatusApplier] from plain functions. Leave out those
// that you do not need: calling one of them gives errors.ErrUnsupported.
type Funcs struct {
	GetFunc          func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error)
	ListFunc         func(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error)
	CreateFunc       func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error)
	UpdateFunc       func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	UpdateStatusFunc func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	DeleteFunc       func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error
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

func missing(what string) error {
	return fmt.Errorf("%w: no %s was given", errors.ErrUnsupported, what)
}
