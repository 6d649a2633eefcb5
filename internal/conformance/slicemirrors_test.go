package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate/syncer"
)

func (w *sliceWorld) mirrors() *syncer.Mirrors {
	return &syncer.Mirrors{
		Source: w.services(), SourceSlices: w.slices,
		Target: w.services(), TargetSlices: w.slices,
		Endpoints: ourSlices,
	}
}

// mirror runs a pass, checks that the next is quiet, and returns the mirror.
func (w *sliceWorld) mirror(m *syncer.Mirrors, source *corev1.Service, at types.NamespacedName) *corev1.Service {
	w.t.Helper()
	places := []types.NamespacedName{at}
	result, err := m.Reconcile(w.t.Context(), client.ObjectKeyFromObject(source), places)
	require.NoError(w.t, err)
	require.Empty(w.t, fixture.Must(m.Reconcile(w.t.Context(), client.ObjectKeyFromObject(source), places)).Events())
	return result.Service(at)
}

// edge returns a place for a mirror that no other test uses.
func (w *sliceWorld) edge() types.NamespacedName {
	return types.NamespacedName{Namespace: "edge", Name: w.namespace}
}

func TestSlicesOfAMirrorHaveThePodsAndTheirPorts(t *testing.T) {
	const ports = "ports: [{name: http, port: 80, targetPort: web, appProtocol: http}]"
	for name, fields := range map[string]string{
		"ClusterIP":    "",
		"dual-stack":   "ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4], ",
		"headless":     "clusterIP: None, publishNotReadyAddresses: true, ",
		"LoadBalancer": "type: LoadBalancer, externalTrafficPolicy: Local, ",
	} {
		t.Run(name, func(t *testing.T) {
			w := newSliceWorld(t)
			named, starting := runningPod("named", "10.1.0.1"), runningPod("starting", "10.1.0.2")
			named.Spec.Hostname = "web-0"
			named.Spec.Subdomain = "web"
			named.Status.PodIPs = append(named.Status.PodIPs, corev1.PodIP{IP: "2001:db8::1"})
			starting.Spec.Containers[0].Ports[0].ContainerPort = 9090
			starting.Status.Conditions = nil
			w.addPods(named, starting)
			source := w.service("web", fields+ports)
			remaining := []string{"10.1.0.1", "2001:db8::1"}[:len(source.Spec.IPFamilies)]
			if source.Spec.Type == corev1.ServiceTypeLoadBalancer {
				source.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
				require.NoError(t, w.client.Status().Update(t.Context(), source))
			}
			w.await(source, append([]string{"10.1.0.2"}, remaining...)...)

			mirror := w.mirror(w.mirrors(), source, w.edge())

			assert.Equal(t, slicetest.Lines(w.slicesOf(source)), slicetest.Lines(w.slicesOf(mirror)))
			assert.Contains(
				t,
				slicetest.Lines(w.slicesOf(mirror))[0],
				"10.1.0.1 http:8080/TCP/http ready serving hostname=web-0",
			)
			assert.Equal(t, corev1.ServiceTypeClusterIP, mirror.Spec.Type)
			assert.Equal(t, source.Spec.IPFamilies, mirror.Spec.IPFamilies)
			assert.Equal(t, name == "headless", mirror.Spec.ClusterIP == corev1.ClusterIPNone)
			assert.Zero(t, mirror.Spec.Ports[0].NodePort)
			assert.Empty(t, mirror.Status.LoadBalancer.Ingress)

			w.deletePod("starting", 0)
			w.await(source, remaining...)
			w.mirror(w.mirrors(), source, w.edge())
			w.await(mirror, remaining...)
		})
	}
}

func TestSlicesOfAMirrorGoWhenItsSourceBecomesAnExternalName(t *testing.T) {
	w := newSliceWorld(t)
	w.addPods(runningPod("p", "10.1.0.1"))
	source := w.service("web", "")
	w.await(source, "10.1.0.1")
	w.await(w.mirror(w.mirrors(), source, w.edge()), "10.1.0.1")

	w.change(source, func(s *corev1.ServiceSpec) {
		s.Type = corev1.ServiceTypeExternalName
		s.ExternalName = "web.example.com"
	})
	mirror := w.mirror(w.mirrors(), source, w.edge())

	assert.Equal(t, "web.example.com", mirror.Spec.ExternalName)
	assert.Empty(t, w.slicesOf(mirror))
}

func TestSlicesAreMirroredIntoAnotherCluster(t *testing.T) {
	w, far := newSliceWorld(t), collected.use(t)
	w.addPods(runningPod("p", "10.1.0.1"))
	source := w.service("web", "ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]")
	w.await(source, "10.1.0.1")
	m := w.mirrors()
	m.Options.Cluster = "east"
	m.Target = far.services()
	m.TargetSlices = apply.ClientGoEndpoints(far.clientset.DiscoveryV1().EndpointSlices)

	mirror := w.mirror(m, source, w.edge())

	there := &sliceWorld{cluster: far, t: t, slices: m.TargetSlices}
	assert.Equal(t, []string{"10.1.0.1 http:80/TCP ready serving zone=zone-1"}, slicetest.Lines(there.slicesOf(mirror)))
}

func TestSlicesOfAMirrorGoOnlyWithTheirOwnSource(t *testing.T) {
	w := newSliceWorld(t)
	source := w.service("db", "selector: null")
	w.publish(source, slicetest.At("192.0.2.1"), ourSlices)
	key := client.ObjectKeyFromObject(source)
	mirror := w.mirror(w.mirrors(), source, w.edge())

	// After a restart the cache is empty, and a namesake elsewhere has been deleted.
	restarted, emptyCache := w.mirrors(), w.services()
	emptyCache.GetFunc = servicetest.Cache().Get
	restarted.Source = emptyCache
	at := []types.NamespacedName{w.edge()}
	assert.Empty(t, fixture.Must(restarted.Reconcile(t.Context(), key, at)).Events())
	assert.Empty(t, fixture.Must(restarted.Reconcile(t.Context(), fixture.Key("tenant/db"), at)).Events())
	w.await(mirror, "192.0.2.1")

	require.NoError(t, w.client.Delete(t.Context(), source))
	assert.NotZero(t, fixture.Must(restarted.Reconcile(t.Context(), key, at)).RequeueAfter)
	edit(t, w.services(), w.edge(), func(svc *corev1.Service) {
		svc.Annotations["svckit/source-missing"] = time.Now().Add(-time.Minute).Format(time.RFC3339)
	})
	fixture.Must(restarted.Reconcile(t.Context(), key, at))
	assert.Nil(t, get(t, w.services(), w.edge()))
	eventually(t, "the mirror's slices are collected", func() bool { return len(w.slicesOf(mirror)) == 0 })
}

func TestSlicesOfAMirrorAreNoSource(t *testing.T) {
	w := newSliceWorld(t)
	source := w.service("db", "selector: null")
	w.publish(source, slicetest.At("192.0.2.1"), ourSlices)
	mirror := w.mirror(w.mirrors(), source, w.edge())

	_, err := w.mirrors().Reconcile(t.Context(), w.edge(), fixture.Keys("tenant/again"))

	assert.Equal(t, []string{"source"}, fixture.InvalidPaths(err))
	assert.Nil(t, get(t, w.services(), fixture.Key("tenant/again")))
	require.Len(t, w.slicesOf(mirror), 1)
	assert.Empty(t, fixture.Must(endpoints.FromSlices(mirror, w.slicesOf(mirror))))
}
