package translate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

func TestPublish(t *testing.T) {
	const published = lb + ", ingress: [{ip: 192.0.2.1}]"
	ready := translate.Address{IP: "192.0.2.1", Ready: true}
	for _, c := range []struct {
		name, live string
		address    translate.Address
		want       translate.Decision
		action     plan.Action
	}{
		{"a Service without its ready address gets it", lb, ready, translate.SetStatus, plan.Status},
		{"a hostname replaces an address", published, translate.Address{Hostname: "lb.example.com", Ready: true}, translate.SetStatus, plan.Status},
		{"a defaulted ipMode is no difference", published, ready, translate.KeepStatus, plan.None},
		{"an address that is not ready is held back", lb, translate.Address{IP: "192.0.2.1"}, translate.KeepStatus, plan.None},
		{"a published address stays by default", published, translate.Address{IP: "192.0.2.1"}, translate.KeepStatus, plan.None},
		{"a published address is withdrawn by choice", published, translate.Address{IP: "192.0.2.1", Withdraw: true}, translate.ClearStatus, plan.Status},
		{"nothing to withdraw is no write", lb + ", ingress: []", translate.Address{Withdraw: true}, translate.KeepStatus, plan.None},
		{"another type is left alone", "type: NodePort", ready, translate.KeepStatus, plan.None},
		{"a terminating Service is left alone", lb + ", finalizers: [a/b], deletionTimestamp: '2026-01-01T00:00:00Z'", ready, translate.KeepStatus, plan.None},
		{"an empty address is none", lb, translate.Address{Ready: true}, translate.KeepStatus, plan.None},
		{"an address is parsed", lb, translate.Address{IP: "pending", Ready: true}, translate.KeepStatus, plan.Invalid},
	} {
		for _, minor := range []uint{29, 34} {
			t.Run(fmt.Sprint(c.name, " on 1.", minor), func(t *testing.T) {
				server := servicetest.NewServer(servicetest.Options{ServerVersion: version.MajorMinor(1, minor)})
				require.NoError(t, server.Seed(fixture.Web(c.live)))
				decision, p := translate.Cluster{}.Publish(server.Services()[0], c.address)
				assert.Equal(t, c.want, decision)
				assert.Equal(t, c.action, p.Steps[0].Action)

				_, err := apply.Run(t.Context(), server, p)
				assert.Equal(t, c.action == plan.Invalid, err != nil, "%v", err)
				assert.Len(t, server.Writes(), p.Writes())
				decision, _ = translate.Cluster{}.Publish(server.Services()[0], c.address)
				assert.Equal(t, translate.KeepStatus, decision, "the next pass")
			})
		}
	}
	t.Run("a missing Service is no error", func(t *testing.T) {
		decision, p := translate.Cluster{}.Publish(nil, ready)
		assert.Equal(t, translate.KeepStatus, decision)
		assert.Empty(t, p.Steps)
	})
}

func TestPublishSeveral(t *testing.T) {
	const two = "[{ip: 192.0.2.1, ipMode: VIP}, {hostname: lb.example.com}]"
	ip := translate.Address{IP: "192.0.2.1", Ready: true}
	proxied := translate.Address{IP: "192.0.2.1", IPMode: corev1.LoadBalancerIPModeProxy, Ready: true}
	for _, c := range []struct {
		name      string
		minor     uint
		before    string
		addresses []translate.Address
		want      translate.Decision
		after     string
	}{
		{
			name: "all that are ready are published in order", minor: 34, before: "null",
			addresses: []translate.Address{ip, {IP: "192.0.2.2"}, {Hostname: "lb.example.com", Ready: true}},
			want:      translate.SetStatus, after: two,
		},
		{
			name: "one that is published stays while it is not ready", minor: 34, before: two,
			addresses: []translate.Address{ip, {Hostname: "lb.example.com"}},
			want:      translate.KeepStatus, after: two,
		},
		{
			name: "one is withdrawn and the other stays", minor: 34, before: two,
			addresses: []translate.Address{{IP: "192.0.2.1", Withdraw: true}, {Hostname: "lb.example.com"}},
			want:      translate.SetStatus, after: "[{hostname: lb.example.com}]",
		},
		{name: "no address changes nothing", minor: 34, before: two, want: translate.KeepStatus, after: two},
		{
			name: "another ipMode is a change", minor: 34, before: "[{ip: 192.0.2.1}]",
			addresses: []translate.Address{proxied},
			want:      translate.SetStatus, after: "[{ip: 192.0.2.1, ipMode: Proxy}]",
		},
		{
			name: "a server that drops ipMode is written once", minor: 29, before: "null",
			addresses: []translate.Address{proxied},
			want:      translate.SetStatus, after: "[{ip: 192.0.2.1}]",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := translate.Cluster{ServerVersion: version.MajorMinor(1, c.minor)}
			server := servicetest.NewServer(servicetest.Options{ServerVersion: cluster.ServerVersion})
			require.NoError(t, server.Seed(fixture.Web(lb+", ingress: "+c.before)))
			decision, p := cluster.Publish(server.Services()[0], c.addresses...)
			assert.Equal(t, c.want, decision)

			fixture.Must(apply.Run(t.Context(), server, p))
			assert.Equal(t, fixture.Web("ingress: "+c.after).Status, server.Services()[0].Status)
			decision, _ = cluster.Publish(server.Services()[0], c.addresses...)
			assert.Equal(t, translate.KeepStatus, decision, "the next pass")
		})
	}
}

func TestAClusterHasTheRulesOfItsVersion(t *testing.T) {
	newest := translate.Cluster{ServerVersion: version.MajorMinor(1, 37)}

	leadingZero := translate.Address{IP: "192.0.2.01", Ready: true}
	_, p := translate.Cluster{}.Publish(fixture.Web(lb), leadingZero)
	assert.Equal(t, plan.Status, p.Steps[0].Action)
	assert.Len(t, p.Steps[0].Warnings, 1)
	_, p = newest.Publish(fixture.Web(lb), leadingZero)
	assert.Equal(t, plan.Invalid, p.Steps[0].Action)
	_, p = newest.CopyStatus(fixture.Web(lb), fixture.Web(lb+", ingress: [{ip: 192.0.2.01}]"))
	assert.Equal(t, plan.Invalid, p.Steps[0].Action)
}

func TestCopyStatusSetsConditionsAlone(t *testing.T) {
	from := fixture.Web(lb)
	from.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Pending"}}
	decision, p := translate.Cluster{}.CopyStatus(fixture.Web(lb), from)
	assert.Equal(t, translate.SetStatus, decision)
	assert.Equal(t, []plan.Change{{Field: "status.conditions", To: "Ready=False (Pending)"}}, p.Steps[0].Changes)
}

func TestStatusInSync(t *testing.T) {
	const entries = "[{ip: 192.0.2.1, ipMode: VIP}, {hostname: lb.example.com}]"
	const published = lb + ", ingress: " + entries
	publish := patch(target, "status: {loadBalancer: {ingress: "+entries+"}}")
	headless := func(svc *corev1.Service) error {
		svc.Spec.Type = corev1.ServiceTypeClusterIP
		svc.Spec.ClusterIP = corev1.ClusterIPNone
		return nil
	}
	tell(t, []story{
		{"the status is copied back, and cleared", options{}, []act{
			synced(lb), publish, settles(steps{statusSource}), bothHave(published),
			patch(target, "status: {loadBalancer: {ingress: null}}"), settles(steps{statusSource}), bothHave(lb),
		}},
		{
			"the status can be left to each side",
			options{Directions: directions{plan.FieldLoadBalancerStatus: translate.NeitherWay}},
			[]act{synced(lb), publish, settles()},
		},
		{"a source that drops ipMode does not loop", options{}, []act{
			isOld(source), synced(lb), publish, settles(steps{statusSource}),
		}},
		{"a target that drops ipMode does not loop", options{}, []act{
			isOld(target), synced(lb), publish, settles(steps{statusSource}),
		}},
		{"the status does not block a change of type", options{}, []act{
			synced(lb), publish, spec(source, "type: ClusterIP"), settles(steps{updateTarget}), bothHave(""),
		}},
		{"a failed status write does not hold back the spec", options{}, []act{
			synced(lb), publish, label(source, "a: x"),
			fails(source, 1), stops("down", updateTarget, statusSource), settles(steps{statusSource}),
		}},
		{"a blocked spec does not hold back the status", options{}, []act{
			synced(lb), publish, spec(source, "type: NodePort"), spec(source, lb+", loadBalancerClass: a"),
			stops("recreate", statusSource, blockedTarget),
		}},
		{"the status follows a write of the source in the next pass", options{}, []act{
			synced(lb), publish, label(target, "a: x"),
			settles(steps{updateSource, updateTarget, waitSource}, steps{statusSource}),
		}},
		{"a target that is no LoadBalancer leaves the source its own address", options{TargetHook: headless}, []act{
			put(source, published), settles(steps{createTarget}), has(source, published),
		}},
		{"the address of a target that cannot be made again is withdrawn", options{}, []act{
			synced(lb), publish, settles(steps{statusSource}),
			remove(target), webhook(target, refuseAll), stops("down", statusSource, createTarget), has(source, lb),
		}},
		{"the address of a target whose name another source has taken is withdrawn", options{}, []act{
			synced(lb), publish, settles(steps{statusSource}),
			annotate(target, "svckit/source: 'v1;tenant=red;source=a/b;target=shop/web'"),
			stops("source a/b", statusSource, conflictTarget), has(source, lb),
		}},
		{"an address that another syncer may have published stays", options{}, []act{
			put(source, published), put(target, lb), stops("without our claim", conflictTarget),
		}},
	})
}

func TestSourceRanges(t *testing.T) {
	for _, c := range []struct{ name, fields, annotation, want, refused string }{
		{"none", "", "own", "[]", ""},
		{"the field wins", "loadBalancerSourceRanges: [' 192.0.2.5/24'], annotations: {own: junk}", "own", "[192.0.2.0/24]", ""},
		{"the annotation is trimmed, in order", "loadBalancerSourceRanges: [], annotations: {own: '2001:db8::/32, 010.0.0.0/8'}", "own", "[2001:db8::/32 10.0.0.0/8]", ""},
		{"Kubernetes' own annotation", "annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 0.0.0.0/0}", "", "[0.0.0.0/0]", ""},
		{"the annotation is checked", "annotations: {own: '192.0.2.0/24,'}", "own", "[]", "metadata.annotations[own]"},
		{"a mapped range is IPv4", "loadBalancerSourceRanges: ['::ffff:192.0.2.0/120']", "own", "[192.0.2.0/24]", ""},
		{"the field is checked", "loadBalancerSourceRanges: [192.0.2.1]", "own", "[]", "spec.loadBalancerSourceRanges[0]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ranges, err := translate.SourceRanges(fixture.Web(c.fields), c.annotation)
			assert.Equal(t, c.want, fmt.Sprint(ranges))
			assert.Equal(t, c.refused, strings.Join(fixture.InvalidPaths(err), ""))
		})
	}
}

func TestAReferenceIsStrict(t *testing.T) {
	for _, text := range []string{"", "/", "a/", "/b", "a", "a/b/c", " a/b", "A/b", "a/b\n"} {
		_, err := translate.ParseReference(text)
		assert.Error(t, err, "%q", text)
	}
	_, err := translate.FormatReference(fixture.Key("a/b/c"))
	assert.Error(t, err)
}

func FuzzReference(f *testing.F) {
	for _, seed := range []string{"shop/web", "/", "a/b/c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := translate.ParseReference(text); err == nil {
			require.Equal(t, text, fixture.Must(translate.FormatReference(key)))
			require.Equal(t, 1, strings.Count(text, "/"))
		}
	})
}

// Whatever the stored text, a pair that is there on both sides loses neither, and a
// mark that is not the genuine one stops the delete of an orphan.
func FuzzStoredAnnotations(f *testing.F) {
	opts := options{
		Scheme:         flat("red"),
		Trusted:        true,
		DeleteSource:   true,
		RecreateSource: plan.RecreateAlways,
		RecreateTarget: plan.RecreateAlways,
	}
	pair := translate.Pair{Key: fixture.Key("web"), Source: fixture.Web("labels: {a: b}")}
	pair.Target = fixture.Must(translate.Sync(pair, opts))[0].Plan.Steps[0].Service
	for _, seed := range []string{pair.Target.Annotations["svckit/agreed"], pair.Target.Annotations["svckit/source"], "v1", "v1;0;0;0", "v1;0;0;0;", "v1;0;0;1:2;spec.type=1:0;x[=2", "v2", "v1;{}",
		"v1;0;0;0;target.gave[metadata.labels[a]]=1;target.uid=1:2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if state, err := translate.ParseState(text); err == nil {
			require.Equal(t, state, fixture.Must(translate.ParseState(state.String())))
		}
		for _, key := range []string{"svckit/agreed", "svckit/received", "svckit/restore", "svckit/source"} {
			damaged := translate.Pair{Key: pair.Key, Source: pair.Source.DeepCopy(), Target: pair.Target.DeepCopy()}
			damaged.Source.Annotations = map[string]string{key: text}
			damaged.Target.Annotations[key] = text
			if key == "svckit/restore" || key == "svckit/source" && text != pair.Target.Annotations[key] {
				damaged.Source = nil
			}
			for _, p := range fixture.Must(translate.Sync(damaged, opts)) {
				require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, p.Plan.Steps[0].Action, key)
			}
		}
	})
}
