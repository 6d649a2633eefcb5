package podtemplate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/shape"
)

// HasName reports whether the Service's note shows a name for the container port that port leads to.
func HasName(svc *corev1.Service, port *corev1.ServicePort) bool {
	note, isNoted := Read(svc)
	if !isNoted {
		return false
	}
	declared := note.Templates[0].find(shape.TargetPort(port), port.Protocol)
	return declared != nil && declared.Name != "" && declared.Naming != MayNotResolve
}

func (p *Port) number() intstr.IntOrString { return intstr.FromInt32(p.ID.Number) }

// spelling returns the port's name if it has one, and else its number.
func (p *Port) spelling() intstr.IntOrString {
	if p.Name == "" {
		return p.number()
	}
	return intstr.FromString(p.Name)
}

// targetsOf returns the ways to say a port that the Service may use, the name first.
func (f *follower) targetsOf(p *Port) []intstr.IntOrString {
	if p.Name == "" || p.Naming == MayNotResolve && !targetsName(f.live, p) {
		return []intstr.IntOrString{p.number()}
	}
	return []intstr.IntOrString{p.spelling(), p.number()}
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
//  4. The live target, as no target suits all pods. The new pods lack it, so it needs a next pass.
func (f *follower) targetFor(port, was *corev1.ServicePort) intstr.IntOrString {
	wanted := shape.TargetPort(port)
	declared := f.newest.find(wanted, port.Protocol)

	// 1. The desired target.
	if allHave(f.older, wanted, port.Protocol) {
		return wanted
	}
	if declared != nil {
		// 2. Its other spelling.
		for _, target := range f.targetsOf(declared) {
			if allHave(f.older, target, port.Protocol) {
				return target
			}
		}
		// 3. A new port.
		if was == nil {
			return f.targetsOf(declared)[0]
		}
	}
	if was == nil || !f.hasNextPass {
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
