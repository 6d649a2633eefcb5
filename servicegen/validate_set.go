package servicegen

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// Validate is all that an admission webhook needs, which can return its results as they are. It
// refuses a fault of a template or an override, an address that cannot be published, a value that
// two Services pin, a node port outside nodePorts, and a change from old that would need a Service
// to be recreated, as [ValidateUpdate] does. The error is an *[InvalidError].
//
// A recreate that [Set].Recreate allows is only a warning. Under RecreateIfLossless that of a
// LoadBalancer, or of a Service without a selector, is still refused, as the plan would block it.
//
// old is nil for a create. A fault that old has too is no error, so that it bars no other edit.
// nodePorts is the cluster's range, usually {Base: 30000, Size: 2768}. The zero range allows any.
func (s Set) Validate(old *Set, nodePorts utilnet.PortRange) (warnings []string, err error) {
	members, errs := s.check(nodePorts)
	known := sets.New[string]()
	before := map[types.NamespacedName]*corev1.Service{}
	if old != nil {
		oldMembers, oldErrs := old.check(nodePorts)
		for _, problem := range oldErrs {
			known.Insert(problem.Error())
		}
		for _, member := range oldMembers {
			before[shape.Key(member.service)] = member.service
		}
	}
	for _, member := range members {
		opts := ValidateOptions{Path: member.path, ServerVersion: s.ServerVersion}
		if previous := before[shape.Key(member.service)]; previous != nil {
			invalid, frozen := validateChange(previous, member.service, opts)
			errs = append(errs, member.locate(invalid)...)
			for _, change := range member.locate(frozen) {
				if s.mayRecreate(previous, member.service) {
					warnings = append(warnings, change.Field+": "+change.Detail)
				} else {
					errs = append(errs, change)
				}
			}
		}
		for _, warning := range Warnings(member.service, opts) {
			if path, text, hasPath := strings.Cut(warning, ": "); hasPath {
				warning = member.pathFor(path) + ": " + text
			}
			warnings = append(warnings, warning)
		}
	}

	// The Services of one template repeat each other.
	isKnown := func(text string) bool {
		wasKnown := known.Has(text)
		known.Insert(text)
		return wasKnown
	}
	errs = slices.DeleteFunc(errs, func(problem *field.Error) bool { return isKnown(problem.Error()) })
	return slices.DeleteFunc(warnings, isKnown), rules.AsError(errs)
}

// mayRecreate reports whether a plan is likely to allow the recreate that leads from old to svc.
func (s Set) mayRecreate(old, svc *corev1.Service) bool {
	if s.Recreate != plan.RecreateIfLossless {
		return s.Recreate == plan.RecreateAlways
	}
	// A load balancer is taken to have its address by now.
	return !shape.IsLoadBalancer(&old.Spec) && !shape.MayHaveOwnEndpoints(&old.Spec, &svc.Spec)
}

// check returns the members that could be built, and the problems that the set has by itself.
func (s Set) check(nodePorts utilnet.PortRange) (built []setMember, errs field.ErrorList) {
	members, err := s.build()
	if errors.As(err, new(*SkipError)) {
		return nil, nil
	}
	errs = append(rules.ProblemsIn(err), policy.ValidateRecreate(s.Recreate, field.NewPath("Recreate"))...)
	for _, member := range members {
		errs = append(errs, member.problems...)
		errs = append(errs, member.stale...)
		if len(member.problems) == 0 {
			built = append(built, member)
			errs = append(errs, member.locate(member.checkNodePorts(nodePorts))...)
			errs = append(errs, member.locate(member.checkAddresses())...)
		}
	}
	return built, errs
}

func (m setMember) checkNodePorts(allowed utilnet.PortRange) field.ErrorList {
	var errs field.ErrorList
	check := func(nodePort int32, path *field.Path) {
		if nodePort != 0 && allowed.Size > 0 && !allowed.Contains(int(nodePort)) {
			errs = append(errs, field.Invalid(path, nodePort, "must be in the range "+allowed.String()))
		}
	}
	for i, port := range m.service.Spec.Ports {
		check(port.NodePort, m.pathOfPort(i).Child("nodePort"))
	}
	check(m.service.Spec.HealthCheckNodePort, rules.PathOf(m.path, rules.HealthCheckNodePort))
	return errs
}

// pathOfPort gives a port that pins a node port by its place in the user's own list, if it has one.
func (m setMember) pathOfPort(i int) *field.Path {
	if m.Override != nil {
		isSame := func(port corev1.ServicePort) bool { return port.NodePort == m.service.Spec.Ports[i].NodePort }
		if listed := slices.IndexFunc(m.Override.Spec.Ports, isSame); listed >= 0 {
			i = listed
		}
	}
	return rules.PathOf(m.path, rules.Ports).Index(i)
}

// checkAddresses plans the slices as if the Service were stored, and reports what would be skipped.
func (m setMember) checkAddresses() field.ErrorList {
	if len(m.Addresses) == 0 {
		return nil
	}
	asIfStored := *m.service
	asIfStored.UID = "trial"
	opts := endpoints.Options{Manager: "trial", Allow: m.AllowAddress}
	p, err := endpoints.Compute(&asIfStored, m.backends(), endpoints.Live{}, opts)
	errs := append(rules.ProblemsIn(err), p.SkippedBackends...)
	for _, problem := range errs {
		if index, isBackend := strings.CutPrefix(problem.Field, "backends"); isBackend {
			problem.Field = "addresses" + strings.TrimSuffix(index, ".Address")
		}
		problem.Field = m.path.String() + "." + problem.Field
	}
	return errs
}
