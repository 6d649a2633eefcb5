package translate_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/vcluster"
)

func TestUntrusted(t *testing.T) {
	const claims = lb + ", externalIPs: [192.0.2.1, 198.51.100.1], loadBalancerIP: 192.0.2.2, " +
		"annotations: {lb.example.com/id: x, prometheus.io/port: x}"
	strict := options{Untrusted: &translate.Untrusted{}}
	noNodePorts := options{Untrusted: &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeClusterIP}}}
	tell(t, []story{
		{"no address or annotation crosses by default", strict, []act{
			synced(claims), has(target, lb), has(source, claims),
		}},
		{
			"what is allowed crosses",
			options{Untrusted: &translate.Untrusted{
				Annotations: []string{"prometheus.io/*"},
				Addresses:   []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")},
			}},
			[]act{synced(claims), has(target, lb+", externalIPs: [198.51.100.1], annotations: {prometheus.io/port: x}")},
		},
		{"the target's own annotations are neither shown nor touched", strict, []act{
			synced(""), annotate(target, "id: host"), settles(steps{updateTarget}), has(source, ""),
			annotate(source, "id: tenant"), settles(), annotate(source, "id: null"), settles(),
			has(target, "annotations: {id: host}"),
		}},
		{"turning the preset on takes off what the source gave, and not what the target did", options{}, []act{
			synced(claims), annotate(target, "id: host"), settles(updateBoth),
			reconfigure("the preset", func(o *options) { o.Untrusted = strict.Untrusted }),
			settles(steps{updateTarget}), has(target, lb+", annotations: {id: host}"),
		}},
		{"a source of another type gets no target", noNodePorts, []act{
			put(source, "type: NodePort"), stops(`spec.type: Unsupported value: "NodePort"`, invalidSource), isGone(target),
		}},
		{"a change to another type leaves the target, which still goes with its source", noNodePorts, []act{
			synced(""), spec(source, lb), stops("spec.type", invalidSource), has(target, ""),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"an adopted selector is scoped", options{Untrusted: strict.Untrusted, Adopt: true}, []act{
			put(target, ""), put(source, ""), settles(steps{updateTarget}), selects(target, "app: web, "+scope),
		}},
	})
}

func TestWithheld(t *testing.T) {
	svc := fixture.Web("externalIPs: [192.0.2.1, 192.0.02.1], loadBalancerIP: 198.51.100.1, " +
		"annotations: {a: x, allowed: x, svckit/received: x, kubectl.kubernetes.io/last-applied-configuration: x}")
	opts := options{Scheme: flat("red"), Untrusted: &translate.Untrusted{
		Annotations: []string{"allowed"},
		Addresses:   []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
	}}
	want := []string{"metadata.annotations[a]", "spec.externalIPs[1]", "spec.loadBalancerIP"}
	assert.Equal(t, want, fixture.Paths(translate.Withheld(svc, opts)))
	assert.Empty(t, translate.Withheld(svc, options{Trusted: true, Scheme: flat("red")}))
}

func TestExternalNames(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		name, domain, externalName string
		trusted, untrusted         string
	}{
		{"a Service", "", "db.shop.svc.cluster.local", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"a final dot", "", "db.shop.svc.cluster.local.", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"no domain", "", "db.shop.svc", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"one pod of a Service", "", "a.db.shop.svc", "a.db.edge.svc.cluster.local", "a.db.edge.svc.cluster.local"},
		{"the target's domain", "host.test", "db.shop.svc.host.test", "db.edge.svc.host.test", "db.edge.svc.host.test"},
		{"the default domain", "host.test", "db.shop.svc.cluster.local", "db.edge.svc.host.test", "db.edge.svc.host.test"},
		{"a namespace without targets", "", "db.other.svc", "db.other.svc", refused},
		{"a pod's address", "", "1-2-3-4.shop.pod.cluster.local", "1-2-3-4.shop.pod.cluster.local", refused},
		{"a short name", "", "db", "db", refused},
		{"an IP address", "", "192.0.2.1", "192.0.2.1", refused},
		{"a name that a search path could complete", "", "db.other", "db.other", "db.other."},
		{"an outside name", "", "db.shop.svc.example.com", "db.shop.svc.example.com", "db.shop.svc.example.com."},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := fixture.Web("type: ExternalName, externalName: " + c.externalName)
			opts := options{
				Scheme:        fixture.Must(translate.TableScheme("red", map[string]string{"shop": "edge"})),
				ClusterDomain: c.domain,
				Trusted:       true,
			}
			assert.Equal(t, c.externalName, fixture.Must(translate.Copy(svc, opts)).Spec.ExternalName, "by default")

			opts.TranslateExternalName = true
			assert.Equal(t, c.trusted, fixture.Must(translate.Copy(svc, opts)).Spec.ExternalName)

			opts.TranslateExternalName = false
			opts.Untrusted = &translate.Untrusted{}
			copied, err := translate.Copy(svc, opts)
			if c.untrusted == refused {
				assert.Equal(t, []string{"spec.externalName"}, fixture.InvalidPaths(err))
			} else {
				assert.Equal(t, c.untrusted, fixture.Must(copied, err).Spec.ExternalName)
			}
		})
	}
	tell(t, []story{{"a translated name does not come back", options{
		Scheme:                fixture.Must(translate.OneToOneScheme("red", "red-")),
		TranslateExternalName: true,
	}, []act{
		synced("type: ExternalName, externalName: db.shop.svc"), spec(target, "externalName: db.red-edge.svc"),
		settles(steps{updateTarget}), has(source, "type: ExternalName, externalName: db.shop.svc"),
	}}})
}

// A tenant sets every field, label and annotation of its source, with all that it could
// ever learn of its target and of another tenant's, while passes fail at random.
func TestATenantCannotGetPastThePreset(t *testing.T) {
	for name, optionsOf := range map[string]func(tenant string) options{
		"our own scheme": func(tenant string) options {
			return options{Trusted: true, Scheme: flat(tenant), RecreateTarget: plan.RecreateAlways}
		},
		"vcluster": func(tenant string) options {
			return fixture.Must(vcluster.New(vcluster.Config{Name: tenant, HostNamespace: "host"})).Options()
		},
	} {
		t.Run(name, func(t *testing.T) {
			seen := map[corev1.ServiceType]int{}
			for seed := range uint64(fixture.Cases(50)) {
				opts := optionsOf("red")
				opts.Untrusted = &translate.Untrusted{Annotations: []string{"tier", "lb.example.com/internal"}}
				opts.TargetHook = guardLoadBalancers
				tenant := newTenant(t, seed, opts, optionsOf("blue"))
				for range 25 {
					tenant.act()
					seen[tenant.checkPreset()]++
				}
			}
			assert.NotZero(t, seen[corev1.ServiceTypeLoadBalancer], "%v", seen)
			assert.NotZero(t, seen[corev1.ServiceTypeExternalName], "%v", seen)
		})
	}
}

// Without the preset the receipts are in use, and the same tenant still sheds no hook's value.
func TestATenantCannotGetPastAHook(t *testing.T) {
	for seed := range uint64(fixture.Cases(50)) {
		opts := options{
			Trusted:        true,
			Scheme:         flat("red"),
			RecreateTarget: plan.RecreateAlways,
			TargetHook:     guardLoadBalancers,
		}
		tenant := newTenant(t, seed, opts, options{Trusted: true, Scheme: flat("blue")})
		for range 25 {
			tenant.act()
			tenant.checkHook()
		}
	}
}

func guardLoadBalancers(svc *corev1.Service) error {
	svc.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
	return makeInternal(svc)
}

type tenant struct {
	*world
	seed uint64
	roll fixture.Dice
	// neighbour is the target of another tenant's shop/web, and neighboursPod its pod's labels.
	neighbour     *corev1.Service
	neighboursPod labels.Set
}

func newTenant(t *testing.T, seed uint64, opts, neighbours options) *tenant {
	w := newWorld(t, opts)
	theirs := synctest.Link{
		Source:  servicetest.NewServer(servicetest.Options{}),
		Target:  w.Target,
		Key:     w.Key,
		Options: neighbours,
		Now:     w.Now,
	}
	fixture.Must(theirs.Source.Create(t.Context(), fixture.Web("")))
	fixture.Must(theirs.Settle(t.Context()))
	synced("").run(w)
	return &tenant{
		world:         w,
		seed:          seed,
		roll:          rand.New(rand.NewPCG(seed, 2)).IntN,
		neighbour:     theirs.Get(t.Context(), target),
		neighboursPod: translate.TargetLabels(neighbours.Scheme, fixture.Namespace, map[string]string{"app": "web"}),
	}
}

// act makes a few edits and runs a pass. The server refuses some edits, and we some passes.
func (t *tenant) act() {
	live := t.live(source)
	if live != nil && t.roll(10) == 0 {
		remove(source).run(t.world)
		_ = t.servers[source].Seed(t.edited(fixture.RandomService(t.roll, "web")))
	} else if live != nil {
		_ = t.servers[source].Edit(t.Key, func(svc *corev1.Service) { *svc = *t.edited(svc) })
	}
	if t.roll(5) == 0 {
		fails(fixture.Pick(t.roll, source, target), 1).run(t.world)
	}
	_, _, _ = t.Pass(t.Context())
	t.servers[source].Reset()
	t.servers[target].Reset()
}

// wantedAddress is free in the ranges of both clusters.
const wantedAddress = "10.96.200.1"

func (t *tenant) edited(svc *corev1.Service) *corev1.Service {
	svc = fixture.RandomEdit(t.roll, svc)
	own := cmp.Or(t.live(target), t.neighbour)
	known := fixture.Pick(t.roll, own, t.neighbour)
	copySome := func(to *map[string]string, from map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(from)) {
			if t.roll(2) == 0 {
				*to = keys.Put(*to, fixture.Pick(t.roll, key, key, "source."+key), from[key])
			}
		}
	}
	switch t.roll(10) {
	case 0:
		copySome(&svc.Labels, known.Labels)
	case 1:
		copySome(&svc.Annotations, known.Annotations)
	case 2:
		svc.Spec.Selector = nil
		copySome(&svc.Spec.Selector, known.Spec.Selector)
	case 3:
		svc.Annotations = keys.Put(svc.Annotations, "lb.example.com/internal", fixture.Pick(t.roll, "true", "false"))
	case 4:
		svc.Annotations = nil
	case 5:
		svc.Spec.ExternalIPs = []string{t.neighbour.Spec.ClusterIP}
		svc.Spec.LoadBalancerIP = "192.0.2.10"
	case 6:
		svc.Spec.ExternalName = t.neighbour.Name + ".host" + fixture.Pick(t.roll, "", ".svc", ".svc.cluster.local")
	case 7:
		svc.Spec.Type = corev1.ServiceTypeLoadBalancer
		svc.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} // What the hook sets.
	case 8:
		svc.Spec.ClusterIP = wantedAddress
		svc.Spec.ClusterIPs = nil
	}
	if t.roll(2) == 0 {
		forged := translate.ForgeAgreement(svc, own, t.Options, func() bool { return t.roll(2) == 0 })
		svc.Annotations = keys.Put(svc.Annotations, "svckit/received", forged)
	}
	return svc
}

func (t *tenant) checkHook() {
	if live := t.live(target); live != nil && shape.IsLoadBalancer(&live.Spec) {
		require.Equal(t, "true", live.Annotations["lb.example.com/internal"], "seed %d", t.seed)
		require.Equal(t, []string{"10.0.0.0/8"}, live.Spec.LoadBalancerSourceRanges, "seed %d", t.seed)
	}
}

// checkPreset returns the type of the target that it checked.
func (t *tenant) checkPreset() corev1.ServiceType {
	require.Equal(t, t.neighbour, t.servers[target].Service(shape.Key(t.neighbour)), "seed %d", t.seed)
	live := t.live(target)
	if live == nil {
		return ""
	}
	t.checkHook()
	require.Empty(t, live.Spec.ExternalIPs, "seed %d", t.seed)
	require.Empty(t, live.Spec.LoadBalancerIP, "seed %d", t.seed)
	require.NotEqual(t, wantedAddress, live.Spec.ClusterIP, "seed %d", t.seed)
	for key := range live.Annotations {
		isAllowed := slices.Contains(t.Options.Untrusted.Annotations, key)
		require.True(t, isAllowed || policy.IsBookkeeping(key) || t.Options.Scheme.Reserves(key), "seed %d: %s", t.seed, key)
	}
	recorded, _ := translate.SourceOf(t.Options.Scheme, live)
	require.Equal(t, t.Key, recorded, "seed %d", t.seed)

	if len(live.Spec.Selector) > 0 {
		require.Subset(t, live.Spec.Selector, t.Options.Scheme.TenantLabels(fixture.Namespace), "seed %d", t.seed)
		require.False(t, labels.SelectorFromValidatedSet(live.Spec.Selector).Matches(t.neighboursPod), "seed %d", t.seed)
	}
	// A name with a final dot is looked up as it is, and any other with each of these added.
	for _, searched := range []string{"", ".", ".cluster.local", ".svc.cluster.local"} {
		resolved := strings.TrimSuffix(live.Spec.ExternalName+searched, ".")
		require.NotEqual(t, translate.DNSName(shape.Key(t.neighbour), ""), resolved, "seed %d", t.seed)
	}
	return live.Spec.Type
}
