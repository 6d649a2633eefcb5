package podtemplate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/shape"
)

// Generate targets every container port by its number. Only a plan makes that a name, since only
// it sees the live Service: some clouds replace their target group when a targetPort changes.

// WithTargetNames returns desired, or a shallow copy in which ports that come from containers
// target those by name. Kubernetes looks a name up pod by pod, so it survives a renumbering.
//
//  1. A port that has the number on live keeps it.
//  2. Any other takes a name that is sure to work.
//  3. It takes one that is not so sure if live has it, and selects no new pods.
//
// If desired has lost its note, live's stands in for it, and only keeps the names that live has.
func WithTargetNames(desired, live *corev1.Service, w Writer) *corev1.Service {
	if !shape.SelectsPods(&desired.Spec) {
		return desired
	}
	noted := desired
	if live != nil && desired.Annotations[Annotation] == "" {
		noted = live
	}
	note, isNoted := readDesired(noted)
	if !isNoted {
		return desired
	}

	named := desired
	for i := range desired.Spec.Ports {
		port := &desired.Spec.Ports[i]
		source := note.Templates[0].sourceOf(port, desired)
		var takesName bool
		switch {
		case source == nil || source.Naming == ByNumber:
		case live != nil && hasRoute(live, port): // 1. Live's number.
		case source.Naming == ByName && noted == desired: // 2. A sure name.
			takesName = true
		case noted == desired || port.Name == source.Name: // 3. Live's name.
			takesName = live != nil && targetsName(live, source) && selectsNoNewPods(desired, live, w)
		}
		if !takesName {
			continue
		}
		if named == desired {
			named = withOwnPorts(desired)
		}
		named.Spec.Ports[i].TargetPort = intstr.FromString(source.Name)
	}
	if named != desired && noted == live {
		// The note has to stay, or the next pass would not know what the names stand for.
		named.Annotations = labels.Merge(desired.Annotations, labels.Set{Annotation: live.Annotations[Annotation]})
	}
	return named
}

// HasOutdatedName reports whether a port of live targets a name in place of desired's number, and
// the pods that desired selects may no longer have that number under that name.
func HasOutdatedName(desired, live *corev1.Service, w Writer) bool {
	note, isNoted := readDesired(desired)
	stored, isStored := Read(live)
	if !isNoted || !isStored {
		return false
	}
	wanted := shape.PortsByID(desired.Spec.Ports)
	return slices.ContainsFunc(live.Spec.Ports, func(was corev1.ServicePort) bool {
		port := wanted[shape.IDOf(&was)]
		if port == nil || was.TargetPort.Type != intstr.String {
			return false
		}
		old := stored.Templates[0].find(was.TargetPort, was.Protocol)
		if old == nil || old.number() != port.TargetPort {
			return false // Someone else has chosen that name.
		}
		now := note.Templates[0].find(was.TargetPort, was.Protocol)
		return now == nil || now.ID != old.ID || now.Naming == MayBeLacking && !selectsNoNewPods(desired, live, w)
	})
}

func withOwnPorts(svc *corev1.Service) *corev1.Service {
	own := *svc
	own.Spec.Ports = slices.Clone(svc.Spec.Ports)
	return &own
}

// sourceOf returns the named container port from which Generate made a port of svc, or nil. An
// override may have given that port another number.
func (t Template) sourceOf(port *corev1.ServicePort, svc *corev1.Service) *Port {
	for i := range t {
		source := &t[i]
		leadsThere := port.TargetPort == source.number() && shape.Protocol(port.Protocol) == source.ID.Protocol
		if !leadsThere || !source.IsExposed || source.Name == "" {
			continue
		}
		hasItsNumber := func(p corev1.ServicePort) bool { return shape.IDOf(&p) == source.ID }
		if hasItsNumber(*port) || port.Name == source.Name && !slices.ContainsFunc(svc.Spec.Ports, hasItsNumber) {
			return source
		}
	}
	return nil
}

// hasRoute reports whether svc has a port with the same number, protocol and target.
func hasRoute(svc *corev1.Service, port *corev1.ServicePort) bool {
	return slices.ContainsFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool {
		return shape.IDOf(&p) == shape.IDOf(port) && shape.TargetPort(&p) == shape.TargetPort(port)
	})
}

func targetsName(svc *corev1.Service, declared *Port) bool {
	return slices.ContainsFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.TargetPort == intstr.FromString(declared.Name) && shape.Protocol(p.Protocol) == declared.ID.Protocol
	})
}

func selectsNoNewPods(desired, live *corev1.Service, w Writer) bool {
	if maps.Equal(desired.Spec.Selector, live.Spec.Selector) {
		return true
	}
	next := w.Overlay(desired, live).Spec.Selector
	return shape.SelectsPods(&live.Spec) && labels.ValidatedSetSelector(live.Spec.Selector).Matches(labels.Set(next))
}
