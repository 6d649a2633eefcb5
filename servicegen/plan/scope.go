package plan

import (
	"slices"

	"github.com/svckit/svckit/internal/rules"
)

// Scope says which fields of an existing Service are ours to change. The zero
// Scope follows the rules of [Merge]. A create always sends the whole desired
// Service, and the claim is always kept up.
type Scope struct {
	kind   scopeKind
	fields []Field
}

type scopeKind int

const (
	standardScope scopeKind = iota
	onlyScope
	exceptScope
	everythingScope
)

// Only manages the named fields and leaves the others as they are.
func Only(fields ...Field) Scope { return Scope{onlyScope, slices.Clone(fields)} }

// Except leaves the named fields to someone else, such as the selector key that
// a rollout controller sets: Except(FieldKey(FieldSelector, "rollouts-pod-template-hash")).
func Except(fields ...Field) Scope { return Scope{exceptScope, slices.Clone(fields)} }

// Everything treats every label, annotation and spec field as ours, so that what
// desired does not set is removed, whoever set it. Allocations, finalizers and
// owner references are still kept.
func Everything() Scope { return Scope{kind: everythingScope} }

// manages reports whether the field, or with a key that key of it, is in scope.
func (s Scope) manages(f Field, key string) bool {
	if s.kind != onlyScope && s.kind != exceptScope {
		return true
	}
	named := slices.ContainsFunc(s.fields, func(n Field) bool { return rules.Covers(n, f, key) })
	return named == (s.kind == onlyScope)
}
