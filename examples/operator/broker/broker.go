package broker

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

var nodePorts = utilnet.PortRange{Base: 30000, Size: 2768}

type operator struct {
	client   client.Client
	services *controllerruntime.Services
}

// Add gives a manager the controller and the validating webhook of Brokers.
func Add(mgr ctrl.Manager) error {
	services, err := controllerruntime.New(mgr, controllerruntime.Options{Name: "broker", Plan: plan.Options{Prune: true}})
	if err != nil {
		return err
	}
	sliceOwners, err := services.EnqueueSliceOwners(&Broker{})
	if err != nil {
		return err
	}
	o := &operator{client: mgr.GetClient(), services: services}
	if err := ctrl.NewWebhookManagedBy(mgr, &Broker{}).WithValidator(o).Complete(); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Broker{}).Owns(&corev1.Service{}).
		Watches(&discoveryv1.EndpointSlice{}, sliceOwners).Complete(reconcile.AsReconciler(o.client, o))
}

// set describes a Broker's Services, for both the controller and the webhook.
func (o *operator) set(b *Broker) *servicegen.Set {
	port := func(name string, number int32) []corev1.ServicePort {
		return []corev1.ServicePort{{Name: name, Port: number}}
	}
	type names = map[plan.Field]string
	spec := field.NewPath("spec")
	c := b.Spec.ClientService
	override := servicegen.Override{Annotations: c.Annotations, Spec: corev1.ServiceSpec{Type: c.Type, Ports: c.Ports}}
	templates := []servicegen.Template{{Suffix: "-peers", Spec: corev1.ServiceSpec{
		Ports: port("peer", 9093), ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
	}}, {
		Suffix: "-client", Spec: corev1.ServiceSpec{Ports: port("client", 9092)}, Path: spec.Child("clientService"),
		Fields:   names{plan.FieldType: "type", plan.FieldPorts: "ports", plan.FieldAnnotations: "annotations"},
		Override: &override, OverrideOptions: servicegen.OverrideOptions{Ports: servicegen.PortsByName},
	}}
	if e := b.Spec.External; e != nil {
		templates = append(templates, servicegen.Template{
			Suffix: "-external", PerPod: true, Path: spec.Child("external"),
			Fields: names{plan.FieldType: "type", plan.FieldNodePorts: "firstNodePort"},
			Spec:   corev1.ServiceSpec{Type: e.Type, Ports: port("external", 9094), PublishNotReadyAddresses: true},
			EachPod: func(ordinal int32, svc *corev1.Service) {
				if e.FirstNodePort != 0 {
					svc.Spec.Ports[0].NodePort = e.FirstNodePort + ordinal
				}
				if e.Domain != "" {
					host := fmt.Sprintf("%s-%d.%s", b.Name, ordinal, e.Domain)
					metav1.SetMetaDataAnnotation(&svc.ObjectMeta, "external-dns.alpha.kubernetes.io/hostname", host)
				}
			},
		})
	}
	if r := b.Spec.SchemaRegistry; r != nil {
		templates = append(templates, servicegen.Template{
			Suffix: "-registry", Spec: corev1.ServiceSpec{Ports: port("http", r.Port)}, Path: spec.Child("schemaRegistry"),
			Fields:    names{"spec.ports.port": "port", "addresses": "addresses"},
			Addresses: r.Addresses, AllowAddress: netip.MustParsePrefix("192.0.2.0/24").Contains,
		})
	}
	return &servicegen.Set{
		Owner: b, PodLabels: map[string]string{"example.com/broker": b.Name}, Replicas: b.Spec.Replicas,
		Services: templates, ServerVersion: o.services.ServerVersion(),
	}
}

func (o *operator) Reconcile(ctx context.Context, b *Broker) (ctrl.Result, error) {
	old := clone(b)
	result, err := o.services.ApplySet(ctx, b, *o.set(b))
	meta.SetStatusCondition(&b.Status.Conditions, result.Condition(b.Generation, err))
	b.Status.Listeners = nil
	for i := int32(0); b.Spec.External != nil && i < b.Spec.Replicas; i++ {
		pod := fmt.Sprintf("%s-%d", b.Name, i)
		svc := result.Service(client.ObjectKey{Namespace: b.Namespace, Name: servicegen.Name(pod + "-external")})
		if host, port, isSettled := servicegen.Advertise(svc, "external"); isSettled {
			b.Status.Listeners = append(b.Status.Listeners, Listener{Pod: pod, Host: host, Port: port})
		} else if last := slices.IndexFunc(old.Status.Listeners, func(l Listener) bool { return l.Pod == pod }); last >= 0 {
			b.Status.Listeners = append(b.Status.Listeners, old.Status.Listeners[last])
		}
	}
	next, err := o.services.Report(b, result, err)
	if !equality.Semantic.DeepEqual(old.Status, b.Status) {
		if err := o.client.Status().Update(ctx, b); err != nil {
			return ctrl.Result{}, err
		}
	}
	return next, err
}

func (o *operator) ValidateCreate(_ context.Context, b *Broker) (admission.Warnings, error) {
	return o.set(b).Validate(nil, nodePorts)
}

func (o *operator) ValidateUpdate(_ context.Context, old, b *Broker) (admission.Warnings, error) {
	return o.set(b).Validate(o.set(old), nodePorts)
}

func (*operator) ValidateDelete(context.Context, *Broker) (admission.Warnings, error) {
	return nil, nil
}
