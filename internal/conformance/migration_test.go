package conformance

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// docs/migrating.md quotes from the functions whose names start with "after".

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

func afterEditingCallback(
	ctx context.Context,
	c client.Client,
	key client.ObjectKey,
	mutate func(*corev1.Service) error,
) error {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	desired := svc.DeepCopy()
	if err := mutate(desired); err != nil {
		return err
	}
	_, err := controllerutil.CreateOrUpdate(ctx, c, svc, func() error {
		return plan.MergeInto(desired, svc, plan.MergeOptions{Scope: plan.Exactly(plan.FieldLabels)})
	})
	return err
}

func afterServerSideApply(
	ctx context.Context,
	clientset kubernetes.Interface,
	owner ownership.Owner,
	desired []*corev1.Service,
) error {
	services := apply.ClientGoPatch(apply.WithFieldManager(clientset.CoreV1().Services, fieldManager))
	_, err := apply.Reconcile(ctx, services, desired, plan.Options{
		Owner: owner,
		Merge: plan.MergeOptions{Record: plan.Record{}.SeededFromManager(fieldManager)},
	})
	return err
}

func afterClientGo(
	ctx context.Context,
	clientset kubernetes.Interface,
	owner ownership.Owner,
	desired []*corev1.Service,
) error {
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

const (
	balancerFields = "type: LoadBalancer, externalTrafficPolicy: Local, ipFamilyPolicy: PreferDualStack"
	dnsPorts       = "{name: t, port: 53}, {name: u, port: 53, protocol: UDP}"
)

// clientsFor returns clients that write as the field manager of the old code.
func clientsFor(config *rest.Config) clients {
	config = rest.CopyConfig(config)
	config.UserAgent = fieldManager
	return clients{
		typed:   kubernetes.NewForConfigOrDie(config),
		generic: fixture.Must(client.New(config, client.Options{})),
	}
}

func TestMigration(t *testing.T) {
	type step = func(context.Context, clients, *corev1.Service) error
	owner := fixture.Must(ownership.For(peerOwner()))
	for name, c := range map[string]struct{ before, after step }{
		"from CreateOrUpdate": {withCreateOrUpdate, func(ctx context.Context, c clients, svc *corev1.Service) error {
			return afterCreateOrUpdate(ctx, c.generic, peerOwner(), svc)
		}},
		"from a callback that edits the live Service": {withCreateOrUpdate, func(ctx context.Context, c clients, want *corev1.Service) error {
			return afterEditingCallback(ctx, c.generic, client.ObjectKeyFromObject(want), func(svc *corev1.Service) error {
				svc.Labels = want.Labels
				svc.Spec = want.Spec
				return controllerutil.SetControllerReference(peerOwner(), svc, c.generic.Scheme())
			})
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
			both := clientsFor(config)
			const fields = balancerFields + ", ports: [" + dnsPorts + "]"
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

func afterRollback(
	ctx context.Context,
	services apply.Client,
	desired []*corev1.Service,
	opts plan.Options,
	applyManager string,
) error {
	_, err := apply.MoveOut(ctx, services, desired, opts, plan.MoveOutOptions{ApplyManager: applyManager})
	return err
}

// A controller moves to svckit in a release that also drops an annotation and the source
// ranges. It gains a port and a label under svckit, and is then rolled back.
func TestMovingInAndOut(t *testing.T) {
	const (
		oldRelease = balancerFields + ", ports: [" + dnsPorts + "], annotations: {dropped: x}, loadBalancerSourceRanges: [192.0.2.0/24]"
		newRelease = balancerFields + ", ports: [" + dnsPorts + "]"
		grown      = balancerFields + ", ports: [" + dnsPorts + ", {name: http, port: 80}], labels: {added: x}"
	)
	fromManager := plan.Record{}.SeededFromManager(fieldManager)
	fromList := plan.Record{}.SeededWith(
		plan.FieldKey(plan.FieldAnnotations, "dropped"),
		plan.FieldLoadBalancerSourceRanges,
	)
	for _, c := range []struct {
		name         string
		old          func(context.Context, clients, *corev1.Service) error
		record       plan.Record
		patch        bool
		applyManager string
	}{
		{name: "CreateOrUpdate, seeded from its manager", old: withTidyCallback, record: fromManager},
		{name: "CreateOrUpdate, seeded from a list, by patches", old: withTidyCallback, record: fromList, patch: true},
		{
			name:         "server-side apply, seeded from its manager, by patches",
			old:          withServerSideApply,
			record:       fromManager,
			patch:        true,
			applyManager: fieldManager,
		},
		{
			name:         "server-side apply, seeded from a list",
			old:          withServerSideApply,
			record:       fromList,
			applyManager: fieldManager,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			config, writes := countingWrites(dualStack.use(t).config)
			both := clientsFor(config)
			services := apply.ClientGo(both.typed.CoreV1().Services)
			if c.patch {
				services = apply.ClientGoPatch(both.typed.CoreV1().Services)
			}
			opts := plan.Options{Owner: fixture.Must(ownership.For(peerOwner())), Merge: plan.MergeOptions{Record: c.record}}
			stored := func() *corev1.Service { return get(t, services, fixture.Key("web")) }
			require.NoError(t, c.old(t.Context(), both, fixture.Web(oldRelease)))
			edit(t, dualStack.services(), fixture.Key("web"), func(svc *corev1.Service) { svc.Annotations["foreign"] = "x" })
			original := stored()

			t.Log("moving in removes what the old code set, and nothing else")
			writes.Store(0)
			reconcile(t, services, []*corev1.Service{fixture.Web(newRelease)}, opts)
			reconcile(t, services, []*corev1.Service{fixture.Web(newRelease)}, opts)
			require.EqualValues(t, 1, writes.Load())
			original.Spec.LoadBalancerSourceRanges = nil
			requireSame(t, original.Spec, stored().Spec)
			require.NotContains(t, stored().Annotations, "dropped")
			require.Contains(t, stored().Annotations, "foreign")

			t.Log("moving out takes our keys off in one write, and nothing else")
			desired := []*corev1.Service{fixture.Web(grown)}
			reconcile(t, services, desired, opts)
			before := stored()
			writes.Store(0)
			for range 2 {
				require.NoError(t, afterRollback(t.Context(), services, desired, opts, c.applyManager))
			}
			require.EqualValues(t, 1, writes.Load())
			requireSame(t, before.Spec, stored().Spec)
			requireSame(t, before.OwnerReferences, stored().OwnerReferences)
			requireSame(t, map[string]string{"added": "x"}, stored().Labels)
			requireSame(t, map[string]string{"foreign": "x"}, stored().Annotations)

			t.Log("the old code changes nothing, and is quiet")
			require.NoError(t, c.old(t.Context(), both, fixture.Web(grown)))
			settled := stored()
			requireSame(t, before.Spec, settled.Spec)
			require.NoError(t, c.old(t.Context(), both, fixture.Web(grown)))
			requireSame(t, settled, stored())

			t.Log("the old code can remove what was added under svckit")
			require.NoError(t, c.old(t.Context(), both, fixture.Web(newRelease)))
			requireSame(t, original.Spec, stored().Spec)
			require.Empty(t, stored().Labels)
			require.Equal(t, original.UID, stored().UID)
		})
	}
}

// withTidyCallback is old code that keeps others' annotations, and the node
// ports of the ports that stay.
func withTidyCallback(ctx context.Context, c clients, desired *corev1.Service) error {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c.generic, svc, func() error {
		svc.Labels = desired.Labels
		for key, value := range desired.Annotations {
			metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value)
		}
		ports := slices.Clone(desired.Spec.Ports)
		for i, port := range ports {
			if j := slices.IndexFunc(
				svc.Spec.Ports,
				func(live corev1.ServicePort) bool { return live.Name == port.Name },
			); j >= 0 {
				ports[i] = svc.Spec.Ports[j]
			}
		}
		svc.Spec.Ports = ports
		svc.Spec.Type = desired.Spec.Type
		svc.Spec.Selector = desired.Spec.Selector
		svc.Spec.ExternalTrafficPolicy = desired.Spec.ExternalTrafficPolicy
		svc.Spec.IPFamilyPolicy = desired.Spec.IPFamilyPolicy
		svc.Spec.LoadBalancerSourceRanges = desired.Spec.LoadBalancerSourceRanges
		return controllerutil.SetControllerReference(peerOwner(), svc, c.generic.Scheme())
	})
	return err
}

// This controller is like Envoy Gateway. It applies, knows its Services by their labels,
// gives them a plain reference to a cluster-scoped object, and lets a user rename them.
func TestMovingInWithLabelsAsTheClaim(t *testing.T) {
	const fields = balancerFields + ", ports: [" + dnsPorts + "], labels: {gateway: a}" +
		", ownerReferences: [{apiVersion: example.com/v1, kind: GatewayClass, name: class, uid: class-uid}]"
	opts := plan.Options{
		Ownership: ownership.Policy{Marker: ownership.Labels(map[string]string{"gateway": "a"})},
		Prune:     true,
		Merge:     plan.MergeOptions{Record: plan.Record{}.SeededFromManager(fieldManager)},
	}
	for _, c := range []struct {
		name   string
		passes []string
		writes int
	}{
		{name: "the upgrade writes once", passes: []string{"web", "web"}, writes: 1},
		{name: "a rename after the upgrade prunes", passes: []string{"web", "new", "new"}, writes: 3},
		{name: "a rename with the upgrade prunes", passes: []string{"new", "new"}, writes: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			config, writes := countingWrites(dualStack.use(t).config)
			both := clientsFor(config)
			applied := fixture.YAML[corev1ac.ServiceApplyConfiguration](string(fixture.Must(json.Marshal(fixture.Web(fields)))))
			applied.WithAPIVersion("v1").WithKind("Service").Status = nil
			old, err := both.typed.CoreV1().Services(fixture.Namespace).
				Apply(t.Context(), &applied, metav1.ApplyOptions{FieldManager: fieldManager})
			require.NoError(t, err)
			writes.Store(0)
			services := controllerruntime.NewForClient(both.generic, controllerruntime.Options{Name: fieldManager, Patch: true})

			for _, name := range c.passes {
				reconcile(t, services.Client(), []*corev1.Service{fixture.Service(name, fields)}, opts)
			}

			require.EqualValues(t, c.writes, writes.Load())
			remaining := fixture.Must(services.Client().List(t.Context(), fixture.Namespace, labels.Everything()))
			require.Len(t, remaining, 1)
			require.Equal(t, c.passes[len(c.passes)-1], remaining[0].Name)
			requireSame(t, old.OwnerReferences, remaining[0].OwnerReferences)
			if remaining[0].Name == old.Name {
				requireSame(t, old.Spec, remaining[0].Spec)
			}
		})
	}
}
