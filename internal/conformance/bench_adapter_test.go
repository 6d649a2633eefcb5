package conformance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// BenchmarkQuietPass is a pass that finds no change, as the README's operators make it: through
// a manager with default options, whose cache holds what the real server stored.
func BenchmarkQuietPass(b *testing.B) {
	for _, owners := range []int{1, 10000} {
		b.Run(fmt.Sprint("owners=", owners), func(b *testing.B) {
			const nodePort = corev1.ServiceTypeNodePort
			o := startBenchOperator(b)
			works := []struct {
				name       string
				ours, peer quietPass
			}{
				{"Generate+Reconcile", o.generateAndReconcile(b), o.createOrUpdateForWorkload(b)},
				{"ApplySet", o.applySet(b, "orders", ""), o.createOrUpdateForResource(b, "peer-orders", "")},
				{"ApplySet+override", o.applySet(b, "open", nodePort), o.createOrUpdateForResource(b, "peer-open", nodePort)},
				{"Backends", o.applyBackends(b), o.createOrUpdateForWorkload(b)},
				{"Sync", o.sync(b), o.createOrUpdateCopy(b)},
			}
			for _, work := range works {
				settleQuietPass(b, work.ours)
				settleQuietPass(b, work.peer)
			}
			services := o.addBystanders(b, &corev1.Service{}, owners-1)
			slices := o.addBystanders(b, &discoveryv1.EndpointSlice{}, owners-1)

			for _, work := range works {
				b.Run("work="+work.name, func(b *testing.B) { compare(b, work.ours, work.peer) })
			}
			require.GreaterOrEqual(b, len(services.ListKeys()), owners, "the cache has dropped the bystanders")
			require.GreaterOrEqual(b, len(slices.ListKeys()), owners, "the cache has dropped the bystanders")
		})
	}
}

// quietPass makes one pass, and reports whether it found nothing to do.
type quietPass func(context.Context) bool

// settleQuietPass returns once the cache has had time to show all that the pass writes.
func settleQuietPass(b *testing.B, pass quietPass) {
	for range 3 {
		pass(b.Context())
		time.Sleep(50 * time.Millisecond)
	}
	require.Eventually(b, func() bool { return pass(b.Context()) }, time.Minute, 50*time.Millisecond)
}

// compare lets the two take turns, so that a slow moment of the machine falls on both.
func compare(b *testing.B, ours, peer quietPass) {
	const passesInTurn = 100
	turn := func(pass quietPass) time.Duration {
		ctx, start := b.Context(), time.Now()
		for range passesInTurn {
			if !pass(ctx) {
				b.Fatal("found a change")
			}
		}
		return time.Since(start)
	}
	var ourTime, peerTime time.Duration
	b.ReportAllocs()
	for b.Loop() {
		ourTime += turn(ours)
		peerTime += turn(peer)
	}
	b.ReportMetric(float64(ourTime)/float64(b.N*passesInTurn), "ns/op")
	b.ReportMetric(float64(peerTime)/float64(b.N*passesInTurn), "peer-ns/op")
	b.ReportMetric(float64(ourTime)/float64(peerTime), "of-peer")

	for prefix, pass := range map[string]quietPass{"": ours, "peer-": peer} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		turn(pass)
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64((after.TotalAlloc-before.TotalAlloc)/passesInTurn), prefix+"B/op")
		b.ReportMetric(float64((after.Mallocs-before.Mallocs)/passesInTurn), prefix+"allocs/op")
	}
}

// benchOperator is a running manager, with the adapter as the README sets it up.
type benchOperator struct {
	*cluster
	manager ctrl.Manager
	adapter *controllerruntime.Services
}

func startBenchOperator(b *testing.B) benchOperator {
	c := cached.use(b)
	manager := quietManager(c.config, ctrl.Options{})
	adapter := fixture.Must(
		controllerruntime.New(manager, controllerruntime.Options{Name: "db", Plan: plan.Options{Prune: true}}),
	)
	startManager(b, manager)
	require.True(b, manager.GetCache().WaitForCacheSync(b.Context()))
	b.Cleanup(func() { c.clearSlices(b) })
	return benchOperator{cluster: c, manager: manager, adapter: adapter}
}

// addBystanders puts copies of the object that has backends into the cache's own store, each with
// a name and labels of its own. The server would take minutes to create as many.
func (o benchOperator) addBystanders(b *testing.B, kind client.Object, count int) toolscache.Store {
	store := fixture.Must(o.manager.GetCache().GetInformer(b.Context(), kind)).(toolscache.SharedIndexInformer).GetStore()
	var model client.Object
	for _, item := range store.List() {
		if obj := item.(client.Object); strings.HasPrefix(obj.GetName(), "external") {
			model = obj
		}
	}
	for i := range count {
		name := fmt.Sprint("other-", i)
		other := model.DeepCopyObject().(client.Object)
		other.SetName(name)
		for _, key := range []string{"svckit/owner", discoveryv1.LabelServiceName} {
			if _, isSet := other.GetLabels()[key]; isSet {
				other.GetLabels()[key] = name
			}
		}
		require.NoError(b, store.Add(other))
	}
	runtime.GC()
	return store
}

var threePorts = []corev1.ContainerPort{
	{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP},
	{Name: "grpc", ContainerPort: 8081, Protocol: corev1.ProtocolTCP},
	{Name: "metrics", ContainerPort: 9090, Protocol: corev1.ProtocolTCP},
}

// workload returns a stored Deployment whose rollout is over.
func (o benchOperator) workload(b *testing.B, name string) *appsv1.Deployment {
	like := fixture.Typical(0)
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: name, Labels: like.Labels}}
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: like.Spec.Selector}
	d.Spec.Template.Labels = like.Labels
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app", Ports: threePorts}}
	o.addOrGet(b, d)
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1}
	return d
}

// resource stands for a custom resource, of which only the metadata is read.
func (o benchOperator) resource(b *testing.B, name string) client.Object {
	owner := configMap(name)
	o.addOrGet(b, owner)
	return owner
}

func (o benchOperator) addOrGet(b *testing.B, obj client.Object) {
	if o.client.Get(b.Context(), client.ObjectKeyFromObject(obj), obj) != nil {
		o.add(b, obj)
	}
}

// isQuiet is the end of the README's Reconcile.
func (o benchOperator) isQuiet(owner client.Object, result apply.Result, err error) bool {
	next, err := o.adapter.Report(owner, result, err)
	for i := range result.Outcomes {
		if result.Outcomes[i].State != apply.Unchanged {
			return false
		}
	}
	return err == nil && next.IsZero() && len(result.Outcomes) > 0
}

// generateAndReconcile calls the two halves of Reconcile, so as to see the outcomes.
func (o benchOperator) generateAndReconcile(b *testing.B) quietPass {
	d := o.workload(b, "web")
	return func(ctx context.Context) bool {
		desired := fixture.Must(o.adapter.Generate(d, servicegen.Options{}))
		result, err := o.adapter.Apply(ctx, d, desired)
		return o.isQuiet(d, result, err)
	}
}

// applySet gives a resource two Services. Its user has overridden the type of the first, or nothing.
func (o benchOperator) applySet(b *testing.B, name string, usersType corev1.ServiceType) quietPass {
	db := o.resource(b, name)
	return func(ctx context.Context) bool {
		result, err := o.adapter.ApplySet(ctx, db, servicegen.Set{
			PodLabels: map[string]string{"example.com/database": db.GetName()},
			Ports:     threePorts,
			Services: []servicegen.Template{
				{Override: &servicegen.Override{Spec: corev1.ServiceSpec{Type: usersType}}},
				{Suffix: "-peers", Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true}},
			},
		})
		return o.isQuiet(db, result, err)
	}
}

func (o benchOperator) applyBackends(b *testing.B) quietPass {
	db := o.resource(b, "external")
	template := servicegen.Template{AllowAddress: netip.MustParsePrefix("192.0.2.0/24").Contains}
	for i := range 20 {
		template.Addresses = append(template.Addresses, fmt.Sprint("192.0.2.", i+1))
	}
	return func(ctx context.Context) bool {
		result, err := o.adapter.ApplySet(
			ctx,
			db,
			servicegen.Set{Ports: threePorts, Services: []servicegen.Template{template}},
		)
		return o.isQuiet(db, result, err)
	}
}

func (o benchOperator) sync(b *testing.B) quietPass {
	source := fixture.Typical(3)
	source.Namespace = "tenant"
	create(b, o.services(), source)
	// AddSyncer keeps its Syncer to itself. This is the client that it gives it.
	borrowing := o.adapter.Client()
	borrowing.GetFunc = func(ctx context.Context, key client.ObjectKey) (*corev1.Service, error) {
		svc := &corev1.Service{}
		return svc, o.manager.GetClient().Get(ctx, key, svc, client.UnsafeDisableDeepCopy)
	}
	pairs := &syncer.Syncer{
		Source:  borrowing,
		Target:  borrowing,
		Options: translate.Options{Trusted: true, Scheme: fixture.Must(translate.FlatScheme("red", "edge"))},
	}
	return func(ctx context.Context) bool {
		result, err := pairs.Sync(ctx, shape.Key(source))
		return err == nil && len(result.Events()) == 0 && len(result.Outcomes) == 1
	}
}

// createOrUpdate is the peer at its best. It builds nothing but the ports, spells out their defaults
// so that they are no difference, and touches no other field. It validates and prunes nothing.
func (o benchOperator) createOrUpdate(
	ctx context.Context, owner client.Object, name string, mutate func(*corev1.Service),
) bool {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: name}}
	result, err := controllerutil.CreateOrUpdate(ctx, o.manager.GetClient(), svc, func() error {
		mutate(svc)
		return controllerutil.SetControllerReference(owner, svc, o.manager.GetScheme())
	})
	return err == nil && result == controllerutil.OperationResultNone
}

func servicePorts(declared []corev1.ContainerPort) []corev1.ServicePort {
	ports := make([]corev1.ServicePort, len(declared))
	for i, port := range declared {
		ports[i] = corev1.ServicePort{
			Name: port.Name, Port: port.ContainerPort, Protocol: port.Protocol, TargetPort: intstr.FromString(port.Name),
		}
	}
	return ports
}

func (o benchOperator) createOrUpdateForWorkload(b *testing.B) quietPass {
	d := o.workload(b, "peer-web")
	return func(ctx context.Context) bool {
		return o.createOrUpdate(ctx, d, d.Name, func(svc *corev1.Service) {
			svc.Spec.Selector = d.Spec.Selector.MatchLabels
			svc.Spec.Ports = servicePorts(d.Spec.Template.Spec.Containers[0].Ports)
		})
	}
}

func (o benchOperator) createOrUpdateForResource(b *testing.B, name string, usersType corev1.ServiceType) quietPass {
	db := o.resource(b, name)
	return func(ctx context.Context) bool {
		selector := map[string]string{"example.com/database": db.GetName()}
		clients := o.createOrUpdate(ctx, db, db.GetName(), func(svc *corev1.Service) {
			svc.Spec.Selector = selector
			svc.Spec.Type = cmp.Or(usersType, corev1.ServiceTypeClusterIP)
			ports := servicePorts(threePorts)
			for i := range min(len(ports), len(svc.Spec.Ports)) {
				ports[i].NodePort = svc.Spec.Ports[i].NodePort
			}
			svc.Spec.Ports = ports
		})
		peers := o.createOrUpdate(ctx, db, db.GetName()+"-peers", func(svc *corev1.Service) {
			svc.Spec.Selector = selector
			svc.Spec.Ports = servicePorts(threePorts)
			svc.Spec.ClusterIP = corev1.ClusterIPNone
			svc.Spec.PublishNotReadyAddresses = true
		})
		return clients && peers
	}
}

// createOrUpdateCopy is the least that a syncer does: it gets the source, and copies it one way.
func (o benchOperator) createOrUpdateCopy(b *testing.B) quietPass {
	stored := fixture.Typical(3)
	stored.Namespace, stored.Name = "tenant", "peer"
	create(b, o.services(), stored)
	return func(ctx context.Context) bool {
		source := &corev1.Service{}
		if o.manager.GetClient().Get(ctx, shape.Key(stored), source) != nil {
			return false
		}
		target := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: source.Name + "-x-tenant"}}
		result, err := controllerutil.CreateOrUpdate(ctx, o.manager.GetClient(), target, func() error {
			target.Labels, target.Annotations = source.Labels, source.Annotations
			target.Spec.Type, target.Spec.Ports = source.Spec.Type, source.Spec.Ports
			target.Spec.Selector = maps.Clone(source.Spec.Selector)
			target.Spec.Selector["example.com/tenant"] = source.Namespace
			return nil
		})
		return err == nil && result == controllerutil.OperationResultNone
	}
}
