package plan

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// updateWhileBlocked returns the update for a Service whose recreate is refused, which may last for any
// length of time. Its pods move on meanwhile, so the selector and the targets of the ports that it
// has are taken from blocked, the body of that recreate. Nothing else is, so no port or address
// is opened. It reports false if there is no such update.
func (s *claimedService) updateWhileBlocked(blocked *corev1.Service) (Step, bool) {
	if s.judgement.Verdict != ownership.Ours {
		return Step{}, false
	}
	body := s.live.DeepCopy()
	if len(blocked.Spec.Selector) > 0 { // With none, Kubernetes would go on listing the old pods.
		body.Spec.Selector = maps.Clone(blocked.Spec.Selector)
	}
	wanted := indexPorts(blocked.Spec.Ports)
	for i := range body.Spec.Ports {
		port := &body.Spec.Ports[i]
		// Clients know a port by its number, so that counts before its name.
		same := cmp.Or(wanted.byID[shape.IDOf(port)], wanted.byName[port.Name])
		if same != nil && shape.Protocol(same.Protocol) == shape.Protocol(port.Protocol) {
			port.TargetPort = shape.TargetPort(same)
		}
	}
	s.merger.writePodsNote(body, s.desired) // The next rollout goes by it.
	if len(diff(s.live, body)) == 0 {
		return Step{}, false
	}
	// This fails if the caller says that these fields need a recreate too.
	update, err := s.interimWrite(body, s.merger.RecreateOn, RecreateNever)
	update.Reason += ", to follow its pods while the rest is blocked"
	return update, err == nil
}
