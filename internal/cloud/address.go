package cloud

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// AsksForAddressOf reports whether next, by loadBalancerIP or an annotation, asks for an address
// that old has or pins. Then next may get no address for as long as old exists.
func AsksForAddressOf(next, old *corev1.Service) bool {
	if !shape.IsLoadBalancer(&next.Spec) || !shape.IsLoadBalancer(&old.Spec) {
		return false
	}
	pinnedByOld := pinned(old, byAddress)
	for _, ip := range pinned(next, byAddress) {
		if hasAddress(old, ip) || slices.ContainsFunc(pinnedByOld, func(p string) bool { return shape.SameIP(p, ip) }) {
			return true
		}
	}
	namedByOld := pinned(old, byName)
	return slices.ContainsFunc(pinned(next, byName), func(name string) bool { return slices.Contains(namedByOld, name) })
}

// AsksForAnotherAddress reports whether next sets a loadBalancerIP that the load balancer of live
// does not have, so that it gives up the address that it has.
func AsksForAnotherAddress(live, next *corev1.Service) bool {
	ip := next.Spec.LoadBalancerIP
	return IsProvisioned(live) && shape.IsLoadBalancer(&next.Spec) &&
		ip != "" && !shape.SameIP(ip, live.Spec.LoadBalancerIP) && !hasAddress(live, ip)
}

// PinsAddress reports whether an annotation asks for certain addresses, as loadBalancerIP does.
func PinsAddress(key string) bool { return find(annotation, key).pins != 0 }

// pinned returns the addresses, or the names of addresses, that svc asks for.
func pinned(svc *corev1.Service, how pin) []string {
	var pins []string
	if how == byAddress && svc.Spec.LoadBalancerIP != "" {
		pins = append(pins, svc.Spec.LoadBalancerIP)
	}
	for i := range table {
		if table[i].pins == how {
			pins = append(pins, items(table[i].on(svc))...)
		}
	}
	return pins
}

func hasAddress(svc *corev1.Service, ip string) bool {
	return slices.ContainsFunc(svc.Status.LoadBalancer.Ingress, func(ingress corev1.LoadBalancerIngress) bool {
		return shape.SameIP(ingress.IP, ip)
	})
}
