package servicegen_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen"
)

func onVersion(minor uint) servicegen.ValidateOptions {
	return servicegen.ValidateOptions{ServerVersion: version.MajorMinor(1, minor)}
}

func TestValidateFollowsTheServerVersion(t *testing.T) {
	for _, c := range []struct {
		name                  string
		svc                   *corev1.Service
		refusedBy, acceptedBy uint
	}{
		{
			name:      "a LoadBalancer on the kubelet's port",
			svc:       fixture.Web("type: LoadBalancer, ports: [{port: 10250}]"),
			refusedBy: 32, acceptedBy: 33,
		},
		{
			name:      "PreferSameNode",
			svc:       fixture.Web("trafficDistribution: PreferSameNode"),
			refusedBy: 33, acceptedBy: 34,
		},
		{
			name:      "an unknown trafficDistribution, which an old server drops unread",
			svc:       fixture.Web("trafficDistribution: Nearby"),
			refusedBy: 31, acceptedBy: 30,
		},
		{
			name:      "a name that starts with a digit",
			svc:       fixture.Service("1web", ""),
			refusedBy: 35, acceptedBy: 36,
		},
		{
			name:      "leading zeros in an address",
			svc:       fixture.Web("externalIPs: [192.0.02.1]"),
			refusedBy: 36, acceptedBy: 35,
		},
		{
			name:      "an IPv4-mapped cluster IP",
			svc:       fixture.Web("clusterIP: '::ffff:10.96.0.9'"),
			refusedBy: 36, acceptedBy: 35,
		},
		{
			name:      "host bits in a range",
			svc:       fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.5/24]"),
			refusedBy: 36, acceptedBy: 35,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			assert.NotEmpty(t, servicegen.Validate(c.svc, onVersion(c.refusedBy)))
			assert.Empty(t, servicegen.Validate(c.svc, onVersion(c.acceptedBy)))
		})
	}
}

func TestValidateReportsEverythingUnderTheCallersPath(t *testing.T) {
	svc := fixture.Web("clusterIP: bad, ports: [{name: A, port: 80}], sessionAffinity: Cookie")
	errs := servicegen.Validate(svc, servicegen.ValidateOptions{Path: field.NewPath("spec", "service")})
	assert.Equal(t, []string{
		"spec.service.spec.ports[0].name",
		"spec.service.spec.clusterIPs[0]",
		"spec.service.spec.sessionAffinity",
	}, fixture.Paths(errs))
}

// Which values draw a warning from which version is recorded from real servers, and
// checked in internal/apiserver. These rows are about our words.
func TestWarnings(t *testing.T) {
	for _, c := range []struct {
		name string
		svc  *corev1.Service
		opts servicegen.ValidateOptions
		want []string
	}{
		{
			name: "no Service has none",
		},
		{
			name: "an ordinary Service has none",
			svc:  fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24]"),
		},
		{
			name: "a field is named below the caller's path",
			svc:  fixture.Web("externalName: db.example.com"),
			opts: servicegen.ValidateOptions{Path: field.NewPath("spec", "service")},
			want: []string{"spec.service.spec.externalName: is ignored unless type is ExternalName"},
		},
		{
			name: "an odd spelling comes with the standard one",
			svc:  fixture.Web("externalIPs: [192.0.2.1, '2001:DB8:0::1']"),
			want: []string{`spec.externalIPs[1]: "2001:DB8:0::1" is not in standard form; write "2001:db8::1"`},
		},
		{
			name: "host bits come with the range that they admit",
			svc:  fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [10.1.2.3/8]"),
			want: []string{
				`spec.loadBalancerSourceRanges[0]: "10.1.2.3/8" has bits set past its prefix length; it admits all of "10.0.0.0/8"`,
			},
		},
		{
			name: "a deprecation is not reported before its version",
			svc:  fixture.Web("trafficDistribution: PreferClose"),
		},
		{
			name: "a deprecation is reported from its version",
			svc:  fixture.Web("trafficDistribution: PreferClose"),
			opts: onVersion(35),
			want: []string{"spec.trafficDistribution: PreferClose is deprecated; use PreferSameZone, which means the same"},
		},
		{
			name: "a user's text is quoted and cut",
			svc:  fixture.Web(`loadBalancerIP: "\n` + fixture.LongName(100) + `"`),
			opts: onVersion(29),
			want: []string{`spec.loadBalancerIP: "\n` + fixture.LongName(60) + `..." is not an IP address`},
		},
	} {
		t.Run(c.name, func(t *testing.T) { assert.Equal(t, c.want, servicegen.Warnings(c.svc, c.opts)) })
	}
}

func TestWarningsPastTwentyAreCounted(t *testing.T) {
	svc := fixture.Web("")
	svc.Spec.ExternalIPs = slices.Repeat([]string{"192.0.02.1"}, 1000)
	warnings := servicegen.Warnings(svc, servicegen.ValidateOptions{})
	require.Len(t, warnings, 21)
	assert.Equal(t, "and 980 more", warnings[20])
}

func TestAServiceWithTooManyPortsIsNotReadFurther(t *testing.T) {
	svc := fixture.Web("externalName: db.example.com")
	svc.Spec.Ports = make([]corev1.ServicePort, policy.MaxPorts+1)
	opts := servicegen.ValidateOptions{}
	assert.Equal(t, []string{"spec.ports"}, fixture.Paths(servicegen.Validate(svc, opts)))
	assert.Equal(t, []string{"spec.ports"}, fixture.Paths(servicegen.ValidateUpdate(fixture.Web(""), svc, opts)))
	assert.Empty(t, servicegen.Warnings(svc, opts))
}

func TestWarningsAndValidateUpdateArePure(t *testing.T) {
	const ref = "{apiVersion: v1, kind: Pod, name: a, uid: a}"
	input := func() []*corev1.Service {
		return []*corev1.Service{
			fixture.Web("clusterIP: 'fd00:10:96::9', clusterIPs: ['fd00:10:96::9']"),
			fixture.Web("clusterIP: 'FD00:10:96::9', ownerReferences: [" + ref + ", " + ref + "], sessionAffinity: Cookie"),
		}
	}
	assert.NoError(t, fixture.Impurity(input, func(pair []*corev1.Service) []string {
		return servicegen.Warnings(pair[1], servicegen.ValidateOptions{})
	}))
	assert.NoError(t, fixture.Impurity(input, func(pair []*corev1.Service) field.ErrorList {
		return servicegen.ValidateUpdate(pair[0], pair[1], servicegen.ValidateOptions{})
	}))
}

// These names are stored in clusters: no release may change a row.
func TestName(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a valid name is unchanged", "web--peers", "web--peers"},
		{"63 characters are unchanged", fixture.LongName(63), fixture.LongName(63)},
		{"a dot", "web.v2", "web-v2-397db82a0c651809"},
		{"capitals", "Web", "web-06e8448ffa54c37d"},
		{"a leading digit", "9lives", "svc-9lives-29728cef973ca76e"},
		{"nothing readable", "", "svc-ba768b331fd86cec"},
		{"a long name", fixture.LongName(69) + "x-peers", fixture.LongName(46) + "-6dbafd2d146a687d"},
		{"a long name that differs only late", fixture.LongName(69) + "y-peers", fixture.LongName(46) + "-fb6092e796cb0d38"},
	} {
		t.Run(c.name, func(t *testing.T) { assert.Equal(t, c.want, servicegen.Name(c.text)) })
	}
}
