package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/plan"
)

// Run sends the writes of a plan, in order. An Applier that is no [Client] can create, update and
// prune. Any other step fails for lack of what it needs.
//
// A failure stops the later steps for that Service, the steps that need what it was to release,
// and the prunes that it is the successor of; all else goes on. A failed update never turns into
// a recreate. Deleting what is already gone is a success.
//
// No Service is deleted or moved for a write that has not passed a dry run. If the write fails
// all the same, the Service is put back. The error of a recreate is then an *[UndoneError], or a
// *[RecreateError] if that fails too. Once the delete is sent, these requests go out even if ctx
// is cancelled, and are tried again for some seconds after an error that may pass.
//
// An update that renames a port goes over a bridge of slices, if the client may write those. No
// step waits for that. After the last one, Run waits until Kubernetes' own slices have the new name,
// but no bridge stands for more than 30 seconds. If the time runs out during a step, the client is
// called from a second goroutine.
//
// A Service with a ready backend is pruned only once each possible successor has one too. A Service
// that selects other pods and has no backend at all, such as an idle canary's, counts as one only
// during a rollout or in its first ten minutes.
//
// The Result is complete even with an error, which joins the refusals and the failures, and
// spells out the first twenty. A create that merely finds its name taken, or a write that finds a
// slice changed, is neither: that is the [Hidden] outcome and a short RequeueAfter.
//
// # How a recreate is sent
//
//  1. The create is sent as a dry run. That catches a missing IP family, a node port that another
//     Service holds, and a refusal by RBAC, a quota or a webhook. If the new Service pins a value that
//     a dry run cannot check, the old one is tried too, as it may have to be put back.
//  2. The old Service is deleted, with its UID and resourceVersion as preconditions. From here on each
//     request has five minutes, and waits out client-go's rate limiter.
//  3. The new one is created. After an error the server is asked what is there, as the create may have
//     landed. An error that may pass is retried for 3 seconds here, and for 50 in the next step.
//  4. If the create did fail, the old Service is put back. A cluster IP that is taken and a node port
//     that is out of range end here, since a dry run cannot see them. If another Service has taken one
//     of the old values, it comes back without its addresses or its node ports, and the error says
//     which. If a policy refuses its node ports in a create, it gets them back by an update.
//  5. If others managed fields of the old Service, an update gives those back to them. That needs a
//     Reader which does not strip managedFields.
//
// A Service that was recreated or put back has a new UID and an empty status.
func Run(ctx context.Context, applier Applier, p plan.Plan) (Result, error) {
	if result, isQuiet := quietResult(p); isQuiet {
		return result, nil
	}
	r := newRunner(applier, p)
	var errs []error
	for i := range p.Steps {
		errs = append(errs, r.finishFollowedBridges(ctx, &p.Steps[i])...)
		errs = append(errs, r.take(ctx, &p.Steps[i])...)
	}
	errs = append(errs, r.finishBridges(ctx)...)
	return r.result, policy.JoinErrors(errs)
}

// quietResult is a short cut past the runner, for a plan that finds every Service as desired.
func quietResult(p plan.Plan) (result Result, isQuiet bool) {
	for i := range p.Steps {
		step := &p.Steps[i]
		isSettled := step.Action == plan.None && step.Err == nil && !step.HasFailed && !step.IsBehind && step.Wait == 0
		if !isSettled || step.Service != nil || step.Later != nil || step.IsUndesired || hasBridgeNote(step.Live) {
			return Result{}, false
		}
	}
	result = emptyResult(p)
	for i := range p.Steps {
		step := &p.Steps[i]
		outcome := Outcome{Step: *step, State: Unchanged, Stored: step.Live}
		if step.Kind == "" && isStanding(step.Live) {
			outcome.existing = step.Live
		}
		result.Outcomes = append(result.Outcomes, outcome)
	}
	return result, true
}

// RunEach is [Run] for a controller that applies other objects between its Services.
// It hands each step to around, which calls run to carry it out, and it stops at the
// first error that around returns. A write that is not run counts as skipped. Any
// other step sends nothing, and has the same outcome whether it is run or not.
func RunEach(
	ctx context.Context,
	applier Applier,
	p plan.Plan,
	around func(step plan.Step, run func() error) error,
) (Result, error) {
	if around == nil {
		return Result{}, missing("function")
	}
	r := newRunner(applier, p)
	var err error
	for _, step := range p.Steps {
		wasRun := false
		err = cmp.Or(err, policy.JoinErrors(r.finishFollowedBridges(ctx, &step)))
		if err == nil {
			err = around(step, sync.OnceValue(func() error {
				wasRun = true
				return policy.JoinErrors(r.take(ctx, &step))
			}))
		}
		switch {
		case wasRun:
		case step.Action.Writes():
			r.conclude(ctx, Outcome{Step: step, State: Skipped})
		default:
			r.take(ctx, &step)
		}
	}
	bridgeErr := policy.JoinErrors(r.finishBridges(ctx))
	return r.result, cmp.Or(err, bridgeErr)
}

// runner is one run of a plan.
type runner struct {
	client Client
	steps  []plan.Step
	result Result

	// services has what has become of each Service so far.
	services map[types.NamespacedName]progress
	// unready has the desired Services whose writes have left them not ready.
	unready []unreadyService
	// trials and ways are made on first use.
	trials *trials
	ways   map[types.NamespacedName]*way
	// sliceVersions has the resourceVersion of each slice that has been written. A slice is
	// written twice if it is confirmed first, and a webhook may edit it even then.
	sliceVersions map[types.NamespacedName]string
	// readiness has that of each Service that a prune has asked about.
	readiness map[types.NamespacedName]readiness
	// bridges are those that may stand, oldest first.
	bridges []*openBridge
}

// progress is what has become of one Service.
type progress struct {
	// existing is the Service, if it stands and is ours, and wasSeen is true once that is known.
	existing *corev1.Service
	wasSeen  bool
	// written is the server's last answer to a write.
	written *corev1.Service
	// backends are those to publish again if the Service is put back.
	backends *memberBackends
	// hasNewUID is true once it has been recreated, or put back after a recreate.
	hasNewUID bool
	// isStopped is true after a step that was refused, failed or skipped.
	isStopped bool
	// lacksBackends is true once an address may not have reached its slice, and hasStaleSlices
	// once a slice was not as it was read.
	lacksBackends, hasStaleSlices bool
}

func newRunner(applier Applier, p plan.Plan) *runner {
	return &runner{
		client:   asClient(applier),
		steps:    p.Steps,
		services: map[types.NamespacedName]progress{},
		result:   emptyResult(p),
	}
}

// emptyResult returns the result of a plan before its first step.
func emptyResult(p plan.Plan) Result {
	return Result{
		Outcomes:        make([]Outcome, 0, len(p.Steps)),
		SkippedBackends: slices.Clone(p.SkippedBackends),
		Warnings:        slices.Clone(p.Warnings),
	}
}

// take runs a step, adds it to the result, and returns its share of the error.
func (r *runner) take(ctx context.Context, step *plan.Step) []error {
	if step.Controller != "" && step.Action.Writes() {
		ctx = context.WithValue(ctx, controllerKey{}, step.Controller)
	}
	if backends, ok := step.Later.(*memberBackends); ok {
		return r.publish(ctx, step.BackendsOf, backends)
	}
	return r.conclude(ctx, r.run(ctx, *step))
}

// conclude records an outcome, and puts back the Services that made way for it in vain.
func (r *runner) conclude(ctx context.Context, outcome Outcome) []error {
	errs := r.record(outcome)
	r.watchLeftBridge(ctx, &outcome)
	for _, putBack := range r.settleWays(ctx, outcome) {
		errs = append(errs, r.record(putBack)...)
		errs = append(errs, r.putBackSlices(ctx, putBack)...)
	}
	return errs
}

// record adds an outcome to the result, and returns its share of the error.
func (r *runner) record(outcome Outcome) []error {
	step := &outcome.Step
	r.result.RequeueAfter = policy.Sooner(r.result.RequeueAfter, step.Wait)
	if outcome.State == Hidden {
		r.result.RequeueAfter = policy.Sooner(r.result.RequeueAfter, policy.NextPass)
	}
	if step.Kind == "" {
		outcome.existing = r.recordService(&outcome)
	} else {
		r.recordSlice(&outcome)
	}
	r.result.Outcomes = append(r.result.Outcomes, outcome)
	if !outcome.isError() {
		return nil
	}
	return []error{&stepError{
		action: step.Action, kind: step.Kind, key: step.Key, refused: outcome.State == Refused, err: outcome.Err,
	}}
}

// recordService returns the Service that exists after the outcome, if it is ours.
func (r *runner) recordService(outcome *Outcome) *corev1.Service {
	step := &outcome.Step
	now := r.services[step.Key]
	if !now.wasSeen {
		now.existing = step.Live
		now.wasSeen = true
	}
	switch outcome.State {
	case Applied, NotKept:
		now.written = outcome.Stored
		now.existing = outcome.Stored
	case Hidden, Refused, Failed, Skipped, NamespaceTerminating:
		now.isStopped = true
		now.existing = outcome.survivor(now.existing)
	}
	if step.IsUndesired || !isStanding(now.existing) {
		now.existing = nil
	}
	if step.Action == plan.Recreate && now.existing != nil && step.Live != nil {
		now.hasNewUID = now.existing.UID != step.Live.UID
	}
	r.services[step.Key] = now
	r.noteIfUnready(outcome, now.existing)
	return now.existing
}

// survivor returns what is left of live after an outcome that is no success.
func (o *Outcome) survivor(live *corev1.Service) *corev1.Service {
	var undone *UndoneError
	switch {
	case errors.As(o.Err, &undone):
		return undone.Restored
	case o.Step.Action == plan.Conflict, o.Step.Adopts, o.State == Hidden, o.State == NamespaceTerminating,
		errors.As(o.Err, new(*RecreateError)):
		return nil
	}
	return live
}

func (r *runner) run(ctx context.Context, step plan.Step) Outcome {
	switch {
	case step.HasFailed:
		return Outcome{Step: step, State: Failed, Err: step.Err}
	case step.Err != nil:
		return Outcome{Step: step, State: Refused, Err: step.Err}
	case step.Action == plan.None && step.IsBehind:
		return Outcome{Step: step, State: Held}
	case step.Action == plan.None:
		return Outcome{Step: step, State: Unchanged, Stored: step.Live}
	case step.Action == plan.Wait:
		return Outcome{Step: step, State: Waiting}
	case r.mustSkip(&step):
		return Outcome{Step: step, State: Skipped}
	case step.Kind != "":
		return r.runSlice(ctx, step)
	}
	if step.IsUndesired && step.Cleanup {
		if until := r.delays(step.AsExposed); until != "" {
			return postponedPrune(step, until)
		}
		switch until, err := r.awaitsBackend(ctx, step); {
		case err != nil:
			return outcomeOfError(step, err)
		case until != "":
			return postponedPrune(step, until)
		}
	}

	step = r.prunedForQuota(ctx, step)
	if err := r.saveBackends(ctx, &step); err != nil {
		return outcomeOfError(step, err)
	}
	stored, err := r.write(ctx, step)
	if err != nil {
		return outcomeOfError(step, err)
	}
	if notKept := step.NotKept(stored); len(notKept) > 0 {
		return Outcome{Step: step, State: NotKept, Stored: stored, NotKept: notKept}
	}
	return Outcome{Step: step, State: Applied, Stored: stored}
}

// mustSkip reports whether a write relies on an earlier step that did not go through.
func (r *runner) mustSkip(step *plan.Step) bool {
	if step.BackendsOf != (types.NamespacedName{}) {
		of := r.services[step.BackendsOf]
		return of.hasStaleSlices || step.Cleanup && of.lacksBackends
	}
	isStopped := func(key types.NamespacedName) bool { return r.services[key].isStopped }
	return isStopped(step.Key) || slices.ContainsFunc(step.Needs, isStopped)
}

func outcomeOfError(step plan.Step, err error) Outcome {
	switch {
	case inTerminatingNamespace(err):
		return Outcome{Step: step, State: NamespaceTerminating}
	case step.Action == plan.Create && meetsAnother(err), errors.Is(err, errNameTaken):
		return Outcome{Step: step, State: Hidden, Err: err}
	}
	return Outcome{Step: step, State: Failed, Err: explainMissingUID(step.Service, err)}
}

// isError reports whether the outcome has a share in the error of [Run].
func (o *Outcome) isError() bool {
	isOnlyStale := o.State == Hidden && (o.Step.Kind != "" || apierrors.IsAlreadyExists(o.Err))
	return o.Err != nil && !isOnlyStale
}
