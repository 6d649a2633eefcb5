package servicegen_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

func TestValidateGivesTheRecordedVerdicts(t *testing.T) {
	cases := fixture.Creates()
	require.Len(t, cases, 191)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			errs := servicegen.Validate(c.Service, servicegen.ValidateOptions{})
			assert.Equal(t, c.Accepted || c.ClusterDependent, len(errs) == 0, "%v", errs)
			errs129 := servicegen.Validate(c.Service, servicegen.ValidateOptions{ServerVersion: version.MajorMinor(1, 29)})
			assert.Equal(t, c.Accepted129 || c.ClusterDependent, len(errs129) == 0, "on 1.29: %v", errs129)

			var causes []fixture.Cause
			for _, err := range errs {
				causes = append(causes, fixture.Cause{Field: err.Field, Reason: string(err.Type)})
			}
			for _, cause := range c.Causes {
				// We spell this path as manifests do.
				cause.Field = strings.Replace(cause.Field, "spec.LoadBalancer", "spec.loadBalancer", 1)
				if !c.ClusterDependent {
					assert.Contains(t, causes, cause)
				}
			}
		})
	}
}

func TestValidateFollowsTheServerVersion(t *testing.T) {
	for _, c := range []struct {
		name, service, fields string
		refusedBy, acceptedBy uint
	}{
		{"a LoadBalancer on the kubelet's port", "web", "type: LoadBalancer, ports: [{port: 10250}]", 32, 33},
		{"PreferSameNode", "web", "trafficDistribution: PreferSameNode", 33, 34},
		{"a trafficDistribution that is dropped unread", "web", "trafficDistribution: Nearby", 31, 30},
		{"a name that starts with a digit", "1web", "", 35, 36},
		{"leading zeros in an address", "web", "externalIPs: [192.0.02.1]", 36, 35},
		{"an IPv4-mapped cluster IP", "web", "clusterIP: '::ffff:10.96.0.9'", 36, 35},
		{"host bits in a range", "web", "type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.5/24]", 36, 35},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := fixture.Service(c.service, c.fields)
			assert.NotEmpty(t, servicegen.Validate(svc, servicegen.ValidateOptions{ServerVersion: version.MajorMinor(1, c.refusedBy)}))
			assert.Empty(t, servicegen.Validate(svc, servicegen.ValidateOptions{ServerVersion: version.MajorMinor(1, c.acceptedBy)}))
		})
	}
}

func TestValidateReportsEverythingUnderTheCallersPath(t *testing.T) {
	svc := fixture.Web("clusterIP: bad, ports: [{name: A, port: 80}], sessionAffinity: Cookie")
	errs := servicegen.Validate(svc, servicegen.ValidateOptions{Path: field.NewPath("spec", "service")})
	assert.Equal(t, []string{"spec.service.spec.ports[0].name", "spec.service.spec.clusterIPs[0]", "spec.service.spec.sessionAffinity"}, fixture.Paths(errs))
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
