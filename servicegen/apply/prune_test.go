package apply_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func giveAddress(svc *corev1.Service) {
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.10"}}
}

func quotaError(requested, used, limited string) error {
	const format = "exceeded quota: few, requested: %s, used: %s, limited: %s"
	return apierrors.NewForbidden(corev1.Resource("services"), "new", fmt.Errorf(format, requested, used, limited))
}

// Each row starts with the LoadBalancer "old", which has an address, our Service "web", and
// someone else's "theirs". All three select app=web.
func TestWhatAPruneWaitsFor(t *testing.T) {
	member := func(name, fields string) apply.Member { return apply.Member{Service: fixture.Service(name, fields)} }
	const balancers = "services.loadbalancers="
	for _, c := range []struct {
		name   string
		member apply.Member
		// refusal is the server's answer to the first write.
		refusal error
		// until is what the condition says that the prune waits for, if it does.
		until string
	}{
		{name: "a renamed balancer's address", member: member("new", "type: LoadBalancer"), until: "shop/new has an address"},
		{name: "not if that asks for the old address", member: member("new", "type: LoadBalancer, loadBalancerIP: 192.0.2.10")},
		{name: "not if that is closed further", member: member("new", "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]")},
		{name: "not if that is for other pods", member: member("new", "type: LoadBalancer, selector: {app: db}")},
		{name: "a balancer whose name is taken", member: member("theirs", "type: LoadBalancer"), until: "shop/theirs exists"},
		{name: "no less open Service whose name is taken", member: member("theirs", "")},
		{name: "no Service that serves, though its update is refused", member: member("web", "labels: {a: b}"), refusal: errForbidden},
		{
			name: "a Service whose refused update was to make it the balancer", member: member("web", "type: LoadBalancer"),
			refusal: errForbidden, until: "shop/web is as desired",
		},
		{
			name: "a member in error that is absent", until: "shop/new exists",
			member: apply.Member{Service: fixture.Service("new", "selector: {app: db}"), Err: errTypo},
		},
		{
			name: "a held Service that is yet to become the balancer", until: "shop/web is as desired",
			member: apply.Member{Service: fixture.Web("type: LoadBalancer"), Hold: always},
		},
		{
			name: "a successor whose backends are all bad", until: "shop/db exists",
			member: database("type: LoadBalancer", "db.example.com"),
		},
		{name: "no member in error that is less open", member: apply.Member{Service: fixture.Web(""), Err: errTypo}},
		{
			name: "no balancer that lacks only the old one's quota", member: member("new", "type: LoadBalancer"),
			refusal: quotaError(balancers+"1", balancers+"1", balancers+"1"),
		},
		{
			name: "a balancer that would lack quota all the same", member: member("new", "type: LoadBalancer"),
			refusal: quotaError(balancers+"1", balancers+"1", balancers+"0"), until: "shop/new exists",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old: type: LoadBalancer", "web")
			require.NoError(t, server.Edit(fixture.Key("old"), giveAddress))
			require.NoError(t, server.Seed(fixture.Service("theirs", "")))
			if c.refusal != nil {
				server.Inject(1, servicetest.FailBefore(c.refusal))
			}

			result, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), options(), c.member)

			assert.Equal(t, c.until == "", slices.Contains(server.Writes(), request(servicetest.Delete, "old")))
			if c.until != "" {
				assert.Contains(t, result.Condition(1, err).Message, "shop/old: not pruned until "+c.until)
				assert.Positive(t, result.RequeueAfter)
			}
		})
	}
}

func TestAPruneWaitsForAMemberInErrorThatDoesNotServeInItsPlace(t *testing.T) {
	for _, c := range []struct {
		name, web string
		isPruned  bool
	}{
		{name: "it has the old one's ports", web: "web", isPruned: true},
		{name: "it lacks one of them", web: "web: ports: [{port: 443}]"},
		{name: "it is for other pods", web: "web: ports: [{port: 443}], selector: {app: db}", isPruned: true},
		{name: "its backends are unknown", web: "web: selector: null"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old", c.web)
			_, err := apply.Reconcile(t.Context(), server, nil, options(), apply.Member{Service: fixture.Web(""), Err: errTypo})
			assert.ErrorIs(t, err, errTypo)
			assert.Equal(t, c.isPruned, slices.Contains(server.Writes(), request(servicetest.Delete, "old")))
		})
	}
}

func TestARenamedBalancerGoesOnceItsSuccessorHasAnAddress(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	pass := func(name string) string {
		result, err := apply.Reconcile(t.Context(), server, fixture.Services(name+": type: LoadBalancer"), options())
		return result.Condition(1, err).Reason
	}
	assert.Equal(t, "AwaitingAddress", pass("old"))
	require.NoError(t, server.Edit(fixture.Key("old"), giveAddress))
	assert.Equal(t, "Reconciled", pass("old"))

	assert.Equal(t, "Waiting", pass("new"))
	assert.Equal(t, "Waiting", pass("new"))
	assert.Equal(t, []string{"new", "old"}, namesOn(server))
	require.NoError(t, server.Edit(fixture.Key("new"), giveAddress))
	assert.Equal(t, "Reconciled", pass("new"))
	assert.Equal(t, []servicetest.Verb{servicetest.Create, servicetest.Create, servicetest.Delete}, writeVerbs(server))
}

func TestAPruneWaitsForTheSlicesOfItsSuccessor(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("old"), named("shop")))
	server.Inject(2, servicetest.FailBefore(errTimeout))

	_, err := apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1"))
	assert.ErrorIs(t, err, errTimeout)
	assert.Equal(t, []string{"db", "old"}, namesOn(server))

	fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
	assert.Equal(t, []string{"db"}, namesOn(server))
}

func TestAPruneWaitsForBackendsThatAnEarlierPassDidNotPublish(t *testing.T) {
	successor := func(fields string) apply.Member { return database(fields, "192.0.2.1") }
	held := successor("")
	held.Hold = always
	for _, c := range []struct {
		name   string
		member apply.Member
	}{
		{name: "while their Service is held", member: held},
		{name: "while their Service can be neither written nor read", member: successor("labels: {a: b}")},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			old := successor("")
			old.Service.Name = "old"
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), old))
			server.Reset()
			server.Inject(2, servicetest.FailBefore(errTimeout))
			_, err := apply.Reconcile(t.Context(), server, nil, named("shop"), successor(""))
			require.ErrorIs(t, err, errTimeout)
			server.Reset()
			client := &unreadableAfterAWrite{Client: server}

			_, _ = apply.Reconcile(t.Context(), client, nil, named("shop"), c.member)

			assert.Equal(t, []string{"db", "old"}, namesOn(server))
			assert.Empty(t, server.Writes())
		})
	}
}

// unreadableAfterAWrite fails an update, and then has no way to read from the server.
type unreadableAfterAWrite struct {
	apply.Client
	isDown bool
}

func (c *unreadableAfterAWrite) Update(context.Context, *corev1.Service, *corev1.Service) (*corev1.Service, error) {
	c.isDown = true
	return nil, errTimeout
}

func (c *unreadableAfterAWrite) Uncached() apply.Reader {
	if c.isDown {
		return nil
	}
	return c.Client.Uncached()
}

func TestABalancerThatOthersClosedGetsNoOpenSuccessor(t *testing.T) {
	const create, remove = servicetest.Create, servicetest.Delete
	const internal = "service.beta.kubernetes.io/aws-load-balancer-internal"
	limit := func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} }
	makePrivate := func(s *corev1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, internal, "true") }
	addExternalIP := func(s *corev1.Service) { s.Spec.ExternalIPs = []string{"192.0.2.9"} }
	rename := func(s *corev1.Service) { s.Name = "new" }
	selectOthers := func(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "other"} }
	changeClass := func(s *corev1.Service) { s.Spec.LoadBalancerClass = ptr.To("example.com/other") }
	type edits []func(*corev1.Service)
	for _, c := range []struct {
		name      string
		byOthers  func(*corev1.Service)
		byAuthor  edits
		writes    []servicetest.Verb
		blockedBy plan.Field
	}{
		{name: "ranges block a rename", byOthers: limit, byAuthor: edits{rename}, blockedBy: plan.FieldLoadBalancerSourceRanges},
		{name: "a private annotation blocks a rename", byOthers: makePrivate, byAuthor: edits{rename}, blockedBy: plan.FieldKey(plan.FieldAnnotations, internal)},
		{name: "ranges do not stand in for a private annotation", byOthers: makePrivate, byAuthor: edits{rename, limit}, blockedBy: plan.FieldKey(plan.FieldAnnotations, internal)},
		{name: "ranges block a recreate behind a finalizer", byOthers: limit, byAuthor: edits{changeClass}, blockedBy: plan.FieldLoadBalancerSourceRanges},
		{name: "a rename goes ahead once desired has the ranges", byOthers: limit, byAuthor: edits{rename, limit}, writes: []servicetest.Verb{create}},
		{name: "a recreate goes ahead once desired has the ranges", byOthers: limit, byAuthor: edits{changeClass, limit}, writes: []servicetest.Verb{remove}},
		{name: "a balancer for other pods is no successor", byOthers: limit, byAuthor: edits{rename, selectOthers}, writes: []servicetest.Verb{create, remove}},
		{name: "an external IP does not make the rename a closing", byOthers: addExternalIP, byAuthor: edits{rename}, writes: []servicetest.Verb{create}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old: type: LoadBalancer")
			require.NoError(t, server.Edit(fixture.Key("old"), func(svc *corev1.Service) {
				giveAddress(svc)
				svc.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"}
				c.byOthers(svc)
			}))
			desired := fixture.Services("old: type: LoadBalancer")
			for _, edit := range c.byAuthor {
				edit(desired[0])
			}

			_, err := apply.Reconcile(t.Context(), server, desired, options())

			assert.Equal(t, c.writes, writeVerbs(server))
			if c.blockedBy == "" {
				assert.NoError(t, err)
				return
			}
			var blocked *plan.BlockedError
			require.ErrorAs(t, err, &blocked)
			assert.Equal(t, []plan.Field{c.blockedBy}, blocked.Fields)
		})
	}
}

// In each row, the balancer "old" has an address, the cloud's finalizer and node port 30001.
func TestARenamedBalancerHandsOverItsNodePortBeforeItGoes(t *testing.T) {
	const create, update, remove = servicetest.Create, servicetest.Update, servicetest.Delete
	balancer := func(name string, nodePorts ...int32) []*corev1.Service {
		svc := pinned(name, nodePorts...)
		svc.Spec.Type = corev1.ServiceTypeLoadBalancer
		return []*corev1.Service{svc}
	}
	const balancers = "services.loadbalancers="
	for _, c := range []struct {
		name    string
		desired []*corev1.Service
		quota   error
		writes  []servicetest.Verb
		holder  string
	}{
		{name: "it moves, and stays until the new one has an address", desired: balancer("new", 30001), writes: []servicetest.Verb{update, update, create}, holder: "new"},
		{name: "it gets the port back if the new one is refused", desired: balancer("new", 30001, 443), writes: []servicetest.Verb{update, update, create, update}, holder: "old"},
		{name: "it is untouched if a quota has no room even without it", desired: balancer("new", 30001), quota: quotaError(balancers+"1", balancers+"1", balancers+"0"), holder: "old"},
		{
			name: "it goes first if the new one needs its place in a quota", desired: balancer("new", 30001),
			quota: quotaError(balancers+"1", balancers+"1", balancers+"1"), writes: []servicetest.Verb{remove, create}, holder: "old",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{Admit: func(svc *corev1.Service) error {
				if svc.Name == "new" {
					return c.quota
				}
				return nil
			}})
			fixture.Must(apply.Reconcile(t.Context(), server, balancer("old", 30001), options()))
			require.NoError(t, server.Edit(fixture.Key("old"), func(svc *corev1.Service) {
				giveAddress(svc)
				svc.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"}
			}))
			server.Reset()

			for range 3 {
				_, _ = apply.Reconcile(t.Context(), server, c.desired, options())
			}

			assert.Equal(t, c.writes, writeVerbs(server))
			assert.EqualValues(t, 30001, server.Service(fixture.Key(c.holder)).Spec.Ports[0].NodePort)
			if c.holder == "new" {
				require.NoError(t, server.Edit(fixture.Key("new"), giveAddress))
				fixture.Must(apply.Reconcile(t.Context(), server, c.desired, options()))
				assert.NotNil(t, server.Service(fixture.Key("old")).DeletionTimestamp)
			}
		})
	}
}

func TestNothingIsDeletedForAQuotaThatItWouldNotFree(t *testing.T) {
	const nodePorts = "services.nodeports="
	headless := fixture.Service("old", "clusterIP: None")
	for name, desired := range map[string]*corev1.Service{"by a prune": pinned("new", 30001), "by a recreate": headless} {
		t.Run(name, func(t *testing.T) {
			var quota error
			server := servicetest.NewServer(servicetest.Options{Admit: func(*corev1.Service) error { return quota }})
			opts := options()
			opts.Recreate = plan.RecreateAlways
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("old", 30001)}, opts))
			server.Reset()
			quota = quotaError(nodePorts+"1", nodePorts+"1", nodePorts+"0")

			_, err := apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, opts)

			assert.ErrorIs(t, err, quota)
			assert.Empty(t, server.Writes())
		})
	}
}

func TestAServiceThatExistsBecomesNoOpenSuccessor(t *testing.T) {
	for _, c := range []struct {
		name, stored, desired string
		writes                []servicetest.Verb
	}{
		{name: "by a change of type", stored: "web", desired: "web: type: LoadBalancer"},
		{name: "by a recreate", stored: "web: clusterIP: None", desired: "web: type: LoadBalancer"},
		{
			name: "by a recreate behind a finalizer", stored: "web: type: LoadBalancer, finalizers: [example.com/cleanup]",
			desired: "web: type: LoadBalancer, loadBalancerClass: example.com/other",
		},
		{
			name: "but may become a closed one", stored: "web", desired: "web: type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]",
			writes: []servicetest.Verb{servicetest.Update},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old: type: LoadBalancer", c.stored)
			require.NoError(t, server.Edit(fixture.Key("old"), func(svc *corev1.Service) {
				giveAddress(svc)
				svc.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
			}))

			result, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())

			assert.Equal(t, c.writes, writeVerbs(server))
			assert.NotNil(t, result.Existing(webKey))
			if c.writes == nil {
				assert.ErrorContains(t, err, "would be more open than")
				assert.Equal(t, []apply.OutcomeState{apply.Refused, apply.Waiting}, statesOf(result))
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestTheServiceOfOnePodWaitsOnlyForThatPodsOwn(t *testing.T) {
	const ofPod = "type: LoadBalancer, selector: {app: web, statefulset.kubernetes.io/pod-name: web-0}"
	for _, c := range []struct {
		name, desired string
		isPruned      bool
	}{
		{name: "a balancer for all pods is no successor", desired: "new: type: LoadBalancer", isPruned: true},
		{name: "a balancer for the same pod is one", desired: "new: " + ofPod},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "old: "+ofPod)
			require.NoError(t, server.Edit(fixture.Key("old"), giveAddress))

			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options()))

			assert.Equal(t, c.isPruned, slices.Contains(server.Writes(), request(servicetest.Delete, "old")))
		})
	}
}
