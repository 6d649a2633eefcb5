package apply_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

var (
	errTimeout   = apierrors.NewTimeoutError("the webhook is slow", 0)
	errForbidden = apierrors.NewForbidden(corev1.Resource("services"), "web", errors.New("not on Fridays"))
	errThrottled = apierrors.NewTooManyRequests("slow down", 1)
	errQuota     = quotaError("services=1", "services=1", "services=1")
)

// faults has the fault that strikes each write, counting from 1.
type faults map[int]servicetest.Fault

func (f faults) injectInto(server *servicetest.Server) {
	for n, fault := range f {
		server.Inject(n, fault)
	}
}

// options are those of an owner that prunes and recreates.
func options() plan.Options {
	return plan.Options{Owner: fixture.Owner("main"), Prune: true, Recreate: plan.RecreateAlways}
}

// serverWith returns a server on which the Services are ours.
func serverWith(t *testing.T, opts servicetest.Options, services ...string) *servicetest.Server {
	t.Helper()
	server := servicetest.NewServer(opts)
	_, err := apply.Reconcile(t.Context(), server, fixture.Services(services...), options())
	require.NoError(t, err)
	server.Reset()
	return server
}

// readingFrom returns a client that reads from a cache, and can ask the server.
func readingFrom(cache apply.Reader, server *servicetest.Server) apply.Funcs {
	client := funcsOf(server)
	client.GetFunc = cache.Get
	client.ListFunc = cache.List
	return client
}

// funcsOf returns the server as Funcs, for a test to replace some of them.
func funcsOf(server *servicetest.Server) apply.Funcs {
	return apply.Funcs{
		GetFunc:          server.Get,
		ListFunc:         server.List,
		CreateFunc:       server.Create,
		UpdateFunc:       server.Update,
		DeleteFunc:       server.Delete,
		DryRunCreateFunc: server.DryRunCreate,
		DryRunUpdateFunc: server.DryRunUpdate,
		UncachedReader:   server,
		Endpoints:        server,
	}
}

func statesOf(result apply.Result) []apply.OutcomeState {
	var states []apply.OutcomeState
	for _, outcome := range result.Outcomes {
		states = append(states, outcome.State)
	}
	return states
}

func request(verb servicetest.Verb, name string) servicetest.Request {
	return servicetest.Request{Verb: verb, Key: fixture.Key(name)}
}

func writeVerbs(server *servicetest.Server) []servicetest.Verb {
	var verbs []servicetest.Verb
	for _, write := range server.Writes() {
		verbs = append(verbs, write.Verb)
	}
	return verbs
}

func namesOn(server *servicetest.Server) []string {
	var all []string
	for _, svc := range server.Services() {
		all = append(all, svc.Name)
	}
	return all
}

func removeFinalizers(svc *corev1.Service) { svc.Finalizers = nil }
