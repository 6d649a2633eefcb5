package translate

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// translateExternalName edits a copy that is on its way to the target from a source in the namespace,
// or says why the preset refuses it. A name that cannot be translated stays as it is for a trusted source.
func (o *Options) translateExternalName(spec *corev1.ServiceSpec, namespace string) (field.ErrorList, error) {
	if !shape.IsExternalName(spec) {
		if o.Untrusted != nil {
			spec.ExternalName = "" // It means nothing here, but the target may have another type.
		}
		return nil, nil
	}
	name := strings.TrimSuffix(spec.ExternalName, ".")
	local, isInCluster := o.withoutClusterDomain(name)
	if isInNamespace(spec.ExternalName, namespace) {
		local = name + ".svc" // As the search path of the source's pods completes it.
	}
	if host, service, ok := parseServiceName(local); ok {
		target, err := o.Scheme.Target(service)
		if err != nil && !errors.As(err, new(*NoTargetError)) {
			return nil, err
		}
		if err == nil && (o.Untrusted == nil || !isClustersOwn(service, target)) {
			spec.ExternalName = host + DNSName(target, o.ClusterDomain)
			return nil, nil
		}
	}
	if o.Untrusted == nil {
		return nil, nil
	}

	var problem string
	// No top-level domain starts with a digit, so this also finds 127.1 and 0x7f.0x1.
	lastLabel := name[strings.LastIndex(name, ".")+1:]
	switch {
	case isInCluster, isClusterName(name):
		problem = "points into a cluster, and not to a Service of yours"
	case lastLabel == name, lastLabel == "localhost", strings.IndexAny(lastLabel, "0123456789") == 0:
		problem = "must be the full DNS name of another host"
	case isShortName(spec.ExternalName):
		problem = `could mean a Service or an outside host: end it in ".svc" for the one, or in "." for the other`
	default:
		spec.ExternalName = name + "."
		return nil, nil
	}
	return field.ErrorList{field.Invalid(rules.PathOf(nil, plan.FieldExternalName), spec.ExternalName, problem)}, nil
}

// isClusterName reports whether a name has the form that a cluster's DNS gives a Service or a pod,
// whatever the cluster's domain.
func isClusterName(name string) bool {
	parts := strings.Split(name, ".")
	afterNamespace := parts[min(2, len(parts)):]
	return slices.Contains(afterNamespace, "svc") || slices.Contains(afterNamespace, "pod")
}

// isShortName reports whether a name may be meant for a pod's search path to complete to that of a Service.
// Only these top-level domains are taken for no namespace: many others, such as dev, prod and qa, are both.
func isShortName(name string) bool {
	_, rest, _ := strings.Cut(name, ".")
	isOutside := slices.Contains([]string{"com", "org", "net", "edu", "gov", "io"}, rest)
	return !isOutside && !strings.HasSuffix(name, ".") && strings.Count(name, ".") < 2
}

// isInNamespace reports whether a name is that of a Service and the namespace, as in "db.shop".
func isInNamespace(name, namespace string) bool {
	_, rest, hasDot := strings.Cut(name, ".")
	return hasDot && rest == namespace
}

// withoutClusterDomain returns a name without the cluster's domain, and whether it
// points into the cluster. A source may use the default domain for the target's.
func (o *Options) withoutClusterDomain(name string) (local string, isInCluster bool) {
	for _, domain := range []string{cmp.Or(o.ClusterDomain, defaultDomain), defaultDomain} {
		if local, ok := strings.CutSuffix(name, "."+domain); ok || name == domain {
			return local, true
		}
	}
	return name, strings.HasSuffix(name, ".svc") || strings.HasSuffix(name, ".pod")
}

// parseServiceName reads "name.namespace.svc", which may follow the host name of one
// pod of a headless Service. That host is returned with its dot.
func parseServiceName(local string) (host string, service types.NamespacedName, ok bool) {
	parts := strings.Split(local, ".")
	if len(parts) == 4 {
		host = parts[0] + "."
		parts = parts[1:]
	}
	if len(parts) != 3 || parts[2] != "svc" {
		return "", types.NamespacedName{}, false
	}
	service = types.NamespacedName{Namespace: parts[1], Name: parts[0]}
	return host, service, len(apiserver.ValidateKey(service, nil)) == 0
}
