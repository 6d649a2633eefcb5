package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

func (v Version) validateClusterIPs(s, old *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	if shape.IsExternalName(s) {
		return validateNoAddresses(s, spec)
	}
	ips := s.ClusterIPs
	if len(ips) == 0 && s.ClusterIP == "" {
		return validateFamilies(s, spec)
	}
	if len(ips) == 0 {
		ips = []string{s.ClusterIP}
	}

	var errs field.ErrorList
	path := spec.Child("clusterIPs")
	switch {
	case len(ips) > 0 && ips[0] != s.ClusterIP:
		errs = append(errs, field.Invalid(path, ips, "must start with the value of clusterIP"))
	case len(ips) > 1 && shape.IsHeadless(s):
		errs = append(errs, field.Invalid(path, ips, "None must stand alone"))
	case len(ips) > 2, len(ips) == 2 && shape.FamilyOf(ips[0]) == shape.FamilyOf(ips[1]):
		errs = append(errs, field.Invalid(path, ips, "may hold one address of each family"))
	}
	for i, ip := range ips {
		switch family := shape.FamilyOf(ip); {
		case i == 0 && ip == corev1.ClusterIPNone:
			if shape.HasNodePorts(s) {
				errs = append(errs, field.Invalid(path.Index(i), ip, "a NodePort or LoadBalancer Service cannot be headless"))
			}
		case family != "" && i < len(s.IPFamilies) && family != s.IPFamilies[i]:
			errs = append(errs, field.Invalid(path.Index(i), ip, "must be of the family at the same position in ipFamilies"))
		default:
			errs = append(errs, v.validateIP(ip, old.ClusterIPs, path.Index(i))...)
		}
	}
	return append(errs, validateFamilies(s, spec)...)
}

func validateNoAddresses(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	const detail = "may not be set on an ExternalName Service"
	var errs field.ErrorList
	if s.ClusterIP != "" || len(s.ClusterIPs) > 0 {
		errs = append(errs, field.Forbidden(spec.Child("clusterIPs"), detail))
	}
	if len(s.IPFamilies) > 0 {
		errs = append(errs, field.Forbidden(spec.Child("ipFamilies"), detail))
	}
	if s.IPFamilyPolicy != nil {
		errs = append(errs, field.Forbidden(spec.Child("ipFamilyPolicy"), detail))
	}
	return errs
}

func validateFamilies(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	policy := shape.FamilyPolicy(s)
	errs := rules.ChildOneOf(spec, "ipFamilyPolicy", policy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	if policy == corev1.IPFamilyPolicySingleStack && (len(s.IPFamilies) > 1 || len(s.ClusterIPs) > 1) {
		errs = append(errs, field.Invalid(spec.Child("ipFamilyPolicy"), policy,
			"must be PreferDualStack or RequireDualStack for two families or addresses"))
	}
	for i, family := range s.IPFamilies {
		at := spec.Child("ipFamilies").Index(i)
		errs = append(errs, rules.OneOf(at, family, corev1.IPv4Protocol, corev1.IPv6Protocol)...)
		if slices.Index(s.IPFamilies, family) < i {
			errs = append(errs, field.Duplicate(at, family))
		}
	}
	return errs
}

func (v Version) validateExternalIPs(s, old *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, ip := range s.ExternalIPs {
		path := spec.Child("externalIPs").Index(i)
		errs = append(errs, v.validateIP(ip, old.ExternalIPs, path)...)
		addr, _ := shape.ParseIP(ip)
		if IsSpecialIP(addr) {
			errs = append(errs, field.Invalid(path, ip, SpecialIPProblem))
		}
	}
	return errs
}

// validateSourceRanges checks the field, or the annotation if the field is empty. An
// update is excused the ranges that old has in the field, one by one, but the annotation
// only as a whole. A range that moves from one to the other counts as new.
func (v Version) validateSourceRanges(svc, old *corev1.Service, root *field.Path) field.ErrorList {
	const key = corev1.AnnotationLoadBalancerSourceRangesKey
	annotation, isAnnotated := svc.Annotations[key]

	var path *field.Path
	var errs field.ErrorList
	switch {
	case len(svc.Spec.LoadBalancerSourceRanges) > 0:
		// The server spells this path with a capital L, which no manifest has.
		path = rules.PathOf(root, rules.SourceRangeList)
		stored := shape.SourceRanges(&corev1.Service{Spec: old.Spec}, key)
		for i, cidr := range shape.SourceRanges(svc, key) {
			errs = append(errs, v.validateRange(cidr, stored, path.Index(i))...)
		}
	case isAnnotated:
		path = rules.PathOf(root, rules.Annotations).Key(key)
		if annotation == old.Annotations[key] && v.skipsUnchangedRangesAnnotation() {
			break
		}
		for _, cidr := range shape.SourceRanges(svc, key) {
			if len(errs) > rules.MaxErrors {
				break // Each comma of a long annotation would be an error.
			}
			errs = append(errs, v.validateRange(cidr, nil, path)...)
		}
	default:
		return nil
	}
	if !shape.IsLoadBalancer(&svc.Spec) {
		errs = slices.Insert(errs, 0, field.Forbidden(path, onlyLoadBalancer))
	}
	return errs
}

// validateIP checks an address. One that the field has stored already may be ambiguous.
func (v Version) validateIP(ip string, stored []string, path *field.Path) field.ErrorList {
	strict := v.refusesAmbiguousIPs() && !slices.Contains(stored, ip)
	return validation.IsValidIPForLegacyField(path, ip, strict, nil)
}

// validateRange is validateIP for a CIDR range.
func (v Version) validateRange(cidr string, stored []string, path *field.Path) field.ErrorList {
	strict := v.refusesAmbiguousIPs() && !slices.Contains(stored, cidr)
	return validation.IsValidCIDRForLegacyField(path, cidr, strict, nil)
}
