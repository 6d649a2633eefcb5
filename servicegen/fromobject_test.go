package servicegen_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

const (
	podSpec     = "{containers: [{name: app, ports: [{name: http, containerPort: 80}]}]}"
	podTemplate = "template: {metadata: {labels: {app: web, version: v1}}, spec: " + podSpec + "}"
	standard    = "{selector: {matchLabels: {app: web}}, " + podTemplate + "}"
)

func object(apiVersion, kind, metadata, spec string) *unstructured.Unstructured {
	text := fmt.Sprintf(
		"{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: web, %s}, spec: %s}",
		apiVersion,
		kind,
		metadata,
		spec,
	)
	return &unstructured.Unstructured{Object: fixture.YAML[map[string]any](text)}
}

func TestFromObjectReadsEveryKind(t *testing.T) {
	const allLabels = "selector: {app: web, version: v1}"
	for _, c := range []struct {
		name      string
		obj       *unstructured.Unstructured
		typed     metav1.Object
		want      string
		ownerKind string
	}{
		{"Deployment", object("apps/v1", "Deployment", "", standard), &appsv1.Deployment{}, "", "apps/v1"},
		{"DaemonSet", object("apps/v1", "DaemonSet", "", standard), &appsv1.DaemonSet{}, "", "apps/v1"},
		{"ReplicaSet", object("apps/v1", "ReplicaSet", "", standard), &appsv1.ReplicaSet{}, "", "apps/v1"},
		{
			"StatefulSet",
			object("apps/v1", "StatefulSet", "", "{serviceName: web, "+standard[1:]),
			&appsv1.StatefulSet{},
			"clusterIP: None",
			"apps/v1",
		},
		{
			"ReplicationController",
			object("v1", "ReplicationController", "", "{selector: {app: web}, "+podTemplate+"}"),
			&corev1.ReplicationController{},
			"",
			"v1",
		},
		{
			"ReplicationController without a selector",
			object("v1", "ReplicationController", "", "{"+podTemplate+"}"),
			&corev1.ReplicationController{},
			allLabels,
			"v1",
		},
		{"Pod", object("v1", "Pod", "labels: {app: web}", podSpec), &corev1.Pod{}, "", "v1"},
		{"a stored Job", object("batch/v1", "Job", "", standard), &batchv1.Job{}, "", "batch/v1"},
		{
			"a Job from a manifest",
			object("batch/v1", "Job", "", "{"+podTemplate+"}"),
			&batchv1.Job{},
			"selector: {batch.kubernetes.io/job-name: web}",
			"batch/v1",
		},
		{
			"CronJob",
			object("batch/v1", "CronJob", "", "{jobTemplate: {spec: {"+podTemplate+"}}}"),
			&batchv1.CronJob{},
			allLabels,
			"batch/v1",
		},
		{
			"an old Deployment, whose selector was optional",
			object("extensions/v1beta1", "Deployment", "", "{"+podTemplate+"}"),
			nil,
			allLabels,
			"apps/v1",
		},
		{"a custom resource", object("argoproj.io/v1alpha1", "Rollout", "", standard), nil, "", "argoproj.io/v1alpha1"},
		{
			"a custom resource with a plain selector",
			object("x.io/v1", "X", "", "{selector: {app: web}, "+podTemplate+"}"),
			nil,
			"",
			"x.io/v1",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, err := servicegen.FromObject(c.obj)
			require.NoError(t, err)
			assert.Equal(t, schema.FromAPIVersionAndKind(c.ownerKind, c.obj.GetKind()), w.Owner.GVK)
			requireServices(
				t,
				generated("web: "+c.want),
				fixture.Must(servicegen.Generate(w, servicegen.Options{IncludeJobs: true})),
			)
			if c.typed != nil {
				delete(c.obj.Object, "kind")
				require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(c.obj.Object, c.typed))
				assert.Equal(t, w, fixture.Must(servicegen.FromObject(c.typed)))
			}
		})
	}
}

func TestFromKind(t *testing.T) {
	type rollout struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              appsv1.DeploymentSpec `json:"spec"`
	}
	obj := &rollout{metav1.ObjectMeta{Namespace: "shop", Name: "web"}, fixture.YAML[appsv1.DeploymentSpec](standard)}
	_, err := servicegen.FromObject(obj)
	assert.Equal(t, []string{"kind"}, fixture.InvalidPaths(err))

	w := fixture.Must(servicegen.FromKind(obj, fixture.Owner("").GVK))
	assert.Equal(t, fixture.Owner("").GVK, w.Owner.GVK)
	requireServices(t, generated("web"), fixture.Must(servicegen.Generate(w, servicegen.Options{})))
}

func TestSkips(t *testing.T) {
	controlledBy := func(apiVersion, kind string) string {
		return fmt.Sprintf(
			"ownerReferences: [{apiVersion: %s, kind: %s, name: p, uid: p, controller: true}]",
			apiVersion,
			kind,
		)
	}
	for _, c := range []struct {
		name        string
		obj         *unstructured.Unstructured
		includeJobs bool
		want        servicegen.SkipReason
	}{
		{"a Job", object("batch/v1", "Job", "", standard), false, "Job"},
		{
			"a CronJob",
			object("batch/v1", "CronJob", "", "{jobTemplate: {spec: "+standard+"}}"),
			false,
			"Job",
		},
		{
			"a CronJob's Job, even when Jobs are asked for",
			object("batch/v1", "Job", controlledBy("batch/v1", "CronJob"), standard),
			true,
			"RunByWorkload",
		},
		{
			"a terminating Deployment",
			object("apps/v1", "Deployment", "deletionTimestamp: '2026-01-01T00:00:00Z'", standard),
			true,
			"Terminating",
		},
		{
			"a Deployment's ReplicaSet",
			object("apps/v1", "ReplicaSet", controlledBy("apps/v1", "Deployment"), standard),
			false,
			"RunByWorkload",
		},
		{
			"a Rollout's ReplicaSet",
			object("apps/v1", "ReplicaSet", controlledBy("argoproj.io/v1alpha1", "Rollout"), standard),
			false,
			"RunByWorkload",
		},
		{
			"an operator's Deployment is not skipped",
			object("apps/v1", "Deployment", fixture.ControlledBy("main"), standard),
			false,
			"",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			services, err := servicegen.Generate(
				fixture.Must(servicegen.FromObject(c.obj)),
				servicegen.Options{IncludeJobs: c.includeJobs},
			)
			if c.want == "" {
				assert.Len(t, services, 1)
				return
			}
			assert.Nil(t, services)
			assert.Equal(t, &servicegen.SkipError{Reason: c.want}, err)
		})
	}
}

func TestFromObjectNamesTheField(t *testing.T) {
	withPort := func(port string) string { return "{template: {spec: {containers: [{ports: [" + port + "]}]}}}" }
	const port = "spec.template.spec.containers[0].ports[0]."
	for name, c := range map[string]struct{ spec, want string }{
		"a quoted number":         {withPort("{containerPort: '80'}"), port + "containerPort"},
		"a number out of range":   {withPort("{containerPort: 65536}"), port + "containerPort"},
		"a number beyond int32":   {withPort("{containerPort: 4294967376}"), port + "containerPort"},
		"a lower-case protocol":   {withPort("{containerPort: 80, protocol: tcp}"), port + "protocol"},
		"no template":             {"{}", "spec.template"},
		"a misspelt selector key": {"{selector: {matchLabels: {a: b}, matchExpression: []}, template: {}}", "spec.selector.matchExpression"},
		"an unquoted label":       {"{template: {metadata: {labels: {version: 2}}}}", "spec.template.metadata.labels[version]"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := servicegen.FromObject(object("apps/v1", "Deployment", "", c.spec))
			assert.Equal(t, []string{c.want}, fixture.InvalidPaths(err))
		})
	}
}

func TestFromObjectGivesAllProblemsAtOnce(t *testing.T) {
	obj := object(
		"apps/v1",
		"Deployment",
		"",
		"{template: {spec: {containers: [{ports: [{containerPort: '80'}, {containerPort: 0}]}]}}}",
	)
	obj.SetName("")
	_, err := servicegen.FromObject(obj)
	var invalid *servicegen.InvalidError
	require.ErrorAs(t, err, &invalid)
	const ports = "spec.template.spec.containers[0].ports"
	assert.Equal(
		t,
		[]string{ports + "[0].containerPort", ports + "[1].containerPort", "metadata.name"},
		fixture.Paths(invalid.Errors),
	)
	assert.Len(t, invalid.Errors, 3)
}

func TestACustomWorkloadWithoutContainersIsAnErrorAndNoEmptySet(t *testing.T) {
	for name, template := range map[string]string{
		"an empty template":              "{}",
		"a Go type's zero template":      "{metadata: {}, spec: {containers: null}}",
		"containers under another field": "{spec: {pods: " + podSpec + "}}",
	} {
		t.Run(name, func(t *testing.T) {
			spec := "{selector: {matchLabels: {app: web}}, workloadRef: {kind: Deployment, name: web}, template: " + template + "}"
			_, err := servicegen.FromObject(object("argoproj.io/v1alpha1", "Rollout", "", spec))
			assert.ErrorIs(t, err, servicegen.ErrNotWorkload)
			assert.Equal(t, []string{"spec.template.spec.containers"}, fixture.InvalidPaths(err))
		})
	}
}

func TestOtherKindsAreNotWorkloads(t *testing.T) {
	for _, obj := range []metav1.Object{&corev1.ConfigMap{}, fixture.Web(""), object("x.io/v1", "Deployment", "", "{template: {}}"), object("x.io/v1", "X", "", "text")} {
		_, err := servicegen.FromObject(obj)
		assert.ErrorIs(t, err, servicegen.ErrNotWorkload)
	}
}
