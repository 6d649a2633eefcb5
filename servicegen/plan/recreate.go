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
	if len(s.Selector)+len(was.Selector) == 0 && !shape.IsExternalName(s) && !shape.IsExternalName(was) {
		loses = append(loses, "any hand-written Endpoints")
	}
	return loses
}
