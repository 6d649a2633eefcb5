// Quickstart takes a Deployment's Service through three passes on an in-memory
// API server, and prints the plan of each.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	server := servicetest.NewServer(servicetest.Options{})
	for _, pass := range []struct {
		title string
		port  int32
	}{
		{"1. A new Deployment", 8080},
		{"2. Its port changes, and the nodePort stays", 9090},
		{"3. Nothing has changed", 9090},
	} {
		server.Reset()
		p, err := reconcile(ctx, server, deployment(pass.port))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n%swrites: %v\n\n", pass.title, p, server.Writes())
	}
	return nil
}

// reconcile spells out apply.Reconcile, so that it can return the plan.
func reconcile(ctx context.Context, client apply.Client, deployment *appsv1.Deployment) (plan.Plan, error) {
	w, err := servicegen.FromObject(deployment)
	if err != nil {
		return plan.Plan{}, err
	}
	desired, err := servicegen.Generate(w, servicegen.Options{
		Services: []servicegen.Template{{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}}},
	})
	if err != nil {
		return plan.Plan{}, err
	}
	opts := plan.Options{Owner: w.Owner, Ownership: ownership.Policy{Name: "quickstart"}, Prune: true}
	p, err := apply.Plan(ctx, client, desired, opts)
	if err != nil {
		return plan.Plan{}, err
	}
	_, err = apply.Run(ctx, client, p)
	return p, err
}

func deployment(port int32) *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "0b7e"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{
					{Name: "web", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: port}}},
				}},
			},
		},
	}
}
