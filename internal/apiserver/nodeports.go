package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/shape"
)

// UnshareableNodePorts returns the indexes of the ports whose nodePort a create
// refuses because an earlier port has it. Only ports of one number may share,
// and only the first nodePort among them. An update has no such rule.
func UnshareableNodePorts(ports []corev1.ServicePort) []int {
	var refused []int
	firstOfNumber := map[int32]int32{}
	taken := sets.Set[int32]{}
	for i, port := range ports {
		switch {
		case port.NodePort == 0 || firstOfNumber[port.Port] == port.NodePort:
		case taken.Has(port.NodePort):
			refused = append(refused, i)
		default:
			taken.Insert(port.NodePort)
			if firstOfNumber[port.Port] == 0 {
				firstOfNumber[port.Port] = port.NodePort
			}
		}
	}
	return refused
}

// DropUnshareableNodePorts edits ports so that a create accepts them, and returns the
// ports that lost their nodePort. One that pinned asks for is never dropped.
//
//  1. A port gives up a nodePort that is pinned for a port of another number.
//  2. A port gives up a nodePort that it may not share with an earlier port.
//  3. Any port that is still refused is pinned. It can share only the first nodePort
//     of its number, so earlier ports of that number give up any other.
func DropUnshareableNodePorts(ports, pinned []corev1.ServicePort) []shape.PortID {
	hasPin := sets.Set[shape.PortID]{}
	numberThatPins := map[int32]int32{}
	for i := range pinned {
		if port := &pinned[i]; port.NodePort != 0 {
			hasPin.Insert(shape.IDOf(port))
			numberThatPins[port.NodePort] = port.Port
		}
	}
	var dropped []shape.PortID
	drop := func(port *corev1.ServicePort) {
		if port.NodePort != 0 && !hasPin.Has(shape.IDOf(port)) {
			port.NodePort = 0
			dropped = append(dropped, shape.IDOf(port))
		}
	}

	// 1. Yield to pins.
	for i := range ports {
		if number, isPinned := numberThatPins[ports[i].NodePort]; isPinned && number != ports[i].Port {
			drop(&ports[i])
		}
	}
	// 2. Drop the unshareable.
	for _, i := range UnshareableNodePorts(ports) {
		drop(&ports[i])
	}
	// 3. Clear the way.
	for _, i := range UnshareableNodePorts(ports) {
		for j := range ports[:i] {
			if ports[j].Port == ports[i].Port && ports[j].NodePort != ports[i].NodePort {
				drop(&ports[j])
			}
		}
	}
	return dropped
}
