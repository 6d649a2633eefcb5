package conformance

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// withSlices runs Kubernetes' three endpoint controllers. It has no kubelet and no
// proxy, so its pods and their addresses are only data.
var withSlices = &cluster{
	ranges: "10.96.0.0/16,fd00:10:96::/112",
	controllers: []string{
		"endpoints-controller",
		"endpointslice-controller",
		"endpointslice-mirroring-controller",
		"garbage-collector-controller",
	},
}

var ourSlices = endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress}

// sliceWorld is a namespace of one test's own, on that cluster.
type sliceWorld struct {
	*cluster
	t         *testing.T
	namespace string
	slices    apply.EndpointsClient
}

func newSliceWorld(t *testing.T) *sliceWorld {
	c := withSlices.use(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "slices-"}}
	require.NoError(t, c.client.Create(t.Context(), namespace))
	node := fixture.YAML[*corev1.Node]("{metadata: {name: node-1, labels: {topology.kubernetes.io/zone: zone-1}}}")
	require.NoError(t, client.IgnoreAlreadyExists(c.client.Create(t.Context(), node)))
	return &sliceWorld{
		cluster:   c,
		t:         t,
		namespace: namespace.Name,
		slices: apply.WithLeftovers(
			apply.ClientGoEndpoints(c.clientset.DiscoveryV1().EndpointSlices),
			c.clientset.CoreV1().Endpoints,
		),
	}
}

// service creates a Service. See [fixture.Service] for the fields.
func (w *sliceWorld) service(name, fields string) *corev1.Service {
	svc := fixture.Service(w.namespace+"/"+name, fields)
	require.NoError(w.t, w.client.Create(w.t.Context(), svc))
	return svc
}

// change edits a Service on the server and in place.
func (w *sliceWorld) change(svc *corev1.Service, edit func(*corev1.ServiceSpec)) {
	edit(&svc.Spec)
	require.NoError(w.t, w.client.Update(w.t.Context(), svc))
}

// runningPod returns a ready pod on node-1 with the label app=web and the port web:8080.
func runningPod(name, address string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web"}},
		Spec: corev1.PodSpec{NodeName: "node-1", Containers: []corev1.Container{{
			Name:  "main",
			Image: "none",
			Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 8080}},
		}}},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			PodIPs:     []corev1.PodIP{{IP: address}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

// addPods creates pods with their status, several at a time, and edits them to be as stored.
func (w *sliceWorld) addPods(pods ...*corev1.Pod) {
	api := w.clientset.CoreV1().Pods(w.namespace)
	add := func(pod *corev1.Pod) error {
		created, err := api.Create(w.t.Context(), pod, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		pod.Status.QOSClass = created.Status.QOSClass
		created.Status = pod.Status
		stored, err := api.UpdateStatus(w.t.Context(), created, metav1.UpdateOptions{})
		if err == nil {
			*pod = *stored
		}
		return err
	}
	for batch := range slices.Chunk(pods, 32) {
		errs := make([]error, len(batch))
		var group sync.WaitGroup
		for i, pod := range batch {
			group.Go(func() { errs[i] = add(pod) })
		}
		group.Wait()
		require.NoError(w.t, errors.Join(errs...))
	}
}

func (w *sliceWorld) deletePod(name string, graceSeconds int64) {
	options := metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}
	require.NoError(w.t, w.clientset.CoreV1().Pods(w.namespace).Delete(w.t.Context(), name, options))
}

func (w *sliceWorld) pods() []*corev1.Pod {
	list := fixture.Must(w.clientset.CoreV1().Pods(w.namespace).List(w.t.Context(), metav1.ListOptions{}))
	var pods []*corev1.Pod
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

func (w *sliceWorld) slicesOf(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	selector := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: svc.Name})
	return fixture.Must(w.slices.ListSlices(w.t.Context(), svc.Namespace, selector))
}

// await waits until a Service's slices list exactly these addresses, repeats included.
func (w *sliceWorld) await(svc *corev1.Service, addresses ...string) {
	w.t.Helper()
	slices.Sort(addresses)
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		live := w.slicesOf(svc)
		assert.NotEmpty(t, live)
		assert.Equal(t, addresses, slicetest.Addresses(live))
	}, 2*time.Minute, 25*time.Millisecond)
}

// publish runs a pass, checks that the next is quiet, and returns the first one's result.
func (w *sliceWorld) publish(
	svc *corev1.Service,
	backends []endpoints.Backend,
	opts endpoints.Options,
) apply.Result {
	w.t.Helper()
	result, err := apply.ReconcileEndpoints(w.t.Context(), w.slices, svc, backends, opts)
	require.NoError(w.t, err)
	again := fixture.Must(apply.PlanEndpoints(w.t.Context(), w.slices, svc, backends, opts))
	require.Zero(w.t, again.Writes(), "the second pass:\n%s", again)
	return result
}

func sliceWrites(result apply.Result) int {
	writes := 0
	for _, outcome := range result.Outcomes {
		if outcome.State != apply.Unchanged && outcome.State != apply.Skipped {
			writes++
		}
	}
	return writes
}

func podName(i int) string { return fmt.Sprint("pod-", i) }
