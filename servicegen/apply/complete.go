package apply

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/svckit/svckit/internal/fieldset"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// completeCreate follows a create or recreate with an update, if there is something that
// the create could not carry: the note that stops a loop of recreates, or who owns
// which field.
func (r *runner) completeCreate(ctx context.Context, step plan.Step, created *corev1.Service) (*corev1.Service, error) {
	stored, err := r.amend(ctx, created, func(svc *corev1.Service) {
		noteIfNotKept(svc, step)
		restoreManagers(svc, created, step.Live)
	})
	if err != nil {
		return nil, fmt.Errorf("created, but the update that completes it failed: %w", err)
	}
	return stored, nil
}

// noteIfNotKept edits stored, the answer to a create, if the next pass would recreate it because
// a webhook has overridden a field that no update can change.
func noteIfNotKept(stored *corev1.Service, step plan.Step) {
	mayRecreate := step.Recreate == plan.RecreateIfLossless || step.Recreate == plan.RecreateAlways
	if step.Notes == nil || !mayRecreate {
		return
	}
	var fields []plan.Field
	for _, change := range step.NotKept(stored) {
		fields = append(fields, change.Field)
	}
	if len(fields) > 0 {
		step.Notes.PutNotKept(stored, fields)
	}
}

// completeUndo is completeCreate for an old Service that was put back. It returns that even with
// an error. mayHaveNodePorts is false if the server said that one of those is taken.
func (r *runner) completeUndo(
	ctx context.Context, old, restored *corev1.Service, mayHaveNodePorts bool,
) (*corev1.Service, error) {
	stored, err := r.amend(ctx, restored, func(svc *corev1.Service) {
		restoreManagers(svc, restored, old)
		// An update lets ports share a nodePort where a create does not, and a policy may be
		// only for new Services.
		if mayHaveNodePorts && !maps.Equal(shape.NodePorts(&svc.Spec), shape.NodePorts(&old.Spec)) {
			svc.Spec.Ports = shape.ClonePorts(old.Spec.Ports)
		}
	})
	if err != nil {
		return restored, err
	}
	return stored, nil
}

// amend applies edit to a Service that was just created, and sends the update if that
// changes anything. No later pass can make up for this update, so it outlasts errors that may
// pass. One of those is a conflict, as other controllers are quick to write to a new Service.
func (r *runner) amend(ctx context.Context, live *corev1.Service, edit func(*corev1.Service)) (*corev1.Service, error) {
	if live == nil {
		return nil, nil
	}
	var stored *corev1.Service
	var err error
	outlast(createTries, func() error {
		edited := live.DeepCopy()
		edit(edited)
		if reflect.DeepEqual(live, edited) {
			stored, err = live, nil
			return nil
		}
		updateCtx, cancel := detach(ctx)
		defer cancel()
		if stored, err = r.client.Update(updateCtx, live.DeepCopy(), edited); err == nil {
			return nil
		}
		switch found, known := r.lookUp(ctx, shape.Key(live)); {
		case !known:
		case found == nil || found.UID != live.UID:
			return nil // There is nothing left to amend.
		default:
			live = found
		}
		return err
	})
	return stored, err
}

// restoreManagers edits svc, which began as created, to give others the fields that they managed
// in old. A create makes every field ours, whatever managedFields it is sent. Another manager's next
// apply would then conflict, or remove nothing, and an apply under our name would remove their keys.
func restoreManagers(svc, created, old *corev1.Service) {
	if old == nil {
		return
	}
	// The status did not survive, so neither do its managers.
	isOfStatus := func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource != "" }
	isOurs := func(entry metav1.ManagedFieldsEntry) bool { return hasManager(created.ManagedFields, entry) }
	theirs := slices.DeleteFunc(old.DeepCopy().ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return isOfStatus(entry) || isOurs(entry)
	})
	if len(theirs) == 0 {
		return
	}
	theirFields := &fieldpath.Set{}
	for _, entry := range theirs {
		theirFields = theirFields.Union(fieldset.Of(entry))
	}
	for _, entry := range old.ManagedFields {
		if isOurs(entry) { // What we shared with them stays shared.
			theirFields = theirFields.Difference(fieldset.Of(entry))
		}
	}
	for i, entry := range svc.ManagedFields {
		if isOurs(entry) {
			svc.ManagedFields[i].FieldsV1 = fieldset.Encode(fieldset.Of(entry).Difference(theirFields))
		}
	}
	// Those who have written since the create keep the entries that they have now.
	for _, entry := range theirs {
		if !hasManager(svc.ManagedFields, entry) {
			svc.ManagedFields = append(svc.ManagedFields, entry)
		}
	}
}

func hasManager(entries []metav1.ManagedFieldsEntry, of metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == of.Manager && entry.Operation == of.Operation && entry.Subresource == of.Subresource
	})
}
