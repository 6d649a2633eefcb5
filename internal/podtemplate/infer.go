package podtemplate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// inferOld returns the old pods' template as far as a live Service without a note shows it. An
// upgrade of a controller often brings a new template along, and some writers store no note.
//
// The Service does not show whether a port was listed by its author, and so has to close at once.
// But what is inferred here is held by its name, which leads to no pod that does not declare it.
func (f *follower) inferOld() Template {
	old := slices.Clone(f.newest)
	wanted, live := shape.PortsByID(f.Service.Spec.Ports), shape.PortsByID(f.live.Spec.Ports)
	for i := range f.live.Spec.Ports {
		was := &f.live.Spec.Ports[i]
		if port := wanted[shape.IDOf(was)]; port != nil {
			old.inferFromTargets(shape.TargetPort(was), port)
			continue
		}
		if !looksGenerated(was) {
			continue
		}
		switch declared := old.find(intstr.FromString(was.Name), was.Protocol); {
		case declared == nil && len(old) < MaxPorts:
			old = append(old, Port{Name: was.Name, ID: shape.IDOf(was), IsExposed: true})
		case declared == nil || !declared.IsExposed:
		case live[declared.ID] == nil, live[declared.ID].TargetPort == was.TargetPort:
			declared.ID.Number = was.Port // It is being renumbered, or is held for that already.
		}
	}
	return old
}

// looksGenerated reports whether Generate would have made the port from a named container port.
func looksGenerated(port *corev1.ServicePort) bool {
	target := shape.TargetPort(port)
	return len(validation.IsValidPortName(port.Name)) == 0 && port.Name != policy.PortName(port) &&
		(target == intstr.FromInt32(port.Port) || target == intstr.FromString(port.Name))
}

// unknownNumber stands for the number of an old port of which only the name is known.
const unknownNumber = 0

// inferFromTargets edits t to have the container port that the live target of a port that stays led to.
func (t Template) inferFromTargets(was intstr.IntOrString, port *corev1.ServicePort) {
	wanted := shape.TargetPort(port)
	declared := t.find(wanted, port.Protocol)
	if declared == nil || declared.Name == "" || was == wanted {
		return
	}
	isLost := t.find(was, port.Protocol) == nil
	switch {
	case isLost && was.Type == intstr.Int:
		declared.ID.Number = was.IntVal
	case isLost && declared.IsExposed && declared.ID == shape.IDOf(port):
		declared.Name = was.StrVal
	case was == declared.spelling():
		declared.ID.Number = unknownNumber // The first case has led here.
	}
}
