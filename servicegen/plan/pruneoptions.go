package plan

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/ownership"
)

func pruneNamespaces(desired []*corev1.Service, opts Options) []string {
	var namespaces []string
	switch owner := opts.Owner; {
	case len(opts.PruneNamespaces) > 0:
		namespaces = slices.Clone(opts.PruneNamespaces)
	case owner.Cluster != "":
		return []string{metav1.NamespaceAll}
	case owner.Name != "":
		return []string{owner.Namespace}
	default:
		for _, svc := range desired {
			if svc != nil && svc.Namespace != "" {
				namespaces = append(namespaces, svc.Namespace)
			}
		}
	}
	if slices.Contains(namespaces, metav1.NamespaceAll) {
		return []string{metav1.NamespaceAll}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// searches reports whether a prune or a teardown would look in the namespace.
func (p *planner) searches(namespace string) bool {
	_, listed := slices.BinarySearch(p.namespaces, namespace)
	return listed || len(p.namespaces) == 1 && p.namespaces[0] == metav1.NamespaceAll
}

func (p *planner) prunesIn(namespace string) bool { return p.Prune && p.searches(namespace) }

func missingNamespace(namespace string) *field.Error {
	return field.Required(
		pruneNamespacesPath,
		fmt.Sprintf("must include %s, which has a desired Service", text.Printable(namespace)),
	)
}

// validateSoleController refuses to prune where two controllers would delete each other's
// Services. A custom resource has one controller, but any may give a workload a Service.
func (p *planner) validateSoleController() field.ErrorList {
	if !isBuiltInWorkload(p.Owner.GVK.GroupKind()) {
		return nil
	}
	const cause = "other controllers may give this workload Services too, "
	ownsUnnamed := slices.Contains(p.Ownership.FormerNames, "")
	switch marker := p.Ownership.Marker; {
	case reflect.DeepEqual(marker, ownership.Marker{}) && p.Ownership.Name == "" && !ownsUnnamed:
		return field.ErrorList{
			field.Required(field.NewPath("Ownership", "Name"), cause+"so pruning needs your controller's name"),
		}
	case reflect.DeepEqual(marker, ownership.NoMarker()) && p.Spare == nil: // With Spare, the caller tells.
		return field.ErrorList{
			field.Required(field.NewPath("Ownership", "Marker"), cause+"so pruning needs a marker, or Spare"),
		}
	}
	return nil
}

func isBuiltInWorkload(kind schema.GroupKind) bool {
	switch kind.Group {
	case "apps", "batch", "extensions":
		return true
	case "":
		return kind.Kind == "Pod" || kind.Kind == "ReplicationController"
	}
	return false
}

// validatePruning refuses the options under which a Service would never be pruned.
func (p *planner) validatePruning() field.ErrorList {
	if !p.Prune {
		return nil
	}
	if !p.hasClaim {
		return field.ErrorList{field.Forbidden(prunePath, "needs a claim: an owner with a reference or a marker, or labels")}
	}
	if len(p.namespaces) == 0 {
		return field.ErrorList{
			field.Required(pruneNamespacesPath, "neither an owner nor a desired Service says where to prune"),
		}
	}
	errs := p.validateSoleController()
	reported := sets.New[string]()
	for _, member := range p.set {
		svc := member.Service
		if svc == nil || member.Err != nil {
			continue
		}
		if svc.Namespace != "" && !p.prunesIn(svc.Namespace) && !reported.Has(svc.Namespace) {
			reported.Insert(svc.Namespace)
			errs = append(errs, missingNamespace(svc.Namespace))
		}
		if ref := metav1.GetControllerOfNoCopy(svc); ref != nil && !p.isOwners(*ref) {
			problem := fmt.Sprintf("the controller of %s must be the Owner", printable(shape.Key(svc)))
			errs = append(errs, field.Forbidden(prunePath, problem))
		}
	}
	return errs
}
