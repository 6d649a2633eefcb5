package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// sliceWatch sees a Service's slices as a proxy does, one write at a time.
type sliceWatch struct {
	t      *testing.T
	events <-chan watch.Event
	slices map[string]*discoveryv1.EndpointSlice
}

func (w *sliceWorld) watchSlices(service string) *sliceWatch {
	api := w.clientset.DiscoveryV1().EndpointSlices(w.namespace)
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service, ResourceVersion: "0"}
	watcher := fixture.Must(api.Watch(w.t.Context(), options))
	w.t.Cleanup(watcher.Stop)
	return &sliceWatch{t: w.t, events: watcher.ResultChan(), slices: map[string]*discoveryv1.EndpointSlice{}}
}

// follow reads writes until the slices list each wanted address once, with that many ports.
// It returns their number, and the most addresses that were missing though still wanted.
func (s *sliceWatch) follow(wanted sets.Set[string], ports int) (writes, missing int) {
	listed := func() []string { return slicetest.Addresses(slices.Collect(maps.Values(s.slices))) }
	unchanged := wanted.Intersection(sets.New(listed()...))
	isDone := func() bool {
		for _, slice := range s.slices {
			if len(slice.Ports) != ports {
				return false
			}
		}
		return slices.Equal(listed(), sets.List(wanted))
	}
	for !isDone() {
		select {
		case event := <-s.events:
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			require.True(s.t, ok, "the watch ended: %v", event)
			s.slices[slice.Name] = slice
			if event.Type == watch.Deleted {
				delete(s.slices, slice.Name)
			}
			writes++
			missing = max(missing, unchanged.Difference(sets.New(listed()...)).Len())
		case <-time.After(5 * time.Minute):
			require.FailNow(s.t, "the slices did not settle")
		}
	}
	return writes, missing
}

// Kubernetes is charged only for writes that change a slice, and we for every request.
func TestSlicesTakeNoMoreWritesThanKubernetesOwn(t *testing.T) {
	for _, n := range []int{250, 5000} {
		t.Run(fmt.Sprint(n, " addresses"), func(t *testing.T) {
			w := newSliceWorld(t)
			pods := make([]*corev1.Pod, n)
			for i := range pods {
				pods[i] = runningPod(podName(i), slicetest.Address(i))
			}
			w.addPods(pods...)
			// A controller that has not seen every pod yet would be charged for catching up.
			probe, probeWatch := w.service("probe", ""), w.watchSlices("probe")
			probeWatch.follow(addressSet(slicetest.Range(0, n)), 1)
			require.NoError(t, w.client.Delete(t.Context(), probe))

			theirWatch, ourWatch := w.watchSlices("theirs"), w.watchSlices("ours")
			theirs, ours := w.service("theirs", ""), w.service("ours", "selector: null")
			compare := func(change string, backends []endpoints.Backend, want int) {
				wanted, ports := addressSet(backends), len(ours.Spec.Ports)
				ourWrites := sliceWrites(w.publish(ours, backends, ourSlices))
				_, ourMissing := ourWatch.follow(wanted, ports)
				theirWrites, theirMissing := theirWatch.follow(wanted, ports)
				t.Logf("%-15s svckit: %d writes, %d missing; Kubernetes: %d writes, %d missing",
					change, ourWrites, ourMissing, theirWrites, theirMissing)
				assert.Equal(t, want, ourWrites, change)
				assert.LessOrEqual(t, ourWrites, theirWrites, change)
				assert.Zero(t, ourMissing, change)
			}
			all := (n + 99) / 100

			compare("create", slicetest.Range(0, n), all)
			compare("idle", slicetest.Range(0, n), 0)
			compare("reorder", append(slicetest.Range(n/2, n), slicetest.Range(0, n/2)...), 0)

			w.deletePod(podName(0), 0)
			w.addPods(runningPod(podName(n), slicetest.Address(n)))
			compare("replace one", slicetest.Range(1, n+1), 1)

			changePorts := func(ports string) {
				for _, svc := range []*corev1.Service{theirs, ours} {
					w.change(svc, func(s *corev1.ServiceSpec) { s.Ports = fixture.Ports(ports) })
				}
			}
			changePorts("{name: http, port: 80}, {name: admin, port: 81}")
			compare("change a port", slicetest.Range(1, n+1), all)

			w.addPods(runningPod(podName(n+1), slicetest.Address(n+1)))
			compare("add one", slicetest.Range(1, n+2), 1)

			w.deletePod(podName(1), 0)
			compare("remove one", slicetest.Range(2, n+2), 1)
		})
	}
}

func addressSet(backends []endpoints.Backend) sets.Set[string] {
	addresses := sets.New[string]()
	for _, backend := range backends {
		addresses.Insert(backend.Address)
	}
	return addresses
}

func TestSlicesLoseNoRouteUnderFailedWritesAndStaleCaches(t *testing.T) {
	w := newSliceWorld(t)
	var seen slicetest.Coverage
	for seed := range uint64(12) {
		svc := w.service(fmt.Sprint("seed-", seed), "selector: null, ipFamilyPolicy: RequireDualStack")
		t.Run(svc.Name, func(t *testing.T) { slicetest.Sequence(t, seed, w.slices, svc, &seen) })
	}
	t.Logf("%+v", seen)
	assert.Positive(t, min(seen.Failed, seen.Stale, seen.Confirmed))
}

func TestSlicesFromRandomPodsEqualKubernetesOwn(t *testing.T) {
	w := newSliceWorld(t)
	roll := fixture.Dice(rand.New(rand.NewPCG(1, 0)).IntN)
	pods := make([]*corev1.Pod, 80)
	for i := range pods {
		pods[i] = randomPod(roll, i)
	}
	w.addPods(pods...)
	for _, pod := range pods {
		if roll(5) == 0 {
			w.deletePod(pod.Name, 3600) // With no kubelet, a running pod stays terminating.
		}
	}
	var services []*corev1.Service
	for i := range 40 {
		services = append(services, randomSelecting(roll, w, i))
	}

	node := fixture.Must(w.clientset.CoreV1().Nodes().Get(t.Context(), "node-1", metav1.GetOptions{}))
	opts := endpoints.PodOptions{
		Node:          func(name string) *corev1.Node { return map[string]*corev1.Node{node.Name: node}[name] },
		ServerVersion: w.version,
	}
	pods = w.pods()
	reasons, compared := sets.New[endpoints.Reason](), 0
	for _, svc := range services {
		selection := fixture.Must(endpoints.FromPods(svc, pods, opts))
		for _, omission := range selection.Omissions {
			reasons.Insert(omission.Reason)
		}
		compared += len(selection.Backends)
		usable := slices.DeleteFunc(slices.Clone(selection.Backends), func(b endpoints.Backend) bool {
			return len(b.Ports) == 0 && svc.Spec.ClusterIP != corev1.ClusterIPNone
		})
		p := fixture.Must(
			endpoints.Compute(
				svc,
				usable,
				endpoints.Live{},
				endpoints.Options{Manager: "m", Allow: endpoints.AnyAddress, WithSelector: true},
			),
		)
		var planned []*discoveryv1.EndpointSlice
		for _, step := range p.Steps {
			planned = append(planned, step.Slice)
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			live := w.slicesOf(svc)
			require.NotEmpty(t, live)
			// Behind a cluster IP Kubernetes lists a pod that serves no port, where we report it.
			serving := slices.DeleteFunc(slices.Clone(live), func(slice *discoveryv1.EndpointSlice) bool {
				return len(slice.Ports) == 0 && svc.Spec.ClusterIP != corev1.ClusterIPNone
			})
			require.Equal(t, slicetest.Lines(serving), slicetest.Lines(planned))
			for _, slice := range planned {
				theirs := maps.Clone(live[0].Labels)
				theirs[discoveryv1.LabelManagedBy] = "m"
				require.Equal(t, theirs, slice.Labels)
			}
			require.ElementsMatch(t, fixture.Must(endpoints.FromSlices(svc, live)), selection.Backends)
		}, time.Minute, 50*time.Millisecond, "%v", svc)
	}
	t.Logf("%d backends, with the omissions %v", compared, sets.List(reasons))
	assert.Greater(t, compared, 400)
	assert.GreaterOrEqual(t, reasons.Len(), 7)
}

func randomPod(roll fixture.Dice, i int) *corev1.Pod {
	pod := runningPod(podName(i), "")
	pod.Labels = map[string]string{"app": fixture.Pick(roll, "web", "web", "db"), "tier": fixture.Pick(roll, "a", "b", "")}
	pod.Spec.NodeName = fixture.Pick(roll, "node-1", "node-1", "node-1", "node-1", "node-1", "gone", "")
	pod.Spec.Hostname = fixture.Pick(roll, "", "host-"+pod.Name)
	pod.Spec.Subdomain = fixture.Pick(roll, "", fmt.Sprint("svc-", roll(10)))
	container := func(name string) corev1.Container {
		c := corev1.Container{Name: name, Image: "none"}
		for _, port := range []string{"web", "dns"} {
			if roll(2) == 0 {
				protocol := fixture.Pick(roll, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP)
				c.Ports = append(
					c.Ports,
					corev1.ContainerPort{Name: port, Protocol: protocol, ContainerPort: int32(8000 + roll(2))},
				)
			}
		}
		return c
	}
	pod.Spec.Containers = []corev1.Container{container("first"), container("second")}
	pod.Spec.InitContainers = []corev1.Container{container("init"), container("sidecar")}
	pod.Spec.InitContainers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)

	v4, v6 := corev1.PodIP{IP: slicetest.Address(i)}, corev1.PodIP{IP: fmt.Sprintf("2001:db8::%x", i+1)}
	pod.Status.PodIPs = fixture.Pick(
		roll,
		[]corev1.PodIP{v4},
		[]corev1.PodIP{v4, v6},
		[]corev1.PodIP{v6, v4},
		[]corev1.PodIP{v6},
		nil,
	)
	pod.Status.Conditions[0].Status = fixture.Pick(
		roll,
		corev1.ConditionTrue,
		corev1.ConditionTrue,
		corev1.ConditionFalse,
		corev1.ConditionUnknown,
	)
	if roll(4) == 0 {
		pod.Status.Phase = fixture.Pick(roll, corev1.PodPending, corev1.PodSucceeded, corev1.PodFailed)
	}
	return pod
}

func randomSelecting(roll fixture.Dice, w *sliceWorld, i int) *corev1.Service {
	svc := fixture.Service(fmt.Sprintf("%s/svc-%d", w.namespace, i), "ports: null, "+
		fixture.Pick(roll, "", "", "clusterIP: None, ", "type: NodePort, ")+
		fixture.Pick(roll, "", "ipFamilies: [IPv6], ", "ipFamilyPolicy: RequireDualStack, ")+
		fixture.Pick(
			roll,
			"selector: {app: web}",
			"selector: {app: db}",
			"selector: {app: web, tier: a}",
			"selector: {tier: ''}",
		))
	svc.Spec.PublishNotReadyAddresses = roll(3) == 0
	svc.Labels = map[string]string{"team": fixture.Pick(roll, "a", "b")}
	if w.version.Minor() >= 34 {
		svc.Spec.TrafficDistribution = fixture.Pick(
			roll,
			nil,
			new("PreferClose"),
			new("PreferSameZone"),
			new("PreferSameNode"),
		)
	}
	ports := roll(3)
	if svc.Spec.ClusterIP == "" {
		ports = max(ports, 1)
	}
	for p := range int32(ports) {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{
			Name:        fmt.Sprint("port-", p),
			Port:        80 + p,
			Protocol:    fixture.Pick(roll, corev1.ProtocolTCP, corev1.ProtocolUDP),
			AppProtocol: fixture.Pick(roll, nil, new("http")),
			TargetPort:  intstr.Parse(fixture.Pick(roll, "0", "9000", "web", "dns")),
		})
	}
	if ports == 1 && roll(2) == 0 {
		svc.Spec.Ports[0].Name = ""
	}
	require.NoError(w.t, w.client.Create(w.t.Context(), svc))
	return svc
}
