package syncer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Result is what became of a pass, a sweep or a teardown.
type Result struct {
	// Result has the outcomes on both sides, in order. Its Retry is what a Reconcile should return.
	apply.Result
	// SourceService is the source as [Syncer.Sync] last read it, to record the Events on. It
	// is nil if there is none.
	SourceService *corev1.Service
	// Withheld is what [translate.Options.Untrusted] keeps from the target.
	Withheld field.ErrorList

	// sides has the side of each outcome.
	sides []translate.Side
	// isUntrusted is true if a tenant whom we do not trust reads the Events.
	isUntrusted bool
}

// Events returns the Events of both sides, a warning for what is withheld, and the node ports that a
// target has got in place of its source's. Under [translate.Options.Untrusted] they have none of the
// words of the target's server, which can speak of other tenants. The error of the pass has those.
func (r Result) Events() []plan.Event {
	var events []plan.Event
	for i, outcome := range r.Outcomes {
		isTargets := i < len(r.sides) && r.sides[i] == translate.Target
		if isTargets && r.isUntrusted {
			outcome = withoutHostsWords(outcome)
		}
		events = append(events, apply.Result{Outcomes: []apply.Outcome{outcome}}.Events()...)
		if moved := movedNodePorts(r.SourceService, outcome); isTargets && moved != "" {
			events = append(events, plan.Event{
				Type:    corev1.EventTypeNormal,
				Reason:  "ServiceNodePorts",
				Message: text.EventMessage(moved),
				Action:  outcome.Step.Action,
			})
		}
	}
	if len(r.Withheld) > 0 {
		events = append(events, plan.Event{
			Type:    corev1.EventTypeWarning,
			Reason:  "ServiceWithheld",
			Message: text.EventMessage(rules.AsError(r.Withheld).Error()),
			Action:  plan.Update,
		})
	}
	return events
}

// withoutHostsWords returns an outcome on the target's side as a tenant may read it.
func withoutHostsWords(outcome apply.Outcome) apply.Outcome {
	var blocked *plan.BlockedError
	switch {
	case errors.As(outcome.Err, &blocked) && outcome.State == apply.Refused:
		// The reason can quote the refusal of an earlier recreate.
		outcome.Step.Reason = fmt.Sprintf("no update can make this change of %v", blocked.Fields)
	case errors.As(outcome.Err, &blocked), outcome.State == apply.Refused:
		// These are our own words.
	case outcome.Err != nil:
		outcome.Err = errors.New("the target's cluster did not accept this; its operator can see why")
	}
	outcome.NotKept = slices.Clone(outcome.NotKept)
	for i := range outcome.NotKept {
		if outcome.NotKept[i].To != "" {
			outcome.NotKept[i].To = "(the host's value)"
		}
	}
	return outcome
}

// movedNodePorts says where a target listens, if a write has given it other node ports than its source shows.
func movedNodePorts(source *corev1.Service, outcome apply.Outcome) string {
	if source == nil || outcome.Stored == nil || !outcome.Step.Action.Writes() {
		return ""
	}
	var moved []string
	for _, port := range outcome.Stored.Spec.Ports {
		shown := nodePortOf(source, &port)
		isNews := outcome.Step.Live == nil || nodePortOf(outcome.Step.Live, &port) != port.NodePort
		if isNews && shown != 0 && port.NodePort != 0 && port.NodePort != shown {
			moved = append(moved, fmt.Sprintf("port %s on %d, not on %d", shape.IDOf(&port), port.NodePort, shown))
		}
	}
	if len(moved) == 0 {
		return ""
	}
	return "The nodes of the target's cluster listen for " + strings.Join(moved, "; ")
}

func nodePortOf(svc *corev1.Service, port *corev1.ServicePort) int32 {
	for i := range svc.Spec.Ports {
		if shape.IDOf(&svc.Spec.Ports[i]) == shape.IDOf(port) {
			return svc.Spec.Ports[i].NodePort
		}
	}
	return 0
}

func (r *Result) triedWrites() bool {
	return slices.ContainsFunc(r.Outcomes, func(o apply.Outcome) bool { return o.Step.Action.Writes() })
}

func (r *Result) add(side translate.Side, result apply.Result) {
	for _, outcome := range result.Outcomes {
		r.Outcomes = append(r.Outcomes, outcome)
		r.sides = append(r.sides, side)
	}
	r.requeue(result.RequeueAfter)
}

// addFailure is for a step that was stopped before it was sent.
func (r *Result) addFailure(p translate.SidePlan, err error) {
	r.add(p.Side, apply.Result{Outcomes: []apply.Outcome{{Step: p.Plan.Steps[0], State: apply.Failed, Err: err}}})
}

func (r *Result) addAll(other Result) {
	r.Outcomes = append(r.Outcomes, other.Outcomes...)
	r.sides = append(r.sides, other.sides...)
	r.requeue(other.RequeueAfter)
}

func (r *Result) requeue(after time.Duration) { r.RequeueAfter = policy.Sooner(r.RequeueAfter, after) }
