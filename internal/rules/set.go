package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits that turn a runaway input into a quick error. docs/generating.md gives
// the reasons for the numbers.
const (
	MaxServices = 10_000
	MaxPorts    = 20_000
)

// Clashes returns the names that two Services share and the values that two pin.
// pathOf locates the Service with the given index.
func Clashes(services []*corev1.Service, pathOf func(int) *field.Path) field.ErrorList {
	if len(services) < 2 {
		return nil
	}
	var errs field.ErrorList
	named := make(map[types.NamespacedName]bool, len(services))
	pinnedBy := map[Allocation]*corev1.Service{}
	for i, svc := range services {
		if svc.Name != "" && named[Key(svc)] {
			errs = append(errs, field.Duplicate(pathOf(i).Child("metadata", "name"), svc.Name))
			continue
		}
		named[Key(svc)] = true
		for _, pin := range Allocations(&svc.Spec) {
			if first := pinnedBy[pin]; first != nil {
				errs = append(errs, pinnedTwice(pathOf(i), &svc.Spec, pin, first))
			}
			pinnedBy[pin] = svc
		}
	}
	return errs
}

func pinnedTwice(root *field.Path, s *Spec, pin Allocation, first *corev1.Service) *field.Error {
	detail := fmt.Sprintf("is also pinned by %s", Printable(Key(first).String()))
	if pin.IP.IsValid() {
		return field.Invalid(PathOf(root, ClusterIP), pin.IP.String(), detail)
	}
	for i := range s.Ports {
		if s.Ports[i].NodePort == pin.NodePort {
			return field.Invalid(PathOf(root, Ports).Index(i).Child("nodePort"), pin.NodePort, detail)
		}
	}
	return field.Invalid(PathOf(root, HealthCheckNodePort), pin.NodePort, detail)
}
