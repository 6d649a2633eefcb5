//go:build linux

package traffic

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/servicegen"
)

// writePlainly is what a controller does without svckit: it updates each Service to what the
// Deployment says now, replaces one whose update is refused, and deletes the rest.
func writePlainly(ctx context.Context, c client.Client, d *appsv1.Deployment, a app) error {
	stage := d.Annotations[stageAnnotation]
	for _, svc := range plainServices(d, a) {
		if err := put(ctx, c, svc, stage); err != nil {
			return err
		}
		if a.backend.IsValid() {
			if err := put(ctx, c, sliceFor(svc, a.backend), stage); err != nil {
				return err
			}
		}
	}

	var services corev1.ServiceList
	var endpointSlices discoveryv1.EndpointSliceList
	if err := cmp.Or(
		c.List(ctx, &services, client.InNamespace(d.Namespace)),
		c.List(ctx, &endpointSlices, client.InNamespace(d.Namespace)),
	); err != nil {
		return err
	}
	var all []client.Object
	for i := range services.Items {
		all = append(all, &services.Items[i])
	}
	for i := range endpointSlices.Items {
		all = append(all, &endpointSlices.Items[i])
	}
	for _, obj := range all {
		if writtenAt, isOurs := obj.GetAnnotations()[stageAnnotation]; isOurs && writtenAt != stage {
			if err := c.Delete(ctx, obj); err != nil {
				return err
			}
		}
	}
	return nil
}

// put writes the object, once for each stage.
func put(ctx context.Context, c client.Client, obj client.Object, stage string) error {
	obj.SetAnnotations(map[string]string{stageAnnotation: stage})
	live := obj.DeepCopyObject().(client.Object)
	switch err := c.Get(ctx, client.ObjectKeyFromObject(obj), live); {
	case apierrors.IsNotFound(err):
		return c.Create(ctx, obj)
	case err != nil || live.GetAnnotations()[stageAnnotation] == stage:
		return err
	}
	obj.SetResourceVersion(live.GetResourceVersion())
	if err := c.Update(ctx, obj); !apierrors.IsInvalid(err) {
		return err
	}
	return c.Delete(ctx, live) // The pass that this causes creates it again.
}

func plainServices(d *appsv1.Deployment, a app) []*corev1.Service {
	templates := a.services
	if templates == nil {
		templates = []servicegen.Template{{}}
	}
	var services []*corev1.Service
	for _, t := range templates {
		svc := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: d.Namespace,
				Name:      cmp.Or(t.Name, d.Name),
				OwnerReferences: []metav1.OwnerReference{
					*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment")),
				},
			},
			Spec: *t.Spec.DeepCopy(),
		}
		if svc.Spec.Selector == nil && !t.NoSelector && svc.Spec.ExternalName == "" {
			svc.Spec.Selector = d.Spec.Selector.MatchLabels
		}
		if svc.Spec.Ports == nil {
			for _, port := range a.ports {
				svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: port.Name, Port: port.ContainerPort})
			}
		}
		services = append(services, svc)
	}
	return slices.DeleteFunc(services, func(svc *corev1.Service) bool { return len(svc.Spec.Ports) == 0 })
}

// sliceFor returns a slice that sends each port of the Service to the same number at the address.
func sliceFor(svc *corev1.Service, address netip.Addr) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: svc.Namespace,
			Name:      svc.Name,
			Labels:    map[string]string{discoveryv1.LabelServiceName: svc.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address.String()}}},
	}
	for _, port := range svc.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new(port.Name), Port: new(port.Port)})
	}
	return slice
}
