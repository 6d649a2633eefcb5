package controllerruntime_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
)

func ExampleServices_ReconcileEndpoints() {
	c, _ := newCluster()
	recorder := events.NewFakeRecorder(10)
	services := controllerruntime.NewForClient(c, controllerruntime.Options{Recorder: recorder})
	ctx, owner, desired := context.Background(), deployment(), service("shop", "db")
	backends := []endpoints.Backend{{Address: "192.0.2.10"}}

	reconcileDatabase := func() (reconcile.Result, error) {
		result, err := services.Apply(ctx, owner, []*corev1.Service{desired})
		next, err := services.Report(owner, result, err)
		stored := result.Service(client.ObjectKeyFromObject(desired))
		if err != nil || stored == nil {
			return next, err
		}
		return services.ReconcileEndpoints(
			ctx,
			owner,
			stored,
			backends,
			endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress},
		)
	}

	next, err := reconcileDatabase()
	fmt.Println(next.IsZero(), err)
	fmt.Println(<-recorder.Events)
	fmt.Println(<-recorder.Events)
	// Output:
	// true <nil>
	// Normal ServiceCreate Created Service shop/db
	// Normal EndpointSliceCreate Created EndpointSlice shop/db-227e1cbd76-4-0: lists 1 endpoint
}

func ExampleServices_EnqueueSliceOwners() {
	c, _ := newCluster()
	services := controllerruntime.NewForClient(c, controllerruntime.Options{})
	ctx := context.Background()
	if _, err := services.Reconcile(ctx, deployment(), []*corev1.Service{service("shop", "db")}); err != nil {
		panic(err)
	}

	// Pass this to the builder: Watches(&discoveryv1.EndpointSlice{}, owners).
	owners, err := services.EnqueueSliceOwners(&appsv1.Deployment{})
	if err != nil {
		panic(err)
	}

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	for _, name := range []string{"db", "unknown", ""} {
		meta := metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{discoveryv1.LabelServiceName: name}}
		owners.Delete(ctx, event.DeleteEvent{Object: &discoveryv1.EndpointSlice{ObjectMeta: meta}}, queue)
	}
	request, _ := queue.Get()
	fmt.Println(request, queue.Len())
	// Output: shop/web 0
}

func TestEndpointsClientUpdatesAndRetires(t *testing.T) {
	svc := service("shop", "db")
	svc.UID = "db-uid"
	stale := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "stale", Labels: map[string]string{
			discoveryv1.LabelServiceName: "db",
			discoveryv1.LabelManagedBy:   "endpointslice-controller.k8s.io",
		}},
	}
	//nolint:staticcheck // The deprecated object is what gets retired.
	c, _ := newCluster(stale, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}})
	slices := controllerruntime.NewForClient(c, controllerruntime.Options{}).EndpointsClient()

	for _, address := range []string{"192.0.2.1", "192.0.2.2"} {
		backends := []endpoints.Backend{{Address: address}}
		_, err := apply.ReconcileEndpoints(
			t.Context(),
			slices,
			svc,
			backends,
			endpoints.Options{Manager: "m", Allow: endpoints.AnyAddress, RetireLeftovers: true},
		)
		require.NoError(t, err)
	}

	live, err := slices.ListSlices(t.Context(), "shop", labels.Everything())
	require.NoError(t, err)
	require.Len(t, live, 1)
	assert.Equal(t, []string{"192.0.2.2"}, live[0].Endpoints[0].Addresses)
	_, err = slices.GetEndpoints(t.Context(), client.ObjectKeyFromObject(svc))
	assert.True(t, apierrors.IsNotFound(err), err)
}

func TestReconcileEndpointsDoesNotRetryBadInput(t *testing.T) {
	c, _ := newCluster()
	recorder := events.NewFakeRecorder(10)
	services := controllerruntime.NewForClient(c, controllerruntime.Options{Recorder: recorder})

	_, err := services.ReconcileEndpoints(t.Context(), deployment(), service("shop", "web"), nil, endpoints.Options{})

	assert.ErrorIs(t, err, reconcile.TerminalError(nil))
	require.Len(t, recorder.Events, 1)
	assert.Contains(t, <-recorder.Events, "Warning")
}
