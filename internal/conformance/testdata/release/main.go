// Release makes one of everything that svckit stores. The upgrade test builds it inside a copy of
// the last release, so it is written for that API.
package main

import (
	"context"
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

func main() {
	ctx := context.Background()
	config := must(clientcmd.BuildConfigFromFlags("", os.Args[1]))
	config.QPS = -1
	namespace, edge := os.Args[2], os.Args[3]
	key := func(name string) types.NamespacedName { return types.NamespacedName{Namespace: namespace, Name: name} }
	service := func(name string) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"tier": "gold"}},
			Spec: corev1.ServiceSpec{
				Type:            corev1.ServiceTypeNodePort,
				Ports:           []corev1.ServicePort{{Name: "http", Port: 80}},
				SessionAffinity: corev1.ServiceAffinityClientIP,
			},
		}
	}
	backends := []endpoints.Backend{{Address: "192.0.2.1"}, {Address: "192.0.2.2"}}
	sliceOptions := endpoints.Options{Manager: "slices.example.com"}
	c := must(client.New(config, client.Options{}))
	ownerNamed := func(name string) *appsv1.Deployment {
		owner := &appsv1.Deployment{}
		must(owner, c.Get(ctx, key(name), owner))
		return owner
	}

	adapter := controllerruntime.NewForClient(c, controllerruntime.Options{
		Name: "operator", APIReader: c, Plan: plan.Options{Prune: true},
	})
	owner := ownerNamed("adapter")
	result := must(adapter.Apply(ctx, owner, []*corev1.Service{service("adapter-db"), service("adapter-web")}))
	must(adapter.ReconcileEndpoints(ctx, owner, result.Service(key("adapter-db")), backends, sliceOptions))

	clientset := must(kubernetes.NewForConfig(config))
	services := apply.ClientGo(clientset.CoreV1().Services)
	slices := apply.ClientGoEndpoints(clientset.DiscoveryV1().EndpointSlices)
	opts := plan.Options{Owner: must(ownership.For(ownerNamed("typed"))), Prune: true}
	result = must(apply.Reconcile(ctx, services, []*corev1.Service{service("typed-db"), service("typed-web")}, opts))
	must(apply.ReconcileEndpoints(ctx, slices, result.Service(key("typed-db")), backends, sliceOptions))

	// With no claim and nothing to record, this one has none of svckit's keys.
	bare := service("bare")
	bare.Labels = nil
	bare.Spec.SessionAffinity = ""
	must(apply.Reconcile(ctx, services, []*corev1.Service{bare}, plan.Options{}))

	mirrors := syncer.Mirrors{Source: services, SourceSlices: slices, Target: services, TargetSlices: slices, Endpoints: sliceOptions}
	must(mirrors.Reconcile(ctx, key("typed-db"), []types.NamespacedName{{Namespace: edge, Name: "mirror"}}))

	must(services.Create(ctx, service("source")))
	scheme := must(translate.FlatScheme("red", edge))
	sync := &syncer.Syncer{Source: services, Target: services, Options: translate.Options{Scheme: scheme}}
	must(sync.Sync(ctx, key("source")))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
