package svckit_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// The samples are Services as a release stored them. Never edit one, or what is
// expected of it: clusters have the same.

func sample[T any](t *testing.T, name string) T {
	var value T
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile("testdata/formats/"+name+".json")), &value))
	return value
}

func TestV1ClaimAndRecord(t *testing.T) {
	const fields = "labels: {tier: gold}, annotations: {example.com/note: x}, sessionAffinity: ClientIP"
	remote := fixture.Owner("control/a;b")
	remote.Cluster = "hub 1"
	for name, opts := range map[string]plan.Options{
		"controlled": {Owner: fixture.Owner("main")},
		"remote-set": {Owner: remote, Ownership: ownership.Policy{Marker: ownership.InSet("pods")}},
		"shared":     {Owner: fixture.Owner("main"), Ownership: ownership.Policy{Reference: ownership.Shared}},
	} {
		t.Run(name, func(t *testing.T) {
			opts.Prune = true
			live := []*corev1.Service{sample[*corev1.Service](t, "v1/"+name)}
			stepFor := func(desired ...*corev1.Service) plan.Step {
				return fixture.Must(plan.Compute(desired, live, opts)).Steps[0]
			}

			assert.Equal(t, plan.None, stepFor(fixture.Web(fields)).Action)
			assert.Equal(t, plan.Delete, stepFor().Action, "the claim is exact")
			assert.Equal(
				t,
				"changes metadata.labels[tier], metadata.annotations[example.com/note], spec.sessionAffinity, spec.sessionAffinityConfig",
				stepFor(fixture.Web("")).Reason,
				"the record lists what we set",
			)
		})
	}
}

func TestV1Sync(t *testing.T) {
	for _, c := range []struct {
		name string
		edit func(*translate.Pair)
		want string
	}{
		// Its digests must all still match.
		{"agreed", func(*translate.Pair) {}, "[target none]"},
		{"agreed", func(p *translate.Pair) { delete(p.Target.Labels, "tier") }, "[source update target update]"},
		// Without the receipt, the source would win this.
		{"received", func(p *translate.Pair) { p.Target.Labels["tier"] = "bronze" }, "[source update target update]"},
		{"restore", func(*translate.Pair) {}, "[source create target wait]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			stored := sample[struct{ Source, Target *corev1.Service }](t, "v1/"+c.name)
			pair := translate.Pair{Key: fixture.Key("web"), Source: stored.Source, Target: stored.Target}
			c.edit(&pair)
			var got []string
			for _, p := range fixture.Must(translate.Sync(pair, everythingCrosses())) {
				got = append(got, fmt.Sprint(p.Side, " ", p.Plan.Steps[0].Action))
			}
			assert.Equal(t, c.want, fmt.Sprint(got))
		})
	}
}

func everythingCrosses() translate.Options {
	opts := translate.Options{
		Scheme:         fixture.Must(translate.FlatScheme("red", "host")),
		Trusted:        true,
		RecreateSource: plan.RecreateAlways,
		Directions:     map[plan.Field]translate.Direction{},
	}
	for _, f := range []plan.Field{plan.FieldClusterIP, plan.FieldIPFamilies, plan.FieldIPFamilyPolicy, plan.FieldHealthCheckNodePort, plan.FieldNodePorts} {
		opts.Directions[f] = translate.BothWays
	}
	return opts
}
