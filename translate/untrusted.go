package translate

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// Untrusted is the preset for a tenant that must not be able to harm the target's
// cluster or its other tenants. With the zero value:
//
//   - No annotation, externalIP or loadBalancerIP reaches the target. The rest of the
//     Service does, and [Withheld] tells the tenant what did not.
//   - An externalName that points into the cluster is translated through the Scheme,
//     or the source is refused. So is one that is an IP address or has no dot. Any other
//     gains a final dot, so that no resolver completes it to a name in the cluster.
//   - Whatever would travel [BothWays], other than an allocation, travels [ToTarget].
//     So the target's annotations are not shown.
//
// The hooks run afterwards, and may set what the tenant may not.
type Untrusted struct {
	// Types lists the types that a source may have. Empty allows all four. A source of
	// another type is refused, and a target that it already has stays as it is.
	Types []corev1.ServiceType
	// Annotations lists the annotations that cross. One that ends in "*" stands for
	// every key with that prefix.
	Annotations []string
	// Addresses lists the ranges from which externalIPs and loadBalancerIP cross.
	Addresses []netip.Prefix
}

// Withheld says what [Options.Untrusted] keeps from the target of a source, in words
// for the tenant. It returns nil if that is nothing. An admission webhook can refuse
// a Service with it.
func Withheld(source *corev1.Service, opts Options) field.ErrorList {
	if source == nil || opts.Untrusted == nil || opts.Scheme == nil {
		return nil
	}
	withoutPorts := *source // They play no part, and may be past the limit.
	withoutPorts.Spec.Ports = nil
	return opts.Untrusted.withhold(opts.plainCopy(Target, shape.Key(source), &withoutPorts))
}

func (o *Options) validateUntrusted() field.ErrorList {
	var errs field.ErrorList
	root := field.NewPath("Untrusted")
	for i, kind := range o.Untrusted.Types {
		errs = append(errs, rules.OneOf(root.Child("Types").Index(i), kind, corev1.ServiceTypeClusterIP,
			corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)...)
	}
	for i, pattern := range o.Untrusted.Annotations {
		errs = append(errs, validateKeyPattern(root.Child("Annotations").Index(i), pattern)...)
	}
	for i, prefix := range o.Untrusted.Addresses {
		if !prefix.IsValid() {
			errs = append(errs, field.Invalid(root.Child("Addresses").Index(i), prefix.String(), "must be a range"))
		}
	}
	if o.direction(plan.FieldClusterIP).leadsTo(Target) {
		path := field.NewPath("Directions").Key(string(plan.FieldClusterIP))
		errs = append(errs, field.Forbidden(path, "an untrusted tenant may not choose its target's address"))
	}
	return errs
}

func (u *Untrusted) checkType(spec *corev1.ServiceSpec) field.ErrorList {
	if len(u.Types) == 0 {
		return nil
	}
	return rules.OneOf(rules.PathOf(nil, plan.FieldType), shape.Type(spec), u.Types...)
}

// withhold edits a copy that is on its way to the target, and says what it took out.
func (u *Untrusted) withhold(svc *corev1.Service) field.ErrorList {
	var withheld field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(svc.Annotations)) {
		isAllowed := slices.ContainsFunc(u.Annotations, func(pattern string) bool { return matchesKey(pattern, key) })
		if !isAllowed {
			delete(svc.Annotations, key)
			path := rules.PathOf(nil, plan.FieldAnnotations).Key(key)
			withheld = append(withheld, field.Forbidden(path, "this annotation is not allowed, and has no effect"))
		}
	}

	const notAllowed = "this address is not allowed, and has no effect"
	var allowed []string
	for i, ip := range svc.Spec.ExternalIPs {
		if u.allowsAddress(ip) {
			allowed = append(allowed, ip)
		} else {
			withheld = append(withheld, field.Forbidden(rules.PathOf(nil, plan.FieldExternalIPs).Index(i), notAllowed))
		}
	}
	svc.Spec.ExternalIPs = allowed
	if ip := svc.Spec.LoadBalancerIP; ip != "" && !u.allowsAddress(ip) {
		svc.Spec.LoadBalancerIP = ""
		withheld = append(withheld, field.Forbidden(rules.PathOf(nil, plan.FieldLoadBalancerIP), notAllowed))
	}
	return withheld
}

// allowsAddress parses strictly: with leading zeros, two programs can read one text as two addresses.
func (u *Untrusted) allowsAddress(ip string) bool {
	address, err := netip.ParseAddr(ip)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(u.Addresses, func(prefix netip.Prefix) bool { return prefix.Contains(address.Unmap()) })
}
