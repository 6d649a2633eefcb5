package apply

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// Events returns an Event for each write, wait, refusal and warning. A pass that finds all as
// desired has none.
func (r Result) Events() []plan.Event {
	var events []plan.Event
	for i := range r.Outcomes {
		outcome := &r.Outcomes[i]
		isQuiet := outcome.State == Unchanged || outcome.State == Held
		// One failure can skip hundreds of slices.
		if !isQuiet && (outcome.State != Skipped || outcome.Step.Kind == "") {
			events = append(events, outcome.Event())
		}
		if len(outcome.Step.Warnings) > 0 &&
			(outcome.State == Unchanged || outcome.State == Applied || outcome.Stored != nil) {
			events = append(events, outcome.warning())
		}
	}

	warn := func(reason, message string) {
		events = append(events, plan.Event{
			Type: corev1.EventTypeWarning, Reason: reason, Message: text.EventMessage(message), Action: plan.Update,
		})
	}
	if len(r.SkippedBackends) > 0 {
		warn("BackendSkipped", rules.AsError(r.SkippedBackends).Error())
	}
	if len(r.Warnings) > 0 {
		warn("BackendWarning", strings.Join(r.Warnings, "; "))
	}
	return events
}

// Event returns the outcome as an Event, with a reason such as "ServiceUpdate",
// "ServiceUpdateFailed" or "EndpointSliceCreate".
func (o Outcome) Event() plan.Event {
	step := &o.Step
	kind := cmp.Or(string(step.Kind), "Service")
	event := plan.Event{
		Type:    corev1.EventTypeNormal,
		Reason:  kind + capitalized(string(step.Action)),
		Action:  step.Action,
		Related: corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: step.Key.Namespace, Name: step.Key.Name},
	}
	if step.Kind == plan.KindEndpointSlice {
		event.Related.APIVersion = discoveryv1.SchemeGroupVersion.String()
	}
	if o.isError() || o.State == NotKept || o.State == Skipped {
		event.Type = corev1.EventTypeWarning
	}

	message := step.String()
	switch o.State {
	case Applied:
		message = describeDone(step, kind)
	case NotKept:
		event.Reason += "NotKept"
		notKept := firstFew(o.NotKept, " ", plan.Change.String)
		message = describeDone(step, kind) + ", but the server stored it otherwise: " + notKept
	case NamespaceTerminating, Hidden, Skipped, Failed:
		for word := range strings.SplitSeq(string(o.State), "-") {
			event.Reason += capitalized(word)
		}
		message = o.String()
	}
	event.Message = text.EventMessage(message)
	return event
}

// warning returns one Event for all the warnings of the step.
func (o *Outcome) warning() plan.Event {
	event := o.Event()
	event.Type = corev1.EventTypeWarning
	event.Reason = "ServiceWarning"
	event.Message = text.EventMessage(fmt.Sprintf("Service %s: %s", o.Step.Key, strings.Join(o.Step.Warnings, "; ")))
	return event
}

func capitalized(word string) string {
	first := min(len(word), 1)
	return strings.ToUpper(word[:first]) + word[first:]
}

func describeDone(step *plan.Step, kind string) string {
	done := fmt.Sprintf("%sd %s %s", capitalized(string(step.Action)), kind, text.Printable(step.Key.String()))
	switch {
	case step.Action == plan.Status:
		return step.String()
	case step.Action == plan.Create && step.Kind == "" && !step.IsUndesired:
		return done
	}
	return done + ": " + step.Reason
}
