package apiserver_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
)

func TestSupportedVersionsHaveNoGapAndIncludeTheDefault(t *testing.T) {
	versions := apiserver.Supported()
	require.Contains(t, versions, apiserver.DefaultVersion)
	for i, v := range versions {
		assert.Equal(t, versions[0]+apiserver.Version(i), v)
		assert.Equal(t, v, apiserver.VersionOf(v.Parsed()))
	}
}

func TestVersionOf(t *testing.T) {
	for name, c := range map[string]struct {
		given *version.Version
		want  apiserver.Version
	}{
		"none":                        {nil, apiserver.Unknown},
		"an empty one":                {&version.Version{}, apiserver.Unknown},
		"a server built without one":  {version.MustParseGeneric("v0.0.0-master+$Format:%H$"), apiserver.Unknown},
		"the version of a Go library": {version.MustParseGeneric("v0.34.3"), apiserver.Unknown},
		"a provider's":                {version.MustParseGeneric("v1.31.4-eks-abc"), 31},
	} {
		assert.Equal(t, c.want, apiserver.VersionOf(c.given), name)
	}
}

func TestValidateStrictest(t *testing.T) {
	const kubeletPort = "type: LoadBalancer, ports: [{port: 10250}]"
	for _, c := range []struct {
		name, live, body string
		// refusedBy is the version that the error names, or "" if there is no error.
		refusedBy string
	}{
		{
			name: "what every version accepts passes",
			body: "clusterIP: None",
		},
		{
			name:      "a stored value that a newer version would not create again is refused",
			live:      "externalIPs: [192.0.02.1]",
			body:      "clusterIP: None, externalIPs: [192.0.02.1]",
			refusedBy: "1.36",
		},
		{
			name:      "a new value that an older version refuses is refused",
			body:      "clusterIP: None, trafficDistribution: PreferSameNode",
			refusedBy: "1.31",
		},
		{
			name: "a stored value rules out the versions that could not hold it",
			live: kubeletPort,
			body: kubeletPort + ", loadBalancerClass: example.com/a",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			errs := apiserver.ValidateStrictest(fixture.Web(c.body), fixture.Web(c.live))
			if c.refusedBy == "" {
				assert.Empty(t, errs)
				return
			}
			assert.ErrorContains(t, errs.ToAggregate(), "on Kubernetes "+c.refusedBy)
		})
	}
}

func TestValidateStrictestIsNotSatisfiedByAnInvalidLiveService(t *testing.T) {
	// A fake client stores anything.
	invalid := fixture.Web("ports: null")
	assert.Equal(t, []string{"spec.ports"}, fixture.Paths(apiserver.ValidateStrictest(invalid, invalid)))
}

func TestAnUnsetFieldIsValidatedAsItsDefault(t *testing.T) {
	roll := rand.New(rand.NewPCG(1, 1)).IntN
	for range fixture.Cases(5000) {
		svc := fixture.RandomService(roll, "web")
		for range roll(3) {
			fixture.RandomDamage(roll, svc)
		}
		v := fixture.Pick(roll, apiserver.Supported()...)
		require.Equal(t, v.ValidateCreate(apiserver.Defaulted(svc), nil), v.ValidateCreate(svc, nil), svc)
	}
}
