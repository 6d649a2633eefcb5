package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

const (
	maxAffinitySeconds = 86400
	onlyLoadBalancer   = "may only be set when type is LoadBalancer"

	// The values of trafficDistribution. Newer releases of k8s.io/api deprecate the
	// constant for the first.
	preferClose    = "PreferClose"
	preferSameZone = "PreferSameZone"
	preferSameNode = "PreferSameNode"
)

// ValidateCreate returns every reason for which the server would refuse to create
// svc, except those that depend on the cluster. Paths start at root, which may be
// nil. An empty namespace passes, as the URL supplies it.
func (v Version) ValidateCreate(svc *corev1.Service, root *field.Path) field.ErrorList {
	errs := v.validate(svc, &corev1.Service{}, root)
	if !shape.HasNodePorts(&svc.Spec) {
		return errs
	}
	for _, i := range UnshareableNodePorts(svc.Spec.Ports) {
		path := rules.PathOf(root, rules.Ports).Index(i).Child("nodePort")
		errs = append(errs, field.Invalid(path, svc.Spec.Ports[i].NodePort,
			"is already taken by another port: on create, only ports of one number can share their first nodePort"))
	}
	return errs
}

// ValidateUpdate is [Version.ValidateCreate] for a Service that replaces old. A name,
// address or range that old has already is excused as the server excuses it. It does
// not look for changes to frozen fields, which [Frozen] lists.
func (v Version) ValidateUpdate(svc, old *corev1.Service, root *field.Path) field.ErrorList {
	return v.validate(svc, old, root)
}

// ValidateStrictest checks the create that follows a delete of live, on a server
// whose version is not known. It returns the errors of the oldest supported version
// that would refuse body, and passes over those that could not be holding live.
func ValidateStrictest(body, live *corev1.Service) field.ErrorList {
	candidates := slices.DeleteFunc(Supported(), func(v Version) bool {
		return len(v.ValidateUpdate(live, live, nil)) > 0
	})
	if len(candidates) == 0 {
		// No version could be holding live, so it says nothing about the server.
		candidates = Supported()
	}
	for _, v := range candidates {
		errs := v.ValidateCreate(body, nil)
		if len(errs) == 0 {
			continue
		}
		for _, err := range errs {
			err.Detail += fmt.Sprintf(" (on Kubernetes %s; set ServerVersion if the cluster runs another)", v)
		}
		return errs
	}
	return nil
}

// validate has the checks that a create and an update share. For a create, old is empty.
// The server fills in its defaults first, so each check takes an unset field for its default.
func (v Version) validate(svc, old *corev1.Service, root *field.Path) field.ErrorList {
	s, spec := &svc.Spec, root.Child("spec")
	return slices.Concat(
		v.validateMetadata(svc, old, root.Child("metadata")),
		v.validatePorts(s, spec.Child("ports")),
		ValidateLabels(s.Selector, spec.Child("selector")),
		validateType(s, spec),
		v.validateClusterIPs(s, &old.Spec, spec),
		v.validateExternalIPs(s, &old.Spec, spec),
		validateAffinity(s, spec),
		validateTrafficPolicies(s, spec),
		v.validateTrafficDistribution(s, spec),
		validateLoadBalancer(s, spec),
		validateHealthCheck(s, spec),
		v.validateSourceRanges(svc, old, root),
	)
}

func validateType(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	if !shape.IsExternalName(s) {
		return rules.ChildOneOf(spec, "type", shape.Type(s), corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName,
			corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	}
	host := strings.TrimSuffix(s.ExternalName, ".")
	if host == "" {
		return field.ErrorList{field.Required(spec.Child("externalName"), "an ExternalName Service needs an externalName")}
	}
	return rules.ChildInvalid(spec, "externalName", s.ExternalName, validation.IsDNS1123Subdomain(host))
}

func validateAffinity(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	if !shape.HasAffinity(s) {
		return rules.ChildOneOf(spec, "sessionAffinity", cmp.Or(s.SessionAffinity, corev1.ServiceAffinityNone),
			corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	}
	seconds := ptr.Deref(shape.AffinityTimeout(s), corev1.DefaultClientIPServiceAffinitySeconds)
	path := spec.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds")
	return rules.Invalid(path, seconds, validation.IsInRange(int(seconds), 1, maxAffinitySeconds))
}

func validateTrafficPolicies(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch {
	case s.ExternalTrafficPolicy == "":
	case shape.IsExternallyAccessible(s):
		errs = rules.ChildOneOf(spec, "externalTrafficPolicy", s.ExternalTrafficPolicy,
			corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	default:
		errs = append(errs, field.Invalid(spec.Child("externalTrafficPolicy"), s.ExternalTrafficPolicy,
			"needs type NodePort or LoadBalancer, or ClusterIP with externalIPs"))
	}
	if s.InternalTrafficPolicy != nil {
		errs = append(errs, rules.ChildOneOf(spec, "internalTrafficPolicy", *s.InternalTrafficPolicy,
			corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)...)
	}
	return errs
}

func (v Version) validateTrafficDistribution(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	if s.TrafficDistribution == nil || !v.checksTrafficDistribution() {
		return nil
	}
	supported := []string{preferClose}
	if v.allowsSameZoneAndNode() {
		supported = append(supported, preferSameZone, preferSameNode)
	}
	return rules.ChildOneOf(spec, "trafficDistribution", *s.TrafficDistribution, supported...)
}

func validateLoadBalancer(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	if s.AllocateLoadBalancerNodePorts != nil && !shape.IsLoadBalancer(s) {
		errs = append(errs, field.Forbidden(spec.Child("allocateLoadBalancerNodePorts"), onlyLoadBalancer))
	}
	switch class := s.LoadBalancerClass; {
	case class == nil:
	case shape.IsLoadBalancer(s):
		errs = append(errs, rules.ChildInvalid(spec, "loadBalancerClass", *class, keys.Problems(*class))...)
	default:
		errs = append(errs, field.Forbidden(spec.Child("loadBalancerClass"), onlyLoadBalancer))
	}
	return errs
}

func validateHealthCheck(s *corev1.ServiceSpec, spec *field.Path) field.ErrorList {
	var problems []string
	switch port := s.HealthCheckNodePort; {
	case port == 0:
	case !shape.HasHealthCheck(s):
		problems = []string{onlyLoadBalancer + " and externalTrafficPolicy is Local"}
	case shape.UsesNodePort(s.Ports, port):
		problems = []string{"is already the nodePort of a port"}
	default:
		problems = validation.IsValidPortNum(int(port))
	}
	return rules.ChildInvalid(spec, "healthCheckNodePort", s.HealthCheckNodePort, problems)
}
