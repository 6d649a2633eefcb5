package syncer

import (
	"context"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate/vcluster"
)

// Demo syncs the virtual Service shop/web into the host namespace "tenant". The
// virtual cluster's Service range must include the host's.
func Demo(ctx context.Context, out io.Writer, virtual, host apply.Client) error {
	scheme, err := vcluster.New(vcluster.Config{Name: "vc", HostNamespace: "tenant"})
	if err != nil {
		return err
	}
	s := &Syncer{Virtual: virtual, Host: host, Scheme: scheme, Record: func(key types.NamespacedName, event plan.Event) {
		fmt.Fprintln(out, "  event on", key, event.Type, event.Reason+":", event.Message)
	}}
	key := types.NamespacedName{Namespace: "shop", Name: "web"}
	hostKey := types.NamespacedName{Namespace: "tenant", Name: "web-x-shop-x-vc"}
	create := func(client apply.Client, key types.NamespacedName) error {
		_, err := client.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
		})
		return err
	}

	for _, stage := range []struct {
		title string
		act   func() error
	}{
		{"A virtual Service is created", func() error { return create(virtual, key) }},
		{"The tenant changes its port, and the host adds an annotation", func() error {
			return errors.Join(
				edit(ctx, virtual, key, func(svc *corev1.Service) { svc.Spec.Ports[0].Port = 8080 }),
				edit(ctx, host, hostKey, func(svc *corev1.Service) { svc.Annotations["example.com/zone"] = "east" }))
		}},
		{"The virtual Service is deleted", func() error { return virtual.Delete(ctx, key, metav1.Preconditions{}) }},
		{"It comes back, but its name on the host is taken", func() error { return errors.Join(create(host, hostKey), create(virtual, key)) }},
	} {
		fmt.Fprintln(out, stage.title)
		if err := stage.act(); err != nil {
			return err
		}
		err := settle(ctx, s, key)
		if errors.As(err, new(*ownership.ConflictError)) {
			return nil
		} else if err != nil {
			return err
		}
		if err := describe(ctx, out, s, key, hostKey); err != nil {
			return err
		}
	}
	return nil
}

// settle runs passes until one asks for no other. A controller would wait between them.
func settle(ctx context.Context, s *Syncer, key types.NamespacedName) error {
	for range 4 {
		again, err := s.Reconcile(ctx, key)
		if err != nil || again == 0 {
			return err
		}
	}
	return errors.New("the pair did not settle")
}

func edit(ctx context.Context, client apply.Client, key types.NamespacedName, change func(*corev1.Service)) error {
	live, err := client.Get(ctx, key)
	if err != nil {
		return err
	}
	edited := live.DeepCopy()
	change(edited)
	_, err = client.Update(ctx, live, edited)
	return err
}

func describe(ctx context.Context, out io.Writer, s *Syncer, key, hostKey types.NamespacedName) error {
	virtual, virtualErr := s.Virtual.Get(ctx, key)
	host, hostErr := s.Host.Get(ctx, hostKey)
	if apierrors.IsNotFound(virtualErr) {
		fmt.Fprintln(out, "  both are gone:", apierrors.IsNotFound(hostErr))
		return nil
	}
	if err := errors.Join(virtualErr, hostErr); err != nil {
		return err
	}
	for _, svc := range []*corev1.Service{virtual, host} {
		port, zone := svc.Spec.Ports[0].Port, svc.Annotations["example.com/zone"]
		fmt.Fprintf(out, "  %s: port %d, zone %q, selects %v\n", svc.Name, port, zone, svc.Spec.Selector)
	}
	fmt.Fprintln(out, "  one address:", virtual.Spec.ClusterIP == host.Spec.ClusterIP)
	return nil
}
