package servicegen

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/decode"
)

// These types name only what we read, so that the rest of a custom resource may
// have any shape.
type (
	looseTemplate struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Containers     []looseContainer `json:"containers"`
			InitContainers []looseContainer `json:"initContainers"`
		} `json:"spec"`
	}
	looseContainer struct {
		Name          string                         `json:"name"`
		Ports         []corev1.ContainerPort         `json:"ports"`
		RestartPolicy *corev1.ContainerRestartPolicy `json:"restartPolicy"`
	}
	looseStatefulSet struct {
		ServiceName string                      `json:"serviceName"`
		Replicas    *int32                      `json:"replicas"`
		Ordinals    *appsv1.StatefulSetOrdinals `json:"ordinals"`
		// Only OpenKruise's has these.
		ReserveOrdinals []intstr.IntOrString `json:"reserveOrdinals"`
	}
)

// decodePods reads any object that is not one of the built-in Go types.
func decodePods(obj metav1.Object, gvk schema.GroupVersionKind, kind workloadKind) (pods, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return pods{}, err
	}
	fields := []string{"spec"}
	if kind == cronJob {
		fields = []string{"spec", "jobTemplate", "spec"}
	}
	specPath := field.NewPath(fields[0], fields[1:]...)
	found, _, _ := unstructured.NestedFieldNoCopy(content, fields...) // What is missing is reported below.
	spec, _ := found.(map[string]any)
	selector, hasSelector := spec["selector"].(map[string]any)
	template, hasTemplate := spec["template"].(map[string]any)
	switch {
	case kind == pod:
		template = content
	case kind == custom && (!hasSelector || !hasTemplate):
		return pods{}, notWorkload(gvk)
	case !hasTemplate:
		return pods{}, nil
	}

	var loose looseTemplate
	errs := decode.Lenient(template, &loose, templatePath(kind))
	p := pods{template: loose.typed(), progress: decodeProgress(content, gvk)}

	_, hasLabels := selector["matchLabels"]
	_, hasExpressions := selector["matchExpressions"]
	if kind == replicationController || kind == custom && !hasLabels && !hasExpressions {
		var labels map[string]string
		errs = append(errs, decode.Lenient(spec["selector"], &labels, specPath.Child("selector"))...)
		p.selector = selectorFor(labels)
	} else {
		// A misspelt key would silently widen the selector.
		errs = append(errs, decode.Strict(spec["selector"], &p.selector, specPath.Child("selector"))...)
	}
	if gvk.Kind == string(statefulSet) {
		var set looseStatefulSet
		errs = append(errs, decode.Lenient(spec, &set, specPath)...)
		p.statefulSet = newStatefulSet(set.ServiceName, set.Replicas, set.Ordinals)
		p.reservedOrdinals = set.ReserveOrdinals
	}
	p.misread = errs
	return p, nil
}

func (t *looseTemplate) typed() *corev1.PodTemplateSpec {
	convert := func(loose []looseContainer) []corev1.Container {
		containers := make([]corev1.Container, len(loose))
		for i, c := range loose {
			containers[i] = corev1.Container{Name: c.Name, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
		}
		return containers
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: t.Metadata.Labels, Annotations: t.Metadata.Annotations},
		Spec:       corev1.PodSpec{Containers: convert(t.Spec.Containers), InitContainers: convert(t.Spec.InitContainers)},
	}
}
