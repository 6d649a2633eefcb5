package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
)

// updateByParking moves a Service off its node ports, in the two updates that the server needs
// for that: one that parks the numbers on spare ports, and one that drops those.
func (r *runner) updateByParking(ctx context.Context, step plan.Step) (*corev1.Service, error) {
	parked, err := r.update(ctx, step.Live, step.Parking)
	if err != nil {
		return nil, err
	}
	// A lone unnamed port has a name for as long as it has a neighbour. Kubernetes has to see that
	// name before it goes again, or it might write it into the slices after the second bridge is gone.
	if r.bridged != nil && shape.SelectsPods(&parked.Spec) {
		current, err := r.removeBridge(ctx)
		if err != nil {
			return nil, fmt.Errorf("remove the bridge of a renamed port: %w", err)
		}
		if current != nil {
			parked = current
		}
	}
	body := parked.DeepCopy()
	body.Spec.Ports = portdiff.Merge(step.Service.Spec.Ports, parked.Spec.Ports)
	return r.update(ctx, parked, body)
}
