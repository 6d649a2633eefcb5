package controllerruntime_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/controllerruntime/servicefake"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// Database is a custom resource.
type Database struct {
	metav1.TypeMeta
	metav1.ObjectMeta

	Spec struct{ Service corev1.ServiceSpec }
}

func (db *Database) DeepCopyObject() runtime.Object {
	copied := &Database{TypeMeta: db.TypeMeta, ObjectMeta: *db.DeepCopy()}
	db.Spec.Service.DeepCopyInto(&copied.Spec.Service)
	return copied
}

// Operator gives each Database a Service for its clients, and one for its peers.
type Operator struct {
	services *controllerruntime.Services
}

func (o *Operator) SetupWithManager(mgr ctrl.Manager) (err error) {
	o.services, err = controllerruntime.New(mgr, controllerruntime.Options{Name: "db", Plan: plan.Options{Prune: true}})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Database{}).Owns(&corev1.Service{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), o))
}

func (o *Operator) Reconcile(ctx context.Context, db *Database) (ctrl.Result, error) {
	result, err := o.services.ApplySet(ctx, db, servicegen.Set{
		PodLabels: map[string]string{"example.com/database": db.Name},
		Ports:     []corev1.ContainerPort{{Name: "sql", ContainerPort: 5432}},
		Services: []servicegen.Template{
			{Override: &servicegen.Override{Spec: db.Spec.Service}},
			{Suffix: "-peers", Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true}},
		},
	})
	return o.services.Report(db, result, err)
}

// The whole Service code of a custom resource's controller, and a unit test of it.
func ExampleServices_ApplySet() {
	kinds := runtime.NewScheme()
	kinds.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Service{}, &corev1.ServiceList{})
	kinds.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &Database{})
	server := servicetest.NewServer(servicetest.Options{})
	c := servicefake.Wrap(fake.NewClientBuilder().WithScheme(kinds).Build(), server)
	o := &Operator{services: controllerruntime.NewForClient(c, controllerruntime.Options{})}

	db := &Database{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders", UID: "u1"}}
	for range 2 {
		result, err := o.Reconcile(context.Background(), db)
		fmt.Println("done:", result.IsZero(), "error:", err)
	}
	fmt.Println(server.Writes())
	// Output:
	// done: true error: <nil>
	// done: true error: <nil>
	// [create shop/orders create shop/orders-peers]
}
