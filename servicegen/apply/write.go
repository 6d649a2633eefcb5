package apply

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// write sends the write of a Service. It hands the client copies, since clients decode into
// their arguments.
func (r *runner) write(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := r.askFirst(ctx, step); err != nil {
		return nil, err
	}
	hasBody, hasLive := step.Service != nil, step.Live != nil
	switch {
	case step.Action == plan.Create && hasBody:
		created, err := r.client.Create(ctx, step.Service.DeepCopy())
		if err != nil {
			return nil, err
		}
		return r.completeCreate(ctx, step, created)
	case step.Action == plan.Update && hasBody && hasLive && step.Parking != nil:
		return r.updateByParking(ctx, step)
	case step.Action == plan.Update && hasBody && hasLive && step.NeedsFreeNodePort:
		return r.updateToFreeNodePort(ctx, step)
	case step.Action == plan.Update && hasBody && hasLive:
		return r.update(ctx, step.Live, step.Service)
	case step.Action == plan.Delete && hasLive && step.MakesWay:
		// A failure would skip the claimant, and so might leave no Service at all.
		_, err := r.deleteForSure(ctx, step.Live)
		return nil, err
	case step.Action == plan.Delete && hasLive:
		_, err := r.delete(ctx, step.Live)
		return nil, err
	case step.Action == plan.Recreate && hasBody && hasLive:
		return r.recreate(ctx, step)
	case step.Action == plan.Status && hasBody && (hasLive || r.services[step.Key].written != nil):
		return r.writeStatus(ctx, step)
	}
	return nil, errors.New("the step has an unknown action, or lacks its Service or Live")
}

// explainMissingUID adds the remedy to a server's refusal of a body that refers to an owner without a UID.
func explainMissingUID(body *corev1.Service, err error) error {
	if body == nil || !apierrors.IsInvalid(err) {
		return err
	}
	for _, ref := range body.OwnerReferences {
		if ref.UID == "" {
			const remedy = "pass it as the server stored it, or do without a reference by ownership.NoReference"
			return fmt.Errorf("the owner %s has no UID: %s: %w", text.Printable(ref.Kind+" "+ref.Name), remedy, err)
		}
	}
	return err
}

// delete deletes exactly the Service that was read. With an error, it also reports
// whether the request is sure to have had no effect.
func (r *runner) delete(ctx context.Context, live *corev1.Service) (noEffect bool, err error) {
	var preconditions metav1.Preconditions
	if live.UID != "" {
		preconditions.UID = ptr.To(live.UID)
	}
	if live.ResourceVersion != "" {
		preconditions.ResourceVersion = ptr.To(live.ResourceVersion)
	}
	err = r.client.Delete(ctx, shape.Key(live), preconditions)
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return false, nil
	case errors.Is(err, errors.ErrUnsupported):
		return true, err
	case !isClientError(err):
		return false, err
	}
	// client-go resends a request whose answer had a Retry-After. So this refusal may
	// be the answer to a second try, after a first that landed.
	found, known := r.lookUp(ctx, shape.Key(live))
	if known && showsDeleteOf(found, live) {
		return false, nil
	}
	return known, err
}

// showsDeleteOf reports whether found, which may be nil, is what a delete of live leaves.
func showsDeleteOf(found, live *corev1.Service) bool {
	return found == nil || found.UID == live.UID && found.DeletionTimestamp != nil
}

// writeStatus builds on an earlier write to the Service, which has made the
// step's own resourceVersion stale.
func (r *runner) writeStatus(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	live, merged := step.Live, step.Service.DeepCopy()
	if written := r.services[step.Key].written; written != nil {
		live = written
		merged = written.DeepCopy()
		merged.Status = *step.Service.Status.DeepCopy()
	}
	return r.client.UpdateStatus(ctx, live.DeepCopy(), merged)
}
