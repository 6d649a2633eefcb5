package translate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// MirrorOptions adjust [Mirror] and [MirrorBackends].
type MirrorOptions struct {
	// Cluster is your name for the source's cluster, if the mirror is in another. The
	// pods' addresses must be reachable from there.
	Cluster string
	// Keys lists the labels and annotations that a mirror takes from its source, such as those that
	// a mesh reads. One that ends in "*" stands for every key with that prefix. The keys by which
	// tools track the source never cross.
	Keys []string
}

// Mirror returns the desired Service for a replica of source at the given place. It has
// no selector: give it the backends of [MirrorBackends]. The Mirrors type of package
// syncer does both, and cleans up.
//
// A mirror has the source's ports, IP families, session affinity and
// publishNotReadyAddresses. It is headless or an ExternalName Service if the source
// is, and otherwise of type ClusterIP. Addresses, node ports and traffic policies stay
// behind, and so do the labels and annotations that the options do not list. In another cluster, the
// mirror of a dual-stack source takes the families that that cluster has, unless it is headless.
//
// A mirror cannot be a source. Neither can an ExternalName Service that names a Service of its own
// cluster, for a mirror in another: there the name would lead to someone else.
func Mirror(source *corev1.Service, at types.NamespacedName, opts MirrorOptions) (*corev1.Service, error) {
	if err := validateSize(source); err != nil {
		return nil, err
	}
	errs := apiserver.ValidateKey(at, field.NewPath("at"))
	errs = append(errs, validateMirrorSource(source)...)
	if source != nil && opts.Cluster == "" && at == shape.Key(source) {
		errs = append(errs, field.Invalid(field.NewPath("at"), at.String(), "is the source itself"))
	}
	if source != nil && opts.Cluster != "" && namesItsOwnCluster(source) {
		path := rules.PathOf(field.NewPath("source"), plan.FieldExternalName)
		const problem = `could mean a Service, and so someone else's in another cluster; end an outside name in "."`
		errs = append(errs, field.Invalid(path, source.Spec.ExternalName, problem))
	}
	for i, pattern := range opts.Keys {
		errs = append(errs, validateKeyPattern(field.NewPath("Keys").Index(i), pattern)...)
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}

	from := source.Spec.DeepCopy()
	shape.ClearNodePorts(from)
	mirror := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   at.Namespace,
			Name:        at.Name,
			Labels:      keys.Put(opts.listed(source.Labels), sourcemark.MirrorLabel, "true"),
			Annotations: opts.listed(source.Annotations),
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Ports: from.Ports},
	}
	delete(mirror.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey) // Only a LoadBalancer may have it.
	spec := &mirror.Spec
	if shape.IsExternalName(from) {
		spec.Type = from.Type
		spec.ExternalName = from.ExternalName
		return mirror, nil
	}
	if shape.IsHeadless(from) {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	spec.SessionAffinity = from.SessionAffinity
	spec.SessionAffinityConfig = from.SessionAffinityConfig
	spec.PublishNotReadyAddresses = from.PublishNotReadyAddresses
	spec.IPFamilies = from.IPFamilies
	spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicySingleStack)
	if len(from.IPFamilies) > 1 {
		spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicyPreferDualStack)
		if opts.Cluster != "" {
			spec.IPFamilies = nil // The other cluster may have only one of them.
		}
	}
	return mirror, nil
}

func (o MirrorOptions) listed(entries map[string]string) map[string]string {
	var listed map[string]string
	for key, value := range entries {
		if matchesAnyKey(o.Keys, key) && !policy.IsBookkeeping(key) && !policy.IsTrackingKey(key) {
			listed = keys.Put(listed, key, value)
		}
	}
	return listed
}

func namesItsOwnCluster(source *corev1.Service) bool {
	name := source.Spec.ExternalName
	isNeighbour := isShortName(name) || isInNamespace(name, source.Namespace)
	return shape.IsExternalName(&source.Spec) && (isNeighbour || isClusterName(strings.TrimSuffix(name, ".")))
}

// MirrorBackends returns the backends for a [Mirror] of source, given the source's
// EndpointSlices. They are the addresses of its pods, with the pods' own ports, states
// and hostnames. Across clusters they have no node name or target reference, which
// would mean other objects there.
//
// Never call it with what is left of a list that failed. It is an error if the source selects
// pods, and Kubernetes' slices for it are missing or still have its old ports. Leave the mirror
// as it is then, and try again.
//
// They are never the source's cluster IP, because kube-proxy does not forward to one. To translate the
// addresses, or to put a gateway in their place, edit the result.
func MirrorBackends(
	source *corev1.Service,
	live []*discoveryv1.EndpointSlice,
	opts MirrorOptions,
) ([]endpoints.Backend, error) {
	if errs := validateMirrorSource(source); len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	selectsPods := len(source.Spec.Selector) > 0 && !shape.IsExternalName(&source.Spec)
	hasSlice := slices.ContainsFunc(live, func(slice *discoveryv1.EndpointSlice) bool {
		return shape.IsSliceOf(slice, source)
	})
	// Kubernetes gives such a Service a slice even if no pod matches.
	if selectsPods && (!hasSlice || hasOutdatedPorts(source, live)) {
		return nil, sourcemark.ErrUnread
	}
	backends, err := endpoints.FromSlices(source, live)
	if err != nil {
		return nil, err
	}
	if shape.NeedsPorts(&source.Spec) {
		// A pod that lacks every named targetPort is listed, and gets no traffic.
		backends = slices.DeleteFunc(backends, func(b endpoints.Backend) bool { return len(b.Ports) == 0 })
	}
	if opts.Cluster != "" {
		for i := range backends {
			backends[i].NodeName = ""
			backends[i].TargetRef = nil
		}
	}
	return backends, nil
}

// hasOutdatedPorts reports whether Kubernetes has yet to give its slices the source's new port names.
// Until it has, the pods seem not to serve those ports.
func hasOutdatedPorts(source *corev1.Service, live []*discoveryv1.EndpointSlice) bool {
	isOutdated := func(listed discoveryv1.EndpointPort) bool {
		return !slices.ContainsFunc(source.Spec.Ports, func(port corev1.ServicePort) bool {
			return port.Name == ptr.Deref(listed.Name, "")
		})
	}
	return slices.ContainsFunc(live, func(slice *discoveryv1.EndpointSlice) bool {
		// A slice that an earlier Service of this name left behind is never updated.
		return shape.IsSliceOf(slice, source) && slice.Labels[discoveryv1.LabelManagedBy] == kubernetesManager &&
			metav1.IsControlledBy(slice, source) && slices.ContainsFunc(slice.Ports, isOutdated)
	})
}

const kubernetesManager = "endpointslice-controller.k8s.io"

func validateMirrorSource(source *corev1.Service) field.ErrorList {
	path := field.NewPath("source")
	switch {
	case source == nil:
		return field.ErrorList{field.Required(path, "")}
	case sourcemark.IsMirror(source):
		return field.ErrorList{field.Forbidden(path, "is a mirror: use the Service that it is a mirror of")}
	}
	return nil
}
