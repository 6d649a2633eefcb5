package svckit_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// cluster is what a sample of version 3 holds.
type cluster struct {
	Services []*corev1.Service            `json:"services"`
	Slices   []*discoveryv1.EndpointSlice `json:"slices,omitempty"`
}

func namedOptions(name string) plan.Options {
	return plan.Options{Owner: fixture.Owner("main"), Prune: true, Ownership: ownership.Policy{Name: name}}
}

func databaseMember() apply.Member {
	return apply.Member{
		Service:   fixture.Service("db", "selector: null, labels: {tier: gold}"),
		Backends:  []endpoints.Backend{{Address: "192.0.2.1"}},
		Endpoints: endpoints.Options{Allow: endpoints.AnyAddress},
	}
}

func webServing(port int32, hasOldPods bool) []*corev1.Service {
	return fixture.Must(servicegen.Generate(servicegen.Workload{
		Namespace: fixture.Namespace, Name: "web", HasOldPods: hasOldPods,
		Selector:   &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Containers: []servicegen.Container{{Ports: []corev1.ContainerPort{{ContainerPort: port}}}},
	}, servicegen.Options{}))
}

// webWithMarkedNames has a name that other pods may lack, one whose number a user wrote, and a sidecar's.
func webWithMarkedNames() []*corev1.Service {
	written := corev1.ServicePort{Port: 9100, TargetPort: intstr.FromInt32(9100)}
	return fixture.Must(servicegen.Generate(servicegen.Workload{
		Namespace: fixture.Namespace, Name: "web",
		Selector:  &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "track": "stable"}},
		PodLabels: map[string]string{"app": "web", "track": "stable"},
		Containers: []servicegen.Container{
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}, {Name: "metrics", ContainerPort: 9100}}},
			{Sidecar: true, Ports: []corev1.ContainerPort{{Name: "admin", ContainerPort: 9901}}},
		},
	}, servicegen.Options{Services: []servicegen.Template{{
		Spec:     corev1.ServiceSpec{Selector: map[string]string{"app": "web"}},
		Override: &servicegen.Override{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{written}}},
	}}}))
}

func TestV3NamesBackendsAndPods(t *testing.T) {
	unlabelled := databaseMember()
	unlabelled.Service.Labels = nil
	for _, c := range []struct {
		name, sample, controller string
		desired                  []*corev1.Service
		members                  []apply.Member
		writes                   string
	}{
		{name: "a member is as desired", sample: "member", controller: "shop", members: []apply.Member{databaseMember()}, writes: "[]"},
		{name: "its controller prunes it", sample: "member", controller: "shop", writes: "[delete]"},
		{name: "another controller does not", sample: "member", controller: "other", writes: "[]"},
		{
			name: "the slice's record lists the label", sample: "member", controller: "shop",
			members: []apply.Member{unlabelled}, writes: "[update update-slice]",
		},
		{
			name: "the note leads to the slices", sample: "member", controller: "shop",
			desired: []*corev1.Service{databaseMember().Service}, writes: "[delete-slice update]",
		},
		{name: "old pods keep their port", sample: "rollout", controller: "shop", desired: webServing(9090, true), writes: "[]"},
		{name: "it goes with them", sample: "rollout", controller: "shop", desired: webServing(9090, false), writes: "[update]"},
		{
			name: "the note of a bridge leads to its slices", sample: "bridge",
			desired: fixture.Services("web: ports: [{name: web, port: 8080}]"), writes: "[delete-slice update]",
		},
		{name: "the marks on names are as Generate writes them", sample: "names", controller: "shop", desired: webWithMarkedNames(), writes: "[]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			stored, server := sample[cluster](t, "v3/"+c.sample), servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(stored.Services...))
			require.NoError(t, server.SeedSlices(stored.Slices...))

			fixture.Must(apply.Reconcile(t.Context(), server, c.desired, namedOptions(c.controller), c.members...))

			var verbs []servicetest.Verb
			for _, write := range server.Writes() {
				verbs = append(verbs, write.Verb)
			}
			assert.Equal(t, c.writes, fmt.Sprint(verbs))
		})
	}
}

func TestV3NameWithoutAnOwner(t *testing.T) {
	for name, isOurs := range map[string]bool{"shop": true, "other": false} {
		server := servicetest.NewServer(servicetest.Options{})
		require.NoError(t, server.Seed(sample[cluster](t, "v3/ownerless").Services...))
		opts := plan.Options{Ownership: ownership.Policy{Name: name}}

		_, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), opts)

		assert.Equal(t, isOurs, err == nil, err)
		assert.Empty(t, server.Writes())
	}
}

func onlyChanges() plan.Options {
	opts := namedOptions("shop")
	opts.Merge.Scope = plan.OnlyChanges()
	return opts
}

// The sample was desired as a ClusterIP with the label tier=gold, and then made a NodePort by hand.
func TestV3AppliedValues(t *testing.T) {
	for tier, changed := range map[string]bool{"gold": false, "silver": true} {
		server := servicetest.NewServer(servicetest.Options{})
		require.NoError(t, server.Seed(sample[cluster](t, "v3/applied").Services...))

		fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web: labels: {tier: "+tier+"}"), onlyChanges()))

		stored := server.Service(fixture.Key("web"))
		assert.Equal(t, changed, len(server.Writes()) > 0)
		assert.Equal(t, tier, stored.Labels["tier"])
		assert.Equal(t, corev1.ServiceTypeNodePort, stored.Spec.Type)
	}
}

func tenantSyncer(tenant, host *servicetest.Server) *syncer.Syncer {
	return &syncer.Syncer{Source: tenant, Target: host, Options: translate.Options{
		Scheme:    fixture.Must(translate.FlatScheme("red", "host")),
		Untrusted: &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeNodePort}},
	}}
}

// The sample has a tenant's NodePort, and then its target.
func TestV3SyncIsAtRest(t *testing.T) {
	stored := sample[cluster](t, "v3/synced").Services
	tenant, host := servicetest.NewServer(servicetest.Options{}), servicetest.NewServer(servicetest.Options{})
	require.NoError(t, tenant.Seed(stored[0]))
	require.NoError(t, host.Seed(stored[1]))

	fixture.Must(tenantSyncer(tenant, host).Sync(t.Context(), fixture.Key("web")))

	assert.Empty(t, tenant.Writes())
	assert.Empty(t, host.Writes())
}
