package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

// Scope says which fields of an existing Service are ours to change. The zero
// Scope follows the rules of [Merge]. [Only], [OnlyChanges] and [Except] narrow it, and
// [Exactly] and [Everything] widen it.
//
// A create always sends the whole desired Service, and the claim is always kept up.
// A field out of scope is still changed where the server would otherwise refuse the
// rest: an ExternalName Service gets desired's externalName if it has none.
//
// All of desired must be valid, in scope or not, and no scope gives up an allocation. A value that
// cannot apply is ignored, such as a pinned healthCheckNodePort while externalTrafficPolicy is out of
// scope and is not Local.
type Scope struct {
	// isSet is false for the zero Scope, with which a [Member] has that of its set.
	isSet bool

	// only counts if isLimited, as Only() manages nothing.
	only      []Field
	isLimited bool

	except []Field

	exact      []Field
	everything bool

	// followsChanges is true for OnlyChanges, until it is narrowed for one Service. The changed
	// fields are then added to only.
	followsChanges bool
	lastApplied    func(live *corev1.Service) *corev1.Service
}

// Only manages the named fields and leaves the others as they are. With no fields,
// a Service is created and pruned but never updated, except for its claim.
func Only(fields ...Field) Scope {
	return Scope{isSet: true, only: slices.Clone(fields), isLimited: true}
}

// OnlyChanges manages just the labels, annotations and spec fields that have changed in desired since
// we last wrote, so that hand edits of the others survive. The ports count as one field, and so does
// the selector. To spell out a default, or to stop doing so, is no change. A change of type also brings
// the fields that the old type could not hold, and a new load balancer gets the annotations that it
// lacks or that close it. The ports also count as changed when the pods lose a name that a generated
// port targets. The fields named in always follow the rules of [Merge] on every pass.
//
// A Service that is taken over is left as it is, even where desired differs, and later changes count
// from then. If your earlier code noted what it applied, use [OnlyChangesSince].
//
// It keeps digests in the annotation svckit/applied. Owners that share a Service cannot use it.
func OnlyChanges(always ...Field) Scope { return OnlyChangesSince(nil, always...) }

// OnlyChangesSince is [OnlyChanges] for a takeover from code that noted what it last applied. An edit
// that it had yet to apply, such as one made during the upgrade, is then not lost.
//
// lastApplied is called for a Service that has no digests yet, and must not edit it. What its result
// lacks and desired sets has changed, so a result with only a spec has all of desired's labels and
// annotations applied. With a nil result the Service is left as it is.
func OnlyChangesSince(lastApplied func(live *corev1.Service) *corev1.Service, always ...Field) Scope {
	return Scope{isSet: true, followsChanges: true, lastApplied: lastApplied, only: slices.Clone(always)}
}

// Except leaves the named fields to someone else, such as the selector key that
// a rollout controller sets: Except(FieldKey(FieldSelector, "rollouts-pod-template-hash")).
// It also takes [FieldAppProtocol].
func Except(fields ...Field) Scope { return Scope{}.Except(fields...) }

// Exactly makes the named fields wholly ours: what desired does not set there is
// removed, whoever set it. The other fields follow the rules of [Merge], and
// allocations are still kept. It also takes [FieldPortOrder] and [FieldOwnerReferences].
func Exactly(fields ...Field) Scope { return Scope{isSet: true, exact: slices.Clone(fields)} }

// Everything is [Exactly] for every label, annotation and spec field. It keeps a
// loadBalancerClass that we did not set, because webhooks add one and no update can
// remove it. Allocations, finalizers and others' owner references are kept too.
func Everything() Scope { return Scope{isSet: true, everything: true} }

// Except returns the scope without the named fields, which are as for the function
// [Except]: Everything().Except(FieldAppProtocol).
func (s Scope) Except(fields ...Field) Scope {
	s.isSet = true
	s.except = slices.Concat(s.except, fields)
	return s
}

func (s *Scope) validate() field.ErrorList {
	return slices.Concat(
		rules.ValidateFields(s.only, "Scope", FieldOwnerReferences, FieldPortOrder),
		rules.ValidateFields(s.exact, "Scope", FieldOwnerReferences, FieldPortOrder),
		rules.ValidateFields(s.except, "Scope", FieldOwnerReferences, FieldAppProtocol),
	)
}

// manages reports whether the field, or with a key that key of it, is in scope.
func (s *Scope) manages(f Field, key string) bool {
	return (!s.isLimited || covers(s.only, f, key)) && !covers(s.except, f, key)
}

// isExact reports whether the field, or with a key that key of it, is ours to
// remove even if someone else set it.
func (s *Scope) isExact(f Field, key string) bool {
	return (s.everything || covers(s.exact, f, key)) && s.manages(f, key)
}

// isExactSpec is isExact for a spec field. One that the cluster may fill in must be named.
func (s *Scope) isExactSpec(f *rules.SpecField) bool {
	return s.isExact(f.Field, "") && (!f.ClusterMayFillIn || covers(s.exact, f.Field, ""))
}

// widens reports whether anything at all is exact.
func (s *Scope) widens() bool { return s.everything || len(s.exact) > 0 }

func (s *Scope) enforcesReferences() bool {
	return slices.Contains(s.exact, FieldOwnerReferences) && s.manages(FieldOwnerReferences, "")
}

func (s *Scope) enforcesPortOrder() bool {
	return slices.Contains(s.exact, FieldPortOrder) || slices.Contains(s.only, FieldPortOrder)
}

func (s *Scope) leavesAppProtocol() bool { return slices.Contains(s.except, FieldAppProtocol) }

// covers reports whether a caller's list includes the field, or with a key that key of it.
func covers(named []Field, f Field, key string) bool {
	return slices.ContainsFunc(named, func(name Field) bool { return rules.Covers(name, f, key) })
}
