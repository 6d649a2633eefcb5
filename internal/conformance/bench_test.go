package conformance

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

// measure fails unless every call finds that nothing has changed.
func measure(b *testing.B, name string, unchanged func() bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if !unchanged() {
				b.Fatal("found a change")
			}
		}
	})
}

// BenchmarkUnchanged is the cost of deciding that one Service needs no write.
// Each way compares with what the real server stored for it.
func BenchmarkUnchanged(b *testing.B) {
	for _, ports := range []int{3, 100, 1000} {
		c, desired, owner := dualStack.use(b), fixture.Typical(ports), peerOwner()
		storedBy := func(write func(context.Context, clients, *corev1.Service) error) *corev1.Service {
			require.NoError(b, c.clear())
			require.NoError(b, write(b.Context(), clients{c.clientset, c.client}, desired))
			return get(b, c.services(), shape.Key(desired))
		}
		ours := storedBy(func(ctx context.Context, c clients, svc *corev1.Service) error {
			return withSvckit(ctx, c, []*corev1.Service{svc})
		})
		plain, applied := storedBy(withCreateOrUpdate), storedBy(withServerSideApply)
		// Operators commonly strip these from their caches, and only ExtractService needs them.
		ours.ManagedFields, plain.ManagedFields = nil, nil
		hashOf := func(svc *corev1.Service) string {
			sum := sha256.Sum256(fixture.Must(json.Marshal(svc)))
			return hex.EncodeToString(sum[:])
		}
		hashed, config := map[string]string{"hash": hashOf(desired)}, applyConfiguration(desired)

		by := fmt.Sprintf("ports=%d/by=", ports)
		measure(b, by+"Merge", func() bool {
			merged, err := plan.Merge(desired, ours, plan.MergeOptions{})
			return err == nil && merged.Service == nil
		})
		measure(b, by+"floor", func() bool { return floor(desired, plain) })
		measure(b, by+"hash", func() bool { return hashOf(desired) == hashed["hash"] })
		measure(b, by+"DeepDerivative", func() bool {
			return equality.Semantic.DeepDerivative(desired.Spec, plain.Spec) &&
				equality.Semantic.DeepDerivative(
					desired.Labels,
					plain.Labels,
				) && equality.Semantic.DeepDerivative(desired.Annotations, plain.Annotations)
		})
		var stub client.Client = noCopyClient{live: plain}
		measure(b, by+"CreateOrUpdate", func() bool {
			svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
			result, err := controllerutil.CreateOrUpdate(
				b.Context(),
				stub,
				svc,
				func() error { return assignUsualFields(svc, desired, owner) },
			)
			return err == nil && result == controllerutil.OperationResultNone
		})
		measure(b, by+"ExtractService", func() bool { return isApplied(config, applied) })
		if ports == 3 {
			scoped := plan.MergeOptions{Scope: plan.Except(plan.FieldKey(plan.FieldSelector, "rollouts-pod-template-hash"))}
			measure(b, by+"ScopedMerge", func() bool {
				merged, err := plan.Merge(desired, ours, scoped)
				return err == nil && merged.Service == nil
			})
			measure(b, by+"Reconcile", reconcileInHand(b, desired, ours))
			measure(b, by+"Generate+Reconcile", wholePipeline(b, desired))
			measure(b, by+"Sync", settledPair(b, desired))
		}
	}
}

// noCopyClient answers a get without any cost of its own.
type noCopyClient struct {
	client.Client
	live *corev1.Service
}

func (c noCopyClient) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	*obj.(*corev1.Service) = *c.live
	return nil
}

// floor is the least that a comparison of all 20 fields can cost: it takes ports by
// position, and has no record of earlier keys.
func floor(desired, live *corev1.Service) bool {
	contains := func(have, want map[string]string) bool {
		for key, value := range want {
			if have[key] != value {
				return false
			}
		}
		return true
	}
	d, l := &desired.Spec, &live.Spec
	if len(d.Ports) != len(l.Ports) {
		return false
	}
	for i := range d.Ports {
		a, b := &d.Ports[i], &l.Ports[i]
		if a.Name != b.Name || a.Port != b.Port || !given(a.Protocol, b.Protocol) || !given(a.TargetPort, b.TargetPort) ||
			!given(a.NodePort, b.NodePort) || !ptr.Equal(a.AppProtocol, b.AppProtocol) {
			return false
		}
	}
	return contains(live.Labels, desired.Labels) && contains(live.Annotations, desired.Annotations) &&
		maps.Equal(d.Selector, l.Selector) &&
		given(d.Type, l.Type) && given(d.ClusterIP, l.ClusterIP) && given(d.SessionAffinity, l.SessionAffinity) &&
		given(d.ExternalTrafficPolicy, l.ExternalTrafficPolicy) && given(d.HealthCheckNodePort, l.HealthCheckNodePort) &&
		(d.ClusterIPs == nil || slices.Equal(d.ClusterIPs, l.ClusterIPs)) &&
		(d.IPFamilies == nil || slices.Equal(d.IPFamilies, l.IPFamilies)) &&
		slices.Equal(d.ExternalIPs, l.ExternalIPs) && slices.Equal(d.LoadBalancerSourceRanges, l.LoadBalancerSourceRanges) &&
		d.LoadBalancerIP == l.LoadBalancerIP && d.ExternalName == l.ExternalName &&
		d.PublishNotReadyAddresses == l.PublishNotReadyAddresses &&
		(d.SessionAffinityConfig == nil || equality.Semantic.DeepEqual(d.SessionAffinityConfig, l.SessionAffinityConfig)) &&
		givenAt(d.IPFamilyPolicy, l.IPFamilyPolicy) &&
		givenAt(d.AllocateLoadBalancerNodePorts, l.AllocateLoadBalancerNodePorts) &&
		givenAt(d.LoadBalancerClass, l.LoadBalancerClass) &&
		givenAt(d.InternalTrafficPolicy, l.InternalTrafficPolicy) &&
		givenAt(d.TrafficDistribution, l.TrafficDistribution)
}

func given[T comparable](want, have T) bool    { return want == *new(T) || want == have }
func givenAt[T comparable](want, have *T) bool { return want == nil || ptr.Equal(want, have) }

// noCopyCache is noCopyClient for svckit. It has no way to write.
func noCopyCache(live []*corev1.Service) apply.Client {
	return apply.Funcs{
		ListFunc: func(context.Context, string, labels.Selector) ([]*corev1.Service, error) { return live, nil },
	}
}

// reconcileInHand is a whole pass, with an owner and pruning, for a Service that the caller has built.
func reconcileInHand(b *testing.B, desired, live *corev1.Service) func() bool {
	cache, set, owner := noCopyCache([]*corev1.Service{live}), []*corev1.Service{desired}, peerOwner()
	return func() bool {
		opts := plan.Options{Owner: fixture.Must(ownership.For(owner)), Prune: true}
		return fixture.Must(apply.Reconcile(b.Context(), cache, set, opts)).Outcomes[0].State == apply.Unchanged
	}
}

// wholePipeline is the same, but first derives the Service from a Deployment.
func wholePipeline(b *testing.B, like *corev1.Service) func() bool {
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: like.Namespace, Name: like.Name, UID: "uid", Labels: like.Labels},
	}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: like.Spec.Selector}, like.Labels
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app"}}
	for _, port := range like.Spec.Ports {
		c := &d.Spec.Template.Spec.Containers[0]
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: port.Name, ContainerPort: port.Port, Protocol: port.Protocol})
	}
	opts := servicegen.Options{Services: []servicegen.Template{{Labels: like.Labels, Annotations: like.Annotations}}}
	pass := func(c apply.Client) apply.Result {
		w := fixture.Must(servicegen.FromObject(d))
		desired := fixture.Must(servicegen.Generate(w, opts))
		pruning := plan.Options{Owner: w.Owner, Prune: true, Ownership: ownership.Policy{Name: "web"}}
		return fixture.Must(apply.Reconcile(b.Context(), c, desired, pruning))
	}
	server := servicetest.NewServer(servicetest.Options{})
	pass(server)
	cache := noCopyCache(server.Services())
	return func() bool { return pass(cache).Outcomes[0].State == apply.Unchanged }
}

func settledPair(b *testing.B, source *corev1.Service) func() bool {
	link := synctest.Link{
		Source: servicetest.NewServer(servicetest.Options{}),
		Target: servicetest.NewServer(servicetest.Options{}),
		Key: shape.Key(
			source,
		),
		Options: translate.Options{Trusted: true, Scheme: fixture.Must(translate.FlatScheme("red", "host"))},
	}
	create(b, link.Source, source)
	fixture.Must(link.Settle(b.Context()))
	pair := link.Pair(b.Context())
	pair.State = translate.State{}
	return func() bool {
		plans := fixture.Must(translate.Sync(pair, link.Options))
		return len(plans) == 1 && plans[0].Plan.Writes() == 0
	}
}

func BenchmarkShuffledPorts(b *testing.B) {
	for _, count := range []int{100, 1000} {
		desired, live := fixture.Typical(count).Spec.Ports, fixture.Typical(count).Spec.Ports
		rand.New(rand.NewPCG(1, 1)).Shuffle(count, func(i, j int) { live[i], live[j] = live[j], live[i] })
		measure(b, fmt.Sprint("size=", count), func() bool { return portdiff.Equal(desired, live) })
	}
}

func BenchmarkLargeSet(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		desired, template := make([]*corev1.Service, count), fixture.Typical(3)
		for i := range desired {
			desired[i] = template.DeepCopy()
			desired[i].Name = fmt.Sprint("web-", i)
		}
		server, opts := servicetest.NewServer(servicetest.Options{}), plan.Options{Owner: fixture.Owner("main"), Prune: true}
		reconcile(b, server, desired, opts)
		live := server.Services()
		measure(
			b,
			fmt.Sprint("size=", count),
			func() bool { return fixture.Must(plan.Compute(desired, live, opts)).Writes() == 0 },
		)
	}
}
