package servicegen_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

const hostNameKey = "external-dns.alpha.kubernetes.io/hostname"

var usualNodePorts = utilnet.PortRange{Base: 30000, Size: 2768}

// database has the Services db, db-0 and db-1.
func database() servicegen.Set {
	return servicegen.Set{
		Owner:     &metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "db"},
		PodLabels: map[string]string{"app": "db"},
		Ports:     []corev1.ContainerPort{{Name: "sql", ContainerPort: 5432}},
		Replicas:  2,
		Services: []servicegen.Template{
			{Override: &servicegen.Override{}, Path: field.NewPath("spec", "service")},
			{PerPod: true, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}, Path: field.NewPath("spec", "pods")},
		},
	}
}

func pinFrom(first int32) func(int32, *corev1.Service) {
	return func(ordinal int32, svc *corev1.Service) { svc.Spec.Ports[0].NodePort = first + ordinal }
}

func nodePortOverride(nodePort int32) corev1.ServiceSpec {
	return corev1.ServiceSpec{
		Type:  corev1.ServiceTypeNodePort,
		Ports: []corev1.ServicePort{{Port: 5432, NodePort: nodePort}},
	}
}

func TestSetNeedsNoWorkload(t *testing.T) {
	set := database()
	set.Services[1].EachPod = pinFrom(30100)
	members, err := set.Members()
	require.NoError(t, err)
	require.Len(t, members, 3)

	second := members[2].Service
	assert.Equal(t, metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "db-1"}, second.ObjectMeta)
	assert.Equal(t, map[string]string{"app": "db", "statefulset.kubernetes.io/pod-name": "db-1"}, second.Spec.Selector)
	assert.Equal(t, int32(30101), second.Spec.Ports[0].NodePort)
	assert.Equal(t, intstr.FromInt32(5432), second.Spec.Ports[0].TargetPort, "the pods need not declare the name")
}

func TestEachPodCanAssignToTheMaps(t *testing.T) {
	set := database()
	set.Services[1].EachPod = func(_ int32, svc *corev1.Service) {
		svc.Labels["name"] = svc.Name
		svc.Annotations[hostNameKey] = svc.Name + ".example.com"
	}
	second := fixture.Must(set.Members())[2].Service
	assert.Equal(t, map[string]string{"name": "db-1"}, second.Labels)
	assert.Equal(t, map[string]string{hostNameKey: "db-1.example.com"}, second.Annotations)
}

// Each row starts from a set whose Services exist, edits it, and adds the Service db-new.
func TestSetFaultStopsOnlyItsServices(t *testing.T) {
	created := []string{"create shop/db-new"}
	for _, c := range []struct {
		name string
		edit func(*servicegen.Set)
		// paths are those of the faults, for both a pass and a webhook.
		paths, writes []string
	}{
		{
			name:  "a typo in an override",
			edit:  func(s *servicegen.Set) { s.Services[0].Override.Spec.Type = "Nodeport" },
			paths: []string{"spec.service.spec.type"}, writes: created,
		},
		{
			name: "a field that the resource names otherwise",
			edit: func(s *servicegen.Set) {
				s.Services[0].Override.Annotations = map[string]string{"metallb.io/loadBalancerIPs": "192.0.2.1"}
				s.Services[0].Fields = map[plan.Field]string{plan.FieldAnnotations: "notes"}
			},
			paths: []string{"spec.service.notes[metallb.io/loadBalancerIPs]"}, writes: created,
		},
		{
			name: "a field that the resource lacks",
			edit: func(s *servicegen.Set) {
				s.Services[1].Spec.Type = "Nodeport"
				s.Services[1].Fields = map[plan.Field]string{}
			},
			paths: []string{"spec.pods"}, writes: created,
		},
		{
			name:  "one outside host name for several pods",
			edit:  func(s *servicegen.Set) { s.Services[1].Annotations = map[string]string{hostNameKey: "db.example.com"} },
			paths: []string{"spec.pods.metadata.annotations[" + hostNameKey + "]"}, writes: created,
		},
		{
			name:  "EachPod renames a Service",
			edit:  func(s *servicegen.Set) { s.Services[1].EachPod = func(_ int32, svc *corev1.Service) { svc.Name = "x" } },
			paths: []string{"spec.pods.EachPod"}, writes: created,
		},
		{
			name:  "EachPod without PerPod",
			edit:  func(s *servicegen.Set) { s.Services[0].EachPod = pinFrom(30100) },
			paths: []string{"spec.service.EachPod"}, writes: created,
		},
		{
			name:  "addresses without a network",
			edit:  func(s *servicegen.Set) { s.Services[0].Addresses = []string{"192.0.2.1"} },
			paths: []string{"spec.service.AllowAddress"}, writes: created,
		},
		{
			name:  "a misspelt name stops all, or the Service would be pruned",
			edit:  func(s *servicegen.Set) { s.Services[0].Name = "DB" },
			paths: []string{"spec.service.metadata.name"},
		},
		{
			name:  "one name twice stops all",
			edit:  func(s *servicegen.Set) { s.Services[0].Name = "db-0" },
			paths: []string{"spec.pods.metadata.name"},
		},
		{name: "negative replicas stop all", edit: func(s *servicegen.Set) { s.Replicas = -1 }, paths: []string{"Replicas"}},
		{name: "no owner stops all", edit: func(s *servicegen.Set) { s.Owner = nil }, paths: []string{"Owner"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			opts := plan.Options{Owner: fixture.Owner("db"), Prune: true}
			old, set := database(), database()
			fixture.Must(apply.Reconcile(t.Context(), server, nil, opts, fixture.Must(old.Members())...))
			server.Reset()

			c.edit(&set)
			set.Services = append(set.Services, servicegen.Template{Suffix: "-new"})
			members, err := set.Members()
			if err == nil {
				_, err = apply.Reconcile(t.Context(), server, nil, opts, members...)
			}
			assert.Equal(t, c.paths, fixture.InvalidPaths(err))
			assert.Equal(t, fmt.Sprint(c.writes), fmt.Sprint(server.Writes()))

			_, err = set.Validate(&old, usualNodePorts)
			assert.Equal(t, c.paths, fixture.InvalidPaths(err))
			_, err = set.Validate(&set, usualNodePorts)
			assert.NoError(t, err, "an unchanged fault bars no edit")
		})
	}
}

func TestSetValidate(t *testing.T) {
	for _, c := range []struct {
		name    string
		edit    func(*servicegen.Set)
		paths   []string
		warning string
	}{
		{name: "more pods", edit: func(s *servicegen.Set) { s.Replicas = 3 }},
		{
			name:  "a node port outside the range",
			edit:  func(s *servicegen.Set) { s.Services[0].Override.Spec = nodePortOverride(9092) },
			paths: []string{"spec.service.spec.ports[0].nodePort"},
		},
		{
			name: "a node port that two Services pin",
			edit: func(s *servicegen.Set) {
				s.Services[0].Override.Spec = nodePortOverride(30101)
				s.Services[1].EachPod = pinFrom(30100)
				s.Services[1].Fields = map[plan.Field]string{plan.FieldNodePorts: "firstNodePort"}
			},
			paths: []string{"spec.pods.firstNodePort"},
		},
		{
			name:  "a change that needs a recreate",
			edit:  func(s *servicegen.Set) { s.Services[0].Override.Spec.ClusterIP = corev1.ClusterIPNone },
			paths: []string{"spec.service.spec.clusterIP"},
		},
		{
			name: "an address outside the network",
			edit: func(s *servicegen.Set) {
				s.Services[0].AllowAddress = netip.MustParsePrefix("192.0.2.0/24").Contains
				s.Services[0].Addresses = []string{"192.0.2.1", "198.51.100.1"}
			},
			paths: []string{"spec.service.addresses[1]"},
		},
		{
			name: "the pods' Services give one warning, at the resource's field",
			edit: func(s *servicegen.Set) {
				s.Services[1].Spec.ExternalName = "db.example.com"
				s.Services[1].Fields = map[plan.Field]string{plan.FieldExternalName: "host"}
			},
			warning: "spec.pods.host: ",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			old, set := database(), database()
			c.edit(&set)
			warnings, err := set.Validate(&old, usualNodePorts)
			assert.Equal(t, c.paths, fixture.InvalidPaths(err))
			if c.warning == "" {
				assert.Empty(t, warnings)
			} else if assert.Len(t, warnings, 1) {
				assert.Contains(t, warnings[0], c.warning)
			}
		})
	}
}

// The webhook and the controller must agree on each row.
func TestSetValidateAdmitsARecreateThatThePlanAllows(t *testing.T) {
	headless := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}
	balancer := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}
	withClass := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: ptr.To("example.com/other")}
	for _, c := range []struct {
		name      string
		policy    plan.RecreatePolicy
		from, to  corev1.ServiceSpec
		isAllowed bool
	}{
		{name: "no policy", to: headless},
		{name: "a lossless one", policy: plan.RecreateIfLossless, to: headless, isAllowed: true},
		{name: "a load balancer is a loss", policy: plan.RecreateIfLossless, from: balancer, to: withClass},
		{name: "losses are accepted", policy: plan.RecreateAlways, from: balancer, to: withClass, isAllowed: true},
		{name: "a misspelt policy", policy: "always", to: headless},
	} {
		t.Run(c.name, func(t *testing.T) {
			old, set := database(), database()
			old.Services[0].Override.Spec = c.from
			set.Services[0].Override.Spec = c.to
			set.Recreate = c.policy
			warnings, err := set.Validate(&old, usualNodePorts)
			assert.Equal(t, c.isAllowed, err == nil, err)
			assert.Equal(t, c.isAllowed, strings.Contains(strings.Join(warnings, "; "), "created again"))

			server, opts := servicetest.NewServer(servicetest.Options{}), plan.Options{Owner: fixture.Owner("db")}
			fixture.Must(apply.Reconcile(t.Context(), server, nil, opts, fixture.Must(old.Members())...))
			if c.from.Type == corev1.ServiceTypeLoadBalancer {
				live := server.Service(fixture.Key("db"))
				provisioned := live.DeepCopy()
				provisioned.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
				fixture.Must(server.UpdateStatus(t.Context(), live, provisioned))
			}
			_, err = apply.Reconcile(t.Context(), server, nil, opts, fixture.Must(set.Members())...)
			assert.Equal(t, c.isAllowed, err == nil, err)
		})
	}
}

func TestSetPastALimitBuildsNothing(t *testing.T) {
	for name, edit := range map[string]func(*servicegen.Set){
		"too many pods": func(s *servicegen.Set) { s.Replicas = 1 << 30 },
		"an override that is copied for each pod": func(s *servicegen.Set) {
			s.Replicas = 5000
			s.Services[1].Override = &servicegen.Override{Labels: manyKeys(1000)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := database()
			set.Services[1].EachPod = func(int32, *corev1.Service) { t.Fatal("a Service was built") }
			edit(&set)
			_, err := set.Members()
			assert.ErrorAs(t, err, new(*servicegen.InvalidError))
		})
	}
}

func TestSetIsPure(t *testing.T) {
	input := func() servicegen.Set {
		set := database()
		set.Services[0].Override = &servicegen.Override{Labels: map[string]string{"a": "b"}, Spec: nodePortOverride(30100)}
		return set
	}
	assert.NoError(t, fixture.Impurity(input, func(s servicegen.Set) []apply.Member { return fixture.Must(s.Members()) }))
	assert.NoError(
		t,
		fixture.Impurity(input, func(s servicegen.Set) []string { return fixture.Must(s.Validate(&s, usualNodePorts)) }),
	)
}

func TestGenerateRefusesAddresses(t *testing.T) {
	template := servicegen.Template{NoSelector: true, Spec: nodePortOverride(0), AllowAddress: netip.Addr.IsValid}
	_, err := servicegen.Generate(
		servicegen.Workload{Name: "db"},
		servicegen.Options{Services: []servicegen.Template{template}},
	)
	assert.Equal(t, []string{"Services[0].AllowAddress"}, fixture.InvalidPaths(err))
}

func TestAdvertise(t *testing.T) {
	for _, c := range []struct {
		name string
		svc  *corev1.Service
		host string
		port int32
	}{
		{"no Service", nil, "", 0},
		{"no such port", fixture.Web("ports: [{name: dns, port: 53}]"), "", 0},
		{"a cluster IP", fixture.Web(""), "web.shop.svc", 80},
		{"headless leads straight to the pods", fixture.Web("clusterIP: None, ports: [{name: http, port: 80, targetPort: 8080}]"), "web.shop.svc", 8080},
		{"a node port", fixture.Web("type: NodePort, ports: [{name: http, port: 80, nodePort: 30080}]"), "", 30080},
		{"a load balancer without an address", fixture.Web("type: LoadBalancer"), "", 0},
		{"a load balancer's address", fixture.Web("type: LoadBalancer, ingress: [{ip: 192.0.2.1}]"), "192.0.2.1", 80},
		{"its name comes first", fixture.Web("type: LoadBalancer, ingress: [{ip: 192.0.2.1}, {hostname: lb.example.com}]"), "lb.example.com", 80},
		{"an external name", fixture.Web("type: ExternalName, externalName: db.example.com"), "db.example.com", 80},
	} {
		t.Run(c.name, func(t *testing.T) {
			host, port, isSettled := servicegen.Advertise(c.svc, "http")
			assert.Equal(t, c.host, host)
			assert.Equal(t, c.port, port)
			assert.Equal(t, c.port != 0, isSettled)
		})
	}
}

func TestASetKeepsItsOwnersNameUnderAWorkload(t *testing.T) {
	labels := map[string]string{"app": "cache"}
	set := servicegen.Set{
		Owner: &metav1.ObjectMeta{Namespace: "shop", Name: "cache"},
		Workload: &servicegen.Workload{
			Namespace: "shop", Name: "cache-node", Selector: &metav1.LabelSelector{MatchLabels: labels}, PodLabels: labels,
			Containers:  []servicegen.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 6379}}}},
			StatefulSet: &servicegen.StatefulSet{Replicas: 1},
		},
		Services: []servicegen.Template{{}, {PerPod: true}},
	}

	members := fixture.Must(set.Members())

	require.Len(t, members, 2)
	assert.Equal(t, "cache", members[0].Service.Name)
	assert.Equal(t, "cache-0", members[1].Service.Name)
	assert.Equal(t, "cache-node-0", members[1].Service.Spec.Selector[appsv1.StatefulSetPodNameLabel])
}
