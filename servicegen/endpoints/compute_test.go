package endpoints_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

var managed = endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress}

// stored returns the Service shop/web with a UID and no selector. See [fixture.Service].
func stored(fields string) *corev1.Service {
	svc := fixture.Web(fields)
	svc.UID = "web-uid"
	if !strings.Contains(fields, "selector") {
		svc.Spec.Selector = nil
	}
	return svc
}

func newServer(t *testing.T, seeds ...*discoveryv1.EndpointSlice) *servicetest.Server {
	server := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, server.SeedSlices(seeds...))
	return server
}

// publish plans and runs a pass, and checks that the next would write nothing.
func publish(
	t *testing.T,
	server *servicetest.Server,
	svc *corev1.Service,
	backends []endpoints.Backend,
	opts endpoints.Options,
) plan.Plan {
	t.Helper()
	p, err := apply.PlanEndpoints(t.Context(), server, svc, backends, opts)
	require.NoError(t, err)
	server.Reset()
	_, err = apply.Run(t.Context(), server, p)
	require.NoError(t, err)
	require.Len(t, server.Writes(), p.Writes())

	reversed := slices.Clone(backends)
	slices.Reverse(reversed)
	again, err := apply.PlanEndpoints(t.Context(), server, svc, reversed, opts)
	require.NoError(t, err)
	require.Zero(t, again.Writes(), "the second pass:\n%s", again)
	return p
}

func writesOf(p plan.Plan) []plan.Action {
	var actions []plan.Action
	for _, step := range p.Steps {
		if step.Action.Writes() {
			actions = append(actions, step.Action)
		}
	}
	return actions
}

func TestBackendsArePublished(t *testing.T) {
	const twoPorts = "ports: [{name: http, port: 80, targetPort: 8080, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]"
	tests := []struct {
		name     string
		service  string
		backends []endpoints.Backend
		want     []string
		skipped  []string
	}{
		{
			name:     "ports come from the Service",
			service:  twoPorts,
			backends: slicetest.At("192.0.2.1"),
			want:     []string{"192.0.2.1 dns:53/UDP http:8080/TCP/http ready serving"},
		},
		{
			name:     "a backend with its own numbers gets only those ports",
			service:  twoPorts,
			backends: []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{"dns": 5353}}},
			want:     []string{"192.0.2.1 dns:5353/UDP ready serving"},
		},
		{
			name:    "one address can serve on two numbers",
			service: "ports: [{port: 5432}]",
			backends: []endpoints.Backend{
				{Address: "192.0.2.1"},
				{Address: "192.0.2.1", Ports: map[string]int32{"": 5433}},
			},
			want: []string{"192.0.2.1 :5432/TCP ready serving", "192.0.2.1 :5433/TCP ready serving"},
		},
		{
			name:     "a headless Service needs no ports",
			service:  "clusterIP: None, ports: null",
			backends: slicetest.At("192.0.2.1"),
			want:     []string{"192.0.2.1 ready serving"},
		},
		{
			name:     "behind a headless Service a backend with no port still has its name",
			service:  "clusterIP: None",
			backends: []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{}}},
			want:     []string{"192.0.2.1 ready serving"},
		},
		{
			name:     "addresses are made canonical",
			backends: slicetest.At("2001:DB8:0:0::1", "192.0.002.001", "::ffff:192.0.2.2", " 192.0.2.3\r\n"),
			want: []string{
				"192.0.2.1 http:80/TCP ready serving",
				"192.0.2.2 http:80/TCP ready serving",
				"192.0.2.3 http:80/TCP ready serving",
				"2001:db8::1 http:80/TCP ready serving",
			},
		},
		{
			name: "each state has its conditions",
			backends: []endpoints.Backend{
				{Address: "192.0.2.1", State: endpoints.NotReady},
				{Address: "192.0.2.2", State: endpoints.Draining},
				{Address: "192.0.2.3", State: endpoints.Terminating},
			},
			want: []string{
				"192.0.2.1 http:80/TCP",
				"192.0.2.2 http:80/TCP serving terminating",
				"192.0.2.3 http:80/TCP terminating",
			},
		},
		{
			name:     "publishNotReadyAddresses makes every backend ready",
			service:  "publishNotReadyAddresses: true",
			backends: []endpoints.Backend{{Address: "192.0.2.1", State: endpoints.NotReady}},
			want:     []string{"192.0.2.1 http:80/TCP ready"},
		},
		{
			name: "of two backends at one address the ready one is listed",
			backends: []endpoints.Backend{
				{Address: "192.0.2.1", State: endpoints.NotReady, Hostname: "dead"},
				{Address: "192.0.2.1", Hostname: "live", NodeName: "n", Zone: "z"},
			},
			want: []string{"192.0.2.1 http:80/TCP ready serving hostname=live node=n zone=z"},
		},
		{
			name:     "behind a headless Service one address can have two names",
			service:  "clusterIP: None",
			backends: []endpoints.Backend{{Address: "192.0.2.1", Hostname: "a"}, {Address: "192.0.2.1", Hostname: "b"}},
			want: []string{
				"192.0.2.1 http:80/TCP ready serving hostname=a",
				"192.0.2.1 http:80/TCP ready serving hostname=b",
			},
		},
		{
			name:     "a port that the Service lacks is reported, and the others are published",
			backends: []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{"http": 81, "htpp": 82}}},
			want:     []string{"192.0.2.1 http:81/TCP ready serving"},
			skipped:  []string{"backends[0].Ports"},
		},
		{
			name:     "a named targetPort without a number is reported once",
			service:  "ports: [{name: http, port: 80}, {name: admin, port: 81, targetPort: admin}]",
			backends: slicetest.At("192.0.2.1", "192.0.2.2"),
			want:     []string{"192.0.2.1 http:80/TCP ready serving", "192.0.2.2 http:80/TCP ready serving"},
			skipped:  []string{"spec.ports[1].targetPort"},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := newServer(t)
			p := publish(t, server, stored(tt.service), tt.backends, managed)
			assert.Equal(t, tt.want, slicetest.Lines(server.Slices()))
			assert.Equal(t, tt.skipped, fixture.Paths(p.SkippedBackends))
			assert.Len(t, p.SkippedBackends, len(tt.skipped))
		})
	}
}

func TestABadBackendIsSkipped(t *testing.T) {
	tests := []struct {
		name    string
		backend endpoints.Backend
		field   string
	}{
		{"no address", endpoints.Backend{}, "Address"},
		{"a host name", endpoints.Backend{Address: "db.example.com"}, "Address"},
		{"an address with a port", endpoints.Backend{Address: "192.0.2.9:80"}, "Address"},
		{"a line break in the address", endpoints.Backend{Address: "a\nb"}, "Address"},
		{"unspecified", endpoints.Backend{Address: "0.0.0.0"}, "Address"},
		{"loopback in disguise", endpoints.Backend{Address: "::ffff:127.0.0.2"}, "Address"},
		{"link-local", endpoints.Backend{Address: "169.254.7.7"}, "Address"},
		{"multicast", endpoints.Backend{Address: "239.1.1.1"}, "Address"},
		{"broadcast", endpoints.Backend{Address: "255.255.255.255"}, "Address"},
		{"it has no port", endpoints.Backend{Address: "192.0.2.9", Ports: map[string]int32{}}, "Ports"},
		{"a family that the Service lacks", endpoints.Backend{Address: "2001:db8::1"}, "Address"},
		{"the Service's own address", endpoints.Backend{Address: "10.96.0.5"}, "Address"},
		{"not allowed", endpoints.Backend{Address: "198.51.100.1"}, "Address"},
		{"not allowed, in another spelling", endpoints.Backend{Address: "::ffff:198.51.100.1"}, "Address"},
		{"a dot in the hostname", endpoints.Backend{Address: "192.0.2.9", Hostname: "a.b"}, "Hostname"},
		{"an upper-case node", endpoints.Backend{Address: "192.0.2.9", NodeName: "Node"}, "NodeName"},
		{"an unknown state", endpoints.Backend{Address: "192.0.2.9", State: "Asleep"}, "State"},
		{"its only port is 0", endpoints.Backend{Address: "192.0.2.9", Ports: map[string]int32{"http": 0}}, "Ports[http]"},
		{"its only port is unknown", endpoints.Backend{Address: "192.0.2.9", Ports: map[string]int32{"": 80}}, "Ports"},
	}
	svc, opts := stored("clusterIP: 10.96.0.5"), managed
	opts.Allow = func(addr netip.Addr) bool { return !netip.MustParsePrefix("198.51.100.0/24").Contains(addr) }
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := newServer(t)
			p := publish(t, server, svc, append(slicetest.At("192.0.2.1"), tt.backend), opts)
			assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
			assert.Equal(t, []string{"backends[1]." + tt.field}, fixture.Paths(p.SkippedBackends))
			assert.Equal(t, "BackendSkipped", apply.Result{SkippedBackends: p.SkippedBackends}.Events()[0].Reason)
			assert.Equal(t, 4, strings.Count(p.String(), "\n"), p.String())

			_, err := endpoints.Compute(svc, []endpoints.Backend{tt.backend}, endpoints.Live{Slices: server.Slices()}, opts)
			assert.Equal(
				t,
				[]string{"backends[0]." + tt.field},
				fixture.InvalidPaths(err),
				"alone, it must not empty the slices",
			)
		})
	}
}

func TestAnAddressThatIsNoLongerAllowedGoesEvenIfItIsTheLast(t *testing.T) {
	server, opts := newServer(t), managed
	publish(t, server, stored(""), slicetest.At("192.0.2.1"), opts)

	opts.Allow = func(netip.Addr) bool { return false }
	result, err := apply.ReconcileEndpoints(t.Context(), server, stored(""), slicetest.At("nonsense"), opts)

	require.NoError(t, err)
	assert.Len(t, result.SkippedBackends, 1)
	assert.Empty(t, server.Slices())
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	one := slicetest.At("192.0.2.1")
	manyPorts := stored("")
	manyPorts.Spec.Ports = make([]corev1.ServicePort, 1000)
	tests := []struct {
		name     string
		svc      *corev1.Service
		backends []endpoints.Backend
		manager  string
		want     []string
	}{
		{"no manager", stored(""), one, "", []string{"Manager"}},
		{"a slash in the manager", stored(""), one, "example.com/shop", []string{"Manager"}},
		{"Kubernetes' own manager", stored(""), one, "endpointslice-controller.k8s.io", []string{"Manager"}},
		{"a Service that was never stored", fixture.Web("selector: null"), one, "m", []string{"metadata.uid"}},
		{"a selector", stored("selector: {app: web}"), one, "m", []string{"spec.selector"}},
		{"an ExternalName Service", stored("type: ExternalName, externalName: a.example"), one, "m", []string{"spec.type"}},
		{"too many backends", stored(""), make([]endpoints.Backend, policy.MaxBackends+1), "m", []string{"backends"}},
		{"too many backends for the ports", manyPorts, make([]endpoints.Backend, 5001), "m", []string{"backends"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, opts := newServer(t), endpoints.Options{Manager: tt.manager, Allow: endpoints.AnyAddress}
			_, err := apply.ReconcileEndpoints(t.Context(), server, tt.svc, tt.backends, opts)
			assert.Equal(t, tt.want, fixture.InvalidPaths(err))
			assert.Empty(t, server.Requests())

			_, err = endpoints.Compute(tt.svc, tt.backends, endpoints.Live{}, opts)
			assert.Equal(t, tt.want, fixture.InvalidPaths(err))
		})
	}
}

func TestAllowIsRequiredOnlyWithBackends(t *testing.T) {
	server, opts := newServer(t), endpoints.Options{Manager: slicetest.Manager}
	_, err := apply.ReconcileEndpoints(t.Context(), server, stored(""), slicetest.At("192.0.2.1"), opts)
	assert.Equal(t, []string{"Allow"}, fixture.InvalidPaths(err))
	assert.Empty(t, server.Requests())

	publish(t, server, stored(""), slicetest.At("192.0.2.1"), managed)
	publish(t, server, stored(""), nil, opts)
	assert.Empty(t, server.Slices())
}

func TestNoBackendsRemoveOurSlicesFromAnyService(t *testing.T) {
	for _, fields := range []string{"", "selector: {app: web}", "type: ExternalName, externalName: a.example"} {
		t.Run(fields, func(t *testing.T) {
			server := newServer(t)
			publish(t, server, stored(""), slicetest.At("192.0.2.1"), managed)
			publish(t, server, stored(fields), nil, managed)
			assert.Empty(t, server.Slices())
		})
	}
}

func TestALocalPolicyWarnsOfBackendsWithoutANode(t *testing.T) {
	svc := stored("internalTrafficPolicy: Local")
	p := publish(t, newServer(t), svc, slicetest.At("192.0.2.1"), managed)
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "NodeName")

	p = publish(t, newServer(t), svc, []endpoints.Backend{{Address: "192.0.2.1", NodeName: "n"}}, managed)
	assert.Empty(t, p.Warnings)
}

func TestComputeIsPure(t *testing.T) {
	type input struct {
		Service  *corev1.Service
		Backends []endpoints.Backend
		Live     endpoints.Live
	}
	build := func() input {
		const listed = "endpoints: [{addresses: [10.1.0.1], conditions: {ready: true, serving: true, terminating: false}}]"
		backends := slicetest.Range(0, 120)
		backends[1].TargetRef = &corev1.ObjectReference{Kind: "Pod", Name: "a"}
		backends[2].Ports = map[string]int32{"http": 81, "x": 1, "y": 2}
		return input{
			Service:  stored("ports: [{name: http, port: 80, appProtocol: http}]"),
			Backends: backends,
			Live: endpoints.Live{Slices: []*discoveryv1.EndpointSlice{
				slicetest.Slice("b", slicetest.Manager, "metadata: {uid: b, resourceVersion: '1'}, "+listed),
				slicetest.Slice("a", slicetest.Manager, listed),
				nil,
			}},
		}
	}
	assert.NoError(t, fixture.Impurity(build, func(in input) plan.Plan {
		return fixture.Must(endpoints.Compute(in.Service, in.Backends, in.Live, managed))
	}))
}

func TestReadyMayBeSpeltOut(t *testing.T) {
	svc := fixture.Web("selector: null, uid: web-uid, ipFamilies: [IPv4]")
	planFor := func(state endpoints.BackendState) plan.Plan {
		backends := []endpoints.Backend{{Address: "192.0.2.1", State: state}}
		return fixture.Must(
			endpoints.Compute(
				svc,
				backends,
				endpoints.Live{},
				endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress},
			),
		)
	}
	assert.Equal(t, planFor(endpoints.Ready), planFor("Ready"))
}
