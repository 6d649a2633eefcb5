package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func service(name string, port int32) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: port}}},
	}
}

func shop() ownership.Owner {
	return ownership.Owner{
		GVK:       schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Shop"},
		Namespace: "shop",
		Name:      "main",
		UID:       "7c1d",
	}
}

func ExampleReconcile() {
	client := servicetest.NewServer(servicetest.Options{})
	for _, desired := range [][]*corev1.Service{{service("web", 80)}, {service("web", 80)}, {service("store", 80)}} {
		result, err := apply.Reconcile(context.Background(), client, desired, plan.Options{Owner: shop(), Prune: true})
		if err != nil {
			log.Fatal(err)
		}
		for _, event := range result.Events() {
			fmt.Println(event.Type, event.Reason+":", event.Message)
		}
	}
	// Output:
	// Normal ServiceCreate: Created Service shop/web
	// Normal ServiceCreate: Created Service shop/store
	// Normal ServiceDelete: Deleted Service shop/web: no longer desired
}

// A member that is held while it exists is created, and never changed.
func ExampleMember() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	exists := func(live *corev1.Service) bool { return live != nil }
	for _, port := range []int32{80, 81} {
		web := apply.Member{Service: service("web", port), Hold: exists}
		result, err := apply.Reconcile(ctx, client, nil, plan.Options{Owner: shop()}, web)
		fmt.Println(result.Outcomes[0].State, client.Writes(), err)
	}
	// Output:
	// applied [create shop/web] <nil>
	// held [create shop/web] <nil>
}

func ExampleRunEach() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	p, err := apply.Plan(ctx, client, []*corev1.Service{service("web", 80), service("admin", 90)}, plan.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = apply.RunEach(ctx, client, p, func(step plan.Step, run func() error) error {
		fmt.Println("the Deployment of", step.Key.Name, "goes after", client.Writes())
		return run()
	})
	fmt.Println(err)
	// Output:
	// the Deployment of web goes after []
	// the Deployment of admin goes after [create shop/web]
	// <nil>
}

func ExampleGather() {
	client := servicetest.NewServer(servicetest.Options{})
	live, err := apply.Gather(
		context.Background(),
		client,
		[]*corev1.Service{service("web", 80)},
		plan.Options{Owner: shop(), Prune: true},
	)
	fmt.Println(live, client.Requests(), err)
	// Output: [] [list shop/ get shop/web] <nil>
}

func ExampleTeardown() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	opts := plan.Options{Owner: shop()}
	if _, err := apply.Reconcile(ctx, client, []*corev1.Service{service("web", 80)}, opts); err != nil {
		log.Fatal(err)
	}
	result, err := apply.Teardown(ctx, client, opts)
	fmt.Println(result.Outcomes, err)
	// Output: [delete shop/web: no longer desired (applied)] <nil>
}

// A controller that never prunes or recreates needs neither list nor delete.
func ExampleFuncs() {
	server := servicetest.NewServer(servicetest.Options{})
	client := apply.Funcs{GetFunc: server.Get, CreateFunc: server.Create, UpdateFunc: server.Update}
	_, err := apply.Reconcile(context.Background(), client, []*corev1.Service{service("web", 80)}, plan.Options{})
	fmt.Println(server.Requests(), err)
	// Output: [get shop/web create shop/web] <nil>
}

func ExampleMergePatch() {
	live := service("web", 80)
	live.ResourceVersion = "7"
	live.Labels = map[string]string{"tier": "gold", "team": "a"}
	merged := live.DeepCopy()
	delete(merged.Labels, "tier")

	patch, err := apply.MergePatch(live, merged)
	fmt.Println(string(patch), err)
	// Output: {"metadata":{"labels":{"tier":null},"resourceVersion":"7"}} <nil>
}

// typedClient stands in for client-go's, which this module does not import.
type typedClient struct{ apply.TypedClient }

func (typedClient) Get(context.Context, string, metav1.GetOptions) (*corev1.Service, error) {
	live := service("web", 81)
	live.ResourceVersion = "7"
	live.Annotations = map[string]string{"svckit/managed": "v1"} // An earlier pass made it.
	live.Spec.Type = corev1.ServiceTypeClusterIP
	return live, nil
}

func (typedClient) Create(_ context.Context, svc *corev1.Service, opts metav1.CreateOptions) (*corev1.Service, error) {
	fmt.Println("POST as", opts.FieldManager)
	return svc, nil
}

func (typedClient) Update(_ context.Context, svc *corev1.Service, _ metav1.UpdateOptions) (*corev1.Service, error) {
	fmt.Println("PUT port", svc.Spec.Ports[0].Port, "at version", svc.ResourceVersion)
	return svc, nil
}

func (typedClient) Patch(
	_ context.Context,
	_ string,
	kind types.PatchType,
	_ []byte,
	_ metav1.PatchOptions,
	_ ...string,
) (*corev1.Service, error) {
	fmt.Println("PATCH", kind)
	return service("web", 80), nil
}

func ExampleClientGo() {
	// In a controller, this is clientset.CoreV1().Services.
	services := func(string) typedClient { return typedClient{} }
	for _, client := range []apply.Client{apply.ClientGo(services), apply.ClientGoPatch(services)} {
		_, err := apply.Reconcile(context.Background(), client, []*corev1.Service{service("web", 80)}, plan.Options{})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// PUT port 80 at version 7
	// PATCH application/merge-patch+json
}

func ExamplePlan() {
	p, err := apply.Plan(
		context.Background(),
		servicetest.NewServer(servicetest.Options{}),
		[]*corev1.Service{service("web", 80)},
		plan.Options{},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p)
	// Output:
	// create shop/web: does not exist
	//     + spec.ports: 80/TCP
}

func ExampleReconcileOne() {
	client := servicetest.NewServer(servicetest.Options{})
	svc, _, err := apply.ReconcileOne(context.Background(), client, service("web", 80), plan.Options{Owner: shop()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(svc.Spec.ClusterIP)
	// Output: 10.96.1.1
}

func ExampleResult_Retry() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	if err := client.Seed(service("web", 80)); err != nil { // This one is not ours.
		log.Fatal(err)
	}
	desired := []*corev1.Service{service("web", 80)}

	result, err := apply.Reconcile(ctx, client, desired, plan.Options{Owner: shop()})
	after, failure := result.Retry(err)
	fmt.Println(after, failure)
	// Output: 1m0s <nil>
}

func ExampleResult_Condition() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	for generation, port := range []int32{80, 70000} {
		result, err := apply.Reconcile(ctx, client, []*corev1.Service{service("web", port)}, plan.Options{})
		condition := result.Condition(int64(generation), err)
		fmt.Println(condition.Type, condition.Status, condition.Reason)
	}
	// Output:
	// ServicesReady True Reconciled
	// ServicesReady False Invalid
}

// A dry run cannot see that an address is taken. So this recreate is undone, and then blocked.
func ExampleUndoneError() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	if err := seed(client, service("web", 80), service("admin", 90)); err != nil {
		log.Fatal(err)
	}
	web := service("web", 80)
	web.Spec.ClusterIP = "10.96.1.2" // This is admin's.

	for range 2 {
		result, err := apply.Reconcile(ctx, client, []*corev1.Service{web}, plan.Options{Recreate: plan.RecreateAlways})
		fmt.Println(result.Outcomes[0].Step.Action, result.Outcomes[0].State)
		var undone *apply.UndoneError
		if errors.As(err, &undone) {
			fmt.Println("back at", undone.Restored.Spec.ClusterIP)
		}
	}
	// Output:
	// recreate failed
	// back at 10.96.1.1
	// blocked refused
}

func ExampleCheckRecreates() {
	ctx := context.Background()
	client := servicetest.NewServer(servicetest.Options{})
	if err := seed(client, service("web", 80)); err != nil {
		log.Fatal(err)
	}
	web := service("web", 80)
	web.Spec.ClusterIP = "192.0.2.1" // This is outside the cluster's range.
	p, err := apply.Plan(ctx, client, []*corev1.Service{web}, plan.Options{Recreate: plan.RecreateAlways})
	if err != nil {
		log.Fatal(err)
	}
	client.Reset()
	err = apply.CheckRecreates(ctx, client, p)
	fmt.Println(apierrors.IsInvalid(err), client.Requests())
	// Output: true [dry-run-create shop/web]
}

func ExampleWithFieldManager() {
	// In a controller, this is clientset.CoreV1().Services.
	services := func(string) typedClient { return typedClient{} }
	client := apply.ClientGo(apply.WithFieldManager(services, "shop-operator"))
	if _, err := client.Create(context.Background(), service("web", 80)); err != nil {
		log.Fatal(err)
	}
	// Output: POST as shop-operator
}

// seed creates Services as an earlier pass would have.
func seed(client apply.Client, services ...*corev1.Service) error {
	_, err := apply.Reconcile(context.Background(), client, services, plan.Options{})
	return err
}
