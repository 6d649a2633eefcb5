package shape

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/text"
)

// PortID is what makes a port unique within a Service.
type PortID struct {
	Number   int32
	Protocol corev1.Protocol
}

func (id PortID) String() string {
	return fmt.Sprintf("%d/%s", id.Number, text.Printable(string(id.Protocol)))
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

// PortsByID indexes ports by their identity. The values point into ports.
func PortsByID(ports []corev1.ServicePort) map[PortID]*corev1.ServicePort {
	byID := make(map[PortID]*corev1.ServicePort, len(ports))
	for i := range ports {
		byID[IDOf(&ports[i])] = &ports[i]
	}
	return byID
}

// NodePortID returns the identity of a port's nodePort, which is also unique
// within a Service.
func NodePortID(p *corev1.ServicePort) PortID { return PortID{p.NodePort, Protocol(p.Protocol)} }

// HasTargetPort reports whether p names a target, and does not leave it to the default.
func HasTargetPort(p *corev1.ServicePort) bool {
	return p.TargetPort.StrVal != "" || p.TargetPort.IntVal != 0
}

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

// UsesNodePort reports whether one of the ports has the given nodePort.
func UsesNodePort(ports []corev1.ServicePort, number int32) bool {
	for i := range ports {
		if number != 0 && ports[i].NodePort == number {
			return true
		}
	}
	return false
}

// ClonePorts returns a deep copy, which is nil if there are no ports.
func ClonePorts(ports []corev1.ServicePort) []corev1.ServicePort {
	if len(ports) == 0 {
		return nil
	}
	clone := make([]corev1.ServicePort, len(ports))
	for i := range ports {
		ports[i].DeepCopyInto(&clone[i])
	}
	return clone
}
