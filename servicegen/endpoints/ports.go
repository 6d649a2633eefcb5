package endpoints

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/slicediff"
)

// portSet is the ports of one slice, which all its endpoints share. A [portTable]
// holds one portSet for each distinct set, so their pointers can be compared.
type portSet struct {
	text  string
	ports []discoveryv1.EndpointPort
}

// portTable derives slice ports from a Service's. A proxy matches the two by name and
// protocol, so only the number ever comes from a backend.
type portTable struct {
	byName map[string]*corev1.ServicePort
	byText map[string]*portSet
	// implied is for a backend with nil Ports, and unnumbered reports what that lacks.
	implied    *portSet
	unnumbered field.ErrorList
}

func newPortTable(svc *corev1.Service) *portTable {
	table := &portTable{byName: map[string]*corev1.ServicePort{}, byText: map[string]*portSet{}}
	var implied []discoveryv1.EndpointPort
	for i := range svc.Spec.Ports {
		port := &svc.Spec.Ports[i]
		table.byName[port.Name] = port
		target := shape.TargetPort(port)
		if target.Type == intstr.Int {
			implied = append(implied, slicePort(port, target.IntVal))
			continue
		}
		table.unnumbered = append(table.unnumbered, field.Invalid(
			field.NewPath("spec", "ports").Index(i).Child("targetPort"), target.StrVal,
			"is a name, so the port reaches no backend that has no number for it in Ports"))
	}
	table.implied = table.intern(implied)
	return table
}

// resolve returns the port set for a backend's Ports, without the entries that are
// wrong, and an error for the first of those.
func (t *portTable) resolve(numbers map[string]int32, path *field.Path) (*portSet, *field.Error) {
	var ports []discoveryv1.EndpointPort
	var problem *field.Error
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		port, number := t.byName[name], numbers[name]
		outOfRange := validation.IsValidPortNum(int(number))
		switch {
		case port != nil && len(outOfRange) == 0:
			ports = append(ports, slicePort(port, number))
		case problem != nil:
		case port == nil:
			problem = field.Invalid(path, name, "the Service has no port of this name")
		default:
			problem = field.Invalid(path.Key(name), number, outOfRange[0])
		}
	}
	return t.intern(ports), problem
}

func (t *portTable) intern(ports []discoveryv1.EndpointPort) *portSet {
	key := slicediff.FormatPorts(ports)
	if t.byText[key] == nil {
		t.byText[key] = &portSet{text: key, ports: ports}
	}
	return t.byText[key]
}

// of returns the port set that a live slice has, or nil if no backend has that one.
func (t *portTable) of(slice *discoveryv1.EndpointSlice) *portSet {
	return t.byText[slicediff.FormatPorts(slice.Ports)]
}

func slicePort(port *corev1.ServicePort, number int32) discoveryv1.EndpointPort {
	return discoveryv1.EndpointPort{
		Name:        ptr.To(port.Name),
		Protocol:    ptr.To(shape.Protocol(port.Protocol)),
		Port:        ptr.To(number),
		AppProtocol: port.AppProtocol,
	}
}
