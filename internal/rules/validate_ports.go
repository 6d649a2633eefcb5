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
			errs = append(errs, Invalid(at.Child("nodePort"), port.NodePort, validation.IsValidPortNum(int(port.NodePort)))...)
		}
		names[port.Name], ids[IDOf(port)], nodePorts[NodePortID(port)] = true, true, true
	}
	return errs
}

func validatePort(port *corev1.ServicePort, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	// Paths are built only for a problem, as a Service may have thousands of ports.
	if problems := DNSLabelProblems(port.Name); port.Name != "" && len(problems) > 0 {
		errs = Invalid(at.Child("name"), port.Name, problems)
	}
	if problems := validation.IsValidPortNum(int(port.Port)); len(problems) > 0 {
		errs = append(errs, Invalid(at.Child("port"), port.Port, problems)...)
	}
	if port.Protocol != corev1.ProtocolTCP {
		errs = append(errs, ValidateProtocol(port.Protocol, at.Child("protocol"))...)
	}
	if target := port.TargetPort; target.Type == intstr.String {
		errs = append(errs, Invalid(at.Child("targetPort"), target.StrVal, validation.IsValidPortName(target.StrVal))...)
	} else if problems := validation.IsValidPortNum(int(target.IntVal)); len(problems) > 0 {
		errs = append(errs, Invalid(at.Child("targetPort"), target.IntVal, problems)...)
	}
	if port.AppProtocol != nil {
		errs = append(errs, Invalid(at.Child("appProtocol"), *port.AppProtocol, labelKeyProblems(*port.AppProtocol))...)
	}
	return errs
}

// ValidateProtocol checks the protocol of a Service or container port.
func ValidateProtocol(protocol corev1.Protocol, path *field.Path) field.ErrorList {
	return OneOf(path, Protocol(protocol), corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}
