// Package vcluster gives the names, labels and annotations of vcluster
// (github.com/loft-sh/vcluster) byte for byte, so that [translate.Sync] can take over
// a running installation. The virtual Service is the source, and the host Service
// the target. examples/vcluster/README.md lists where the two behave differently.
//
// Like translate, the package is pure.
package vcluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Mode is how virtual namespaces map to the host's. The zero value puts everything in the host namespace.
type Mode string

// The modes.
const (
	// singleNamespace is the zero Mode.
	singleNamespace Mode = ""
	// MultiNamespace gives each virtual namespace a hashed one, as releases did in early 2025.
	MultiNamespace Mode = "MultiNamespace"
	// MappedNamespaces uses [Config.Namespaces], as later releases do. A namespace
	// without a rule is treated as under the zero Mode.
	MappedNamespaces Mode = "MappedNamespaces"
)

// Config describes one virtual cluster.
type Config struct {
	Name, HostNamespace string
	Mode                Mode
	// Namespaces maps virtual namespaces to the host's. Both sides are exact, or both
	// end in a "*" whose match carries over; "${name}" stands for Name. An exact
	// rule wins, and then the longest pattern.
	Namespaces map[string]string
	// Names is vcluster's stored mappings, virtual to host, which overrule the formula.
	Names map[types.NamespacedName]types.NamespacedName
	// OwnerUID, if set, is that of the virtual cluster's own Service, which then
	// owns the host Services in its namespace.
	OwnerUID types.UID
}

// Scheme is the [translate.Scheme] of one virtual cluster. Get one from [New].
type Scheme struct {
	translate.Scheme
	format *format
}

// New checks the configuration and returns its Scheme.
func New(config Config) (*Scheme, error) {
	if config.Mode == "SingleNamespace" { // A flag may spell out the default.
		config.Mode = singleNamespace
	}
	errs := rules.ChildInvalid(nil, "Name", config.Name, apiserver.DNSLabelProblems(config.Name))
	problems := apiserver.DNSLabelProblems(config.HostNamespace)
	errs = append(errs, rules.ChildInvalid(nil, "HostNamespace", config.HostNamespace, problems)...)
	errs = append(errs, rules.ChildOneOf(nil, "Mode", config.Mode, singleNamespace, MultiNamespace, MappedNamespaces)...)
	table, tableErrs := newNamespaceTable(config)
	errs = append(errs, tableErrs...)
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	format := newFormat(config, table)
	return &Scheme{Scheme: format, format: format}, nil
}

// Options returns the options under which [translate.Sync] behaves as vcluster's
// syncer does: the virtual Service borrows the host's address and node ports, a
// host Service that was made first has two minutes, a running pair is taken over as
// it stands, and pairs that a plugin controls are left alone. So is default/kubernetes,
// which has [SyncKubernetes]. Unlike in vcluster, the IP families cross too.
//
// As in vcluster, tenants are trusted. Set [translate.Options.Untrusted] if they are not.
func (s *Scheme) Options() translate.Options {
	return translate.Options{
		Scheme:  s,
		Trusted: true,
		Directions: map[plan.Field]translate.Direction{
			plan.FieldClusterIP:      translate.ToSource,
			plan.FieldIPFamilies:     translate.BothWays,
			plan.FieldIPFamilyPolicy: translate.BothWays,
			plan.FieldNodePorts:      translate.BothWays,
		},
		RecreateSource: plan.RecreateAlways,
		RecreateTarget: plan.RecreateAlways,
		AssumeAgreed:   true,
		Grace:          2 * time.Minute,
		Ignore:         s.format.ignores,
	}
}

func (s *format) ignores(virtual, host *corev1.Service) bool {
	isSkipped := virtual == nil && host != nil && host.Annotations[skipBacksync] == "true"
	isKubernetes := virtual != nil && shape.Key(virtual) == kubernetesService()
	isOwnService := host != nil && shape.Key(host) == s.ownService()
	return isSkipped || isKubernetes || isOwnService || isControlled(virtual) || isControlled(host)
}

// isControlled reports whether one of vcluster's plugins has claimed the Service.
func isControlled(svc *corev1.Service) bool {
	if svc == nil {
		return false
	}
	by := svc.Annotations[controlledBy]
	return svc.Labels[controlledBy] != "" || by != "" && by != "service"
}
