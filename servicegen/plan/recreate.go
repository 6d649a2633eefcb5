package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// RecreatePolicy says when a Service may be deleted and created again, to make a change
// that no update can. Otherwise that change is [Blocked].
//
// No update can change these:
//
//   - whether a Service is headless, its cluster IPs or its primary family, unless it is or becomes an
//     ExternalName Service;
//   - the loadBalancerClass of a LoadBalancer, which includes adding or dropping it;
//   - a healthCheckNodePort that stays in use, or a number that passes between it and a nodePort;
//   - on a load balancer that has an address, an annotation that its cloud reads only once. An edit is
//     a plain update if it asks for what the load balancer already has, or puts back a key that someone
//     removed. If GKE has taken cloud.google.com/l4-rbs off before, that edit stays blocked under every
//     policy.
//
// While a recreate is blocked, the selector and the targets of existing ports still follow desired, and
// nothing else does. A recreate keeps the allocations and what others set, but the server deletes
// hand-written Endpoints with the Service. One with finalizers is deleted in one pass and created in a
// later one, from desired alone. That is blocked if it would open a load balancer that someone else has
// closed. With no ServerVersion, the new Service must pass the rules of every supported version that
// could be holding the old one.
//
// If the server refuses the create, or a webhook overrides the very field that needed it, the
// annotation svckit/recreate notes that. The change is then blocked until the desired labels,
// annotations or spec change, or someone removes the note. After any other error the next pass tries
// again.
type RecreatePolicy string

// The levels of [RecreatePolicy].
const (
	// RecreateNever is what an empty policy means, except in a [Member], which then has that of its set.
	RecreateNever RecreatePolicy = "Never"
	// RecreateIfLossless allows it if the new Service gets every allocation that
	// still fits. It refuses one that has finalizers, a load balancer's address,
	// or no selector and so perhaps hand-written Endpoints.
	RecreateIfLossless RecreatePolicy = "IfLossless"
	// RecreateAlways accepts those losses. It also goes ahead at a full quota, if
	// the delete makes room.
	RecreateAlways RecreatePolicy = "Always"
)

func (p RecreatePolicy) allowsAny() bool { return p == RecreateIfLossless || p == RecreateAlways }

// check returns a *[BlockedError] if merged, a result of [Merge], needs a recreate
// that the policy does not allow.
func (p RecreatePolicy) check(merged Merged) error {
	switch {
	case len(merged.Frozen) == 0 || merged.Service == nil || p == RecreateAlways:
		return nil
	case !p.allowsAny():
		return needsRecreate(merged.Service, merged.Frozen, "which is not allowed")
	case len(merged.Loses) > 0:
		return needsRecreate(merged.Service, merged.Frozen, "which would lose "+strings.Join(merged.Loses, "; "))
	}
	return nil
}

// frozen returns the changed fields that the server, the cloud or the caller says need a recreate.
func (m *merger) frozen(merged Merged, live *corev1.Service) []Field {
	frozen := apiserver.Frozen(&merged.Service.Spec, &live.Spec)
	frozen = append(frozen, m.frozenByCloud(live, merged.Service)...)
	for _, change := range merged.Changes {
		f, key, _ := rules.SplitKey(change.Field)
		triggers := slices.ContainsFunc(m.RecreateOn, func(named Field) bool { return rules.Covers(named, f, key) })
		if triggers && !m.reserves(f, key) && !slices.Contains(frozen, change.Field) {
			frozen = append(frozen, change.Field)
		}
	}
	return frozen
}

// prepareRecreate edits the merged body into one for a create, and describes what
// the Service loses on the way.
func prepareRecreate(body, desired, live *corev1.Service) []string {
	apiserver.ClearIdentity(body)
	body.Finalizers = slices.Clone(desired.Finalizers)
	s, was := &body.Spec, &live.Spec

	var loses []string
	if len(live.Finalizers) > 0 {
		loses = append(loses, "its allocations and all that others set, as finalizers put off the create to a later pass")
	}
	for _, port := range apiserver.DropUnshareableNodePorts(s.Ports, desired.Spec.Ports) {
		loses = append(loses, "the nodePort of port "+port.String())
	}
	for i, family := range s.IPFamilies {
		if ip := addressOf(was, family); ip != "" && shape.HasClusterIP(s) && i >= len(s.ClusterIPs) {
			loses = append(loses, "cluster IP "+ip)
		}
	}
	if cloud.IsProvisioned(live) {
		loses = append(loses, "the address of its load balancer")
	}
	if shape.MayHaveOwnEndpoints(was, s) {
		loses = append(loses, "any hand-written Endpoints")
	}
	return loses
}
