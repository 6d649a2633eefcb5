package endpoints

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// leaderAnnotation makes an Endpoints object a lock for leader election.
const leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"

// isLeftover reports whether a slice of the Service, which is not ours, is one that
// [Options].RetireLeftovers is about.
func (p *planner) isLeftover(slice *discoveryv1.EndpointSlice) bool {
	spec := &p.wanted.svc.Spec
	if len(spec.Selector) > 0 || shape.IsExternalName(spec) || slice.DeletionTimestamp != nil {
		return false
	}
	return isKubernetesOwn(slice) || managerOf(slice) == p.marks.manager
}

func managerOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Labels[discoveryv1.LabelManagedBy]
}

func isKubernetesOwn(slice *discoveryv1.EndpointSlice) bool {
	return managerOf(slice) == policy.SliceController || isMirrored(slice)
}

func isMirrored(slice *discoveryv1.EndpointSlice) bool {
	return managerOf(slice) == policy.MirroringController
}

// servedPort is a port of the Service as the clients of one IP family see it.
type servedPort struct {
	family discoveryv1.AddressType
	name   string
}

// chooseRetirements moves to p.retiring each leftover that the Service can do without. One stays
// while it is all that serves a port.
func (p *planner) chooseRetirements(legacy *metav1.ObjectMeta) {
	served := sets.New[servedPort]()
	for _, e := range p.wanted.endpoints {
		if p.wanted.isReady(e) {
			for _, port := range e.ports.ports {
				served.Insert(servedPort{e.group().addressType, *port.Name})
			}
		}
	}
	for _, slice := range p.others {
		served.Insert(p.portsServedBy(slice)...)
	}
	isNeeded := func(slice *discoveryv1.EndpointSlice) bool { return !served.HasAll(p.portsServedBy(slice)...) }
	// Mirrored slices come and go with their Endpoints object, so all of them stay if one does.
	needsMirrored := slices.ContainsFunc(p.leftovers, func(slice *discoveryv1.EndpointSlice) bool {
		return isMirrored(slice) && isNeeded(slice)
	})
	p.retiresEndpoints = feedsSlices(legacy) && !needsMirrored && (p.retiresAll || isWrittenByKubernetes(legacy))
	var staying []*discoveryv1.EndpointSlice
	for _, slice := range p.leftovers {
		switch {
		case isNeeded(slice), needsMirrored && isMirrored(slice):
			staying = append(staying, slice)
		case p.retiresAll, managerOf(slice) == policy.SliceController:
			p.retiring = append(p.retiring, slice)
		case isMirrored(slice) && p.retiresEndpoints:
			// Kubernetes deletes it along with the Endpoints object, and only then.
		default:
			staying = append(staying, slice)
		}
	}
	p.leftovers = staying
}

// portsServedBy returns the Service's ports for which a slice has a ready endpoint.
func (p *planner) portsServedBy(slice *discoveryv1.EndpointSlice) []servedPort {
	isReady := func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }
	if !slices.Contains(p.wanted.families, corev1.IPFamily(slice.AddressType)) ||
		!slices.ContainsFunc(slice.Endpoints, isReady) {
		return nil
	}
	var served []servedPort
	for name := range portNumbers(slice, p.wanted.ports.byName) {
		served = append(served, servedPort{slice.AddressType, name})
	}
	return served
}

// retirements deletes the Endpoints object first. While it exists, Kubernetes
// replaces each slice that it has mirrored from it.
func (p *planner) retirements(legacy *metav1.ObjectMeta) []plan.Step {
	var steps []plan.Step
	if p.retiresEndpoints {
		step := deletion(plan.KindEndpoints, legacy, "replaced by the slices of "+p.marks.manager)
		step.Key = shape.Key(p.wanted.svc)
		step.IsOptional = !p.retiresAll
		steps = append(steps, step)
	}
	for _, slice := range p.retiring {
		steps = append(steps, deletion(plan.KindEndpointSlice, &slice.ObjectMeta, "left over from "+managerOf(slice)))
	}
	return steps
}

// feedsSlices reports whether Kubernetes mirrors an Endpoints object. One that it passes
// over sends no traffic anywhere, and someone keeps it on purpose.
func feedsSlices(legacy *metav1.ObjectMeta) bool {
	return legacy != nil && legacy.DeletionTimestamp == nil &&
		legacy.Labels[discoveryv1.LabelSkipMirror] != "true" && !metav1.HasAnnotation(*legacy, leaderAnnotation)
}

// isWrittenByKubernetes reports whether no one else has had a hand in an Endpoints object.
func isWrittenByKubernetes(legacy *metav1.ObjectMeta) bool {
	isOthers := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != "kube-controller-manager" }
	return len(legacy.ManagedFields) > 0 && !slices.ContainsFunc(legacy.ManagedFields, isOthers)
}

// strayWarnings names the slices that send the Service's traffic to addresses that no one may be keeping right.
func (p *planner) strayWarnings() []string {
	var warnings []string
	if len(p.leftovers) > 0 {
		warnings = append(warnings, fmt.Sprintf("traffic also goes to %s (%s), whose addresses may be dead; "+
			"each goes once ready backends serve its ports, but needs RetireLeftovers unless Kubernetes alone wrote it",
			text.Count(len(p.leftovers), "leftover slice"), listSlices(p.leftovers)))
	}
	// This is what a manager leaves behind when it is renamed.
	controlled := slices.DeleteFunc(slices.Clone(p.others), func(slice *discoveryv1.EndpointSlice) bool {
		return isKubernetesOwn(slice) || len(slice.Endpoints) == 0 || !metav1.IsControlledBy(slice, p.wanted.svc)
	})
	if len(controlled) > 0 {
		warnings = append(warnings, fmt.Sprintf("traffic also goes to %s that the Service controls under another "+
			"manager (%s); if that is a former name of %s, run a pass under it with no backends",
			text.Count(len(controlled), "slice"), listSlices(controlled), p.marks.manager))
	}
	return warnings
}

func listSlices(list []*discoveryv1.EndpointSlice) string {
	names := make([]string, len(list))
	for i, slice := range list {
		names[i] = text.Printable(slice.Name) + " of " + text.Printable(managerOf(slice))
	}
	return text.Shorten(strings.Join(names, ", "), 500)
}
