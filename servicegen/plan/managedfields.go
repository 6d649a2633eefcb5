package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/svckit/svckit/internal/fieldset"
)

// ownedOnlyBy returns the keys and spec fields that the managers own and no other does.
func ownedOnlyBy(managers []string, svc *corev1.Service) sets.Set[Field] {
	theirs, others := sets.New[Field](), sets.New[Field]()
	for _, entry := range svc.ManagedFields {
		if slices.Contains(managers, entry.Manager) && entry.Subresource == "" {
			theirs.Insert(fieldsIn(fieldset.Of(entry))...)
		} else {
			others.Insert(fieldsIn(fieldset.Of(entry))...)
		}
	}
	return theirs.Difference(others)
}

// fieldsIn returns the labels, annotations and spec fields that the set has any part of.
func fieldsIn(set *fieldpath.Set) []Field {
	var fields []Field
	set.Iterate(func(path fieldpath.Path) {
		nameAt := func(depth int) string {
			if depth >= len(path) {
				return ""
			}
			return ptr.Deref(path[depth].FieldName, "")
		}
		switch whole := Field(nameAt(0) + "." + nameAt(1)); {
		case nameAt(0) == "spec" && nameAt(1) != "":
			fields = append(fields, whole)
		case (whole == FieldLabels || whole == FieldAnnotations) && nameAt(2) != "":
			fields = append(fields, FieldKey(whole, nameAt(2)))
		}
	})
	return fields
}

// handToApply edits svc so that what the manager wrote by updates counts as applied by
// it. The server keeps the two apart even under one name, and an apply removes only
// what was applied. It reports whether the manager had written any update.
func handToApply(svc *corev1.Service, manager string) bool {
	isTheirs := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Subresource == ""
	}
	i := slices.IndexFunc(svc.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return isTheirs(entry) && entry.Operation == metav1.ManagedFieldsOperationUpdate
	})
	if i < 0 {
		return false
	}

	all := &fieldpath.Set{}
	for _, entry := range svc.ManagedFields {
		if isTheirs(entry) {
			all = all.Union(fieldset.Of(entry))
		}
	}
	applied := svc.ManagedFields[i]
	applied.Operation = metav1.ManagedFieldsOperationApply
	applied.FieldsV1 = fieldset.Encode(all)
	svc.ManagedFields = append(slices.DeleteFunc(svc.ManagedFields, isTheirs), applied)
	return true
}
