package servicegen

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

func buildSelector(w *Workload, t *Template, root *field.Path) (map[string]string, field.ErrorList) {
	isGiven := len(t.Spec.Selector)+len(t.ExtraSelector) > 0
	switch {
	case t.NoSelector && isGiven:
		return nil, field.ErrorList{
			field.Forbidden(rules.PathOf(root, rules.Selector), "may not be set along with NoSelector"),
		}
	case t.NoSelector, shape.IsExternalName(&t.Spec) && !isGiven:
		return nil, nil
	}

	// A selector's faults are reported where it was written: in the template or the workload.
	writtenAt := root
	selector := maps.Clone(t.Spec.Selector)
	if len(selector) == 0 {
		derived, errs := deriveSelector(w.Selector)
		if t.Namespace != "" && w.Namespace != "" && t.Namespace != w.Namespace {
			const problem = "cannot select the workload's pods from another namespace"
			errs = append(errs, field.Forbidden(rules.PathOf(root, rules.Selector), problem))
		}
		if len(errs) > 0 {
			return nil, errs
		}
		selector = derived
		writtenAt = nil
	}

	var errs field.ErrorList
	for key, want := range selector {
		if value, found := w.PodLabels[key]; len(w.PodLabels) > 0 && (!found || value != want) {
			path := rules.PathOf(writtenAt, rules.KeyOf(rules.Selector, key))
			errs = append(errs, field.Invalid(path, want, "does not match the labels of the pod template"))
		}
	}
	for key, extra := range t.ExtraSelector {
		if value, found := selector[key]; found && value != extra {
			path := rules.PathOf(root, rules.KeyOf(rules.Selector, key))
			errs = append(errs, field.Invalid(path, extra, "contradicts the selector that it extends"))
		}
		selector[key] = extra
	}
	return selector, rules.InOrder(errs)
}

// deriveSelector returns the labels that select just what the workload's selector
// does. A Service cannot express anything but equality.
func deriveSelector(from *metav1.LabelSelector) (map[string]string, field.ErrorList) {
	if from == nil || len(from.MatchLabels)+len(from.MatchExpressions) == 0 {
		const problem = "the workload has no selector or pod labels to derive the Service's from"
		return nil, field.ErrorList{field.Required(field.NewPath("spec", "selector"), problem)}
	}
	selector := maps.Clone(from.MatchLabels)
	for _, e := range from.MatchExpressions {
		if _, isFixed := selector[e.Key]; !isFixed && e.Operator == metav1.LabelSelectorOpIn && len(e.Values) == 1 {
			selector = keys.Put(selector, e.Key, e.Values[0])
		}
	}
	var errs field.ErrorList
	for i, e := range from.MatchExpressions {
		if value, isFixed := selector[e.Key]; !isFixed || !holdsFor(e, value) {
			const problem = "a Service's selector cannot express this: give the Service a selector of its own"
			path := field.NewPath("spec", "selector", "matchExpressions").Index(i)
			errs = append(errs, field.Invalid(path, e.Key+" "+string(e.Operator), problem))
		}
	}
	return selector, errs
}

func holdsFor(e metav1.LabelSelectorRequirement, value string) bool {
	switch e.Operator {
	case metav1.LabelSelectorOpIn:
		return slices.Contains(e.Values, value)
	case metav1.LabelSelectorOpNotIn:
		return !slices.Contains(e.Values, value)
	}
	return e.Operator == metav1.LabelSelectorOpExists
}
