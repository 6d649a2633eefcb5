package servicegen_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// In each row, a user has a LoadBalancer with the value, and then changes only its type.
func TestAStaleValueFailsNoServiceThatExists(t *testing.T) {
	for _, c := range []struct {
		name, field   string
		spec          corev1.ServiceSpec
		isRestriction bool
	}{
		{name: "a traffic policy", field: "spec.externalTrafficPolicy", spec: corev1.ServiceSpec{ExternalTrafficPolicy: "Local"}},
		{name: "a node port", field: "nodePort", spec: nodePortOverride(30100)},
		{
			name: "source ranges", field: "spec.loadBalancerSourceRanges", isRestriction: true,
			spec: corev1.ServiceSpec{LoadBalancerSourceRanges: []string{"192.0.2.0/24"}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			set := database()
			set.Services = set.Services[:1]
			override := &servicegen.Override{Spec: c.spec}
			set.Services[0].Override = override
			pass := func() (apply.Result, error) {
				server.Reset()
				return apply.Reconcile(
					t.Context(),
					server,
					nil,
					plan.Options{Owner: fixture.Owner("db")},
					fixture.Must(set.Members())...)
			}
			override.Spec.Type = corev1.ServiceTypeLoadBalancer
			fixture.Must(pass())

			override.Spec.Type = corev1.ServiceTypeClusterIP
			_, err := set.Validate(nil, usualNodePorts)
			require.ErrorContains(t, err, c.field)
			_, err = set.Validate(&set, usualNodePorts)
			require.NoError(t, err)
			if c.isRestriction {
				_, err := pass()
				assert.ErrorContains(t, err, c.field)
				assert.Empty(t, server.Writes())
				return
			}
			for _, writes := range []int{1, 0} {
				result := fixture.Must(pass())
				assert.Len(t, server.Writes(), writes)
				assert.Contains(t, strings.Join(result.Outcomes[0].Step.Warnings, "; "), c.field)
			}

			live := server.Service(fixture.Key("db"))
			desired, err := servicegen.ApplyOverride(
				fixture.Service("db", ""),
				*override,
				servicegen.OverrideOptions{Live: live},
			)
			require.NoError(t, err)
			assert.Empty(t, servicegen.ValidateUpdate(desired, desired, servicegen.ValidateOptions{}))

			_, err = servicegen.ApplyOverride(fixture.Service("db", ""), *override, servicegen.OverrideOptions{})
			require.ErrorContains(t, err, c.field)
			unread, err := servicegen.ApplyOverride(
				fixture.Service("db", ""),
				*override,
				servicegen.OverrideOptions{MayExist: true},
			)
			require.NoError(t, err)
			assert.Equal(t, desired, unread, "the stored Service need not be read")

			require.NoError(t, server.Remove(fixture.Key("db")))
			_, err = pass()
			assert.ErrorContains(t, err, c.field, "a create is refused")
		})
	}
}
