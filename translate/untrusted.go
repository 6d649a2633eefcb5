package translate

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// Untrusted is the preset for a tenant that must not be able to harm the target's
// cluster or its other tenants. What it does not allow does not cross:
//
//   - Annotations, labels with a prefix, externalIPs and loadBalancerIP are left out. The
//     rest of the Service crosses, and [Withheld] tells the tenant what did not.
//   - Leaving something out never opens a load balancer. Kubernetes' source ranges always
//     cross, and a LoadBalancer that would lose its class, a private address or a cloud's annotation is refused.
//   - An externalName that points into a cluster is translated through the Scheme, or the
//     source is refused. So is an IP address, and a short name such as "db.other". Any other
//     gains a final dot, so that no resolver completes it to a name in the cluster.
//   - Whatever would travel [BothWays] travels [ToTarget], and an allocation [ToSource].
//     A label or annotation that the target's cluster set is neither shown nor overwritten.
//   - The source gets the addresses of its load balancer, and none of the conditions.
//
// The target of a refused source is not updated, except that it loses what is not allowed
// and is closed as far as its source is.
//
// The hooks run afterwards, and may set what the tenant may not.
//
// # Edge cases
//
// A cloud's annotation is one of a known cloud, any with "load-balancer" or "loadbalancer" in its key,
// and any with "internal", "private" or "source-range" in its name. A running load balancer that has
// the value already keeps it, and goes on syncing. Of app.kubernetes.io, the labels instance and
// managed-by do not cross, and nor does the name of AWS's controller.
//
// A label or annotation that the host has set stays, unless the tenant's closes the load balancer
// further. A tenant's node port crosses only if its direction is [ToTarget]. A source in a namespace
// such as kube-system, which the scheme keeps as it is, is refused, and so is a name that leads there.
//
// An externalName with one dot is an outside name only if it ends in .com, .org, .net, .edu, .gov or
// .io, or has a final dot.
//
// The target of a refused source takes the source's ranges, and loses the ports that the source has
// closed. If that is not enough, it becomes a ClusterIP Service. So a tenant that marks a running load
// balancer as internal, by an annotation or class that is not allowed, loses that load balancer. For an
// unknown cloud, the annotation's words decide that: "true" under a name that has "internal" or
// "disable-public" or ends in "private", the value "internal", "intranet" or "private", or ranges under
// a name that has "source-range", "allow-rules" or "-acl". With any other annotation, such as a
// security group, the load balancer stays as it is. One that commit 731f777 made, and whose source has
// been refused ever since, never becomes a ClusterIP Service.
type Untrusted struct {
	// Types lists the types that a source may have. It is required.
	Types []corev1.ServiceType
	// Annotations lists the annotations that cross. One that ends in "*" stands for
	// every key with that prefix.
	Annotations []string
	// Labels is the same for labels. Those with no prefix cross anyway, and so do those of
	// app.kubernetes.io that no component obeys. Selectors and pods' labels are not affected.
	Labels []string
	// Classes lists the values that loadBalancerClass may have.
	Classes []string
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
	return opts.withhold(opts.plainCopy(Target, shape.Key(source), &withoutPorts))
}

func (o *Options) validateUntrusted() field.ErrorList {
	var errs field.ErrorList
	root := field.NewPath("Untrusted")
	if len(o.Untrusted.Types) == 0 {
		errs = append(errs, field.Required(root.Child("Types"), "list the types of Service that a tenant may have"))
	}
	for i, kind := range o.Untrusted.Types {
		errs = append(errs, rules.OneOf(root.Child("Types").Index(i), kind, corev1.ServiceTypeClusterIP,
			corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)...)
	}
	for i, pattern := range o.Untrusted.Annotations {
		errs = append(errs, validateKeyPattern(root.Child("Annotations").Index(i), pattern)...)
	}
	for i, pattern := range o.Untrusted.Labels {
		errs = append(errs, validateKeyPattern(root.Child("Labels").Index(i), pattern)...)
	}
	for i, class := range o.Untrusted.Classes {
		errs = append(errs, rules.Invalid(root.Child("Classes").Index(i), class, validation.IsQualifiedName(class))...)
	}
	for i, prefix := range o.Untrusted.Addresses {
		if !prefix.IsValid() {
			errs = append(errs, field.Invalid(root.Child("Addresses").Index(i), prefix.String(), "must be a range"))
		}
	}
	if o.Directions[plan.FieldClusterIP].leadsTo(Target) {
		path := field.NewPath("Directions").Key(string(plan.FieldClusterIP))
		errs = append(errs, field.Forbidden(path, "an untrusted tenant may not choose its target's address"))
	}
	return errs
}

// check returns the reasons for which a source can have no target at the key.
func (u *Untrusted) check(source *corev1.Service, key types.NamespacedName) field.ErrorList {
	errs := rules.OneOf(rules.PathOf(nil, plan.FieldType), shape.Type(&source.Spec), u.Types...)
	if isClustersOwn(shape.Key(source), key) {
		const problem = "its target would be among the Services of Kubernetes itself"
		errs = append(errs, field.Forbidden(field.NewPath("metadata", "namespace"), problem))
	}
	return errs
}

// isClustersOwn reports whether a scheme that keeps namespaces takes a source to where the
// target's cluster has its DNS, its API server and the like.
func isClustersOwn(source, target types.NamespacedName) bool {
	isAPIServer := target == types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
	return isAPIServer || source.Namespace == target.Namespace && strings.HasPrefix(target.Namespace, "kube-")
}

// withhold edits a copy that is on its way to the target, and says what it took out.
func (o *Options) withhold(svc *corev1.Service) field.ErrorList {
	u := o.Untrusted
	var withheld field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(svc.Labels)) {
		if sourceKey, _ := o.Scheme.SourceKey(key); !u.allowsLabel(sourceKey, svc.Labels[key]) {
			delete(svc.Labels, key)
			path := rules.PathOf(nil, plan.FieldLabels).Key(sourceKey)
			withheld = append(withheld, field.Forbidden(path, "this label is not allowed, and is not synced"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(svc.Annotations)) {
		if !u.allowsAnnotation(key) {
			delete(svc.Annotations, key)
			path := rules.PathOf(nil, plan.FieldAnnotations).Key(key)
			withheld = append(withheld, field.Forbidden(path, "this annotation is not allowed, and is not synced"))
		}
	}
	if class := svc.Spec.LoadBalancerClass; class != nil && !slices.Contains(u.Classes, *class) {
		svc.Spec.LoadBalancerClass = nil
		path := rules.PathOf(nil, plan.FieldLoadBalancerClass)
		withheld = append(withheld, field.Forbidden(path, "this class is not allowed, and is not synced"))
	}
	return append(withheld, u.withholdAddresses(svc)...)
}

func (u *Untrusted) allowsLabel(key, value string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	isHarmless := !hasPrefix || prefix == "app.kubernetes.io" && !cloud.IsObeyedLabel(key, value)
	return isHarmless || matchesAnyKey(u.Labels, key)
}

func (u *Untrusted) allowsAnnotation(key string) bool {
	return key == corev1.AnnotationLoadBalancerSourceRangesKey || matchesAnyKey(u.Annotations, key)
}

func (u *Untrusted) withholdAddresses(svc *corev1.Service) field.ErrorList {
	var withheld field.ErrorList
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
