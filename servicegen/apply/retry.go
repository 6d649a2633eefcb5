package apply

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/succession"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// Retry says whether and when to make another pass, given the error that came with the
// Result. At most one of its results is set, so a Reconcile can return both as they are.
//
//   - If a request failed, or there was no plan, failure is err. Retry with backoff.
//   - Otherwise after is the sooner of RequeueAfter and, if a Service is blocked or in
//     conflict, one minute. An invalid Service asks for no retry: only an edit can mend it.
//
// Since a refusal is not passed on, report it through [Result.Events] or [Result.Condition].
func (r Result) Retry(err error) (after time.Duration, failure error) {
	if isFailure(err) {
		return 0, err
	}
	after = r.RequeueAfter
	for _, outcome := range r.Outcomes {
		if outcome.State == Refused && outcome.Step.Action != plan.Invalid {
			after = policy.Sooner(after, policy.RefusalPoll)
		}
	}
	return after, nil
}

// isFailure reports whether err holds anything besides refusals and waits.
func isFailure(err error) bool {
	switch err := err.(type) { //nolint:errorlint // Every branch counts, where errors.As stops at the first match.
	case nil, *PendingError:
		return false
	case *stepError:
		return !err.refused
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), isFailure)
	case interface{ Unwrap() error }:
		return err.Unwrap() == nil || isFailure(err.Unwrap())
	}
	return true
}

// Condition sums up a pass for the owner's status, given the owner's generation and the
// error that came with the Result. Pass it to meta.SetStatusCondition, which adds the time.
//
// Its type is "ServicesReady". It is true, with the reason "Reconciled", if every Service
// is as desired. Otherwise the reason is the first of these that applies: "Failed",
// "Invalid", which covers a skipped backend, "Conflict", "Blocked", "NotKept", "Waiting", "Held"
// and "AwaitingAddress", which is for a load balancer. The message also names a prune that waits.
// The condition does not say whether a selector finds ready pods.
func (r Result) Condition(generation int64, err error) metav1.Condition {
	condition := metav1.Condition{Type: "ServicesReady", Status: metav1.ConditionFalse, ObservedGeneration: generation}
	if isFailure(err) {
		condition.Reason = "Failed"
		if len(r.Outcomes) == 0 && errors.As(err, new(*plan.InvalidError)) {
			condition.Reason = "Invalid"
		}
		condition.Message = r.withWaitingPrune(err.Error())
		return condition
	}
	if len(r.SkippedBackends) > 0 {
		condition.Reason = "Invalid"
		condition.Message = r.withWaitingPrune(rules.AsError(r.SkippedBackends).Error())
		return condition
	}
	for _, reason := range []string{"Failed", "Invalid", "Conflict", "Blocked", "NotKept", "Waiting", "Held"} {
		if i := slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.conditionReason() == reason }); i >= 0 {
			condition.Reason = reason
			condition.Message = r.withWaitingPrune(r.Outcomes[i].Event().Message)
			return condition
		}
	}
	for _, outcome := range r.Outcomes {
		if outcome.existing != nil && succession.LacksAddress(outcome.existing) {
			condition.Reason = "AwaitingAddress"
			condition.Message = fmt.Sprintf("The load balancer of Service %s has no address yet", outcome.Step.Key)
			return condition
		}
	}
	// The message is the same after a write and after none, or each change would cost
	// two updates of the owner's status.
	condition.Status = metav1.ConditionTrue
	condition.Reason = "Reconciled"
	condition.Message = "The Services are as desired"
	return condition
}

// withWaitingPrune returns a condition's message, along with the first prune that waits.
func (r Result) withWaitingPrune(message string) string {
	message = text.EventMessage(message)
	i := slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.State == Waiting && o.Step.IsUndesired })
	if i < 0 || message == r.Outcomes[i].Event().Message {
		return message
	}
	return message + "; " + r.Outcomes[i].Event().Message
}

// conditionReason returns why the outcome makes a condition false, or "" if it does not.
func (o Outcome) conditionReason() string {
	switch {
	case o.State == Applied, o.State == Unchanged:
		return ""
	case o.State == Held:
		return "Held"
	case o.State == Failed:
		return "Failed"
	case o.State == NotKept:
		return "NotKept"
	case o.State != Refused:
		return "Waiting"
	case o.Step.Action == plan.Conflict:
		return "Conflict"
	case o.Step.Action == plan.Blocked:
		return "Blocked"
	}
	return "Invalid"
}
