package endpoints

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// PodOptions adjust [FromPods].
type PodOptions struct {
	// Node, if set, returns the node of a name, or nil if there is none. Without it,
	// every node is taken to exist, and backends have no zone.
	Node func(name string) *corev1.Node
	// ServerVersion matters for named ports of sidecars, which count from 1.33. With nil, they count.
	ServerVersion *version.Version
}

// Selection is what a Service's selector and ports yield from some pods.
type Selection struct {
	// Backends has an entry for each address of each selected pod, ready or not, in the
	// order of the pods. A pod that lacks a port is listed without it.
	Backends []Backend
	// Omissions explains each pod, address and port that is left out.
	Omissions []Omission
}

// Omission is a pod, or one address or port of it, that a Service does not reach.
type Omission struct {
	Pod    types.NamespacedName
	Reason Reason
	// Port is the name of the Service's port, for the reasons that are about one.
	Port string
	// Detail is for people, and its wording may change.
	Detail string
}

// String returns the omission as one line.
func (o Omission) String() string {
	return fmt.Sprintf("pod %s: %s", text.Printable(o.Pod.String()), o.Detail)
}

// Reason says why there is an [Omission].
type Reason string

// The reasons. The first four leave out the whole pod.
const (
	// NotSelected is a pod in another namespace, or one whose labels do not match.
	NotSelected Reason = "NotSelected"
	// Finished is a pod that has succeeded or failed.
	Finished Reason = "Finished"
	// NoAddress is a pod that has no IP address yet.
	NoAddress Reason = "NoAddress"
	// NoNode is a pod whose node does not exist. Under publishNotReadyAddresses it is listed.
	NoNode Reason = "NoNode"
	// FamilyMissing is a pod that has no address of one of the Service's families.
	FamilyMissing Reason = "FamilyMissing"
	// PortMissing is a named targetPort that the pod does not declare.
	PortMissing Reason = "PortMissing"
	// PortProtocol is a named targetPort that the pod declares with another protocol.
	PortProtocol Reason = "PortProtocol"
	// PortOnSidecar is a named targetPort of a sidecar, on a server before 1.33.
	PortOnSidecar Reason = "PortOnSidecar"
)

// FromPods returns the backends that Kubernetes would publish for a Service, given
// these pods, and says why it would leave out the rest. svc need not be stored, so a
// selector can be tried before it is written. One that names no IP family gets the
// addresses of both.
//
// It cannot know whether anything listens on a port, or what a NetworkPolicy allows.
// It fails for a Service that selects nothing, and for more than 50,000 pods.
//
// It judges pods and not templates, which lack the labels that controllers add.
func FromPods(svc *corev1.Service, pods []*corev1.Pod, opts PodOptions) (Selection, error) {
	var problem *field.Error
	switch {
	case svc == nil:
		problem = field.Required(field.NewPath("service"), "")
	case shape.IsExternalName(&svc.Spec):
		problem = field.Forbidden(field.NewPath("spec", "type"), "an ExternalName Service selects no pods")
	case len(svc.Spec.Selector) == 0:
		const detail = "without one, the backends are in the slices: use FromSlices"
		problem = field.Required(field.NewPath("spec", "selector"), detail)
	}
	if problem != nil {
		return Selection{}, rules.AsError(field.ErrorList{problem})
	}
	if err := rules.AsError(checkSize("pods", len(pods), len(pods)*len(svc.Spec.Ports))); err != nil {
		return Selection{}, err
	}

	s := selecting{svc: svc, opts: opts, selectorKeys: slices.Sorted(maps.Keys(svc.Spec.Selector))}
	for _, pod := range pods {
		if pod != nil {
			s.add(pod)
		}
	}
	return s.Selection, nil
}

// selecting holds one call of [FromPods].
type selecting struct {
	Selection
	svc          *corev1.Service
	opts         PodOptions
	selectorKeys []string
}

func (s *selecting) omit(pod *corev1.Pod, reason Reason, port, detail string) {
	key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	s.Omissions = append(s.Omissions, Omission{Pod: key, Reason: reason, Port: port, Detail: text.Shorten(detail, 500)})
}

func (s *selecting) add(pod *corev1.Pod) {
	if mismatch := s.mismatch(pod); mismatch != "" {
		s.omit(pod, NotSelected, "", mismatch)
		return
	}
	zone, hasNode := s.zoneOf(pod)
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodSucceeded || phase == corev1.PodFailed:
		s.omit(pod, Finished, "", "its phase is "+string(phase))
		return
	case len(podAddresses(pod)) == 0:
		s.omit(pod, NoAddress, "", "it has no IP address")
		return
	case !hasNode && !s.svc.Spec.PublishNotReadyAddresses:
		s.omit(pod, NoNode, "", "there is no node "+text.Printable(pod.Spec.NodeName))
		return
	}

	addresses := s.addressesOf(pod)
	if len(addresses) == 0 {
		return
	}
	ports := s.portsOf(pod)
	hostname := ""
	if pod.Spec.Subdomain == s.svc.Name {
		hostname = pod.Spec.Hostname
	}
	for _, address := range addresses {
		s.Backends = append(s.Backends, Backend{
			Address:   address,
			Ports:     maps.Clone(ports),
			State:     stateOf(isReady(pod), pod.DeletionTimestamp != nil),
			Hostname:  hostname,
			NodeName:  pod.Spec.NodeName,
			Zone:      zone,
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
}

// mismatch says what keeps the selector from matching a pod, or is empty if it matches.
func (s *selecting) mismatch(pod *corev1.Pod) string {
	if pod.Namespace != s.svc.Namespace {
		return "it is not in the Service's namespace"
	}
	lacking := labels.Set{}
	for _, key := range s.selectorKeys {
		if value, ok := pod.Labels[key]; !ok || value != s.svc.Spec.Selector[key] {
			lacking[key] = s.svc.Spec.Selector[key]
		}
	}
	if len(lacking) == 0 {
		return ""
	}
	return "its labels lack " + text.Printable(lacking.String())
}

func (s *selecting) zoneOf(pod *corev1.Pod) (zone string, hasNode bool) {
	if s.opts.Node == nil || pod.Spec.NodeName == "" {
		return "", pod.Spec.NodeName != ""
	}
	node := s.opts.Node(pod.Spec.NodeName)
	if node == nil {
		return "", false
	}
	return node.Labels[corev1.LabelTopologyZone], true
}

// addressesOf returns the pod's addresses of the Service's families, in canonical form.
func (s *selecting) addressesOf(pod *corev1.Pod) []string {
	all := podAddresses(pod)
	var addresses []string
	for _, family := range familiesOf(s.svc) {
		at := slices.IndexFunc(all, func(address string) bool { return shape.FamilyOf(address) == family })
		if at >= 0 {
			addr, _ := shape.ParseIP(all[at])
			addresses = append(addresses, addr.String())
		} else if len(shape.Families(&s.svc.Spec)) > 0 {
			s.omit(pod, FamilyMissing, "", "it has no "+string(family)+" address")
		}
	}
	return addresses
}

func podAddresses(pod *corev1.Pod) []string {
	var addresses []string
	for _, ip := range pod.Status.PodIPs {
		addresses = append(addresses, ip.IP)
	}
	if len(addresses) == 0 && pod.Status.PodIP != "" {
		addresses = append(addresses, pod.Status.PodIP)
	}
	return addresses
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// portsOf resolves each targetPort. A number needs no declaration. A name is looked up
// together with the protocol, in the containers and then in the sidecars.
func (s *selecting) portsOf(pod *corev1.Pod) map[string]int32 {
	declared, unseen := containerPorts(pod), sidecarPorts(pod)
	if apiserver.VersionOf(s.opts.ServerVersion).ResolvesSidecarPortNames() {
		declared = append(declared, unseen...)
		unseen = nil
	}
	numbers := map[string]int32{}
	for i := range s.svc.Spec.Ports {
		port := &s.svc.Spec.Ports[i]
		target := shape.TargetPort(port)
		if target.Type == intstr.Int {
			numbers[port.Name] = target.IntVal
			continue
		}
		protocol := shape.Protocol(port.Protocol)
		hasName := func(p corev1.ContainerPort) bool { return p.Name == target.StrVal }
		matches := func(p corev1.ContainerPort) bool { return hasName(p) && shape.Protocol(p.Protocol) == protocol }
		if at := slices.IndexFunc(declared, matches); at >= 0 {
			numbers[port.Name] = declared[at].ContainerPort
			continue
		}

		sought := text.Printable(target.StrVal + "/" + string(protocol))
		detail := fmt.Sprintf("it has no port %s (its named ports: %s)", sought, formatNames(declared))
		switch {
		case slices.ContainsFunc(unseen, matches):
			s.omit(pod, PortOnSidecar, port.Name, "its port "+sought+" is a sidecar's, which counts only from Kubernetes 1.33")
		case slices.ContainsFunc(declared, hasName):
			s.omit(pod, PortProtocol, port.Name, detail)
		default:
			s.omit(pod, PortMissing, port.Name, detail)
		}
	}
	return numbers
}

func containerPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i := range pod.Spec.Containers {
		ports = append(ports, pod.Spec.Containers[i].Ports...)
	}
	return ports
}

func sidecarPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, container.Ports...)
		}
	}
	return ports
}

func formatNames(ports []corev1.ContainerPort) string {
	var named []string
	for _, port := range ports {
		if port.Name != "" {
			named = append(named, text.Printable(port.Name+"/"+string(shape.Protocol(port.Protocol))))
		}
	}
	if len(named) == 0 {
		return "none"
	}
	return strings.Join(named, ", ")
}
