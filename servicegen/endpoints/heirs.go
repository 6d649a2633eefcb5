package endpoints

import (
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/shape"
)

// A route is one way in which clients use an address: a port of it, or a host name for it.
type route struct {
	addr     netip.Addr
	port     string
	number   int32
	hostname string
}

func routesOf(addr netip.Addr, hostname string, ports []discoveryv1.EndpointPort) []route {
	var routes []route
	if hostname != "" {
		routes = append(routes, route{addr: addr, hostname: hostname})
	}
	for _, port := range ports {
		routes = append(routes, route{addr: addr, port: ptr.Deref(port.Name, ""), number: ptr.Deref(port.Port, 0)})
	}
	return routes
}

// heirs returns the slices that this plan relies on when it takes a wanted address from another:
// each that has one of the same routes, or else one that has the address at all. The other
// backends on that address take nothing over, however many they are.
func (p *planner) heirs() sets.Set[*draft] {
	if p.withoutCreates {
		return nil
	}
	leaving := leavers{wanted: p.wanted, addrs: sets.New[netip.Addr](), routes: sets.New[route]()}
	for _, d := range p.ours {
		if d.handsOver {
			leaving.add(d.live, sets.New(d.dropped...))
		}
	}
	for _, slice := range p.retiring {
		leaving.add(slice, sets.New(addressesIn(slice)...))
	}

	heirs := sets.New[*draft]()
	for addr := range leaving.addrs {
		staying, hasHeir := p.wanted.byAddress[addr], false
		for _, e := range staying {
			isWrittenFirst := e.slice.changed && !e.slice.handsOver
			if isWrittenFirst || leaving.routes.HasAny(routesOf(addr, e.hostname, e.ports.ports)...) {
				heirs.Insert(e.slice)
				hasHeir = true
			}
		}
		if !hasHeir {
			heirs.Insert(slices.MinFunc(staying, compareOnOneAddress).slice)
		}
	}
	return heirs
}

// leavers is the wanted addresses that slices drop, and the routes that they had there.
type leavers struct {
	wanted *wanted
	addrs  sets.Set[netip.Addr]
	routes sets.Set[route]
}

func (l leavers) add(slice *discoveryv1.EndpointSlice, dropped sets.Set[netip.Addr]) {
	for i := range slice.Endpoints {
		listed := &slice.Endpoints[i]
		for _, address := range listed.Addresses {
			if addr, _ := shape.ParseIP(address); dropped.Has(addr) && l.wanted.hasAddress(addr) {
				l.addrs.Insert(addr)
				l.routes.Insert(routesOf(addr, ptr.Deref(listed.Hostname, ""), slice.Ports)...)
			}
		}
	}
}

func compareOnOneAddress(a, b *endpoint) int {
	if a.ports != b.ports {
		return compareGroups(a.group(), b.group())
	}
	return compareEndpoints(a, b)
}
