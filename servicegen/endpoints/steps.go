package endpoints

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/slicediff"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// steps orders the writes so that an address always has its new place before it
// loses its old one:
//
//  1. Create the new slices, and update those that hand nothing over.
//  2. Confirm each slice that has an address which another is about to drop, unless
//     step 1 wrote it. We may have read it from a stale cache, and an update that
//     changes nothing fails if so.
//  3. If all that succeeded, write the slices that hand over, and delete the empty
//     slices and the leftovers.
func (p *planner) steps(legacy *metav1.ObjectMeta) ([]plan.Step, error) {
	var gains, confirmations, cleanup []plan.Step
	heirs := p.heirs()
	for _, d := range slices.Concat(p.created, p.ours) {
		step, err := p.stepFor(d)
		if err != nil {
			return nil, err
		}
		needsConfirming := heirs.Has(d) && (step.Action == plan.None || step.Cleanup)
		if needsConfirming {
			confirmations = append(confirmations, confirmation(d.live))
		}
		switch {
		case step.Cleanup:
			cleanup = append(cleanup, step)
		case !needsConfirming:
			gains = append(gains, step)
		}
	}
	return slices.Concat(gains, confirmations, cleanup, p.retirements(legacy)), nil
}

func confirmation(live *discoveryv1.EndpointSlice) plan.Step {
	step := stepOn(plan.KindEndpointSlice, &live.ObjectMeta, plan.Update,
		"changes nothing, but confirms that it has the addresses that another slice drops")
	step.Slice = live.DeepCopy()
	return step
}

func (p *planner) stepFor(d *draft) (plan.Step, error) {
	meta := p.metadataFor(d)
	switch {
	case p.withoutCreates && (d.live == nil || d.handsOver):
		return stepOn(plan.KindEndpointSlice, meta, plan.None, "the Service is being deleted, so it gets no new slice"), nil
	case d.isTerminating() && len(d.live.Endpoints) == 0:
		return stepOn(plan.KindEndpointSlice, meta, plan.None, "is being deleted"), nil
	case len(d.endpoints) == 0 && !d.isTerminating():
		return deletion(plan.KindEndpointSlice, meta, "no longer needed"), nil
	case !d.changed:
		return stepOn(plan.KindEndpointSlice, meta, plan.None, "up to date"), nil
	}

	body, err := p.bodyFor(d, meta)
	if err != nil {
		return plan.Step{}, err
	}
	step := stepOn(plan.KindEndpointSlice, meta, plan.Create, "lists "+text.Count(len(body.Endpoints), "endpoint"))
	step.Slice = body
	step.Changes = slicediff.Changes(d.live, body)
	if d.live != nil {
		step.Action = plan.Update
		step.Reason = slicediff.Summarize(step.Changes)
		step.Cleanup = d.handsOver
	}
	return step, nil
}

// metadataFor returns a live slice's metadata, or takes a name for a new one.
func (p *planner) metadataFor(d *draft) *metav1.ObjectMeta {
	if d.live != nil {
		return &d.live.ObjectMeta
	}
	return &metav1.ObjectMeta{Namespace: p.wanted.svc.Namespace, Name: p.marks.nextName(d.addressType, p.taken)}
}

func (p *planner) bodyFor(d *draft, meta *metav1.ObjectMeta) (*discoveryv1.EndpointSlice, error) {
	body := &discoveryv1.EndpointSlice{ObjectMeta: *meta.DeepCopy(), AddressType: d.addressType}
	if _, err := p.marks.stamp(&body.ObjectMeta); err != nil {
		return nil, err
	}
	if len(d.endpoints) == 0 {
		return body, nil
	}
	for i := range d.ports.ports {
		body.Ports = append(body.Ports, *d.ports.ports[i].DeepCopy())
	}
	body.Endpoints = make([]discoveryv1.Endpoint, len(d.endpoints))
	for i, e := range d.endpoints {
		body.Endpoints[i] = p.wanted.render(e)
	}
	return body, nil
}

func stepOn(kind plan.Kind, meta *metav1.ObjectMeta, action plan.Action, reason string) plan.Step {
	key := types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}
	return plan.Step{Action: action, Kind: kind, Key: key, Reason: reason}
}

func deletion(kind plan.Kind, meta *metav1.ObjectMeta, reason string) plan.Step {
	step := stepOn(kind, meta, plan.Delete, reason)
	step.Cleanup = true
	if uid := meta.UID; uid != "" {
		step.Preconditions.UID = &uid
	}
	step.Preconditions.ResourceVersion = nilIfEmpty(meta.ResourceVersion)
	return step
}
