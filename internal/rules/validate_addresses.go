package rules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (v Server) validateClusterIPs(s, old *Spec, spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	if IsExternalName(s) {
		forbid := func(name string, isSet bool) {
			if isSet {
				errs = append(errs, field.Forbidden(spec.Child(name), "may not be set on an ExternalName Service"))
			}
		}
		forbid("clusterIPs", len(s.ClusterIPs) > 0)
		forbid("ipFamilies", len(s.IPFamilies) > 0)
		forbid("ipFamilyPolicy", s.IPFamilyPolicy != nil)
		return errs
	}

	ips, path := s.ClusterIPs, spec.Child("clusterIPs")
	switch {
	case len(ips) > 0 && ips[0] != s.ClusterIP:
		errs = append(errs, field.Invalid(path, ips, "must start with the value of clusterIP"))
	case len(ips) > 1 && IsHeadless(s):
		errs = append(errs, field.Invalid(path, ips, "None must stand alone"))
	case len(ips) > 2, len(ips) == 2 && FamilyOf(ips[0]) == FamilyOf(ips[1]):
		errs = append(errs, field.Invalid(path, ips, "may hold one address of each family"))
	}
	for i, ip := range ips {
		switch family := FamilyOf(ip); {
		case i == 0 && ip == corev1.ClusterIPNone:
			if HasNodePorts(s) {
				errs = append(errs, field.Invalid(path.Index(i), ip, "a NodePort or LoadBalancer Service cannot be headless"))
			}
		case family != "" && i < len(s.IPFamilies) && family != s.IPFamilies[i]:
			errs = append(errs, field.Invalid(path.Index(i), ip, "must be of the family at the same position in ipFamilies"))
		default:
			errs = append(errs, validation.IsValidIPForLegacyField(path.Index(i), ip, v.strictAboutIPs(), old.ClusterIPs)...)
		}
	}
	return append(errs, validateFamilies(s, spec)...)
}

func validateFamilies(s *Spec, spec *field.Path) field.ErrorList {
	policy := FamilyPolicy(s)
	errs := ChildOneOf(spec, "ipFamilyPolicy", policy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	if policy == corev1.IPFamilyPolicySingleStack && (len(s.IPFamilies) > 1 || len(s.ClusterIPs) > 1) {
		errs = append(errs, field.Invalid(spec.Child("ipFamilyPolicy"), policy, "must be PreferDualStack or RequireDualStack for two families or addresses"))
	}
	for i, family := range s.IPFamilies {
		at := spec.Child("ipFamilies").Index(i)
		errs = append(errs, OneOf(at, family, corev1.IPv4Protocol, corev1.IPv6Protocol)...)
		if slices.Index(s.IPFamilies, family) < i {
			errs = append(errs, field.Duplicate(at, family))
		}
	}
	return errs
}

func (v Server) validateExternalIPs(s, old *Spec, spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, ip := range s.ExternalIPs {
		path := spec.Child("externalIPs")
		errs = append(errs, validation.IsValidIPForLegacyField(path.Index(i), ip, v.strictAboutIPs(), old.ExternalIPs)...)
		if addr, _ := ParseIP(ip); addr.IsUnspecified() || addr.IsLoopback() || addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() {
			errs = append(errs, field.Invalid(path.Index(i), ip, "may not be unspecified, loopback or link-local"))
		}
	}
	return errs
}

// SourceRanges returns the trimmed source ranges of svc: those of the field if
// it has any, and otherwise those of the given annotation.
func SourceRanges(svc *corev1.Service, annotation string) []string {
	ranges := slices.Clone(svc.Spec.LoadBalancerSourceRanges)
	if text := strings.TrimSpace(svc.Annotations[annotation]); len(ranges) == 0 && text != "" {
		ranges = strings.Split(text, ",")
	}
	for i := range ranges {
		ranges[i] = strings.TrimSpace(ranges[i])
	}
	return ranges
}

func (v Server) validateSourceRanges(svc, old *corev1.Service, root *field.Path) field.ErrorList {
	const annotation = corev1.AnnotationLoadBalancerSourceRangesKey
	inField := len(svc.Spec.LoadBalancerSourceRanges) > 0
	if _, annotated := svc.Annotations[annotation]; !inField && !annotated {
		return nil
	}
	path := PathOf(root, Annotations).Key(annotation)
	if inField {
		// The server spells this path with a capital L, which no manifest has.
		path = root.Child("spec", "loadBalancerSourceRanges")
	}
	var errs field.ErrorList
	if !IsLoadBalancer(&svc.Spec) {
		errs = append(errs, field.Forbidden(path, onlyLoadBalancer))
	}
	stored := SourceRanges(old, annotation)
	for i, cidr := range SourceRanges(svc, annotation) {
		at := path
		if inField {
			at = path.Index(i)
		}
		errs = append(errs, validation.IsValidCIDRForLegacyField(at, cidr, v.strictAboutIPs(), stored)...)
	}
	return errs
}
