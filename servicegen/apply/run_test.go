package apply_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestAFailedWrite(t *testing.T) {
	const pin = "type: NodePort, ports: [{port: 80, nodePort: 30001}]"
	touch := servicetest.EditFirst(func(svc *corev1.Service) { svc.Labels["touched"] = "yes" })
	for _, c := range []struct {
		name          string
		live, desired []string
		// fault strikes the first write.
		fault  servicetest.Fault
		states []apply.OutcomeState
		writes []servicetest.Request
		says   string
	}{
		{
			name:    "an update that times out is no reason to delete",
			live:    []string{"a: type: LoadBalancer"},
			desired: []string{"a"},
			fault:   servicetest.FailBefore(errTimeout),
			states:  []apply.OutcomeState{apply.Failed},
			writes:  []servicetest.Request{request(servicetest.Update, "a")},
			says:    "the webhook is slow",
		},
		{
			name:    "an update that is forbidden is no reason to delete",
			live:    []string{"a: type: LoadBalancer"},
			desired: []string{"a"},
			fault:   servicetest.FailBefore(errForbidden),
			states:  []apply.OutcomeState{apply.Failed},
			writes:  []servicetest.Request{request(servicetest.Update, "a")},
			says:    "forbidden",
		},
		{
			name:    "an update that meets a conflict is no reason to delete",
			live:    []string{"a: type: LoadBalancer"},
			desired: []string{"a"},
			fault:   touch,
			states:  []apply.OutcomeState{apply.Failed},
			writes:  []servicetest.Request{request(servicetest.Update, "a")},
			says:    "modified",
		},
		{
			name:    "a failure stops the prune that it may be the successor of, and nothing else",
			live:    []string{"old"},
			desired: []string{"a", "b"},
			fault:   servicetest.FailBefore(errTimeout),
			states:  []apply.OutcomeState{apply.Failed, apply.Applied, apply.Waiting},
			writes:  []servicetest.Request{request(servicetest.Create, "a"), request(servicetest.Create, "b")},
			says:    "create shop/a",
		},
		{
			name:    "a failure to release a pin stops the Service that wants it",
			live:    []string{"old: " + pin},
			desired: []string{"a: " + pin, "b"},
			fault:   touch,
			states:  []apply.OutcomeState{apply.Failed, apply.Skipped, apply.Applied},
			writes:  []servicetest.Request{request(servicetest.Delete, "old"), request(servicetest.Create, "b")},
			says:    "modified",
		},
		{
			name:   "a prune spares another Service of the same name",
			live:   []string{"old"},
			fault:  servicetest.SwapFirst(fixture.Web("")),
			states: []apply.OutcomeState{apply.Failed},
			writes: []servicetest.Request{request(servicetest.Delete, "old")},
			says:   "UID",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.live...)
			server.Inject(1, c.fault)
			result, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired...), options())
			assert.Equal(t, c.states, statesOf(result))
			assert.Equal(t, c.writes, server.Writes())
			assert.ErrorContains(t, err, c.says)
			assert.ErrorAs(t, err, new(*apierrors.StatusError))
			assert.Equal(t, corev1.EventTypeWarning, result.Outcomes[0].Event().Type)
		})
	}
}

func TestADeleteWhoseErrorHidesASuccess(t *testing.T) {
	for _, c := range []struct {
		name, live string
		fault      servicetest.Fault
	}{
		{
			name:  "the Service is gone already",
			live:  "old",
			fault: servicetest.FailBefore(apierrors.NewNotFound(corev1.Resource("services"), "old")),
		},
		{
			name:  "it landed, and a resend was throttled",
			live:  "old",
			fault: servicetest.FailAfter(errThrottled),
		},
		{
			name:  "it landed behind a finalizer, and a resend met a conflict",
			live:  "old: finalizers: [example.com/lb]",
			fault: servicetest.FailAfter(apierrors.NewConflict(corev1.Resource("services"), "old", errors.New("modified"))),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.live)
			server.Inject(1, c.fault)
			result, err := apply.Reconcile(t.Context(), server, nil, options())
			assert.NoError(t, err)
			assert.Equal(t, []apply.OutcomeState{apply.Applied}, statesOf(result))
			assert.Len(t, server.Writes(), 1)
		})
	}
}

func TestRunEach(t *testing.T) {
	errStop := errors.New("stop")
	for _, c := range []struct {
		name string
		// atB is called for the second of three creates, which a prune follows.
		atB    func(run func() error) error
		states []apply.OutcomeState
		writes int
		err    error
	}{
		{
			name:   "a step runs once, however often it is asked to",
			atB:    func(run func() error) error { return errors.Join(run(), run()) },
			states: []apply.OutcomeState{apply.Applied, apply.Applied, apply.Applied, apply.Applied},
			writes: 4,
		},
		{
			name:   "a write that is passed over holds back the prunes",
			atB:    func(func() error) error { return nil },
			states: []apply.OutcomeState{apply.Applied, apply.Skipped, apply.Applied, apply.Waiting},
			writes: 2,
		},
		{
			name:   "an error stops the rest",
			atB:    func(func() error) error { return errStop },
			states: []apply.OutcomeState{apply.Applied, apply.Skipped, apply.Skipped, apply.Skipped},
			writes: 1,
			err:    errStop,
		},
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
			assert.Equal(t, c.states, statesOf(result))
			assert.Len(t, server.Writes(), c.writes)
		})
	}
}

func TestRunEachPrunesThoughOnlyTheWritesAreRun(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "kept", "old")
	p := fixture.Must(apply.Plan(t.Context(), server, fixture.Services("kept"), options()))
	result, err := apply.RunEach(t.Context(), server, p, func(step plan.Step, run func() error) error {
		if !step.Action.Writes() {
			return nil
		}
		return run()
	})
	require.NoError(t, err)
	assert.Equal(t, []apply.OutcomeState{apply.Unchanged, apply.Applied}, statesOf(result))
	assert.Equal(t, []servicetest.Request{request(servicetest.Delete, "old")}, server.Writes())
}

func TestNothingIsSentAfterACancel(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	server.Inject(2, servicetest.Cancel(cancel))
	result, err := apply.Reconcile(ctx, server, fixture.Services("a", "b", "c"), options())
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []apply.OutcomeState{apply.Applied, apply.Failed, apply.Failed}, statesOf(result))
	assert.Len(t, server.Writes(), 2)
}

func TestAServiceThatTheCacheHides(t *testing.T) {
	for _, c := range []struct {
		name, service string
		isError       bool
	}{
		{
			name:    "a taken name only asks for another pass",
			service: "web",
		},
		{
			name:    "a taken nodePort may be a real clash",
			service: "web: type: NodePort, ports: [{port: 80, nodePort: 31111}]",
			isError: true,
		},
		{
			name:    "a taken address may be a real clash",
			service: "web: clusterIP: 10.96.0.7",
			isError: true,
		},
		{
			name:    "a taken health check port may be a real clash",
			service: "web: type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 31111",
			isError: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.service)
			desired := fixture.Services(c.service)
			onlyCache := readingFrom(servicetest.Cache(), server)
			onlyCache.UncachedReader = nil
			result, err := apply.Reconcile(t.Context(), onlyCache, desired, options())
			assert.Equal(t, c.isError, err != nil)
			assert.Equal(t, []apply.OutcomeState{apply.Hidden}, statesOf(result))
			assert.Positive(t, result.RequeueAfter)

			result = fixture.Must(apply.Reconcile(t.Context(), server, desired, options()))
			assert.Equal(t, []apply.OutcomeState{apply.Unchanged}, statesOf(result))
			assert.Equal(t, []servicetest.Verb{servicetest.Create}, writeVerbs(server))
		})
	}
}

func TestAWriteThatTheServerDoesNotKeep(t *testing.T) {
	old := servicetest.Options{ServerVersion: version.MajorMinor(1, 29)}
	relabels := servicetest.Options{Admit: func(svc *corev1.Service) error {
		svc.Labels["tier"] = "forced"
		svc.Labels["seen"] = svc.ResourceVersion
		return nil
	}}
	narrows := servicetest.Options{Admit: func(svc *corev1.Service) error {
		svc.Spec.Selector["zone"] = "a"
		return nil
	}}
	for _, c := range []struct {
		name    string
		server  servicetest.Options
		live    []string
		desired string
		want    plan.Field
	}{
		{
			name:    "a field that an old server drops",
			server:  old,
			desired: "web: trafficDistribution: PreferClose",
			want:    plan.FieldTrafficDistribution,
		},
		{
			name:    "a nodePort that an old server puts back",
			server:  old,
			live:    []string{"web: type: LoadBalancer"},
			desired: "web: type: LoadBalancer, allocateLoadBalancerNodePorts: false",
			want:    plan.FieldPorts,
		},
		{
			name:    "a label that a webhook reverts, and not one that it adds",
			server:  relabels,
			live:    []string{"web"},
			desired: "web: labels: {tier: gold}",
			want:    plan.FieldKey(plan.FieldLabels, "tier"),
		},
		{
			name:    "a selector key that a webhook adds to a create, which the next pass will remove",
			server:  narrows,
			desired: "web",
			want:    plan.FieldKey(plan.FieldSelector, "zone"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			opts := options()
			opts.Merge.ReleaseNodePorts = true
			server := serverWith(t, c.server, c.live...)
			outcome := fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(c.desired), opts)).Outcomes[0]
			assert.Equal(t, apply.NotKept, outcome.State)
			require.Len(t, outcome.NotKept, 1)
			assert.Equal(t, c.want, outcome.NotKept[0].Field)
			assert.Contains(t, outcome.Event().Message, c.want)
			assert.Len(t, server.Writes(), 1)
		})
	}
}

func TestATerminatingNamespaceIsNoFailure(t *testing.T) {
	refusal := apierrors.NewForbidden(corev1.Resource("services"), "web", errors.New("it is being terminated"))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	server := servicetest.NewServer(servicetest.Options{Admit: func(*corev1.Service) error { return refusal }})

	result, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), options())
	require.NoError(t, err)
	assert.Equal(t, []apply.OutcomeState{apply.NamespaceTerminating}, statesOf(result))
	assert.Zero(t, result.RequeueAfter)
	assert.Equal(t, corev1.EventTypeNormal, result.Outcomes[0].Event().Type)
}

func TestAReferenceIsAddedOnlyForAConfirmedOwner(t *testing.T) {
	orphan := func(svc *corev1.Service) { svc.OwnerReferences = nil }
	for _, c := range []struct {
		name string
		edit func(*corev1.Service)
		// exists and err are the answer about the owner.
		exists bool
		err    error
		state  apply.OutcomeState
		writes int
	}{
		{name: "an owner that exists gets its reference back", edit: orphan, exists: true, state: apply.Applied, writes: 1},
		{name: "an owner that is gone leaves its orphan alone", edit: orphan, state: apply.Waiting},
		{name: "an owner that cannot be read is not assumed", edit: orphan, err: errTimeout},
		{name: "a client that cannot ask leaves the orphan one", edit: orphan, err: errors.ErrUnsupported, state: apply.Unchanged},
		{
			name:   "an update that adds no reference does not ask",
			edit:   func(svc *corev1.Service) { svc.Spec.Selector["app"] = "other" },
			err:    errTimeout,
			state:  apply.Applied,
			writes: 1,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "web")
			require.NoError(t, server.Edit(fixture.Key("web"), c.edit))
			client := funcsOf(server)
			client.ConfirmOwnerFunc = func(_ context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
				assert.Equal(t, fixture.Namespace, namespace)
				assert.Equal(t, options().Owner.UID, ref.UID)
				return c.exists, c.err
			}
			result, err := apply.Reconcile(t.Context(), client, fixture.Services("web"), options())
			if c.state == "" {
				assert.ErrorIs(t, err, c.err)
			} else {
				assert.Equal(t, []apply.OutcomeState{c.state}, statesOf(result), "%v", err)
			}
			assert.Len(t, server.Writes(), c.writes)
		})
	}
}

func TestRefusalsAreTyped(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a", "ok")
	require.NoError(t, server.Seed(fixture.Service("b", "")))
	desired := fixture.Services("a: clusterIP: None", "b", "c: type: X", "ok")
	result, err := apply.Reconcile(t.Context(), server, desired, plan.Options{Owner: fixture.Owner("main")})
	assert.ErrorAs(t, err, new(*plan.BlockedError))
	assert.ErrorAs(t, err, new(*ownership.ConflictError))
	assert.ErrorAs(t, err, new(*plan.InvalidError))
	assert.Nil(t, result.Service(fixture.Key("b")))
	assert.Equal(t, server.Service(fixture.Key("ok")), result.Service(fixture.Key("ok")))
}

func TestTheErrorOfManyFailuresIsBoundedAndHidesNone(t *testing.T) {
	errLong, errLast := errors.New(strings.Repeat("x", 100_000)), errors.New("last")
	var p plan.Plan
	for range 1000 {
		p.Steps = append(p.Steps, plan.Refusal(fixture.Key("web"), errLong))
	}
	p.Steps = append(p.Steps, plan.Refusal(fixture.Key("web"), errLast))

	_, err := apply.Run(t.Context(), nil, p)
	assert.Less(t, len(err.Error()), 500_000)
	assert.ErrorContains(t, err, "and 981 more")
	assert.ErrorIs(t, err, errLast)
}

func TestNilIsAnErrorAndNoPanic(t *testing.T) {
	_, err := apply.Reconcile(t.Context(), nil, fixture.Services("a"), plan.Options{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = apply.Teardown(t.Context(), nil, options())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, _, err = apply.ReconcileOne(t.Context(), nil, nil, plan.Options{})
	assert.ErrorAs(t, err, new(*plan.InvalidError))
	_, err = apply.MergePatch(nil, nil)
	assert.Error(t, err)

	malformed := plan.Plan{Steps: []plan.Step{{Action: plan.Delete}, {Key: fixture.Key("a")}}}
	result, err := apply.Run(t.Context(), nil, malformed)
	assert.Error(t, err)
	assert.Equal(t, []apply.OutcomeState{apply.Failed, apply.Failed}, statesOf(result))
}
