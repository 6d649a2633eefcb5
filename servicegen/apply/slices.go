package apply

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
)

func managerOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Labels[discoveryv1.LabelManagedBy]
}

func sliceKey(slice *discoveryv1.EndpointSlice) types.NamespacedName {
	return types.NamespacedName{Namespace: slice.Namespace, Name: slice.Name}
}

func managedBy(manager string, all []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool {
		return managerOf(slice) != manager
	})
}

func portNames(svc *corev1.Service) sets.Set[string] {
	names := make(sets.Set[string], len(svc.Spec.Ports))
	for i := range svc.Spec.Ports {
		names.Insert(svc.Spec.Ports[i].Name)
	}
	return names
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(
		slice.Endpoints,
		func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) },
	)
}

// servedNames returns the names of the ports for which a slice has a ready endpoint.
func servedNames(all []*discoveryv1.EndpointSlice) sets.Set[string] {
	served := sets.New[string]()
	for _, slice := range all {
		if hasReadyEndpoint(slice) {
			for _, port := range slice.Ports {
				served.Insert(ptr.Deref(port.Name, ""))
			}
		}
	}
	return served
}

// needsBridge reports whether Kubernetes' slices have yet to follow a rename: one of them has a name
// that the Service has lost, or none has a name that the bridge serves in their place.
func needsBridge(svc *corev1.Service, own, bridge []*discoveryv1.EndpointSlice) bool {
	wanted, served := portNames(svc), servedNames(managedBy(policy.SliceController, own))
	if len(bridge) == 0 || len(served) == 0 {
		return false
	}
	return !wanted.IsSuperset(served) || !served.IsSuperset(servedNames(bridge).Intersection(wanted))
}

// bridgeSlices returns a copy of each slice that serves a renamed port, with that port under both
// names. The old one is for a proxy that sees the slices change before it sees the Service do so.
func bridgeSlices(
	svc *corev1.Service, own []*discoveryv1.EndpointSlice, newNames map[string]string,
) []*discoveryv1.EndpointSlice {
	var copies []*discoveryv1.EndpointSlice
	for _, slice := range own {
		var ports []discoveryv1.EndpointPort
		for _, port := range slice.Ports {
			if name, isRenamed := newNames[ptr.Deref(port.Name, "")]; isRenamed {
				renamed := *port.DeepCopy()
				renamed.Name = &name
				ports = append(ports, *port.DeepCopy(), renamed)
			}
		}
		if len(ports) == 0 || len(slice.Endpoints) == 0 {
			continue
		}
		labels := maps.Clone(slice.Labels)
		labels[discoveryv1.LabelManagedBy] = policy.BridgeManager
		copies = append(copies, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: svc.Namespace,
				Name:      fmt.Sprintf("%s-%s-%d", svc.Name, names.Hash(10, svc.Name, policy.BridgeManager), len(copies)),
				Labels:    labels,
				// It goes with the Service, if that is deleted before a crash is mended.
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: svc.Name, UID: svc.UID}},
			},
			AddressType: slice.AddressType,
			Endpoints:   slice.DeepCopy().Endpoints,
			Ports:       ports,
		})
	}
	return copies
}
