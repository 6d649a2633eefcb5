package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// seed says what counts as ours on a Service that has no record yet.
type seed struct {
	managers []string
	fields   []Field
}

// SeededFromManager returns a Record that starts from what the named field manager
// owns in metadata.managedFields, by server-side apply or by updates. The labels,
// annotations and optional fields that your earlier code set are then ours to remove.
// What another manager owns as well is left alone, as are owner references. A name that many
// programs have by default, such as "manager", is an error.
//
// A seed is used once, on a Service that has no record yet.
// From then on the Service keeps a record even if it lists nothing.
func (r Record) SeededFromManager(name string) Record {
	return r.seededWith(seed{managers: []string{name}})
}

// SeededWith is [Record.SeededFromManager] for a list of what your earlier code may
// have set: keys, as [FieldKey] names them, and optional spec fields.
func (r Record) SeededWith(fields ...Field) Record {
	return r.seededWith(seed{fields: slices.Clone(fields)})
}

func (r Record) seededWith(more seed) Record {
	if r.seed != nil {
		more.managers = slices.Concat(r.seed.managers, more.managers)
		more.fields = slices.Concat(r.seed.fields, more.fields)
	}
	r.seed = &more
	return r
}

func (s *seed) validate() field.ErrorList {
	errs := rules.ValidateFields(s.fields, "Record")
	if slices.Contains(s.managers, "") {
		errs = append(errs, field.Required(field.NewPath("Record"), "the field manager to seed from needs a name"))
	}
	for _, name := range s.managers {
		if policy.IsSharedFieldManager(name) {
			const problem = "other programs write under this name too, and would lose what they set: " +
				"list your own keys with SeededWith"
			errs = append(errs, field.Invalid(field.NewPath("Record"), name, problem))
		}
	}
	return errs
}

// seedRecord lists those of live's labels, annotations and optional fields that the seed covers.
func (m *merger) seedRecord(live *corev1.Service) record {
	owned := ownedOnlyBy(m.Record.seed.managers, live)
	isSeeded := func(f Field) bool {
		whole, key, _ := rules.SplitKey(f)
		return owned.Has(f) || covers(m.Record.seed.fields, whole, key)
	}
	seededKeys := func(f Field, entries map[string]string) nameList {
		var names []string
		for key := range entries {
			if !m.reserves(f, key) && isSeeded(FieldKey(f, key)) {
				names = append(names, key)
			}
		}
		return listOf(names)
	}
	var specFields []string
	for f := range rules.SpecFields {
		// A manager that creates a Service comes to own its defaults too.
		if f.IsSet(&live.Spec) && needsUndoing(f, &live.Spec) && isSeeded(f.Field) {
			specFields = append(specFields, f.Name())
		}
	}
	return record{
		annotations: seededKeys(FieldAnnotations, live.Annotations),
		labels:      seededKeys(FieldLabels, live.Labels),
		spec:        listOf(specFields),
	}
}
