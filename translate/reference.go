package translate

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// FormatReference returns the "namespace/name" by which an object in another
// cluster refers back to a Service. It fails for what [ParseReference] would refuse.
func FormatReference(service types.NamespacedName) (string, error) {
	if errs := apiserver.ValidateKey(service, field.NewPath("reference")); len(errs) > 0 {
		return "", rules.AsError(errs)
	}
	return service.String(), nil
}

// ParseReference reads exactly one valid namespace, a slash and one valid name.
func ParseReference(text string) (types.NamespacedName, error) {
	namespace, name, _ := strings.Cut(text, "/")
	service := types.NamespacedName{Namespace: namespace, Name: name}
	if errs := apiserver.ValidateKey(service, field.NewPath("reference")); len(errs) > 0 {
		return types.NamespacedName{}, rules.AsError(errs)
	}
	return service, nil
}

// SourceRanges returns the clients that a load balancer should admit, in order:
// those of the field if it has any, and otherwise those in the annotation, separated
// by commas. An empty annotation means Kubernetes' own. No ranges admit everyone,
// so do not ignore the error.
func SourceRanges(svc *corev1.Service, annotation string) ([]netip.Prefix, error) {
	if svc == nil {
		return nil, rules.AsError(field.ErrorList{field.Required(field.NewPath("service"), "")})
	}
	if annotation == "" {
		annotation = corev1.AnnotationLoadBalancerSourceRangesKey
	}
	var ranges []netip.Prefix
	var errs field.ErrorList
	for i, text := range shape.SourceRanges(svc, annotation) {
		path := rules.PathOf(nil, plan.FieldAnnotations).Key(annotation)
		if len(svc.Spec.LoadBalancerSourceRanges) > 0 {
			path = rules.PathOf(nil, plan.FieldLoadBalancerSourceRanges).Index(i)
		}
		prefix, ok := shape.ParseCIDR(text)
		ranges = append(ranges, prefix)
		if !ok {
			errs = append(errs, field.Invalid(path, text, "must be a range such as 192.0.2.0/24"))
		}
		if len(errs) > rules.MaxErrors {
			break
		}
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	return ranges, nil
}
