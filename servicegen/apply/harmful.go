package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// refuseHarmful gives an error to each member whose write the server would accept, and which would
// lose the Service or leave it without backends. It reports whether there was any.
func (ps *pass) refuseHarmful(ctx context.Context, p plan.Plan) (bool, error) {
	anyIsHarmful := false
	for i := range p.Steps {
		step := &p.Steps[i]
		isOwnWrite := step.Service != nil && !step.IsUndesired && step.BackendsOf == (types.NamespacedName{})
		if !isOwnWrite {
			continue
		}
		gone, err := ps.goneOwner(ctx, step)
		if err != nil {
			return false, err
		}
		harm := ps.unusableBackends(step)
		if gone != "" {
			harm = fmt.Errorf("the owner %s is gone or being deleted", gone)
		}
		if harm != nil {
			ps.putInError(step.Key, harm)
			anyIsHarmful = true
		}
	}
	if !anyIsHarmful {
		return false, nil
	}
	var err error
	ps.planner, err = plan.NewPlanner(ps.desired, ps.opts, ps.members...)
	return true, err
}

func (ps *pass) putInError(key types.NamespacedName, err error) {
	if i := slices.IndexFunc(ps.members, func(m plan.Member) bool { return shape.Key(m.Service) == key }); i >= 0 {
		ps.members[i].Err = err
		return
	}
	ps.members = append(ps.members, plan.Member{Service: ps.member(key).Service, Err: err})
}

// unusableBackends returns an error if the Service has backends, and none could be published after the write.
func (ps *pass) unusableBackends(step *plan.Step) error {
	backends := ps.backends[step.Key]
	if backends == nil || len(backends.list) == 0 {
		return nil
	}
	if ps.client.EndpointsClient() == nil {
		return missing("Endpoints client")
	}
	asIfStored := *step.Service
	asIfStored.UID = "trial"
	_, err := endpoints.Compute(&asIfStored, backends.listFor(step.Service), endpoints.Live{}, backends.opts)
	return err
}

// goneOwner describes an object that is gone, and to which the step would give an existing Service
// a reference because desired lists it. The garbage collector would then delete the Service.
func (ps *pass) goneOwner(ctx context.Context, step *plan.Step) (string, error) {
	if step.Live == nil {
		return "", nil
	}
	for _, ref := range step.Service.OwnerReferences {
		// The garbage collector never meets a reference without a UID, as no server stores one.
		if ref.UID == "" || ref.UID == ps.opts.Owner.UID || hasOwner(step.Live, ref.UID) {
			continue
		}
		owner := text.Printable(ref.Kind + " " + ref.Name)
		confirmed, err := ps.client.ConfirmOwner(ctx, step.Key.Namespace, ref)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
		case err != nil:
			return "", fmt.Errorf("confirm the owner %s: %w", owner, err)
		case !confirmed:
			return owner, nil
		}
	}
	return "", nil
}

func hasOwner(svc *corev1.Service, uid types.UID) bool {
	return slices.ContainsFunc(svc.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}
