package servicegen

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// Addresses are those under which a stored Service can be reached, each list in the
// Service's own order and without repeats.
type Addresses struct {
	// ClusterIPs has one address for each IP family, the primary one first. It is
	// empty for a headless or ExternalName Service.
	ClusterIPs []netip.Addr
	// ExternalIPs are those of spec.externalIPs.
	ExternalIPs []netip.Addr
	// LoadBalancerIPs are those that the load balancer has published in the status.
	LoadBalancerIPs []netip.Addr
	// Hostnames are those that the load balancer has published, or the externalName
	// of an ExternalName Service.
	Hostnames []string
}

// AddressesOf returns the addresses of a stored Service, for an owner's status or a
// certificate. It leaves out what the Service's type ignores, such as an externalName
// that lingers after a change of type. A nil Service has none.
func AddressesOf(svc *corev1.Service) Addresses {
	var found Addresses
	if svc == nil {
		return found
	}
	if shape.IsExternalName(&svc.Spec) {
		found.Hostnames = appendHostname(nil, svc.Spec.ExternalName)
		return found
	}
	found.ClusterIPs = appendIPs(nil, shape.ClusterIPs(&svc.Spec)...)
	found.ExternalIPs = appendIPs(nil, svc.Spec.ExternalIPs...)
	if shape.IsLoadBalancer(&svc.Spec) {
		for _, ingress := range svc.Status.LoadBalancer.Ingress {
			found.LoadBalancerIPs = appendIPs(found.LoadBalancerIPs, ingress.IP)
			found.Hostnames = appendHostname(found.Hostnames, ingress.Hostname)
		}
	}
	return found
}

// LoadBalancerReady reports whether svc is a LoadBalancer that has been given an address
// or a hostname, and is not being deleted. It is false for every other type.
func LoadBalancerReady(svc *corev1.Service) bool {
	if svc == nil || !shape.IsLoadBalancer(&svc.Spec) || svc.DeletionTimestamp != nil {
		return false
	}
	addresses := AddressesOf(svc)
	return len(addresses.LoadBalancerIPs) > 0 || len(addresses.Hostnames) > 0
}

// Advertise returns what a client dials to reach the named port of a stored Service:
//
//   - for a LoadBalancer, its host name, or else its address, and the port;
//   - for a NodePort, no host and the node port, as any node's address will do;
//   - for an ExternalName, that name and the port;
//   - for any other, its name in the cluster's DNS, such as "db.shop.svc", and the port. A
//     headless Service gives the port's target instead, if that is a number.
//
// isSettled is false for a nil Service, an unknown port and a load balancer that has no address.
// Pass it Result.Service, which is nil while a Service has values that it will not keep.
func Advertise(svc *corev1.Service, portName string) (host string, port int32, isSettled bool) {
	if svc == nil {
		return "", 0, false
	}
	i := slices.IndexFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == portName })
	if i < 0 {
		return "", 0, false
	}
	named, addresses := svc.Spec.Ports[i], AddressesOf(svc)
	switch {
	case svc.Spec.Type == corev1.ServiceTypeNodePort:
		return "", named.NodePort, named.NodePort != 0
	case shape.IsLoadBalancer(&svc.Spec) && !LoadBalancerReady(svc):
		return "", 0, false
	case len(addresses.Hostnames) > 0:
		return addresses.Hostnames[0], named.Port, true
	case len(addresses.LoadBalancerIPs) > 0:
		return addresses.LoadBalancerIPs[0].String(), named.Port, true
	case shape.IsHeadless(&svc.Spec) && named.TargetPort.IntVal != 0:
		named.Port = named.TargetPort.IntVal // No proxy stands between the client and the pod.
	}
	return svc.Name + "." + svc.Namespace + ".svc", named.Port, true
}

func appendIPs(addrs []netip.Addr, ips ...string) []netip.Addr {
	for _, ip := range ips {
		if addr, ok := shape.ParseIP(ip); ok && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func appendHostname(hostnames []string, hostname string) []string {
	if hostname == "" || slices.Contains(hostnames, hostname) {
		return hostnames
	}
	return append(hostnames, hostname)
}
