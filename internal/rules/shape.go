package rules

import corev1 "k8s.io/api/core/v1"

// Spec is short for the type that most rules are about.
type Spec = corev1.ServiceSpec

// Type returns the type of the Service after defaults.
func Type(s *Spec) corev1.ServiceType {
	if s.Type == "" {
		return corev1.ServiceTypeClusterIP
	}
	return s.Type
}

// IsHeadless reports whether the Service asks for no cluster IP.
func IsHeadless(s *Spec) bool { return s.ClusterIP == corev1.ClusterIPNone }

// IsExternalName reports whether the Service is only a DNS alias.
func IsExternalName(s *Spec) bool { return s.Type == corev1.ServiceTypeExternalName }

// IsLoadBalancer reports whether the Service has type LoadBalancer.
func IsLoadBalancer(s *Spec) bool { return s.Type == corev1.ServiceTypeLoadBalancer }

// HasFamilies reports whether the IP and family fields apply.
func HasFamilies(s *Spec) bool { return !IsExternalName(s) }

// HasClusterIP reports whether the Service has, or will be given, an address.
func HasClusterIP(s *Spec) bool { return HasFamilies(s) && !IsHeadless(s) }

// NeedsPorts reports whether the server insists on at least one port.
func NeedsPorts(s *Spec) bool { return HasClusterIP(s) }

// IsFreeOfCluster reports whether the Service is headless with no selector, and
// so may name IP families that its cluster lacks.
func IsFreeOfCluster(s *Spec) bool { return IsHeadless(s) && len(s.Selector) == 0 }

// HasNodePorts reports whether the Service's ports can hold nodePorts.
func HasNodePorts(s *Spec) bool { return s.Type == corev1.ServiceTypeNodePort || IsLoadBalancer(s) }

// AllocatesNodePorts reports whether the server fills in missing nodePorts.
func AllocatesNodePorts(s *Spec) bool {
	if IsLoadBalancer(s) {
		return s.AllocateLoadBalancerNodePorts == nil || *s.AllocateLoadBalancerNodePorts
	}
	return HasNodePorts(s)
}

// HasHealthCheck reports whether the Service has a healthCheckNodePort.
func HasHealthCheck(s *Spec) bool {
	return IsLoadBalancer(s) && s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// IsExternallyAccessible reports whether externalTrafficPolicy applies.
func IsExternallyAccessible(s *Spec) bool {
	return HasNodePorts(s) || Type(s) == corev1.ServiceTypeClusterIP && len(s.ExternalIPs) > 0
}

// HasAffinity reports whether sessionAffinityConfig applies.
func HasAffinity(s *Spec) bool { return s.SessionAffinity == corev1.ServiceAffinityClientIP }
