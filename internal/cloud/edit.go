package cloud

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// An Edit is a change of an annotation that the API server accepts, and that a load balancer
// does not simply follow.
type Edit struct {
	Key string
	// NeedsRecreate is set if every controller ignores or mishandles the edit. Otherwise it
	// depends on the controller, or works and replaces the address, which calls for a warning.
	NeedsRecreate bool
	// IsUndone is set if the cloud takes the annotation off again, so that to write it starts a fight.
	IsUndone bool
	// Consequence is a clause that says what the cloud does.
	Consequence string
}

// Edits returns what an update from live to next does to the load balancer that live has.
//
// While that has no address, nothing needs a recreate: the cloud may have failed to make it
// because of the very annotation that the edit mends.
func Edits(live, next *corev1.Service) []Edit {
	if !shape.IsLoadBalancer(&next.Spec) {
		return nil
	}
	provisioned := IsProvisioned(live)
	var edits []Edit
	for i := range table {
		r := &table[i]
		if r.onEdit == "" || r.on(live) == r.on(next) || r.harmless != nil && r.harmless(live, next, r.key) {
			continue
		}
		// The finalizer comes first and goes last, so with it there may be a load balancer of the old value.
		if provisioned || r.readOnce && HasFinalizer(live) {
			edits = append(edits, Edit{
				Key: r.key, NeedsRecreate: r.readOnce && provisioned, IsUndone: r.undone,
				Consequence: r.onEdit,
			})
		}
	}
	return edits
}

// IsProvisioned reports whether svc is a LoadBalancer that has been given an address.
func IsProvisioned(svc *corev1.Service) bool {
	return shape.IsLoadBalancer(&svc.Spec) && len(svc.Status.LoadBalancer.Ingress) > 0
}
