package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestComputeGivesNoPlanFor(t *testing.T) {
	const pin = "type: NodePort, ports: [{port: 80, nodePort: 30001}]"
	const healthCheck = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30001"
	byLabels := ownership.Policy{Marker: ownership.Labels(map[string]string{"a": "b"})}
	for _, c := range []struct {
		name          string
		desired, live []*corev1.Service
		opts          plan.Options
		want          []string
	}{
		{
			name:    "one name twice",
			desired: fixture.Services("a", "edge/a", "a"),
			want:    []string{"desired[2].metadata.name"},
		},
		{
			name:    "one nodePort twice",
			desired: fixture.Services("a: "+pin, "edge/b: "+pin),
			want:    []string{"desired[1].spec.ports[0].nodePort"},
		},
		{
			name:    "a nodePort that is also a health check",
			desired: fixture.Services("a: "+pin, "b: "+healthCheck),
			want:    []string{"desired[1].spec.healthCheckNodePort"},
		},
		{
			name:    "one address in two spellings",
			desired: fixture.Services("a: clusterIP: 'fd00::1'", "b: clusterIP: 'FD00:0::1'"),
			want:    []string{"desired[1].spec.clusterIP"},
		},
		{
			name:    "nil Services, and a clash beside them",
			desired: append(fixture.Services("a", "a"), nil, nil),
			want:    []string{"desired[2]", "desired[3]", "desired[1].metadata.name"},
		},
		{
			name:    "too many Services",
			desired: make([]*corev1.Service, policy.MaxServices+1),
			want:    []string{"desired"},
		},
		{
			name: "live Services twice",
			live: fixture.Services("a", "a", "b", "b"),
			want: []string{"live[1].metadata.name", "live[3].metadata.name"},
		},
		{
			name: "pruning without a claim",
			opts: plan.Options{Prune: true},
			want: []string{"Prune"},
		},
		{
			name: "pruning by labels with nowhere to look",
			opts: plan.Options{Prune: true, Ownership: byLabels},
			want: []string{"PruneNamespaces"},
		},
		{
			name:    "pruning that would never find a Service again",
			desired: fixture.Services("edge/a"),
			opts:    plan.Options{Prune: true, Owner: fixture.Owner("main")},
			want:    []string{"PruneNamespaces"},
		},
		{
			name:    "pruning what another will control",
			desired: fixture.Services("a: " + fixture.ControlledBy("other")),
			opts:    plan.Options{Prune: true, Ownership: byLabels},
			want:    []string{"Prune"},
		},
		{
			name: "a record key with no room for a sharer",
			opts: plan.Options{
				Owner:     fixture.Owner("a"),
				Ownership: ownership.Policy{Reference: ownership.Shared},
				Merge:     plan.MergeOptions{Record: plan.RecordAt(fixture.LongName(60))},
			},
			want: []string{"Merge.Record"},
		},
		{
			name: "several bad options, each under the caller's name for it",
			opts: plan.Options{
				Recreate:  "yes",
				Owner:     ownership.Owner{Name: "a"},
				Ownership: ownership.Policy{Reference: "x"},
				Merge:     plan.MergeOptions{Scope: plan.Only("x")},
			},
			want: []string{"Recreate", "Ownership.Reference", "Owner.GVK", "Merge.Scope[0]"},
		},
		{
			name: "a bad option and bad pruning at once",
			opts: plan.Options{Recreate: "yes", Prune: true},
			want: []string{"Recreate", "Prune"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, err := plan.Compute(c.desired, c.live, c.opts)
			assert.Equal(t, c.want, fixture.InvalidPaths(err))
			assert.Empty(t, p.Steps)
		})
	}
}

func TestEachNamespaceThatPruningLacksIsNamedOnce(t *testing.T) {
	desired := fixture.Services("red/a", "red/b", "blue/a")
	_, err := plan.Compute(desired, nil, plan.Options{Prune: true, Owner: fixture.Owner("main")})
	var invalid *plan.InvalidError
	require.ErrorAs(t, err, &invalid)
	require.Len(t, invalid.Errors, 2)
	assert.Contains(t, invalid.Errors[0].Detail, "red")
	assert.Contains(t, invalid.Errors[1].Detail, "blue")
}

func TestAServiceWithoutANamespaceGetsAllItsProblemsAtOnce(t *testing.T) {
	p := fixture.Must(plan.Compute(fixture.Services("/a: ports: [{port: 70000, targetPort: 80}]"), nil, plan.Options{}))
	assert.Equal(t, []string{"metadata.namespace", "spec.ports[0].port"}, fixture.InvalidPaths(p.Err()))
}

func TestOneMistakeOnManyServicesGivesAShortError(t *testing.T) {
	var desired []*corev1.Service
	for i := range 500 {
		svc := withPins(fmt.Sprint("s", i), 0, 0)
		svc.Spec.Ports = []corev1.ServicePort{{Port: -1}}
		desired = append(desired, svc)
	}
	desired = append(desired, fixture.Web(""))
	live := fixture.Services("web: " + fixture.ControlledBy("other"))
	err := fixture.Must(plan.Compute(desired, live, plan.Options{})).Err()
	assert.Less(t, len(err.Error()), 8<<10)
	assert.ErrorContains(t, err, "and 481 more")
	assert.ErrorAs(t, err, new(*ownership.ConflictError), "a refusal that is not printed can still be found")
}

func TestTheZeroPlannerPlansNothing(t *testing.T) {
	assert.Empty(t, plan.Planner{}.Query().Get)
	assert.Empty(t, fixture.Must(plan.Planner{}.Compute(fixture.Services("a"))).Steps)
}

func TestUsersTextStaysOnItsLine(t *testing.T) {
	desired := fixture.Services(
		`a: annotations: {note: "x\ndelete shop/db: \e[31m`+strings.Repeat("é", 2000)+`"}`,
		`b: labels: {"x\ny": "`+fixture.LongName(2000)+`"}`,
		"c\nd",
	)
	p := fixture.Must(plan.Compute(desired, nil, plan.Options{}))
	assert.NotContains(t, p.String(), "\x1b")
	assert.Len(t, strings.Split(strings.TrimSpace(p.String()), "\n"), 6, "three steps, and three changes of the valid one")
	result, _ := apply.Run(t.Context(), servicetest.NewServer(servicetest.Options{}), p) // Two are invalid.
	for _, outcome := range result.Outcomes {
		assert.LessOrEqual(t, len(outcome.Event().Message), 1024)
		assert.Equal(t, outcome.Step.Action == plan.Invalid, outcome.Event().Type == corev1.EventTypeWarning)
	}
}

func TestPure(t *testing.T) {
	type in struct {
		desired, live []*corev1.Service
		opts          plan.Options
	}
	everything := func(in in) []any {
		p, err := plan.Compute(in.desired, in.live, in.opts)
		teardown, teardownErr := plan.Teardown(in.live, in.opts)
		planner, queryErr := plan.NewPlanner(in.desired, in.opts)
		out := []any{
			p,
			err,
			p.String(),
			p.Err(),
			teardown,
			teardownErr,
			planner.Query(),
			queryErr,
			plan.Step{}.NotKept(nil),
		}
		for i := range min(len(in.desired), len(in.live)) {
			merged, err := plan.Merge(in.desired[i], in.live[i], in.opts.Merge)
			out = append(out, merged, err)
		}
		return out
	}
	assert.NoError(t, fixture.Impurity(func() in { return in{} }, everything))
	assert.NoError(
		t,
		fixture.Impurity(
			func() in { return in{desired: []*corev1.Service{nil, {}}, live: []*corev1.Service{{}, nil}} },
			everything,
		),
	)

	for seed := range uint64(100) {
		input := func() in {
			roll := fixture.Dice(rand.New(rand.NewPCG(seed, 1)).IntN)
			opts := plan.Options{
				Owner:           fixture.Owner("main"),
				Prune:           true,
				PruneNamespaces: []string{"shop"},
				Recreate:        plan.RecreateAlways,
			}
			server := servicetest.NewServer(servicetest.Options{Now: fixture.Clock})
			var desired []*corev1.Service
			for _, name := range []string{"a", "b", "c", "d"} {
				svc := fixture.RandomService(roll, name)
				_, _ = apply.Reconcile(
					t.Context(),
					server,
					[]*corev1.Service{svc},
					plan.Options{Owner: opts.Owner},
				) // A taken pin only leaves one out.
				desired = append(desired, fixture.Pick(roll, svc, fixture.RandomEdit(roll, svc), fixture.RandomService(roll, name)))
			}
			return in{slices.Delete(desired, 3, 4), server.Services(), opts}
		}
		require.NoError(t, fixture.Impurity(input, everything), "seed %d", seed)
		require.NoError(t, fixture.Impurity(input, func(in in) plan.Plan {
			held := plan.Member{Service: in.desired[0], Hold: whileItExists}
			p, _ := plan.Compute(in.desired, in.live, in.opts, held) // A clash gives an empty plan.
			return p
		}), "with a member, seed %d", seed)
	}
}
