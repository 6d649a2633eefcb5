package translate

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// Scheme is how one tenant's Services appear on the target side. [FlatScheme],
// [OneToOneScheme], [TableScheme] and [FuncScheme] give svckit's own; implement it only to match
// another system's format, as the vcluster package does. Its methods must be
// deterministic.
type Scheme interface {
	// Target returns the namespace and name of a source's target. The error is a
	// *[NoTargetError] for a source that is not synced.
	Target(source types.NamespacedName) (types.NamespacedName, error)
	// Source returns the source that a target records. The error is [ErrUnmarked],
	// or a *[HeldError] for a Service that belongs to someone else.
	Source(target *corev1.Service) (types.NamespacedName, error)
	// Mark edits target to record source. isNew is true before a create.
	Mark(target, source *corev1.Service, isNew bool)
	// Reserves reports whether an annotation is the scheme's own, and never crosses.
	Reserves(annotation string) bool
	// KeepsBack reports whether a label or annotation stays on its side, unless
	// [Options.Directions] names it. Selectors and pods' labels are not affected.
	KeepsBack(key string) bool

	// TenantLabels returns the labels that tie a target, its selector and its pods to the
	// tenant and a source namespace. For "" it returns those that all the tenant's targets have.
	TenantLabels(namespace string) map[string]string
	// TargetKey and SourceKey translate the key of a label, and undo each other.
	// They report false for a key that must not cross. No key may translate to one
	// of the tenant labels.
	TargetKey(sourceKey string) (string, bool)
	SourceKey(targetKey string) (string, bool)
}

// ErrUnmarked is what [Scheme.Source] returns for a Service that is no one's target.
var ErrUnmarked = errors.New("the Service is not marked as a target")

// HeldError is what [Scheme.Source] returns for a Service that is someone else's target.
type HeldError struct {
	// Holder describes that someone, as in "virtual cluster blue".
	Holder string
}

func (e *HeldError) Error() string { return e.Holder }

// NoTargetError is what [Scheme.Target] returns for a namespace that has no targets.
type NoTargetError struct {
	Namespace string
}

func (e *NoTargetError) Error() string {
	return fmt.Sprintf("namespace %q has no targets", e.Namespace)
}

// SourceOf returns the source of a target, for a handler of the target cluster's events.
// It needs only the metadata. It reports false unless the Service has this scheme's exact mark.
func SourceOf(scheme Scheme, target metav1.Object) (source types.NamespacedName, ok bool) {
	if svc, isService := target.(*corev1.Service); scheme == nil || target == nil || isService && svc == nil {
		return types.NamespacedName{}, false
	}
	source, err := recordedSource(scheme, &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace:       target.GetNamespace(),
		Name:            target.GetName(),
		Labels:          target.GetLabels(),
		Annotations:     target.GetAnnotations(),
		OwnerReferences: target.GetOwnerReferences(),
	}})
	return source, err == nil
}

// recordedSource is Scheme.Source, for the targets that this release may write.
func recordedSource(scheme Scheme, target *corev1.Service) (types.NamespacedName, error) {
	source, err := scheme.Source(target)
	if err == nil && hasNewerState(target) {
		return types.NamespacedName{}, &HeldError{Holder: "a newer release of svckit"}
	}
	return source, err
}

// conflict turns an error of Scheme.Source into the one for a Service that is not ours.
func conflict(target *corev1.Service, cause error) error {
	err := &ownership.ConflictError{Service: shape.Key(target)}
	var held *HeldError
	switch {
	case errors.Is(cause, ErrUnmarked):
		err.Verdict = ownership.Unclaimed
		return err
	case errors.As(cause, &held):
		err.Judgement = ownership.Judgement{Verdict: ownership.Foreign, Holder: held.Holder}
		return err
	}
	err.Judgement = ownership.Judgement{Verdict: ownership.Foreign, Holder: "someone else"}
	return fmt.Errorf("%w: %w", err, cause)
}

// TargetLabels translates the labels of a pod, or any other object, in a source
// namespace. Give the result to the pod's copy, so that translated selectors find it.
//
// A key that could pass for a tenant label is escaped. A translation never widens a selector: an absent
// or empty one stays so, and a source whose selector has a key that cannot cross is refused. Tenant
// labels that someone takes out of a target's selector are put back. Under Trusted, one that was
// imported or adopted without them gains them only when the source changes it.
func TargetLabels(scheme Scheme, namespace string, labels map[string]string) map[string]string {
	if scheme == nil {
		return nil
	}
	return withTenant(translateKeys(labels, scheme.TargetKey), scheme.TenantLabels(namespace))
}

func translateKeys(labels map[string]string, translate func(string) (string, bool)) map[string]string {
	var translated map[string]string
	for key, value := range labels {
		if key, ok := translate(key); ok {
			translated = keys.Put(translated, key, value)
		}
	}
	return translated
}

// stoppedKeys returns, sorted, the keys of a source's selector that cannot cross.
func stoppedKeys(scheme Scheme, selector map[string]string) []string {
	var stopped []string
	for key := range selector {
		if _, ok := scheme.TargetKey(key); !ok {
			stopped = append(stopped, key)
		}
	}
	slices.Sort(stopped)
	return stopped
}

// withTenant edits and returns labels.
func withTenant(labels, tenant map[string]string) map[string]string {
	for key, value := range tenant {
		labels = keys.Put(labels, key, value)
	}
	return labels
}

// tenantSelector edits and returns selector. The tenant labels never stand alone, as they
// would select every pod of the namespace.
func tenantSelector(selector, tenant map[string]string) map[string]string {
	maps.DeleteFunc(selector, func(key, _ string) bool {
		_, isTenants := tenant[key]
		return isTenants
	})
	if len(selector) == 0 {
		return nil
	}
	return withTenant(selector, tenant)
}
