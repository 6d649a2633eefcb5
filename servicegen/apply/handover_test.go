package apply_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func atAnAddress(port corev1.ServicePort) apply.Member {
	svc := webWithPorts(port)[0]
	svc.Spec.Selector = nil
	return apply.Member{
		Service:   svc,
		Backends:  []endpoints.Backend{{Address: "192.0.2.1"}},
		Endpoints: endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress},
	}
}

// withoutRightOnEndpoints may read an Endpoints object only if mayGet is set, and delete none.
type withoutRightOnEndpoints struct {
	apply.EndpointsClient
	mayGet bool
}

func (w withoutRightOnEndpoints) GetEndpoints(
	ctx context.Context,
	key types.NamespacedName,
) (*metav1.ObjectMeta, error) {
	if w.mayGet {
		return w.EndpointsClient.GetEndpoints(ctx, key)
	}
	return nil, errForbidden
}

func (withoutRightOnEndpoints) DeleteEndpoints(context.Context, types.NamespacedName, metav1.Preconditions) error {
	return errForbidden
}

func TestFromPodsToAddresses(t *testing.T) {
	kubernetes := []metav1.ManagedFieldsEntry{{Manager: "kube-controller-manager"}}
	for _, c := range []struct {
		name                 string
		writers              []metav1.ManagedFieldsEntry
		rights               *withoutRightOnEndpoints
		endpointsStay, warns bool
	}{
		{name: "what Kubernetes left goes", writers: kubernetes},
		{name: "an object that someone edited stays", writers: append(kubernetes, metav1.ManagedFieldsEntry{Manager: "kubectl"}), endpointsStay: true},
		{name: "no right to get is a warning", writers: kubernetes, rights: &withoutRightOnEndpoints{}, endpointsStay: true, warns: true},
		{name: "no right to delete is a warning", writers: kubernetes, rights: &withoutRightOnEndpoints{mayGet: true}, endpointsStay: true, warns: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := serving(t, webWithPorts(namedHTTP))
			d.SeedEndpoints(metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "web", ManagedFields: c.writers})
			client := funcsOf(d.Server)
			client.Endpoints = d
			if c.rights != nil {
				c.rights.EndpointsClient = d
				client.Endpoints = c.rights
			}
			result := fixture.Must(apply.Reconcile(t.Context(), client, nil, options(), atAnAddress(namedHTTP)))
			assert.Empty(t, d.gaps)
			require.Len(t, d.Slices(), 1)
			assert.Equal(t, []string{"192.0.2.1"}, d.Slices()[0].Endpoints[0].Addresses)
			assert.Equal(t, c.warns, len(result.Warnings) > 0)
			_, err := d.GetEndpoints(t.Context(), fixture.Key("web"))
			assert.Equal(t, c.endpointsStay, err == nil)
		})
	}
}

func TestFromAddressesToPods(t *testing.T) {
	d := newDataplane(t)
	fixture.Must(d.reconcile(nil, atAnAddress(namedHTTP)))
	d.watch("web", 8080)
	for range 2 {
		result := fixture.Must(d.reconcile(webWithPorts(namedHTTP)))
		assert.Contains(t, result.Condition(1, nil).Message, "until a ready pod")
		assert.Positive(t, result.RequeueAfter)
	}
	d.startPod(release{ports: containerPorts{http8080}})
	assert.Zero(t, fixture.Must(d.reconcile(webWithPorts(namedHTTP))).RequeueAfter)
	assert.Empty(t, d.gaps)
	require.Len(t, d.Slices(), 1)
	assert.Equal(t, []string{d.pods[0].ip}, d.Slices()[0].Endpoints[0].Addresses)
}

func TestAPortWithBackendsOfOursIsRenamedWithoutAGap(t *testing.T) {
	d := serving(t, nil, atAnAddress(namedHTTP))
	fixture.Must(d.reconcile(nil, atAnAddress(namedWeb)))
	assert.Empty(t, d.gaps)
	d.requireNoBridge()
}

func TestAPruneWaitsForAReadyBackend(t *testing.T) {
	for _, c := range []struct {
		name, old, next string
		waits           bool
	}{
		{"of its successor", "old", "new: selector: {app: web, tier: front}", true},
		{"not if it has none itself", "old: selector: {app: web, tier: front}", "new: selector: {app: web, tier: front}", false},
		{"not of a Service for other pods", "old", "new: selector: {app: other}", false},
		{"not of one that is less open", "old: type: NodePort", "new: selector: {app: web, tier: front}", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDataplane(t)
			fixture.Must(d.reconcile(fixture.Services(c.old)))
			d.startPod(release{})
			result := fixture.Must(d.reconcile(fixture.Services(c.next)))
			assert.Equal(t, c.waits, d.Service(fixture.Key("old")) != nil)
			assert.Equal(t, c.waits, result.RequeueAfter > 0)

			d.startPod(release{labels: labelSet{"tier": "front"}})
			fixture.Must(d.reconcile(fixture.Services(c.next)))
			assert.Equal(t, []string{"new"}, namesOn(d.Server))
		})
	}
}

func TestEachReturnFromExternalNameChangesALabel(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "web: clusterIP: None")
	for _, want := range []string{"1", "2"} {
		settle(t, server, fixture.Services("web: type: ExternalName, externalName: example.com"))
		settle(t, server, fixture.Services("web"))
		assert.Equal(t, want, server.Service(fixture.Key("web")).Labels["svckit/resync"])
	}
}

func TestADropThatCannotBeHelpedIsAnnounced(t *testing.T) {
	local := atAnAddress(namedHTTP)
	local.Service.Spec.Type = corev1.ServiceTypeNodePort
	local.Service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	const pinned = "type: NodePort, ports: [{name: http, port: 80, nodePort: 30001}]"
	for _, c := range []struct {
		name     string
		from, to []string
		members  []apply.Member
		says     string
	}{
		{name: "a recreate", from: []string{"web"}, to: []string{"web: clusterIP: None"}, says: "drops connections until it is back"},
		{
			name: "a node port that another Service takes",
			from: []string{"a: " + pinned}, to: []string{"a: type: NodePort", "b: " + pinned},
			says: "node port 30001, which another Service pins; drops connections",
		},
		{
			name: "a new node port",
			from: []string{"web: " + pinned}, to: []string{"web: type: NodePort, ports: [{name: http, port: 80, nodePort: 30002}]"},
			says: "drops connections to node port 30001",
		},
		{
			name: "a new number for a target",
			from: []string{"web"}, to: []string{"web: ports: [{name: http, port: 80, targetPort: 81}]"},
			says: "drops connections to port 80/TCP at pods that do not listen on 81",
		},
		{
			name: "a swap of names",
			from: []string{"web: ports: [{name: a, port: 1}, {name: b, port: 2}]"},
			to:   []string{"web: ports: [{name: b, port: 1}, {name: a, port: 2}]"},
			says: "no bridge can cover its new name",
		},
		{name: "backends on no node", from: []string{"web"}, members: []apply.Member{local}, says: "drops connections under its Local"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.from...)
			p := fixture.Must(apply.Plan(t.Context(), server, fixture.Services(c.to...), options(), c.members...))
			assert.Contains(t, p.Steps[0].Reason, c.says)
		})
	}
}

func TestAPruneDoesNotWaitForAServiceWithOtherPorts(t *testing.T) {
	const canary = "canary: selector: {app: web, track: canary}, ports: [{name: http, port: 80, targetPort: 8080}]"
	for _, c := range []struct {
		name, old string
		waits     bool
	}{
		{"no port in common", "old: ports: [{name: http, port: 6060}]", false},
		{"the same port", "old: ports: [{port: 80, targetPort: 6060}]", true},
		{"the same target", "old: ports: [{port: 8080}]", true},
		{"a name that may be the same target", "old: ports: [{port: 81, targetPort: http}]", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDataplane(t)
			fixture.Must(d.reconcile(fixture.Services(c.old)))
			d.startPod(release{})
			fixture.Must(d.reconcile(fixture.Services(c.old, canary)))
			fixture.Must(d.reconcile(fixture.Services(canary)))
			assert.Equal(t, c.waits, d.Service(fixture.Key("old")) != nil)
		})
	}
}

func TestAPruneDoesNotWaitForEverForASiblingWithNoPods(t *testing.T) {
	canary := release{ports: containerPorts{http8080}, service: &servicegen.Template{
		Name: "canary", ExtraSelector: labelSet{"track": "canary"},
	}}
	for _, c := range []struct {
		name                             string
		age                              time.Duration
		hasOldPods, hasUnreadyPod, waits bool
	}{
		{name: "it is new", age: time.Minute, waits: true},
		{name: "it has had its time", age: time.Hour},
		{name: "a rollout may yet bring its pods", age: time.Hour, hasOldPods: true, waits: true},
		{name: "its pod is not ready yet", age: time.Hour, hasUnreadyPod: true, waits: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			young := serving(t, webWithPorts(namedHTTP))
			fixture.Must(young.reconcile(append(webWithPorts(namedHTTP), canary.desired(false)...)))
			server := servicetest.NewServer(servicetest.Options{})
			created := metav1.NewTime(time.Now().Add(-c.age))
			for _, svc := range young.Services() {
				svc.CreationTimestamp = created
				require.NoError(t, server.Seed(svc))
			}
			require.NoError(t, server.SeedSlices(young.Slices()...))
			if c.hasUnreadyPod {
				slice := young.pods[0].sliceFor(server.Service(fixture.Key("canary")), "canary-0")
				slice.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: ptr.To(false)}
				require.NoError(t, server.SeedSlices(slice))
			}
			fixture.Must(apply.Reconcile(t.Context(), server, canary.desired(c.hasOldPods), options()))
			assert.Equal(t, c.waits, server.Service(fixture.Key("web")) != nil)
		})
	}
}

func TestRetireLeftoversReadsNoEndpointsAtRest(t *testing.T) {
	server, member := servicetest.NewServer(servicetest.Options{}), atAnAddress(namedHTTP)
	member.Endpoints.RetireLeftovers = true
	fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member))

	client := funcsOf(server)
	client.Endpoints = withoutRightOnEndpoints{EndpointsClient: server}
	_, err := apply.Reconcile(t.Context(), client, nil, options(), member)
	assert.NoError(t, err)
}
