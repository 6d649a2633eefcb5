package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// No step waits for a bridge, since it might close something. A bridge goes at the first of these:
//
//  1. Before a write for another Service, if its own slices have followed.
//  2. After the last step, once they have.
//  3. When its time is up, even in the middle of a step.

// openBridge is the bridge that a Service may have.
type openBridge struct {
	svc *corev1.Service
	// ends is when the Service's own slices have had their time to follow.
	ends time.Time
	// expiry deletes the bridge at that time, and then closes expired.
	expiry  *time.Timer
	expired chan struct{}
}

// bridgeOf returns nil if the Service has no open bridge.
func (r *runner) bridgeOf(key types.NamespacedName) *openBridge {
	for _, bridge := range r.bridges {
		if shape.Key(bridge.svc) == key {
			return bridge
		}
	}
	return nil
}

// watchLeftBridge looks for the note of a bridge on a Service of ours that outlasts its step.
func (r *runner) watchLeftBridge(ctx context.Context, outcome *Outcome) {
	step := &outcome.Step
	svc := r.services[step.Key].existing
	if step.IsUndesired && outcome.State == Waiting {
		svc = step.Live // Its prune may wait for long.
	}
	if step.Kind == "" && hasBridgeNote(svc) && !step.LeavesBridge {
		r.watchBridge(ctx, svc)
	}
}

// watchBridge has the bridge of a Service removed in this run.
func (r *runner) watchBridge(ctx context.Context, svc *corev1.Service) {
	if r.bridgeOf(shape.Key(svc)) != nil {
		return
	}
	bridge := &openBridge{
		svc:     svc.DeepCopy(),
		ends:    time.Now().Add(timeToFollow), //nolint:forbidigo // A bridge's life is bounded by the clock.
		expired: make(chan struct{}),
	}
	bridge.expiry = time.AfterFunc(timeToFollow, func() {
		defer close(bridge.expired)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeToRemove)
		defer cancel()
		_ = r.deleteBridge(ctx, bridge.svc) // removeBridge tries again, and reports what is left.
	})
	r.bridges = append(r.bridges, bridge)
}

// finishFollowedBridges removes, before a write, the oldest bridges that are no longer needed.
func (r *runner) finishFollowedBridges(ctx context.Context, next *plan.Step) []error {
	var errs []error
	for len(r.bridges) > 0 && next.Action.Writes() {
		key := shape.Key(r.bridges[0].svc)
		// After a failed write, only finishBridges finds out which names the Service has.
		now := r.services[key]
		if key == cmp.Or(next.BackendsOf, next.Key) || now.isStopped || now.existing == nil ||
			!r.haveSlicesFollowed(ctx, now.existing) {
			break
		}
		errs = append(errs, r.finishOldestBridge(ctx)...)
	}
	return errs
}

// finishBridges waits for each bridge to be no longer needed, and removes it.
func (r *runner) finishBridges(ctx context.Context) []error {
	var errs []error
	for len(r.bridges) > 0 {
		errs = append(errs, r.finishOldestBridge(ctx)...)
	}
	return errs
}

// finishOldestBridge is removeBridge for a Service whose outcomes are recorded already.
func (r *runner) finishOldestBridge(ctx context.Context) []error {
	bridge := r.bridges[0]
	r.bridges = r.bridges[1:]
	key := shape.Key(bridge.svc)
	stored, err := r.removeBridge(ctx, bridge)
	if err != nil {
		step := plan.Step{Action: plan.Delete, Kind: plan.KindEndpointSlice, Key: key, Reason: "the bridge of a renamed port"}
		step.BackendsOf = key
		return r.record(Outcome{Step: step, State: Failed, Err: err})
	}
	if stored != nil {
		r.replaceStored(key, stored)
	}
	return nil
}

// replaceStored makes the result show a later version of a Service.
func (r *runner) replaceStored(key types.NamespacedName, stored *corev1.Service) {
	replace := func(svc **corev1.Service) {
		if *svc != nil {
			*svc = stored
		}
	}
	now := r.services[key]
	replace(&now.existing)
	replace(&now.written)
	r.services[key] = now
	for i := range slices.Backward(r.result.Outcomes) {
		if outcome := &r.result.Outcomes[i]; outcome.Step.Key == key && outcome.Step.Kind == "" {
			replace(&outcome.Stored)
			replace(&outcome.existing)
			return
		}
	}
}

// removeBridge waits for the Service's own slices to follow, and deletes the bridge and then
// its note, even if ctx is cancelled. It returns the Service as stored, or nil if that is gone.
func (r *runner) removeBridge(ctx context.Context, bridge *openBridge) (*corev1.Service, error) {
	if !bridge.expiry.Stop() {
		<-bridge.expired
	}
	svc := bridge.svc
	waiting, stopWaiting := context.WithDeadline(ctx, bridge.ends)
	defer stopWaiting()
	timeLeft := max(time.Until(bridge.ends), 0) //nolint:forbidigo // As in watchBridge.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeLeft+timeToRemove)
	defer cancel()

	// A write that failed may have landed, so only the server knows the ports' names.
	current, known := r.lookUp(ctx, shape.Key(svc))
	if !known {
		current = cmp.Or(r.services[shape.Key(svc)].written, svc)
	}
	if current == nil || current.UID != svc.UID {
		return nil, r.deleteBridge(ctx, svc)
	}
	r.awaitOwnSlices(waiting, current)
	if err := r.deleteBridge(ctx, svc); err != nil {
		return nil, err
	}
	return r.amend(ctx, current, func(svc *corev1.Service) { delete(svc.Annotations, bridgeAnnotation) })
}

// awaitOwnSlices returns when the bridge is no longer needed, or ctx ends.
func (r *runner) awaitOwnSlices(ctx context.Context, svc *corev1.Service) {
	ticker := time.NewTicker(bridgePoll)
	defer ticker.Stop()
	for !r.haveSlicesFollowed(ctx, svc) {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// haveSlicesFollowed is also true if we may not find out. Slices of ours are written in the Service's own steps.
func (r *runner) haveSlicesFollowed(ctx context.Context, svc *corev1.Service) bool {
	if !shape.SelectsPods(&svc.Spec) {
		return true
	}
	own, bridge, err := r.slicesOf(ctx, svc)
	if err != nil {
		return !mayPass(err)
	}
	return !needsBridge(svc, own, bridge)
}
