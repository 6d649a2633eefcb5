package apply_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func options() plan.Options {
	return plan.Options{Owner: fixture.Owner("main"), Prune: true, Recreate: plan.RecreateAlways}
}

// serverWith returns a server on which the Services are ours.
func serverWith(t *testing.T, opts servicetest.Options, services ...string) *servicetest.Server {
	server := servicetest.NewServer(opts)
	_, err := apply.Reconcile(t.Context(), server, fixture.Services(services...), options())
	require.NoError(t, err)
	server.Reset()
	return server
}

func states(result apply.Result) string {
	var all []apply.State
	for _, outcome := range result.Outcomes {
		all = append(all, outcome.State)
	}
	return fmt.Sprint(all)
}

func TestFailures(t *testing.T) {
	timeout, forbidden := apierrors.NewTimeoutError("webhook", 0), apierrors.NewForbidden(corev1.Resource("services"), "a", errors.New("no"))
	touch := servicetest.EditFirst(func(svc *corev1.Service) { svc.Labels["touched"] = "yes" })
	const lb, newClass = "a: type: LoadBalancer, clusterIP: 10.96.0.7, ports: [{name: http, port: 80, nodePort: 31000}]", "a: type: LoadBalancer, loadBalancerClass: x"
	for _, c := range []struct {
		name                 string
		live, desired        list
		faults               map[int]servicetest.Fault
		states, writes, says string
	}{
		{"an update that times out is no reason to delete", list{lb}, list{"a"}, map[int]servicetest.Fault{1: servicetest.FailBefore(timeout)}, "[failed]", "[update shop/a]", "webhook"},
		{"nor is one that is forbidden", list{lb}, list{"a"}, map[int]servicetest.Fault{1: servicetest.FailBefore(forbidden)}, "[failed]", "[update shop/a]", "forbidden"},
		{"nor one that meets a conflict", list{lb}, list{"a"}, map[int]servicetest.Fault{1: touch}, "[failed]", "[update shop/a]", "modified"},
		{"a failure stops the prunes and nothing else", list{"old"}, list{"a", "b"}, map[int]servicetest.Fault{1: servicetest.FailBefore(timeout)},
			"[failed applied skipped]", "[create shop/a create shop/b]", "create shop/a"},
		{"a failed release stops its claimant", list{nodePort("old", 30001)}, list{nodePort("a", 30001), "b"}, map[int]servicetest.Fault{1: touch},
			"[failed skipped applied]", "[delete shop/old create shop/b]", "modified"},
		{"a prune spares another Service of the same name", list{"old"}, nil, map[int]servicetest.Fault{1: servicetest.SwapFirst(fixture.Web(""))}, "[failed]", "[delete shop/old]", "UID"},
		{"a prune of what is gone succeeds", list{"old"}, nil, map[int]servicetest.Fault{1: servicetest.FailBefore(apierrors.NewNotFound(corev1.Resource("services"), "old"))}, "[applied]", "[delete shop/old]", ""},
		{"a recreate whose delete is refused stops there", list{lb}, list{newClass}, map[int]servicetest.Fault{1: servicetest.FailBefore(forbidden)}, "[failed]", "[delete shop/a]", "forbidden"},
		{"a recreate whose delete timed out but landed goes on", list{lb}, list{newClass}, map[int]servicetest.Fault{1: servicetest.FailAfter(timeout)}, "[applied]", "[delete shop/a create shop/a]", ""},
		{"a recreate whose delete never landed reports that", list{lb}, list{newClass}, map[int]servicetest.Fault{1: servicetest.FailBefore(timeout)}, "[failed]", "[delete shop/a create shop/a]", "recreate shop/a: Timeout"},
		{"a recreate whose create fails says what was lost", list{lb}, list{newClass}, map[int]servicetest.Fault{2: servicetest.FailBefore(timeout)}, "[failed]", "[delete shop/a create shop/a]", "cluster IP 10.96.0.7, node port 31000"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.live...)
			for n, fault := range c.faults {
				server.Inject(n, fault)
			}
			result, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired...), options())
			assert.Equal(t, c.states, states(result))
			assert.Equal(t, c.writes, fmt.Sprint(server.Writes()))
			if c.says == "" {
				assert.NoError(t, err)
				return
			}
			assert.ErrorContains(t, err, c.says)
			assert.ErrorAs(t, err, new(*apierrors.StatusError))
			assert.Equal(t, corev1.EventTypeWarning, result.Outcomes[0].Event().Type)
		})
	}
}

func TestRunEach(t *testing.T) {
	stop := errors.New("stop")
	for _, c := range []struct {
		name   string
		atB    func(run func() error) error
		states string
		err    error
	}{
		{"a step runs once, however often it is asked to", func(run func() error) error { return errors.Join(run(), run()) }, "[applied applied applied applied]", nil},
		{"a step that is passed over holds back the prunes", func(func() error) error { return nil }, "[applied skipped applied skipped]", nil},
		{"an error stops the rest", func(func() error) error { return stop }, "[applied skipped skipped skipped]", stop},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old")
			p := fixture.Must(apply.Plan(t.Context(), server, fixture.Services("a", "b", "c"), options()))
			result, err := apply.RunEach(t.Context(), server, p, func(step plan.Step, run func() error) error {
				if step.Key.Name == "b" {
					return c.atB(run)
				}
				return run()
			})
			assert.Equal(t, c.err, err)
			assert.Equal(t, c.states, states(result))
			assert.Len(t, server.Writes(), strings.Count(c.states, "applied"))
		})
	}
}

func TestNothingIsSentAfterACancel(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	server.Inject(2, servicetest.Cancel(cancel))
	result, err := apply.Reconcile(ctx, server, fixture.Services("a", "b", "c"), options())
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "[applied failed failed]", states(result))
	assert.Len(t, server.Writes(), 2)
}

func TestACancelDoesNotCutARecreateInHalf(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a")
	ctx, cancel := context.WithCancel(t.Context())
	server.Inject(2, servicetest.Cancel(cancel))
	result, _ := apply.Reconcile(ctx, server, fixture.Services("a: clusterIP: None", "b"), options())
	assert.Equal(t, "[applied failed]", states(result))
}

func TestAServiceThatTheCacheHides(t *testing.T) {
	for _, c := range []struct {
		name, service string
		isError       bool
	}{
		{"a taken name only asks for another pass", "web", false},
		{"a taken nodePort may be a real clash", nodePort("web", 31111), true},
		{"so may a taken address", "web: clusterIP: 10.96.0.7", true},
		{"or a taken health check port", "web: type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 31111", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, desired := serverWith(t, servicetest.Options{}, c.service), fixture.Services(c.service)
			blind := struct {
				apply.Reader
				apply.Applier
			}{servicetest.Cache(), server}
			result, err := apply.Reconcile(t.Context(), blind, desired, options())
			assert.Equal(t, c.isError, err != nil)
			assert.Equal(t, "[hidden]", states(result))
			assert.Positive(t, result.RequeueAfter)

			assert.Equal(t, "[unchanged]", states(fixture.Must(apply.Reconcile(t.Context(), server, desired, options()))))
			assert.Equal(t, "[create shop/web]", fmt.Sprint(server.Writes()))
		})
	}
}

func TestAWriteThatTheServerDoesNotKeep(t *testing.T) {
	old := servicetest.Options{ServerVersion: version.MajorMinor(1, 29)}
	relabels := servicetest.Options{Admit: func(svc *corev1.Service) error {
		svc.Labels["tier"], svc.Labels["seen"] = "forced", svc.ResourceVersion
		return nil
	}}
	for _, c := range []struct {
		name    string
		server  servicetest.Options
		live    list
		desired string
		want    plan.Field
	}{
		{"a field that an old server drops", old, nil, "web: trafficDistribution: PreferClose", plan.FieldTrafficDistribution},
		{"a nodePort that an old server puts back", old, list{"web: type: LoadBalancer"}, "web: type: LoadBalancer, allocateLoadBalancerNodePorts: false", plan.FieldPorts},
		{"a label that a webhook reverts, and not one that it adds", relabels, list{"web"}, "web: labels: {tier: gold}", plan.FieldKey(plan.FieldLabels, "tier")},
	} {
		t.Run(c.name, func(t *testing.T) {
			opts := options()
			opts.Merge.ReleaseNodePorts = true
			outcome := fixture.Must(apply.Reconcile(t.Context(), serverWith(t, c.server, c.live...), fixture.Services(c.desired), opts)).Outcomes[0]
			assert.Equal(t, apply.NotKept, outcome.State)
			require.Len(t, outcome.NotKept, 1)
			assert.Equal(t, c.want, outcome.NotKept[0].Field)
			assert.Contains(t, outcome.Event().Message, c.want)
		})
	}
}

func TestGatherReadsNoMoreThanItNeeds(t *testing.T) {
	for prune, want := range map[bool]string{false: "[get shop/a get shop/b]", true: "[list shop/ get shop/b]"} {
		server, opts := serverWith(t, servicetest.Options{}, "a"), options()
		opts.Prune = prune
		live, err := apply.Gather(t.Context(), server, fixture.Services("a", "b"), opts)
		require.NoError(t, err)
		assert.Len(t, live, 1)
		assert.Equal(t, want, fmt.Sprint(server.Requests()))
	}
}

func TestAFailedReadWritesNothing(t *testing.T) {
	for name, prune := range map[string]bool{"get": false, "list": true} {
		server, opts := serverWith(t, servicetest.Options{}), options()
		opts.Prune = prune
		_, err := apply.Reconcile(t.Context(), apply.Funcs{CreateFunc: server.Create}, fixture.Services("a"), opts)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, name)
		assert.Empty(t, server.Writes())
	}
}

func TestRefusalsAreTyped(t *testing.T) {
	server, opts := serverWith(t, servicetest.Options{}, "a", "ok"), plan.Options{Owner: fixture.Owner("main")}
	require.NoError(t, server.Seed(fixture.Service("b", "")))
	result, err := apply.Reconcile(t.Context(), server, fixture.Services("a: clusterIP: None", "b", "c: type: X", "ok"), opts)
	assert.ErrorAs(t, err, new(*plan.BlockedError))
	assert.ErrorAs(t, err, new(*ownership.ConflictError))
	assert.ErrorAs(t, err, new(*plan.InvalidError))
	assert.Nil(t, result.Service(fixture.Key("b")))
	assert.Equal(t, server.Service(fixture.Key("ok")), result.Service(fixture.Key("ok")))
}

func TestTeardown(t *testing.T) {
	server, opts := serverWith(t, servicetest.Options{}, "a", "b", "orphaned"), options()
	require.NoError(t, server.Seed(fixture.Service("stranger", "")))
	require.NoError(t, edit("orphaned", func(svc *corev1.Service) { svc.OwnerReferences = nil })(server))
	opts.Owner.Terminating, opts.Prune = true, false
	server.Inject(1, servicetest.FailBefore(errors.New("down")))

	result, _ := apply.Teardown(t.Context(), server, opts)
	assert.Equal(t, "[failed applied unchanged]", states(result))
	fixture.Must(apply.Teardown(t.Context(), server, opts))
	requireStored(t, fixture.Services("orphaned", "stranger"), server.Services())
}

func TestTeardownAsksForAnotherPassUntilTheServiceIsGone(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a: finalizers: [example.com/lb]")
	for range 2 {
		assert.Positive(t, fixture.Must(apply.Teardown(t.Context(), server, options())).RequeueAfter)
	}
	require.NoError(t, finalizers("a")(server))
	assert.Zero(t, fixture.Must(apply.Teardown(t.Context(), server, options())).RequeueAfter)
	assert.Len(t, server.Writes(), 1)
}

func TestNilIsAnErrorAndNoPanic(t *testing.T) {
	_, err := apply.Reconcile(t.Context(), nil, fixture.Services("a"), plan.Options{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	result, err := apply.Run(t.Context(), nil, plan.Plan{Steps: []plan.Step{{Action: plan.Delete}, {Key: fixture.Key("a")}}})
	assert.Error(t, err)
	assert.Equal(t, "[failed failed]", states(result))
	_, err = apply.MergePatch(nil, nil)
	assert.Error(t, err)
}
