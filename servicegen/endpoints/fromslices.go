package endpoints

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
)

// FromSlices returns the backends that a Service has now, read as kube-proxy reads
// them: from every manager's slices of the Service's families, with the ports whose
// name and protocol are the Service's. Other slices are ignored. So is one with the headless
// label behind a cluster IP, and those of a mirror, which would otherwise be published twice.
func FromSlices(svc *corev1.Service, live []*discoveryv1.EndpointSlice) ([]Backend, error) {
	if svc == nil {
		return nil, rules.AsError(field.ErrorList{field.Required(field.NewPath("service"), "")})
	}
	if shape.IsExternalName(&svc.Spec) {
		return nil, nil // Any slices are from before it became one.
	}
	families := familiesOf(svc)
	live = slices.DeleteFunc(slices.Clone(live), func(slice *discoveryv1.EndpointSlice) bool {
		return !shape.IsSliceOf(slice, svc) ||
			sourcemark.IsMirror(slice) ||
			metav1.HasLabel(slice.ObjectMeta, corev1.IsHeadlessService) && !shape.IsHeadless(&svc.Spec) ||
			!slices.Contains(families, corev1.IPFamily(slice.AddressType))
	})
	total := 0
	for _, slice := range live {
		total += len(slice.Endpoints)
	}
	if err := rules.AsError(checkSize("endpoints", total, total*len(svc.Spec.Ports))); err != nil {
		return nil, err
	}

	ports := newPortTable(svc).byName
	var backends []Backend
	for _, slice := range live {
		numbers := portNumbers(slice, ports)
		for _, listed := range slice.Endpoints {
			if len(listed.Addresses) == 0 {
				continue
			}
			backends = append(backends, Backend{
				Address:   listed.Addresses[0],
				Ports:     maps.Clone(numbers),
				State:     readState(listed.Conditions, svc.Spec.PublishNotReadyAddresses),
				Hostname:  ptr.Deref(listed.Hostname, ""),
				NodeName:  ptr.Deref(listed.NodeName, ""),
				Zone:      ptr.Deref(listed.Zone, ""),
				TargetRef: listed.TargetRef.DeepCopy(),
			})
		}
	}
	return backends, nil
}

// portNumbers returns a slice's usable ports, given the Service's by name.
func portNumbers(slice *discoveryv1.EndpointSlice, ports map[string]*corev1.ServicePort) map[string]int32 {
	numbers := map[string]int32{}
	for _, port := range slice.Ports {
		name, number := ptr.Deref(port.Name, ""), ptr.Deref(port.Port, 0)
		matches := ports[name] != nil && shape.Protocol(ports[name].Protocol) == ptr.Deref(port.Protocol, corev1.ProtocolTCP)
		if matches && len(validation.IsValidPortNum(int(number))) == 0 {
			numbers[name] = number
		}
	}
	return numbers
}

// readState undoes [BackendState.conditions]. An absent ready or serving means true.
func readState(conditions discoveryv1.EndpointConditions, publishNotReady bool) BackendState {
	ready := ptr.Deref(conditions.Ready, true)
	serving := ptr.Deref(conditions.Serving, true)
	terminating := ptr.Deref(conditions.Terminating, false)
	switch {
	case ready && !publishNotReady:
		return Ready
	case !ready && !terminating:
		return NotReady
	}
	return stateOf(serving, terminating)
}
