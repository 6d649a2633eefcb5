package override

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// noteUsersTargets edits the note of the pods, by which a plan turns a generated target into a name.
// It must not do that for a number that the user wrote.
func (e *Edit) noteUsersTargets() {
	note, isNoted := podtemplate.Read(e.Service)
	if !isNoted {
		return
	}
	written := e.writtenTargets()
	for i := range note.Templates[0] {
		port := &note.Templates[0][i]
		isWritten := written.Has(destination{intstr.FromInt32(port.ID.Number), port.ID.Protocol})
		switch {
		case port.Name == "":
		case isWritten && port.Naming == podtemplate.MayNotResolve:
			port.Name, port.Naming = "", podtemplate.ByName
		case isWritten:
			port.Naming = podtemplate.ByNumber
		}
	}
	e.Service.Annotations[podtemplate.Annotation] = note.String()
}

// writtenTargets returns the targets that the user wrote, and had the right to.
func (e *Edit) writtenTargets() sets.Set[destination] {
	written := sets.New[destination]()
	if e.isLocked(rules.Ports, "") || e.isLocked(rules.TargetPorts, "") {
		return written
	}
	for _, stated := range e.stated {
		for _, port := range stated.Spec.Ports {
			if shape.HasTargetPort(&port) {
				written.Insert(destinationOf(&port))
			}
		}
	}
	return written
}
