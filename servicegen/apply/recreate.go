package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// recreate replaces a Service whose successor has passed its dry run.
//
//  1. Delete the old Service, until the answer is definite: a delete that has timed out may yet
//     land. Stop if the server shows that it had no effect. In any doubt go on: after a delete
//     that did not land, a create is refused and does no harm.
//  2. Create the new one.
//  3. If that is refused and the name is free, put the old one back.
func (r *runner) recreate(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	// 1. The delete.
	noEffect, deleteErr := r.deleteForSure(ctx, step.Live)
	if noEffect || deleteErr != nil && r.stillStands(ctx, step.Live) {
		return nil, deleteErr
	}

	// 2. The create.
	attempt := r.createAgain(ctx, step.Live, step.Service, createTries)
	if isClientError(deleteErr) && attempt.ending == refused && meetsAnother(attempt.err) {
		attempt.ending = nameInDoubt // The old Service may still hold its own pins.
	}
	switch attempt.ending {
	case created:
		return r.completeCreate(ctx, step, attempt.stored)
	case oldStillThere:
		return nil, cmp.Or(deleteErr, attempt.err)
	case takenByAnother:
		return nil, &RecreateError{Lost: step.Service, Err: attempt.err, undoErr: errTakenByAnother}
	case nameInDoubt:
		return nil, cmp.Or(deleteErr, nameTaken(attempt.err))
	}

	// 3. The undo.
	restored, undoErr := r.restore(ctx, step.Live, step.Notes, attempt.err)
	switch {
	case errors.Is(undoErr, errNameTaken):
		return nil, cmp.Or(deleteErr, undoErr)
	case restored == nil:
		return nil, &RecreateError{Lost: step.Service, Err: attempt.err, undoErr: undoErr}
	case undoErr != nil:
		attempt.err = fmt.Errorf("%w; the update that completes the old Service failed too: %w", attempt.err, undoErr)
	}
	has := sets.New(shape.Allocations(&restored.Spec)...)
	lost := slices.DeleteFunc(shape.Allocations(&step.Live.Spec), has.Has)
	return nil, &UndoneError{Restored: restored, Err: attempt.err, lost: lost}
}

// deleteForSure is delete, sent again for as long as it is in doubt. Its preconditions make that safe.
func (r *runner) deleteForSure(ctx context.Context, live *corev1.Service) (noEffect bool, err error) {
	outlast(createTries, func() error {
		detached, cancel := detach(ctx)
		defer cancel()
		noEffect, err = r.delete(detached, live)
		if noEffect {
			return nil
		}
		return err
	})
	return noEffect, err
}

// stillStands reports whether the server has the Service, and is not deleting it. The error of a
// delete cannot say so if it came from a hook in the caller's client, as that looks like a lost answer.
func (r *runner) stillStands(ctx context.Context, live *corev1.Service) bool {
	found, known := r.lookUp(ctx, shape.Key(live))
	return known && !showsDeleteOf(found, live) && found.UID == live.UID
}

// restore creates old again, after it was deleted for a write that failed with cause. If the
// server refuses its node ports or addresses, it is better back without them. The Service is
// returned if it is back, even with an error.
func (r *runner) restore(
	ctx context.Context,
	old *corev1.Service,
	notes detail.Notes,
	cause error,
) (*corev1.Service, error) {
	body := bodyToPutBack(old)
	noteRefusal(body, notes, cause)
	mayHaveNodePorts := true
	// Each further round gives up the addresses or the node ports, so there are at most three.
	for {
		attempt := r.createAgain(ctx, old, body, undoTries)
		switch attempt.ending {
		case created:
			return r.completeUndo(ctx, old, attempt.stored, mayHaveNodePorts)
		case nameInDoubt:
			return nil, nameTaken(attempt.err)
		case oldStillThere, takenByAnother:
			return nil, attempt.err
		}
		if !giveUpRefusedAllocations(&body.Spec, attempt.err) {
			return nil, attempt.err
		}
		mayHaveNodePorts = mayHaveNodePorts && !blames(attempt.err, "nodeport")
		if meetsAnother(cause) {
			// The write may have been refused for that same value, and not for anything that
			// was desired. So it may be tried again.
			body.Annotations = maps.Clone(old.Annotations)
		}
	}
}

// bodyToPutBack returns the create that brings a Service back with its addresses and node ports.
func bodyToPutBack(old *corev1.Service) *corev1.Service {
	body := old.DeepCopy()
	apiserver.ClearIdentity(body)
	apiserver.DropUnshareableNodePorts(body.Spec.Ports, nil)
	return body
}

// noteRefusal edits svc so that no later pass destroys it for the same write, unless that failed
// for a reason that may pass.
func noteRefusal(svc *corev1.Service, notes detail.Notes, cause error) {
	if notes != nil && isRefusal(cause) {
		notes.PutRefusal(svc, cause)
	}
}

// giveUpRefusedAllocations edits spec to leave to the server the addresses or the node ports for
// which it may have refused a create. It reports whether that changed anything.
func giveUpRefusedAllocations(spec *corev1.ServiceSpec, err error) bool {
	before := len(shape.Allocations(spec))
	switch {
	case !isRefusal(err), inTerminatingNamespace(err):
	case blames(err, "clusterip") && shape.HasClusterIP(spec):
		shape.SetClusterIPs(spec, nil)
	default:
		// A policy need not name the field. And a dry run has had to leave these out.
		shape.ClearNodePorts(spec)
		spec.HealthCheckNodePort = 0
	}
	return len(shape.Allocations(spec)) < before
}

// blames reports whether the server's own refusal names a field, which is given in lower case.
func blames(err error, name string) bool {
	isTheServers := apierrors.IsInvalid(err) || apierrors.IsInternalError(err)
	return isTheServers && strings.Contains(strings.ToLower(err.Error()), name)
}
