package translate

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// MirrorOptions adjust [Mirror] and [MirrorBackends].
type MirrorOptions struct {
	// Cluster is your name for the source's cluster, if the mirror is in another. The
	// pods' addresses must be reachable from there.
	Cluster string
}

// ErrSourceUnread is what [MirrorBackends] returns for a source that selects pods and
// comes with no slice. Kubernetes gives such a Service a slice even if no pod matches,
// so the slices have not been read, or not been made yet. Leave the mirror as it is.
var ErrSourceUnread = errors.New("the source selects pods, but none of its EndpointSlices was found")

// Mirror returns the desired Service for a replica of source at the given place. It has
// no selector: give it the backends of [MirrorBackends]. The Mirrors type of package
// syncer does both, and cleans up.
//
// A mirror has the source's ports, IP families, session affinity and
// publishNotReadyAddresses. It is headless or an ExternalName Service if the source
// is, and otherwise of type ClusterIP. Labels, annotations, addresses, node ports and
// traffic policies stay behind. In another cluster, the mirror of a dual-stack source
// takes the families that that cluster has. A mirror cannot be a source.
func Mirror(source *corev1.Service, at types.NamespacedName, opts MirrorOptions) (*corev1.Service, error) {
	if err := validateSize(source); err != nil {
		return nil, err
	}
	errs := apiserver.ValidateKey(at, field.NewPath("at"))
	errs = append(errs, validateMirrorSource(source)...)
	if source != nil && opts.Cluster == "" && at == shape.Key(source) {
		errs = append(errs, field.Invalid(field.NewPath("at"), at.String(), "is the source itself"))
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}

	from := source.Spec.DeepCopy()
	shape.ClearNodePorts(from)
	mirror := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: at.Namespace,
			Name:      at.Name,
			Labels:    map[string]string{sourcemark.MirrorLabel: "true"},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Ports: from.Ports},
	}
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

// MirrorBackends returns the backends for a [Mirror] of source, given the source's
// EndpointSlices. They are the addresses of its pods, with the pods' own ports, states
// and hostnames. Across clusters they have no node name or target reference, which
// would mean other objects there.
//
// Never call it with what is left of a list that failed. See also [ErrSourceUnread].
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
	if selectsPods && !hasSlice {
		return nil, ErrSourceUnread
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
