package translate_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

func flat(tenant string) translate.Scheme { return fixture.Must(translate.FlatScheme(tenant, "host")) }

// These names are stored in clusters: no release may change a row.
func TestTargetNames(t *testing.T) {
	long := fixture.LongName(63)
	for _, c := range []struct {
		name         string
		scheme       translate.Scheme
		source, want string
	}{
		{"a flattened name is always hashed", flat("red"), "eu-prod/cart", "host/cart-eu-prod-7eabeaa77eb9f5f1"},
		{"the same letters, split otherwise", flat("red"), "prod/cart-eu", "host/cart-eu-prod-2693ca78634ef1e7"},
		{"another tenant", flat("blue"), "eu-prod/cart", "host/cart-eu-prod-ec4186bc05743ea4"},
		{"a long name", flat("red"), "prod/" + long, "host/" + long[:46] + "-a5236fc27f2b1a91"},
		{"one to one", fixture.Must(translate.OneToOneScheme("red", "red-")), "shop/web", "red-shop/web"},
		{"one to one with a long namespace", fixture.Must(translate.OneToOneScheme("red", "a")), long + "/web", long[:46] + "-e9284fe1b01f4a45/web"},
		{"by table", fixture.Must(translate.TableScheme("red", map[string]string{"shop": "edge"})), "shop/web", "edge/web"},
	} {
		t.Run(c.name, func(t *testing.T) {
			assert.Equal(t, c.want, fixture.Must(c.scheme.Target(fixture.Key(c.source))).String())
		})
	}
}

func TestBadInputNamesTheField(t *testing.T) {
	errorOf := func(_ any, err error) error { return err }
	sync := func(pair translate.Pair, opts options) error { return errorOf(translate.Sync(pair, opts)) }
	pair := translate.Pair{Key: fixture.Key("web")}
	red := flat("red")
	huge := fixture.Web("")
	huge.Spec.Ports = make([]corev1.ServicePort, policy.MaxPorts+1)
	for name, c := range map[string]struct {
		err  error
		want []string
	}{
		"no tenant and a bad namespace":   {errorOf(translate.FlatScheme("", "A")), []string{"namespace", "tenant"}},
		"a tenant that is no label value": {errorOf(translate.OneToOneScheme("a;b", "-")), []string{"prefix", "tenant"}},
		"a table that flattens":           {errorOf(translate.TableScheme("red", map[string]string{"a": "x", "b": "x"})), []string{"namespaces[b]"}},
		"an empty table":                  {errorOf(translate.TableScheme("red", nil)), []string{"namespaces"}},
		"a preset with no types":          {sync(pair, options{Scheme: red, Untrusted: &translate.Untrusted{}}), []string{"Untrusted.Types"}},
		"no function":                     {errorOf(translate.FuncScheme("red", nil)), []string{"target"}},
		"no word on trust":                {errorOf(translate.Copy(fixture.Web(""), options{Scheme: red})), []string{"Untrusted"}},
		"bad options": {sync(pair, options{Winner: "x", RecreateTarget: "x", Directions: directions{"spec.x": translate.ToSource, plan.FieldType: "x", plan.FieldKey(plan.FieldSelector, "a"): translate.ToSource}}),
			[]string{"Scheme", "Directions[spec.selector[a]]", "Directions[spec.type]", "Directions[spec.x]", "Untrusted", "Winner", "RecreateTarget"}},
		"too many ports to copy":  {errorOf(translate.Copy(huge, options{Trusted: true, Scheme: red})), []string{"spec.ports"}},
		"too many ports to sync":  {sync(translate.Pair{Key: pair.Key, Source: huge}, options{Trusted: true, Scheme: red}), []string{"spec.ports"}},
		"too many ports to alias": {errorOf(translate.Alias(fixture.Key("a"), huge, "")), []string{"spec.ports"}},
		"keys that cannot exist": {
			sync(pair, options{Trusted: true, Scheme: red, Directions: directions{
				plan.FieldKey(plan.FieldAnnotations, "*.example.com/id"): translate.NeitherWay,
				plan.FieldKey(plan.FieldLabels, "a b"):                   translate.NeitherWay,
			}}),
			[]string{"Directions[metadata.annotations[*.example.com/id]]", "Directions[metadata.labels[a b]]"},
		},
		"a bad preset": {
			sync(pair, options{
				Scheme:        red,
				ClusterDomain: "A",
				Directions:    directions{plan.FieldClusterIP: translate.ToTarget},
				Untrusted: &translate.Untrusted{
					Types:       []corev1.ServiceType{"Headless"},
					Annotations: []string{"a/**"},
					Addresses:   []netip.Prefix{{}},
				},
			}),
			[]string{
				"Untrusted.Types[0]", "Untrusted.Annotations[0]", "Untrusted.Addresses[0]",
				"Directions[spec.clusterIP]", "ClusterDomain",
			},
		},
		"no key":                 {sync(translate.Pair{}, options{Trusted: true, Scheme: red}), []string{"Key.namespace", "Key.name"}},
		"the wrong Services":     {sync(translate.Pair{Key: pair.Key, Source: fixture.Service("db", ""), Target: fixture.Web("")}, options{Trusted: true, Scheme: red}), []string{"Source", "Target"}},
		"a grace without a time": {sync(pair, options{Trusted: true, Scheme: red, Grace: time.Second}), []string{"Now"}},
		"an alias of itself":     {errorOf(translate.Alias(pair.Key, fixture.Web(""), "")), []string{"at"}},
		"a bad cluster domain":   {errorOf(translate.Alias(fixture.Key("edge/web"), fixture.Web(""), "A")), []string{"spec.externalName"}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, fixture.InvalidPaths(c.err)) })
	}
}

func TestCopy(t *testing.T) {
	const (
		allocated = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30002, ports: [{port: 80, nodePort: 30001}], " +
			"clusterIP: 10.96.0.5, clusterIPs: [10.96.0.5, 'fd00::5'], ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack"
	)
	keep := directions{}
	for _, f := range []plan.Field{plan.FieldClusterIP, plan.FieldIPFamilies, plan.FieldIPFamilyPolicy, plan.FieldHealthCheckNodePort, plan.FieldNodePorts} {
		keep[f] = translate.ToTarget
	}
	for _, c := range []struct {
		name, source string
		directions   directions
		want         string
	}{
		{"identity, owners and status stay behind", "uid: u, resourceVersion: '7', finalizers: [a/b], ingress: [{ip: 192.0.2.1}], " + fixture.ControlledBy("main"), nil, ""},
		{"each cluster allocates for itself", allocated, nil, "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}], ipFamilyPolicy: RequireDualStack"},
		{"allocations cross by option", allocated, keep, allocated},
		{"headless stays headless", "clusterIP: None, clusterIPs: [None]", nil, "clusterIP: None"},
		{"no selector stays none", "selector: null", nil, "selector: null"},
		{"an empty selector does not become the scope", "selector: {}", nil, "selector: null"},
		{"a source cannot forge the scope or the mark", "selector: {svckit/tenant: blue}, annotations: {svckit/source: x, svckit/agreed: x, svckit/restore: x}", nil,
			"selector: {source.svckit/tenant: blue, " + scope + "}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			opts := options{
				Trusted:    true,
				Scheme:     fixture.Must(translate.OneToOneScheme("red", "red-")),
				Directions: c.directions,
			}
			want := fixture.Service(
				"red-shop/web",
				"selector: {app: web, "+scope+"}, labels: {"+scope+"}, annotations: {svckit/source: 'v1;tenant=red;source=shop/web;target=red-shop/web'}",
			)
			selector := want.Spec.Selector
			want.Spec = fixture.Web(c.want).Spec
			if want.Spec.Selector["app"] != "" {
				want.Spec.Selector = selector
			}
			got := fixture.Must(translate.Copy(fixture.Web(c.source), opts))
			assert.Equal(t, want, got)

			back := fixture.Must(translate.CopyBack(got, opts))
			assert.Equal(t, fixture.Web("").ObjectMeta, back.ObjectMeta)
			assert.Equal(t, keys.NilIfEmpty(fixture.Web(c.source).Spec.Selector), back.Spec.Selector)
		})
	}
}

func TestTenantsStayApart(t *testing.T) {
	roll := fixture.Dice(rand.New(rand.NewPCG(1, 1)).IntN)
	clashing := func(tenant string) translate.Scheme {
		return fixture.Must(
			translate.FuncScheme(
				tenant,
				func(types.NamespacedName) (types.NamespacedName, error) { return fixture.Key("host/one"), nil },
			),
		)
	}
	for name, scheme := range map[string]func(string) translate.Scheme{"flattened": flat, "one name for all": clashing} {
		t.Run(name, func(t *testing.T) {
			hostile := []string{
				"svckit/tenant",
				"svckit/namespace",
				"source.svckit/tenant",
				"source.source.svckit/tenant",
				"svckit/source",
				"svckit/agreed",
				"svckit/received",
			}
			assert.NoError(
				t,
				synctest.CheckIsolation(
					roll,
					func(tenant string) options { return options{Trusted: true, Scheme: scheme(tenant)} },
					hostile,
				),
			)
		})
	}
}

func TestSourceOf(t *testing.T) {
	for _, c := range []struct {
		name   string
		edit   func(*corev1.Service)
		isOurs bool
	}{
		{"a target leads to its source", func(*corev1.Service) {}, true},
		{"an unmarked Service leads nowhere", func(svc *corev1.Service) { svc.Annotations = nil }, false},
		{"a copy of a target leads nowhere", func(svc *corev1.Service) { svc.Name = "copy" }, false},
		{"a newer release's target leads nowhere", func(svc *corev1.Service) { svc.Annotations["svckit/agreed"] = "v2" }, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := fixture.Must(translate.Copy(fixture.Web(""), options{Trusted: true, Scheme: flat("red")}))
			c.edit(svc)
			key, ok := translate.SourceOf(flat("red"), &metav1.PartialObjectMetadata{ObjectMeta: svc.ObjectMeta})
			assert.Equal(t, c.isOurs, ok)
			assert.Equal(t, c.isOurs, key == fixture.Key("web"))
			_, ok = translate.SourceOf(flat("blue"), svc)
			assert.False(t, ok, "for another tenant")
		})
	}
}

func TestANamespaceWithoutTargetsIsATypedError(t *testing.T) {
	_, err := fixture.Must(translate.TableScheme("red", map[string]string{"blog": "a"})).Target(fixture.Key("web"))
	assert.Equal(t, &translate.NoTargetError{Namespace: "shop"}, err)
}

func TestTheShortCutAgreesWithTheLongWay(t *testing.T) {
	settled := 0
	for seed := range uint64(fixture.Cases(150)) {
		roll := fixture.Dice(rand.New(rand.NewPCG(seed, 3)).IntN)
		w := newWorld(t, options{CallerKeepsState: roll(3) == 0, RecreateTarget: plan.RecreateAlways})
		require.NoError(t, w.servers[source].Seed(fixture.RandomService(roll, "web")))
		settlesSomehow.run(w)
		pair := w.Pair(t.Context())
		fixture.Pick(roll,
			func() {},
			func() { pair.Target.Status = fixture.Web("ingress: [{ip: 192.0.2.2}]").Status },
			func() { delete(pair.Target.Labels, "svckit/namespace") },
			func() { delete(pair.Target.Annotations, "svckit/agreed") },
			func() { pair.Target.Annotations["svckit/restore"] = "v1;{}" },
			func() { pair.Source.UID = "another" },
			func() { pair.Source.Labels = keys.Put(pair.Source.Labels, "new", "x") },
		)()
		short := fixture.Must(translate.Sync(pair, w.Options))
		long := fixture.Must(translate.SyncTheLongWay(pair, w.Options))
		require.Equal(t, len(long), len(short), "seed %d", seed)
		for i := range long {
			require.Equal(t, long[i].Plan.String(), short[i].Plan.String(), "seed %d", seed)
			require.Equal(t, long[i].State, short[i].State, "seed %d", seed)
		}
		if short[0].Plan.Writes() == 0 {
			settled++
		}
	}
	assert.NotZero(t, settled)
}

func TestPure(t *testing.T) {
	opts := options{
		Scheme:         fixture.Must(translate.OneToOneScheme("red", "")),
		RecreateSource: plan.RecreateAlways,
		RecreateTarget: plan.RecreateAlways,
		Import:         true,
		Trusted:        true,
	}
	everything := func(pair translate.Pair) []any {
		var out []any
		add := func(value any, err error) { out = append(out, value, err) }
		plans, err := translate.Sync(pair, opts)
		for _, p := range plans { // A State is immutable, so it may be shared.
			out = append(out, p.Side, p.Plan, p.State.String())
		}
		add(translate.SyncStatus(pair, opts))
		add(translate.Copy(pair.Source, opts))
		untrusted := options{Scheme: opts.Scheme, Untrusted: &translate.Untrusted{Types: synctest.AllTypes()}}
		add(translate.Copy(pair.Source, untrusted))
		recorded, _ := translate.SourceOf(opts.Scheme, pair.Target)
		out = append(out, recorded, translate.Withheld(pair.Source, untrusted))
		add(translate.CopyBack(pair.Target, opts))
		add(translate.Alias(fixture.Key("edge/a"), pair.Source, ""))
		add(translate.SourceRanges(pair.Source, ""))
		_, copied := translate.Cluster{}.CopyStatus(pair.Source, pair.Target)
		_, published := translate.Cluster{}.Publish(pair.Target, translate.Address{IP: "192.0.2.1", Ready: true})
		return append(
			out,
			err,
			copied,
			published,
			translate.TargetLabels(nil, "", nil),
		)
	}
	assert.NoError(t, fixture.Impurity(func() translate.Pair { return translate.Pair{} }, everything))
	for seed := range uint64(fixture.Cases(150)) {
		if seed%2 == 1 {
			opts.Directions = directions{plan.FieldClusterIP: translate.ToSource, plan.FieldNodePorts: translate.BothWays}
		} else {
			opts.Directions = nil
		}
		input := func() translate.Pair {
			roll := fixture.Dice(rand.New(rand.NewPCG(seed, 1)).IntN)
			w := newWorld(t, opts)
			require.NoError(t, w.servers[source].Seed(fixture.RandomService(roll, "web")))
			_, _, err := w.Pass(t.Context())
			require.NoError(t, err)
			pair := w.Pair(t.Context())
			pair.Source = fixture.Pick(
				roll,
				nil,
				pair.Source,
				fixture.RandomEdit(roll, pair.Source),
				fixture.RandomEdit(roll, pair.Source),
			)
			pair.Target.Status = fixture.Web("ingress: [{ip: 192.0.2.2, ipMode: VIP}]").Status
			pair.Target = fixture.Pick[*corev1.Service](
				roll,
				nil,
				pair.Target,
				fixture.RandomEdit(roll, pair.Target),
				fixture.RandomEdit(roll, pair.Target),
			)
			return pair
		}
		require.NoError(t, fixture.Impurity(input, everything), "seed %d", seed)
	}
}
