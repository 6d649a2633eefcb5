package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// overlay returns live with desired laid over it. The numbers are those of the
// rules in the comment on Merge.
func (m *merger) overlay(desired, live *corev1.Service) *corev1.Service {
	body := live.DeepCopy() // 5. Finalizers and status are live's.
	s, want := &body.Spec, &desired.Spec
	ours := m.previouslyManaged(live)

	// 1 and 3. The fields that follow desired.
	m.overlaySpec(s, want, ours.spec)
	m.keepRolloutsKey(body, live)
	body.Labels = m.overlayKeys(FieldLabels, desired.Labels, body.Labels, ours.labels)
	body.Annotations = m.overlayKeys(FieldAnnotations, desired.Annotations, body.Annotations, ours.annotations)
	body.OwnerReferences = m.overlayReferences(desired.OwnerReferences, body.OwnerReferences, ours.references)

	// 2. Allocations.
	m.keepAddresses(s, want, &live.Spec)
	m.keepPortValues(s, &live.Spec)
	m.keepHealthCheck(s, want)

	// 4. What the new type forbids, and what it cannot do without, in scope or not.
	for f := range rules.SpecFields {
		if f.IsRequired(s) && !f.IsSet(s) {
			f.Copy(s, want)
		}
	}
	apiserver.ClearInapplicable(body)

	if m.server.HasDefaults(live) {
		apiserver.Default(body)
	}
	return body
}

// overlaySpec edits s to follow want in the owned and optional fields that are in scope.
func (m *merger) overlaySpec(s, want *corev1.ServiceSpec, ours nameList) {
	for f := range rules.SpecFields {
		switch {
		case f.Field == FieldSelector:
			s.Selector = m.overlaySelector(want.Selector, s.Selector)
		case f.Class == rules.Allocated || !m.Scope.manages(f.Field, ""):
			// Not ours to change here.
		case f.IsSet(want):
			if !f.Equal(want, s) { // Otherwise live's spelling stays.
				f.Copy(s, want)
			}
		case f.Class == rules.Owned:
			if !f.IsSet(s) || !f.IsDefault(s) {
				f.Clear(s)
			}
		case ours.has(f.Name()) || m.Scope.isExactSpec(f):
			f.Clear(s)
		}
	}
}

// overlayKeys edits and returns entries, which are labels or annotations.
func (m *merger) overlayKeys(f Field, desired, entries map[string]string, ours nameList) map[string]string {
	maps.DeleteFunc(entries, func(key, _ string) bool { return m.isExactKey(f, key) })
	for key := range ours.all {
		if m.managesKey(f, key) {
			delete(entries, key)
		}
	}
	for key, value := range desired {
		if m.managesKey(f, key) {
			entries = keys.Put(entries, key, value)
		}
	}
	return keys.NilIfEmpty(entries)
}

// overlaySelector edits and returns selector.
func (m *merger) overlaySelector(desired, selector map[string]string) map[string]string {
	if len(desired) == 0 && m.Scope.manages(FieldSelector, "") {
		return nil // Keys left to someone else would, on their own, select strangers.
	}
	maps.DeleteFunc(selector, func(key, _ string) bool { return m.Scope.manages(FieldSelector, key) })
	for key, value := range desired {
		if m.Scope.manages(FieldSelector, key) {
			selector = keys.Put(selector, key, value)
		}
	}
	return keys.NilIfEmpty(selector)
}

// overlayReferences returns refs without those of ours that desired has dropped, and
// with each of desired's in place of one that names the same owner.
func (m *merger) overlayReferences(desired, refs []metav1.OwnerReference, ours nameList) []metav1.OwnerReference {
	var result []metav1.OwnerReference
	for _, ref := range refs {
		if indexOfReference(desired, ref) >= 0 || !m.removesReference(ref, ours) {
			result = append(result, ref)
		}
	}
	for _, ref := range desired {
		if i := indexOfReference(result, ref); i >= 0 {
			result[i] = *ref.DeepCopy()
		} else {
			result = append(result, *ref.DeepCopy())
		}
	}
	return result
}

// removesReference reports whether a reference goes if desired does not list it.
func (m *merger) removesReference(ref metav1.OwnerReference, ours nameList) bool {
	if m.Scope.enforcesReferences() && !m.shared { // Other sharers' references are their claims.
		return true
	}
	return m.Scope.manages(FieldOwnerReferences, "") && ours.has(referenceName(ref))
}

func indexOfReference(refs []metav1.OwnerReference, ref metav1.OwnerReference) int {
	id := shape.ReferenceID(ref)
	return slices.IndexFunc(refs, func(other metav1.OwnerReference) bool { return shape.ReferenceID(other) == id })
}
