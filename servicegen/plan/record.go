package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// Record says where to note which labels, annotations, owner references and optional
// fields we set, so that they can be removed when desired drops them. The zero Record
// is the annotation "svckit/managed".
//
// To take over from code that kept no such note, use [Record.SeededFromManager] or
// [Record.SeededWith].
//
// A record lists names and never values. One that is missing or unreadable lists nothing, and one of a
// newer format is left as it is.
//
// The owner references that desired lists are no sign of another owner. One that live has already is
// noted with the next write that has another reason, and until then dropping it from desired leaves it
// in place. A record does not say whose it is. So with no claim, desired cannot replace a controller
// reference by another in one pass, which looks just like a second owner, and it can remove a recorded
// one whoever recorded it. Give each owner a claim if two could want one name.
type Record struct {
	key string
	off bool
	// seed is never edited. It is a pointer so that a Record stays comparable.
	seed *seed
}

// RecordAt keeps the record in the given annotation. It does not move a record that
// is kept in another.
//
// To keep what an earlier record lists, copy its annotation to the new key first. Desired cannot set an
// annotation with that key.
func RecordAt(key string) Record { return Record{key: key} }

// NoRecord keeps none, so that what desired stops setting is left alone.
//
// Under [Merge], or with no owner, nothing else of svckit's is stored either. In a rollout, the old
// pods' ports are then inferred from the Service, which shows only those that have a name. Under
// Merge, a slice may also keep its headless label when the Service comes back from ExternalName.
func NoRecord() Record { return Record{off: true} }

// annotation returns the key of the record, or "" if it is off.
func (r Record) annotation() string {
	if r.key == "" && !r.off {
		return defaultRecordKey
	}
	return r.key
}

func (r Record) validate() field.ErrorList {
	var errs field.ErrorList
	if r.key != "" {
		errs = validateRecordKey(r.key)
	}
	if r.seed == nil {
		return errs
	}
	if r.off {
		errs = append(errs, field.Forbidden(field.NewPath("Record"), "NoRecord has no record to seed"))
	}
	return append(errs, r.seed.validate()...)
}

func validateRecordKey(key string) field.ErrorList {
	problems := validation.IsQualifiedName(key)
	if policy.IsBookkeeping(key) && !strings.HasPrefix(key, defaultRecordKey) {
		problems = append(problems, "is reserved for svckit")
	}
	return rules.ChildInvalid(nil, "Record", key, problems)
}

// readRecord returns what our record on svc lists, or its seed if it has none yet. An
// unreadable record lists nothing.
func (m *merger) readRecord(svc *corev1.Service) record {
	if m.usesSeedOn(svc) {
		return m.seedRecord(svc)
	}
	listed, _ := parseRecord(svc.Annotations[m.recordKey])
	return listed
}

func (m *merger) usesSeedOn(svc *corev1.Service) bool {
	return m.Record.seed != nil && svc.Annotations[m.recordKey] == ""
}

// storedRecord returns what our record on svc lists. It reports false unless that is
// stored just as writeRecord would store it.
func (m *merger) storedRecord(svc *corev1.Service) (record, bool) {
	stored, present := svc.Annotations[m.recordKey]
	listed, readable := parseRecord(stored)
	if m.needsAnnotation(listed) {
		return listed, readable
	}
	return listed, !present
}

// needsAnnotation reports whether a record is stored at all. An empty one is stored
// only to show that the seed has been used, or that the Service is ours.
func (m *merger) needsAnnotation(listed record) bool {
	return !listed.isEmpty() || m.Record.seed != nil || m.alwaysRecords
}

// writeRecord edits body to carry the record that follows from merging desired over live.
func (m *merger) writeRecord(body, desired, live *corev1.Service) {
	if m.recordKey == "" || policy.FormatVersion(live.Annotations[m.recordKey]) > recordVersion {
		return
	}
	if listed := m.nextRecord(desired, live); m.needsAnnotation(listed) {
		body.Annotations = keys.Put(body.Annotations, m.recordKey, listed.String())
	} else {
		delete(body.Annotations, m.recordKey)
	}
	body.Annotations = keys.NilIfEmpty(body.Annotations)
}

// nextRecord lists what a merge of desired sets. It also keeps what was listed before
// and is out of scope, since a merge with another scope may have set that.
func (m *merger) nextRecord(desired, live *corev1.Service) record {
	before := m.readRecord(live)
	return record{
		annotations: m.nextKeys(FieldAnnotations, desired.Annotations, before.annotations),
		labels:      m.nextKeys(FieldLabels, desired.Labels, before.labels),
		references:  m.nextReferences(desired.OwnerReferences, live.OwnerReferences, before.references),
		spec:        m.nextSpecFields(&desired.Spec, before.spec),
	}
}

func (m *merger) nextKeys(f Field, desired map[string]string, before nameList) nameList {
	names := before.where(func(key string) bool { return !m.Scope.manages(f, key) })
	for key := range desired {
		if m.managesKey(f, key) {
			names = append(names, key)
		}
	}
	return listOf(names)
}

func (m *merger) nextReferences(desired, live []metav1.OwnerReference, before nameList) nameList {
	if !m.Scope.manages(FieldOwnerReferences, "") {
		return before
	}
	var names []string
	for _, ref := range desired {
		// On a shared Service, one that was there before us may be another sharer's claim.
		mayBeAClaim := m.shared && indexOfReference(live, ref) >= 0 && !before.has(referenceName(ref))
		if !mayBeAClaim {
			names = append(names, referenceName(ref))
		}
	}
	return listOf(names)
}

func (m *merger) nextSpecFields(want *corev1.ServiceSpec, before nameList) nameList {
	names := before.where(func(name string) bool { return !m.Scope.manages(rules.SpecFieldNamed(name), "") })
	for f := range rules.SpecFields {
		if m.setsField(f, want) && needsUndoing(f, want) {
			names = append(names, f.Name())
		}
	}
	return listOf(names)
}

// needsUndoing reports whether a field that s sets has to be reset if s drops it.
func needsUndoing(f *rules.SpecField, s *corev1.ServiceSpec) bool {
	return f.Class == rules.Optional && !f.IsDefault(s)
}

// onlyListsMoreReferences reports whether all that a write would do is to list
// references that live has already. Records that earlier releases wrote list none,
// and an upgrade must cause no write, so that waits for the next one.
func (m *merger) onlyListsMoreReferences(merged Merged, live *corev1.Service) bool {
	if len(merged.Changes) != 1 || merged.Changes[0].Field != FieldKey(FieldAnnotations, m.recordKey) {
		return false
	}
	before, wellStored := m.storedRecord(live)
	after, _ := parseRecord(merged.Service.Annotations[m.recordKey])
	gained, lost := after.without(before), before.without(after)
	return wellStored && lost.isEmpty() && gained == record{references: gained.references}
}

// previouslyManaged returns what we set on live, less what another sharer set as well.
func (m *merger) previouslyManaged(live *corev1.Service) record {
	ours := m.readRecord(live)
	if !m.shared {
		return ours
	}
	for key, stored := range live.Annotations {
		if key != m.recordKey && m.isBookkeeping(key) {
			theirs, _ := parseRecord(stored)
			ours = ours.without(theirs)
		}
	}
	return ours
}

// recordedReferences returns the UIDs of the references that an earlier desired listed.
func (m *merger) recordedReferences(live *corev1.Service) []types.UID {
	listed, _ := parseRecord(live.Annotations[m.recordKey])
	return listed.references.uids()
}

// takesBack returns a test of whether a change from live to body touches only what we set and
// no other sharer did: a label or annotation, or an optional field that is reset.
func (m *merger) takesBack(live, body *corev1.Service) func(Change) bool {
	ours := m.previouslyManaged(live)
	labels, annotations := sets.New(slices.Collect(ours.labels.all)...), sets.New(slices.Collect(ours.annotations.all)...)
	return func(change Change) bool {
		switch whole, key, _ := rules.SplitKey(change.Field); whole {
		case FieldLabels:
			return labels.Has(key)
		case FieldAnnotations:
			return annotations.Has(key)
		}
		f, s := rules.Lookup(change.Field), &body.Spec
		if f == nil {
			return false
		}
		// A field that stops applying follows from another change, which is judged itself.
		isReset := !f.IsSet(s) || f.IsDefault(s)
		return !f.Applies(s) || isReset && ours.spec.has(f.Name())
	}
}
