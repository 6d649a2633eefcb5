package cloud

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

type edit = func(*corev1.Service)

// balancer returns a LoadBalancer with the address 192.0.2.1.
func balancer(edits ...edit) *corev1.Service {
	svc := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	for _, e := range edits {
		e(svc)
	}
	return svc
}

func with(key, value string) edit {
	return func(svc *corev1.Service) { metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value) }
}
func typed(t corev1.ServiceType) edit { return func(svc *corev1.Service) { svc.Spec.Type = t } }
func from(ranges ...string) edit {
	return func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = ranges }
}
func external(ips ...string) edit { return func(svc *corev1.Service) { svc.Spec.ExternalIPs = ips } }
func askingFor(ip string) edit    { return func(svc *corev1.Service) { svc.Spec.LoadBalancerIP = ip } }
func heldBy(name string) edit     { return func(svc *corev1.Service) { svc.Finalizers = []string{name} } }
func pending(svc *corev1.Service) { svc.Status = corev1.ServiceStatus{} }
func classed(svc *corev1.Service) { svc.Spec.LoadBalancerClass = ptr.To("service.k8s.aws/nlb") }
func dualStack(svc *corev1.Service) {
	svc.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
}

func TestEveryRowIsWhole(t *testing.T) {
	for i := range table {
		r := &table[i]
		if problems := validation.IsQualifiedName(r.key); len(problems) > 0 {
			t.Errorf("%s is no key: %v", r.key, problems)
		}
		if r.source == "" {
			t.Errorf("%s has no source", r.key)
		}
		if find(r.kind, r.key) != r {
			t.Errorf("%s has two rows", r.key)
		}
		if r.onEdit == "" && (r.readOnce || r.harmless != nil) {
			t.Errorf("%s does not say what an edit does", r.key)
		}
		if r.kind == annotation && !r.written && !IsCloudKey(r.key) {
			t.Errorf("IsCloudKey lacks the prefix of %s", r.key)
		}
	}
}

func TestEdits(t *testing.T) {
	const works, warns, recreates = "works", "warns", "recreates"
	const rbs, cleanup = "cloud.google.com/l4-rbs", "service.kubernetes.io/load-balancer-cleanup"
	for _, tc := range []struct {
		name       string
		live, next *corev1.Service
		want       string
	}{
		{"classic to network", balancer(), balancer(with(aws+"type", "nlb")), recreates},
		{"network to classic", balancer(with(aws+"type", "nlb")), balancer(), recreates},
		{"another spelling of one kind", balancer(with(aws+"type", "nlb-ip")), balancer(with(aws+"type", "external")), works},
		{"a kind that the class overrules", balancer(classed), balancer(classed, with(aws+"type", "nlb")), works},
		{"before the cloud has seen it", balancer(pending), balancer(with(aws+"type", "nlb")), works},
		{"while the cloud is making it", balancer(pending, heldBy(cleanup)), balancer(with(aws+"type", "nlb")), warns},
		{"while the cloud is deleting the last", balancer(pending, heldBy(cleanup), typed(corev1.ServiceTypeClusterIP)), balancer(with(aws+"type", "nlb")), warns},
		{"the kind that its finalizer shows", balancer(heldBy(awsControllerFinalizer)), balancer(with(aws+"type", "external")), works},
		{"with a change of type", balancer(with(aws+"type", "nlb")), balancer(typed(corev1.ServiceTypeClusterIP)), works},
		{"another name", balancer(with(aws+"name", "a")), balancer(with(aws+"name", "b")), recreates},
		{"a switch is written out as off", balancer(), balancer(with(aws+"disable-nlb-sg", "false")), works},
		{"public to internal", balancer(), balancer(with(aws+"internal", "true")), warns},
		{"public to internal on GKE", balancer(), balancer(with(gkeType, "Internal")), warns},
		{"GKE's older key for its newer", balancer(with(gkeOlderType, "internal")), balancer(with(gkeType, "Internal")), works},
		{"another scheme", balancer(), balancer(with(aws+"scheme", "internet-facing")), warns},
		{"a scheme is removed", balancer(with(aws+"scheme", "internal")), balancer(), works},
		{"a target pool is asked for a backend service", balancer(), balancer(with(rbs, "enabled")), recreates},
		{"a backend service is asked for what it is", balancer(heldBy(gkeNetLBv3)), balancer(with(rbs, "enabled")), works},
		{"another pinned address", balancer(), balancer(with("metallb.io/loadBalancerIPs", "192.0.2.2")), warns},
		{"the address that it has is pinned", balancer(), balancer(with("metallb.io/loadBalancerIPs", "192.0.2.1")), works},
		{"another pool", balancer(), balancer(with("metallb.io/address-pool", "b")), warns},
		{
			"the pool that it is in",
			balancer(with("metallb.io/ip-allocated-from-pool", "a")), balancer(with("metallb.io/address-pool", "a")), works,
		},
		{"a key that is not in the table", balancer(), balancer(with("example.com/note", "a")), works},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := works
			for _, e := range Edits(tc.live, tc.next) {
				got = warns
				if e.NeedsRecreate {
					got = recreates
				}
			}
			if got != tc.want {
				t.Errorf("the edit %s, want: %s", got, tc.want)
			}
		})
	}
}

func TestIsLessOpen(t *testing.T) {
	clusterIP, nodePort := typed(corev1.ServiceTypeClusterIP), typed(corev1.ServiceTypeNodePort)
	const ranges, tags = corev1.AnnotationLoadBalancerSourceRangesKey, azure + "allowed-service-tags"
	const denyAll = azure + "deny-all-except-load-balancer-source-ranges"
	for _, tc := range []struct {
		name      string
		old, next *corev1.Service
		want      bool
	}{
		{"the same", balancer(), balancer(), false},
		{"LoadBalancer to NodePort", balancer(), balancer(nodePort), true},
		{"NodePort to ClusterIP", balancer(nodePort), balancer(clusterIP), true},
		{"NodePort to a closed LoadBalancer", balancer(nodePort), balancer(from("10.0.0.0/8")), false},
		{"ClusterIP to ExternalName", balancer(clusterIP), balancer(typed(corev1.ServiceTypeExternalName)), false},
		{"an external IP goes", balancer(clusterIP, external("192.0.2.7")), balancer(), true},
		{"an external IP comes", balancer(clusterIP), balancer(clusterIP, external("192.0.2.7")), false},
		{"ranges come", balancer(), balancer(from("10.0.0.0/8")), true},
		{"ranges go", balancer(from("10.0.0.0/8")), balancer(), false},
		{"a range narrows", balancer(from("10.0.0.0/8")), balancer(from("10.0.0.0/9")), true},
		{"a range is split", balancer(from("10.0.0.0/8")), balancer(from("10.128.0.0/9", "10.0.0.0/9")), false},
		{"a range moves to the annotation", balancer(from("10.0.0.0/8")), balancer(with(ranges, " 10.0.0.0/8")), false},
		{"the field overrules the annotation", balancer(), balancer(from("10.0.0.0/8"), with(ranges, "0.0.0.0/0")), true},
		{"a range of everyone", balancer(), balancer(from("0.0.0.0/0")), false},
		{"a range of one family out of two", balancer(dualStack), balancer(from("0.0.0.0/0")), true},
		{"it turns internal", balancer(), balancer(with(azure+"load-balancer-internal", "true")), true},
		{"internal is written out as off", balancer(), balancer(with(aws+"internal", "false")), false},
		{
			"internal by the newer key",
			balancer(with("cloud.google.com/load-balancer-type", "Internal")),
			balancer(with("networking.gke.io/load-balancer-type", "Internal")), false,
		},
		{"the scheme falls back to internal", balancer(with(aws+"scheme", "internet-facing")), balancer(), true},
		{"a tag goes", balancer(with(tags, "a,b")), balancer(with(tags, "a")), true},
		{"a tag comes", balancer(with(tags, "a")), balancer(with(tags, "a,b")), false},
		{"neighbours are denied", balancer(from("10.0.0.0/8")), balancer(from("10.0.0.0/8"), with(denyAll, "True")), true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := IsLessOpen(tc.next, tc.old); got != tc.want {
				t.Errorf("IsLessOpen = %v, want %v", got, tc.want)
			}
		})
	}
}

func TestAsksForAddressOf(t *testing.T) {
	const ips, eips = "metallb.io/loadBalancerIPs", aws + "eip-allocations"
	for _, tc := range []struct {
		name      string
		old, next *corev1.Service
		want      bool
	}{
		{"no pin", balancer(), balancer(), false},
		{"the field asks for what old has", balancer(), balancer(askingFor("192.0.2.1")), true},
		{"the field asks for another", balancer(), balancer(askingFor("192.0.2.2")), false},
		{"an annotation asks for what old has", balancer(), balancer(with(ips, "2001:db8::1, 192.0.2.1")), true},
		{"old only pins it", balancer(pending, askingFor("2001:DB8::1")), balancer(with(ips, "2001:db8::1")), true},
		{"one name", balancer(with(eips, "a,b")), balancer(with(eips, "b,c")), true},
		{"other names", balancer(with(eips, "a")), balancer(with(eips, "b")), false},
		{"next is no LoadBalancer", balancer(), balancer(typed(corev1.ServiceTypeNodePort), askingFor("192.0.2.1")), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := AsksForAddressOf(tc.next, tc.old); got != tc.want {
				t.Errorf("AsksForAddressOf = %v, want %v", got, tc.want)
			}
		})
	}
}

func TestQuestionsAboutOneKey(t *testing.T) {
	for _, tc := range []struct {
		name      string
		got, want bool
	}{
		{"any value but false makes AWS internal", Closes(aws+"internal", "0.0.0.0/0"), true},
		{"false does not", Closes(aws+"internal", "false"), false},
		{"an internal scheme closes", Closes(aws+"scheme", "internal"), true},
		{"a public scheme does not", Closes(aws+"scheme", "internet-facing"), false},
		{"ranges close", Closes(corev1.AnnotationLoadBalancerSourceRangesKey, "10.0.0.0/8"), true},
		{"no ranges do not", Closes(corev1.AnnotationLoadBalancerSourceRangesKey, " "), false},
		{"an unknown key does not", Closes("example.com/internal", "true"), false},
		{"nlb guides the cleanup", GuidesCleanup(aws+"type", "nlb"), true},
		{"any resource group does", GuidesCleanup(azure+"load-balancer-resource-group", "shop"), true},
		{"external would prevent it", GuidesCleanup(aws+"type", "external"), false},
		{"an unknown key guides nothing", GuidesCleanup("example.com/a", ""), false},
		{"a cloud's finalizer", HasFinalizer(balancer(heldBy("service.k8s.aws/resources"))), true},
		{"another finalizer", HasFinalizer(balancer(heldBy("example.com/backup"))), false},
		{"a status is written", IsWrittenByController("cloud.google.com/neg-status"), true},
		{"a request is not", IsWrittenByController("cloud.google.com/neg"), false},
		{"an unlisted key of a cloud", IsCloudKey("service.beta.kubernetes.io/oci-load-balancer-internal"), true},
		{"a cloud's subdomain", IsCloudKey("loadbalancer.openstack.org/floating-subnet"), true},
		{"a domain that only ends alike", IsCloudKey("notgke.io/a"), false},
		{"a domain as a bare name", IsCloudKey("gke.io"), false},
		{"a key for Kubernetes itself", IsCloudKey(corev1.AnnotationTopologyMode), false},
		{"a proxy's label is obeyed", IsObeyedLabel("service.kubernetes.io/service-proxy-name", ""), true},
		{"one name is obeyed", IsObeyedLabel("app.kubernetes.io/name", "aws-load-balancer-controller"), true},
		{"other names are not", IsObeyedLabel("app.kubernetes.io/name", "shop"), false},
		{"a gateway's label reaches others", ReachesOtherTenants("topology.istio.io/network"), true},
		{"a proxy's label does not", ReachesOtherTenants("service.kubernetes.io/service-proxy-name"), false},
		{"another loadBalancerIP", AsksForAnotherAddress(balancer(), balancer(askingFor("192.0.2.2"))), true},
		{"its own loadBalancerIP", AsksForAnotherAddress(balancer(), balancer(askingFor("192.0.2.1"))), false},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %v", tc.name, tc.got)
		}
	}
}
