package apply_test

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestGatherReadsNoMoreThanItNeeds(t *testing.T) {
	for _, c := range []struct {
		name  string
		prune bool
		want  []servicetest.Request
	}{
		{
			name: "without pruning it gets each name",
			want: []servicetest.Request{request(servicetest.Get, "a"), request(servicetest.Get, "b")},
		},
		{
			name:  "with pruning it lists, and gets what the list lacks",
			prune: true,
			want:  []servicetest.Request{request(servicetest.List, ""), request(servicetest.Get, "b")},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "a")
			opts := plan.Options{Owner: fixture.Owner("main"), Prune: c.prune}
			live, err := apply.Gather(t.Context(), server, fixture.Services("a", "b"), opts)
			require.NoError(t, err)
			assert.Len(t, live, 1)
			assert.Equal(t, c.want, server.Requests())
		})
	}
}

func TestAFailedReadWritesNothing(t *testing.T) {
	for verb, prune := range map[string]bool{"get": false, "list": true} {
		t.Run(verb, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			opts := plan.Options{Owner: fixture.Owner("main"), Prune: prune}
			_, err := apply.Reconcile(t.Context(), apply.Funcs{CreateFunc: server.Create}, fixture.Services("a"), opts)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			assert.ErrorContains(t, err, verb)
			assert.Empty(t, server.Writes())
		})
	}
}

func TestTeardownRemovesOnlyOursAndGoesOnAfterAFailure(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a", "b", "orphaned")
	require.NoError(t, server.Seed(fixture.Service("stranger", "")))
	require.NoError(t, server.Edit(fixture.Key("orphaned"), func(svc *corev1.Service) { svc.OwnerReferences = nil }))
	opts := plan.Options{Owner: fixture.Owner("main")}
	opts.Owner.Terminating = true
	server.Inject(1, servicetest.FailBefore(errTimeout))

	result, err := apply.Teardown(t.Context(), server, opts)
	assert.ErrorIs(t, err, errTimeout)
	assert.Equal(t, []apply.OutcomeState{apply.Failed, apply.Applied, apply.Unchanged}, statesOf(result))
	fixture.Must(apply.Teardown(t.Context(), server, opts))
	assert.Equal(t, []string{"orphaned", "stranger"}, namesOn(server))
}

func TestTeardownAsksForAnotherPassUntilTheServiceIsGone(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a: finalizers: [example.com/lb]")
	for range 2 {
		assert.Positive(t, fixture.Must(apply.Teardown(t.Context(), server, options())).RequeueAfter)
	}
	require.NoError(t, server.Edit(fixture.Key("a"), removeFinalizers))
	assert.Zero(t, fixture.Must(apply.Teardown(t.Context(), server, options())).RequeueAfter)
	assert.Len(t, server.Writes(), 1)
}

func TestTeardownIsNotDoneForAnOwnerThatLacksItsUID(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "web")
	opts := options()
	opts.Owner.UID = ""

	_, err := apply.Teardown(t.Context(), server, opts)

	assert.ErrorContains(t, err, "the owner that was given has no UID")
	assert.Empty(t, server.Writes())
}

func TestTeardownReadsPastACache(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "just-created")
	client := funcsOf(server)
	client.ListFunc = servicetest.Cache().List

	fixture.Must(apply.Teardown(t.Context(), client, options()))
	assert.Empty(t, server.Services())
}

func TestReconcileOneReturnsTheStoredService(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	for _, want := range []apply.OutcomeState{apply.Applied, apply.Unchanged} {
		svc, result, err := apply.ReconcileOne(t.Context(), server, fixture.Web(""), plan.Options{})
		require.NoError(t, err)
		assert.Equal(t, server.Service(fixture.Key("web")), svc)
		assert.Equal(t, []apply.OutcomeState{want}, statesOf(result))
	}
}

func TestReconcileOneSaysWhyItHasNoService(t *testing.T) {
	for _, c := range []struct {
		name             string
		live             []string
		desired          string
		hidden           bool
		ownerTerminating bool
		retryAfter       time.Duration
		// reason is that of the condition, unless that is Waiting.
		reason string
	}{
		{
			name:       "a finalizer holds up a recreate",
			live:       []string{"web: finalizers: [example.com/lb]"},
			desired:    "clusterIP: None",
			retryAfter: policy.FinalizerPoll,
		},
		{name: "the cache hides the Service", live: []string{"web"}, hidden: true, retryAfter: policy.NextPass},
		{name: "the owner is being deleted, and has no Service", ownerTerminating: true, reason: "Held"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.live...)
			var client apply.Client = server
			if c.hidden {
				client = readingFrom(servicetest.Cache(), server)
			}
			opts := plan.Options{Owner: fixture.Owner("main"), Recreate: plan.RecreateAlways}
			opts.Owner.Terminating = c.ownerTerminating

			svc, result, err := apply.ReconcileOne(t.Context(), client, fixture.Web(c.desired), opts)
			assert.Nil(t, svc)
			var pending *apply.PendingError
			require.ErrorAs(t, err, &pending)
			assert.Equal(t, c.retryAfter, pending.RequeueAfter)
			assert.Equal(t, c.retryAfter, fixture.Must(result.Retry(err)))
			assert.Equal(t, cmp.Or(c.reason, "Waiting"), result.Condition(1, err).Reason)
		})
	}
}

func TestReconcileOneRefusesToPrune(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "other")
	_, _, err := apply.ReconcileOne(t.Context(), server, fixture.Web(""), options())
	assert.Equal(t, []string{"Prune"}, fixture.InvalidPaths(err))
	assert.Empty(t, server.Requests())
}
