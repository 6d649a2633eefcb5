package cloud

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// Closes reports whether an annotation keeps clients away from a load balancer, so that leaving
// it out opens the load balancer further than its author asked.
func Closes(key, value string) bool {
	r := find(annotation, key)
	if r.access == scheme {
		return value == "internal"
	}
	return r.access != 0 && len(items(r.meaningOf(value))) > 0
}

// IsLessOpen reports whether next keeps out some client from outside the cluster that old lets in:
// by its type, its externalIPs, its source ranges or an annotation. Each of two Services can be
// less open than the other.
func IsLessOpen(next, old *corev1.Service) bool {
	for _, ip := range old.Spec.ExternalIPs {
		if !slices.ContainsFunc(next.Spec.ExternalIPs, func(kept string) bool { return shape.SameIP(kept, ip) }) {
			return true
		}
	}
	if !shape.IsLoadBalancer(&old.Spec) {
		return shape.HasNodePorts(&old.Spec) && !shape.HasNodePorts(&next.Spec)
	}
	if !shape.IsLoadBalancer(&next.Spec) {
		return true
	}
	return !audienceOf(next).includes(audienceOf(old), everyone(old))
}

// An audience is who may connect to a load balancer.
type audience struct {
	private bool
	// askedForPublic is set where the controller's default is private, and the Service overrides it.
	askedForPublic   bool
	deniesNeighbours bool
	// listed is set if only ranges and groups may connect.
	listed bool
	ranges []netip.Prefix
	groups []string
}

func audienceOf(svc *corev1.Service) audience {
	var a audience
	ranges := shape.SourceRanges(svc, corev1.AnnotationLoadBalancerSourceRangesKey)
	for i := range table {
		r := &table[i]
		value := r.on(svc)
		if value == "" || r.key == corev1.AnnotationLoadBalancerSourceRangesKey {
			continue
		}
		switch r.access {
		case private:
			a.private = true
		case scheme:
			a.private = a.private || value == "internal"
			a.askedForPublic = value == "internet-facing"
		case allowsRanges:
			ranges = append(ranges, items(value)...)
		case allowsGroups:
			a.groups = append(a.groups, items(value)...)
		case deniesNeighbours:
			a.deniesNeighbours = true
		}
	}
	a.listed = len(ranges) > 0 || len(a.groups) > 0
	for _, text := range ranges {
		if prefix, ok := shape.ParseCIDR(text); ok {
			a.ranges = append(a.ranges, prefix)
		}
	}
	return a
}

// includes reports whether a lets in all that other does. The world is every client that other could have.
func (a audience) includes(other audience, world []netip.Prefix) bool {
	switch {
	case a.private && !other.private, other.askedForPublic && !a.askedForPublic:
		return false
	case !a.listed || coversAll(a.ranges, world):
		return true
	case !other.listed, a.deniesNeighbours && !other.deniesNeighbours:
		return false
	}
	for _, group := range other.groups {
		if !slices.Contains(a.groups, group) {
			return false
		}
	}
	return coversAll(a.ranges, other.ranges)
}

// everyone returns the whole of each IP family that svc has.
func everyone(svc *corev1.Service) []netip.Prefix {
	families := shape.Families(&svc.Spec)
	var world []netip.Prefix
	if len(families) == 0 || slices.Contains(families, corev1.IPv4Protocol) {
		world = append(world, netip.PrefixFrom(netip.IPv4Unspecified(), 0))
	}
	if slices.Contains(families, corev1.IPv6Protocol) {
		world = append(world, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	}
	return world
}

func coversAll(ranges, wanted []netip.Prefix) bool {
	return !slices.ContainsFunc(wanted, func(want netip.Prefix) bool { return !covers(ranges, want) })
}

// covers reports whether each address of want is in one of the ranges. Several may share the work.
func covers(ranges []netip.Prefix, want netip.Prefix) bool {
	var inside []netip.Prefix
	for _, r := range ranges {
		if !r.Overlaps(want) {
			continue
		}
		if r.Bits() <= want.Bits() {
			return true
		}
		inside = append(inside, r)
	}
	if len(inside) == 0 {
		return false
	}
	lower, upper := halves(want)
	return covers(inside, lower) && covers(inside, upper)
}

// halves splits a range of more than one address.
func halves(whole netip.Prefix) (lower, upper netip.Prefix) {
	bits := whole.Bits()
	bytes := whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	middle, _ := netip.AddrFromSlice(bytes)
	return netip.PrefixFrom(whole.Addr(), bits+1), netip.PrefixFrom(middle, bits+1)
}
