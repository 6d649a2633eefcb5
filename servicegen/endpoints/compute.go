package endpoints

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// Live is what the cluster holds for a Service. It is never edited, so it can come
// straight from a cache.
type Live struct {
	// Slices has the slices that have the Service's name in their label. Those of other Services in the
	// namespace may be among them, and then their names are avoided.
	Slices []*discoveryv1.EndpointSlice
	// Endpoints is the metadata of the Service's Endpoints object, or nil if there is
	// none. It is needed only to retire leftovers.
	Endpoints *metav1.ObjectMeta
	// ServiceIsCurrent is true if the server has just shown that the Service has this UID. Only
	// then is a slice taken from another Service of that name, which may well be the newer one.
	// The garbage collector would delete the slice if so.
	ServiceIsCurrent bool
}

// Compute plans the slices that give a Service its backends. svc must be the Service
// as stored, since its UID and IP families are needed. With no backends it removes
// all the manager's slices, so never call it after an error in finding them.
//
// A backend that cannot be used is reported in [plan.Plan].SkippedBackends, and the rest are
// published. If none can be used, that is an error and the slices stay as they are,
// unless they hold an address that [Options].Allow refuses. Every error is a
// *plan.InvalidError.
//
// # What is published
//
// Names, protocols and appProtocol come from the Service. Addresses are made canonical, and each family
// gets its own slices. An address is listed once for each set of ports, in its most useful state, and
// behind a headless Service once for each hostname.
//
// A host name is a bad backend. So are loopback, link-local, multicast and broadcast addresses, a
// family that the Service lacks, and the Service's own cluster IP.
//
// Slices have their Service's labels, as Kubernetes' own do, and keep those that others gave them.
// Under a trafficDistribution, each ready backend gets a hint for its Zone, or under PreferSameNode for
// its NodeName. One that has neither turns the setting off for the whole Service, with a warning. Hints
// that someone else set stay, and the annotation service.kubernetes.io/topology-mode gives none.
//
// Slices that have the manager's name are taken over in place. To remove those of another manager, plan
// under its name with no backends.
//
// # How slices are written
//
// A slice is filled to 100 endpoints, and slices are never merged to make them fuller. An endpoint
// stays in its slice for as long as it can, so adding, removing or replacing one normally costs one
// write. The order keeps every wanted address published:
//
//  1. New slices are created, and those that lose no wanted address are updated.
//  2. If an address is to leave one slice and stay in another that step 1 did not write, that other
//     gets an update that changes nothing. It fails if the slice was read from a stale cache.
//  3. Only if all that succeeded do addresses leave their old slices, and are empty slices deleted.
//
// # Leftovers
//
// When a Service loses its selector, Kubernetes leaves its slices and its Endpoints object, with the
// old pods marked ready. It then mirrors that object into another slice, and makes this again if only
// the slices are deleted. So both go once one of the backends is ready. A leftover stays while it is
// all that serves a port in its IP family, and the Endpoints object is deleted only if
// kube-controller-manager alone wrote it. See Options.RetireLeftovers for the rest.
func Compute(svc *corev1.Service, backends []Backend, live Live, opts Options) (plan.Plan, error) {
	errs := append(Validate(svc, backends, opts), policy.ValidateStored(svc)...)
	if len(errs) > 0 {
		return plan.Plan{}, rules.AsError(errs)
	}
	marks, err := newMarks(svc, opts.Manager, live.ServiceIsCurrent)
	if err != nil {
		return plan.Plan{}, err
	}
	p := planner{marks: marks, wanted: newWanted(svc, backends, opts.Allow), taken: sets.New[string]()}
	if err := p.sortOut(live.Slices); err != nil {
		return plan.Plan{}, err
	}
	if len(backends) > 0 && len(p.wanted.endpoints) == 0 && !p.publishesRefusedAddress() {
		return plan.Plan{}, rules.AsError(p.wanted.skipped)
	}

	p.created = pack(p.wanted, p.ours)
	p.retiresAll = opts.RetireLeftovers
	p.retires = len(svc.Spec.Selector) == 0 && p.wanted.anyIsReady()
	if svc.DeletionTimestamp != nil && len(p.created) > 0 {
		// With no create, there may be nowhere to hand an address over to.
		p.withoutCreates = true
		p.retires = false
	}
	if p.retires {
		p.chooseRetirements(live.Endpoints)
	}
	steps, err := p.steps(live.Endpoints)
	if err != nil {
		return plan.Plan{}, err
	}
	for i := range steps {
		steps[i].BackendsOf = shape.Key(svc)
	}
	return plan.Plan{Steps: steps, SkippedBackends: p.wanted.skipped, Warnings: p.warnings()}, nil
}

// planner holds one call of [Compute].
type planner struct {
	marks  *marks
	wanted *wanted

	// taken has the name of every slice in the namespace that we know of.
	taken sets.Set[string]
	// ours, the leftovers that stay, those that are retiring and the others are sorted by name.
	ours      []*draft
	leftovers []*discoveryv1.EndpointSlice
	retiring  []*discoveryv1.EndpointSlice
	others    []*discoveryv1.EndpointSlice
	created   []*draft

	// retires is true if leftovers may go. Unless retiresAll is, those are only what Kubernetes left.
	retires, retiresAll bool
	// retiresEndpoints is true if the Endpoints object goes.
	retiresEndpoints bool
	withoutCreates   bool
}

// sortOut finds our slices and the leftovers among the live ones.
func (p *planner) sortOut(live []*discoveryv1.EndpointSlice) error {
	svc := p.wanted.svc
	live = slices.DeleteFunc(slices.Clone(live), func(slice *discoveryv1.EndpointSlice) bool {
		return slice == nil || slice.Namespace != svc.Namespace
	})
	slices.SortStableFunc(live, func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	for _, slice := range live {
		isRepeat := p.taken.Has(slice.Name)
		p.taken.Insert(slice.Name)
		switch {
		case isRepeat || !shape.IsSliceOf(slice, svc):
		case p.marks.isOurs(slice):
			changed, err := p.marks.stamp(slice.ObjectMeta.DeepCopy())
			if err != nil {
				return err
			}
			p.ours = append(p.ours, &draft{live: slice, changed: changed})
		case p.isLeftover(slice):
			p.leftovers = append(p.leftovers, slice)
		default:
			p.others = append(p.others, slice)
		}
	}
	return nil
}

func (p *planner) publishesRefusedAddress() bool {
	return slices.ContainsFunc(p.ours, func(d *draft) bool {
		return slices.ContainsFunc(addressesIn(d.live), p.wanted.refuses)
	})
}

func addressesIn(slice *discoveryv1.EndpointSlice) []netip.Addr {
	var addrs []netip.Addr
	for i := range slice.Endpoints {
		for _, address := range slice.Endpoints[i].Addresses {
			if addr, ok := shape.ParseIP(address); ok {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

func (p *planner) warnings() []string {
	var warnings []string
	lacksNode := func(e *endpoint) bool { return e.backend.NodeName == "" }
	if shape.IsLocal(&p.wanted.svc.Spec) && slices.ContainsFunc(p.wanted.endpoints, lacksNode) {
		warnings = append(warnings, "the Service's Local traffic policy sends nothing to backends that have no NodeName")
	}
	if warning := p.wanted.hintWarning(); warning != "" {
		warnings = append(warnings, warning)
	}
	return append(warnings, p.strayWarnings()...)
}
