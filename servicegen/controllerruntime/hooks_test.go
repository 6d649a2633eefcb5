package controllerruntime_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/controllerruntime/servicefake"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestAHookSeesTheWholeServiceThatIsDeleted(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	var seen *corev1.Service
	hooked := interceptor.NewClient(servicefake.Wrap(fake.NewClientBuilder().Build(), server), interceptor.Funcs{
		Delete: func(ctx context.Context, next client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			seen = obj.(*corev1.Service).DeepCopy()
			return next.Delete(ctx, obj, opts...)
		},
	})
	services := controllerruntime.NewForClient(
		hooked,
		controllerruntime.Options{Name: "web", Plan: plan.Options{Prune: true}},
	)
	_, err := (&Reconciler{services: services}).Reconcile(t.Context(), deployment())
	require.NoError(t, err)
	stored := server.Services()[0]

	_, err = services.Reconcile(t.Context(), deployment(), nil)
	require.NoError(t, err)
	assert.Equal(t, stored, seen)
	assert.Empty(t, server.Services())
}
