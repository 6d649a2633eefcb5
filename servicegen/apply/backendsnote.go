package apply

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// A Service notes the manager under which we have published its backends. So a later pass can
// withdraw them, and yet need not look for the slices of any other Service. The stored format is
// described in docs/formats.md.
const (
	backendsAnnotation = policy.KeyPrefix + "backends"
	backendsHead       = "v1;manager="
)

// notedManager returns "" if svc has no note that this release can read.
func notedManager(svc *corev1.Service) string {
	if svc == nil {
		return ""
	}
	manager, isReadable := strings.CutPrefix(svc.Annotations[backendsAnnotation], backendsHead)
	if !isReadable || len(policy.ValidateManager(manager, nil)) > 0 {
		return ""
	}
	return manager
}

// noteManager edits svc to note the manager, or none for "".
func noteManager(svc *corev1.Service, manager string) {
	if manager == "" {
		delete(svc.Annotations, backendsAnnotation)
		return
	}
	svc.Annotations = keys.Put(svc.Annotations, backendsAnnotation, backendsHead+manager)
}

// renote returns the update that changes only the note.
func renote(svc *corev1.Service, manager, reason string) plan.Step {
	body := svc.DeepCopy()
	noteManager(body, manager)
	step := plan.Step{Action: plan.Update, Key: shape.Key(svc), Reason: reason, Live: svc.DeepCopy(), Service: body}
	step.Changes = []plan.Change{noteChange(svc, body)}
	step.BackendsOf = step.Key
	return step
}

func noteChange(from, to *corev1.Service) plan.Change {
	change := plan.Change{Field: plan.FieldKey(plan.FieldAnnotations, backendsAnnotation)}
	if from != nil {
		change.From = text.PrintableAt(from.Annotations, backendsAnnotation)
	}
	change.To = text.PrintableAt(to.Annotations, backendsAnnotation)
	return change
}
