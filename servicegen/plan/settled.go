package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
)

// settled is the quick path of a merge. It reports, without allocating, that merge
// would change nothing and find nothing wrong. In any doubt it says false and leaves
// the answer to merge. It holds when:
//
//  1. Live has every value that desired sets, in scope or not. The server stores those
//     values, so this also stands in for validating desired.
//  2. In scope, the record lists just what desired sets, so there is nothing to reset.
//  3. Where the scope is exact, live has nothing else.
func (m *merger) settled(desired, live *corev1.Service) bool {
	if len(validateSize(desired)) > 0 || len(validateSameService(desired, live)) > 0 {
		return false
	}
	// These are only validated, never merged.
	isNew := func(finalizer string) bool { return !slices.Contains(live.Finalizers, finalizer) }
	if desired.GenerateName != "" || slices.ContainsFunc(desired.Finalizers, isNew) {
		return false
	}
	listed, wellStored := m.storedRecord(live)
	return wellStored &&
		m.appliedSettled(live) &&
		m.podsNoteSettled(desired, live) &&
		m.keysSettled(FieldLabels, desired.Labels, live.Labels, listed.labels) &&
		m.keysSettled(FieldAnnotations, desired.Annotations, live.Annotations, listed.annotations) &&
		m.referencesSettled(desired.OwnerReferences, live.OwnerReferences, listed.references) &&
		m.allocationsSettled(&desired.Spec, &live.Spec) &&
		m.specSettled(&desired.Spec, &live.Spec, listed.spec) &&
		sourceRangesSettled(desired, live)
}

func (m *merger) keysSettled(f Field, desired, live map[string]string, listed nameList) bool {
	recorded := 0
	for key := range listed.all {
		if !m.Scope.manages(f, key) {
			continue
		}
		if m.reserves(f, key) || !sameEntry(desired, live, key) {
			return false
		}
		recorded++
	}
	// Walking a map is slow, so desired is walked only if it has keys besides those.
	if recorded < len(desired) {
		toRecord := 0
		for key := range desired {
			if key != podtemplate.Annotation && !sameEntry(desired, live, key) {
				return false
			}
			if m.recordKey != "" && m.managesKey(f, key) {
				toRecord++
			}
		}
		if toRecord != recorded {
			return false
		}
	}
	return !m.Scope.widens() || !hasExtraKey(live, desired, func(key string) bool { return m.isExactKey(f, key) })
}

// sameEntry reports whether both maps have the key, with one value.
func sameEntry(a, b map[string]string, key string) bool {
	valueA, inA := a[key]
	valueB, inB := b[key]
	return inA && inB && valueA == valueB
}

// hasExtraKey reports whether live has a key that desired lacks and that is ours to remove.
func hasExtraKey(live, desired map[string]string, removes func(key string) bool) bool {
	for key := range live {
		if _, wanted := desired[key]; !wanted && removes(key) {
			return true
		}
	}
	return false
}

// referencesSettled lets the record lack a reference, as merge does.
func (m *merger) referencesSettled(desired, live []metav1.OwnerReference, listed nameList) bool {
	for _, ref := range desired {
		if i := indexOfReference(live, ref); i < 0 || !shape.SameReference(ref, live[i]) {
			return false
		}
	}
	if !m.Scope.manages(FieldOwnerReferences, "") {
		return true
	}
	for name := range listed.all {
		if !slices.ContainsFunc(desired, func(ref metav1.OwnerReference) bool { return referenceName(ref) == name }) {
			return false
		}
	}
	isExtra := func(ref metav1.OwnerReference) bool { return indexOfReference(desired, ref) < 0 }
	return !m.Scope.enforcesReferences() || !slices.ContainsFunc(live, isExtra)
}

func (m *merger) specSettled(want, live *corev1.ServiceSpec, listed nameList) bool {
	for name := range listed.all {
		f := rules.LookupName(name)
		if f == nil || m.Scope.manages(f.Field, "") && !m.isToBeRecorded(f, want) {
			return false
		}
	}
	for f := range rules.SpecFields {
		if !m.fieldSettled(f, want, live, listed) {
			return false
		}
	}
	return true
}

func (m *merger) isToBeRecorded(f *rules.SpecField, want *corev1.ServiceSpec) bool {
	return m.recordKey != "" && m.server.Keeps(f) && m.setsField(f, want) && needsUndoing(f, want)
}

func (m *merger) fieldSettled(f *rules.SpecField, want, live *corev1.ServiceSpec, listed nameList) bool {
	switch {
	case f.Class == rules.Owned:
		return m.ownedSettled(f, want, live)
	case !f.IsSet(want) || !m.server.Keeps(f):
		isResettable := m.Scope.widens() && f.IsSet(live) && needsUndoing(f, live)
		return !isResettable || !m.Scope.isExactSpec(f)
	case !f.Applies(want):
		return false
	case f.Field == FieldClusterIPs || f.Field == FieldIPFamilies:
		return true // These may be partial, so allocationsSettled compares them.
	}
	// A strict server can refuse a new spelling of an address that it stores.
	return f.Identical(want, live) && (!m.isToBeRecorded(f, want) || listed.has(f.Name()))
}

func (m *merger) ownedSettled(f *rules.SpecField, want, live *corev1.ServiceSpec) bool {
	isPlain := func(s *corev1.ServiceSpec) bool { return !f.IsSet(s) || f.IsDefault(s) }
	switch {
	case f.Field == FieldSelector:
		return m.selectorSettled(want.Selector, live.Selector)
	case isPlain(want):
		return !f.IsRequired(want) && (isPlain(live) || !m.Scope.manages(f.Field, ""))
	case f.Field == FieldPorts:
		return m.portsSettled(want.Ports, live.Ports)
	}
	return f.Identical(want, live)
}

func (m *merger) selectorSettled(want, live map[string]string) bool {
	for key, value := range want {
		if stored, present := live[key]; !present || stored != value {
			return false
		}
	}
	if len(want) == len(live) {
		return true
	}
	if len(want) == 0 && m.Scope.manages(FieldSelector, "") {
		return false
	}
	return !hasExtraKey(live, want, func(key string) bool { return m.Scope.manages(FieldSelector, key) })
}

func (m *merger) portsSettled(want, live []corev1.ServicePort) bool {
	if len(want) != len(live) {
		return false
	}
	leavesAppProtocol := m.Scope.leavesAppProtocol()
	for i := range want {
		hasAppProtocol := ptr.Equal(want[i].AppProtocol, live[i].AppProtocol) ||
			leavesAppProtocol && want[i].AppProtocol == nil
		if !hasAppProtocol || !rules.PortSatisfies(&live[i], &want[i]) {
			return !m.Scope.enforcesPortOrder() && portdiff.Equal(want, live)
		}
	}
	return true
}

func (m *merger) allocationsSettled(want, live *corev1.ServiceSpec) bool {
	if shape.IsHeadless(want) != shape.IsHeadless(live) ||
		!startsWith(live.ClusterIPs, want.ClusterIPs) ||
		!startsWith(live.IPFamilies, want.IPFamilies) {
		return false
	}

	// Desired is invalid in these cases, however well live matches it.
	pinsTwo := len(want.ClusterIPs) > 1 || len(want.IPFamilies) > 1
	if pinsTwo && shape.FamilyPolicy(want) == corev1.IPFamilyPolicySingleStack ||
		len(want.ClusterIPs) > 0 && want.ClusterIP != want.ClusterIPs[0] ||
		!shape.HasNodePorts(want) && hasNodePort(want.Ports) {
		return false
	}

	dropsNodePorts := shape.IsExternalName(live) || m.releasesNodePorts(live)
	return !dropsNodePorts || !hasNodePort(live.Ports)
}

func startsWith[T comparable](list, prefix []T) bool {
	return len(prefix) <= len(list) && slices.Equal(list[:len(prefix)], prefix)
}

func hasNodePort(ports []corev1.ServicePort) bool {
	for i := range ports {
		if ports[i].NodePort != 0 {
			return true
		}
	}
	return false
}

// sourceRangesSettled reports whether live proves desired's source-ranges annotation
// valid. The server reads it only on a LoadBalancer that does not set the field.
func sourceRangesSettled(desired, live *corev1.Service) bool {
	if _, annotated := desired.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]; !annotated {
		return true
	}
	want, stored := &desired.Spec, &live.Spec
	return shape.IsLoadBalancer(want) && len(want.LoadBalancerSourceRanges) == len(stored.LoadBalancerSourceRanges)
}
