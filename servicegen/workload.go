package servicegen

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/ownership"
)

// Workload is what [Generate] needs to know about a group of pods. Get one from
// [FromObject], or fill in the fields that your templates use.
type Workload struct {
	Namespace, Name string
	// Owner is the workload itself, for the options of a plan. [Generate] does not read it.
	Owner ownership.Owner
	// Labels and Annotations are the workload's own. See [Inherit].
	Labels, Annotations map[string]string

	// Selector selects exactly the workload's pods.
	Selector *metav1.LabelSelector
	// PodLabels and PodAnnotations are those of the pod template. Generate checks
	// selectors against the first. The second is for formats such as Rancher's.
	PodLabels, PodAnnotations map[string]string
	// Containers are those that can serve traffic.
	Containers []Container
	// HasOldPods is true if some pods may be from an earlier template: the workload's generation
	// is not yet observed, or its status counts such pods, as in a rollout or a pause. A plan then
	// keeps the ports and the selector that they need. So read the workload as it is stored.
	//
	// [FromObject] also sets it while old pods can come back: below the partition of a StatefulSet, and in
	// a paused Deployment that is scaled to zero. A workload with no status has none.
	HasOldPods bool

	// StatefulSet is set if the pods are numbered.
	StatefulSet *StatefulSet
	// ReservedOrdinals are the ordinals that no pod of the StatefulSet has, as in
	// OpenKruise's spec.reserveOrdinals. Each is a number, or a range such as "3-5".
	ReservedOrdinals []intstr.IntOrString
	// Controlled is true if the workload has a controller of any kind. Generate
	// does not read it, but stricter skip rules such as Rancher's do.
	Controlled bool
	// Skip, if set, is why Generate makes no Services. Clear it to overrule that.
	Skip SkipReason
}

// Container is a container and the ports that it declares.
type Container struct {
	Name  string
	Ports []corev1.ContainerPort
	// Sidecar is true for an init container that keeps running.
	Sidecar bool
}

// StatefulSet is what a workload with numbered pods has besides.
type StatefulSet struct {
	// ServiceName names the headless Service that gives the pods their DNS names.
	ServiceName string
	// Replicas pods are numbered from FirstOrdinal.
	Replicas, FirstOrdinal int32
}

// SkipReason says why a workload gets no Services, in one word that suits an Event
// or a condition. [FromObject] gives these:
//
//   - "Terminating";
//   - "RunByWorkload", for a Pod, ReplicaSet or ReplicationController that has a
//     controller, and for anything controlled by a built-in workload;
//   - "Job", for a Job or CronJob, which [Options.IncludeJobs] overrules.
type SkipReason string

const (
	skipTerminating   SkipReason = "Terminating"
	skipRunByWorkload SkipReason = "RunByWorkload"
	skipJob           SkipReason = "Job"
)

// SkipError is what [Generate] returns for a skipped workload. It is an error,
// and not an empty set, so that it cannot cause a prune. Leave the workload's
// Services as they are.
type SkipError struct {
	Reason SkipReason
}

// Error gives the reason.
func (e *SkipError) Error() string { return "workload skipped: " + string(e.Reason) }
