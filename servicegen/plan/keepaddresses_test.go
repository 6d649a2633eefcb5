package plan_test

import (
	"net/netip"
	"testing"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestMergeOfAddresses(t *testing.T) {
	ipv4Only := servicetest.Options{ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}}

	runMergeStories(t, []mergeStory{
		{
			name: "the cluster IP is carried, and another needs a recreate",
			passes: []mergePass{
				{desired: "clusterIP: 10.96.0.7", want: plan.Create},
				{
					desired: "ports: [{port: 80, targetPort: 8080}]",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: 10.96.0.7, ports: [{port: 80, targetPort: 8080}]"),
				},
				{
					desired: "clusterIP: 10.96.0.8, ports: [{port: 80, targetPort: 8080}]",
					want:    plan.Blocked,
					says:    "spec.clusterIP needs a recreate",
				},
			},
		},
		{
			name: "a switch to or from headless needs a recreate",
			passes: []mergePass{
				{desired: "", want: plan.Create},
				{desired: "clusterIP: None", want: plan.Blocked, stored: fixture.Web("")},
				{recreate: plan.RecreateIfLossless, desired: "clusterIP: None", want: plan.Recreate},
				{desired: "", want: plan.Blocked, stored: fixture.Web("clusterIP: None")},
				{recreate: plan.RecreateIfLossless, desired: "", want: plan.Recreate, stored: fixture.Web("")},
			},
		},
		{
			name: "ExternalName and back leaves nothing over",
			passes: []mergePass{
				{desired: "", want: plan.Create},
				{
					desired: "type: ExternalName, externalName: db.example.com",
					want:    plan.Update,
					says:    "- spec.clusterIP",
				},
				{desired: "", want: plan.Update, stored: fixture.Web("")},
			},
		},
		{
			name:   "a headless Service gains a selector on a single-stack cluster",
			server: ipv4Only,
			passes: []mergePass{
				{desired: "clusterIP: None, selector: null", want: plan.Create},
				{
					desired: "clusterIP: None",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: None, ipFamilies: [IPv4]"),
				},
			},
		},
		{
			name:   "a headless Service gains a selector and prefers two families on a single-stack cluster",
			server: ipv4Only,
			passes: []mergePass{
				{desired: "clusterIP: None, selector: null", want: plan.Create},
				{
					desired: "clusterIP: None, ipFamilyPolicy: PreferDualStack",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: None, ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]"),
				},
			},
		},
		{
			name:   "a headless Service gains a selector while its family policy is out of scope",
			server: ipv4Only,
			opts:   plan.MergeOptions{Scope: plan.Only(plan.FieldSelector)},
			passes: []mergePass{
				{desired: "clusterIP: None, selector: null", want: plan.Create},
				{
					desired: "clusterIP: None",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: None, ipFamilies: [IPv4]"),
				},
			},
		},
		{
			name:   "a headless Service that gains a selector loses a family that its cluster lacks",
			server: ipv4Only,
			passes: []mergePass{
				{
					desired: "clusterIP: None, selector: null, ipFamilyPolicy: SingleStack, ipFamilies: [IPv6]",
					want:    plan.Create,
				},
				{
					desired: "clusterIP: None",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: None, ipFamilies: [IPv4]"),
				},
			},
		},
		{
			name:   "a headless Service is recreated with an address and only the families of its cluster",
			server: ipv4Only,
			passes: []mergePass{
				{desired: "clusterIP: None, selector: null, ipFamilyPolicy: PreferDualStack", want: plan.Create},
				{
					recreate: plan.RecreateIfLossless,
					desired:  "ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]",
					want:     plan.Recreate,
					stored:   fixture.Web("ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]"),
				},
			},
		},
		{
			name: "a headless Service that gains a selector keeps the two families that it requires",
			passes: []mergePass{
				{desired: "clusterIP: None, selector: null, ipFamilies: [IPv6, IPv4]", want: plan.Create},
				{
					desired: "clusterIP: None, ipFamilyPolicy: RequireDualStack",
					want:    plan.Update,
					stored:  fixture.Web("clusterIP: None, ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]"),
				},
			},
		},
	})
}
