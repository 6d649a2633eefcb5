package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/shape"
)

// Query is what has to be read before [Compute].
type Query struct {
	// Get has each desired name, so that a foreign Service of that name is seen.
	Get []types.NamespacedName
	// List has the namespaces in which to list by Selector. It is empty unless pruning.
	List     []string
	Selector labels.Selector
}

// Planner says what to read for one pass, and is [Compute] for it, with the options and the
// desired set checked only once.
// Do not edit the desired Services while it is in use. The zero
// Planner desires nothing, and has zero options.
type Planner struct {
	checked planner
}

// NewPlanner checks its arguments, and fails where [Compute] would.
func NewPlanner(desired []*corev1.Service, opts Options, members ...Member) (Planner, error) {
	p, err := newPlanner(desired, opts, members...)
	if err != nil {
		return Planner{}, err
	}
	return Planner{checked: p}, nil
}

// Query returns what to read for [Planner.Compute]. apply.Gather carries it out.
func (pass Planner) Query() Query {
	if pass.checked.claim == nil {
		return Query{Selector: labels.Nothing()}
	}
	query := Query{Selector: pass.checked.selector}
	if pass.checked.Prune {
		query.List = slices.Clone(pass.checked.namespaces)
	}
	for i := range pass.checked.set {
		svc := pass.checked.set[i].Service
		// A client cannot ask for an invalid name. Compute reports it.
		if len(apiserver.ValidateKey(shape.Key(svc), nil)) == 0 {
			query.Get = append(query.Get, shape.Key(svc))
		}
	}
	return query
}

// Compute is [Compute] for the planner's desired Services and options.
func (pass Planner) Compute(live []*corev1.Service) (Plan, error) {
	if pass.checked.claim == nil {
		return Plan{}, nil
	}
	return pass.checked.compute(live)
}
