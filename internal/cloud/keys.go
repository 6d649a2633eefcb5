package cloud

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// IsCloudKey reports whether an annotation is addressed to a cloud or another provider of load
// balancers. It goes by the key's prefix, so it also holds for keys that the table lacks.
func IsCloudKey(key string) bool {
	switch key {
	case corev1.AnnotationTopologyMode, corev1.DeprecatedAnnotationTopologyAwareHints,
		"service.alpha.kubernetes.io/tolerate-unready-endpoints":
		return false // These are for Kubernetes itself.
	}
	if strings.HasPrefix(key, "kubernetes.io/elb.") {
		return true
	}
	// A provider's subdomains are the provider's too, so try the prefix and each of its parents.
	domain, _, more := strings.Cut(key, "/")
	for more {
		switch domain {
		case "service.kubernetes.io", "service.beta.kubernetes.io", "service.alpha.kubernetes.io",
			"alibabacloud.com", "k8s.alibaba", "amazonaws.com", "k8s.aws", "azure.com", "cloud.google.com", "gke.io",
			"digitalocean.com", "hetzner.cloud", "openstack.org", "oraclecloud.com", "ovhcloud.com", "tencent.com",
			"io.cilium", "lbipam.cilium.io", "kube-vip.io", "metallb.io", "metallb.universe.tf", "purelb.io":
			return true
		}
		_, domain, more = strings.Cut(domain, ".")
	}
	return false
}

// IsWrittenByController reports whether an annotation is one that a cloud, Rancher or Argo Rollouts
// writes for itself. Copying it to another object starts a fight, or causes needless updates.
func IsWrittenByController(key string) bool { return find(annotation, key).written }

// GuidesCleanup reports whether an annotation tells a cloud which load balancer to delete. Without
// it, the cloud looks for another kind, finds none, and leaves the real one running.
func GuidesCleanup(key, value string) bool {
	r := find(annotation, key)
	return r.guidesCleanup != nil && r.guidesCleanup(value) != ""
}

// AwaitsCleanup reports whether an annotation of live cannot take the given value yet: next is no
// LoadBalancer, and the cloud has still to find the one that it made for live.
func AwaitsCleanup(live, next *corev1.Service, key, value string) bool {
	return !shape.IsLoadBalancer(&next.Spec) && HasFinalizer(live) && live.Annotations[key] != value &&
		(GuidesCleanup(key, live.Annotations[key]) || GuidesCleanup(key, value))
}

// IsFinalizer reports whether a finalizer is one that a cloud keeps until its load balancer is gone.
func IsFinalizer(name string) bool { return find(finalizer, name).key != "" }

// HasFinalizer reports whether a cloud may still have a load balancer for svc.
func HasFinalizer(svc *corev1.Service) bool { return slices.ContainsFunc(svc.Finalizers, IsFinalizer) }

// IsObeyedLabel reports whether a mesh, DNS server, proxy or tool acts on a label of a Service.
// An administrator can make any other label count too, as in the selector of a MetalLB pool.
func IsObeyedLabel(key, value string) bool {
	r := find(label, key)
	return r.key != "" && (r.meaning == nil || r.meaning(value) != "")
}

// ReachesOtherTenants reports whether a label of a Service acts beyond that Service's own clients:
// on other workloads' traffic, on other clusters, or on the policy of the cluster that it is in.
func ReachesOtherTenants(key string) bool { return find(label, key).reachesOthers }
