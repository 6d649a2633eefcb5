package apply

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/servicegen/plan"
)

// OutcomeState is how a step ended.
type OutcomeState string

// The states.
const (
	// Unchanged is a none step.
	Unchanged OutcomeState = "unchanged"
	// Held is a member that is not as desired, and is kept as it is by its Hold or because the
	// owner is being deleted.
	Held OutcomeState = "held"
	// Applied is a write that succeeded.
	Applied OutcomeState = "applied"
	// NotKept is a write that the server accepted but stored otherwise, so
	// that every pass may send it again. The cause is a webhook, or a server older
	// than [plan.MergeOptions].ServerVersion says.
	NotKept OutcomeState = "not-kept"
	// Waiting is a wait step, or a prune whose successor is not ready.
	Waiting OutcomeState = "waiting"
	// Hidden is a create that met something the Reader did not show: a Service of
	// that name, or one that holds a pin. If the cache only lags, the next pass
	// settles it. If it filters, plan again with an uncached Reader. For an EndpointSlice
	// it is also an update or delete that found the slice changed.
	Hidden OutcomeState = "hidden"
	// Refused is a blocked, conflict or invalid step.
	Refused OutcomeState = "refused"
	// Skipped is a write that was not sent, because of an earlier failure or at the
	// choice of [RunEach]'s caller.
	Skipped OutcomeState = "skipped"
	// Failed is a write that returned an error. It may have landed all the same.
	Failed OutcomeState = "failed"
	// NamespaceTerminating is a create or recreate in a namespace that is being
	// deleted. It is no error, and there is nothing to retry.
	NamespaceTerminating OutcomeState = "namespace-terminating"
)

// Outcome is what became of one step.
type Outcome struct {
	Step  plan.Step
	State OutcomeState
	// Stored is the Service after an unchanged step or a successful write, unless
	// there is none.
	Stored *corev1.Service
	// NotKept goes with that state. From is what was sent and To what was stored.
	NotKept []plan.Change
	// Err is the cause of a hidden, refused or failed step.
	Err error

	// existing is the desired Service of this name that is ours and stands after the step.
	existing *corev1.Service
}

// String returns the outcome as one line, for people.
func (o Outcome) String() string {
	parts := []string{fmt.Sprintf("%s (%s)", o.Step, o.State)}
	if len(o.NotKept) > 0 {
		parts = append(parts, firstFew(o.NotKept, " ", plan.Change.String))
	}
	line := strings.Join(parts, " ")
	if o.Err != nil && o.State != Refused {
		line += ": " + o.Err.Error()
	}
	return line
}

// Result is what became of a plan.
type Result struct {
	// Outcomes has an entry for each step, in order. The step that stands for the slices of a
	// Service has one for each of those instead, and a Service that is put back has one more.
	// If a refused create led to a second plan, the writes that had gone through come first.
	Outcomes []Outcome
	// SkippedBackends and Warnings are as in [plan.Plan].
	SkippedBackends field.ErrorList
	Warnings        []string
	// RequeueAfter is when to look again though nothing failed, or zero if there
	// is no need.
	RequeueAfter time.Duration
}

// Service returns the stored Service with the given key, with its UID, addresses and node ports,
// if the pass has left it as desired or as near to that as the server will store it. Otherwise it
// returns nil, so it never gives a node port that the Service has only on the way to its own.
func (r Result) Service(key types.NamespacedName) *corev1.Service {
	var stored *corev1.Service
	for i := range r.Outcomes {
		outcome := &r.Outcomes[i]
		if outcome.Step.Key != key || outcome.Step.Kind != "" {
			continue
		}
		if outcome.Stored == nil || outcome.Step.IsUndesired {
			return nil
		}
		stored = outcome.Stored
	}
	return stored
}

// Existing is [Result.Service] for a desired Service that stands and is yours, even if it is held,
// in error, blocked or halfway through a change. Its values may be about to change.
func (r Result) Existing(key types.NamespacedName) *corev1.Service {
	for _, outcome := range slices.Backward(r.Outcomes) {
		if outcome.Step.Key == key && outcome.Step.Kind == "" {
			return outcome.existing
		}
	}
	return nil
}
