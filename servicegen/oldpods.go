package servicegen

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// progress is what a workload's status says of its rollout.
type progress struct {
	// observed is the generation that the counts are for, or zero if there is no status.
	observed int64
	// all counts the pods, and updated those that have the template of that generation.
	all, updated int64
	// startsOldPods is true if the next pod may be an old one, even if none is counted now.
	startsOldPods bool
}

func (p progress) hasOldPods(generation int64) bool {
	return p.observed > 0 && (p.observed < generation || p.startsOldPods) || p.all > p.updated
}

func deploymentProgress(d *appsv1.Deployment) progress {
	s := &d.Status
	return progress{
		s.ObservedGeneration, int64(s.Replicas), int64(s.UpdatedReplicas),
		isPausedAtZero(d.Spec.Paused, int64(s.Replicas)),
	}
}

func statefulSetProgress(set *appsv1.StatefulSet) progress {
	var partition int32
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		partition = ptr.Deref(rolling.Partition, 0)
	}
	s := &set.Status
	return progress{
		s.ObservedGeneration, int64(s.Replicas), int64(s.UpdatedReplicas),
		isPartitioned(int64(partition), s.CurrentRevision, s.UpdateRevision),
	}
}

func daemonSetProgress(s *appsv1.DaemonSetStatus) progress {
	return progress{s.ObservedGeneration, int64(s.CurrentNumberScheduled), int64(s.UpdatedNumberScheduled), false}
}

// isPausedAtZero reports whether a Deployment would scale up from the template that it had before its pause.
func isPausedAtZero(isPaused bool, pods int64) bool { return isPaused && pods == 0 }

// isPartitioned reports whether a StatefulSet replaces a pod below its partition with an old one.
// The status does not count that pod while it is missing.
func isPartitioned(partition int64, currentRevision, updateRevision string) bool {
	return partition > 0 && currentRevision != updateRevision
}

// decodeProgress reads the status of an unstructured workload, by the names that Kubernetes' own use.
func decodeProgress(content map[string]any, gvk schema.GroupVersionKind) progress {
	status, _ := content["status"].(map[string]any)
	allKey, updatedKey := "replicas", "updatedReplicas"
	startsOldPods := false
	switch workloadKind(gvk.Kind) {
	case daemonSet:
		allKey, updatedKey = "currentNumberScheduled", "updatedNumberScheduled"
	case deployment:
		isPaused, _, _ := unstructured.NestedBool(content, "spec", "paused")
		startsOldPods = isPausedAtZero(isPaused, wholeNumber(status[allKey]))
	case statefulSet:
		partition, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "updateStrategy", "rollingUpdate", "partition")
		current, _ := status["currentRevision"].(string)
		update, _ := status["updateRevision"].(string)
		startsOldPods = isPartitioned(wholeNumber(partition), current, update)
	case "Rollout":
	default:
		// The kinds above leave out a count of zero. Another may never give one, and
		// would then seem to have old pods for ever.
		if status[updatedKey] == nil {
			return progress{}
		}
	}
	return progress{
		wholeNumber(status["observedGeneration"]),
		wholeNumber(status[allKey]),
		wholeNumber(status[updatedKey]),
		startsOldPods,
	}
}

// wholeNumber returns zero for a value that is no number. Argo Rollouts has its generation as text.
func wholeNumber(value any) int64 {
	switch v := value.(type) {
	case int64:
		return v
	case int:
		return int64(v)
	case float64:
		return int64(v)
	case string:
		if number, err := strconv.ParseInt(v, 10, 64); err == nil {
			return number
		}
	}
	return 0
}
