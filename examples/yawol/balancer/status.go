// Package balancer is the code with which yawol carries a load balancer's address
// back to its Service, on svckit. ../README.md says how it differs from the original.
package balancer

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// The keys that yawol uses.
const (
	ServiceAnnotation = "yawol.stackit.cloud/serviceName"
	ClassAnnotation   = "yawol.stackit.cloud/className"
	Finalizer         = "stackit.cloud/loadbalancer"
)

// LoadBalancer has the parts of the custom resource that bear on the status.
type LoadBalancer struct {
	metav1.ObjectMeta
	ExternalIP              string
	Replicas, ReadyReplicas int32
}

// SyncStatus publishes the address once a replica is ready, or none is wanted.
// Call it when either the LoadBalancer or its Service changes.
func SyncStatus(
	ctx context.Context,
	client apply.Client,
	lb *LoadBalancer,
	record func(*corev1.Service, plan.Event),
) error {
	key, err := translate.ParseReference(lb.Annotations[ServiceAnnotation])
	if err != nil {
		return err
	}
	svc, err := client.Get(ctx, key)
	switch {
	case lb.DeletionTimestamp != nil, apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case !isServed(svc):
		return nil
	}
	address := translate.Address{IP: lb.ExternalIP, Ready: lb.Replicas == 0 || lb.ReadyReplicas > 0}
	decision, p := translate.Cluster{}.Publish(svc, address)
	_, err = apply.Run(ctx, client, p)
	if err == nil && decision == translate.SetStatus {
		message := "the load balancer is at " + lb.ExternalIP
		record(svc, plan.Event{Type: corev1.EventTypeNormal, Reason: "creation", Message: message})
	}
	return err
}

// Release lets go of a Service whose LoadBalancer has gone, whatever its class has
// become: first the status, and then the finalizer.
func Release(ctx context.Context, applier apply.Applier, svc *corev1.Service) error {
	if !slices.Contains(svc.Finalizers, Finalizer) {
		return nil
	}
	_, p := translate.Cluster{}.Publish(svc, translate.Address{Withdraw: true})
	result, err := apply.Run(ctx, applier, p)
	if err != nil {
		return err
	}
	live := result.Outcomes[0].Stored
	released := live.DeepCopy()
	released.Finalizers = slices.DeleteFunc(released.Finalizers, func(name string) bool { return name == Finalizer })
	_, err = applier.Update(ctx, live, released)
	return err
}

func isServed(svc *corev1.Service) bool {
	class := cmp.Or(svc.Annotations[ClassAnnotation], ptr.Deref(svc.Spec.LoadBalancerClass, ""))
	return class == "" || class == "stackit.cloud/yawol"
}
