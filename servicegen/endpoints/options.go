package endpoints

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// Options adjust [Compute]. Manager is required, and so is Allow if there are backends.
type Options struct {
	// Manager names your controller, in the form "my-operator.example.com". It is the
	// value of the slices' managed-by label, so it cannot hold a slash. Slices of other
	// managers are left alone, so several can add backends to one Service.
	Manager string
	// Allow reports whether an address may be published. Pass the Contains method of the
	// network that your backends are in, or [AnyAddress].
	//
	// It sees each address in canonical form. Do not list the forbidden ones instead: svckit does not know
	// your pod, node and Service ranges.
	Allow func(netip.Addr) bool
	// WithSelector allows backends for a Service that also selects pods. Traffic then
	// goes to both.
	WithSelector bool
	// RetireLeftovers widens what is deleted once ready backends serve the same ports of a Service
	// without a selector. By default that is what Kubernetes made while it had one. This adds:
	//
	//   - an Endpoints object that someone else wrote, unless it has the skip-mirror label or is a
	//     leader lock, and the slices that Kubernetes mirrors from it;
	//   - slices of this Manager that another object controls, as earlier code may leave.
	//
	// Without it, [plan.Plan].Warnings names those slices. A pass that finds no change reads the
	// Endpoints object only while a slice of Kubernetes' shows that there may be one.
	RetireLeftovers bool
}

// Validate returns why [Compute] would fail whatever the backends' addresses are. svc need not be
// stored, so this can be asked before it is written.
func Validate(svc *corev1.Service, backends []Backend, opts Options) field.ErrorList {
	errs := policy.ValidateManager(opts.Manager, field.NewPath("Manager"))
	if len(backends) > 0 && opts.Allow == nil {
		errs = append(errs, field.Required(field.NewPath("Allow"), policy.AllowRequired))
	}
	if svc == nil {
		return append(errs, field.Required(field.NewPath("service"), ""))
	}
	errs = append(errs, apiserver.ValidateKey(shape.Key(svc), field.NewPath("metadata"))...)
	// With no backends, our slices can be removed from a Service of any kind.
	switch {
	case len(backends) == 0:
	case shape.IsExternalName(&svc.Spec):
		errs = append(errs, field.Forbidden(field.NewPath("spec", "type"), "an ExternalName Service has no backends"))
	case len(svc.Spec.Selector) > 0 && !opts.WithSelector:
		errs = append(errs, field.Forbidden(field.NewPath("spec", "selector"),
			"the Service already gets backends from its pods: remove the selector, or set WithSelector"))
	}
	if len(errs) > 0 {
		return errs
	}

	ports := 0
	for i := range backends {
		ports += max(len(backends[i].Ports), len(svc.Spec.Ports))
	}
	return checkSize("backends", len(backends), ports)
}
