package rules

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PortID is what makes a port unique within a Service.
type PortID struct {
	Number   int32
	Protocol corev1.Protocol
}

func (id PortID) String() string {
	return fmt.Sprintf("%d/%s", id.Number, Printable(string(id.Protocol)))
}

// Protocol returns p after defaults.
func Protocol(p corev1.Protocol) corev1.Protocol {
	if p == "" {
		return corev1.ProtocolTCP
	}
	return p
}

// IDOf returns the identity of a port.
func IDOf(p *corev1.ServicePort) PortID { return PortID{p.Port, Protocol(p.Protocol)} }

// NodePortID returns the identity of a port's nodePort, which is also unique
// within a Service.
func NodePortID(p *corev1.ServicePort) PortID { return PortID{p.NodePort, Protocol(p.Protocol)} }

// TargetPort returns the targetPort of p after defaults.
func TargetPort(p *corev1.ServicePort) intstr.IntOrString {
	switch target := &p.TargetPort; {
	case target.Type == intstr.String && target.StrVal != "":
		return intstr.FromString(target.StrVal)
	case target.Type == intstr.Int && target.IntVal != 0:
		return intstr.FromInt32(target.IntVal)
	}
	return intstr.FromInt32(p.Port)
}

// UnshareableNodePorts returns the indexes of the ports whose nodePort a create
// refuses because an earlier port has it. Only ports of one number may share,
// and only the first nodePort among them. An update has no such rule.
func UnshareableNodePorts(ports []corev1.ServicePort) []int {
	var refused []int
	first, taken := map[int32]int32{}, map[int32]bool{}
	for i, port := range ports {
		switch {
		case port.NodePort == 0 || first[port.Port] == port.NodePort:
		case taken[port.NodePort]:
			refused = append(refused, i)
		default:
			taken[port.NodePort] = true
			if first[port.Port] == 0 {
				first[port.Port] = port.NodePort
			}
		}
	}
	return refused
}

// UsesNodePort reports whether one of the ports has the given nodePort.
func UsesNodePort(ports []corev1.ServicePort, number int32) bool {
	for i := range ports {
		if number != 0 && ports[i].NodePort == number {
			return true
		}
	}
	return false
}

// DropUnshareableNodePorts edits ports so that a create accepts them, at the cost
// of nodePorts that pinned does not ask for, and returns the ports that lost one.
func DropUnshareableNodePorts(ports, pinned []corev1.ServicePort) []PortID {
	isPinned, pinnedFor := map[PortID]bool{}, map[int32]int32{}
	for i := range pinned {
		if port := &pinned[i]; port.NodePort != 0 {
			isPinned[IDOf(port)], pinnedFor[port.NodePort] = true, port.Port
		}
	}
	var dropped []PortID
	drop := func(port *corev1.ServicePort) {
		if port.NodePort != 0 && !isPinned[IDOf(port)] {
			port.NodePort, dropped = 0, append(dropped, IDOf(port))
		}
	}
	for i := range ports {
		if number, taken := pinnedFor[ports[i].NodePort]; taken && number != ports[i].Port {
			drop(&ports[i])
		}
	}
	for _, i := range UnshareableNodePorts(ports) {
		drop(&ports[i])
	}
	// Pinned twins can share only if no other twin comes first with its own.
	for _, i := range UnshareableNodePorts(ports) {
		for j := range ports[:i] {
			if ports[j].Port == ports[i].Port && ports[j].NodePort != ports[i].NodePort {
				drop(&ports[j])
			}
		}
	}
	return dropped
}

// OwnName returns a name for a port that depends on no other port.
func OwnName(p *corev1.ServicePort) string {
	name := string(strconv.AppendInt(append(make([]byte, 0, 16), "port-"...), int64(p.Port), 10))
	if protocol := Protocol(p.Protocol); protocol != corev1.ProtocolTCP {
		return name + "-" + strings.ToLower(string(protocol))
	}
	return name
}
