// Package renames finds the ports whose names an update changes.
//
// A proxy matches a Service's port with those of its EndpointSlices by name. So a renamed port has
// no backends until the slices follow, unless a bridge lists them under the new name beforehand.
package renames

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// Renames are those of one update.
type Renames struct {
	// Bridgeable maps each old name that a bridge can serve to the new one.
	Bridgeable map[string]string
	// Dropping has the ports that no bridge can serve.
	Dropping []shape.PortID
}

// Of returns the renames of the update from live to body that would leave a port without its backends.
func Of(live, body *corev1.ServiceSpec) Renames {
	var r Renames
	if !shape.HasClusterIP(live) || !shape.HasClusterIP(body) {
		return r // No proxy is in the way.
	}
	byID := make(map[shape.PortID]*corev1.ServicePort, len(live.Ports))
	byName := make(map[string]*corev1.ServicePort, len(live.Ports))
	for i := range live.Ports {
		byID[shape.IDOf(&live.Ports[i])] = &live.Ports[i]
		byName[live.Ports[i].Name] = &live.Ports[i]
	}
	// A bridge would keep sending traffic to the pods that the selector leaves.
	selectorMoves := !maps.Equal(live.Selector, body.Selector)
	for i := range body.Ports {
		port := &body.Ports[i]
		was, holder := byID[shape.IDOf(port)], byName[port.Name]
		switch {
		case was == nil || was == holder:
		case holder != nil && leadToSame(holder, was):
			// The slices have that name already.
		case holder != nil || selectorMoves:
			r.Dropping = append(r.Dropping, shape.IDOf(port))
		default:
			if r.Bridgeable == nil {
				r.Bridgeable = map[string]string{}
			}
			r.Bridgeable[was.Name] = port.Name
		}
	}
	return r
}

func leadToSame(a, b *corev1.ServicePort) bool {
	return shape.TargetPort(a) == shape.TargetPort(b) && shape.Protocol(a.Protocol) == shape.Protocol(b.Protocol)
}
