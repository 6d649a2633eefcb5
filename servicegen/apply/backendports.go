package apply

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// listFor returns the backends with their ports named as in a stored Service. They come with the
// desired names, but a slice needs the stored ones. Those differ while a change waits, is blocked
// or has failed.
func (b *memberBackends) listFor(stored *corev1.Service) []endpoints.Backend {
	if b.desired == nil {
		return b.list
	}
	storedNames := storedPortNames(b.desired, stored)
	if len(storedNames) == 0 {
		return b.list
	}
	list := slices.Clone(b.list)
	for i, backend := range b.list {
		list[i].Ports = maps.Clone(backend.Ports)
		for name, number := range backend.Ports {
			if storedName, isRenamed := storedNames[name]; isRenamed {
				delete(list[i].Ports, name)
				list[i].Ports[storedName] = number
			}
		}
	}
	return list
}

// storedPortNames maps the name of each desired port that is stored under another one to that.
// Such a port is known by its number and protocol.
func storedPortNames(desired, stored *corev1.Service) map[string]string {
	desiredNames, storedNames := portNames(desired), portNames(stored)
	unmatched := map[shape.PortID]string{}
	for _, port := range stored.Spec.Ports {
		if !desiredNames.Has(port.Name) {
			unmatched[shape.IDOf(&port)] = port.Name
		}
	}
	renamed := map[string]string{}
	for _, port := range desired.Spec.Ports {
		if name, found := unmatched[shape.IDOf(&port)]; found && !storedNames.Has(port.Name) {
			renamed[port.Name] = name
		}
	}
	return renamed
}
