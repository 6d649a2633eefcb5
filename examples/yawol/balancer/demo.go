package balancer

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Demo follows the LoadBalancer of shop/web from its start to its end.
func Demo(ctx context.Context, out io.Writer, client apply.Client) error {
	key := types.NamespacedName{Namespace: "shop", Name: "web"}
	svc, err := client.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Finalizers: []string{Finalizer}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 443}}},
	})
	if err != nil {
		return err
	}
	reference, err := translate.FormatReference(key)
	if err != nil {
		return err
	}
	syncing := func(lb LoadBalancer) func() error {
		lb.Annotations = map[string]string{ServiceAnnotation: reference}
		return func() error {
			printEvent := func(_ *corev1.Service, event plan.Event) {
				fmt.Fprintln(out, "  event:", event.Type, event.Reason+":", event.Message)
			}
			return SyncStatus(ctx, client, &lb, printEvent)
		}
	}

	for _, stage := range []struct {
		title string
		run   func() error
	}{
		{"It has an address but no ready replica", syncing(LoadBalancer{ExternalIP: "192.0.2.7", Replicas: 1})},
		{"A replica is ready", syncing(LoadBalancer{ExternalIP: "192.0.2.7", Replicas: 1, ReadyReplicas: 1})},
		{"Nothing has changed", syncing(LoadBalancer{ExternalIP: "192.0.2.7", Replicas: 1, ReadyReplicas: 1})},
		{"It wants no replica, and has a new address", syncing(LoadBalancer{ExternalIP: "192.0.2.8"})},
		{"It has gone", func() error { return Release(ctx, client, svc) }},
	} {
		fmt.Fprintln(out, stage.title)
		if err := stage.run(); err != nil {
			return err
		}
		svc, err = client.Get(ctx, key)
		if err != nil {
			return err
		}
		var addresses []string
		for _, ingress := range svc.Status.LoadBalancer.Ingress {
			addresses = append(addresses, ingress.IP)
		}
		fmt.Fprintln(out, "  addresses:", addresses, "finalizers:", svc.Finalizers)
	}
	return nil
}
