package override

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

const (
	mayNotBeOverridden = "may not be overridden"
	rangesAnnotation   = corev1.AnnotationLoadBalancerSourceRangesKey
)

// isRejected reports whether it is an error to change f, or that key of f.
func (e *Edit) isRejected(f rules.Field, key string) bool { return covers(e.opts.Reject, f, key) }

// isLocked reports whether f, or that key of f, keeps the base's value.
func (e *Edit) isLocked(f rules.Field, key string) bool {
	return e.isRejected(f, key) || covers(e.opts.Ignore, f, key)
}

func covers(locks []rules.Field, f rules.Field, key string) bool {
	if f == rules.HealthCheckNodePort && slices.Contains(locks, rules.NodePorts) {
		return true // It is one more way to take a node port.
	}
	return slices.ContainsFunc(locks, func(lock rules.Field) bool { return rules.Covers(lock, f, key) })
}

func (e *Edit) forbidden(f rules.Field, detail string) *field.Error {
	return field.Forbidden(rules.PathOf(e.opts.Path, f), detail)
}

// restoreIdentity refuses a change of the status, and of any metadata but labels and
// annotations. It undoes the change too, so that no time is spent on validating it.
func (e *Edit) restoreIdentity() field.ErrorList {
	var errs field.ErrorList
	before, after := reflect.ValueOf(e.base.ObjectMeta), reflect.ValueOf(e.Service.ObjectMeta)
	for i := range before.NumField() {
		name := rules.JSONName(before.Type().Field(i))
		if name == "labels" || name == "annotations" {
			continue
		}
		if !equality.Semantic.DeepEqual(before.Field(i).Interface(), after.Field(i).Interface()) {
			errs = append(errs, field.Forbidden(e.opts.Path.Child("metadata", name), mayNotBeOverridden))
		}
	}
	if !equality.Semantic.DeepEqual(e.base.Status, e.Service.Status) {
		errs = append(errs, field.Forbidden(e.opts.Path.Child("status"), mayNotBeOverridden))
	}
	if len(errs) > 0 {
		restored := e.base.DeepCopy()
		restored.Labels = e.Service.Labels
		restored.Annotations = e.Service.Annotations
		restored.Spec = e.Service.Spec
		e.Service = restored
	}
	return errs
}

// restoreLockedKeys gives locked keys, and svckit's own, their values in the base again.
func (e *Edit) restoreLockedKeys() field.ErrorList {
	var errs field.ErrorList
	restored := func(f rules.Field, entries, original map[string]string) map[string]string {
		for _, key := range keys.ChangedKeys(original, entries) {
			if e.isRejected(f, key) {
				errs = append(errs, e.forbidden(rules.KeyOf(f, key), mayNotBeOverridden))
			}
			if !e.isLocked(f, key) && !policy.IsBookkeeping(key) {
				continue
			}
			if value, had := original[key]; had {
				entries = keys.Put(entries, key, value)
			} else {
				delete(entries, key)
			}
		}
		return keys.NilIfEmpty(entries)
	}
	svc := e.Service
	svc.Labels = restored(rules.Labels, svc.Labels, e.base.Labels)
	svc.Annotations = restored(rules.Annotations, svc.Annotations, e.base.Annotations)
	svc.Spec.Selector = restored(rules.Selector, svc.Spec.Selector, e.base.Spec.Selector)
	return errs
}

// restoreLockedFields gives locked spec fields their values in the base again.
func (e *Edit) restoreLockedFields() field.ErrorList {
	var errs field.ErrorList
	// Spelling out a default changes nothing, and so breaks no lock.
	after, before := &apiserver.Defaulted(e.Service).Spec, &apiserver.Defaulted(e.base).Spec
	for f := range rules.SpecFields {
		if !e.isLocked(f.Field, "") {
			continue
		}
		isChanged := !f.Equal(&e.Service.Spec, &e.base.Spec) && !f.Equal(after, before)
		if isChanged && e.isRejected(f.Field, "") {
			errs = append(errs, e.forbidden(f.Field, mayNotBeOverridden))
		}
		f.Copy(&e.Service.Spec, &e.base.Spec)
	}
	return errs
}

// validateLocksHold refuses the ways round a lock that leave the locked value itself
// alone. withLocks is the Service before its outdated values were dropped.
func (e *Edit) validateLocksHold(withLocks *corev1.Service) field.ErrorList {
	var errs field.ErrorList
	for _, f := range e.locksThatTheTypeVoids(withLocks) {
		errs = append(errs, e.forbidden(f, mayNotBeOverridden+", and so rules out this type of Service"))
	}
	if !shape.IsLoadBalancer(&e.Service.Spec) {
		return errs
	}

	// Source ranges have two places, and the annotation counts only if the field is empty.
	before, after := shape.SourceRanges(e.base, rangesAnnotation), shape.SourceRanges(e.Service, rangesAnnotation)
	if sets.New(before...).Equal(sets.New(after...)) {
		return errs
	}
	annotation := rules.KeyOf(rules.Annotations, rangesAnnotation)
	baseUsesAnnotation := len(before) > 0 && len(e.base.Spec.LoadBalancerSourceRanges) == 0
	switch {
	case e.isLocked(rules.SourceRangeList, ""):
		problem := "would take the place of " + string(rules.SourceRangeList) + ", which " + mayNotBeOverridden
		errs = append(errs, e.forbidden(annotation, problem))
	case e.isLocked(rules.Annotations, rangesAnnotation) && baseUsesAnnotation:
		problem := "would take the place of " + string(annotation) + ", which " + mayNotBeOverridden
		errs = append(errs, e.forbidden(rules.SourceRangeList, problem))
	}
	return errs
}

// locksThatTheTypeVoids returns the locked fields and keys that the new type has
// dropped or made meaningless.
func (e *Edit) locksThatTheTypeVoids(withLocks *corev1.Service) []rules.Field {
	var voided []rules.Field
	for _, key := range keys.ChangedKeys(withLocks.Annotations, e.Service.Annotations) {
		if e.isLocked(rules.Annotations, key) {
			voided = append(voided, rules.KeyOf(rules.Annotations, key))
		}
	}
	for f := range rules.SpecFields {
		if e.isLocked(f.Field, "") && !f.Equal(&withLocks.Spec, &e.Service.Spec) {
			voided = append(voided, f.Field)
		}
	}
	if !shape.IsExternalName(&e.Service.Spec) || shape.IsExternalName(&e.base.Spec) {
		return voided
	}
	// An ExternalName Service keeps its selector, but selects nothing.
	if e.isLocked(rules.Selector, "") {
		return append(voided, rules.Selector)
	}
	for _, key := range slices.Sorted(maps.Keys(e.base.Spec.Selector)) {
		if e.isLocked(rules.Selector, key) {
			voided = append(voided, rules.KeyOf(rules.Selector, key))
		}
	}
	return voided
}
