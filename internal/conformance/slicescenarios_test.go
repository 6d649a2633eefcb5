package conformance

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/examples/endpoints/shop"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// These are situations from public bug reports against controllers that write slices.

func TestSlicePortsCannotDifferFromTheServices(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("db", "selector: null, ports: [{port: 5432}]")
	backends := []endpoints.Backend{{Address: "192.0.2.1"}, {Address: "192.0.2.2", Ports: map[string]int32{"sql": 5432}}}

	result := w.publish(svc, backends, ourSlices)
	assert.Equal(t, []string{"192.0.2.1 :5432/TCP ready serving"}, slicetest.Lines(w.slicesOf(svc)))
	assert.Equal(t, []string{"backends[1].Ports"}, fixture.Paths(result.SkippedBackends))

	w.change(svc, func(s *corev1.ServiceSpec) {
		s.Ports = fixture.Ports("{name: sql, port: 5432}, {name: stats, port: 9187}")
	})
	w.publish(svc, backends, ourSlices)
	assert.Equal(t, []string{
		"192.0.2.1 sql:5432/TCP stats:9187/TCP ready serving",
		"192.0.2.2 sql:5432/TCP ready serving",
	}, slicetest.Lines(w.slicesOf(svc)))
}

func TestSlicesHaveAllThreeConditions(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("db", "selector: null")
	w.publish(svc, slicetest.At("192.0.2.1"), ourSlices)
	want := discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)}
	assert.Equal(t, want, w.slicesOf(svc)[0].Endpoints[0].Conditions)
}

// retire runs passes until one is quiet, since Kubernetes removes a mirrored slice too.
func (w *sliceWorld) retire(svc *corev1.Service, backends []endpoints.Backend) {
	opts := ourSlices
	opts.RetireLeftovers = true
	eventually(w.t, "a pass is quiet", func() bool {
		return sliceWrites(fixture.Must(apply.ReconcileEndpoints(w.t.Context(), w.slices, svc, backends, opts))) == 0
	})
	_, err := w.slices.GetEndpoints(w.t.Context(), client.ObjectKeyFromObject(svc))
	require.True(w.t, apierrors.IsNotFound(err), "the Endpoints object: %v", err)
}

func TestSlicesOfARemovedSelectorAreRetired(t *testing.T) {
	w := newSliceWorld(t)
	w.addPods(runningPod("old", "10.1.0.1"))
	svc := w.service("db", "annotations: {svckit/managed: v1}")
	key := client.ObjectKeyFromObject(svc)
	w.await(svc, "10.1.0.1")
	eventually(t, "there is an Endpoints object", func() bool {
		_, err := w.slices.GetEndpoints(t.Context(), key)
		return err == nil
	})

	desired := []*corev1.Service{fixture.Service(key.String(), "selector: null")}
	result := reconcile(t, w.services(), desired, plan.Options{Merge: plan.MergeOptions{Scope: plan.Everything()}})
	assert.Contains(t, result.Outcomes[0].Step.Reason, "until backends of yours replace them")
	svc = result.Service(key)
	w.await(svc, "10.1.0.1", "10.1.0.1") // The second is mirrored from the Endpoints.
	w.deletePod("old", 0)

	backends := slicetest.At("192.0.2.1")
	published := w.publish(svc, backends, ourSlices)
	assert.Empty(t, published.Warnings)
	w.await(svc, "192.0.2.1")
}

func TestSlicesReplaceAHandWrittenEndpointsObject(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("db", "selector: null")
	//nolint:staticcheck // This is the code that an operator moves away from.
	legacy := fixture.YAML[*corev1.Endpoints](
		"{subsets: [{addresses: [{ip: 192.0.2.1}, {ip: 192.0.2.9}], ports: [{name: http, port: 80}]}]}",
	)
	legacy.Namespace = svc.Namespace
	legacy.Name = svc.Name
	require.NoError(t, w.client.Create(t.Context(), legacy))
	w.await(svc, "192.0.2.1", "192.0.2.9")
	backends := slicetest.At("192.0.2.1")

	slicesOnly := apply.ClientGoEndpoints(w.clientset.DiscoveryV1().EndpointSlices)
	_, err := apply.ReconcileEndpoints(
		t.Context(),
		slicesOnly,
		svc,
		backends,
		endpoints.Options{Manager: "m", Allow: endpoints.AnyAddress, RetireLeftovers: true},
	)
	require.ErrorIs(t, err, errors.ErrUnsupported, "deleting the mirrored slice alone is no cure")

	w.retire(svc, backends)
	w.await(svc, "192.0.2.1")
}

func TestSlicesHoldMoreThanAThousandAddresses(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("fleet", "selector: null")
	w.publish(svc, slicetest.Range(0, 1200), ourSlices)
	assert.Equal(t, 1, sliceWrites(w.publish(svc, slicetest.Range(0, 1201), ourSlices)))
	assert.Len(t, slicetest.Addresses(w.slicesOf(svc)), 1201)
}

// emptySliceCache has not yet seen any slice.
type emptySliceCache struct{ apply.EndpointsClient }

func (emptySliceCache) ListSlices(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error) {
	return nil, nil
}

func (emptySliceCache) GetSlice(_ context.Context, key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	return nil, apierrors.NewNotFound(discoveryv1.Resource("endpointslices"), key.Name)
}

func TestSlicesAreNotCreatedTwiceBehindALaggingCache(t *testing.T) {
	w := newSliceWorld(t)
	svc, backends := w.service("db", "selector: null"), slicetest.At("192.0.2.1")
	w.publish(svc, backends, ourSlices)

	result, err := apply.ReconcileEndpoints(t.Context(), emptySliceCache{w.slices}, svc, backends, ourSlices)

	require.NoError(t, err)
	assert.Equal(t, apply.Unchanged, result.Outcomes[0].State, "the server is asked before a write")
	assert.Zero(t, result.RequeueAfter)
	assert.Len(t, w.slicesOf(svc), 1)
}

func TestSlicesIgnoreTheOrderAndSpellingOfBackends(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("db", "selector: null, ipFamilyPolicy: RequireDualStack")
	w.publish(svc, slicetest.At("192.0.002.001", "192.0.2.2", "2001:DB8:0::1"), ourSlices)
	assert.Zero(t, sliceWrites(w.publish(svc, slicetest.At("2001:db8::1", "::ffff:192.0.2.2", "192.0.2.1"), ourSlices)))
}

func TestSlicesFollowTheServicesFamilies(t *testing.T) {
	w := newSliceWorld(t)
	svc, backends := w.service(
		"db",
		"selector: null, ipFamilyPolicy: RequireDualStack",
	), slicetest.At(
		"192.0.2.1",
		"2001:db8::1",
	)
	assert.Empty(t, w.publish(svc, backends, ourSlices).SkippedBackends)
	assert.Len(t, w.slicesOf(svc), 2)

	w.change(svc, func(s *corev1.ServiceSpec) { s.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack) })
	assert.Equal(t, []string{"backends[1].Address"}, fixture.Paths(w.publish(svc, backends, ourSlices).SkippedBackends))
	assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(w.slicesOf(svc)))
}

func TestSlicesSurviveNodesWithBadOrSharedAddresses(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("kubelet", "selector: null, clusterIP: None")
	result := w.publish(svc, []endpoints.Backend{
		{Address: "", NodeName: "new"},
		{Address: "192.0.2.1", NodeName: "dead", State: endpoints.NotReady},
		{Address: "192.0.2.1", NodeName: "live"},
	}, ourSlices)
	assert.Equal(t, []string{"backends[0].Address"}, fixture.Paths(result.SkippedBackends))
	assert.Equal(t, []string{"192.0.2.1 http:80/TCP ready serving node=live"}, slicetest.Lines(w.slicesOf(svc)))
}

func TestSlicesStandBesideThoseOfPodsAndGoWithTheirService(t *testing.T) {
	w := newSliceWorld(t)
	w.addPods(runningPod("p", "10.1.0.1"))
	svc, opts := w.service("web", ""), ourSlices
	opts.WithSelector = true
	opts.RetireLeftovers = true
	w.await(svc, "10.1.0.1")

	assert.Equal(t, 1, sliceWrites(w.publish(svc, slicetest.At("192.0.2.1"), opts)))
	w.await(svc, "10.1.0.1", "192.0.2.1")

	require.NoError(t, w.client.Delete(t.Context(), svc))
	eventually(t, "the slices are collected", func() bool { return len(w.slicesOf(svc)) == 0 })
}

func TestSlicesOfANamedPortThatNoPodHasAreExplained(t *testing.T) {
	w := newSliceWorld(t)
	w.addPods(runningPod("p", "10.1.0.1"))
	svc := w.service("web", "ports: [{name: http, port: 80, targetPort: www}]")
	w.await(svc, "10.1.0.1")
	require.True(t, *w.slicesOf(svc)[0].Endpoints[0].Conditions.Ready, "it looks healthy")

	selection := fixture.Must(endpoints.FromPods(svc, w.pods(), endpoints.PodOptions{}))

	assert.Equal(t, []endpoints.Omission{{
		Pod:    types.NamespacedName{Namespace: w.namespace, Name: "p"},
		Reason: endpoints.PortMissing,
		Port:   "http",
		Detail: "it has no port www/TCP (its named ports: web/TCP)",
	}}, selection.Omissions)
}

func TestSlicesAndNotPodsSpeakForAServiceWithoutASelector(t *testing.T) {
	w := newSliceWorld(t)
	svc := w.service("db", "selector: null")
	w.publish(svc, slicetest.At("192.0.2.1"), ourSlices)

	_, err := endpoints.FromPods(svc, nil, endpoints.PodOptions{})
	assert.ErrorContains(t, err, "FromSlices")
	want := []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{"http": 80}}}
	assert.Equal(t, want, fixture.Must(endpoints.FromSlices(svc, w.slicesOf(svc))))
}

func TestSlicesExamplePrintsTheSameOnARealServer(t *testing.T) {
	w, twin := newSliceWorld(t), servicetest.NewServer(servicetest.Options{})
	var want, got strings.Builder
	require.NoError(t, shop.Demo(t.Context(), &want, shop.Cluster{Services: twin}))
	require.NoError(t, shop.Demo(t.Context(), &got, shop.Cluster{Services: w.services()}))
	assert.Equal(t, want.String(), got.String())
}

func TestSlicesGetTheSameVerdictsFromServicetest(t *testing.T) {
	w := newSliceWorld(t)
	twin := w.twin()
	for _, c := range slicetest.Cases() {
		c.Slice.Namespace = w.namespace
		if c.From != nil {
			c.From.Namespace = w.namespace
		}
		t.Run(c.Name, func(t *testing.T) { requireSame(t, c.Try(t.Context(), w.slices), c.Try(t.Context(), twin)) })
	}
}
