package servicetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func web() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{"tier": "gold"}},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

// A table-driven test has this shape: seed, reconcile, then check both the
// requests and the result.
func ExampleServer() {
	server := servicetest.NewServer(servicetest.Options{})
	drifted := web()
	drifted.Spec.Ports[0].Port = 81
	if err := server.Seed(drifted); err != nil {
		log.Fatal(err)
	}

	opts := plan.Options{Ownership: ownership.Policy{Takeover: ownership.Adopt}}
	for range 3 {
		if _, err := apply.Reconcile(context.Background(), server, []*corev1.Service{web()}, opts); err != nil {
			log.Fatal(err)
		}
	}

	stored := server.Service(types.NamespacedName{Namespace: "shop", Name: "web"})
	fmt.Println(server.Writes(), cmp.Equal(web(), stored, servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping()))
	// Output: [update shop/web] true
}

func ExampleSpy_Inject() {
	server := servicetest.NewServer(servicetest.Options{})
	server.Inject(1, servicetest.FailAfter(errors.New("timeout")))
	for range 2 {
		result, _ := apply.Reconcile(context.Background(), server, []*corev1.Service{web()}, plan.Options{})
		fmt.Println(result.Outcomes[0])
	}
	// Output:
	// create shop/web: does not exist (failed): timeout
	// none shop/web: up to date (unchanged)
}

func ExampleCache() {
	server := servicetest.NewServer(servicetest.Options{})
	stale := apply.Funcs{GetFunc: servicetest.Cache(server.Services()...).Get, CreateFunc: server.Create}
	for range 2 {
		result, err := apply.Reconcile(context.Background(), stale, []*corev1.Service{web()}, plan.Options{})
		fmt.Println(result.Outcomes[0].State, result.RequeueAfter, err)
	}
	// Output:
	// applied 0s <nil>
	// hidden 1s <nil>
}
