package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/shape"
)

// keepAddresses edits s to have the families and cluster IPs that want pins, and
// those of live that still fit.
//
//  1. Take the pins that are in scope.
//  2. Choose the family policy, which says whether there is room for a second family.
//  3. List the pinned families, and then live's while there is room. The list is
//     written in full, because the server reads a shorter one as a request to shrink.
//  4. Give each family its pinned address, or else live's.
//  5. Leave out a list that neither side has, as a fake client's Service may not.
func (m *merger) keepAddresses(s, want, live *corev1.ServiceSpec) {
	// 1. The pins.
	pins := m.addressPins(want, live)
	s.ClusterIP = pins.ClusterIP

	// 2. The family policy.
	if m.resetsFamilyPolicy(s, want, pins, live) {
		s.IPFamilyPolicy = nil
	}
	if s.IPFamilyPolicy == nil && live.IPFamilyPolicy != nil {
		s.IPFamilyPolicy = ptr.To(shape.DefaultFamilyPolicy(s)) // An update would inherit live's.
	}

	// 3. The families.
	s.IPFamilies = keptFamilies(s, shape.Families(pins), live)

	// 4. Their addresses.
	if shape.IsHeadless(s) {
		s.ClusterIPs = []string{corev1.ClusterIPNone}
	} else {
		shape.SetClusterIPs(s, keptAddresses(s.IPFamilies, shape.ClusterIPs(pins), live))
	}

	// 5. Lists that neither has.
	if len(pins.IPFamilies) == 0 && len(live.IPFamilies) == 0 {
		s.IPFamilies = nil
	}
	if len(pins.ClusterIPs) == 0 && len(live.ClusterIPs) == 0 {
		s.ClusterIPs = nil
	}
}

// addressPins returns a spec with only the families and cluster IPs that must hold.
func (m *merger) addressPins(want, live *corev1.ServiceSpec) *corev1.ServiceSpec {
	pins := &corev1.ServiceSpec{}
	if m.Scope.manages(FieldIPFamilies, "") {
		pins.IPFamilies = want.IPFamilies
	}
	if m.Scope.manages(FieldClusterIP, "") {
		pins.ClusterIP = want.ClusterIP
		pins.ClusterIPs = want.ClusterIPs
	} else if shape.IsHeadless(live) {
		pins.ClusterIP = corev1.ClusterIPNone
	}
	return pins
}

// resetsFamilyPolicy reports whether the policy that s has from live cannot stay.
func (m *merger) resetsFamilyPolicy(s, want, pins, live *corev1.ServiceSpec) bool {
	inScope := m.Scope.manages(FieldIPFamilyPolicy, "")
	if inScope && want.IPFamilyPolicy != nil {
		return false
	}
	tooNarrow := len(shape.Families(pins)) > 1 && shape.FamilyPolicy(s) == corev1.IPFamilyPolicySingleStack
	return inScope && tooNarrow || apiserver.OutgrowsFamilyPolicy(s, live)
}

// keptFamilies returns the pinned families, followed by those of live that s has room for.
func keptFamilies(s *corev1.ServiceSpec, pinned []corev1.IPFamily, live *corev1.ServiceSpec) []corev1.IPFamily {
	familyPolicy := shape.FamilyPolicy(s)

	// A headless Service without a selector can have families that its cluster lacks.
	// When it stops being one, the server must choose again, unless both are required.
	// An update cannot list one family in place of two, so there a pin keeps them all.
	mayBeMissing := shape.IsHeadlessWithoutSelector(live) && !shape.IsHeadlessWithoutSelector(s) &&
		familyPolicy != corev1.IPFamilyPolicyRequireDualStack
	if mayBeMissing && (len(pinned) == 0 || !shape.IsHeadless(s)) {
		return pinned
	}

	room := 2
	if familyPolicy == corev1.IPFamilyPolicySingleStack {
		room = 1
	}
	families := pinned
	for _, family := range shape.Families(live) {
		if len(families) < room && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	return families
}

// keptAddresses returns an address for each family, as far as there is one.
func keptAddresses(families []corev1.IPFamily, pinned []string, live *corev1.ServiceSpec) []string {
	var ips []string
	for i, family := range families {
		ip := addressOf(live, family)
		if i < len(pinned) && !shape.SameIP(pinned[i], ip) {
			ip = pinned[i]
		}
		if ip == "" {
			break // The server cannot allocate the first and take the second.
		}
		ips = append(ips, ip)
	}
	return ips
}

// addressOf returns the cluster IP that s has of the family, or "".
func addressOf(s *corev1.ServiceSpec, family corev1.IPFamily) string {
	for _, ip := range shape.ClusterIPs(s) {
		if shape.FamilyOf(ip) == family {
			return ip
		}
	}
	return ""
}
