package translate

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

const defaultDomain = "cluster.local"

// DNSName returns the full name of a Service in the cluster's DNS. An empty domain
// means "cluster.local".
func DNSName(service types.NamespacedName, domain string) string {
	return service.Name + "." + service.Namespace + ".svc." + cmp.Or(domain, defaultDomain)
}

// Alias returns an ExternalName Service at the given place that leads to another
// Service of the same cluster, since a selector cannot cross namespaces. It lists
// that one's ports, which Ingress controllers look for. The domain is as for [DNSName].
func Alias(at types.NamespacedName, to *corev1.Service, domain string) (*corev1.Service, error) {
	if to == nil {
		return nil, rules.AsError(field.ErrorList{field.Required(field.NewPath("to"), "")})
	}
	if err := validateSize(to); err != nil {
		return nil, err
	}
	alias := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: at.Namespace, Name: at.Name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: DNSName(shape.Key(to), domain)},
	}
	for _, port := range shape.ClonePorts(to.Spec.Ports) {
		// Clients reach the other Service, not its pods, so there is no targetPort.
		alias.Spec.Ports = append(alias.Spec.Ports, corev1.ServicePort{
			Name:        port.Name,
			Protocol:    port.Protocol,
			AppProtocol: port.AppProtocol,
			Port:        port.Port,
		})
	}
	errs := apiserver.VersionOf(nil).ValidateCreate(alias, nil)
	if at == shape.Key(to) {
		errs = append(errs, field.Invalid(field.NewPath("at"), at.String(), "would lead to itself"))
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	return alias, nil
}
