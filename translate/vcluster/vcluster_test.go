package vcluster_test

import (
	"fmt"
	"log"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/vcluster"
)

func single() *vcluster.Scheme { return setting{Vcluster: "vc", HostNamespace: "tenant"}.scheme() }

func TestFirstPassOverARunningInstallation(t *testing.T) {
	const prefix = "vcluster.loft.sh/"
	type edit = func(virtual, host *corev1.Service)
	annotate := func(key, value string) edit {
		return func(_, host *corev1.Service) { host.Annotations[prefix+key] = value }
	}
	annotation := func(key string) plan.Field { return plan.FieldKey(plan.FieldAnnotations, key) }
	state := annotation("svckit/agreed")
	for _, c := range []struct {
		name      string
		edit      edit
		noVirtual bool
		want      plan.Action
		changes   []plan.Field
	}{
		{name: "a pair in sync only gains the state", want: plan.Update, changes: []plan.Field{state}},
		{
			name: "a pair that differs only gains the state",
			edit: func(virtual, host *corev1.Service) {
				virtual.Spec.Type = corev1.ServiceTypeLoadBalancer
				virtual.Spec.LoadBalancerClass = ptr.To("example.com/a")
				host.Spec.Type = corev1.ServiceTypeLoadBalancer
				host.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
				host.Spec.InternalTrafficPolicy = ptr.To(corev1.ServiceInternalTrafficPolicyLocal)
				host.Labels["own"] = "x"
			},
			want:    plan.Update,
			changes: []plan.Field{state},
		},
		{
			name:    "a selector without scope stays until it is edited",
			edit:    func(_, host *corev1.Service) { host.Spec.Selector = stringMap{"app": "web"} },
			want:    plan.Update,
			changes: []plan.Field{state},
		},
		{
			name: "a selector of only the scope is removed",
			edit: func(virtual, host *corev1.Service) {
				virtual.Spec.Selector = nil
				delete(host.Spec.Selector, "app")
			},
			want: plan.Update,
			changes: []plan.Field{
				state, plan.FieldKey(plan.FieldSelector, managedBy), plan.FieldKey(plan.FieldSelector, namespaceLabel),
			},
		},
		{
			name:    "a host Service that was made first loses its mark",
			edit:    annotate("block-deletion", "true"),
			want:    plan.Update,
			changes: []plan.Field{state, annotation(prefix + "block-deletion")},
		},
		{
			name:    "another UID is no reason to delete",
			edit:    annotate("object-uid", "old"),
			want:    plan.Update,
			changes: []plan.Field{state, annotation(prefix + "object-uid")},
		},
		{
			name:      "a young orphan waits",
			noVirtual: true,
			edit:      func(_, host *corev1.Service) { host.CreationTimestamp.Time = fixture.Clock().Add(-time.Minute) },
			want:      plan.Wait,
		},
		{name: "an old orphan is deleted", noVirtual: true, want: plan.Delete},
		{name: "an orphan that skips the sync back stays", noVirtual: true, edit: annotate("skip-backsync", "true"), want: plan.None},
		{name: "a plugin's pair is left alone", edit: annotate("controlled-by", "plugin"), want: plan.None},
		{name: "a copy of a host Service is not the original", edit: annotate("object-host-name", "other"), want: plan.Conflict},
		{
			name: "another virtual cluster's Service is a conflict",
			edit: func(_, host *corev1.Service) { host.Labels[managedBy] = "other" },
			want: plan.Conflict,
		},
		{
			name:      "another virtual cluster's Service is no orphan",
			noVirtual: true,
			edit:      func(_, host *corev1.Service) { host.Labels[managedBy] = "other" },
			want:      plan.None,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			virtual, host := pairOf(single())
			if c.edit != nil {
				c.edit(virtual, host)
			}
			if c.noVirtual {
				virtual = nil
			}
			pair := translate.Pair{Key: fixture.Key("web"), Source: virtual, Target: host, Now: fixture.Clock()}
			plans := fixture.Must(translate.Sync(pair, single().Options()))
			for _, later := range plans[1:] {
				assert.Zero(t, later.Plan.Writes())
			}
			step := plans[0].Plan.Steps[0]
			var changes []plan.Field
			for _, change := range step.Changes {
				changes = append(changes, change.Field)
			}
			assert.Equal(t, c.want, step.Action)
			assert.Equal(t, c.changes, changes)
		})
	}
}

func TestTheFamiliesReachTheHost(t *testing.T) {
	for fields, want := range map[string][]corev1.IPFamily{
		"ipFamilyPolicy: PreferDualStack": {corev1.IPv4Protocol, corev1.IPv6Protocol},
		"ipFamilies: [IPv6]":              {corev1.IPv6Protocol},
	} {
		t.Run(fields, func(t *testing.T) {
			virtual := servicetest.NewServer(servicetest.Options{})
			host := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, host.Seed(fixture.Service("other", "ipFamilyPolicy: RequireDualStack")))
			require.NoError(t, virtual.Seed(fixture.Web(fields)))
			link := synctest.Link{
				Source:  virtual,
				Target:  host,
				Key:     fixture.Key("web"),
				Options: single().Options(),
				Now:     fixture.Clock(),
			}
			fixture.Must(link.Settle(t.Context()))

			pair := link.Pair(t.Context())
			assert.Equal(t, want, pair.Source.Spec.IPFamilies)
			assert.Equal(t, pair.Target.Spec.ClusterIPs, pair.Source.Spec.ClusterIPs)
		})
	}
}

func TestASelectorIsNeverWidened(t *testing.T) {
	// A product with a scheme of its own can run inside a virtual cluster.
	inner := stringMap{"app": "web", "svckit/tenant": "red"}
	nested := fixture.Web("")
	nested.Spec.Selector = inner
	assert.Subset(t, fixture.Must(translate.Copy(nested, single().Options())).Spec.Selector, inner)
	assert.Subset(t, translate.TargetLabels(single(), "shop", inner), inner)

	forged := fixture.Web("selector: {app: web, " + rewrittenRelease + ": a}")
	_, err := translate.Copy(forged, single().Options())
	assert.Equal(t, []string{"spec.selector[" + rewrittenRelease + "]"}, fixture.InvalidPaths(err))
}

func TestTheClashOfTwoNamesIsAConflict(t *testing.T) {
	first := fixture.Must(translate.Copy(fixture.Service("c/a-x-b", ""), single().Options()))
	second := fixture.Service("b-x-c/a", "")
	plans := fixture.Must(
		translate.Sync(
			translate.Pair{Key: shape.Key(second), Source: second, Target: first, Now: fixture.Clock()},
			single().Options(),
		),
	)
	assert.ErrorContains(t, plans[0].Plan.Err(), "belongs to source c/a-x-b")
}

func TestTenantsStayApart(t *testing.T) {
	hostile := []string{
		managedBy,
		namespaceLabel,
		"release",
		"vcluster.loft.sh/label-a-x-e5f1b28ab2",
		"vcluster.loft.sh/ns-label-a-x-0",
		"svckit/tenant",
	}
	for _, mode := range []string{"single", "multi"} {
		t.Run(mode, func(t *testing.T) {
			options := func(tenant string) translate.Options {
				return setting{Mode: mode, Vcluster: tenant, HostNamespace: "tenant"}.scheme().Options()
			}
			assert.NoError(t, synctest.CheckIsolation(rand.New(rand.NewPCG(1, 1)).IntN, options, hostile))
		})
	}
}

func mapped(table stringMap) (*vcluster.Scheme, error) {
	return vcluster.New(vcluster.Config{
		Name:          "vc",
		HostNamespace: "tenant",
		Mode:          vcluster.MappedNamespaces,
		Namespaces:    table,
	})
}

func TestMappedNamespaces(t *testing.T) {
	for _, c := range []struct {
		name  string
		table stringMap
		want  string
	}{
		{"an exact rule beats a pattern", stringMap{"shop": "exact", "sh*": "p-*"}, "exact/web"},
		{"the longest pattern wins", stringMap{"*": "all-*", "sh*": "${name}-*"}, "vc-op/web"},
		{"with no rule the name is that of a single namespace", stringMap{"a": "b"}, "tenant/web-x-shop-x-vc"},
	} {
		t.Run(c.name, func(t *testing.T) {
			host := fixture.Must(fixture.Must(mapped(c.table)).Target(fixture.Key("shop/web")))
			assert.Equal(t, fixture.Key(c.want), host)
		})
	}
}

func TestBadNamespaceRules(t *testing.T) {
	for _, c := range []struct {
		name  string
		table stringMap
		path  string
	}{
		{"a pattern on one side", stringMap{"a*": "b"}, "Namespaces[a*]"},
		{"no prefix on the host", stringMap{"a*": "*"}, "Namespaces[a*]"},
		{"a long prefix", stringMap{"a*": fixture.LongName(33) + "*"}, "Namespaces[a*]"},
		{"the host namespace", stringMap{"a*": "ten*"}, "Namespaces[a*]"},
		{"one host side twice", stringMap{"a": "x", "b": "x"}, "Namespaces[b]"},
		{"the name twice", stringMap{"a": "${name}-${name}"}, "Namespaces[a]"},
		{"no rules", nil, "Namespaces"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := mapped(c.table)
			assert.Equal(t, []string{c.path}, fixture.InvalidPaths(err))
		})
	}
}

func TestAStoredNameOverrulesTheFormula(t *testing.T) {
	scheme := fixture.Must(
		vcluster.New(
			vcluster.Config{
				Name:          "vc",
				HostNamespace: "tenant",
				Names:         map[types.NamespacedName]types.NamespacedName{fixture.Key("web"): fixture.Key("tenant/kept")},
			},
		),
	)
	_, host := pairOf(scheme)
	assert.Equal(t, "kept", host.Name)
	assert.Equal(t, fixture.Key("web"), fixture.Must(scheme.Source(host)))
}

func TestSyncKubernetes(t *testing.T) {
	const https = "ports: [{name: https, port: 443, targetPort: 8443}]"
	host := fixture.Service("tenant/vc", "type: NodePort, clusterIP: 10.96.0.9, ipFamilyPolicy: PreferDualStack, "+
		"ports: [{name: https, port: 443, targetPort: 8443, nodePort: 30001}, {name: kubelet, port: 10250}]")
	for _, c := range []struct {
		name, virtual string
		want          plan.Action
	}{
		{"a difference in the family policy alone is none", "clusterIP: 10.96.0.9, " + https, plan.None},
		{"other ports are updated", "clusterIP: 10.96.0.9", plan.Update},
		{"another address is recreated, without the old UID", "clusterIP: 10.96.0.1, " + https, plan.Recreate},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(
				t,
				server.Seed(fixture.Service("default/kubernetes", "selector: null, labels: {component: apiserver}, "+c.virtual)),
			)
			p := fixture.Must(vcluster.SyncKubernetes(host, server.Services()[0]))
			require.Equal(t, c.want, p.Steps[0].Action)
			stored := fixture.Must(apply.Run(t.Context(), server, p)).Outcomes[0].Stored
			assert.Equal(t, apiserver.Defaulted(fixture.Web(https)).Spec.Ports, stored.Spec.Ports)
			assert.Equal(t, "10.96.0.9", stored.Spec.ClusterIP)
			assert.Equal(t, stringMap{"component": "apiserver"}, stored.Labels)
			assert.Empty(t, stored.Spec.Selector)
			assert.Zero(t, fixture.Must(vcluster.SyncKubernetes(host, stored)).Writes())
		})
	}
	assert.Empty(t, fixture.Must(vcluster.SyncKubernetes(nil, host)).Steps)
	assert.Empty(t, fixture.Must(vcluster.SyncKubernetes(host, nil)).Steps)
}

func TestPure(t *testing.T) {
	scheme := single()
	for _, input := range []func() [2]*corev1.Service{
		func() [2]*corev1.Service { return [2]*corev1.Service{{}, nil} },
		func() [2]*corev1.Service {
			return [2]*corev1.Service{fixture.Web("labels: {release: a}, annotations: {field.cattle.io/publicEndpoints: x}, ports: [{name: kubelet, port: 1}, {port: 2, appProtocol: a}]"), fixture.Web("")}
		},
	} {
		assert.NoError(t, fixture.Impurity(input, func(in [2]*corev1.Service) []any {
			host, err := translate.Copy(in[0], scheme.Options())
			p, planErr := vcluster.SyncKubernetes(in[0], in[1])
			_, sourceErr := scheme.Source(in[1])
			scheme.Mark(nil, nil, true)
			return []any{
				host,
				err,
				p,
				planErr,
				sourceErr,
				translate.TargetLabels(scheme, "a", in[0].Labels),
			}
		}))
	}
}

func ExampleNew() {
	scheme, err := vcluster.New(vcluster.Config{Name: "vc", HostNamespace: "tenant"})
	if err != nil {
		log.Fatal(err)
	}
	virtual := &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"release": "r1"}}}
	virtual.Namespace, virtual.Name = "shop", "web"
	host, err := translate.Copy(virtual, scheme.Options())
	fmt.Println(host.Name, host.Spec.Selector, err)
	// Output: web-x-shop-x-vc map[vcluster.loft.sh/label-vc-x-a4d451ec23:r1 vcluster.loft.sh/managed-by:vc vcluster.loft.sh/namespace:shop] <nil>
}

func ExampleSyncKubernetes() {
	host := &corev1.Service{
		Spec: corev1.ServiceSpec{
			ClusterIP: "10.96.0.9",
			Ports:     []corev1.ServicePort{{Name: "https", Port: 443}, {Name: "kubelet", Port: 10250}},
		},
	}
	virtual := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.1", Ports: host.Spec.Ports[:1]}}
	virtual.Namespace, virtual.Name = "default", "kubernetes"
	p, err := vcluster.SyncKubernetes(host, virtual)
	fmt.Println(p.Steps[0].Action, p.Steps[0].Service.Spec.ClusterIP, err)
	// Output: recreate 10.96.0.9 <nil>
}

func TestTheDefaultModeMayBeSpeltOut(t *testing.T) {
	targetIn := func(mode vcluster.Mode) types.NamespacedName {
		scheme := fixture.Must(vcluster.New(vcluster.Config{Name: "vc", HostNamespace: "host", Mode: mode}))
		return fixture.Must(scheme.Target(fixture.Key("web")))
	}
	assert.Equal(t, targetIn(""), targetIn("SingleNamespace"))
}
