package override

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// Generate targets a container port by its name, where users know its number. So an override is
// laid over the numbers, and the names come back afterwards.

// byNumber returns base, or a copy with numbers for the targets that Generate made names, and
// the name for each such number.
func byNumber(base *corev1.Service) (*corev1.Service, map[destination]string) {
	note, isNoted := podtemplate.Read(base)
	if !isNoted {
		return base, nil
	}
	base = base.DeepCopy()
	names := map[destination]string{}
	for i := range base.Spec.Ports {
		port := &base.Spec.Ports[i]
		if number, isGenerated := note.NumberBehind(port); isGenerated {
			name := port.TargetPort.StrVal
			port.TargetPort = number
			names[destinationOf(port)] = name
		}
	}
	return base, names
}

// restoreTargetNames undoes byNumber, except for a number that the user wrote. It restores none
// if the user chose other pods, which may not have the names.
func (e *Edit) restoreTargetNames() {
	spec := &e.Service.Spec
	if len(e.targetNames) == 0 || !shape.SelectsPods(spec) || !maps.Equal(spec.Selector, e.base.Spec.Selector) {
		return
	}
	if !e.isLocked(rules.Ports, "") && !e.isLocked(rules.TargetPorts, "") {
		for _, stated := range e.stated {
			for _, port := range stated.Spec.Ports {
				if shape.HasTargetPort(&port) {
					delete(e.targetNames, destinationOf(&port))
				}
			}
		}
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if name := e.targetNames[destinationOf(port)]; name != "" && shape.HasTargetPort(port) {
			port.TargetPort = intstr.FromString(name)
		}
	}
}
