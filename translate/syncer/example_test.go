package syncer_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

func ExampleSyncer_Sync() {
	ctx := context.Background()
	tenant := servicetest.NewServer(servicetest.Options{})
	host := servicetest.NewServer(servicetest.Options{})
	err := tenant.Seed(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}, ExternalIPs: []string{"192.0.2.1"}},
	})
	if err != nil {
		log.Fatal(err)
	}

	scheme, err := translate.FlatScheme("red", "host")
	if err != nil {
		log.Fatal(err)
	}
	services := &syncer.Syncer{Source: tenant, Target: host, Options: translate.Options{
		Scheme: scheme,
		Untrusted: &translate.Untrusted{
			Types:       []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName},
			Annotations: []string{"prometheus.io/*"},
		},
	}}
	result, err := services.Sync(ctx, types.NamespacedName{Namespace: "shop", Name: "web"})

	for _, event := range result.Events() {
		fmt.Println(event.Type, event.Message)
	}
	fmt.Println(result.Retry(err))
	// Output:
	// Normal Created Service host/web-shop-e653b838902b7496
	// Warning spec.externalIPs[0]: Forbidden: this address is not allowed, and has no effect
	// 0s <nil>
}

// withOneTarget returns a Syncer whose host has the target of shop/web, and whose tenant has nothing.
func withOneTarget() *syncer.Syncer {
	scheme, err := translate.OneToOneScheme("red", "red-")
	if err != nil {
		log.Fatal(err)
	}
	opts := translate.Options{Scheme: scheme, Trusted: true}
	target, err := translate.Copy(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, opts)
	if err != nil {
		log.Fatal(err)
	}
	target.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Hour)) // A young one would wait for its source.
	host := servicetest.NewServer(servicetest.Options{})
	if err := host.Seed(target); err != nil {
		log.Fatal(err)
	}
	return &syncer.Syncer{Source: servicetest.NewServer(servicetest.Options{}), Target: host, Options: opts}
}

func ExampleSyncer_Sweep() {
	result, err := withOneTarget().Sweep(context.Background(), "")
	fmt.Println(result.Outcomes, err)
	// Output: [delete red-shop/web: its source is gone (applied)] <nil>
}

func ExampleSyncer_Teardown() {
	result, err := withOneTarget().Teardown(context.Background(), "")
	fmt.Println(result.Outcomes, result.RequeueAfter, err)
	// Output: [delete red-shop/web: its tenant is torn down (applied)] 0s <nil>
}
