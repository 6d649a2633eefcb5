package podtemplate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/shape"
)

// KeepNumbers returns desired, or a copy in which a target that Generate made a name is live's
// number, where both lead to the same port. Some clouds replace their target group when a
// targetPort changes, so a number gives way to the name only when it has to change anyway.
func KeepNumbers(desired, live *corev1.Service) *corev1.Service {
	hasName := func(port corev1.ServicePort) bool { return port.TargetPort.Type == intstr.String }
	if desired == nil || live == nil || !slices.ContainsFunc(desired.Spec.Ports, hasName) ||
		slices.EqualFunc(desired.Spec.Ports, live.Spec.Ports, hasSameTarget) {
		return desired
	}
	note, isNoted := Read(desired)
	if !isNoted {
		return desired
	}
	kept := desired.DeepCopy()
	livePorts := portsByID(live.Spec.Ports)
	for i := range kept.Spec.Ports {
		port := &kept.Spec.Ports[i]
		was := livePorts[shape.IDOf(port)]
		if number, isGenerated := note.NumberBehind(port); isGenerated && was != nil && shape.TargetPort(was) == number {
			port.TargetPort = number
		}
	}
	return kept
}

// NumberBehind returns the number that a port's target stands for, if Generate made it a name.
func (n Note) NumberBehind(port *corev1.ServicePort) (intstr.IntOrString, bool) {
	declared := n.Templates[0].find(port.TargetPort, port.Protocol)
	if port.TargetPort.Type != intstr.String || declared == nil || !declared.IsExposed {
		return intstr.IntOrString{}, false
	}
	return declared.number(), true
}

// HasName reports whether the Service's note shows a name for the container port that port leads to.
func HasName(svc *corev1.Service, port *corev1.ServicePort) bool {
	note, isNoted := Read(svc)
	if !isNoted {
		return false
	}
	declared := note.Templates[0].find(shape.TargetPort(port), port.Protocol)
	return declared != nil && declared.Name != ""
}

func hasSameTarget(a, b corev1.ServicePort) bool { return shape.TargetPort(&a) == shape.TargetPort(&b) }

func portsByID(ports []corev1.ServicePort) map[shape.PortID]*corev1.ServicePort {
	byID := make(map[shape.PortID]*corev1.ServicePort, len(ports))
	for i := range ports {
		byID[shape.IDOf(&ports[i])] = &ports[i]
	}
	return byID
}

func (p *Port) number() intstr.IntOrString { return intstr.FromInt32(p.ID.Number) }

// targets returns the ways to say this port, the name first.
func (p *Port) targets() []intstr.IntOrString {
	if p.Name == "" {
		return []intstr.IntOrString{p.number()}
	}
	return []intstr.IntOrString{intstr.FromString(p.Name), p.number()}
}

// allHave reports whether the target leads to a declared port in every template.
func allHave(templates []Template, target intstr.IntOrString, protocol corev1.Protocol) bool {
	return !slices.ContainsFunc(templates, func(t Template) bool { return t.find(target, protocol) == nil })
}

// targetFor returns the target that a desired port has while there are old pods. was is the live
// port of that number, or nil. It is the first of these:
//
//  1. The desired target, if the old pods have it.
//  2. The other way to say the same container port, if the old pods have that.
//  3. For a new port the name, so that only the pods which have it get its traffic.
//  4. The live target, as no target suits all pods.
func (f *follower) targetFor(port, was *corev1.ServicePort) intstr.IntOrString {
	wanted := shape.TargetPort(port)
	declared := f.newest.find(wanted, port.Protocol)

	// 1. The desired target.
	if allHave(f.older, wanted, port.Protocol) {
		return wanted
	}
	if declared != nil {
		// 2. Its other spelling.
		for _, target := range declared.targets() {
			if allHave(f.older, target, port.Protocol) {
				return target
			}
		}
		// 3. A new port.
		if was == nil {
			return declared.targets()[0]
		}
	}
	if was == nil {
		return wanted
	}

	// 4. The live target. If no template has a part in the change, it is the author's alone.
	held := shape.TargetPort(was)
	isLost := f.newest.find(held, port.Protocol) == nil && f.findOld(held, port.Protocol) != nil
	if declared == nil && !isLost {
		return wanted
	}
	return held
}

// findOld returns the port that the target leads to in the latest old template that has it.
func (f *follower) findOld(target intstr.IntOrString, protocol corev1.Protocol) *Port {
	for _, template := range f.older {
		if port := template.find(target, protocol); port != nil {
			return port
		}
	}
	return nil
}

// asShownBy returns the template with the number that a Service without a note has for each exposed
// name. An upgrade of a controller often brings a new template along, and this is all that the
// Service tells of the old one: a port that the template lacks altogether may have been listed.
func (t Template) asShownBy(svc *corev1.Service) Template {
	shown, ports := slices.Clone(t), portsByID(svc.Spec.Ports)
	for i := range svc.Spec.Ports {
		port := &svc.Spec.Ports[i]
		declared := shown.find(intstr.FromString(port.Name), port.Protocol)
		if port.Name == "" || declared == nil || !declared.IsExposed || ports[declared.ID] != nil {
			continue
		}
		if shape.TargetPort(port) == intstr.FromInt32(port.Port) {
			declared.ID.Number = port.Port
		}
	}
	return shown
}
