package endpoints

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/shape"
)

// sliceSize is how far a slice is filled. It is Kubernetes' own default: each write
// goes to every node, so small slices are cheaper to change.
const sliceSize = 100

// group is what the endpoints of one slice have in common.
type group struct {
	addressType discoveryv1.AddressType
	ports       *portSet
}

func (e *endpoint) group() group {
	return group{addressType: discoveryv1.AddressType(familyOf(e.addr)), ports: e.ports}
}

// draft is one of our slices as it will be.
type draft struct {
	// live is nil for a slice that is to be created.
	live *discoveryv1.EndpointSlice
	group
	endpoints []*endpoint
	// dropped has the addresses that live lists and the draft does not keep.
	dropped []netip.Addr
	// changed is true once the slice needs a write.
	changed bool
	// handsOver is true if the slice drops an address that is still wanted. It can be
	// written only after the slice that has the address now.
	handsOver bool
}

func (d *draft) add(e *endpoint) {
	d.endpoints = append(d.endpoints, e)
	e.slice = d
}

// fill adds endpoints while there is room, and returns those that are left.
func (d *draft) fill(endpoints []*endpoint) []*endpoint {
	for len(endpoints) > 0 && len(d.endpoints) < sliceSize {
		d.add(endpoints[0])
		d.changed = true
		endpoints = endpoints[1:]
	}
	return endpoints
}

// isTerminating reports a slice that a finalizer holds. Proxies still read it, so it
// is emptied, and its endpoints go elsewhere.
func (d *draft) isTerminating() bool { return d.live != nil && d.live.DeletionTimestamp != nil }

// pack puts each wanted endpoint in one slice, with as few writes as it can. It edits
// the drafts of the live slices, which are sorted by name, and returns the new ones.
//
//  1. Each slice keeps the endpoints that are wanted with its ports. An endpoint that
//     is in several slices stays in the first.
//  2. A slice that keeps none takes the ports that most of its addresses now want, and
//     keeps those addresses. So a change of the Service's ports moves no address.
//  3. A slice that drops an address which is still wanted hands it over. It is given
//     no new endpoint, so no two slices ever wait for each other.
//  4. The other endpoints go into slices that are written anyway, then into emptied
//     ones, then into the fullest that has room for all the rest, then into new ones.
//
// It never moves an endpoint only to make slices fuller.
func pack(w *wanted, drafts []*draft) []*draft {
	// 1. Keep what fits.
	droppedHints := map[netip.Addr]*discoveryv1.EndpointHints{}
	for _, d := range drafts {
		d.keepWanted(w, droppedHints)
	}
	for _, e := range w.endpoints {
		if e.slice == nil {
			e.othersHints = droppedHints[e.addr]
		}
	}

	// 2. Follow the ports.
	timesDropped := map[netip.Addr]int{}
	for _, d := range drafts {
		for _, addr := range d.dropped {
			timesDropped[addr]++
		}
	}
	for _, d := range drafts {
		if len(d.endpoints) == 0 && !d.isTerminating() {
			d.followPorts(w, timesDropped)
		}
	}

	// 3. Find the room.
	room := vacancies{inUse: map[group][]*draft{}, emptied: map[discoveryv1.AddressType][]*draft{}}
	for _, d := range drafts {
		d.handsOver = slices.ContainsFunc(d.dropped, w.hasAddress)
		switch {
		case d.handsOver || d.isTerminating():
		case len(d.endpoints) == 0:
			room.emptied[d.addressType] = append(room.emptied[d.addressType], d)
		default:
			room.inUse[d.group] = append(room.inUse[d.group], d)
		}
	}

	// 4. Place the rest.
	unplaced := map[group][]*endpoint{}
	for _, e := range w.endpoints {
		if e.slice == nil {
			unplaced[e.group()] = append(unplaced[e.group()], e)
		}
	}
	for _, g := range slices.SortedFunc(maps.Keys(unplaced), compareGroups) {
		slices.SortFunc(unplaced[g], compareEndpoints)
		room.place(g, unplaced[g])
	}
	return room.created
}

func (w *wanted) hasAddress(addr netip.Addr) bool { return len(w.byAddress[addr]) > 0 }

// keepWanted is step 1 of [pack]. It notes others' hints on what it drops, which move with the address.
func (d *draft) keepWanted(w *wanted, droppedHints map[netip.Addr]*discoveryv1.EndpointHints) {
	weGiveHints := w.hinting.zones || readRecord(&d.live.ObjectMeta).hints
	d.group = group{addressType: d.live.AddressType, ports: w.ports.of(d.live)}
	for i := range d.live.Endpoints {
		listed := &d.live.Endpoints[i]
		hints := othersHints(listed, weGiveHints)
		for position, address := range listed.Addresses {
			addr, _ := shape.ParseIP(address) // Nothing wants the zero Addr.
			e := w.byIdentity[w.identify(addr, d.ports, ptr.Deref(listed.Hostname, ""))]
			// kube-proxy uses only the first address of an endpoint.
			keeps := position == 0 && e != nil && e.slice == nil && e.group() == d.group && !d.isTerminating()
			if keeps {
				d.add(e)
				e.othersHints = hints
			} else {
				d.dropped = append(d.dropped, addr)
				droppedHints[addr] = cmp.Or(droppedHints[addr], hints)
			}
			if !keeps || !sameEndpoint(*listed, w.render(e)) {
				d.changed = true
			}
		}
	}
}

// followPorts is step 2 of [pack]. An address follows only if it is listed once and
// wanted once. Otherwise this write could take a port from it that another gives back.
func (d *draft) followPorts(w *wanted, timesDropped map[netip.Addr]int) {
	followers := map[group][]*endpoint{}
	for _, addr := range d.dropped {
		same := w.byAddress[addr]
		if timesDropped[addr] != 1 || len(same) != 1 {
			continue
		}
		if e := same[0]; e.slice == nil && e.group().addressType == d.addressType {
			followers[e.group()] = append(followers[e.group()], e)
		}
	}
	if len(followers) == 0 {
		return
	}
	d.group = slices.MinFunc(slices.Collect(maps.Keys(followers)), func(a, b group) int {
		return cmp.Or(cmp.Compare(len(followers[b]), len(followers[a])), compareGroups(a, b))
	})
	// A slice whose endpoints have several addresses each can list more than one may hold.
	kept := followers[d.group]
	for _, e := range kept[:min(len(kept), apiserver.MaxSliceEndpoints)] {
		d.add(e)
	}
	d.dropped = slices.DeleteFunc(d.dropped, func(addr netip.Addr) bool {
		return w.hasAddress(addr) && w.byAddress[addr][0].slice == d
	})
}

// vacancies has the slices that can be given endpoints.
type vacancies struct {
	inUse   map[group][]*draft
	emptied map[discoveryv1.AddressType][]*draft
	created []*draft
}

// place is step 4 of [pack], for the endpoints of one group.
func (v *vacancies) place(g group, endpoints []*endpoint) {
	for _, d := range v.inUse[g] {
		if d.changed {
			endpoints = d.fill(endpoints)
		}
	}
	for len(endpoints) > 0 {
		endpoints = v.next(g, len(endpoints)).fill(endpoints)
	}
}

// next returns a slice of the group that has room, given how many endpoints are left.
func (v *vacancies) next(g group, left int) *draft {
	if emptied := v.emptied[g.addressType]; len(emptied) > 0 {
		v.emptied[g.addressType] = emptied[1:]
		emptied[0].group = g
		return emptied[0]
	}
	var fullest *draft
	for _, d := range v.inUse[g] {
		fits := len(d.endpoints)+left <= sliceSize
		if fits && (fullest == nil || len(d.endpoints) > len(fullest.endpoints)) {
			fullest = d
		}
	}
	if fullest != nil {
		return fullest
	}
	created := &draft{group: g}
	v.created = append(v.created, created)
	return created
}

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.addressType, b.addressType), cmp.Compare(a.ports.text, b.ports.text))
}

func compareEndpoints(a, b *endpoint) int {
	return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.hostname, b.hostname))
}

// sameEndpoint compares all that a slice stores of an endpoint.
func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	return slices.Equal(a.Addresses, b.Addresses) &&
		ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) &&
		ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) &&
		ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating) &&
		ptr.Equal(a.Hostname, b.Hostname) &&
		ptr.Equal(a.NodeName, b.NodeName) &&
		ptr.Equal(a.Zone, b.Zone) &&
		ptr.Equal(a.TargetRef, b.TargetRef) &&
		sameHints(a.Hints, b.Hints)
}
