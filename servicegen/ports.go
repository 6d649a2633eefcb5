package servicegen

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// Ports is a source of ports for a [Template]. The zero value gives none, which
// is how to ask for a headless Service without ports.
//
// Each port targets its own number. For a named container port a plan stores the name in its place,
// as [Generate] explains. Ports with one number and protocol are merged. A port with no name, or
// with that of an earlier port, is named after itself: "port-80", "port-53-udp".
//
// Only a lone listed port stays unnamed, and a listed port keeps the target that you give it. A named
// target that no container declares is an error, and so is one on a sidecar before Kubernetes 1.33. For
// the port of a sidecar that a mesh injects, add its [Container] to the [Workload].
type Ports struct {
	kind        portsKind
	names       []string
	protocol    corev1.Protocol
	numbers     []int32
	first, last int32
}

type portsKind int

const (
	listedNumbers portsKind = iota
	fromContainers
	byPortName
	numberRange
	nodePortRange
)

// ContainerPorts gives the ports of the named containers, or with no names, of
// every container that serves traffic.
func ContainerPorts(containers ...string) Ports {
	return Ports{kind: fromContainers, names: slices.Clone(containers)}
}

// NamedPorts gives the container ports that have these names.
func NamedPorts(names ...string) Ports { return Ports{kind: byPortName, names: slices.Clone(names)} }

// PortNumbers gives a port for each number.
func PortNumbers(protocol corev1.Protocol, numbers ...int32) Ports {
	return Ports{kind: listedNumbers, protocol: protocol, numbers: slices.Clone(numbers)}
}

// PortRange gives a port for each number from first to last, both included.
func PortRange(protocol corev1.Protocol, first, last int32) Ports {
	return Ports{kind: numberRange, protocol: protocol, first: first, last: last}
}

// NodePortRange is [PortRange] with each nodePort pinned to the port's own number.
func NodePortRange(protocol corev1.Protocol, first, last int32) Ports {
	return Ports{kind: nodePortRange, protocol: protocol, first: first, last: last}
}

func portSources(t *Template) []Ports {
	if len(t.Ports)+len(t.Spec.Ports) == 0 && !shape.IsExternalName(&t.Spec) {
		return []Ports{{kind: fromContainers}}
	}
	return t.Ports
}

// size is at least the number of ports that appendTo adds.
func (p Ports) size(w *Workload) int64 {
	switch p.kind {
	case listedNumbers:
		return int64(len(p.numbers))
	case numberRange, nodePortRange:
		return max(int64(p.last)-int64(p.first)+1, 0)
	}
	var count int64
	for _, c := range w.Containers {
		count += int64(len(c.Ports))
	}
	return count
}

// appendTo appends the ports of the source. path is called only for a problem.
func (p Ports) appendTo(
	ports []corev1.ServicePort,
	w *Workload,
	path func() *field.Path,
) ([]corev1.ServicePort, field.ErrorList) {
	ports = slices.Grow(ports, int(p.size(w)))
	switch p.kind {
	case listedNumbers:
		for _, number := range p.numbers {
			ports = append(ports, portTo(number, p.protocol))
		}
		return ports, nil
	case numberRange, nodePortRange:
		if p.first < 1 || p.first > p.last || p.last > 65535 {
			return ports, field.ErrorList{
				field.Invalid(path(), fmt.Sprintf("%d-%d", p.first, p.last), "must be a rising range within 1-65535"),
			}
		}
		for number := p.first; number <= p.last; number++ {
			port := portTo(number, p.protocol)
			if p.kind == nodePortRange {
				port.NodePort = number
			}
			ports = append(ports, port)
		}
		return ports, nil
	}
	return p.appendDeclared(ports, w, path)
}

// appendDeclared appends the container ports that p asks for.
func (p Ports) appendDeclared(
	ports []corev1.ServicePort,
	w *Workload,
	path func() *field.Path,
) ([]corev1.ServicePort, field.ErrorList) {
	found := sets.New[string]()
	for _, c := range w.Containers {
		if p.kind == fromContainers {
			found.Insert(c.Name)
		}
		for _, declared := range c.Ports {
			if !p.takes(c, declared) {
				continue
			}
			if p.kind == byPortName {
				found.Insert(declared.Name)
			}
			port := portTo(declared.ContainerPort, declared.Protocol)
			port.Name = declared.Name
			ports = append(ports, port)
		}
	}
	var errs field.ErrorList
	for _, name := range p.names {
		if !found.Has(name) {
			errs = append(errs, field.NotFound(path(), name))
		}
	}
	return ports, errs
}

func portTo(number int32, protocol corev1.Protocol) corev1.ServicePort {
	return corev1.ServicePort{Port: number, Protocol: shape.Protocol(protocol), TargetPort: intstr.FromInt32(number)}
}

// buildPorts returns the ports of a template's Service.
//
//  1. Start with the listed ports, which are used as given.
//  2. Add the ports of each source, and merge the repeats.
//  3. Check the targets that are names.
//  4. Name the ports.
func (g *generator) buildPorts(t *Template, root *field.Path) ([]corev1.ServicePort, field.ErrorList) {
	// 1. Take listed ports.
	ports := shape.ClonePorts(t.Spec.Ports)
	listed := len(ports)

	// 2. Add the sources.
	var errs field.ErrorList
	for i, source := range portSources(t) {
		var problems field.ErrorList
		ports, problems = source.appendTo(ports, g.workload, func() *field.Path { return root.Child("Ports").Index(i) })
		errs = append(errs, problems...)
	}
	ports = mergeRepeats(ports, listed)
	if len(ports) == 0 {
		return nil, errs
	}

	// 3. Settle the targets.
	if selectsPods(t) {
		errs = append(g.validateTargets(ports[:listed], root), errs...)
	}

	// 4. Name the ports.
	isLoneListedPort := listed == 1 && len(ports) == 1
	if !isLoneListedPort {
		nameUniquely(ports, func(i int) bool { return i < listed })
	}
	return ports, errs
}

// mergeRepeats edits ports to lose each, after the listed ones, whose number and protocol
// an earlier port has. It gives that port what it lacks, unless that is a listed one.
func mergeRepeats(ports []corev1.ServicePort, listed int) []corev1.ServicePort {
	position := map[shape.PortID]int{}
	kept := ports[:0]
	for i, port := range ports {
		at, isRepeat := position[shape.IDOf(&port)]
		switch {
		case i < listed || !isRepeat:
			position[shape.IDOf(&port)] = len(kept)
			kept = append(kept, port)
		case at >= listed:
			kept[at].Name = cmp.Or(kept[at].Name, port.Name)
			kept[at].NodePort = cmp.Or(kept[at].NodePort, port.NodePort)
		}
	}
	return kept
}

// nameUniquely edits ports to have names, none of which clash unless the caller
// dictated both.
func nameUniquely(ports []corev1.ServicePort, isDictated func(int) bool) {
	// The name that is made from a port's number stays free for that port.
	reservedFor := make(map[string]int, len(ports))
	for i := range ports {
		reservedFor[policy.PortName(&ports[i])] = i
	}
	for i := range ports {
		if isDictated(i) && ports[i].Name != "" {
			reservedFor[ports[i].Name] = i
		}
	}
	for i := range ports {
		port := &ports[i]
		holder, isReserved := reservedFor[port.Name]
		isUnusable := isReserved && holder != i || len(apiserver.DNSLabelProblems(port.Name)) > 0
		if port.Name == "" || isUnusable && !isDictated(i) {
			port.Name = policy.PortName(port)
		}
		reservedFor[port.Name] = i
	}
}
