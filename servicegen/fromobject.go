package servicegen

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/ownership"
)

// ErrNotWorkload is returned, wrapped, for an object that does not describe pods.
var ErrNotWorkload = errors.New("not a workload")

// FromObject reads a Deployment, StatefulSet, DaemonSet, ReplicaSet,
// ReplicationController, Pod, Job or CronJob, typed or unstructured, or any
// custom resource that has spec.selector and spec.template.
//
// The error is [ErrNotWorkload], or an *[InvalidError] with paths into obj. It is both
// for a custom resource whose template has no containers, such as a Rollout with a
// workloadRef. Its ports cannot be known, and an empty set would prune its Services.
//
// For such a Rollout, read the Deployment that it names, and use the Rollout as the owner.
func FromObject(obj metav1.Object) (Workload, error) {
	owner, err := ownership.For(obj)
	if err != nil {
		return Workload{}, err
	}
	w, err := fromOwner(obj, owner)
	return w.unshared(), err
}

// FromKind is [FromObject] for a typed custom resource, whose apiVersion
// and kind clients leave empty.
func FromKind(obj metav1.Object, gvk schema.GroupVersionKind) (Workload, error) {
	borrowed, isBorrowed := obj.(detail.Borrowed)
	if isBorrowed {
		obj = borrowed.Object
	}
	owner := ownership.ForKind(obj, gvk)
	if owner.Name == "" {
		return Workload{}, rules.AsError(field.ErrorList{field.Required(field.NewPath("metadata", "name"), "")})
	}
	w, err := fromOwner(obj, owner)
	if isBorrowed {
		return w, err
	}
	return w.unshared(), err
}

// unshared returns what fromOwner did, with copies of all that it shares with the object.
func (w Workload) unshared() Workload {
	w.Labels = maps.Clone(w.Labels)
	w.Annotations = maps.Clone(w.Annotations)
	w.Selector = w.Selector.DeepCopy()
	w.PodLabels = maps.Clone(w.PodLabels)
	w.PodAnnotations = maps.Clone(w.PodAnnotations)
	for i := range w.Containers {
		w.Containers[i].Ports = slices.Clone(w.Containers[i].Ports)
	}
	return w
}

// pods is the part that all workloads have in common. It shares memory with the object.
type pods struct {
	selector         *metav1.LabelSelector
	template         *corev1.PodTemplateSpec
	statefulSet      *StatefulSet
	reservedOrdinals []intstr.IntOrString
	progress         progress
	// misread has the values that could not be decoded, and are left zero.
	misread field.ErrorList
}

// fromOwner returns a Workload that shares memory with obj.
func fromOwner(obj metav1.Object, owner ownership.Owner) (Workload, error) {
	kind := builtInKind(owner.GVK.GroupKind())
	p, isTyped := typedPods(obj)
	if !isTyped {
		decoded, err := decodePods(obj, owner.GVK, kind)
		if err != nil {
			return Workload{}, err
		}
		p = decoded
	}
	if errs := p.validate(owner.Name, kind); len(errs) > 0 {
		return Workload{}, rules.AsError(errs)
	}
	if kind == custom && len(p.template.Spec.Containers) == 0 {
		path := templatePath(kind).Child("spec", "containers")
		missing := field.Required(path, "read the object that has the pod template instead")
		return Workload{}, fmt.Errorf("%w: %w", notWorkload(owner.GVK), rules.AsError(field.ErrorList{missing}))
	}

	w := Workload{
		Namespace:        owner.Namespace,
		Name:             owner.Name,
		Owner:            owner,
		Labels:           obj.GetLabels(),
		Annotations:      obj.GetAnnotations(),
		Selector:         p.selector,
		PodLabels:        p.template.Labels,
		PodAnnotations:   p.template.Annotations,
		Containers:       servingContainers(&p.template.Spec),
		HasOldPods:       p.progress.hasOldPods(obj.GetGeneration()),
		StatefulSet:      p.statefulSet,
		ReservedOrdinals: p.reservedOrdinals,
		Controlled:       metav1.GetControllerOfNoCopy(obj) != nil,
		Skip:             skipReason(obj, kind),
	}
	if w.Selector == nil {
		defaultSelector(&w, kind)
	}
	if kind != custom && owner.GVK.Version != "v1" {
		// The garbage collector cannot follow a reference to a version that is gone.
		w.Owner.GVK = schema.GroupVersionKind{Group: kind.group(), Version: "v1", Kind: string(kind)}
	}
	return w, nil
}

func typedPods(obj metav1.Object) (pods, bool) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return pods{selector: o.Spec.Selector, template: &o.Spec.Template, progress: deploymentProgress(o)}, true
	case *appsv1.DaemonSet:
		return pods{selector: o.Spec.Selector, template: &o.Spec.Template, progress: daemonSetProgress(&o.Status)}, true
	case *appsv1.ReplicaSet:
		return pods{selector: o.Spec.Selector, template: &o.Spec.Template}, true
	case *appsv1.StatefulSet:
		set := newStatefulSet(o.Spec.ServiceName, o.Spec.Replicas, o.Spec.Ordinals)
		return pods{
			selector:    o.Spec.Selector,
			template:    &o.Spec.Template,
			statefulSet: set,
			progress:    statefulSetProgress(o),
		}, true
	case *batchv1.Job:
		return pods{selector: o.Spec.Selector, template: &o.Spec.Template}, true
	case *batchv1.CronJob:
		return pods{selector: o.Spec.JobTemplate.Spec.Selector, template: &o.Spec.JobTemplate.Spec.Template}, true
	case *corev1.ReplicationController:
		return pods{selector: selectorFor(o.Spec.Selector), template: o.Spec.Template}, true
	case *corev1.Pod:
		return pods{template: &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}}, true
	}
	return pods{}, false
}

func newStatefulSet(serviceName string, replicas *int32, ordinals *appsv1.StatefulSetOrdinals) *StatefulSet {
	set := &StatefulSet{ServiceName: serviceName, Replicas: ptr.Deref(replicas, 1)}
	if ordinals != nil {
		set.FirstOrdinal = ordinals.Start
	}
	return set
}

func selectorFor(labels map[string]string) *metav1.LabelSelector {
	if len(labels) == 0 {
		return nil
	}
	return &metav1.LabelSelector{MatchLabels: labels}
}

// defaultSelector serves the kinds that may have no selector of their own.
func defaultSelector(w *Workload, kind workloadKind) {
	isBeta := kind != custom && (w.Owner.GVK.Group == "extensions" || w.Owner.GVK.Version == "v1beta1")
	switch {
	case kind == job:
		// The server gives the pods this label when it stores the Job.
		w.PodLabels = keys.Put(maps.Clone(w.PodLabels), batchv1.JobNameLabel, w.Name)
		w.Selector = selectorFor(map[string]string{batchv1.JobNameLabel: w.Name})
	case kind == pod || kind == cronJob || kind == replicationController || isBeta:
		w.Selector = selectorFor(w.PodLabels)
	}
}

func skipReason(obj metav1.Object, kind workloadKind) SkipReason {
	if obj.GetDeletionTimestamp() != nil {
		return skipTerminating
	}
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		// A Deployment that an operator controls is still a workload of its own.
		controller := builtInKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
		if controller != custom || kind == pod || kind == replicaSet || kind == replicationController {
			return skipRunByWorkload
		}
	}
	if kind == job || kind == cronJob {
		return skipJob
	}
	return ""
}

// servingContainers returns the containers, and then the sidecars.
func servingContainers(spec *corev1.PodSpec) []Container {
	var serving []Container
	for i := range spec.Containers {
		c := &spec.Containers[i]
		serving = append(serving, Container{Name: c.Name, Ports: c.Ports})
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; isSidecar(c) {
			serving = append(serving, Container{Name: c.Name, Ports: c.Ports, Sidecar: true})
		}
	}
	return serving
}

func isSidecar(initContainer *corev1.Container) bool {
	return ptr.Deref(initContainer.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// validate returns the problems with the parts of a workload that bear on Services.
func (p *pods) validate(name string, kind workloadKind) field.ErrorList {
	errs := p.misread
	if p.template == nil {
		errs = append(errs, field.Required(templatePath(kind), ""))
	} else {
		errs = append(errs, p.validatePorts(kind)...)
	}
	if name == "" {
		errs = append(errs, field.Required(field.NewPath("metadata", "name"), ""))
	}
	return errs
}

func (p *pods) validatePorts(kind workloadKind) field.ErrorList {
	var errs field.ErrorList
	check := func(list string, i int, ports []corev1.ContainerPort) {
		for j, port := range ports {
			// The path is costly, so it is built only for a port that has a problem.
			if len(errs) <= rules.MaxErrors && len(validateContainerPort(port, nil)) > 0 {
				path := templatePath(kind).Child("spec", list).Index(i).Child("ports").Index(j)
				errs = append(errs, validateContainerPort(port, path)...)
			}
		}
	}
	spec := &p.template.Spec
	for i := range spec.Containers {
		check("containers", i, spec.Containers[i].Ports)
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; isSidecar(c) {
			check("initContainers", i, c.Ports)
		}
	}
	// A value that could not be decoded has its error already.
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		isCause := func(cause *field.Error) bool { return strings.HasPrefix(err.Field, cause.Field) }
		return slices.ContainsFunc(p.misread, isCause)
	})
}

func validateContainerPort(port corev1.ContainerPort, path *field.Path) field.ErrorList {
	errs := apiserver.ValidateProtocol(path, port.Protocol)
	if problems := validation.IsValidPortNum(int(port.ContainerPort)); len(problems) > 0 {
		errs = append(rules.Invalid(path.Child("containerPort"), port.ContainerPort, problems), errs...)
	}
	return errs
}

func notWorkload(gvk schema.GroupVersionKind) error {
	return fmt.Errorf("%s is %w", text.Printable(gvk.GroupKind().String()), ErrNotWorkload)
}
