package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestTheStatusShowsOldPods(t *testing.T) {
	type status = map[string]any
	builtIn := map[string]metav1.Object{
		"Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{}, "DaemonSet": &appsv1.DaemonSet{},
	}
	for _, c := range []struct {
		name, kind string
		status     status
		want       bool
	}{
		{"no status", "Deployment", status{}, false},
		{"rolled out", "Deployment", status{"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2}, false},
		{"not yet observed", "Deployment", status{"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2}, true},
		{"paused", "Deployment", status{"observedGeneration": 2, "replicas": 2}, true},
		{"partitioned", "StatefulSet", status{"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1}, true},
		{"rolling", "DaemonSet", status{"observedGeneration": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 1}, true},
		{"rolled out", "DaemonSet", status{"observedGeneration": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2}, false},
		{"a generation as text", "Rollout", status{"observedGeneration": "1", "replicas": 1, "updatedReplicas": 1}, true},
		{"rolling", "CloneSet", status{"observedGeneration": 2, "replicas": 2, "updatedReplicas": 0}, true},
		{"no count of updated pods", "Fleet", status{"observedGeneration": 2, "replicas": 2}, false},
	} {
		t.Run(c.kind+" "+c.name, func(t *testing.T) {
			obj := &unstructured.Unstructured{Object: fixture.YAML[map[string]any](`{
				apiVersion: example.com/v1, metadata: {name: web},
				spec: {selector: {matchLabels: {app: web}}, template: {spec: {containers: [{name: app}]}}}}`)}
			obj.SetKind(c.kind)
			obj.SetGeneration(2)
			obj.Object["status"] = c.status
			if typed := builtIn[c.kind]; typed != nil {
				obj.SetAPIVersion("apps/v1")
				require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
				assert.Equal(t, c.want, fixture.Must(servicegen.FromObject(typed)).HasOldPods, "typed")
			}
			assert.Equal(t, c.want, fixture.Must(servicegen.FromObject(obj)).HasOldPods)
		})
	}
}

func TestOldPodsThatCanComeBackCount(t *testing.T) {
	deployment := func(isPaused bool, status appsv1.DeploymentStatus) metav1.Object {
		return &appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			Spec:     appsv1.DeploymentSpec{Paused: isPaused},
			Status:   status,
		}
	}
	statefulSet := func(partition int32, currentRevision string) metav1.Object {
		return &appsv1.StatefulSet{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
			Spec: appsv1.StatefulSetSpec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
				RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition},
			}},
			Status: appsv1.StatefulSetStatus{
				ObservedGeneration: 2, Replicas: 2, UpdatedReplicas: 2, CurrentRevision: currentRevision, UpdateRevision: "new",
			},
		}
	}
	for _, c := range []struct {
		name string
		obj  metav1.Object
		want bool
	}{
		{"paused and scaled to zero", deployment(true, appsv1.DeploymentStatus{ObservedGeneration: 2}), true},
		{"only scaled to zero", deployment(false, appsv1.DeploymentStatus{ObservedGeneration: 2}), false},
		{"paused with no status", deployment(true, appsv1.DeploymentStatus{}), false},
		{"paused after its rollout", deployment(true, appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, UpdatedReplicas: 1}), false},
		{"the pod below a partition is missing", statefulSet(1, "old"), true},
		{"a partition with one revision", statefulSet(1, "new"), false},
		{"no partition", statefulSet(0, "old"), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.obj.SetName("web")
			c.obj.SetGeneration(2)
			assert.Equal(t, c.want, fixture.Must(servicegen.FromObject(c.obj)).HasOldPods, "typed")
			content := fixture.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(c.obj))
			assert.Equal(t, c.want, fixture.Must(servicegen.FromObject(&unstructured.Unstructured{Object: content})).HasOldPods)
		})
	}
}

func webWith(ports ...corev1.ContainerPort) servicegen.Workload {
	return servicegen.Workload{
		Name:       "web",
		Selector:   &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Containers: []servicegen.Container{{Ports: ports}},
	}
}

func TestAnOverrideOfAPortThatIsTargetedByName(t *testing.T) {
	name, number := intstr.FromString("http"), intstr.FromInt32(8080)
	locked := servicegen.OverrideOptions{Reject: []servicegen.Field{plan.FieldTargetPorts}}
	for _, c := range []struct {
		name string
		spec corev1.ServiceSpec
		opts servicegen.OverrideOptions
		want intstr.IntOrString
	}{
		{
			name: "a new number for the Service's port keeps the name",
			spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
			opts: servicegen.OverrideOptions{Ports: servicegen.PortsByName},
			want: name,
		},
		{
			name: "a number that the user wrote stays",
			spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 8080, TargetPort: number}}},
			want: number,
		},
		{
			name: "the container's own number breaks no lock",
			spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 8080, TargetPort: number}}},
			opts: locked,
			want: name,
		},
		{
			name: "other pods may not have the name",
			spec: corev1.ServiceSpec{Selector: map[string]string{"app": "other"}},
			opts: servicegen.OverrideOptions{Allow: []servicegen.Field{plan.FieldSelector}},
			want: number,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := webWith(corev1.ContainerPort{Name: "http", ContainerPort: 8080})
			generated := fixture.Must(servicegen.Generate(w, servicegen.Options{}))[0]
			svc := fixture.Must(servicegen.ApplyOverride(generated, servicegen.Override{Spec: c.spec}, c.opts))
			require.Len(t, svc.Spec.Ports, 1)
			assert.Equal(t, c.want, asCreated(svc).Spec.Ports[0].TargetPort)
		})
	}
}

func TestTheServiceForOldPodsPassesAnOverride(t *testing.T) {
	w := webWith()
	w.HasOldPods = true
	services := fixture.Must(servicegen.Generate(w, servicegen.Options{}))
	require.Len(t, services, 1)
	override := servicegen.Override{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}}
	svc, err := servicegen.ApplyOverride(services[0], override, servicegen.OverrideOptions{})
	require.NoError(t, err)
	assert.Empty(t, servicegen.Validate(svc, servicegen.ValidateOptions{}))
}
