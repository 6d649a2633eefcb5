package servicegen_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// A mesh adds a container to each pod, so the pod template does not have its port.
func ExampleGenerate_injectedSidecar() {
	w := servicegen.Workload{
		Name:       "web",
		Selector:   &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Containers: []servicegen.Container{{Name: "web", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}},
	}
	w.Containers = append(w.Containers, servicegen.Container{
		Name:  "proxy",
		Ports: []corev1.ContainerPort{{Name: "proxy-metrics", ContainerPort: 15090}},
	})
	services, err := servicegen.Generate(w, servicegen.Options{Services: []servicegen.Template{
		{
			Spec: corev1.ServiceSpec{
				Ports: []corev1.ServicePort{{Name: "metrics", Port: 9090, TargetPort: intstr.FromString("proxy-metrics")}},
			},
			Ports: []servicegen.Ports{servicegen.ContainerPorts("web")},
		},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, port := range services[0].Spec.Ports {
		fmt.Println(port.Name, port.Port, "targets", port.TargetPort.String())
	}
	// Output:
	// metrics 9090 targets proxy-metrics
	// http 8080 targets 8080
}

func reconcileSharedName(ctx context.Context, client apply.Client, w servicegen.Workload) (apply.Result, error) {
	peers := servicegen.DefaultTemplate(w)
	peers.Spec.Selector = map[string]string{"app": "db"} // What the pods of all the StatefulSets have.
	peers.Ports = []servicegen.Ports{{}}                 // None, so that the sharers cannot disagree.
	desired, err := servicegen.Generate(w, servicegen.Options{Services: []servicegen.Template{peers}})
	if err != nil {
		return apply.Result{}, err
	}
	return apply.Reconcile(ctx, client, desired, plan.Options{
		Owner:     w.Owner,
		Ownership: ownership.Policy{Reference: ownership.Shared},
		Prune:     true,
	})
}

func TestStatefulSetsShareAServiceName(t *testing.T) {
	rack := func(name string, port int32) servicegen.Workload {
		labels := keys{"app": "db", "rack": name}
		return servicegen.Workload{
			Namespace: fixture.Namespace, Name: name, Owner: fixture.Owner(name),
			Selector:    &metav1.LabelSelector{MatchLabels: labels},
			PodLabels:   labels,
			Containers:  []servicegen.Container{{Ports: []corev1.ContainerPort{{ContainerPort: port}}}},
			StatefulSet: &servicegen.StatefulSet{ServiceName: "peers", Replicas: 1},
		}
	}
	server := servicetest.NewServer(servicetest.Options{})
	for range 2 {
		for _, w := range []servicegen.Workload{rack("a", 7000), rack("b", 7001)} {
			_, err := reconcileSharedName(t.Context(), server, w)
			require.NoError(t, err)
		}
	}
	assert.Len(t, server.Writes(), 2, "one create, one join, and nothing in the second round")
	shared := server.Service(fixture.Key("peers"))
	assert.Equal(t, keys{"app": "db"}, shared.Spec.Selector)
	assert.Equal(t, corev1.ClusterIPNone, shared.Spec.ClusterIP)
	assert.Len(t, shared.OwnerReferences, 2)
}

func TestArgoRolloutsKeepsItsSelectorKey(t *testing.T) {
	const hashKey, steeredKey = "rollouts-pod-template-hash", "argo-rollouts.argoproj.io/managed-by-rollouts"
	server := servicetest.NewServer(servicetest.Options{})
	reconcile := func(w servicegen.Workload, opts plan.Options) *corev1.Service {
		desired := fixture.Must(servicegen.Generate(w, servicegen.Options{}))
		fixture.Must(apply.Reconcile(t.Context(), server, desired, opts))
		return server.Service(fixture.Key("web"))
	}
	w := workload("")
	opts := plan.Options{Owner: w.Owner}

	live := reconcile(w, opts)
	narrowed := live.DeepCopy()
	narrowed.Spec.Selector[hashKey] = "abc"
	narrowed.Annotations[steeredKey] = "web"
	fixture.Must(server.Update(t.Context(), live, narrowed))

	server.Reset()
	reconcile(w, opts)
	assert.Empty(t, server.Writes(), "the key is no drift")

	w = workload("containers: [{ports: [{name: http, containerPort: 81}]}]")
	updated := reconcile(w, opts)
	assert.Equal(t, int32(81), updated.Spec.Ports[0].Port)
	assert.Equal(t, keys{"app": "web", hashKey: "abc"}, updated.Spec.Selector, "an update keeps the key")

	require.NoError(t, server.Edit(fixture.Key("web"), func(svc *corev1.Service) { delete(svc.Annotations, steeredKey) }))
	withoutRollouts := reconcile(w, opts)
	assert.Equal(t, keys{"app": "web"}, withoutRollouts.Spec.Selector, "once Argo Rollouts has let go, the key goes")
}
