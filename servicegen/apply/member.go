package apply

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// Member is a desired Service with settings of its own. Pass it after the plain list of Services.
// If that has one of the same name, the member takes its place. A member that is held or in error
// is kept as it is, with its slices, and stops no other.
//
// Backends use the names of the desired ports, and keep a port that is still stored under another name.
// If the Service goes over to a selector, its slices stay until a ready pod serves their ports, unless
// Endpoints.Allow is still set, which says that it has no backends now. If the manager is renamed, the
// old slices go once the new are there. After a recreate, the same pass gives the slices to the new
// Service.
type Member struct {
	Service *corev1.Service

	// Backends are the addresses that the Service's traffic goes to. They are published once the
	// Service is stored, and withdrawn when it no longer has any, even as a plain Service.
	Backends []endpoints.Backend
	// Endpoints says which addresses are allowed, and more. Its Manager defaults to the name of
	// your controller.
	Endpoints endpoints.Options

	// These are as in [plan.Member].
	Scope            plan.Scope
	Recreate         plan.RecreatePolicy
	RecreateOnChange bool
	RecreateOn       []plan.Field
	CreateOnly       bool
	Steer            []plan.Field
	Hold             func(live *corev1.Service) bool
	Err              error
}

// splitMembers returns what a plan needs of the members, and the backends of those that have any.
// Backends that cannot be used become their member's error, so its Service is not written either.
func splitMembers(members []Member, opts *plan.Options) ([]plan.Member, map[types.NamespacedName]*memberBackends) {
	if len(members) == 0 {
		return nil, nil
	}
	settings := make([]plan.Member, len(members))
	backends := map[types.NamespacedName]*memberBackends{}
	for i, m := range members {
		settings[i] = plan.Member{
			Service: m.Service, Scope: m.Scope, Recreate: m.Recreate, RecreateOnChange: m.RecreateOnChange,
			RecreateOn: m.RecreateOn, CreateOnly: m.CreateOnly, Steer: m.Steer, Hold: m.Hold, Err: m.Err,
		}
		hasBackends := len(m.Backends) > 0 || m.Endpoints.Allow != nil
		if m.Service == nil || m.Err != nil || !hasBackends {
			continue
		}
		m.Endpoints.Manager = cmp.Or(m.Endpoints.Manager, opts.Ownership.Name)
		errs := endpoints.Validate(m.Service, m.Backends, m.Endpoints)
		if opts.Ownership.Reference == ownership.Shared {
			const problem = "the owners that share a Service would replace each other's: use ReconcileEndpoints"
			errs = append(errs, field.Forbidden(field.NewPath("Backends"), problem))
		}
		if m.CreateOnly {
			const problem = "with CreateOnly, the Service may be someone else's: use ReconcileEndpoints"
			errs = append(errs, field.Forbidden(field.NewPath("Backends"), problem))
		}
		if len(errs) > 0 {
			settings[i].Err = rules.AsError(errs)
			settings[i].CreateOnly = false // That would overlook the error once the Service exists.
			continue
		}
		// Someone else may give the live Service a selector, and dead backends must still go.
		m.Endpoints.WithSelector = true
		backends[shape.Key(m.Service)] = &memberBackends{list: m.Backends, opts: m.Endpoints, desired: m.Service}
	}
	return settings, backends
}
