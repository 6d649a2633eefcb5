package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(25 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out until %s", what)
	}
}

func configMap(name string, finalizers ...string) *corev1.ConfigMap {
	key := fixture.Key(name)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Finalizers: finalizers},
	}
}

func ownedBy(obj client.Object) plan.Options {
	return plan.Options{Owner: fixture.Must(ownership.For(obj)), Prune: true}
}

func TestWithTheGarbageCollector(t *testing.T) {
	c := collected.use(t)
	services := c.services()
	web, key := fixture.Services("web"), fixture.Key("web")
	isGone := func(t *testing.T) func() bool { return func() bool { return get(t, services, key) == nil } }
	// A Service that is still there when a later orphan has gone was not collected.
	letItRun := func(t *testing.T) {
		create(
			t,
			services,
			fixture.Service("canary", "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: nobody, uid: nobody}]"),
		)
		eventually(t, "the collector has run", func() bool { return get(t, services, fixture.Key("canary")) == nil })
	}
	test := func(name string, body func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			c.use(t)
			body(t)
		})
	}

	for name, owner := range map[string]client.Object{"namespaced": configMap("plain"), "cluster-scoped": &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "wide"}}} {
		test(fmt.Sprintf("a Service lives as long as its %s owner", name), func(t *testing.T) {
			c.add(t, owner)
			reconcile(t, services, web, ownedBy(owner))
			letItRun(t)
			requireQuiet(t, services, web, ownedBy(owner))
			require.NoError(t, c.client.Delete(t.Context(), owner))
			eventually(t, "it is collected", isGone(t))
		})
	}

	test("an owner in another namespace keeps its Service until a teardown", func(t *testing.T) {
		owner := configMap("edge/far")
		c.add(t, owner)
		opts := ownedBy(owner)
		opts.PruneNamespaces = []string{fixture.Namespace}
		reconcile(t, services, web, opts)
		letItRun(t)
		requireQuiet(t, services, web, opts)
		fixture.Must(apply.Teardown(t.Context(), services, opts))
		require.True(t, isGone(t)())
	})

	test("a shared Service goes with its last owner", func(t *testing.T) {
		a, b := configMap("a"), configMap("b")
		c.add(t, a, b)
		asA, asB := ownedBy(a), ownedBy(b)
		asA.Ownership.Reference = ownership.Shared
		asB.Ownership.Reference = ownership.Shared
		reconcile(t, services, web, asA)
		uid := reconcile(t, services, web, asB).Service(key).UID
		requireQuiet(t, services, web, asA)
		requireQuiet(t, services, web, asB)

		require.NoError(t, c.client.Delete(t.Context(), a))
		eventually(t, "a's reference is gone", func() bool { return len(get(t, services, key).OwnerReferences) == 1 })
		stored := reconcile(t, services, fixture.Services("web: type: NodePort"), asB).Service(key)
		require.Equal(t, uid, stored.UID)
		require.Len(t, stored.Labels, 1, "a's marker is cleared away")
		require.NoError(t, c.client.Delete(t.Context(), b))
		eventually(t, "it is collected", isGone(t))
	})

	test("nothing is recreated during a foreground deletion", func(t *testing.T) {
		owner := configMap("foreground", "example.com/hold")
		c.add(t, owner)
		reconcile(t, services, web, ownedBy(owner))
		require.NoError(t, c.client.Delete(t.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		eventually(t, "it is collected", isGone(t))
		require.NoError(t, c.client.Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		requireQuiet(t, services, web, ownedBy(owner))
	})

	test("an orphan stays one, even through a teardown", func(t *testing.T) {
		owner := configMap("orphaning", "example.com/hold")
		c.add(t, owner)
		reconcile(t, services, web, ownedBy(owner))
		require.NoError(t, c.client.Delete(t.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		eventually(t, "it is orphaned", func() bool { return len(get(t, services, key).OwnerReferences) == 0 })
		require.NoError(t, c.client.Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		requireQuiet(t, services, web, ownedBy(owner))
		fixture.Must(apply.Teardown(t.Context(), services, ownedBy(owner)))
		require.False(t, isGone(t)())
	})

	test("a stale copy of an orphaning owner does not get its reference back", func(t *testing.T) {
		owner := configMap("stale")
		c.add(t, owner)
		stale := ownedBy(owner)
		reconcile(t, services, web, stale)
		require.NoError(t, c.client.Delete(t.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		eventually(t, "it is orphaned", func() bool { return len(get(t, services, key).OwnerReferences) == 0 })

		confirming := services
		confirming.ConfirmOwnerFunc = func(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
			found, err := c.clientset.CoreV1().ConfigMaps(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			return err == nil && found.UID == ref.UID && found.DeletionTimestamp == nil, client.IgnoreNotFound(err)
		}
		require.Equal(t, []plan.Action{plan.Wait}, actions(reconcile(t, confirming, web, stale)))
		require.Equal(t, []plan.Action{plan.None}, actions(reconcile(t, services, web, stale)), "with no way to confirm")
		letItRun(t)
		require.False(t, isGone(t)())
	})

	test("a restored backup is reclaimed in place", func(t *testing.T) {
		owner := configMap("restored")
		c.add(t, owner)
		backedUp := ownedBy(owner)
		backedUp.Owner.UID = "before-the-backup"
		backedUp.Ownership.Reference = ownership.NoReference
		before := reconcile(t, services, fixture.Services("web: type: NodePort"), backedUp).Service(key)
		after := reconcile(t, services, fixture.Services("web: type: NodePort"), ownedBy(owner)).Service(key)
		requireSame(t, before.Spec, after.Spec)
		require.True(t, metav1.IsControlledBy(after, owner))
		letItRun(t)
		requireQuiet(t, services, fixture.Services("web: type: NodePort"), ownedBy(owner))
	})

	test("a recreated owner gets its Service, whoever wins the race", func(t *testing.T) {
		first, second := configMap("twice"), configMap("twice")
		c.add(t, first)
		reconcile(t, services, web, ownedBy(first))
		require.NoError(t, c.client.Delete(t.Context(), first))
		c.add(t, second)
		_, _ = apply.Reconcile(t.Context(), services, web, ownedBy(second)) // The collector may get in between.
		letItRun(t)
		require.True(t, metav1.IsControlledBy(reconcile(t, services, web, ownedBy(second)).Service(key), second))
		letItRun(t)
		requireQuiet(t, services, web, ownedBy(second))
	})
}
