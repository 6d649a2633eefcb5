package shape

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// IsSliceOf reports whether proxies take a slice, which may be nil, for one of the
// Service's. Its name, owner and manager mean nothing to them.
func IsSliceOf(slice *discoveryv1.EndpointSlice, svc *corev1.Service) bool {
	return slice != nil && slice.Namespace == svc.Namespace && slice.Labels[discoveryv1.LabelServiceName] == svc.Name
}

// SliceSelector selects the slices of the Service with that name, whoever manages them.
func SliceSelector(service string) labels.Selector {
	return labels.ValidatedSetSelector{discoveryv1.LabelServiceName: service}
}
