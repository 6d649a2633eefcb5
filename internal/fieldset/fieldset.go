// Package fieldset reads and writes the set of fields in one entry of managedFields.
package fieldset

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Of returns an entry's fields, or none for an entry that no server would store.
func Of(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil || set.FromJSON(bytes.NewReader(entry.FieldsV1.Raw)) != nil {
		return &fieldpath.Set{}
	}
	return set
}

// Encode returns a set as an entry holds it.
func Encode(set *fieldpath.Set) *metav1.FieldsV1 {
	encoded, _ := set.ToJSON() // What was decoded always encodes.
	return &metav1.FieldsV1{Raw: encoded}
}
