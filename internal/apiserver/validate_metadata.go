package apiserver

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
)

// validateMetadata checks the metadata of a create or an update. For a create, old is empty.
func (v Version) validateMetadata(svc, old *corev1.Service, path *field.Path) field.ErrorList {
	nameProblems := v.nameProblems
	if old.Name != "" && old.Name == svc.Name && v.skipsNameOnUpdate() {
		nameProblems = storedNameProblems
	}
	errs := validateObjectMeta(svc, nameProblems, path)

	mode, hasMode := svc.Annotations[corev1.AnnotationTopologyMode]
	hints, hasHints := svc.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if hasMode && hasHints && mode != hints {
		errs = append(errs, field.Invalid(path.Child("annotations").Key(corev1.AnnotationTopologyMode), mode,
			"must equal "+corev1.DeprecatedAnnotationTopologyAwareHints+" when both are set"))
	}
	return errs
}

// ValidateMetadataUpdate returns the reasons for which the server would refuse svc's
// metadata in a write to the status of old. That write stores the metadata too, and
// checks it as it would any object's, with none of the rules for Services.
func (v Version) ValidateMetadataUpdate(svc, old *corev1.Service) field.ErrorList {
	errs := validateObjectMeta(svc, storedNameProblems, field.NewPath("metadata"))
	return append(errs, validateNoNewFinalizers(svc, old)...)
}

// validateObjectMeta has the checks that hold for every kind of object.
func validateObjectMeta(
	svc *corev1.Service,
	nameProblems apivalidation.ValidateNameFunc,
	path *field.Path,
) field.ErrorList {
	errs := validateName(svc, nameProblems, path)
	if len(svc.OwnerReferences) > 0 {
		refs := withoutRepeats(slices.Clone(svc.OwnerReferences))
		errs = append(errs, validateReferences(refs, path.Child("ownerReferences"))...)
	}
	if len(svc.Finalizers) > 0 {
		errs = append(errs, validateFinalizers(svc.Finalizers, path.Child("finalizers"))...)
	}
	if len(svc.Labels) > 0 {
		errs = append(errs, ValidateLabels(svc.Labels, path.Child("labels"))...)
	}
	if len(svc.Annotations) > 0 {
		errs = append(errs, validateAnnotations(svc.Annotations, path.Child("annotations"))...)
	}
	if svc.Namespace != "" {
		errs = append(errs, rules.ChildInvalid(path, "namespace", svc.Namespace, DNSLabelProblems(svc.Namespace))...)
	}
	return errs
}

// validateReferences departs from the server in one rule: it lets a reference without a UID pass.
// Fake clients give an owner none, and a real server still has the last word.
func validateReferences(refs []metav1.OwnerReference, path *field.Path) field.ErrorList {
	isAboutUID := func(err *field.Error) bool { return strings.HasSuffix(err.Field, ".uid") }
	return slices.DeleteFunc(apivalidation.ValidateOwnerReferences(refs, path), isAboutUID)
}

// validateName checks the name and the generateName, which is checked even beside a name.
func validateName(svc *corev1.Service, nameProblems apivalidation.ValidateNameFunc, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	name := svc.Name
	if prefix := svc.GenerateName; prefix != "" {
		errs = rules.ChildInvalid(path, "generateName", prefix, nameProblems(prefix, true))
		name = cmp.Or(name, GeneratedName(prefix, "xxxxx"))
	}
	if name == "" {
		return field.ErrorList{field.Required(path.Child("name"), "name or generateName is required")}
	}
	return append(errs, rules.ChildInvalid(path, "name", name, nameProblems(name, false))...)
}

func validateFinalizers(finalizers []string, path *field.Path) field.ErrorList {
	standard := []string{
		string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents,
	}
	errs := apivalidation.ValidateFinalizers(finalizers, path)
	for i, finalizer := range finalizers {
		if !strings.Contains(finalizer, "/") && !slices.Contains(standard, finalizer) {
			errs = append(errs, field.Invalid(path.Index(i), finalizer, "must be a standard finalizer or have a domain prefix"))
		}
	}
	return errs
}

// validateNoNewFinalizers refuses a new finalizer on a Service that is being deleted.
func validateNoNewFinalizers(svc, old *corev1.Service) field.ErrorList {
	if old.DeletionTimestamp == nil {
		return nil
	}
	return apivalidation.ValidateNoNewFinalizers(svc.Finalizers, old.Finalizers, field.NewPath("metadata", "finalizers"))
}

// ValidateKey checks that some supported server could hold a Service with this
// namespace and name.
func ValidateKey(key types.NamespacedName, path *field.Path) field.ErrorList {
	requireLabel := func(name, value string) field.ErrorList {
		if value == "" {
			return field.ErrorList{field.Required(path.Child(name), "")}
		}
		return rules.ChildInvalid(path, name, value, DNSLabelProblems(value))
	}
	return append(requireLabel("namespace", key.Namespace), requireLabel("name", key.Name)...)
}

// GeneratedName returns the name that the server makes from a generateName and
// five random characters.
func GeneratedName(prefix, random string) string {
	return prefix[:min(len(prefix), validation.DNS1035LabelMaxLength-len(random))] + random
}

// ValidateLabels checks the syntax of labels or of a selector.
func ValidateLabels(labels map[string]string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for key, value := range labels {
		errs = append(errs, rules.Invalid(path, key, keys.Problems(key))...)
		errs = append(errs, rules.Invalid(path, value, labelValueProblems(value))...)
	}
	return rules.InOrder(errs)
}

func validateAnnotations(annotations map[string]string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for key := range annotations {
		errs = append(errs, rules.Invalid(path, key, keys.Problems(strings.ToLower(key)))...)
	}
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		errs = append(errs, field.TooLong(path, "", apivalidation.TotalAnnotationSizeLimitB))
	}
	return rules.InOrder(errs)
}
