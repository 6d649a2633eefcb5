package plan_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// story is a series of passes by Shop "main", with pruning on, over one server.
// Services are written as for fixture.Services.
type story struct {
	name string
	// seed is there before the first pass, with no claim.
	seed   []string
	opts   option
	passes []pass
}

type pass struct {
	// first is what someone else does before the pass.
	first   event
	opts    option
	desired []string
	// held names a Service that is held, desired or not. With createOnly all are while they exist.
	held       string
	createOnly bool
	// want is the plan, and says is part of its text.
	want []planned
	says string
	// fails is true if the server is to refuse a write.
	fails bool
	// stored, if set, is every Service afterwards. The addresses and node ports that it
	// gives must be there too.
	stored []string
	// references, if set, names the owner references of the Service "web" afterwards.
	references []string
}

// planned is the action of a step, and the name of its Service.
type planned struct {
	action plan.Action
	name   string
}

type (
	option = func(*plan.Options)
	event  = func(*servicetest.Server) error
)

func all(options ...option) option {
	return func(o *plan.Options) {
		for _, change := range options {
			if change != nil {
				change(o)
			}
		}
	}
}

func recreating(policy plan.RecreatePolicy) option {
	return func(o *plan.Options) { o.Recreate = policy }
}
func confirmed(o *plan.Options) { o.Owner.Confirmed = true }

func scoped(scope plan.Scope) option { return func(o *plan.Options) { o.Merge.Scope = scope } }

// holding returns the member that holds the named Service, or none for "".
func holding(desired []*corev1.Service, name string) []apply.Member {
	if name == "" {
		return nil
	}
	held := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: name}}
	if i := slices.IndexFunc(desired, func(svc *corev1.Service) bool { return svc.Name == name }); i >= 0 {
		held = desired[i]
	}
	return []apply.Member{{Service: held, Hold: func(*corev1.Service) bool { return true }}}
}

func whileItExists(live *corev1.Service) bool { return live != nil }

func editing(name string, change func(*corev1.Service)) event {
	return func(s *servicetest.Server) error { return s.Edit(fixture.Key(name), change) }
}

func finalizers(name string, all ...string) event {
	return editing(name, func(svc *corev1.Service) { svc.Finalizers = all })
}

// terminate deletes a Service behind a finalizer.
func terminate(name string) event {
	return func(s *servicetest.Server) error {
		return errors.Join(finalizers(name, "example.com/lb")(s), s.Remove(fixture.Key(name)))
	}
}

func tell(t *testing.T, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Services(s.seed...)...))
			for i, p := range s.passes {
				t.Log("pass", i+1)
				opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
				all(s.opts, p.opts)(&opts)
				p.run(t, server, opts)
			}
		})
	}
}

func (p pass) run(t *testing.T, server *servicetest.Server, opts plan.Options) {
	if p.first != nil {
		require.NoError(t, p.first(server))
	}
	desired := fixture.Services(p.desired...)
	members := holding(desired, p.held)
	if p.createOnly {
		for _, svc := range desired {
			members = append(members, apply.Member{Service: svc, Hold: whileItExists})
		}
	}
	compute := func() plan.Plan {
		return fixture.Must(apply.Plan(t.Context(), server, desired, opts, members...))
	}
	computed := compute()
	require.Equal(t, p.want, plannedIn(computed), computed.String())
	require.Contains(t, computed.String(), p.says)

	server.Reset()
	result, err := apply.Run(t.Context(), server, computed)
	require.Equal(t, p.fails || computed.Err() != nil, err != nil, "%v", err)
	if !p.fails {
		requireRanAsPlanned(t, server, computed, result)
	}
	if !p.fails && result.RequeueAfter == 0 {
		require.Zero(t, compute().Writes(), "the next pass must be quiet")
	}
	require.Equal(t, fixture.Services(p.desired...), desired, "the input must be unchanged")
	if p.stored != nil {
		requireServices(t, fixture.Services(p.stored...), server.Services())
	}
	if p.references != nil {
		names := []string{}
		for _, ref := range server.Service(fixture.Key("web")).OwnerReferences {
			names = append(names, ref.Name)
		}
		require.Equal(t, p.references, names)
	}
}

func requireRanAsPlanned(t *testing.T, server *servicetest.Server, p plan.Plan, result apply.Result) {
	t.Helper()
	requests, waits := p.Writes(), false
	for _, outcome := range result.Outcomes {
		require.Contains(t, asPlanned, outcome.State, outcome.String())
		if outcome.Step.Action == plan.Recreate || outcome.Step.Parking != nil {
			requests++
		}
		waits = waits || outcome.Step.Action == plan.Wait
	}
	require.Len(t, server.Writes(), requests)
	require.Equal(t, waits, result.RequeueAfter > 0)
}

// asPlanned has the states of a step that met with no surprise.
var asPlanned = []apply.OutcomeState{apply.Unchanged, apply.Applied, apply.Waiting, apply.Refused, apply.Held}

func plannedIn(p plan.Plan) []planned {
	var steps []planned
	for _, step := range p.Steps {
		steps = append(steps, planned{step.Action, step.Key.Name})
	}
	return steps
}

func requireServices(t *testing.T, want, got []*corev1.Service) {
	t.Helper()
	require.Empty(t, cmp.Diff(want, got, servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping(),
		cmpopts.IgnoreFields(metav1.ObjectMeta{}, "OwnerReferences")))
	for i := range want {
		require.Empty(t, portdiff.Diff(want[i].Spec.Ports, got[i].Spec.Ports))
		require.Subset(t, shape.Allocations(&got[i].Spec), shape.Allocations(&want[i].Spec))
	}
}
