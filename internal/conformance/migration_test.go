package conformance

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// docs/migrating.md quotes the three functions that follow.

func afterCreateOrUpdate(ctx context.Context, c client.Client, owner client.Object, desired *corev1.Service) error {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, svc, func() error {
		if err := plan.MergeInto(desired, svc, plan.MergeOptions{}); err != nil {
			return err
		}
		return controllerutil.SetControllerReference(owner, svc, c.Scheme())
	})
	return err
}

func afterServerSideApply(ctx context.Context, clientset kubernetes.Interface, owner ownership.Owner, desired []*corev1.Service) error {
	_, err := apply.Reconcile(ctx, apply.ClientGoPatch(clientset.CoreV1().Services), desired, plan.Options{Owner: owner})
	return err
}

func afterClientGo(ctx context.Context, clientset kubernetes.Interface, owner ownership.Owner, desired []*corev1.Service) error {
	_, err := apply.Reconcile(ctx, apply.ClientGo(clientset.CoreV1().Services), desired, plan.Options{
		Owner:     owner,
		Ownership: ownership.Policy{Takeover: ownership.Adopt},
		Prune:     true,
	})
	return err
}

func withClientGo(ctx context.Context, c clients, desired *corev1.Service) error {
	services := c.typed.CoreV1().Services(desired.Namespace)
	live, err := services.Get(ctx, desired.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = services.Create(ctx, desired, metav1.CreateOptions{})
	} else if err == nil {
		live.Spec = desired.Spec
		_, err = services.Update(ctx, live, metav1.UpdateOptions{})
	}
	return err
}

func TestMigration(t *testing.T) {
	type step = func(context.Context, clients, *corev1.Service) error
	owner := fixture.Must(ownership.For(peerOwner()))
	for name, c := range map[string]struct{ before, after step }{
		"from CreateOrUpdate": {withCreateOrUpdate, func(ctx context.Context, c clients, svc *corev1.Service) error {
			return afterCreateOrUpdate(ctx, c.generic, peerOwner(), svc)
		}},
		"from server-side apply": {withServerSideApply, func(ctx context.Context, c clients, svc *corev1.Service) error {
			return afterServerSideApply(ctx, c.typed, owner, []*corev1.Service{svc})
		}},
		"from typed client-go": {withClientGo, func(ctx context.Context, c clients, svc *corev1.Service) error {
			return afterClientGo(ctx, c.typed, owner, []*corev1.Service{svc})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			config, writes := countingWrites(dualStack.use(t).config)
			both := clients{kubernetes.NewForConfigOrDie(config), fixture.Must(client.New(config, client.Options{}))}
			const fields = "type: LoadBalancer, externalTrafficPolicy: Local, ipFamilyPolicy: PreferDualStack, ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP}]"
			stored := func() *corev1.Service { return get(t, dualStack.services(), fixture.Key("web")) }
			require.NoError(t, c.before(t.Context(), both, fixture.Web(fields+", labels: {a: b}")))
			old := stored()

			for range 3 {
				require.NoError(t, c.after(t.Context(), both, fixture.Web(fields+", labels: {a: b}")))
			}
			require.EqualValues(t, 2, writes.Load(), "the create, and one write of bookkeeping")
			require.Equal(t, old.UID, stored().UID)
			requireSame(t, old.Spec, stored().Spec)

			require.NoError(t, c.after(t.Context(), both, fixture.Web(fields)))
			require.NotContains(t, stored().Labels, "a")
			require.NoError(t, c.after(t.Context(), both, fixture.Service("new", fields)))
			require.True(t, metav1.IsControlledBy(get(t, dualStack.services(), fixture.Key("new")), peerOwner()))
		})
	}
}
