package translate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/translate"
)

const (
	cloudPrefix    = "service.beta.kubernetes.io/"
	wouldOpen      = "could be open to more clients"
	harmless       = cloudPrefix + "aws-load-balancer-proxy-protocol: '*'"
	internetFacing = cloudPrefix + "aws-load-balancer-scheme: internet-facing"
	tenOnly        = "loadBalancerSourceRanges: [10.0.0.0/8]"
)

func TestARunningLoadBalancerIsClosedForAnyCloud(t *testing.T) {
	for _, c := range []struct {
		name, annotation string
		closes           bool
	}{
		{"a name that says internal", cloudPrefix + "openstack-internal-load-balancer: 'true'", true},
		{"a name that ends in private", cloudPrefix + "scw-loadbalancer-private: 'true'", true},
		{"a value that says internal", cloudPrefix + "do-loadbalancer-network: INTERNAL", true},
		{"a value that says intranet", cloudPrefix + "alibaba-cloud-loadbalancer-address-type: intranet", true},
		{"a provider's own source ranges", "lb.example.com/source-ranges: 10.0.0.0/8", true},
		{"a provider that only its prefix shows", "loadbalancer.example.com/network: private", true},
		{"a name that turns the public network off", "load-balancer.hetzner.cloud/disable-public-network: 'true'", true},
		{"rules that allow a range", cloudPrefix + "do-loadbalancer-allow-rules: 'cidr:10.0.0.0/8'", true},
		{"a list of ranges in JSON", cloudPrefix + `linode-loadbalancer-firewall-acl: '{"allowList":{"ipv4":["10.0.0.0/8"]}}'`, true},
		{"internal is turned off", cloudPrefix + "openstack-internal-load-balancer: 'false'", false},
		{"a known cloud's internal is turned off", cloudPrefix + "aws-load-balancer-internal: 'false'", false},
		{"a setting for the backends", "load-balancer.hetzner.cloud/use-private-ip: 'true'", false},
		{"ranges for everyone", "lb.example.com/source-ranges: 0.0.0.0/0", false},
		{"a setting for the protocol", harmless, false},
	} {
		outcome := []act{rests(stops(wouldOpen, invalidSource)), has(target, lb)}
		if c.closes {
			outcome = []act{
				stops(wouldOpen, updateTarget, invalidSource),
				has(target, ""),
				rests(stops(wouldOpen, invalidSource)),
			}
		}
		acts := append([]act{synced(lb), annotate(source, c.annotation)}, outcome...)
		tell(t, []story{{c.name, options{Untrusted: allowing(nil)}, acts}})
	}
}

func TestATargetIsAsClosedAsItsSource(t *testing.T) {
	const gkeInternal = lb + ", annotations: {networking.gke.io/load-balancer-type: Internal}"
	const openStack = cloudPrefix + "openstack-internal-load-balancer"
	strict := options{Untrusted: allowing(nil)}
	clouds := options{Untrusted: allowing(func(u *translate.Untrusted) { u.Annotations = []string{cloudPrefix + "*"} })}
	tell(t, []story{
		{"a source that is made again with a class does not keep the old load balancer", strict, []act{
			synced(lb), remove(source), put(source, lb+", loadBalancerClass: example.com/private"),
			stops(wouldOpen, updateTarget, invalidSource), has(target, ""),
		}},
		{"the host's value gives way to any cloud's that closes", clouds, []act{
			synced(lb), annotate(target, openStack+": 'false'"), settlesSomehow, annotate(source, openStack+": 'true'"),
			settles(steps{updateTarget}), bothHave(lb + ", annotations: {" + openStack + ": 'true'}"),
		}},
		{
			"the host's ranges do not hide those in the tenant's annotation",
			strict,
			[]act{
				synced(lb),
				spec(target, "loadBalancerSourceRanges: [0.0.0.0/0]"),
				settlesSomehow,
				annotate(source, cloudPrefix+"load-balancer-source-ranges: 10.0.0.0/8"),
				settles(
					steps{updateTarget},
				),
				bothHave(lb + ", annotations: {" + cloudPrefix + "load-balancer-source-ranges: 10.0.0.0/8}"),
			},
		},
		{"a private one outlasts another setting that says internal", options{}, []act{
			synced(gkeInternal), usePreset(strict.Untrusted), settlesSomehow,
			annotate(source, "networking.gke.io/internal-load-balancer-allow-global-access: 'true'"),
			rests(stops(wouldOpen, invalidSource)), has(target, gkeInternal),
		}},
		{"a port that a refused source closes goes, and one that it opens waits", strict, []act{
			synced(lb + ", ports: [{name: a, port: 80}, {name: b, port: 9000}]"),
			annotate(source, harmless), rests(stops(wouldOpen, invalidSource)),
			spec(source, "ports: [{name: a, port: 80}, {name: c, port: 22}]"), stops(wouldOpen, updateTarget, invalidSource),
			has(target, lb+", ports: [{name: a, port: 80}]"), rests(stops(wouldOpen, invalidSource)),
		}},
		{"a refused source that closes every port loses its load balancer", strict, []act{
			synced(lb), annotate(source, harmless), rests(stops(wouldOpen, invalidSource)),
			spec(source, "ports: [{port: 22}]"), stops(wouldOpen, updateTarget, invalidSource),
			has(target, ""), rests(stops(wouldOpen, invalidSource)),
		}},
		{"ranges that are narrowed after an upgrade cross, though the source is refused", strict, []act{
			synced(lb), asOfTheLastRelease, annotate(source, harmless), rests(stops(wouldOpen, invalidSource)),
			spec(source, tenOnly), stops(wouldOpen, updateTarget, invalidSource), has(target, lb+", "+tenOnly),
			rests(stops(wouldOpen, invalidSource)),
		}},
	})
}

func TestTheHostMayMakeALoadBalancerPublicWhereTheSourceIsSilent(t *testing.T) {
	strict := options{Untrusted: allowing(nil)}
	makePublic := hostMutates(func(svc *corev1.Service) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, cloudPrefix+"aws-load-balancer-scheme", "internet-facing")
	})
	const public = lb + ", annotations: {" + internetFacing + "}"
	tell(t, []story{
		{"by a webhook", strict, []act{makePublic, put(source, lb), settlesSomehow, has(target, public)}},
		{"and it outlasts a refusal of the source", strict, []act{
			synced(lb), annotate(target, internetFacing), settlesSomehow,
			annotate(source, harmless), rests(stops(wouldOpen, invalidSource)), has(target, public),
		}},
	})
}

func TestAMirrorInAnotherClusterNamesNoServiceThere(t *testing.T) {
	for name, isRefused := range map[string]bool{
		"db": true, "db.shop": true, "db.other": true, "db.other.svc": true,
		"example.com": false, "db.other.": false, "www.example.de": false,
	} {
		t.Run(name, func(t *testing.T) {
			source := fixture.Web("type: ExternalName, externalName: " + name)
			_, err := translate.Mirror(source, fixture.Key("edge/web"), translate.MirrorOptions{Cluster: "east"})
			assert.Equal(t, isRefused, err != nil, "%v", err)
		})
	}
}
