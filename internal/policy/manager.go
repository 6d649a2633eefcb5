package policy

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

// The managers of the EndpointSlices that Kubernetes itself writes, whose names no caller may use.
const (
	SliceController     = "endpointslice-controller.k8s.io"
	MirroringController = "endpointslicemirroring-controller.k8s.io"
)

// BridgeManager manages the slices that serve a port while its name changes.
const BridgeManager = "bridge.svckit"

// ValidateManager checks the name under which a caller manages EndpointSlices.
func ValidateManager(manager string, path *field.Path) field.ErrorList {
	switch manager {
	case "":
		return field.ErrorList{field.Required(path, "a name for your controller, such as my-operator.example.com")}
	case BridgeManager:
		return field.ErrorList{field.Invalid(path, manager, "is reserved for svckit")}
	case SliceController, MirroringController:
		return field.ErrorList{field.Invalid(path, manager, "is a controller of Kubernetes, which would delete the slices")}
	}
	return rules.Invalid(path, manager, validation.IsValidLabelValue(manager))
}

// AllowRequired is the detail of the error for backends that come with no Allow.
const AllowRequired = "say which addresses may be published: pass the Contains method of their network, " +
	"or endpoints.AnyAddress"

// IsSharedFieldManager reports whether many programs write under the name by default. The server
// takes a field manager from the user agent, which has the name of a binary or of a library.
func IsSharedFieldManager(name string) bool {
	switch name {
	case "manager", "main", "app", "controller", "controller-manager", "operator", "server", "unknown",
		"before-first-apply", "kubectl", "Go-http-client", "OpenAPI-Generator", "fabric8-kubernetes-client",
		"node-fetch", "okhttp":
		return true
	}
	return false
}

// ValidateStored refuses a Service that slices could not refer to. It lets nil pass, and one
// from controller-runtime's fake client, which has a resourceVersion and no UID.
func ValidateStored(svc *corev1.Service) field.ErrorList {
	if svc == nil || svc.UID != "" || svc.ResourceVersion != "" {
		return nil
	}
	return field.ErrorList{field.Required(field.NewPath("metadata", "uid"), "pass the Service as the server stored it")}
}
