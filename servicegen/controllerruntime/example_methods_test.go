package controllerruntime_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/controllerruntime/servicefake"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func service(namespace, name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}

// newCluster returns a client that knows which built-in kinds are namespaced.
func newCluster(objects ...client.Object) (client.WithWatch, *servicetest.Server) {
	server := servicetest.NewServer(servicetest.Options{})
	builder := fake.NewClientBuilder().WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme))
	return servicefake.Wrap(builder.WithObjects(objects...).Build(), server), server
}

func ExampleServices_Apply() {
	c, _ := newCluster()
	services := controllerruntime.NewForClient(c, controllerruntime.Options{})
	ctx, owner := context.Background(), deployment()
	desired := []*corev1.Service{service("shop", "web")}
	var conditions []metav1.Condition

	result, err := services.Apply(ctx, owner, desired)
	meta.SetStatusCondition(&conditions, result.Condition(owner.Generation, err))
	next, err := services.Report(owner, result, err)

	fmt.Println(conditions[0].Type, conditions[0].Status, next.IsZero(), err)
	// Output: ServicesReady True true <nil>
}

func ExampleServices_PlanOptions() {
	c, _ := newCluster()
	services := controllerruntime.NewForClient(c, controllerruntime.Options{})

	opts, err := services.PlanOptions(deployment())
	if err != nil {
		panic(err)
	}
	preview, err := apply.Plan(context.Background(), services.Client(), []*corev1.Service{service("shop", "web")}, opts)

	fmt.Println(opts.Owner, preview.Steps[0].Action, err)
	// Output: Deployment.apps shop/web create <nil>
}

// No owner reference reaches another namespace, so the owner needs a finalizer.
func ExampleServices_Teardown() {
	c, server := newCluster()
	services := controllerruntime.NewForClient(c, controllerruntime.Options{
		Name: "web",
		Plan: plan.Options{Prune: true, PruneNamespaces: []string{"edge"}},
	})
	ctx, owner := context.Background(), deployment()
	if _, err := services.Reconcile(ctx, owner, []*corev1.Service{service("edge", "web")}); err != nil {
		panic(err)
	}

	result, err := services.Teardown(ctx, owner)

	fmt.Println(server.Writes())
	fmt.Println("the finalizer can go:", result.IsZero() && err == nil)
	// Output:
	// [create edge/web delete edge/web]
	// the finalizer can go: true
}

func ExampleServices_EnqueueOwners() {
	c, server := newCluster()
	services := controllerruntime.NewForClient(
		c,
		controllerruntime.Options{Plan: plan.Options{PruneNamespaces: []string{"edge"}}},
	)
	ctx := context.Background()
	if _, err := services.Reconcile(ctx, deployment(), []*corev1.Service{service("edge", "web")}); err != nil {
		panic(err)
	}

	// A controller passes this to the builder: Watches(&corev1.Service{}, owners).
	owners, err := services.EnqueueOwners(&appsv1.Deployment{})
	if err != nil {
		panic(err)
	}

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	owners.Delete(ctx, event.DeleteEvent{Object: server.Services()[0]}, queue)
	request, _ := queue.Get()
	fmt.Println(request)
	// Output: shop/web
}

func ExampleNew() {
	// This stands in for the API server, which New asks for its version.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"gitVersion": "v1.33.4"}`)
	}))
	defer server.Close()
	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(&rest.Config{Host: server.URL}, opts)
	if err != nil {
		log.Fatal(err)
	}

	services, err := controllerruntime.New(mgr, controllerruntime.Options{Name: "web"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(services.ServerVersion())
	// Output: 1.33.4
}
