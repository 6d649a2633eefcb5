package controllerruntime_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// This operator leaves a Service alone, whoever made it, until it switches to another release.
func ExampleServices_Apply_steer() {
	handMade := service("shop", "web")
	handMade.Spec.Selector = map[string]string{"release": "blue"}
	c, server := newCluster(handMade)
	services := controllerruntime.NewForClient(c, controllerruntime.Options{})

	for _, release := range []string{"blue", "green", "green"} {
		desired := service("shop", "web")
		desired.Spec.Selector = map[string]string{"release": release}
		desired.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 8080}}

		result, err := services.Apply(context.Background(), deployment(), nil, apply.Member{
			Service:    desired,
			CreateOnly: true,
			Steer:      []plan.Field{plan.FieldKey(plan.FieldSelector, "release")},
			Scope:      plan.Only(plan.FieldSelector, plan.FieldPorts),
		})
		stored := result.Service(client.ObjectKeyFromObject(desired))
		if stored == nil {
			log.Fatal("the Service is not ready: ", err)
		}
		fmt.Println(stored.Spec.Selector, stored.Spec.Ports[0].Port, "writes:", len(server.Writes()))
	}
	// Output:
	// map[release:blue] 80 writes: 0
	// map[release:green] 8080 writes: 1
	// map[release:green] 8080 writes: 1
}

// Services that earlier code made have no marker of svckit's. Their labels and their controller
// reference, together, tell them from a third party's.
func ExampleServices_Teardown_earlierCode() {
	owner, labels := deployment(), map[string]string{"example.com/made-for": "web"}
	ours, theirs := service("shop", "web"), service("shop", "metrics")
	ours.Labels = labels
	ours.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	theirs.OwnerReferences = ours.OwnerReferences
	c, server := newCluster(ours, theirs)
	services := controllerruntime.NewForClient(c, controllerruntime.Options{
		Plan: plan.Options{Ownership: ownership.Policy{Marker: ownership.Labels(labels)}},
	})

	_, err := services.Teardown(context.Background(), owner)

	fmt.Println(server.Writes(), err)
	// Output: [delete shop/web] <nil>
}
