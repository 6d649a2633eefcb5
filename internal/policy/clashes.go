package policy

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// Clashes returns the names that two Services share and the values that two pin, up to
// one more than an error keeps. pathOf is called once for each, with the index of the later
// Service. It skips a nil Service, and the pins of one with too many ports: those are refused
// elsewhere.
func Clashes(services []*corev1.Service, pathOf func(int) *field.Path) field.ErrorList {
	if len(services) < 2 {
		return nil
	}
	var errs field.ErrorList
	named := make(sets.Set[types.NamespacedName], len(services))
	pinnedBy := map[shape.Allocation]*corev1.Service{}
	for i, svc := range services {
		switch {
		case len(errs) > rules.MaxErrors:
			return errs
		case svc == nil:
			continue
		case svc.Name != "" && named.Has(shape.Key(svc)):
			errs = append(errs, field.Duplicate(pathOf(i).Child("metadata", "name"), svc.Name))
			continue
		}
		named.Insert(shape.Key(svc))
		if len(svc.Spec.Ports) > MaxPorts {
			continue
		}
		for _, pin := range shape.Allocations(&svc.Spec) {
			if first := pinnedBy[pin]; first != nil && len(errs) <= rules.MaxErrors {
				errs = append(errs, pinnedTwice(pathOf(i), &svc.Spec, pin, first))
			}
			pinnedBy[pin] = svc
		}
	}
	return errs
}

func pinnedTwice(root *field.Path, s *corev1.ServiceSpec, pin shape.Allocation, first *corev1.Service) *field.Error {
	detail := fmt.Sprintf("is also pinned by %s", text.Printable(shape.Key(first).String()))
	if pin.IP.IsValid() {
		return field.Invalid(rules.PathOf(root, rules.ClusterIP), pin.IP.String(), detail)
	}
	for i := range s.Ports {
		if s.Ports[i].NodePort == pin.NodePort {
			return field.Invalid(rules.PathOf(root, rules.Ports).Index(i).Child("nodePort"), pin.NodePort, detail)
		}
	}
	return field.Invalid(rules.PathOf(root, rules.HealthCheckNodePort), pin.NodePort, detail)
}
