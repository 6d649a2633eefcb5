package rules

import corev1 "k8s.io/api/core/v1"

// Frozen lists the fields that keep one update from turning old into s. It reads
// s as a complete statement: no cluster IP means "not headless".
func Frozen(s, old *Spec) []Field {
	var frozen []Field
	if HasFamilies(s) && HasFamilies(old) {
		ips, oldIPs := ClusterIPs(s), ClusterIPs(old)
		families, oldFamilies := Families(s), Families(old)
		switch {
		case IsHeadless(s) != IsHeadless(old):
			frozen = append(frozen, ClusterIP)
		case IsHeadless(s):
		case differAt(0, families, oldFamilies):
			frozen = append(frozen, IPFamilies)
		case differAt(0, ips, oldIPs):
			frozen = append(frozen, ClusterIP)
		case differAt(1, ips, oldIPs) && FamilyPolicy(s) != corev1.IPFamilyPolicySingleStack:
			frozen = append(frozen, ClusterIPList)
		}
	}
	if IsLoadBalancer(s) && IsLoadBalancer(old) && !SamePointee(s.LoadBalancerClass, old.LoadBalancerClass) {
		frozen = append(frozen, LoadBalancerClass)
	}
	// A number cannot pass between a port and the health check, as its old use
	// still holds it while the new one is allocated.
	if HasHealthCheck(old) && HasNodePorts(s) && UsesNodePort(s.Ports, old.HealthCheckNodePort) {
		frozen = append(frozen, Ports)
	}
	if HasHealthCheck(s) && s.HealthCheckNodePort != 0 {
		changed := HasHealthCheck(old) && old.HealthCheckNodePort != s.HealthCheckNodePort
		if changed || HasNodePorts(old) && UsesNodePort(old.Ports, s.HealthCheckNodePort) {
			frozen = append(frozen, HealthCheckNodePort)
		}
	}
	return frozen
}

func differAt[T comparable](i int, a, b []T) bool { return i < len(a) && i < len(b) && a[i] != b[i] }
