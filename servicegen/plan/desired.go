package plan

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// desiredPath is built once, so that the quick path allocates nothing. A path is immutable.
var desiredPath = field.NewPath("desired")

// validateDesired returns a copy of desired with only what it has a say on, and its
// problems. The copy is nil if no live Service could excuse them.
func (m *merger) validateDesired(desired, live *corev1.Service) (*corev1.Service, field.ErrorList) {
	if desired == nil {
		return nil, field.ErrorList{field.Required(desiredPath, "")}
	}
	if errs := validateSize(desired); len(errs) > 0 {
		return nil, errs
	}
	if live != nil {
		desired, _ = apiserver.WithoutStale(desired, live)
	}
	desired = desired.DeepCopy()
	apiserver.ClearIdentity(desired)
	desired.Labels = m.withoutReserved(FieldLabels, desired.Labels)
	desired.Annotations = m.withoutReserved(FieldAnnotations, desired.Annotations)

	ourProblems := policy.HarmfulValues(desired, nil)
	var serverProblems field.ErrorList
	if live == nil {
		serverProblems = m.server.ValidateCreate(desired, nil)
	} else {
		ourProblems = append(ourProblems, validateSameService(desired, live)...)
		desired.Namespace = live.Namespace
		desired.Name = live.Name
		serverProblems = m.server.ValidateUpdate(desired, live, nil)
	}
	if len(ourProblems) > 0 {
		return nil, append(ourProblems, serverProblems...)
	}
	m.server.DropUnkept(&desired.Spec)
	apiserver.ClearInapplicable(desired)
	return desired, serverProblems
}

// staleWarnings names what a merge leaves out of desired, though a create would be refused for it.
func (m *merger) staleWarnings(desired, live *corev1.Service) []string {
	if live == nil {
		return nil
	}
	_, stale := apiserver.WithoutStale(desired, live)
	if len(stale) == 0 || len(m.server.ValidateUpdate(desired, live, nil)) == 0 {
		return nil
	}
	return []string{joinFields(stale) + ": is left out, as this type of Service cannot have it. " +
		"Remove it, or the Service could not be created again"}
}

// validateSize refuses a Service that is past a limit, before it is copied.
func validateSize(desired *corev1.Service) field.ErrorList {
	if count := len(desired.Spec.Ports); count > policy.MaxPorts {
		return field.ErrorList{field.TooMany(rules.PathOf(nil, FieldPorts), count, policy.MaxPorts)}
	}
	return policy.ValidateSetSize([]*corev1.Service{desired}, desiredPath)
}

// validateSameService lets desired leave its name and namespace to live.
func validateSameService(desired, live *corev1.Service) field.ErrorList {
	var errs field.ErrorList
	if desired.Name != "" && desired.Name != live.Name {
		path := field.NewPath("metadata", "name")
		errs = append(errs, field.Invalid(path, desired.Name, "is not the name of the live Service"))
	}
	if desired.Namespace != "" && desired.Namespace != live.Namespace {
		path := field.NewPath("metadata", "namespace")
		errs = append(errs, field.Invalid(path, desired.Namespace, "is not the namespace of the live Service"))
	}
	return errs
}

// hasAllProblems reports whether live itself has each of desired's problems.
func (m *merger) hasAllProblems(live *corev1.Service, problems field.ErrorList) bool {
	// Paths are left out, as live may list its ports in another order.
	withoutPaths := func(errs field.ErrorList) sets.Set[string] {
		bodies := sets.New[string]()
		for _, err := range errs {
			bodies.Insert(err.ErrorBody())
		}
		return bodies
	}
	own := m.server.ValidateUpdate(live, live, nil)
	return len(own) >= len(problems) && withoutPaths(own).IsSuperset(withoutPaths(problems))
}

// reserves reports whether a key of the labels or the annotations is for bookkeeping.
func (m *merger) reserves(f Field, key string) bool {
	if f == FieldAnnotations {
		return m.isBookkeeping(key)
	}
	return policy.IsBookkeeping(key)
}

// isBookkeeping reports whether an annotation is svckit's own or holds a record.
func (m *merger) isBookkeeping(key string) bool {
	// The records of sharers differ only in the suffix of their keys.
	isRecord := m.recordKey != "" && len(key) == len(m.recordKey) && strings.HasPrefix(key, m.Record.annotation())
	return isRecord || policy.IsBookkeeping(key)
}

// withoutReserved edits and returns entries.
func (m *merger) withoutReserved(f Field, entries map[string]string) map[string]string {
	maps.DeleteFunc(entries, func(key, _ string) bool { return m.reserves(f, key) })
	return keys.NilIfEmpty(entries)
}

// managesKey reports whether a label or annotation is ours to set.
func (m *merger) managesKey(f Field, key string) bool {
	return !m.reserves(f, key) && m.Scope.manages(f, key)
}

// isExactKey reports whether a label or annotation is ours to remove, whoever set it.
func (m *merger) isExactKey(f Field, key string) bool {
	return !m.reserves(f, key) && m.Scope.isExact(f, key)
}

// setsField reports whether the desired spec sets a field that is in scope.
func (m *merger) setsField(f *rules.SpecField, want *corev1.ServiceSpec) bool {
	return f.IsSet(want) && m.Scope.manages(f.Field, "")
}
