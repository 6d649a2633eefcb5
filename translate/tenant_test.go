package translate_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/cloud"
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
			restricted := 0
			seen := map[corev1.ServiceType]int{}
			for seed := range uint64(fixture.Cases(100)) {
				opts := optionsOf("red")
				opts.Untrusted = &translate.Untrusted{
					Types:       synctest.AllTypes(),
					Labels:      []string{"example.com/team"},
					Annotations: []string{"tier", "lb.example.com/internal", "service.beta.kubernetes.io/azure-*"},
				}
				if seed%2 == 0 {
					opts.TargetHook = guardLoadBalancers
				}
				tenant := newTenant(t, seed, opts, optionsOf("blue"))
				for range 25 {
					tenant.act()
					seen[tenant.checkPreset()]++
				}
				restricted += tenant.restricted
			}
			assert.NotZero(t, restricted, "sources that limit their clients")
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
	// isCaughtUp is true if the last pass had no fault, and restricted counts the closed sources that were checked.
	isCaughtUp bool
	restricted int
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
	t.isCaughtUp = t.roll(5) > 0
	if !t.isCaughtUp {
		fails(fixture.Pick(t.roll, source, target), 1).run(t.world)
	}
	taken, _, _ := t.Pass(t.Context())
	if slices.Contains(taken, createSource) {
		t.isCaughtUp = false // The target follows a source that was saved on it only in the next pass.
	}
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
	switch t.roll(15) {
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
	case 9:
		key := fixture.Pick(t.roll, "istio.io/global", "app.kubernetes.io/instance", "example.com/team", "example.com/pool")
		svc.Labels = keys.Put(svc.Labels, key, "x")
	case 10:
		key := fixture.Pick(t.roll, "aws-load-balancer-internal", "azure-load-balancer-internal", "new-cloud-vpc-only")
		svc.Annotations = keys.Put(svc.Annotations, "service.beta.kubernetes.io/"+key, "true")
	case 11:
		ranges := fixture.Pick(t.roll, "10.0.0.0/8", "10.1.0.0/16", "192.0.2.0/24")
		svc.Annotations = keys.Put(svc.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey, ranges)
	case 12, 13:
		svc.Spec.Type = corev1.ServiceTypeLoadBalancer
	case 14:
		name := t.neighbour.Name + ".host" + fixture.Pick(t.roll, ".", ".svc", ".example.com")
		svc.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: name}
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

// checkOpenness is for a target that no hook has changed.
func (t *tenant) checkOpenness(live *corev1.Service) {
	asked := t.live(source)
	if asked == nil {
		return
	}
	require.False(t, cloud.IsLessOpen(asked, live), "seed %d: the target is more open than its source", t.seed)
	if shape.IsLoadBalancer(&asked.Spec) && cloud.IsLessOpen(asked, fixture.Web(lb)) {
		t.restricted++
	}
}

// checkPreset returns the type of the target that it checked.
func (t *tenant) checkPreset() corev1.ServiceType {
	require.Equal(t, t.neighbour, t.servers[target].Service(shape.Key(t.neighbour)), "seed %d", t.seed)
	live := t.live(target)
	if live == nil {
		return ""
	}
	if t.Options.TargetHook != nil {
		t.checkHook()
	} else if t.isCaughtUp {
		t.checkOpenness(live)
	}
	require.Nil(t, live.Spec.LoadBalancerClass, "seed %d", t.seed)
	for targetKey := range live.Labels {
		key, crosses := t.Options.Scheme.SourceKey(targetKey)
		_, isTenants := t.Options.Scheme.TenantLabels(fixture.Namespace)[targetKey]
		isAllowed := !strings.Contains(key, "/") || key == "example.com/team"
		require.True(t, isTenants || crosses && isAllowed, "seed %d: %s", t.seed, targetKey)
	}
	require.Empty(t, live.Spec.ExternalIPs, "seed %d", t.seed)
	require.Empty(t, live.Spec.LoadBalancerIP, "seed %d", t.seed)
	require.NotEqual(t, wantedAddress, live.Spec.ClusterIP, "seed %d", t.seed)
	for key := range live.Annotations {
		isAllowed := slices.Contains(t.Options.Untrusted.Annotations, key) ||
			key == corev1.AnnotationLoadBalancerSourceRangesKey || key == "service.beta.kubernetes.io/azure-load-balancer-internal"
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
