package servicegen_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/strategic"
)

func manyKeys(count int) keys {
	entries := keys{}
	for i := range count {
		entries[fmt.Sprint("key-", i)] = "x"
	}
	return entries
}

func TestARunawaySetIsRefusedBeforeItIsBuilt(t *testing.T) {
	for _, c := range []struct {
		name, workload string
		inherited      keys
		template       servicegen.Template
		want           string
	}{
		{
			name:     "too many ports on one Service",
			template: servicegen.Template{Ports: ports{servicegen.PortRange(tcp, math.MinInt32, math.MaxInt32)}},
			want:     "a Service may have 20000",
		},
		{
			name: "too many Services", workload: "replicas: 2000000000",
			template: servicegen.Template{PerPod: true},
			want:     "Services, and it may have 10000",
		},
		{
			name: "many Services with many ports", workload: "replicas: 10000",
			template: servicegen.Template{PerPod: true, Ports: ports{servicegen.PortRange(tcp, 1, 20000)}},
			want:     "ports, and it may have 1000000",
		},
		{
			name: "many Services that inherit many labels", workload: "replicas: 10000", inherited: manyKeys(3000),
			template: servicegen.Template{PerPod: true},
			want:     "addresses, and it may have 1000000",
		},
		{
			name: "many Services with many addresses", workload: "replicas: 10000",
			template: servicegen.Template{PerPod: true, Spec: corev1.ServiceSpec{ExternalIPs: make([]string, 3000)}},
			want:     "addresses, and it may have 1000000",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := workload(c.workload)
			w.Labels = c.inherited
			opts := servicegen.Options{Services: templates{c.template}, Inherit: servicegen.Inherit{Labels: true}}
			var err error
			spent := fixture.Allocated(func() { _, err = servicegen.Generate(w, opts) })
			assert.ErrorContains(t, err, c.want)
			assert.Less(t, spent, uint64(1<<20))
		})
	}
}

func TestARunawayOverrideIsRefusedBeforeItIsCopied(t *testing.T) {
	tooMany := corev1.ServiceSpec{Ports: make([]corev1.ServicePort, 200_000)}
	for _, c := range []struct {
		name     string
		base     *corev1.Service
		override servicegen.Override
		want     string
	}{
		{name: "the user's ports", base: fixture.Web(""), override: servicegen.Override{Spec: tooMany}, want: "spec.ports"},
		{name: "the Service's ports", base: &corev1.Service{Spec: tooMany}, want: "spec.ports"},
		{
			name: "the user's addresses", base: fixture.Web(""),
			override: servicegen.Override{Spec: corev1.ServiceSpec{ExternalIPs: make([]string, 20_001)}}, want: "spec.externalIPs",
		},
		{name: "the user's labels", base: fixture.Web(""), override: servicegen.Override{Labels: manyKeys(20_001)}, want: "metadata.labels"},
		{name: "the patch's size", base: fixture.Web(""), override: servicegen.Override{Patch: make([]byte, 3<<20+1)}, want: "Patch"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var plainErr, strategicErr error
			spent := fixture.Allocated(func() {
				_, plainErr = servicegen.ApplyOverride(c.base, c.override, servicegen.OverrideOptions{})
				_, strategicErr = strategic.ApplyOverride(c.base, c.override, servicegen.OverrideOptions{})
			})
			assert.Equal(t, []string{c.want}, fixture.InvalidPaths(plainErr))
			assert.Equal(t, []string{c.want}, fixture.InvalidPaths(strategicErr))
			assert.Less(t, spent, uint64(1<<20))
		})
	}
}

func TestAPatchWithTooManyPortsIsOneError(t *testing.T) {
	patch := `{"spec":{"ports":[{}` + strings.Repeat(",{}", 20_000) + "]}}"
	_, err := servicegen.ApplyOverride(
		fixture.Web(""),
		servicegen.Override{Patch: []byte(patch)},
		servicegen.OverrideOptions{},
	)
	assert.Equal(t, []string{"spec.ports"}, fixture.InvalidPaths(err))
}

func TestAHostilePatchIsRefusedInLittleMemory(t *testing.T) {
	nulls := "[" + strings.Repeat("null,", 999) + "null]"
	lists := "[" + strings.Repeat(nulls+",", 29) + nulls + "]"
	for name, patch := range map[string]string{
		"a long key over lists of nulls":   `{"` + strings.Repeat("k", 150_000) + `":` + lists + "}",
		"deep nesting over lists of nulls": strings.Repeat(`{"k":`, 9000) + lists + strings.Repeat("}", 9000),
		"a list of wrong values":           `{"spec":{"externalIPs":[` + strings.Repeat("1,", 150_000) + "1]}}",
		"source ranges that are all commas": `{"metadata":{"annotations":{"` + corev1.AnnotationLoadBalancerSourceRangesKey +
			`":"` + strings.Repeat(",", 250_000) + `"}}}`,
	} {
		for way, apply := range map[string]overrideFunc{"plain": servicegen.ApplyOverride, "strategic": strategic.ApplyOverride} {
			t.Run(name+"/"+way, func(t *testing.T) {
				var err error
				spent := fixture.Allocated(func() {
					_, err = apply(fixture.Web(""), servicegen.Override{Patch: []byte(patch)}, servicegen.OverrideOptions{})
				})
				t.Logf("%d KB allocated %d KB", len(patch)>>10, spent>>10)
				assert.ErrorAs(t, err, new(*servicegen.InvalidError))
				assert.Less(t, spent, uint64(200*len(patch)))
			})
		}
	}
}

func TestOneMistakeOnManyServicesGivesAShortError(t *testing.T) {
	pinned := ports{servicegen.NodePortRange(udp, 30000, 31999)}
	for _, c := range []struct {
		name       string
		templates  templates
		wantAtMost int
	}{
		{"a pinned range for each pod", templates{{PerPod: true, Spec: spec("type: NodePort"), Ports: pinned}}, 1},
		{"an invalid label for each pod", templates{{PerPod: true, Labels: keys{"a": "b c"}}}, 1},
		{"an invalid label on every template", slices.Repeat(templates{{Labels: keys{"a": "b c"}}}, 10_000), rules.MaxErrors + 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := workload("replicas: 50")
			var err error
			spent := fixture.Allocated(func() { _, err = servicegen.Generate(w, servicegen.Options{Services: c.templates}) })
			var invalid *servicegen.InvalidError
			require.ErrorAs(t, err, &invalid)
			assert.LessOrEqual(t, len(invalid.Errors), c.wantAtMost)
			assert.Less(t, spent, uint64(8<<20))
		})
	}
}
