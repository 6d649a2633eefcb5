package conformance

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// These are the ways in which controllers commonly reconcile a Service, for the
// scenarios and the benchmarks.

const fieldManager = "peer"

type clients struct {
	typed   *kubernetes.Clientset
	generic client.Client
}

type reconciler func(ctx context.Context, c clients, desired []*corev1.Service) error

func peerOwner() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "owner", UID: "owner-uid"}}
}

func withSvckit(ctx context.Context, c clients, desired []*corev1.Service) error {
	opts := plan.Options{Owner: fixture.Must(ownership.For(peerOwner())), Prune: true, Recreate: plan.RecreateIfLossless}
	_, err := apply.Reconcile(ctx, apply.ClientGo(c.typed.CoreV1().Services), desired, opts)
	return err
}

func oneByOne(reconcile func(context.Context, clients, *corev1.Service) error) reconciler {
	return func(ctx context.Context, c clients, desired []*corev1.Service) error {
		var errs []error
		for _, svc := range desired {
			errs = append(errs, reconcile(ctx, c, svc))
		}
		return errors.Join(errs...)
	}
}

// withCreateOrUpdate also assigns the other fields that desired sets, as an author
// who needed them would.
func withCreateOrUpdate(ctx context.Context, c clients, desired *corev1.Service) error {
	desired = desired.DeepCopy()
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c.generic, svc, func() error {
		svc.Spec.Ports, svc.Spec.Selector = nil, nil
		if err := json.Unmarshal(fixture.Must(json.Marshal(desired.Spec)), &svc.Spec); err != nil {
			return err
		}
		return assignUsualFields(svc, desired, peerOwner())
	})
	return err
}

func assignUsualFields(svc, desired *corev1.Service, owner client.Object) error {
	svc.Labels, svc.Annotations = desired.Labels, desired.Annotations
	svc.Spec.Ports, svc.Spec.Selector, svc.Spec.Type = desired.Spec.Ports, desired.Spec.Selector, desired.Spec.Type
	return controllerutil.SetControllerReference(owner, svc, scheme.Scheme)
}

func applyConfiguration(desired *corev1.Service) *corev1ac.ServiceApplyConfiguration {
	desired = desired.DeepCopy()
	desired.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(peerOwner(), corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	config := corev1ac.Service(desired.Name, desired.Namespace)
	if err := json.Unmarshal(fixture.Must(json.Marshal(desired)), config); err != nil {
		panic(err)
	}
	// These are artefacts of the round trip, which no author would write.
	config.Status = nil
	for i := range config.Spec.Ports {
		if port := &config.Spec.Ports[i]; port.TargetPort.String() == "0" {
			port.TargetPort = nil
		}
	}
	return config
}

func withServerSideApply(ctx context.Context, c clients, desired *corev1.Service) error {
	_, err := c.typed.CoreV1().Services(desired.Namespace).Apply(ctx, applyConfiguration(desired), metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}

func isApplied(config *corev1ac.ServiceApplyConfiguration, live *corev1.Service) bool {
	return equality.Semantic.DeepEqual(config, fixture.Must(corev1ac.ExtractService(live, fieldManager)))
}

func withExtractAndApply(ctx context.Context, c clients, desired *corev1.Service) error {
	live, err := c.typed.CoreV1().Services(desired.Namespace).Get(ctx, desired.Name, metav1.GetOptions{})
	if err == nil && isApplied(applyConfiguration(desired), live) {
		return nil
	}
	return withServerSideApply(ctx, c, desired)
}
