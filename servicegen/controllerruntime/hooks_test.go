package controllerruntime_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/svckit/svckit/internal/fixture"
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

// withHook returns Services from New whose client calls hook before each write, and sends what that returns.
// The manager's own client has no server behind it, so a request that goes round the hook fails.
func withHook(
	t *testing.T,
	server *servicetest.Server,
	hook func(verb servicetest.Verb, svc *corev1.Service) (*corev1.Service, error),
) *controllerruntime.Services {
	plain := servicefake.Wrap(fake.NewClientBuilder().WithObjects(owner()).Build(), server)
	through := func(verb servicetest.Verb, obj client.Object, send func(client.Object) error) error {
		svc, err := hook(verb, obj.(*corev1.Service))
		if err != nil {
			return err
		}
		return send(svc)
	}
	hooked := interceptor.NewClient(plain, interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if len((&client.CreateOptions{}).ApplyOptions(opts).DryRun) > 0 {
				return next.Create(ctx, obj, opts...)
			}
			return through(servicetest.Create, obj, func(svc client.Object) error { return next.Create(ctx, svc, opts...) })
		},
		Update: func(ctx context.Context, next client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return through(servicetest.Update, obj, func(svc client.Object) error { return next.Update(ctx, svc, opts...) })
		},
		Delete: func(ctx context.Context, next client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return through(servicetest.Delete, obj, func(svc client.Object) error { return next.Delete(ctx, svc, opts...) })
		},
	})
	return fixture.Must(controllerruntime.New(newManager(t, `{"gitVersion": "v1.34.3"}`), controllerruntime.Options{
		Name: "web", Client: hooked, APIReader: plain, Plan: plan.Options{Recreate: plan.RecreateAlways},
	}))
}

func owner() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "main", UID: "main-uid"}}
}

func TestTheHooksOfOptionsClientSeeEveryWrite(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	var seen []servicetest.Verb
	services := withHook(t, server, func(verb servicetest.Verb, svc *corev1.Service) (*corev1.Service, error) {
		seen = append(seen, verb)
		return svc, nil
	})
	for _, desired := range []string{"web", "web: type: NodePort", "web: clusterIP: None"} {
		fixture.Must(services.Apply(t.Context(), owner(), fixture.Services(desired)))
	}
	fixture.Must(services.Teardown(t.Context(), owner()))
	assert.Equal(t, []servicetest.Verb{
		servicetest.Create, servicetest.Update, servicetest.Delete, servicetest.Create, servicetest.Delete,
	}, seen)
	assert.Len(t, server.Writes(), len(seen))
}

func TestTheResultHasWhatIsStoredIfAHookSendsACopy(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	services := withHook(t, server, func(_ servicetest.Verb, svc *corev1.Service) (*corev1.Service, error) {
		return svc.DeepCopy(), nil
	})
	for _, desired := range []string{"web", "web: type: NodePort"} {
		result := fixture.Must(services.Apply(t.Context(), owner(), fixture.Services(desired)))
		assert.Equal(t, server.Service(fixture.Key("web")), result.Service(fixture.Key("web")))
	}
}

func TestNoCreateFollowsADeleteThatAHookRefuses(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	refusal := apierrors.NewForbidden(corev1.Resource("services"), "web", errors.New("it is in use"))
	var seen []servicetest.Verb
	services := withHook(t, server, func(verb servicetest.Verb, svc *corev1.Service) (*corev1.Service, error) {
		seen = append(seen, verb)
		if verb == servicetest.Delete {
			return nil, refusal
		}
		return svc, nil
	})
	fixture.Must(services.Apply(t.Context(), owner(), fixture.Services("web")))

	_, err := services.Apply(t.Context(), owner(), fixture.Services("web: clusterIP: None"))
	assert.ErrorIs(t, err, refusal)
	assert.Equal(t, []servicetest.Verb{servicetest.Create, servicetest.Delete}, seen)
	assert.Len(t, server.Writes(), 1)
}
