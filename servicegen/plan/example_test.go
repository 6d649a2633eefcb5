package plan_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
)

func nodePortService(name string, port corev1.ServicePort) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": "shop"}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{port}},
	}
}

func ExampleMerge() {
	live := nodePortService("web", corev1.ServicePort{Name: "web", Port: 80, NodePort: 30080})
	desired := nodePortService("web", corev1.ServicePort{Name: "http", Port: 80})

	merged, err := plan.Merge(desired, live, plan.MergeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range merged.Changes {
		fmt.Println(change)
	}
	// Output:
	// + metadata.annotations[svckit/managed]: v1;labels=app
	// ~ spec.ports: web 80/TCP (nodePort 30080) => http 80/TCP (nodePort 30080)
}

func ExampleMergeInto() {
	live := nodePortService("web", corev1.ServicePort{Port: 80, NodePort: 30080})
	live.Spec.Selector = map[string]string{"app": "old", "rollouts-pod-template-hash": "abc"}
	desired := nodePortService("web", corev1.ServicePort{Port: 80})
	desired.Spec.Selector = map[string]string{"app": "web"}

	err := plan.MergeInto(
		desired,
		live,
		plan.MergeOptions{Scope: plan.Except(plan.FieldKey(plan.FieldSelector, "rollouts-pod-template-hash"))},
	)
	fmt.Println(live.Spec.Selector, live.Spec.Ports[0].NodePort, err)
	// Output: map[app:web rollouts-pod-template-hash:abc] 30080 <nil>
}

// A renamed Service wants the nodePort of the old one, so the prune comes first.
func ExampleCompute() {
	port := corev1.ServicePort{Port: 80, NodePort: 30080}
	live := []*corev1.Service{nodePortService("web", port)}
	desired := []*corev1.Service{nodePortService("store", port)}
	opts := plan.Options{
		Ownership: ownership.Policy{Marker: ownership.Labels(map[string]string{"app": "shop"})},
		Prune:     true,
	}

	p, err := plan.Compute(desired, live, opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p)

	// While the old one is held, the new one cannot have its port.
	p, err = plan.Compute(
		desired,
		live,
		opts,
		plan.Member{
			Service: nodePortService("web", corev1.ServicePort{Port: 80}),
			Hold:    func(*corev1.Service) bool { return true },
		},
	)
	fmt.Println(p.Err(), err)
	// Output:
	// delete shop/web: no longer desired
	// create shop/store: does not exist
	//     + metadata.labels[app]: shop
	//     + spec.type: NodePort
	//     + spec.ports: 80/TCP (nodePort 30080)
	// shop/store: node port 30080 is held by shop/web, which is held <nil>
}

func ExampleTeardown() {
	live := []*corev1.Service{nodePortService("web", corev1.ServicePort{Port: 80})}
	p, err := plan.Teardown(live, plan.Options{
		Ownership:       ownership.Policy{Marker: ownership.Labels(map[string]string{"app": "shop"})},
		PruneNamespaces: []string{"shop"},
	})
	fmt.Println(p.Steps, err)
	// Output: [delete shop/web: no longer desired] <nil>
}

// A Planner checks its arguments once, for both the reads and the plan.
func ExamplePlanner() {
	desired := []*corev1.Service{nodePortService("web", corev1.ServicePort{Port: 80})}
	planner, err := plan.NewPlanner(desired, plan.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("get", planner.Query().Get)

	var live []*corev1.Service // The get found nothing.
	p, err := planner.Compute(live)
	fmt.Println(p.Steps, err)
	// Output:
	// get [shop/web]
	// [create shop/web: does not exist] <nil>
}
