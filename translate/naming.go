package translate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/internal/text"
)

// The stored formats are described in docs/formats.md.
const (
	tenantLabel    = policy.KeyPrefix + "tenant"
	namespaceLabel = policy.KeyPrefix + "namespace"
	// escape goes before a source's label key that could pass for one of svckit's.
	escape = "source."
)

// FlatScheme puts all of a tenant's targets in one namespace, which other tenants may
// share. Each name ends in a hash of the tenant, namespace and name.
//
// Here and in the other schemes, the tenant is a label value that is not empty.
func FlatScheme(tenant, namespace string) (Scheme, error) {
	errs := rules.ChildInvalid(nil, "namespace", namespace, apiserver.DNSLabelProblems(namespace))
	return newScheme(tenant, errs, func(source types.NamespacedName) (types.NamespacedName, error) {
		name := names.Hashed(source.Name+"-"+source.Namespace, tenant, source.Namespace, source.Name)
		return types.NamespacedName{Namespace: namespace, Name: name}, nil
	})
}

// OneToOneScheme keeps each name, in the namespace that is the prefix and the source's.
// One that would be too long is cut and ends in a hash. The prefix may be empty.
func OneToOneScheme(tenant, prefix string) (Scheme, error) {
	errs := rules.ChildInvalid(nil, "prefix", prefix, apiserver.DNSLabelProblems(prefix+"a"))
	return newScheme(tenant, errs, func(source types.NamespacedName) (types.NamespacedName, error) {
		source.Namespace = prefix + source.Namespace
		if len(source.Namespace) > names.MaxLength {
			source.Namespace = names.Fit(source.Namespace)
		}
		return source, nil
	})
}

// TableScheme keeps each name, in the namespace that the table gives for the source's.
// Any other namespace gives a *[NoTargetError], and an empty table is an error. To put
// two namespaces in one, use [FlatScheme].
func TableScheme(tenant string, namespaces map[string]string) (Scheme, error) {
	namespaces = maps.Clone(namespaces)
	var errs field.ErrorList
	if len(namespaces) == 0 {
		const problem = "a sweep would delete every target; to mean that, tear the tenant down"
		errs = append(errs, field.Required(field.NewPath("namespaces"), problem))
	}
	taken := sets.New[string]()
	for _, from := range slices.Sorted(maps.Keys(namespaces)) {
		to := namespaces[from]
		path := field.NewPath("namespaces").Key(from)
		errs = append(errs, rules.Invalid(path, to, apiserver.DNSLabelProblems(to))...)
		if taken.Has(to) {
			errs = append(errs, field.Duplicate(path, to))
		}
		taken.Insert(to)
	}
	return newScheme(tenant, errs, func(source types.NamespacedName) (types.NamespacedName, error) {
		namespace, ok := namespaces[source.Namespace]
		if !ok {
			return types.NamespacedName{}, &NoTargetError{Namespace: source.Namespace}
		}
		return types.NamespacedName{Namespace: namespace, Name: source.Name}, nil
	})
}

// FuncScheme lets the caller name the targets. Two sources that get one name are a
// conflict for the second. Return a *[NoTargetError] for a namespace that is not synced.
func FuncScheme(tenant string, target func(source types.NamespacedName) (types.NamespacedName, error)) (Scheme, error) {
	var errs field.ErrorList
	if target == nil {
		errs = append(errs, field.Required(field.NewPath("target"), ""))
	}
	return newScheme(tenant, errs, target)
}

// namer returns the namespace and name of a source's target.
type namer func(source types.NamespacedName) (types.NamespacedName, error)

// ownScheme is svckit's own format, under any way to name the targets.
type ownScheme struct {
	tenant string
	target namer
}

func newScheme(tenant string, errs field.ErrorList, target namer) (Scheme, error) {
	if tenant == "" {
		errs = append(errs, field.Required(field.NewPath("tenant"), ""))
	}
	errs = append(errs, rules.ChildInvalid(nil, "tenant", tenant, validation.IsValidLabelValue(tenant))...)
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	return ownScheme{tenant, target}, nil
}

func (s ownScheme) Target(source types.NamespacedName) (types.NamespacedName, error) {
	return s.target(source)
}

func (s ownScheme) Mark(target, source *corev1.Service, _ bool) {
	if target != nil && source != nil {
		mark := sourcemark.Mark{Tenant: s.tenant, Source: shape.Key(source), Target: shape.Key(target)}
		target.Annotations = keys.Put(target.Annotations, sourcemark.Annotation, mark.String())
	}
}

func (s ownScheme) Source(target *corev1.Service) (types.NamespacedName, error) {
	if target == nil {
		return types.NamespacedName{}, ErrUnmarked
	}
	value, isMarked := target.Annotations[sourcemark.Annotation]
	if !isMarked {
		return types.NamespacedName{}, ErrUnmarked
	}
	var holder string
	switch mark, ok := sourcemark.Parse(value); {
	case !ok || len(apiserver.ValidateKey(mark.Source, nil)) > 0:
		holder = "a source that this release cannot read"
	case mark.Target != shape.Key(target):
		holder = "someone who copied " + text.Printable(mark.Target.String())
	case mark.Tenant != s.tenant:
		holder = fmt.Sprintf("source %s of tenant %s", mark.Source, text.Printable(mark.Tenant))
	default:
		return mark.Source, nil
	}
	return types.NamespacedName{}, &HeldError{Holder: holder}
}

func (ownScheme) Reserves(annotation string) bool { return policy.IsBookkeeping(annotation) }

// KeepsBack stops a tool that tracks the source from taking the target for its own, and pruning it.
func (ownScheme) KeepsBack(key string) bool { return policy.IsTrackingKey(key) }

func (s ownScheme) TenantLabels(namespace string) map[string]string {
	if namespace == "" {
		return map[string]string{tenantLabel: s.tenant}
	}
	return map[string]string{tenantLabel: s.tenant, namespaceLabel: namespace}
}

func (ownScheme) TargetKey(key string) (string, bool) {
	if needsEscape(key) {
		return escape + key, true
	}
	return key, true
}

func (ownScheme) SourceKey(key string) (string, bool) {
	if needsEscape(key) {
		return strings.CutPrefix(key, escape)
	}
	return key, true
}

// needsEscape also covers keys that look escaped already, which keeps the
// translation one to one however deeply tenants nest.
func needsEscape(key string) bool {
	for strings.HasPrefix(key, escape) {
		key = key[len(escape):]
	}
	return policy.IsBookkeeping(key)
}
