package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestPruning(t *testing.T) {
	tell(t, []story{
		{
			name: "a pod's Service is held until the pod has gone",
			seed: []string{"db-9: labels: {app: db}"},
			passes: []pass{
				{
					desired: []string{"db-0", "db-1", "db-2"},
					want:    []planned{{plan.Create, "db-0"}, {plan.Create, "db-1"}, {plan.Create, "db-2"}},
				},
				{
					desired: []string{"db-0", "db-1"},
					held:    "db-2",
					want:    []planned{{plan.None, "db-0"}, {plan.None, "db-1"}, {plan.None, "db-2"}},
				},
				{
					desired: []string{"db-0", "db-1"},
					want:    []planned{{plan.None, "db-0"}, {plan.None, "db-1"}, {plan.Delete, "db-2"}},
					stored:  []string{"db-0", "db-1", "db-9: labels: {app: db}"},
				},
			},
		},
		{
			name: "create-only still reports a conflict",
			seed: []string{"theirs"},
			passes: []pass{
				{
					desired: []string{"a", "b", "old"},
					want:    []planned{{plan.Create, "a"}, {plan.Create, "b"}, {plan.Create, "old"}},
				},
				{
					desired:    []string{"a: type: NodePort", "b: clusterIP: None", "new", "theirs"},
					createOnly: true,
					want: []planned{
						{plan.None, "a"},
						{plan.None, "b"},
						{plan.Create, "new"},
						{plan.Conflict, "theirs"},
						{plan.Wait, "old"},
					},
				},
			},
		},
		{
			name: "an invalid Service that may be the successor holds back the prune",
			passes: []pass{
				{desired: []string{"old", "web"}, want: []planned{{plan.Create, "old"}, {plan.Create, "web"}}},
				{
					desired: []string{"web: type: Bad", "new"},
					want:    []planned{{plan.Invalid, "web"}, {plan.Create, "new"}, {plan.Wait, "old"}},
					stored:  []string{"new", "old", "web"},
				},
			},
		},
		{
			name: "a Service with no name or namespace stops only itself",
			passes: []pass{
				{
					desired: []string{"shop/", "/a", "shop/b/c", "web"},
					want: []planned{
						{plan.Invalid, ""},
						{plan.Invalid, "a"},
						{plan.Invalid, "b/c"},
						{plan.Create, "web"},
					},
				},
			},
		},
		{
			name: "an old Service stays while its successor is held",
			passes: []pass{
				{desired: []string{"old"}, want: []planned{{plan.Create, "old"}}},
				{
					desired: []string{"new"},
					held:    "new",
					want:    []planned{{plan.None, "new"}, {plan.Wait, "old"}},
					says:    "not pruned until shop/new exists",
				},
				{desired: []string{"new"}, want: []planned{{plan.Create, "new"}, {plan.Delete, "old"}}},
			},
		},
		{
			name: "an old Service stays while its successor is terminating",
			passes: []pass{
				{desired: []string{"old", "new"}, want: []planned{{plan.Create, "old"}, {plan.Create, "new"}}},
				{
					first:   terminate("new"),
					desired: []string{"new"},
					want:    []planned{{plan.Wait, "new"}, {plan.Wait, "old"}},
				},
				{
					desired: []string{"new"},
					held:    "new",
					want:    []planned{{plan.None, "new"}, {plan.Wait, "old"}},
				},
				{
					first:   finalizers("new"),
					desired: []string{"new"},
					want:    []planned{{plan.Create, "new"}, {plan.Delete, "old"}},
				},
			},
		},
		{
			name: "an old Service stays while its successor waits for a pin",
			passes: []pass{
				{
					desired: []string{"old" + ipA, pinning("going", 30001)},
					want:    []planned{{plan.Create, "old"}, {plan.Create, "going"}},
				},
				{
					first:   terminate("going"),
					desired: []string{pinning("new", 30001) + ", clusterIP: 10.96.0.1"},
					want:    []planned{{plan.Wait, "new"}, {plan.None, "going"}, {plan.Wait, "old"}},
				},
				{
					first:   finalizers("going"),
					desired: []string{pinning("new", 30001) + ", clusterIP: 10.96.0.1"},
					want:    []planned{{plan.Delete, "old"}, {plan.Create, "new"}},
				},
			},
		},
		{
			name: "an old Service stays while its successor is recreated behind a finalizer",
			opts: recreating(plan.RecreateAlways),
			passes: []pass{
				{desired: []string{"old", "new"}, want: []planned{{plan.Create, "old"}, {plan.Create, "new"}}},
				{
					first:   finalizers("new", "example.com/lb"),
					desired: []string{"new: clusterIP: None"},
					want:    []planned{{plan.Delete, "new"}, {plan.Wait, "new"}, {plan.Wait, "old"}},
				},
			},
		},
		{
			name: "a blocked Service that serves holds back no prune",
			passes: []pass{
				{desired: []string{"old", "web"}, want: []planned{{plan.Create, "old"}, {plan.Create, "web"}}},
				{
					desired: []string{"web: clusterIP: None"},
					want:    []planned{{plan.Blocked, "web"}, {plan.Delete, "old"}},
				},
			},
		},
	})
}

func TestTeardownOfAServiceWithAnotherController(t *testing.T) {
	for _, c := range []struct {
		name   string
		record plan.Record
		want   []planned
	}{
		{
			name: "it is deleted if the record shows that we set that reference",
			want: []planned{{plan.Delete, "a"}, {plan.Delete, "web"}},
		},
		{
			name:   "it is a conflict otherwise, which does not stop the others",
			record: plan.NoRecord(),
			want:   []planned{{plan.Delete, "a"}, {plan.Conflict, "web"}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Service("theirs", fixture.ControlledBy("parent"))))
			opts := plan.Options{Owner: fixture.Owner("main"), Merge: plan.MergeOptions{Record: c.record}}
			noReference(&opts)
			desired := fixture.Services("a", "web: "+fixture.ControlledBy("parent"))
			fixture.Must(apply.Reconcile(t.Context(), server, desired, opts))

			assert.Equal(t, c.want, plannedIn(fixture.Must(plan.Teardown(server.Services(), opts))))
		})
	}
}
