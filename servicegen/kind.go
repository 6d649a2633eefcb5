package servicegen

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// workloadKind is one of Kubernetes' own workloads, or custom.
type workloadKind string

const (
	custom                workloadKind = ""
	cronJob               workloadKind = "CronJob"
	daemonSet             workloadKind = "DaemonSet"
	deployment            workloadKind = "Deployment"
	job                   workloadKind = "Job"
	pod                   workloadKind = "Pod"
	replicaSet            workloadKind = "ReplicaSet"
	replicationController workloadKind = "ReplicationController"
	statefulSet           workloadKind = "StatefulSet"
)

func builtInKind(gk schema.GroupKind) workloadKind {
	switch kind := workloadKind(gk.Kind); kind {
	case cronJob, daemonSet, deployment, job, pod, replicaSet, replicationController, statefulSet:
		if gk.Group == kind.group() || gk.Group == "extensions" {
			return kind
		}
	}
	return custom
}

func (k workloadKind) group() string {
	switch k {
	case job, cronJob:
		return "batch"
	case pod, replicationController:
		return ""
	}
	return "apps"
}

func templatePath(k workloadKind) *field.Path {
	switch k {
	case pod:
		return nil
	case cronJob:
		return field.NewPath("spec", "jobTemplate", "spec", "template")
	}
	return field.NewPath("spec", "template")
}
