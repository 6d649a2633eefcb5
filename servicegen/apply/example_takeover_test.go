package apply_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// The earlier code of this operator noted each spec that it applied, and pruned by a label of its own.
const (
	lastAppliedKey = "example.com/last-applied-spec"
	managedKey     = "example.com/managed"
)

// withNote goes on writing the note, so that the earlier code follows every edit after a rollback.
func withNote(svc *corev1.Service) *corev1.Service {
	spec, _ := json.Marshal(svc.Spec) // A spec always encodes.
	metav1.SetMetaDataAnnotation(&svc.ObjectMeta, lastAppliedKey, string(spec))
	metav1.SetMetaDataLabel(&svc.ObjectMeta, managedKey, "true")
	return svc
}

func lastApplied(live *corev1.Service) *corev1.Service {
	var last corev1.Service
	if json.Unmarshal([]byte(live.Annotations[lastAppliedKey]), &last.Spec) != nil {
		return nil
	}
	return &last
}

// An operator that applied only what had changed moves to svckit. Someone has made its Service a
// LoadBalancer by hand, and during the upgrade a user renumbers the port and drops a second Service.
// A third party has given a Service of its own the same controller.
func Example_takeoverWithHandEdits() {
	web := withNote(service("web", 80))
	web.Spec.Type = corev1.ServiceTypeLoadBalancer
	stored := []*corev1.Service{web, withNote(service("dropped", 80)), service("theirs", 80)}
	for _, svc := range stored {
		owner := &metav1.ObjectMeta{Name: shop().Name, UID: shop().UID}
		svc.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, shop().GVK)}
	}
	client := servicetest.NewServer(servicetest.Options{})
	if err := client.Seed(stored...); err != nil {
		log.Fatal(err)
	}

	desired := []*corev1.Service{withNote(service("web", 8080))}
	_, err := apply.Reconcile(context.Background(), client, desired, plan.Options{
		Owner:     shop(),
		Ownership: ownership.Policy{Marker: ownership.NoMarker()},
		Prune:     true,
		Spare:     func(live *corev1.Service) bool { return live.Labels[managedKey] != "true" },
		Merge:     plan.MergeOptions{Scope: plan.OnlyChangesSince(lastApplied)},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, svc := range client.Services() {
		fmt.Println(svc.Name, svc.Spec.Type, svc.Spec.Ports[0].Port)
	}
	// Output:
	// theirs ClusterIP 80
	// web LoadBalancer 8080
}
