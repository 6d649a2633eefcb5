package override

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// The rules in this file look only at the base and at the result, so that they hold
// however the ports were merged, replaced or patched.

// portIndex finds the ports of one list. It points into that list.
type portIndex struct {
	byID   map[shape.PortID]*corev1.ServicePort
	byName map[string]*corev1.ServicePort
}

func indexPorts(ports []corev1.ServicePort) portIndex {
	index := portIndex{byID: map[shape.PortID]*corev1.ServicePort{}, byName: map[string]*corev1.ServicePort{}}
	for i := range ports {
		index.byID[shape.IDOf(&ports[i])] = &ports[i]
		if ports[i].Name != "" {
			index.byName[ports[i].Name] = &ports[i]
		}
	}
	return index
}

// counterparts returns the ports that one from another list stands for: that of its
// number, and that of its name. They have its protocol.
func (x portIndex) counterparts(port *corev1.ServicePort) []*corev1.ServicePort {
	id := shape.IDOf(port)
	return slices.DeleteFunc([]*corev1.ServicePort{x.byID[id], x.byName[port.Name]}, func(found *corev1.ServicePort) bool {
		return found == nil || shape.Protocol(found.Protocol) != id.Protocol
	})
}

// destination is the port of a pod that a Service's port leads to.
type destination struct {
	target   intstr.IntOrString
	protocol corev1.Protocol
}

func destinationOf(port *corev1.ServicePort) destination {
	return destination{shape.TargetPort(port), shape.Protocol(port.Protocol)}
}

// noteUnsetTargets remembers the ports of a patch that have "targetPort": null, by
// which a user asks for the server's default, which is the port's own number.
func (e *Edit) noteUnsetTargets(patch mergepatch.Object) {
	spec, _ := patch["spec"].(mergepatch.Object)
	ports, _ := spec["ports"].([]any)
	for _, item := range ports {
		entry, _ := item.(mergepatch.Object)
		number, _ := entry["port"].(int64)
		if target, isStated := entry["targetPort"]; isStated && target == nil {
			e.targetsUnset.Insert(int32(number))
		}
	}
}

// inheritTargets leads a port that has one of our names, and no target, to where ours
// led. By default it would lead to its own number, where nothing listens.
func (e *Edit) inheritTargets(ours portIndex) {
	for i := range e.Service.Spec.Ports {
		port := &e.Service.Spec.Ports[i]
		namesake := ours.byName[port.Name]
		if namesake == nil || shape.HasTargetPort(port) || e.targetsUnset.Has(port.Port) {
			continue
		}
		if target := shape.TargetPort(namesake); target != shape.TargetPort(port) {
			port.TargetPort = target
		}
	}
}

// restoreLockedTargets holds each of our ports to its target, and the user's new ports
// to targets that the base publishes already.
func (e *Edit) restoreLockedTargets(ours portIndex) field.ErrorList {
	if !e.isLocked(rules.TargetPorts, "") {
		return nil
	}
	published := sets.New[destination]()
	for i := range e.base.Spec.Ports {
		published.Insert(destinationOf(&e.base.Spec.Ports[i]))
	}
	var errs field.ErrorList
	for i := range e.Service.Spec.Ports {
		port := &e.Service.Spec.Ports[i]
		originals := ours.counterparts(port)
		hasItsTarget := func(original *corev1.ServicePort) bool { return destinationOf(original) == destinationOf(port) }
		switch {
		case len(originals) == 0 && published.Has(destinationOf(port)), slices.ContainsFunc(originals, hasItsTarget):
		case len(originals) == 0:
			const problem = mayNotBeOverridden + ", so a new port must have the target and protocol of an existing one"
			errs = append(errs, e.forbiddenInPort(i, "targetPort", problem))
		case e.isRejected(rules.TargetPorts, ""):
			errs = append(errs, e.forbiddenInPort(i, "targetPort", mayNotBeOverridden))
		default:
			port.TargetPort = shape.TargetPort(originals[0])
		}
	}
	return errs
}

// restoreLockedNodePorts takes away the user's pins, and if they are ignored, puts back
// ours. [Edit.validatePinsKept] reports those of ours that are still missing.
func (e *Edit) restoreLockedNodePorts(ours portIndex) field.ErrorList {
	if !e.isLocked(rules.NodePorts, "") {
		return nil
	}
	isRejected := e.isRejected(rules.NodePorts, "")
	var errs field.ErrorList
	for i := range e.Service.Spec.Ports {
		port := &e.Service.Spec.Ports[i]
		hasItsPin := func(original *corev1.ServicePort) bool { return original.NodePort == port.NodePort }
		if port.NodePort == 0 || slices.ContainsFunc(ours.counterparts(port), hasItsPin) {
			continue
		}
		if isRejected {
			errs = append(errs, e.forbiddenInPort(i, "nodePort", mayNotBeOverridden))
		}
		port.NodePort = 0
	}
	if isRejected && len(errs) == 0 {
		return nil // A pin that the user left out is a change too.
	}

	result := indexPorts(e.Service.Spec.Ports)
	for _, original := range e.portsWithLostPins() {
		heirs := result.counterparts(original)
		if i := slices.IndexFunc(heirs, func(heir *corev1.ServicePort) bool { return heir.NodePort == 0 }); i >= 0 {
			heirs[i].NodePort = original.NodePort
		}
	}
	return errs
}

// validatePinsKept refuses the loss of a locked node port, be it alone, with its port,
// or by a change of type.
func (e *Edit) validatePinsKept() field.ErrorList {
	if !e.isLocked(rules.NodePorts, "") {
		return nil
	}
	var errs field.ErrorList
	for _, original := range e.portsWithLostPins() {
		path := rules.PathOf(e.opts.Path, rules.Ports).Key(shape.IDOf(original).String()).Child("nodePort")
		errs = append(errs, field.Forbidden(path, fmt.Sprintf("%s, so %d must stay", mayNotBeOverridden, original.NodePort)))
	}
	return errs
}

// portsWithLostPins returns the base's ports whose node port the Service does not have.
func (e *Edit) portsWithLostPins() []*corev1.ServicePort {
	kept := sets.New[shape.PortID]()
	for i := range e.Service.Spec.Ports {
		kept.Insert(shape.NodePortID(&e.Service.Spec.Ports[i]))
	}
	var lost []*corev1.ServicePort
	for i := range e.base.Spec.Ports {
		if port := &e.base.Spec.Ports[i]; port.NodePort != 0 && !kept.Has(shape.NodePortID(port)) {
			lost = append(lost, port)
		}
	}
	return lost
}

func (e *Edit) forbiddenInPort(index int, part, detail string) *field.Error {
	return field.Forbidden(rules.PathOf(e.opts.Path, rules.Ports).Index(index).Child(part), detail)
}
