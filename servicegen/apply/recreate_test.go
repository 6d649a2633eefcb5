package apply_test

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

const (
	noteKey = "svckit/recreate"
	// balancer has every kind of allocation, and withClass is a change that needs a recreate.
	balancer  = "web: type: LoadBalancer, externalTrafficPolicy: Local"
	withClass = balancer + ", loadBalancerClass: example.com/new"
)

var (
	webKey   = fixture.Key("web")
	onlyIPv4 = servicetest.Options{ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}}
)

// refusingAClass is a cluster whose webhook refuses withClass.
func refusingAClass(err error) servicetest.Options {
	return servicetest.Options{Admit: func(svc *corev1.Service) error {
		if svc.Spec.LoadBalancerClass != nil {
			return err
		}
		return nil
	}}
}

// cannotLookAfterThePlan has each uncached read fail once the old Service's delete is sent.
func cannotLookAfterThePlan(client *apply.Funcs) {
	server, remove, wasSent := client.UncachedReader, client.DeleteFunc, false
	client.DeleteFunc = func(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
		wasSent = true
		return remove(ctx, key, preconditions)
	}
	client.UncachedReader = apply.Funcs{
		GetFunc: func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
			if wasSent {
				return nil, errTimeout
			}
			return server.Get(ctx, key)
		},
	}
}

func TestARecreateThatTheDryRunRefusesTouchesNothing(t *testing.T) {
	for _, c := range []struct {
		name          string
		server        servicetest.Options
		policy        plan.RecreatePolicy
		live, desired string
		says          string
	}{
		{
			name:    "a family that the cluster lacks",
			server:  onlyIPv4,
			policy:  plan.RecreateIfLossless,
			live:    "web",
			desired: "web: ipFamilies: [IPv6]",
			says:    "not configured on this cluster",
		},
		{
			name:    "a family that the cluster lacks, behind a finalizer",
			server:  onlyIPv4,
			policy:  plan.RecreateAlways,
			live:    "web: finalizers: [example.com/lb]",
			desired: "web: ipFamilies: [IPv6]",
			says:    "not configured on this cluster",
		},
		{
			name:    "a refusal by admission",
			server:  refusingAClass(errForbidden),
			policy:  plan.RecreateAlways,
			live:    balancer,
			desired: withClass,
			says:    "not on Fridays",
		},
		{
			name:    "a full quota, if no loss is accepted",
			server:  refusingAClass(errQuota),
			policy:  plan.RecreateIfLossless,
			live:    balancer,
			desired: withClass,
			says:    "exceeded quota",
		},
		{
			name:    "no answer",
			server:  refusingAClass(errTimeout),
			policy:  plan.RecreateAlways,
			live:    balancer,
			desired: withClass,
			says:    "the webhook is slow",
		},
		{
			name:    "a refused Service that was to inherit the pin of a pruned one",
			server:  onlyIPv4,
			live:    "web: type: NodePort, ports: [{port: 80, nodePort: 30001}]",
			desired: "new: type: NodePort, ports: [{port: 80, nodePort: 30001}], ipFamilies: [IPv6]",
			says:    "not configured on this cluster",
		},
		{
			name:    "a refused Service that was to inherit the pin of a pruned one with finalizers",
			server:  onlyIPv4,
			live:    "web: type: NodePort, ports: [{port: 80, nodePort: 30001}], finalizers: [example.com/lb]",
			desired: "new: type: NodePort, ports: [{port: 80, nodePort: 30001}], ipFamilies: [IPv6]",
			says:    "not configured on this cluster",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, c.server, c.live)
			opts := plan.Options{Owner: fixture.Owner("main"), Prune: true, Recreate: c.policy}
			p := fixture.Must(apply.Plan(t.Context(), server, fixture.Services(c.desired), opts))
			assert.ErrorContains(t, apply.CheckRecreates(t.Context(), server, p), c.says)

			result, err := apply.Run(t.Context(), server, p)
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, apply.Failed, result.Outcomes[0].State)
			assert.Empty(t, server.Writes())
		})
	}
}

func TestARecreateThatGoesAhead(t *testing.T) {
	for _, c := range []struct {
		name   string
		faults faults
		change func(*apply.Funcs)
		// isResent is true if the delete is left in doubt.
		isResent bool
	}{
		{name: "the dry run does not trip on the old Service's own ports"},
		{
			name: "a full quota does not stop RecreateAlways",
			change: func(f *apply.Funcs) {
				f.DryRunCreateFunc = func(context.Context, *corev1.Service) error { return errQuota }
			},
		},
		{name: "the delete timed out, but landed", faults: faults{1: servicetest.FailAfter(errTimeout)}, isResent: true},
		{name: "the delete timed out, and may yet land", faults: faults{1: servicetest.FailBefore(errTimeout)}, isResent: true},
		{name: "the delete landed, and a resend was throttled", faults: faults{1: servicetest.FailAfter(errThrottled)}},
		{
			name:   "the delete landed, a resend was throttled, and the client cannot look",
			faults: faults{1: servicetest.FailAfter(errThrottled)},
			change: cannotLookAfterThePlan, isResent: true,
		},
		{name: "the create timed out, but landed", faults: faults{2: servicetest.FailAfter(errTimeout)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, balancer)
			before := server.Service(webKey)
			client := funcsOf(server)
			if c.change != nil {
				c.change(&client)
			}
			c.faults.injectInto(server)

			result, err := apply.Reconcile(t.Context(), client, fixture.Services(withClass), options())
			require.NoError(t, err)
			assert.Equal(t, []apply.OutcomeState{apply.Applied}, statesOf(result))
			writes := []servicetest.Verb{servicetest.Delete, servicetest.Create}
			if c.isResent {
				writes = slices.Insert(writes, 0, servicetest.Delete)
			}
			assert.Equal(t, writes, writeVerbs(server))
			after := server.Service(webKey)
			assert.Equal(t, after, result.Service(webKey))
			assert.NotNil(t, after.Spec.LoadBalancerClass)
			assert.Equal(t, shape.Allocations(&before.Spec), shape.Allocations(&after.Spec))
		})
	}
}

func TestARecreateWhoseDeleteDidNotLand(t *testing.T) {
	for _, c := range []struct {
		name       string
		err        error
		cannotLook bool
		writes     []servicetest.Verb
	}{
		{name: "a refusal ends it", err: errForbidden, writes: []servicetest.Verb{servicetest.Delete}},
		{
			name:       "a refusal that cannot be confirmed is followed by a harmless create",
			err:        errForbidden,
			cannotLook: true,
			writes:     []servicetest.Verb{servicetest.Delete, servicetest.Create},
		},
		{
			name:   "a timeout of every try ends it, once the Service is seen to stand",
			err:    errTimeout,
			writes: slices.Repeat([]servicetest.Verb{servicetest.Delete}, apply.CreateTries),
		},
		{
			name:   "so does the plain error of a hook",
			err:    errors.New("the plugin says no"),
			writes: slices.Repeat([]servicetest.Verb{servicetest.Delete}, apply.CreateTries),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, balancer)
			before := server.Service(webKey)
			client := funcsOf(server)
			if c.cannotLook {
				cannotLookAfterThePlan(&client)
			}
			for i, verb := range c.writes {
				if verb == servicetest.Delete {
					server.Inject(i+1, servicetest.FailBefore(c.err))
				}
			}

			result, err := apply.Reconcile(t.Context(), client, fixture.Services(withClass), options())
			assert.Error(t, err)
			assert.Equal(t, c.err, result.Outcomes[0].Err)
			assert.Equal(t, c.writes, writeVerbs(server))
			assert.Equal(t, before, server.Service(webKey))
		})
	}
}

func TestACreateThatIsSentTwiceIsNoLoss(t *testing.T) {
	for _, c := range []struct {
		name       string
		cannotLook bool
		want       apply.OutcomeState
	}{
		{name: "a client that can look finds the new Service", want: apply.Applied},
		{name: "a client that cannot look asks for another pass", cannotLook: true, want: apply.Hidden},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, balancer)
			client := funcsOf(server)
			if c.cannotLook {
				cannotLookAfterThePlan(&client)
			}
			client.CreateFunc = func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
				_, _ = server.Create(ctx, svc) // This answer is lost.
				return server.Create(ctx, svc)
			}

			result, err := apply.Reconcile(t.Context(), client, fixture.Services(withClass), options())
			require.NoError(t, err)
			assert.Equal(t, []apply.OutcomeState{c.want}, statesOf(result))
			assert.Equal(t, c.cannotLook, result.RequeueAfter > 0)
			assert.NotNil(t, server.Service(webKey).Spec.LoadBalancerClass)
		})
	}
}

func TestARefusedCreateIsUndoneAndNotTriedAgain(t *testing.T) {
	for _, c := range []struct {
		name    string
		desired string
		faults  faults
		says    string
	}{
		{
			name:    "an address that another Service holds, which a dry run overlooks",
			desired: balancer + ", clusterIP: 10.96.0.9",
			says:    "already allocated",
		},
		{
			name:    "a node port out of range, which a dry run overlooks",
			desired: withClass + ", ports: [{name: http, port: 80, nodePort: 20000}]",
			says:    "not in the valid range",
		},
		{
			name:    "a refusal that comes only after the dry run",
			desired: withClass,
			faults:  faults{2: servicetest.FailBefore(errForbidden)},
			says:    "not on Fridays",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, balancer)
			require.NoError(t, server.Seed(fixture.Service("stranger", "clusterIP: 10.96.0.9")))
			require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) { svc.Labels["foreign"] = "yes" }))
			before := server.Service(webKey)
			c.faults.injectInto(server)

			_, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())
			assert.ErrorContains(t, err, c.says)
			var undone *apply.UndoneError
			require.ErrorAs(t, err, &undone)
			after := server.Service(webKey)
			assert.Equal(t, after, undone.Restored)
			assert.Equal(t, before.Spec, after.Spec)
			assert.Equal(t, before.Labels, after.Labels)
			assert.Equal(t, before.OwnerReferences, after.OwnerReferences)

			_, err = apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())
			assert.ErrorAs(t, err, new(*plan.BlockedError))
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, []servicetest.Verb{servicetest.Delete, servicetest.Create, servicetest.Create}, writeVerbs(server))
		})
	}
}

func TestWhatFollowsAnUndo(t *testing.T) {
	for _, c := range []struct {
		name string
		// failure is that of the create for withClass.
		failure error
		edit    func(*corev1.Service)
		desired string
		want    plan.Action
	}{
		{name: "a timeout leaves no note, so it is tried again", failure: errTimeout, desired: withClass, want: plan.Recreate},
		{
			name:    "another desired Service is tried",
			failure: errForbidden,
			desired: withClass + ", labels: {approved: 'yes'}",
			want:    plan.Recreate,
		},
		{
			name:    "it is tried again once a person has removed the note",
			failure: errForbidden,
			edit:    func(svc *corev1.Service) { delete(svc.Annotations, noteKey) },
			desired: withClass,
			want:    plan.Recreate,
		},
		{name: "a return to the old Service removes the note", failure: errForbidden, desired: balancer, want: plan.Update},
		{
			name:    "someone else's edit does not lift the block",
			failure: errForbidden,
			edit:    func(svc *corev1.Service) { svc.Annotations["example.com/seen"] = "now" },
			desired: withClass,
			want:    plan.Blocked,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, balancer)
			server.Inject(2, servicetest.FailBefore(c.failure))
			for try := 2; try <= apply.CreateTries && apierrors.IsTimeout(c.failure); try++ {
				server.Inject(1+try, servicetest.FailBefore(c.failure))
			}
			_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass), options())
			require.ErrorAs(t, err, new(*apply.UndoneError))
			if c.edit != nil {
				require.NoError(t, server.Edit(webKey, c.edit))
			}

			result, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())
			assert.Equal(t, c.want, result.Outcomes[0].Step.Action)
			isBlocked := c.want == plan.Blocked
			assert.Equal(t, isBlocked, err != nil, "%v", err)
			assert.Equal(t, isBlocked, metav1.HasAnnotation(server.Service(webKey).ObjectMeta, noteKey))
		})
	}
}

func TestAnUndoGivesUpOnlyWhatWasTakenMeanwhile(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, balancer)
	before := server.Service(webKey)
	thief := fixture.Service("thief", "clusterIP: "+before.Spec.ClusterIP)
	server.Inject(2, servicetest.Cancel(func() { require.NoError(t, server.Seed(thief)) }))

	_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass), options())
	assert.ErrorContains(t, err, "put back without cluster IP "+before.Spec.ClusterIP+",")
	assert.Equal(t, before.Spec.Ports, server.Service(webKey).Spec.Ports)

	_, err = apply.Reconcile(t.Context(), server, fixture.Services(withClass), options())
	assert.NoError(t, err, "what was desired was not at fault, so it is tried again")
}

func TestAnUndoRestoresANodePortThatOnlyAnUpdateCanShare(t *testing.T) {
	const ports = ", ports: [{name: a, port: 80}, {name: b, port: 81, protocol: UDP}]"
	server := serverWith(t, servicetest.Options{}, balancer+ports)
	share := func(svc *corev1.Service) { svc.Spec.Ports[1].NodePort = svc.Spec.Ports[0].NodePort }
	require.NoError(t, server.Edit(webKey, share))
	before := server.Service(webKey)
	server.Inject(2, servicetest.FailBefore(errForbidden))

	_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass+ports), options())
	require.ErrorAs(t, err, new(*apply.UndoneError))
	assert.Equal(t, before.Spec, server.Service(webKey).Spec)
}

func TestARecreateThatCannotBeUndoneSaysWhatWasLost(t *testing.T) {
	for _, c := range []struct {
		name   string
		faults faults
		says   string
	}{
		{
			name: "the old Service is refused too",
			faults: faults{
				2: servicetest.FailBefore(errForbidden),
				3: servicetest.FailBefore(errForbidden),
				4: servicetest.FailBefore(errForbidden), // This is without its node port.
			},
			says: "not on Fridays",
		},
		{
			name:   "someone else takes the name",
			faults: faults{2: servicetest.SwapFirst(fixture.Web(""))},
			says:   "someone else has taken its name",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := "web: type: LoadBalancer, clusterIP: 10.96.0.7, ports: [{name: http, port: 80, nodePort: 31000}]"
			server := serverWith(t, servicetest.Options{}, live)
			c.faults.injectInto(server)
			_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass), options())
			assert.ErrorAs(t, err, new(*apply.RecreateError))
			assert.ErrorContains(t, err, c.says)
			assert.ErrorContains(t, err, "cluster IP 10.96.0.7, node port 31000")
		})
	}
}

func TestAWebhookThatOverridesAFrozenFieldCausesAtMostOneRecreate(t *testing.T) {
	overrides := servicetest.Options{Admit: func(svc *corev1.Service) error {
		svc.Spec.LoadBalancerClass = ptr.To("example.com/forced")
		return nil
	}}
	const finalizer = ", finalizers: [example.com/lb]"
	for _, c := range []struct {
		name    string
		live    []string
		desired string
		faults  faults
		writes  []servicetest.Verb
	}{
		{
			name:    "a new Service is never recreated",
			desired: withClass,
			writes:  []servicetest.Verb{servicetest.Create, servicetest.Update},
		},
		{
			name:    "an existing one is recreated once",
			live:    []string{balancer},
			desired: withClass,
			writes:  []servicetest.Verb{servicetest.Delete, servicetest.Create, servicetest.Update},
		},
		{
			name:    "one behind a finalizer is recreated once",
			live:    []string{balancer + finalizer},
			desired: withClass + finalizer,
			writes:  []servicetest.Verb{servicetest.Delete, servicetest.Create, servicetest.Update},
		},
		{
			name:    "the note is sent again if another controller writes first",
			desired: withClass,
			faults:  faults{2: servicetest.EditFirst(func(svc *corev1.Service) { svc.Labels["seen"] = "yes" })},
			writes:  []servicetest.Verb{servicetest.Create, servicetest.Update, servicetest.Update},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, overrides, c.live...)
			c.faults.injectInto(server)
			var err error
			for range 5 {
				_, err = apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())
				if server.Service(webKey).DeletionTimestamp != nil {
					require.NoError(t, server.Edit(webKey, removeFinalizers))
				}
			}
			var blocked *plan.BlockedError
			require.ErrorAs(t, err, &blocked)
			assert.Equal(t, []plan.Field{plan.FieldLoadBalancerClass}, blocked.Fields)
			assert.Equal(t, c.writes, writeVerbs(server))
		})
	}
}

func TestWithoutAVersionARecreateMustPassTheStrictestRules(t *testing.T) {
	const hostBits = ", loadBalancerSourceRanges: [10.1.2.3/8]"
	server := serverWith(t, servicetest.Options{}, balancer+hostBits)
	opts := options()
	_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass+hostBits), opts)
	assert.ErrorAs(t, err, new(*plan.BlockedError))
	assert.ErrorContains(t, err, "set ServerVersion")
	assert.Empty(t, server.Writes())

	opts.Merge.ServerVersion = version.MustParseGeneric("v0.0.0-master")
	_, err = apply.Reconcile(t.Context(), server, fixture.Services(withClass+hostBits), opts)
	assert.ErrorAs(t, err, new(*plan.BlockedError))
	assert.Empty(t, server.Writes())

	opts.Merge.ServerVersion = version.MajorMinor(1, 34)
	_, err = apply.Reconcile(t.Context(), server, fixture.Services(withClass+hostBits), opts)
	assert.NoError(t, err)
}

func TestACancelDoesNotCutARecreateInHalf(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "a")
	ctx, cancel := context.WithCancel(t.Context())
	server.Inject(2, servicetest.Cancel(cancel))
	result, err := apply.Reconcile(ctx, server, fixture.Services("a: clusterIP: None", "b"), options())
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []apply.OutcomeState{apply.Applied, apply.Failed}, statesOf(result))
}
