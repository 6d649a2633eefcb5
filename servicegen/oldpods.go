package servicegen

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// progress is what a workload's status says of its rollout.
type progress struct {
	// observed is the generation that the counts are for, or zero if there is no status.
	observed int64
	// all counts the pods, and updated those that have the template of that generation.
	all, updated int64
}

func (p progress) hasOldPods(generation int64) bool {
	return p.observed > 0 && p.observed < generation || p.all > p.updated
}

func deploymentProgress(s *appsv1.DeploymentStatus) progress {
	return progress{s.ObservedGeneration, int64(s.Replicas), int64(s.UpdatedReplicas)}
}

func statefulSetProgress(s *appsv1.StatefulSetStatus) progress {
	return progress{s.ObservedGeneration, int64(s.Replicas), int64(s.UpdatedReplicas)}
}

func daemonSetProgress(s *appsv1.DaemonSetStatus) progress {
	return progress{s.ObservedGeneration, int64(s.CurrentNumberScheduled), int64(s.UpdatedNumberScheduled)}
}

// decodeProgress reads the status of an unstructured workload, by the names that Kubernetes' own use.
func decodeProgress(content map[string]any, gvk schema.GroupVersionKind) progress {
	status, _ := content["status"].(map[string]any)
	allKey, updatedKey := "replicas", "updatedReplicas"
	switch workloadKind(gvk.Kind) {
	case daemonSet:
		allKey, updatedKey = "currentNumberScheduled", "updatedNumberScheduled"
	case deployment, statefulSet, "Rollout":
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
