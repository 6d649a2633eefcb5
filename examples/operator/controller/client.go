package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/servicegen/apply"
)

// Services makes svckit's Reader and Applier of controller-runtime's client. Copy it.
func Services(c client.Client) apply.Funcs {
	return apply.Funcs{
		GetFunc: func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
			svc := &corev1.Service{}
			return svc, c.Get(ctx, key, svc)
		},
		ListFunc: func(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
			var list corev1.ServiceList
			err := c.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
			services := make([]*corev1.Service, len(list.Items))
			for i := range list.Items {
				services[i] = &list.Items[i]
			}
			return services, err
		},
		CreateFunc: func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
			return svc, c.Create(ctx, svc)
		},
		UpdateFunc: func(ctx context.Context, _, merged *corev1.Service) (*corev1.Service, error) {
			return merged, c.Update(ctx, merged)
		},
		UpdateStatusFunc: func(ctx context.Context, _, merged *corev1.Service) (*corev1.Service, error) {
			return merged, c.Status().Update(ctx, merged)
		},
		DeleteFunc: func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
			svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
			return c.Delete(ctx, svc, client.Preconditions(preconditions))
		},
	}
}
