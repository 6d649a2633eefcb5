package translate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

// Names such as Y1 are those of yawol's defects in docs/translation.md.
func TestPublish(t *testing.T) {
	const published = lb + ", ingress: [{ip: 192.0.2.1}]"
	ready := translate.Address{IP: "192.0.2.1", Ready: true}
	for _, c := range []struct {
		name, live string
		address    translate.Address
		want       translate.Decision
		action     plan.Action
	}{
		{"Y11: a Service without its ready address gets it", lb, ready, translate.SetStatus, plan.Status},
		{"a hostname replaces an address", published, translate.Address{Hostname: "lb.example.com", Ready: true}, translate.SetStatus, plan.Status},
		{"Y1: a defaulted ipMode is no difference", published, ready, translate.KeepStatus, plan.None},
		{"an address that is not ready is held back", lb, translate.Address{IP: "192.0.2.1"}, translate.KeepStatus, plan.None},
		{"Y3: a published one stays by default", published, translate.Address{IP: "192.0.2.1"}, translate.KeepStatus, plan.None},
		{"Y3: and is withdrawn by choice", published, translate.Address{IP: "192.0.2.1", Withdraw: true}, translate.ClearStatus, plan.Status},
		{"Y10: nothing to withdraw is no write", lb + ", ingress: []", translate.Address{Withdraw: true}, translate.KeepStatus, plan.None},
		{"Y2: never on another type", "type: NodePort", ready, translate.KeepStatus, plan.None},
		{"Y2: never on a terminating Service", lb + ", finalizers: [a/b], deletionTimestamp: '2026-01-01T00:00:00Z'", ready, translate.KeepStatus, plan.None},
		{"Y5: an empty address is none", lb, translate.Address{Ready: true}, translate.KeepStatus, plan.None},
		{"Y5: an address is parsed", lb, translate.Address{IP: "pending", Ready: true}, translate.KeepStatus, plan.Invalid},
	} {
		for _, minor := range []uint{29, 34} {
			t.Run(fmt.Sprint(c.name, " on 1.", minor), func(t *testing.T) {
				server := servicetest.NewServer(servicetest.Options{ServerVersion: version.MajorMinor(1, minor)})
				require.NoError(t, server.Seed(fixture.Web(c.live)))
				decision, p := translate.Publish(server.Services()[0], c.address)
				assert.Equal(t, c.want, decision)
				assert.Equal(t, c.action, p.Steps[0].Action)

				_, err := apply.Run(t.Context(), server, p)
				assert.Equal(t, c.action == plan.Invalid, err != nil, "%v", err)
				assert.Len(t, server.Writes(), p.Writes())
				decision, _ = translate.Publish(server.Services()[0], c.address)
				assert.Equal(t, translate.KeepStatus, decision, "the next pass")
			})
		}
	}
	t.Run("Y4: a missing Service is no error", func(t *testing.T) {
		decision, p := translate.Publish(nil, ready)
		assert.Equal(t, translate.KeepStatus, decision)
		assert.Empty(t, p.Steps)
	})
}

func TestSourceRanges(t *testing.T) {
	for _, c := range []struct{ name, fields, annotation, want, refused string }{
		{"none", "", "own", "[]", ""},
		{"the field wins", "loadBalancerSourceRanges: [' 192.0.2.5/24'], annotations: {own: junk}", "own", "[192.0.2.0/24]", ""},
		{"Y7: the annotation is trimmed, in order", "loadBalancerSourceRanges: [], annotations: {own: '2001:db8::/32, 010.0.0.0/8'}", "own", "[2001:db8::/32 10.0.0.0/8]", ""},
		{"Kubernetes' own annotation", "annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 0.0.0.0/0}", "", "[0.0.0.0/0]", ""},
		{"Y7: the annotation is checked", "annotations: {own: '192.0.2.0/24,'}", "own", "[]", "metadata.annotations[own]"},
		{"so is the field", "loadBalancerSourceRanges: [192.0.2.1]", "own", "[]", "spec.loadBalancerSourceRanges[0]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ranges, err := translate.SourceRanges(fixture.Web(c.fields), c.annotation)
			assert.Equal(t, c.want, fmt.Sprint(ranges))
			assert.Equal(t, c.refused, strings.Join(fixture.InvalidPaths(err), ""))
		})
	}
}

func TestY5AReferenceIsStrict(t *testing.T) {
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
	opts := options{Scheme: flat("red"), DeleteSource: true, RecreateSource: plan.RecreateAlways, RecreateTarget: plan.RecreateAlways}
	pair := translate.Pair{Key: fixture.Key("web"), Source: fixture.Web("labels: {a: b}")}
	pair.Target = fixture.Must(translate.Sync(pair, opts))[0].Plan.Steps[0].Service
	for _, seed := range []string{pair.Target.Annotations["svckit/agreed"], pair.Target.Annotations["svckit/source"], "v1", "v1;0;0;0", "v1;0;0;0;", "v1;0;0;1:2;spec.type=1:0;x[=2", "v2", "v1;{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if state, err := translate.ParseState(text); err == nil {
			require.Equal(t, state, fixture.Must(translate.ParseState(state.String())))
		}
		for _, key := range []string{"svckit/agreed", "svckit/received", "svckit/restore", "svckit/source"} {
			damaged := translate.Pair{Key: pair.Key, Source: pair.Source.DeepCopy(), Target: pair.Target.DeepCopy()}
			damaged.Source.Annotations, damaged.Target.Annotations[key] = map[string]string{key: text}, text
			if key == "svckit/restore" || key == "svckit/source" && text != pair.Target.Annotations[key] {
				damaged.Source = nil
			}
			for _, p := range fixture.Must(translate.Sync(damaged, opts)) {
				require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, p.Plan.Steps[0].Action, key)
			}
		}
	})
}
