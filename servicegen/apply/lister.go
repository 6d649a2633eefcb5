package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// serviceLister has the shape of client-go's ServiceNamespaceLister.
type serviceLister interface {
	Get(name string) (*corev1.Service, error)
	List(selector labels.Selector) ([]*corev1.Service, error)
}

// WithLister returns a client that reads from one of client-go's listers: pass it lister.Services.
// The few reads that must not be stale still go to the client's UncachedReader.
func WithLister[L serviceLister](client Funcs, lister func(namespace string) L) Funcs {
	if lister == nil {
		return client
	}
	client.GetFunc = func(_ context.Context, key types.NamespacedName) (*corev1.Service, error) {
		return lister(key.Namespace).Get(key.Name)
	}
	client.ListFunc = func(_ context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
		return lister(namespace).List(selector)
	}
	return client
}
