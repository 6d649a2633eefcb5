package ownership_test

import (
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/svckit/svckit/ownership"
)

func ExampleClaim() {
	owner, err := ownership.For(
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "0b7e"}},
	)
	if err != nil {
		log.Fatal(err)
	}
	claim, err := ownership.NewClaim(owner, ownership.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	_, err = claim.Judge(svc)
	fmt.Println(err)

	if _, err := claim.StampInto(svc); err != nil {
		log.Fatal(err)
	}
	judgement, _ := claim.Judge(svc)
	selector, _ := claim.Selector()
	fmt.Println(judgement.Verdict, selector)
	fmt.Println(claim.Release(svc).Labels)
	// Output:
	// the Service exists without our claim, and Takeover is not Adopt
	// Ours svckit/owner=9531dd35278a9f3eaaccfd74
	// map[]
}

// No owner reference can cross a namespace, but a watch handler still finds the owner.
func ExampleOwnersOf() {
	gvk := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Gateway"}
	gateway := ownership.ForKind(&metav1.ObjectMeta{Namespace: "control", Name: "main", UID: "7c1d"}, gvk)
	claim, err := ownership.NewClaim(gateway, ownership.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: "proxy"}}
	if _, err := claim.StampInto(svc); err != nil {
		log.Fatal(err)
	}
	fmt.Println(svc.OwnerReferences, ownership.OwnersOf(svc, gvk.GroupKind()))
	// Output: [] [Gateway.example.com control/main]
}

func ExampleClaim_StampInto() {
	owner, err := ownership.For(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "5a2f"}})
	if err != nil {
		log.Fatal(err)
	}
	claim, err := ownership.NewClaim(owner, ownership.Policy{Reference: ownership.NonBlocking})
	if err != nil {
		log.Fatal(err)
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}}
	fmt.Println(claim.StampInto(settings))
	fmt.Println(claim.StampInto(settings))
	ref := metav1.GetControllerOf(settings)
	fmt.Println(ref.Kind, ref.Name, ref.BlockOwnerDeletion)
	// Output:
	// true <nil>
	// false <nil>
	// Service db <nil>
}

func ExampleClaim_Judge() {
	claim, err := ownership.NewClaim(ownership.Owner{}, ownership.Policy{
		Marker: ownership.Labels(map[string]string{"gateway": "east"}),
	})
	if err != nil {
		log.Fatal(err)
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"gateway": "west"}}}
	judgement, err := claim.Judge(settings)
	fmt.Println(judgement.Verdict)
	fmt.Println(err)
	// Output:
	// Foreign
	// the ConfigMap belongs to the owner labelled gateway=west
}
