package endpoints

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// identity tells endpoints apart. One address may serve on several port sets, and
// behind a headless Service, where each hostname is a DNS record, under several names.
type identity struct {
	addr     netip.Addr
	ports    *portSet
	hostname string
}

// endpoint is a backend that has passed its checks.
type endpoint struct {
	identity
	backend *Backend
	// slice is where packing has put it.
	slice *draft
	// othersHints is what someone else gave the endpoint, and is kept in place of our own.
	othersHints *discoveryv1.EndpointHints
}

// wanted is what the backends ask for.
type wanted struct {
	svc      *corev1.Service
	allow    func(netip.Addr) bool
	families []corev1.IPFamily
	ports    *portTable
	hinting  hinting

	// endpoints is in the order of the backends, without repeats.
	endpoints  []*endpoint
	byIdentity map[identity]*endpoint
	byAddress  map[netip.Addr][]*endpoint
	skipped    field.ErrorList
}

func newWanted(svc *corev1.Service, backends []Backend, allow func(netip.Addr) bool) *wanted {
	w := &wanted{
		svc:        svc,
		allow:      allow,
		families:   familiesOf(svc),
		ports:      newPortTable(svc),
		hinting:    hintingOf(svc),
		byIdentity: make(map[identity]*endpoint, len(backends)),
		byAddress:  make(map[netip.Addr][]*endpoint, len(backends)),
	}
	if slices.ContainsFunc(backends, func(b Backend) bool { return b.Ports == nil }) {
		w.skipped = append(w.skipped, w.ports.unnumbered...)
	}
	list := field.NewPath("backends")
	for i := range backends {
		w.add(&backends[i], list.Index(i))
	}
	return w
}

// add checks one backend, and reports the whole or part of it that cannot be used.
func (w *wanted) add(backend *Backend, path *field.Path) {
	if backend.State == "Ready" { // A custom resource may spell out the default.
		ready := *backend
		ready.State = Ready
		backend = &ready
	}
	addr, errs := w.checkAddress(backend.Address, path)
	errs = append(errs, checkDetails(backend, path)...)
	if len(errs) > 0 {
		w.skipped = append(w.skipped, errs...)
		return
	}

	ports, lacksPorts := w.ports.implied, len(w.ports.unnumbered) > 0
	if backend.Ports != nil {
		var problem *field.Error
		ports, problem = w.ports.resolve(backend.Ports, path.Child("Ports"))
		lacksPorts = problem != nil
		if lacksPorts {
			w.skipped = append(w.skipped, problem)
		}
	}
	if lacksPorts && len(ports.ports) == 0 {
		return
	}
	if len(ports.ports) == 0 && len(w.svc.Spec.Ports) > 0 && !shape.IsHeadless(&w.svc.Spec) {
		const detail = "the backend serves none of the Service's ports; nil means all of them"
		w.skipped = append(w.skipped, field.Required(path.Child("Ports"), detail))
		return
	}

	id := w.identify(addr, ports, backend.Hostname)
	if earlier := w.byIdentity[id]; earlier != nil {
		if compareBackends(backend, earlier.backend) < 0 {
			earlier.backend = backend
		}
		return
	}
	added := &endpoint{identity: id, backend: backend}
	w.endpoints = append(w.endpoints, added)
	w.byIdentity[id] = added
	w.byAddress[addr] = append(w.byAddress[addr], added)
}

func (w *wanted) identify(addr netip.Addr, ports *portSet, hostname string) identity {
	if !shape.IsHeadless(&w.svc.Spec) {
		hostname = ""
	}
	return identity{addr: addr, ports: ports, hostname: hostname}
}

func (w *wanted) checkAddress(address string, backend *field.Path) (netip.Addr, field.ErrorList) {
	addr, ok := shape.ParseIP(strings.TrimSpace(address))
	isThisAddress := func(ip string) bool {
		other, _ := shape.ParseIP(ip)
		return other == addr
	}
	var problem string
	switch {
	case !ok:
		problem = "must be an IP address, without a port or a zone"
	case apiserver.IsSpecialIP(addr):
		problem = apiserver.SpecialIPProblem
	case addr.IsMulticast() || addr == netip.AddrFrom4([4]byte{255, 255, 255, 255}):
		problem = "may not be multicast or broadcast"
	case !slices.Contains(w.families, familyOf(addr)):
		problem = "is " + string(familyOf(addr)) + ", which is not among the Service's ipFamilies"
	case slices.ContainsFunc(shape.ClusterIPs(&w.svc.Spec), isThisAddress):
		problem = "is the Service's own cluster IP"
	case w.refuses(addr):
		return addr, field.ErrorList{field.Forbidden(backend.Child("Address"), addr.String()+" is not allowed")}
	default:
		return addr, nil
	}
	return addr, field.ErrorList{field.Invalid(backend.Child("Address"), text.Shorten(address, 100), problem)}
}

func (w *wanted) refuses(addr netip.Addr) bool { return w.allow != nil && !w.allow(addr) }

// checkDetails finds the values for which the server would refuse the whole slice.
func checkDetails(backend *Backend, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if backend.State != Ready {
		errs = append(errs, rules.OneOf(path.Child("State"), backend.State, states()...)...)
	}
	if name := backend.Hostname; name != "" {
		errs = append(errs, rules.Invalid(path.Child("Hostname"), name, apiserver.DNSLabelProblems(name))...)
	}
	if name := backend.NodeName; name != "" {
		errs = append(errs, rules.Invalid(path.Child("NodeName"), name, validation.IsDNS1123Subdomain(name))...)
	}
	return errs
}

// compareBackends chooses between backends that are one endpoint: the most useful
// state wins. The rest only keeps the choice from depending on their order.
func compareBackends(a, b *Backend) int {
	return cmp.Or(
		cmp.Compare(slices.Index(states(), a.State), slices.Index(states(), b.State)),
		cmp.Compare(a.Hostname, b.Hostname),
		cmp.Compare(a.NodeName, b.NodeName),
		cmp.Compare(a.Zone, b.Zone),
		cmp.Compare(a.TargetRef.String(), b.TargetRef.String()),
	)
}

// render returns the endpoint as a slice lists it.
func (w *wanted) render(e *endpoint) discoveryv1.Endpoint {
	listed := discoveryv1.Endpoint{
		Addresses:  []string{e.addr.String()},
		Conditions: e.backend.State.conditions(w.svc.Spec.PublishNotReadyAddresses),
		Hostname:   nilIfEmpty(e.backend.Hostname),
		NodeName:   nilIfEmpty(e.backend.NodeName),
		Zone:       nilIfEmpty(e.backend.Zone),
		TargetRef:  e.backend.TargetRef.DeepCopy(),
		Hints:      e.othersHints.DeepCopy(),
	}
	if listed.Hints == nil {
		listed.Hints = w.hinting.of(&listed)
	}
	return listed
}

func (w *wanted) isReady(e *endpoint) bool {
	return e.backend.State == Ready || w.svc.Spec.PublishNotReadyAddresses
}

func (w *wanted) anyIsReady() bool { return slices.ContainsFunc(w.endpoints, w.isReady) }

func nilIfEmpty(value string) *string {
	if value == "" {
		return nil
	}
	return ptr.To(value)
}

// familiesOf returns a Service's families. One that was never stored may get either.
func familiesOf(svc *corev1.Service) []corev1.IPFamily {
	if families := shape.Families(&svc.Spec); len(families) > 0 {
		return families
	}
	return []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
}

func familyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
