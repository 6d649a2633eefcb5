package policy

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits that turn a runaway input into a quick error.
const (
	// MaxServices is the scale that Kubernetes clusters are commonly sized for.
	MaxServices = 10_000
	// MaxPorts is as many as a real server stores on one Service. It cannot store all 65,535.
	MaxPorts = 20_000
	// These two bound the product of the number of Services and the size of each.
	// An entry is a label, an annotation, a selector key or an address.
	MaxPortsInSet   = 1_000_000
	MaxEntriesInSet = 1_000_000
	// MaxBackends is for one Service, and MaxBackendPorts for its backends times the ports of each.
	MaxBackends     = 50_000
	MaxBackendPorts = 5_000_000
)

// ValidateSetSize refuses a set that is too large as a whole. It only counts, as a
// set can be small in memory, its Services sharing their lists, and huge once copied.
// A Service with too many ports is not counted, since it is refused by itself.
func ValidateSetSize(services []*corev1.Service, path *field.Path) field.ErrorList {
	if len(services) > MaxServices {
		return field.ErrorList{field.TooMany(path, len(services), MaxServices)}
	}
	var ports, entries int64
	for _, svc := range services {
		if svc == nil || len(svc.Spec.Ports) > MaxPorts {
			continue
		}
		s := &svc.Spec
		ports += int64(len(s.Ports))
		entries += int64(len(svc.Labels) + len(svc.Annotations) + len(s.Selector))
		entries += int64(len(s.ClusterIPs) + len(s.ExternalIPs) + len(s.LoadBalancerSourceRanges))
	}
	var errs field.ErrorList
	if ports > MaxPortsInSet {
		errs = append(errs, field.Forbidden(path, fmt.Sprintf("has %d ports, and a set may have %d", ports, MaxPortsInSet)))
	}
	if entries > MaxEntriesInSet {
		errs = append(errs, field.Forbidden(path, fmt.Sprintf(
			"has %d labels, annotations, selector keys and addresses, and a set may have %d", entries, MaxEntriesInSet)))
	}
	return errs
}
