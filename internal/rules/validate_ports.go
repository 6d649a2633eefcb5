package rules

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const kubeletPort = 10250

func (v Server) validatePorts(s *Spec, path *field.Path) field.ErrorList {
	if len(s.Ports) == 0 && (NeedsPorts(s) || HasNodePorts(s)) {
		return field.ErrorList{field.Required(path, "only headless and ExternalName Services can do without")}
	}
	var errs field.ErrorList
	names, ids, nodePorts := map[string]bool{}, map[PortID]bool{}, map[PortID]bool{}
	for i := range s.Ports {
		port, at := &s.Ports[i], path.Index(i)
		switch {
		case port.Name == "" && len(s.Ports) > 1:
			errs = append(errs, field.Required(at.Child("name"), "every port needs a name once there are two"))
		case names[port.Name]:
			errs = append(errs, field.Duplicate(at.Child("name"), port.Name))
		}
		errs = append(errs, validatePort(port, at)...)
		if ids[IDOf(port)] {
			errs = append(errs, field.Duplicate(at, IDOf(port).String()))
		}
		if port.Port == kubeletPort && IsLoadBalancer(s) && !v.balancesKubeletPort() {
			errs = append(errs, field.Invalid(at, port.Port, "a LoadBalancer may not expose the kubelet's port before Kubernetes 1.33"))
		}
		switch {
		case port.NodePort == 0:
		case s.Type == corev1.ServiceTypeClusterIP:
			errs = append(errs, field.Forbidden(at.Child("nodePort"), "may not be set when type is ClusterIP"))
		case nodePorts[NodePortID(port)]:
			errs = append(errs, field.Duplicate(at.Child("nodePort"), port.NodePort))
		case HasNodePorts(s):
			errs = append(errs, ChildInvalid(at, "nodePort", port.NodePort, validation.IsValidPortNum(int(port.NodePort)))...)
		}
		if names[port.Name], ids[IDOf(port)] = true, true; port.NodePort != 0 {
			nodePorts[NodePortID(port)] = true
		}
	}
	return errs
}

func validatePort(port *corev1.ServicePort, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if port.Name != "" {
		errs = ChildInvalid(at, "name", port.Name, DNSLabelProblems(port.Name))
	}
	errs = append(errs, ChildInvalid(at, "port", port.Port, validation.IsValidPortNum(int(port.Port)))...)
	errs = append(errs, ValidateProtocol(at, port.Protocol)...)
	if target := port.TargetPort; target.Type == intstr.String {
		errs = append(errs, ChildInvalid(at, "targetPort", target.StrVal, validation.IsValidPortName(target.StrVal))...)
	} else {
		errs = append(errs, ChildInvalid(at, "targetPort", target.IntVal, validation.IsValidPortNum(int(target.IntVal)))...)
	}
	if port.AppProtocol != nil {
		errs = append(errs, ChildInvalid(at, "appProtocol", *port.AppProtocol, labelKeyProblems(*port.AppProtocol))...)
	}
	return errs
}

// ValidateProtocol checks the protocol of the Service or container port at the path.
func ValidateProtocol(port *field.Path, protocol corev1.Protocol) field.ErrorList {
	return ChildOneOf(port, "protocol", Protocol(protocol), corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}
