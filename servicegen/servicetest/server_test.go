package servicetest_test

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestRequests(t *testing.T) {
	for _, c := range fixture.Requests() {
		t.Run(c.Name, func(t *testing.T) {
			code, state := c.Try(t.Context(), servicetest.NewServer(servicetest.Options{}))
			assert.Equal(t, c.Code, code)
			assert.Equal(t, c.State, state)
		})
	}
}

func TestAFullRangeIsRefusedAndAFreedValueReturns(t *testing.T) {
	for name, opts := range map[string]servicetest.Options{
		"addresses":  {ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/30")}},
		"node ports": {FirstNodePort: 40000, LastNodePort: 40001},
	} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(opts)
			services := fixture.Services("a: type: NodePort", "b: type: NodePort", "c: type: NodePort")
			require.ErrorContains(t, server.Seed(services...), "range is full")
			require.NoError(t, server.Remove(fixture.Key("a")))
			require.NoError(t, server.Seed(services[2]))
			assert.Len(t, server.Services(), 2)
		})
	}
}

func TestServerKeepsItsOwnCopiesUnderConcurrentUse(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			svc := fixture.Service(fmt.Sprint("s", i), "")
			stored := fixture.Must(server.Create(t.Context(), svc))
			for _, held := range []*corev1.Service{svc, stored, server.Services()[0]} {
				held.Spec.Selector["app"] = "scribbled"
			}
		}()
	}
	wg.Wait()
	addresses := map[string]bool{}
	for _, svc := range server.Services() {
		addresses[svc.Spec.ClusterIP] = true
		assert.Equal(t, "web", svc.Spec.Selector["app"])
	}
	assert.Len(t, addresses, 8)
	assert.Len(t, server.Writes(), 8)
}

func TestSeedAndEditAreNotCounted(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	key := fixture.Key("web")
	server.Inject(1, servicetest.FailBefore(errors.New("down")))
	require.NoError(t, server.Seed(fixture.Web("uid: u1, type: LoadBalancer, ingress: [{ip: 192.0.2.1}]")))
	require.NoError(t, server.Edit(key, func(svc *corev1.Service) { svc.Status.LoadBalancer.Ingress[0].IP = "192.0.2.2" }))
	assert.Error(t, server.Edit(key, func(svc *corev1.Service) { svc.Spec.Type = "X" }))
	assert.Error(t, server.Seed(nil))
	assert.Error(t, server.Edit(key, nil))
	assert.Empty(t, server.Requests())

	svc := server.Service(key)
	assert.EqualValues(t, "u1", svc.UID)
	assert.Equal(
		t,
		[]corev1.LoadBalancerIngress{{IP: "192.0.2.2", IPMode: ptr.To(corev1.LoadBalancerIPModeVIP)}},
		svc.Status.LoadBalancer.Ingress,
	)
	assert.EqualError(t, server.Delete(t.Context(), key, metav1.Preconditions{}), "down")
}

func TestCompareOptionsStillSeeRealDifferences(t *testing.T) {
	stored := fixture.Must(
		servicetest.NewServer(servicetest.Options{}).
			Create(t.Context(), fixture.Web("type: NodePort, labels: {svckit/owner: x}")),
	)
	for fields, want := range map[string]bool{
		"type: NodePort":                                  true,
		"type: LoadBalancer":                              false,
		"type: NodePort, labels: {a: b}":                  false,
		"type: NodePort, ipFamilyPolicy: PreferDualStack": false,
		"type: NodePort, ports: [{name: http, port: 81}]": false,
	} {
		assert.Equal(
			t,
			want,
			cmp.Equal(fixture.Web(fields), stored, servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping()),
			fields,
		)
	}
}

func TestIgnoreBookkeepingGoesWithEquateEmpty(t *testing.T) {
	for _, c := range []struct {
		name, a, b string
		equal      bool
	}{
		{name: "no labels on either side", equal: true},
		{name: "only ours on one side", a: "labels: {svckit/owner: x}", equal: true},
		{name: "ours beside an equal label", a: "labels: {svckit/owner: x, a: b}", b: "labels: {a: b}", equal: true},
		{name: "ours against another label", a: "labels: {svckit/owner: x}", b: "labels: {a: b}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			equal := cmp.Equal(fixture.Web(c.a), fixture.Web(c.b), servicetest.IgnoreBookkeeping(), cmpopts.EquateEmpty())
			assert.Equal(t, c.equal, equal)
		})
	}
}

func TestADryRunIsNoWriteAndAllocatesNothing(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	svc := fixture.Web("type: NodePort")
	errDown := errors.New("down")
	server.Inject(1, servicetest.FailBefore(errDown))

	require.NoError(t, server.DryRunCreate(t.Context(), svc.DeepCopy()))
	assert.Equal(t, []servicetest.Request{{Verb: servicetest.DryRunCreate, Key: fixture.Key("web")}}, server.Requests())
	assert.Empty(t, server.Writes())
	_, err := server.Create(t.Context(), svc)
	assert.ErrorIs(t, err, errDown, "the fault waits for a write")

	untried := fixture.Must(servicetest.NewServer(servicetest.Options{}).Create(t.Context(), svc))
	assert.Equal(t, untried.Spec, fixture.Must(server.Create(t.Context(), svc)).Spec)
}

func TestUnchangedPreferDualStackFamiliesAreNotCheckedAgain(t *testing.T) {
	server := servicetest.NewServer(
		servicetest.Options{ServiceRanges: []netip.Prefix{netip.MustParsePrefix("fd00::/112")}},
	)
	require.NoError(t, server.Seed(fixture.Web("clusterIP: None, selector: null, ipFamilyPolicy: PreferDualStack")))
	require.Contains(t, server.Service(fixture.Key("web")).Spec.IPFamilies, corev1.IPv4Protocol)

	addSelector := func(svc *corev1.Service) { svc.Spec.Selector = map[string]string{"app": "web"} }
	assert.NoError(t, server.Edit(fixture.Key("web"), addSelector))
}

func TestAFaultWithoutItsFunctionFailsTheWrite(t *testing.T) {
	for name, fault := range map[string]servicetest.Fault{"EditFirst": servicetest.EditFirst(nil), "Cancel": servicetest.Cancel(nil)} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web("")))
			server.Inject(1, fault)
			assert.ErrorContains(t, server.Delete(t.Context(), fixture.Key("web"), metav1.Preconditions{}), "function was given")
		})
	}
}

func TestAGeneratedServiceEqualsWhatAPlanStores(t *testing.T) {
	generate := func(number int32) []*corev1.Service {
		return fixture.Must(servicegen.Generate(servicegen.Workload{
			Namespace: fixture.Namespace, Name: "web",
			Selector:   &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Containers: []servicegen.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: number}}}},
		}, servicegen.Options{}))
	}
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(apply.Reconcile(t.Context(), server, generate(8080), plan.Options{}))
	stored := server.Service(fixture.Key("web"))
	ignored := cmp.Options{servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping()}

	assert.Equal(t, "http", stored.Spec.Ports[0].TargetPort.StrVal)
	assert.Empty(t, cmp.Diff(generate(8080)[0], stored, ignored))
	assert.NotEmpty(t, cmp.Diff(generate(9090)[0], stored, ignored))
}
