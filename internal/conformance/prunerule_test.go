package conformance

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/shape"
)

// successor is a desired Service after a pass. Its methods state when a prune has to wait, for the
// fields that the random Services have. They take no word of the library's for it.
type successor struct {
	// want is nil for a member in error.
	want *corev1.Service
	// live is nil unless the Service stands and is ours.
	live *corev1.Service
}

// holdsBack reports whether old must not be pruned yet.
func (c successor) holdsBack(old *corev1.Service) bool {
	if c.want == nil {
		return c.live == nil
	}
	return c.mayReachThePodsOf(old) && !c.isLessOpenThan(old) && !c.canTakeOverFrom(old)
}

func (c successor) mayReachThePodsOf(old *corev1.Service) bool {
	if shape.IsExternalName(&old.Spec) || shape.IsExternalName(&c.want.Spec) {
		return true
	}
	for key, value := range c.want.Spec.Selector {
		if other, has := old.Spec.Selector[key]; has && other != value {
			return false
		}
	}
	return true
}

func (c successor) isLessOpenThan(old *corev1.Service) bool {
	want := &c.want.Spec
	reach := map[corev1.ServiceType]int{corev1.ServiceTypeNodePort: 1, corev1.ServiceTypeLoadBalancer: 2}
	if reach[want.Type] < reach[old.Spec.Type] || !sets.New(want.ExternalIPs...).HasAll(old.Spec.ExternalIPs...) {
		return true
	}
	// No two of the fixtures' ranges overlap.
	ranges, oldRanges := want.LoadBalancerSourceRanges, old.Spec.LoadBalancerSourceRanges
	return shape.IsLoadBalancer(&old.Spec) && len(ranges) > 0 &&
		(len(oldRanges) == 0 || !sets.New(ranges...).HasAll(oldRanges...))
}

func (c successor) canTakeOverFrom(old *corev1.Service) bool {
	if c.live == nil {
		return false
	}
	want, live := &c.want.Spec, &c.live.Spec
	lacksPort := slices.ContainsFunc(want.Ports, func(port corev1.ServicePort) bool {
		return !slices.ContainsFunc(
			live.Ports,
			func(has corev1.ServicePort) bool { return shape.IDOf(&has) == shape.IDOf(&port) },
		)
	})
	// Someone else may have narrowed the selector.
	withDesired := maps.Clone(live.Selector)
	if withDesired == nil {
		withDesired = map[string]string{}
	}
	maps.Copy(withDesired, want.Selector)
	if lacksPort || shape.Type(want) != shape.Type(live) || !maps.Equal(withDesired, live.Selector) {
		return false
	}
	needsTheOldAddress := want.LoadBalancerIP != "" && want.LoadBalancerIP == old.Spec.LoadBalancerIP
	return hasAddress(c.live) || !hasAddress(old) || needsTheOldAddress
}

func hasAddress(svc *corev1.Service) bool {
	return shape.IsLoadBalancer(&svc.Spec) && len(svc.Status.LoadBalancer.Ingress) > 0
}

// sharesAPin reports whether any of the others has a node port or an address of svc.
func sharesAPin(svc *corev1.Service, others []*corev1.Service) bool {
	held := sets.New(shape.Allocations(&svc.Spec)...)
	return slices.ContainsFunc(others, func(other *corev1.Service) bool {
		return other.Name != svc.Name && held.HasAny(shape.Allocations(&other.Spec)...)
	})
}
