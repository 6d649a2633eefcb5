package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

const kubeletPort = 10250

var protocols = []corev1.Protocol{corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP}

func (v Version) validatePorts(s *corev1.ServiceSpec, path *field.Path) field.ErrorList {
	if len(s.Ports) == 0 && (shape.NeedsPorts(s) || shape.HasNodePorts(s)) {
		const detail = "at least one port is required, except for headless and ExternalName Services"
		return field.ErrorList{field.Required(path, detail)}
	}
	var errs field.ErrorList
	names := sets.Set[string]{}
	ids := sets.Set[shape.PortID]{}
	nodePorts := sets.Set[shape.PortID]{}
	for i := range s.Ports {
		port := &s.Ports[i]
		at := func() *field.Path { return path.Index(i) } // A path is costly, and only a problem needs one.

		switch {
		case port.Name == "" && len(s.Ports) > 1:
			errs = append(errs, field.Required(at().Child("name"), "every port needs a name once there are two"))
		case names.Has(port.Name):
			errs = append(errs, field.Duplicate(at().Child("name"), port.Name))
		}
		names.Insert(port.Name)

		if len(validatePort(port, nil)) > 0 {
			errs = append(errs, validatePort(port, at())...)
		}
		if ids.Has(shape.IDOf(port)) {
			errs = append(errs, field.Duplicate(at(), shape.IDOf(port).String()))
		}
		ids.Insert(shape.IDOf(port))

		if port.Port == kubeletPort && shape.IsLoadBalancer(s) && !v.allowsKubeletPort() {
			errs = append(errs, field.Invalid(at(), port.Port,
				"a LoadBalancer may not expose the kubelet's port before Kubernetes 1.33"))
		}

		if port.NodePort == 0 {
			continue
		}
		switch {
		case shape.Type(s) == corev1.ServiceTypeClusterIP:
			errs = append(errs, field.Forbidden(at().Child("nodePort"), "may not be set when type is ClusterIP"))
		case nodePorts.Has(shape.NodePortID(port)):
			errs = append(errs, field.Duplicate(at().Child("nodePort"), port.NodePort))
		case shape.HasNodePorts(s):
			errs = append(errs, validatePortNumber(at(), "nodePort", port.NodePort)...)
		}
		nodePorts.Insert(shape.NodePortID(port))
	}
	return errs
}

func validatePort(port *corev1.ServicePort, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	if port.Name != "" {
		errs = rules.ChildInvalid(at, "name", port.Name, DNSLabelProblems(port.Name))
	}
	errs = append(errs, validatePortNumber(at, "port", port.Port)...)
	errs = append(errs, ValidateProtocol(at, port.Protocol)...)
	if target := shape.TargetPort(port); target.Type == intstr.String {
		errs = append(errs, rules.ChildInvalid(at, "targetPort", target.StrVal, PortNameProblems(target.StrVal))...)
	} else {
		errs = append(errs, validatePortNumber(at, "targetPort", target.IntVal)...)
	}
	if port.AppProtocol != nil {
		errs = append(errs, rules.ChildInvalid(at, "appProtocol", *port.AppProtocol, keys.Problems(*port.AppProtocol))...)
	}
	return errs
}

func validatePortNumber(port *field.Path, child string, number int32) field.ErrorList {
	return rules.ChildInvalid(port, child, number, validation.IsValidPortNum(int(number)))
}

// ValidateProtocol checks the protocol of the Service or container port at the path.
func ValidateProtocol(port *field.Path, protocol corev1.Protocol) field.ErrorList {
	return rules.ChildOneOf(port, "protocol", shape.Protocol(protocol), protocols...)
}
