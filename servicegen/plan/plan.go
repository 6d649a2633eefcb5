package plan

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/text"
)

// Plan is what to do about a set of Services and their slices, in the order to do it: first the
// steps that free a wanted node port or address, then the others in the caller's
// order, each Service before its slices, and last the prunes.
//
// If one of our Services holds a value that another pins, and would not let go in time,
// as in a swap, it is first moved off that value. It then reaches its own desired
// state within two more passes, which wait steps ask for.
//
// A nodePort is moved by two updates, since the server copies an omitted one back. The first parks the
// number on a spare port that leads nowhere, so a quota on node ports needs room for one more, and the
// second drops that port. A cluster IP or healthCheckNodePort can be moved only by a recreate, under
// [RecreateAlways], of a holder that has no finalizers. Otherwise the claimant is blocked.
type Plan struct {
	Steps []Step
	// SkippedBackends says which backends, or which ports of them, are not published and why.
	// A path such as "backends[2].Address" gives the index of the backend.
	SkippedBackends field.ErrorList
	// Warnings name what else keeps a Service's traffic from going where its backends say. They
	// are for people, and their wording may change.
	Warnings []string
}

// Writes returns the number of steps that send a request.
func (p Plan) Writes() int {
	count := 0
	for i := range p.Steps {
		if p.Steps[i].Action.Writes() {
			count++
		}
	}
	return count
}

// Err joins the errors of the refused steps. A refusal stops only its own
// Service, so check Err before applying if you want all or nothing. The error unwraps
// to every refusal, though its text gives only the first few.
func (p Plan) Err() error {
	var errs []error
	for _, step := range p.Steps {
		if step.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", printable(step.Key), step.Err))
		}
	}
	return policy.JoinErrors(errs)
}

// String returns the plan as a diff for people, whose wording may change. It
// leaves out svckit's bookkeeping unless a step changes nothing else.
func (p Plan) String() string {
	var lines strings.Builder
	for _, step := range p.Steps {
		fmt.Fprintln(&lines, step)
		for _, change := range telling(step.Changes) {
			fmt.Fprintln(&lines, "   ", change)
		}
	}
	for _, problem := range p.SkippedBackends {
		fmt.Fprintln(&lines, "skipped", text.Printable(problem.Error()))
	}
	for _, warning := range p.Warnings {
		fmt.Fprintln(&lines, "warning:", warning)
	}
	return lines.String()
}

func printable(key types.NamespacedName) string { return text.Printable(key.String()) }
