package policy

import (
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

// The managers of the EndpointSlices that Kubernetes itself writes, whose names no caller may use.
const (
	SliceController     = "endpointslice-controller.k8s.io"
	MirroringController = "endpointslicemirroring-controller.k8s.io"
)

// ValidateManager checks the name under which a caller manages EndpointSlices.
func ValidateManager(manager string, path *field.Path) field.ErrorList {
	switch manager {
	case "":
		return field.ErrorList{field.Required(path, "a name for your controller, such as my-operator.example.com")}
	case SliceController, MirroringController:
		return field.ErrorList{field.Invalid(path, manager, "is a controller of Kubernetes, which would delete the slices")}
	}
	return rules.Invalid(path, manager, validation.IsValidLabelValue(manager))
}

// AllowRequired is the detail of the error for backends that come with no Allow.
const AllowRequired = "say which addresses may be published: pass the Contains method of their network, " +
	"or endpoints.AnyAddress"
