package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
)

// MergeInto is [Merge] for the callback of controller-runtime's CreateOrUpdate: it
// edits live, which may be a stored Service or a blank one that is yet to be created.
// A Service is blank if it has no resourceVersion, UID, type, ports or cluster IP. It
// keeps the metadata that you put on it, unless the [Scope] makes that wholly ours.
//
// A change that needs a recreate is a *[BlockedError]. After any error, live is as it was.
// It has no way to give [Merged].Warnings.
func MergeInto(desired, live *corev1.Service, opts MergeOptions) error {
	if live == nil || isBlank(live) {
		return fillBlank(desired, live, opts)
	}
	merged, err := Merge(desired, live, opts)
	switch {
	case err != nil || merged.Service == nil:
		return err
	case len(merged.Frozen) > 0:
		return needsRecreate(live, merged.Frozen, "which an update cannot do")
	}
	*live = *merged.Service
	return nil
}

// isBlank looks at the spec too, because client-go's fake stores a Service without
// giving it a resourceVersion, a UID or a type.
func isBlank(svc *corev1.Service) bool {
	s := &svc.Spec
	return svc.ResourceVersion == "" && svc.UID == "" && s.Type == "" && len(s.Ports) == 0 && s.ClusterIP == ""
}

// fillBlank edits blank into the body for a create of desired.
func fillBlank(desired, blank *corev1.Service, opts MergeOptions) error {
	var errs field.ErrorList
	if blank == nil {
		errs = field.ErrorList{field.Required(field.NewPath("live"), "")}
	} else if desired != nil {
		errs = validateSameService(desired, blank)
		named := *desired
		named.Namespace = cmp.Or(desired.Namespace, blank.Namespace)
		named.Name = cmp.Or(desired.Name, blank.Name)
		desired = &named
	}
	m, err := newMerger(opts)
	if err != nil || len(errs) > 0 {
		return rules.AsError(append(errs, m.allProblems(desired, nil)...))
	}
	m.narrowToChanges(desired, nil)
	merged, err := m.merge(m.followAlone(desired, nil), nil)
	if err != nil {
		return err
	}

	body := merged.Service
	blank.Labels = m.fillKeys(FieldLabels, blank.Labels, body.Labels)
	blank.Annotations = m.fillKeys(FieldAnnotations, blank.Annotations, body.Annotations)
	blank.OwnerReferences = m.overlayReferences(body.OwnerReferences, blank.OwnerReferences, "")
	for _, finalizer := range body.Finalizers {
		if !slices.Contains(blank.Finalizers, finalizer) {
			blank.Finalizers = append(blank.Finalizers, finalizer)
		}
	}
	blank.Spec = body.Spec
	return nil
}

// fillKeys returns a create's labels or annotations together with the caller's own.
// The caller's map is left alone, as it is often shared with other objects.
func (m *merger) fillKeys(f Field, callers, created map[string]string) map[string]string {
	entries := labels.Merge(callers, nil)
	maps.DeleteFunc(entries, func(key, _ string) bool { return m.isExactKey(f, key) })
	maps.Copy(entries, created)
	return keys.NilIfEmpty(entries)
}
