package apply_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// leavingMissesToThePass returns the options that the controller-runtime module gives a pass.
func leavingMissesToThePass(cacheShowsAll bool) plan.Options {
	opts := options()
	opts.CacheShowsAll = func() bool { return cacheShowsAll }
	return opts
}

// Each row is also held to a pass that reads first, which must leave the same Services.
func TestACreateWithNoReadBeforeIt(t *testing.T) {
	const get, list, create = servicetest.Get, servicetest.List, servicetest.Create
	const update, remove = servicetest.Update, servicetest.Delete
	type verbs = []servicetest.Verb
	type states = []apply.OutcomeState
	web, api := fixture.Web(""), fixture.Service("api", "")
	terminating := apierrors.NewForbidden(corev1.Resource("services"), "web", errors.New("is being terminated"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}

	for _, c := range []struct {
		name string
		// All these are stored, and the cache shows only the first. The foreign ones are not ours.
		cached, unseen, foreign []*corev1.Service
		cacheFilters            bool
		// refusal is the answer to every create.
		refusal  error
		desired  []*corev1.Service
		members  []apply.Member
		requests verbs
		states   states
	}{
		{name: "is one request", desired: []*corev1.Service{web}, requests: verbs{create}, states: states{apply.Applied}},
		{
			name: "is one request beside a Service that is as desired", cached: []*corev1.Service{api},
			desired: []*corev1.Service{api, web}, requests: verbs{create}, states: states{apply.Unchanged, apply.Applied},
		},
		{
			name: "finds our Service, and updates it in that pass", unseen: []*corev1.Service{web},
			desired:  []*corev1.Service{fixture.Web("labels: {a: b}")},
			requests: verbs{create, get, get, list, update}, states: states{apply.Applied},
		},
		{
			name: "finds a stranger's Service, and reports the conflict", foreign: []*corev1.Service{web},
			desired: []*corev1.Service{web}, requests: verbs{create, get, get}, states: states{apply.Refused},
		},
		{
			name: "finds our Service behind a quota's refusal", unseen: []*corev1.Service{web}, refusal: errQuota,
			desired: []*corev1.Service{web}, requests: verbs{get, get, list}, states: states{apply.Unchanged},
		},
		{
			name: "finds our Service in a namespace that is being deleted", unseen: []*corev1.Service{web}, refusal: terminating,
			desired: []*corev1.Service{web}, requests: verbs{get, get, list}, states: states{apply.Unchanged},
		},
		{
			name: "keeps a refusal if the name is free", refusal: errForbidden,
			desired: []*corev1.Service{web}, requests: verbs{get}, states: states{apply.Failed},
		},
		{
			name: "reports the creates of the first plan", unseen: []*corev1.Service{web},
			desired:  []*corev1.Service{api, web},
			requests: verbs{create, create, get, get, get, list}, states: states{apply.Applied, apply.Unchanged, apply.Unchanged},
		},
		{
			name: "publishes no backend on a stranger's Service", foreign: []*corev1.Service{database("").Service},
			members: []apply.Member{withManager(database("", "192.0.2.1"))}, requests: verbs{create, get, get}, states: states{apply.Refused},
		},
		{
			name: "is not sent if the cache filters", unseen: []*corev1.Service{web}, cacheFilters: true,
			desired: []*corev1.Service{web}, requests: verbs{get, list}, states: states{apply.Unchanged},
		},
		{
			name: "is not sent with a pin", unseen: []*corev1.Service{pinned("web", 30001)},
			desired: []*corev1.Service{pinned("web", 30001)}, requests: verbs{get, list}, states: states{apply.Unchanged},
		},
		{
			name: "is not sent before a prune", cached: []*corev1.Service{api}, unseen: []*corev1.Service{web},
			// The last list is of the successor's slices.
			desired: []*corev1.Service{web}, requests: verbs{get, list, list, list, remove}, states: states{apply.Unchanged, apply.Applied},
		},
		{
			name: "does not stand in for the read of a held member", unseen: []*corev1.Service{web},
			members: []apply.Member{{Service: web, Hold: always}}, requests: verbs{get, list}, states: states{apply.Unchanged},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			pass := func(cacheShowsAll bool) (*servicetest.Server, apply.Result) {
				server := servicetest.NewServer(servicetest.Options{Now: fixture.Clock})
				fixture.Must(apply.Reconcile(t.Context(), server, c.cached, options()))
				client := readingFrom(servicetest.Cache(server.Services()...), server)
				fixture.Must(apply.Reconcile(t.Context(), server, c.unseen, plan.Options{Owner: options().Owner}))
				require.NoError(t, server.Seed(c.foreign...))
				if c.refusal != nil {
					client.CreateFunc = func(context.Context, *corev1.Service) (*corev1.Service, error) { return nil, c.refusal }
				}
				server.Reset()
				result, _ := apply.Reconcile(t.Context(), client, c.desired, leavingMissesToThePass(cacheShowsAll), c.members...)
				return server, result
			}

			server, result := pass(!c.cacheFilters)

			var sent verbs
			for _, request := range server.Requests() {
				sent = append(sent, request.Verb)
			}
			assert.Equal(t, c.requests, sent)
			assert.Equal(t, c.states, statesOf(result))
			assert.Empty(t, server.Slices())
			readingFirst, _ := pass(false)
			assert.Equal(t, readingFirst.Services(), server.Services())
		})
	}
}

func withManager(member apply.Member) apply.Member {
	member.Endpoints.Manager = "shop"
	return member
}

func TestAPlanAloneAlwaysAsksForWhatTheCacheLacks(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "web")
	client := readingFrom(servicetest.Cache(), server)

	p := fixture.Must(apply.Plan(t.Context(), client, fixture.Services("web"), leavingMissesToThePass(true)))

	assert.Zero(t, p.Writes())
}

// RunEach has no short cut.
func TestTheShortCutOfRunGivesWhatTheLongWayDoes(t *testing.T) {
	web, changed := fixture.Web(""), fixture.Web("type: NodePort")
	db := database("", "192.0.2.1")
	for name, members := range map[string][]apply.Member{
		"no Service":               nil,
		"one as desired":           {{Service: web}},
		"one with backends":        {{Service: web}, db},
		"a skipped backend":        {database("", "192.0.2.1", "no address")},
		"held as desired":          {{Service: web, Hold: always}},
		"held and behind":          {{Service: changed, Hold: always}},
		"held and absent":          {{Service: fixture.Service("api", ""), Hold: always}},
		"in error":                 {{Service: web, Err: errTimeout}},
		"taken as it is":           {{Service: changed, CreateOnly: true}},
		"as desired beside a held": {db, {Service: changed, Hold: always}},
	} {
		t.Run(name, func(t *testing.T) {
			server, opts := servicetest.NewServer(servicetest.Options{}), named("shop")
			opts.Prune = false
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{web}, opts, db))
			p := fixture.Must(apply.Plan(t.Context(), server, nil, opts, members...))

			got, gotErr := apply.Run(t.Context(), server, p)
			want, wantErr := apply.RunEach(t.Context(), server, p, func(_ plan.Step, run func() error) error { return run() })

			assert.Equal(t, want, got)
			assert.Equal(t, wantErr, gotErr)
		})
	}
}
