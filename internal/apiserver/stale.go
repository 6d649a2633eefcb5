package apiserver

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// WithoutStale returns desired without the values that an earlier type left in it, and names them.
// The result shares memory with desired.
//
// A value is stale if desired's type forbids it, and either the server would drop it from an update
// of live, or live's type forbids it too, as after such an update. Source ranges never are: without
// them, a Service that was meant to be closed would be open.
func WithoutStale(desired, live *corev1.Service) (*corev1.Service, []rules.Field) {
	fresh := *desired
	s, was := &fresh.Spec, &live.Spec
	s.Ports = shape.ClonePorts(s.Ports)
	DropLeftovers(s, was)

	var stale []rules.Field
	for f := range rules.SpecFields {
		if !f.Applies(s) && !f.Applies(was) && f.Field != rules.SourceRangeList {
			f.Clear(s)
		}
		if f.IsSet(&desired.Spec) && !f.IsSet(s) {
			stale = append(stale, f.Field)
		}
	}
	if shape.IsExternalName(s) {
		s.Ports = desired.Spec.Ports // A node port can be stored here, and is then harmful.
	} else if !shape.HasNodePorts(s) && !shape.HasNodePorts(was) {
		shape.ClearNodePorts(s)
	}
	for i := range s.Ports {
		if s.Ports[i].NodePort != desired.Spec.Ports[i].NodePort {
			return &fresh, append(stale, rules.NodePorts)
		}
	}
	return &fresh, stale
}
