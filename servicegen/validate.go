package servicegen

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit"
	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// InvalidError is bad input, with all of its problems.
type InvalidError = svckit.InvalidError

// ValidateOptions adjust [Validate], [ValidateUpdate] and [Warnings].
type ValidateOptions struct {
	// Path is where the Service is in your own resource. Errors and warnings name
	// their fields below it.
	Path *field.Path
	// ServerVersion selects the rules that differ by Kubernetes version. Nil refuses
	// only what every supported version refuses.
	ServerVersion *version.Version
}

// Validate returns every reason for which the API server would refuse to create
// svc. It cannot know what depends on the cluster: its ranges and IP families,
// what is taken, quotas and webhooks.
//
// A Service with more than 20,000 ports, which is svckit's limit, gets that one error.
//
// It reports all problems where the server stops at a bad address, and spells
// spec.loadBalancerSourceRanges as manifests do.
//
// It lets an owner reference without a UID pass, which a real server refuses, since fake clients give
// owners none.
func Validate(svc *corev1.Service, opts ValidateOptions) field.ErrorList {
	if errs := validateSize(svc, opts.Path); len(errs) > 0 {
		return errs
	}
	return podtemplate.Excuse(svc, apiserver.VersionOf(opts.ServerVersion).ValidateCreate(svc, opts.Path), opts.Path)
}

// validateSize refuses a Service that is missing, or too large to be read any further.
func validateSize(svc *corev1.Service, root *field.Path) field.ErrorList {
	switch {
	case svc == nil:
		return field.ErrorList{field.Required(root.Child("spec"), "there is no Service")}
	case len(svc.Spec.Ports) > policy.MaxPorts:
		return field.ErrorList{field.TooMany(rules.PathOf(root, rules.Ports), len(svc.Spec.Ports), policy.MaxPorts)}
	}
	return nil
}

// Warnings returns what the API server would warn of if it accepted svc: deprecated
// fields, fields that the Service's type ignores, and oddly spelt addresses. An
// admission webhook can return the strings as they are.
//
// Each is one line that starts with the path of a field. The words are not the
// server's, and may change. After 20 warnings, a last line counts the rest. A
// Service with too many ports for [Validate] gets none.
func Warnings(svc *corev1.Service, opts ValidateOptions) []string {
	if len(validateSize(svc, opts.Path)) > 0 {
		return nil
	}
	return apiserver.VersionOf(opts.ServerVersion).Warnings(svc, opts.Path)
}

// Name returns a Service name that every supported server accepts, and that is
// also a valid label value. A valid name passes unchanged. Any other text gives
// its readable part, cut to fit, and a 64-bit hash of the whole. The result for
// a given text will never change.
func Name(text string) string { return names.Fit(text) }
