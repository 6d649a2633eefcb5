package endpoints

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// hinting is which hints a Service's trafficDistribution asks for.
type hinting struct{ zones, nodes bool }

func hintingOf(svc *corev1.Service) hinting {
	// The older annotation overrules the field. Its hints take the size of every zone to work out.
	mode, isSet := svc.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if !isSet {
		mode = svc.Annotations[corev1.AnnotationTopologyMode]
	}
	if mode == "Auto" || mode == "auto" {
		return hinting{}
	}
	switch ptr.Deref(svc.Spec.TrafficDistribution, "") {
	case corev1.ServiceTrafficDistributionPreferClose, corev1.ServiceTrafficDistributionPreferSameZone:
		return hinting{zones: true}
	case corev1.ServiceTrafficDistributionPreferSameNode:
		return hinting{zones: true, nodes: true}
	}
	return hinting{}
}

// of returns the hints that Kubernetes would give an endpoint: its own zone and node, if it is ready.
func (h hinting) of(e *discoveryv1.Endpoint) *discoveryv1.EndpointHints {
	var hints discoveryv1.EndpointHints
	// The server takes any text as a zone, but refuses the whole slice for a bad one in a hint.
	if h.zones && e.Zone != nil && len(validation.IsValidLabelValue(*e.Zone)) == 0 {
		hints.ForZones = []discoveryv1.ForZone{{Name: *e.Zone}}
	}
	if h.nodes && e.NodeName != nil {
		hints.ForNodes = []discoveryv1.ForNode{{Name: *e.NodeName}}
	}
	if !ptr.Deref(e.Conditions.Ready, true) || hints.ForZones == nil && hints.ForNodes == nil {
		return nil
	}
	return &hints
}

// othersHints returns a listed endpoint's hints if someone else set them. Ours are only in a
// slice that we give hints to, and name nothing but the endpoint's own zone and node.
func othersHints(listed *discoveryv1.Endpoint, weGiveHints bool) *discoveryv1.EndpointHints {
	if !weGiveHints || listed.Hints == nil {
		return listed.Hints
	}
	otherZone := func(zone discoveryv1.ForZone) bool { return zone.Name != ptr.Deref(listed.Zone, "") }
	otherNode := func(node discoveryv1.ForNode) bool { return node.Name != ptr.Deref(listed.NodeName, "") }
	if slices.ContainsFunc(listed.Hints.ForZones, otherZone) || slices.ContainsFunc(listed.Hints.ForNodes, otherNode) {
		return listed.Hints
	}
	return nil
}

// hintWarning says if a ready backend has no hint, since proxies then ignore all of the Service's.
func (w *wanted) hintWarning() string {
	lacksHints := func(e *endpoint) bool {
		listed := w.render(e)
		return *listed.Conditions.Ready && listed.Hints == nil
	}
	if !w.hinting.zones || !slices.ContainsFunc(w.endpoints, lacksHints) {
		return ""
	}
	return "the Service's trafficDistribution has no effect while a ready backend has no valid Zone"
}

func sameHints(a, b *discoveryv1.EndpointHints) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.ForZones, b.ForZones) && slices.Equal(a.ForNodes, b.ForNodes)
}
