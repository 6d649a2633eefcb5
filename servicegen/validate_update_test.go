package servicegen_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestValidateUpdate(t *testing.T) {
	const (
		balancer    = "type: LoadBalancer, "
		healthCheck = balancer + "externalTrafficPolicy: Local, "
		dualStack   = "ipFamilyPolicy: RequireDualStack, "
		primaryPin  = "clusterIP: 10.96.0.9, "
		bothPins    = primaryPin + "clusterIPs: [10.96.0.9, 'fd00:10:96::9']"
		annotation  = "annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "
	)
	for _, c := range []struct {
		name     string
		old, svc *corev1.Service
		opts     servicegen.ValidateOptions
		want     []string
	}{
		{
			name: "a change of type and ports passes",
			old:  fixture.Web(""),
			svc:  fixture.Web("type: NodePort, ports: [{port: 443}]"),
		},
		{
			name: "invalid and frozen fields come together, below the caller's path",
			old:  fixture.Web(""),
			svc:  fixture.Web("clusterIP: None, sessionAffinity: Cookie"),
			opts: servicegen.ValidateOptions{Path: field.NewPath("service")},
			want: []string{"service.spec.sessionAffinity", "service.spec.clusterIP"},
		},
		{
			name: "another name and namespace need a recreate",
			old:  fixture.Web(""),
			svc:  fixture.Service("edge/db", ""),
			want: []string{"metadata.namespace", "metadata.name"},
		},
		{
			name: "a dropped class needs a recreate",
			old:  fixture.Web(balancer + "loadBalancerClass: example.com/a"),
			svc:  fixture.Web(balancer),
			want: []string{"spec.loadBalancerClass"},
		},
		{
			name: "a class may go with the type",
			old:  fixture.Web(balancer + "loadBalancerClass: example.com/a"),
			svc:  fixture.Web("type: NodePort"),
		},
		{
			name: "a newly pinned cluster IP needs a recreate",
			old:  fixture.Web(""),
			svc:  fixture.Web(primaryPin),
			want: []string{"spec.clusterIP"},
		},
		{
			name: "a cluster IP may be pinned on leaving ExternalName",
			old:  fixture.Web("type: ExternalName, externalName: db.example.com"),
			svc:  fixture.Web(primaryPin),
		},
		{
			name: "a dropped pin passes",
			old:  fixture.Web(primaryPin),
			svc:  fixture.Web(""),
		},
		{
			name: "another spelling of a pin passes",
			old:  fixture.Web("clusterIP: 'FD00:10:96:0::9'"),
			svc:  fixture.Web("clusterIP: 'fd00:10:96::9'"),
		},
		{
			name: "a secondary IP that the server chose cannot be pinned",
			old:  fixture.Web(dualStack + primaryPin),
			svc:  fixture.Web(dualStack + bothPins),
			want: []string{"spec.clusterIPs"},
		},
		{
			name: "a secondary IP may be pinned on becoming dual-stack",
			old:  fixture.Web(primaryPin),
			svc:  fixture.Web(dualStack + bothPins),
		},
		{
			name: "a primary family that was left open is taken to be IPv4",
			old:  fixture.Web(""),
			svc:  fixture.Web("ipFamilies: [IPv6]"),
			want: []string{"spec.ipFamilies"},
		},
		{
			name: "a newly pinned health check port needs a recreate",
			old:  fixture.Web(healthCheck),
			svc:  fixture.Web(healthCheck + "healthCheckNodePort: 30001"),
			want: []string{"spec.healthCheckNodePort"},
		},
		{
			name: "a name that only a newer server creates is excused",
			old:  fixture.Service("3scale", ""),
			svc:  fixture.Service("3scale", "type: NodePort"),
		},
		{
			name: "an unchanged fault bars no other edit",
			old:  fixture.Service("Web", ""),
			svc:  fixture.Service("Web", "type: NodePort"),
		},
		{
			name: "a strict server excuses an old range in the field, but no new one",
			old:  fixture.Web(balancer + "loadBalancerSourceRanges: [10.1.2.3/8]"),
			svc:  fixture.Web(balancer + "loadBalancerSourceRanges: [10.1.2.3/8, 192.0.2.1/24]"),
			opts: onVersion(37),
			want: []string{"spec.loadBalancerSourceRanges[1]"},
		},
		{
			name: "a strict server does not excuse an old range in an edited annotation",
			old:  fixture.Web(balancer + annotation + "10.1.2.3/8}"),
			svc:  fixture.Web(balancer + annotation + "'10.1.2.3/8,192.0.2.0/24'}"),
			opts: onVersion(37),
			want: []string{"metadata.annotations[service.beta.kubernetes.io/load-balancer-source-ranges]"},
		},
		{
			name: "a fault that is changed for another is not excused",
			old:  fixture.Web("externalIPs: [bad]"),
			svc:  fixture.Web("externalIPs: [worse]"),
			want: []string{"spec.externalIPs[0]"},
		},
		{
			name: "with no old Service the rules are those of a create",
			svc:  fixture.Service("3scale", primaryPin),
			opts: onVersion(34),
			want: []string{"metadata.name"},
		},
		{
			name: "no new Service is an error",
			old:  fixture.Web(""),
			want: []string{"spec"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			assert.Equal(t, c.want, fixture.Paths(servicegen.ValidateUpdate(c.old, c.svc, c.opts)))
		})
	}
}

func TestValidateUpdatePassesWhatARealServerDidInPlace(t *testing.T) {
	for _, change := range fixture.Transitions() {
		t.Run(change.Name, func(t *testing.T) {
			old, want := change.From, change.InPlace
			switch change.Name {
			case "cluster-ip-respell-ipv6-pin":
				// A merge keeps the stored spelling.
				want = true
			case "unpinned-health-check-port-taken-by-node-port":
				// Only the live Service shows which port the server chose.
				old = change.Live
			}
			errs := servicegen.ValidateUpdate(old, change.To, servicegen.ValidateOptions{})
			assert.Equal(t, want, len(errs) == 0, "%v", errs)
		})
	}
}

func TestValidateUpdatePassesExactlyWhatMergeDoesWithoutARecreate(t *testing.T) {
	roll := fixture.Dice(rand.New(rand.NewPCG(1, 1)).IntN)
	var recreates int
	for range fixture.Cases(3000) {
		old := fixture.RandomService(roll, "web")
		svc := fixture.RandomEdit(roll, fixture.RandomEdit(roll, old))
		body := fixture.Must(plan.Merge(old, nil, plan.MergeOptions{})).Service
		live := fixture.Must(servicetest.NewServer(servicetest.Options{}).Create(t.Context(), body))
		merged := fixture.Must(plan.Merge(svc, live, plan.MergeOptions{}))

		errs := servicegen.ValidateUpdate(old, svc, servicegen.ValidateOptions{})
		require.Equal(
			t,
			len(merged.Frozen) > 0,
			len(errs) > 0,
			"frozen: %v\nerrors: %v\nold: %v\nnew: %v",
			merged.Frozen,
			errs,
			old,
			svc,
		)
		if len(errs) > 0 {
			recreates++
		}
	}
	assert.Positive(t, recreates)
}
