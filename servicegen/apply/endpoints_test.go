package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func ExampleReconcileEndpoints() {
	ctx := context.Background()
	// In a controller, these are apply.ClientGo(clientset.CoreV1().Services) and
	// apply.ClientGoEndpoints(clientset.DiscoveryV1().EndpointSlices).
	server := servicetest.NewServer(servicetest.Options{})
	desired := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "sql", Port: 5432}}},
	}
	svc, _, err := apply.ReconcileOne(ctx, server, desired, plan.Options{})
	if err != nil {
		log.Fatal(err)
	}

	backends := []endpoints.Backend{{Address: "192.0.2.10"}, {Address: "192.0.2.11"}}
	result, err := apply.ReconcileEndpoints(
		ctx,
		server,
		svc,
		backends,
		endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress},
	)
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range result.Events() {
		fmt.Println(event.Reason, event.Message)
	}
	// Output:
	// EndpointSliceCreate Created EndpointSlice shop/db-227e1cbd76-4-0: lists 2 endpoints
}

// leftoverEndpoints stands in for client-go's client of the Endpoints in one namespace.
type leftoverEndpoints struct{}

//nolint:staticcheck // The deprecated type is what is retired.
func (leftoverEndpoints) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Endpoints, error) {
	return &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}, nil
}

func (leftoverEndpoints) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	fmt.Println("DELETE Endpoints", name)
	return nil
}

func ExampleWithLeftovers() {
	// In a controller, these are apply.ClientGoEndpoints(clientset.DiscoveryV1().EndpointSlices)
	// and clientset.CoreV1().Endpoints.
	slices := servicetest.NewServer(servicetest.Options{})
	legacy := func(string) leftoverEndpoints { return leftoverEndpoints{} }

	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "4f1c"}}
	backends := []endpoints.Backend{{Address: "192.0.2.10"}}
	opts := endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress, RetireLeftovers: true}
	_, err := apply.ReconcileEndpoints(context.Background(), apply.WithLeftovers(slices, legacy), svc, backends, opts)
	if err != nil {
		log.Fatal(err)
	}
	// Output: DELETE Endpoints db
}

func ExamplePlanEndpoints() {
	ctx, server := context.Background(), servicetest.NewServer(servicetest.Options{})
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "4f1c"}}
	backends := []endpoints.Backend{{Address: "192.0.2.10"}}

	p, err := apply.PlanEndpoints(
		ctx,
		server,
		svc,
		backends,
		endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("planned:", p.Writes(), "stored:", len(server.Slices()))
	if _, err := apply.Run(ctx, server, p); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored:", len(server.Slices()))
	// Output:
	// planned: 1 stored: 0
	// stored: 1
}

func TestRunEndpointsAfterAWriteGoesWrong(t *testing.T) {
	resource := discoveryv1.Resource("endpointslices")
	terminating := apierrors.NewForbidden(resource, "", errors.New("namespace"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	gone := apierrors.NewNotFound(resource, "")
	// The plan is a create, an update and a delete.
	tests := []struct {
		name    string
		write   int
		err     error
		want    []apply.OutcomeState
		fails   bool
		requeue time.Duration
	}{
		{
			name:  "a failure holds back only the cleanup",
			write: 1,
			err:   errors.New("timeout"),
			want:  []apply.OutcomeState{apply.Failed, apply.Applied, apply.Skipped},
			fails: true,
		},
		{
			name:    "a name that is taken ends the pass",
			write:   1,
			err:     apierrors.NewAlreadyExists(resource, ""),
			want:    []apply.OutcomeState{apply.Hidden, apply.Skipped, apply.Skipped},
			requeue: time.Second,
		},
		{
			name:    "a conflict ends the pass",
			write:   2,
			err:     apierrors.NewConflict(resource, "", errors.New("modified")),
			want:    []apply.OutcomeState{apply.Applied, apply.Hidden, apply.Skipped},
			requeue: time.Second,
		},
		{
			name:    "an update of what is gone ends the pass",
			write:   2,
			err:     gone,
			want:    []apply.OutcomeState{apply.Applied, apply.Hidden, apply.Skipped},
			requeue: time.Second,
		},
		{
			name:  "a delete of what is gone is a success",
			write: 3,
			err:   gone,
			want:  []apply.OutcomeState{apply.Applied, apply.Applied, apply.Applied},
		},
		{
			name:  "a terminating namespace is no failure",
			write: 1,
			err:   terminating,
			want:  []apply.OutcomeState{apply.NamespaceTerminating, apply.Applied, apply.Skipped},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, svc := servicetest.NewServer(servicetest.Options{}), fixture.Web("selector: null, uid: u")
			opts := endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress}
			fixture.Must(apply.ReconcileEndpoints(t.Context(), server, svc, slicetest.Range(0, 101), opts))
			server.Inject(tt.write, servicetest.FailBefore(tt.err))

			backends := append(slicetest.Range(0, 99), slicetest.At("2001:db8::1")...)
			result, err := apply.ReconcileEndpoints(t.Context(), server, svc, backends, opts)

			var states []apply.OutcomeState
			for _, outcome := range result.Outcomes {
				states = append(states, outcome.State)
			}
			assert.Equal(t, tt.want, states)
			assert.Equal(t, tt.fails, errors.Is(err, tt.err), err)
			assert.Equal(t, tt.fails, result.Events()[0].Type == corev1.EventTypeWarning)
			assert.Equal(t, tt.requeue, result.RequeueAfter)
		})
	}
}

// dropsEndpoints is a server whose webhook keeps only the first endpoint of a new slice.
type dropsEndpoints struct{ *servicetest.Server }

func (d dropsEndpoints) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	slice.Endpoints = slice.Endpoints[:1]
	return d.Server.CreateSlice(ctx, slice)
}

func TestAnAddressThatTheServerDropsIsReported(t *testing.T) {
	client := dropsEndpoints{servicetest.NewServer(servicetest.Options{})}
	result, err := apply.ReconcileEndpoints(t.Context(), client, fixture.Web("selector: null, uid: u"),
		slicetest.At("192.0.2.1", "192.0.2.2"), endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress})

	require.NoError(t, err)
	assert.Equal(t, []plan.Change{{Field: "endpoints[192.0.2.2]", From: "ready"}}, result.Outcomes[0].NotKept)
	assert.Equal(t, "EndpointSliceCreateNotKept", result.Events()[0].Reason)
}

type unlistable struct{ *servicetest.Server }

func (unlistable) ListSlices(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error) {
	return nil, context.DeadlineExceeded
}

func TestReconcileEndpointsWritesNothingThatItCouldNotRead(t *testing.T) {
	server, svc := servicetest.NewServer(servicetest.Options{}), fixture.Web("selector: null, uid: u")
	backends, opts := slicetest.At("192.0.2.1"), endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress}

	_, err := apply.ReconcileEndpoints(t.Context(), unlistable{server}, svc, backends, opts)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, server.Writes())

	_, err = apply.ReconcileEndpoints(t.Context(), nil, svc, backends, opts)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
