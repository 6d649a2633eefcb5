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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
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
		c, desired := dualStack.use(b), fixture.Typical(ports)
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
		measure(b, by+"ExtractService", func() bool { return isApplied(config, applied) })
		if ports == 3 {
			scoped := plan.MergeOptions{Scope: plan.Except(plan.FieldKey(plan.FieldSelector, "rollouts-pod-template-hash"))}
			measure(b, by+"ScopedMerge", func() bool {
				merged, err := plan.Merge(desired, ours, scoped)
				return err == nil && merged.Service == nil
			})
		}
	}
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
