package shape

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Type returns the type of the Service after defaults.
func Type(s *corev1.ServiceSpec) corev1.ServiceType {
	if s.Type == "" {
		return corev1.ServiceTypeClusterIP
	}
	return s.Type
}

// IsHeadless reports whether the Service asks for no cluster IP.
func IsHeadless(s *corev1.ServiceSpec) bool { return s.ClusterIP == corev1.ClusterIPNone }

// IsExternalName reports whether the Service is only a DNS alias.
func IsExternalName(s *corev1.ServiceSpec) bool { return s.Type == corev1.ServiceTypeExternalName }

// IsLoadBalancer reports whether the Service has type LoadBalancer.
func IsLoadBalancer(s *corev1.ServiceSpec) bool { return s.Type == corev1.ServiceTypeLoadBalancer }

// HasClusterIP reports whether the Service has, or will be given, an address.
func HasClusterIP(s *corev1.ServiceSpec) bool { return !IsExternalName(s) && !IsHeadless(s) }

// NeedsPorts reports whether the server insists on at least one port.
func NeedsPorts(s *corev1.ServiceSpec) bool { return HasClusterIP(s) }

// IsHeadlessWithoutSelector reports whether the Service is headless with no selector, and
// so may name IP families that its cluster lacks.
func IsHeadlessWithoutSelector(s *corev1.ServiceSpec) bool {
	return IsHeadless(s) && len(s.Selector) == 0
}

// HasNodePorts reports whether the Service's ports can hold nodePorts.
func HasNodePorts(s *corev1.ServiceSpec) bool {
	return s.Type == corev1.ServiceTypeNodePort || IsLoadBalancer(s)
}

// AllocatesNodePorts reports whether the server fills in missing nodePorts.
func AllocatesNodePorts(s *corev1.ServiceSpec) bool {
	if IsLoadBalancer(s) {
		return s.AllocateLoadBalancerNodePorts == nil || *s.AllocateLoadBalancerNodePorts
	}
	return HasNodePorts(s)
}

// HasHealthCheck reports whether the Service has a healthCheckNodePort.
func HasHealthCheck(s *corev1.ServiceSpec) bool {
	return IsLoadBalancer(s) && s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// IsExternallyAccessible reports whether externalTrafficPolicy applies.
func IsExternallyAccessible(s *corev1.ServiceSpec) bool {
	return HasNodePorts(s) || Type(s) == corev1.ServiceTypeClusterIP && len(s.ExternalIPs) > 0
}

// HasAffinity reports whether sessionAffinityConfig applies.
func HasAffinity(s *corev1.ServiceSpec) bool {
	return s.SessionAffinity == corev1.ServiceAffinityClientIP
}

// Key returns the namespace and name of a Service.
func Key(svc *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
}

// AffinityTimeout returns the timeout of ClientIP affinity in seconds, or nil if none is set.
func AffinityTimeout(s *corev1.ServiceSpec) *int32 {
	if s.SessionAffinityConfig == nil || s.SessionAffinityConfig.ClientIP == nil {
		return nil
	}
	return s.SessionAffinityConfig.ClientIP.TimeoutSeconds
}

// SetAffinityTimeout edits s to have a copy of the timeout. Nil removes sessionAffinityConfig.
func SetAffinityTimeout(s *corev1.ServiceSpec, seconds *int32) {
	s.SessionAffinityConfig = nil
	if seconds != nil {
		s.SessionAffinityConfig = &corev1.SessionAffinityConfig{
			ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: ptr.To(*seconds)},
		}
	}
}

// SameReference reports whether two owner references agree on every field.
func SameReference(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && a.Kind == b.Kind && a.APIVersion == b.APIVersion &&
		ptr.Equal(a.Controller, b.Controller) && ptr.Equal(a.BlockOwnerDeletion, b.BlockOwnerDeletion)
}

// ReferenceID tells an owner reference from the others of one object. That is its UID, or its kind
// and name if it has none, as behind a fake client.
func ReferenceID(ref metav1.OwnerReference) types.UID {
	if ref.UID != "" {
		return ref.UID
	}
	return types.UID(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind().String() + "/" + ref.Name)
}

// SelectsPods reports whether Kubernetes finds the Service's backends, by its selector.
func SelectsPods(s *corev1.ServiceSpec) bool { return len(s.Selector) > 0 && !IsExternalName(s) }

// IsLocal reports whether a traffic policy sends some connections only to backends on the same node.
func IsLocal(s *corev1.ServiceSpec) bool {
	return s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal ||
		s.InternalTrafficPolicy != nil && *s.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal
}

// MayHaveOwnEndpoints reports whether a Service may rely on hand-written Endpoints both before and
// after a change.
func MayHaveOwnEndpoints(before, after *corev1.ServiceSpec) bool {
	return len(before.Selector)+len(after.Selector) == 0 && !IsExternalName(before) && !IsExternalName(after)
}
