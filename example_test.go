package svckit_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func reconcile(ctx context.Context, client apply.Client, deployment *appsv1.Deployment) (apply.Result, error) {
	w, err := servicegen.FromObject(deployment)
	if err != nil {
		return apply.Result{}, err
	}
	desired, err := servicegen.Generate(w, servicegen.Options{})
	if err != nil {
		return apply.Result{}, err // A *servicegen.SkipError needs no retry.
	}
	opts := plan.Options{Owner: w.Owner, Ownership: ownership.Policy{Name: "web"}, Prune: true}
	return apply.Reconcile(ctx, client, desired, opts)
}

func Example() {
	labels := map[string]string{"app": "web"}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "0b7e"}}
	deployment.Spec.Selector, deployment.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	deployment.Spec.Template.Spec.Containers = []corev1.Container{
		{Name: "web", Ports: []corev1.ContainerPort{{ContainerPort: 8080}}},
	}

	// In a controller: apply.ClientGo(clientset.CoreV1().Services).
	client := servicetest.NewServer(servicetest.Options{})
	for range 2 {
		result, err := reconcile(context.Background(), client, deployment)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Outcomes)
	}
	// Output:
	// [create shop/web: does not exist (applied)]
	// [none shop/web: up to date (unchanged)]
}
