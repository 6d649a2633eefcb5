package servicegen

import (
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/policy"
)

// Options adjust [Generate].
type Options struct {
	// Services describes the set, in order. If it is nil, that is one ClusterIP
	// Service, or the headless one that a StatefulSet names. An empty list that is
	// not nil gives no Services.
	Services []Template
	// Inherit copies the workload's own metadata to its Services.
	Inherit Inherit
	// IncludeJobs gives Services to a Job or CronJob too.
	IncludeJobs bool
	// ServerVersion selects the rules that differ by Kubernetes version. Nil refuses
	// only what every supported version refuses.
	ServerVersion *version.Version
}

// Template describes one Service. The zero Template is a ClusterIP Service with
// the workload's name, selector and ports.
type Template struct {
	// Name is used exactly as given. Without it, the Service's name is the [Name]
	// of the workload's name and Suffix, such as "-peers".
	Name, Suffix string
	// Namespace defaults to the workload's. A selector never reaches another, so
	// this suits ExternalName and selector-less Services.
	Namespace           string
	Labels, Annotations map[string]string

	// Spec is the Service's spec: set Type, or ClusterIP to "None" for a headless
	// Service, or any other field. Its Ports come first and are used as given, but
	// for missing names. Its Selector replaces the workload's, and must match the
	// pod template.
	Spec corev1.ServiceSpec
	// Ports adds ports to those of Spec. With neither, the Service has the
	// [ContainerPorts], and it is an error if it needs ports and there are none. An
	// ExternalName Service has neither ports nor a selector unless you give them.
	Ports []Ports
	// ExtraSelector narrows the selector by labels that pods get while they run,
	// such as a role.
	ExtraSelector map[string]string
	// NoSelector makes a Service whose endpoints you manage yourself.
	NoSelector bool
	// PerPod makes one Service for each pod of a StatefulSet, with the ordinal
	// after Name or before Suffix: "db-0", "db-0-external".
	//
	// Once there are two pods, a node port, a cluster IP or an external-dns host name can be given only in
	// EachPod.
	PerPod bool
	// EachPod, if set, edits the Service of one pod, as to pin its node port or to give it a host
	// name. It must be deterministic, and leave the name alone. The result is validated.
	// The labels and annotations that it gets are never nil.
	EachPod func(ordinal int32, svc *corev1.Service)

	// Override, if set, is laid over the Service by [ApplyOverride], before EachPod. The Path and
	// the ServerVersion of its options are filled in.
	Override        *Override
	OverrideOptions OverrideOptions

	// AllowAddress, if set, makes a Service whose traffic goes to Addresses, and not to pods. Pass
	// the Contains method of the network that they must be in. Only a [Set] can have these two.
	AllowAddress func(netip.Addr) bool
	Addresses    []string

	// Path roots this Service's errors in your own resource. The default is Services[i].
	Path *field.Path
	// Fields is for a resource that has no metadata and spec below Path. It gives the name there of
	// each field that your users set, and an error in any other field is reported at Path. Besides
	// the usual ones, a key may be "addresses", or a field of any port, as in "spec.ports.port".
	Fields map[Field]string
}

// Inherit says what the Services take over from the workload's own metadata. A
// [Template] wins over it.
type Inherit struct {
	Labels, Annotations bool
	// Except reports the keys to leave out. The default is [IsTrackingKey]. It
	// must be deterministic. Whatever it says, the keys that svckit, a cloud, Rancher or
	// Argo Rollouts write are left out, as they describe the workload and not its Service.
	Except func(key string) bool
}

// inherited returns the entries that the Services take over, if enabled.
func (i Inherit) inherited(enabled bool, entries map[string]string) map[string]string {
	if !enabled {
		return nil
	}
	except := i.Except
	if except == nil {
		except = IsTrackingKey
	}
	kept := maps.Clone(entries)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return except(key) || policy.IsBookkeeping(key) || cloud.IsWrittenByController(key)
	})
	return kept
}

// IsTrackingKey reports whether a label or annotation is one by which kubectl,
// Helm, Argo CD, Flux or a similar tool tracks what it applied. Such a tool takes
// a Service that has the key for its own, and may prune it.
func IsTrackingKey(key string) bool { return policy.IsTrackingKey(key) }
