// Package strategic applies an end user's override as a strategic merge patch, the
// kind that "kubectl patch" sends by default.
//
// It stands apart from [servicegen] because apimachinery's strategicpatch links
// OpenAPI modules that the rest of svckit does without. Like servicegen, it is pure.
package strategic

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/override"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen"
)

// ApplyOverride is [servicegen.ApplyOverride], with the same locks and errors, but it
// merges the override's Spec, and then its Patch, as strategic merge patches. So a
// user's selector adds to the generated one, and the ports that they do not list
// stay. Patch may use directives such as "$patch": "delete". opts.Ports must be unset.
//
// Kubernetes matches the ports of such a patch by number alone, and so can lose one
// of 53/TCP and 53/UDP. Here they are always two ports:
//
//   - A port with a protocol matches by number and protocol, or else is added.
//   - A port without one matches a port of its number: the one with its name, or else
//     the first.
//   - It is an error to delete a number that has two protocols without saying which.
//
// The merge takes quadratic time. So no list in a patch may have more than 1,000
// entries, and nor may the ports of a Service whose ports it patches.
//
// New ports come before the generated ones.
func ApplyOverride(
	svc *corev1.Service,
	changes servicegen.Override,
	opts servicegen.OverrideOptions,
) (*corev1.Service, error) {
	edit, errs := override.Begin(svc, override.Changes(changes), override.Options{
		Allow: opts.Allow, Reject: opts.Reject, Ignore: opts.Ignore,
		Live: opts.Live, Path: opts.Path, ServerVersion: opts.ServerVersion,
	})
	if opts.Ports != "" {
		errs = append(errs, field.Forbidden(field.NewPath("Ports"), "a strategic merge patch has its own rule for ports"))
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	specPatch, err := patchOf(&changes.Spec)
	if err != nil {
		return nil, err
	}
	for _, text := range [][]byte{specPatch, changes.Patch} {
		m := merger{root: opts.Path, ports: edit.Service.Spec.Ports}
		applied := edit.Patch(text, m.merge)
		if applied && m.listedAt != nil {
			edit.ListedAt(m.listedAt)
		}
	}
	return edit.Finish()
}

// patchOf returns the patch that sets each field which spec sets.
func patchOf(spec *corev1.ServiceSpec) ([]byte, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		return nil, err
	}
	// Go encodes an unset targetPort as 0, which would undo the generated one.
	for _, port := range entriesOf(object, portsKey) {
		if port["targetPort"] == int64(0) {
			delete(port, "targetPort")
		}
	}
	return json.Marshal(mergepatch.Object{"spec": object})
}
