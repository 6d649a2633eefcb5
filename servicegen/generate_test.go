package servicegen_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/servicetest"
)

type (
	templates = []servicegen.Template
	ports     = []servicegen.Ports
	keys      = map[string]string
)

const tcp, udp = corev1.ProtocolTCP, corev1.ProtocolUDP

func spec(fields string) corev1.ServiceSpec {
	return fixture.YAML[corev1.ServiceSpec]("{" + fields + "}")
}

// workload reads shop/web, a standard Deployment unless fields replace parts of
// its spec or pod spec. With a serviceName or replicas it is a StatefulSet.
func workload(fields string) servicegen.Workload {
	obj := object("apps/v1", "Deployment", "", standard)
	workloadSpec := obj.Object["spec"].(map[string]any)
	for name, value := range fixture.YAML[map[string]any]("{" + fields + "}") {
		switch name {
		case "containers", "initContainers":
			workloadSpec["template"].(map[string]any)["spec"].(map[string]any)[name] = value
		case "serviceName", "replicas":
			obj.SetKind("StatefulSet")
			fallthrough
		default:
			workloadSpec[name] = value
		}
	}
	return fixture.Must(servicegen.FromObject(obj))
}

// generated is fixture.Services, but with the default port as a plan creates it, targeted by its name.
func generated(entries ...string) []*corev1.Service {
	services := fixture.Services(entries...)
	for i, svc := range services {
		if !strings.Contains(entries[i], "ports:") {
			svc.Spec.Ports[0].TargetPort = intstr.FromString("http")
		}
	}
	return services
}

// asCreated returns the Service with the targets that a plan gives a new one.
func asCreated(svc *corev1.Service) *corev1.Service {
	return podtemplate.WithTargetNames(svc, nil, podtemplate.Writer{})
}

func requireServices(t *testing.T, want, got []*corev1.Service) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		created := asCreated(got[i])
		require.Empty(
			t,
			cmp.Diff(apiserver.Defaulted(want[i]), apiserver.Defaulted(created), servicetest.IgnoreBookkeeping()),
		)
	}
}

func TestGenerate(t *testing.T) {
	const twoContainers = "containers: [{name: app, ports: [{name: http, containerPort: 80}]}, {name: agent, ports: [{name: metrics, containerPort: 9090}]}]"
	for _, c := range []struct {
		name, workload string
		templates      templates
		want           []string
	}{
		{name: "no ports give an empty set", workload: "containers: [{name: app}]"},
		{name: "an empty list gives an empty set", templates: templates{}},
		{
			name:     "a StatefulSet gets its headless Service",
			workload: "serviceName: peers",
			want:     []string{"peers: clusterIP: None"},
		},
		{
			name:     "a StatefulSet without ports gets its headless Service",
			workload: "serviceName: peers, containers: []",
			want:     []string{"peers: clusterIP: None, ports: null"},
		},
		{name: "a StatefulSet that names none gets the usual Service", workload: "replicas: 1", want: []string{"web"}},
		{
			name:     "a sidecar serves traffic, and another init container does not",
			workload: "initContainers: [{name: setup, ports: [{containerPort: 1}]}, {name: proxy, restartPolicy: Always, ports: [{containerPort: 2}]}]",
			want:     []string{"web: ports: [{name: http, port: 80, targetPort: http}, {name: port-2, port: 2}]"},
		},
		{
			name:     "duplicates are merged, and keep a name",
			workload: "containers: [{ports: [{containerPort: 80}]}, {ports: [{name: http, containerPort: 80, protocol: TCP}]}]",
			want:     []string{"web"},
		},
		{
			name:     "TCP and UDP on one number are both kept",
			workload: "containers: [{ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}]",
			want:     []string{"web: ports: [{name: port-53, port: 53}, {name: port-53-udp, port: 53, protocol: UDP}]"},
		},
		{
			name:     "a lone port has the name that it keeps among others",
			workload: "containers: [{ports: [{containerPort: 53}]}]",
			want:     []string{"web: ports: [{name: port-53, port: 53}]"},
		},
		{
			name:     "the later of two clashing names is replaced",
			workload: "containers: [{ports: [{name: http, containerPort: 80}]}, {ports: [{name: http, containerPort: 81}]}]",
			want:     []string{"web: ports: [{name: http, port: 80, targetPort: http}, {name: port-81, port: 81}]"},
		},
		{
			name:     "a port cannot take another's generated name",
			workload: "containers: [{ports: [{name: port-2, containerPort: 1}, {containerPort: 2}]}]",
			want:     []string{"web: ports: [{name: port-1, port: 1, targetPort: port-2}, {name: port-2, port: 2}]"},
		},
		{
			name:     "an expression with one value is an equality",
			workload: "selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}",
			want:     []string{"web"},
		},
		{
			name:     "an expression that the labels imply is dropped",
			workload: "selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: NotIn, values: [db]}, {key: app, operator: Exists}]}",
			want:     []string{"web"},
		},
		{
			name: "every type, in the caller's order",
			templates: templates{
				{Suffix: "-lb", Spec: spec("type: LoadBalancer, externalTrafficPolicy: Local")},
				{Name: "node", Spec: spec("type: NodePort"), Labels: keys{"a": "b"}, Annotations: keys{"c": "d"}},
				{Name: "peers", Spec: spec("clusterIP: None"), Ports: ports{{}}},
				{Name: "alias", Namespace: "edge", Spec: spec("type: ExternalName, externalName: db.example.com")},
				{Name: "manual", NoSelector: true},
			},
			want: []string{
				"web-lb: type: LoadBalancer, externalTrafficPolicy: Local", "node: type: NodePort, labels: {a: b}, annotations: {c: d}", "peers: clusterIP: None, ports: null",
				"edge/alias: type: ExternalName, externalName: db.example.com, ports: null, selector: null", "manual: selector: null, ports: [{name: http, port: 80}]",
			},
		},
		{
			name:      "own and extended selectors",
			templates: templates{{Suffix: "-rw", ExtraSelector: keys{"role": "primary"}}, {Spec: spec("selector: {version: v1}")}},
			want:      []string{"web-rw: selector: {app: web, role: primary}", "web: selector: {version: v1}, ports: [{name: http, port: 80}]"},
		},
		{
			name:      "an own selector makes up for one that cannot be derived",
			workload:  "selector: {matchExpressions: [{key: app, operator: Exists}]}",
			templates: templates{{Spec: spec("selector: {app: web}")}},
			want:      []string{"web: ports: [{name: http, port: 80}]"},
		},
		{
			name:      "ports of one container",
			workload:  twoContainers,
			templates: templates{{Ports: ports{servicegen.ContainerPorts("app")}}},
			want:      []string{"web"},
		},
		{
			name:      "ports by name",
			workload:  twoContainers,
			templates: templates{{Ports: ports{servicegen.NamedPorts("metrics")}}},
			want:      []string{"web: ports: [{name: metrics, port: 9090, targetPort: metrics}]"},
		},
		{
			name:      "a lone listed port stays as it is",
			templates: templates{{Spec: spec("ports: [{port: 8050}]")}},
			want:      []string{"web: ports: [{port: 8050}]"},
		},
		{
			name:      "a long port name stays whole",
			templates: templates{{Spec: spec("ports: [{name: collector-ingest-grpc, port: 1, targetPort: http}]")}},
			want:      []string{"web: ports: [{name: collector-ingest-grpc, port: 1, targetPort: http}]"},
		},
		{
			name:      "listed ports win a name",
			templates: templates{{Spec: spec("ports: [{name: http, port: 8080}]"), Ports: ports{servicegen.ContainerPorts()}}},
			want:      []string{"web: ports: [{name: http, port: 8080}, {name: port-80, port: 80, targetPort: http}]"},
		},
		{
			name:      "numbers and a range",
			templates: templates{{Ports: ports{servicegen.PortNumbers(tcp, 9, 9), servicegen.PortRange(udp, 65534, 65535)}}},
			want:      []string{"web: ports: [{name: port-9, port: 9}, {name: port-65534-udp, port: 65534, protocol: UDP}, {name: port-65535-udp, port: 65535, protocol: UDP}]"},
		},
		{
			name:      "a range of pinned nodePorts",
			templates: templates{{Spec: spec("type: NodePort"), Ports: ports{servicegen.NodePortRange(tcp, 30001, 30001)}}},
			want:      []string{"web: type: NodePort, ports: [{name: port-30001, port: 30001, nodePort: 30001}]"},
		},
		{
			name:      "a merged port keeps its name and its pin",
			templates: templates{{Spec: spec("type: NodePort"), Ports: ports{servicegen.ContainerPorts(), servicegen.NodePortRange(tcp, 80, 80)}}},
			want:      []string{"web: type: NodePort, ports: [{name: http, port: 80, targetPort: http, nodePort: 80}]"},
		},
		{
			name:      "one Service for each pod",
			workload:  "replicas: 2, ordinals: {start: 5}",
			templates: templates{{PerPod: true, Suffix: "-ext"}},
			want:      []string{"web-5-ext: selector: {app: web, statefulset.kubernetes.io/pod-name: web-5}", "web-6-ext: selector: {app: web, statefulset.kubernetes.io/pod-name: web-6}"},
		},
		{
			name:      "ports target their names, and an unnamed one its number",
			workload:  "containers: [{ports: [{name: http, containerPort: 80}, {containerPort: 81}]}]",
			templates: templates{{}},
			want:      []string{"web: ports: [{name: http, port: 80, targetPort: http}, {name: port-81, port: 81}]"},
		},
		{
			name:      "a name that would lead to another container's port is not targeted",
			workload:  "containers: [{ports: [{name: http, containerPort: 80}]}, {name: second, ports: [{name: http, containerPort: 81}]}]",
			templates: templates{{Ports: ports{servicegen.ContainerPorts("second")}}},
			want:      []string{"web: ports: [{name: http, port: 81}]"},
		},
		{
			name:      "a listed port keeps its target, and a renamed port targets its container's name",
			templates: templates{{Spec: spec("ports: [{name: http, port: 1}]"), Ports: ports{servicegen.ContainerPorts()}}},
			want:      []string{"web: ports: [{name: http, port: 1}, {name: port-80, port: 80, targetPort: http}]"},
		},
		{name: "no pods, no Services for them", workload: "replicas: 0", templates: templates{{PerPod: true}}},
		{
			name:      "a derived name is made to fit",
			templates: templates{{Suffix: ".v2"}},
			want:      []string{servicegen.Name("web.v2")},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := servicegen.Generate(workload(c.workload), servicegen.Options{Services: c.templates})
			require.NoError(t, err)
			requireServices(t, generated(c.want...), got)
		})
	}
}

func TestPerPodServicesLeaveOutReservedOrdinals(t *testing.T) {
	for _, c := range []struct {
		name, workload string
		want           []string
	}{
		{"one ordinal", "replicas: 3, reserveOrdinals: [1]", []string{"web-0", "web-2", "web-3"}},
		{
			"ranges that overlap, in any order",
			"replicas: 2, reserveOrdinals: [3-5, 1-4, 2]",
			[]string{"web-0", "web-6"},
		},
		{
			"ordinals before the first",
			"replicas: 2, ordinals: {start: 5}, reserveOrdinals: [0, 5]",
			[]string{"web-6", "web-7"},
		},
		{"a range too large to list", "replicas: 1, reserveOrdinals: [0-2000000000]", []string{"web-2000000001"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			services, err := servicegen.Generate(workload(c.workload), servicegen.Options{Services: templates{{PerPod: true}}})
			require.NoError(t, err)
			var names []string
			for _, svc := range services {
				names = append(names, svc.Name)
				assert.Equal(t, svc.Name, svc.Spec.Selector["statefulset.kubernetes.io/pod-name"])
			}
			assert.Equal(t, c.want, names)
		})
	}
}

func TestASidecarsPortIsTargetedByNameOnlyWhereKubernetesFindsIt(t *testing.T) {
	w := workload("initContainers: [{name: proxy, restartPolicy: Always, ports: [{name: admin, containerPort: 9901}]}]")
	listed := servicegen.Template{Spec: spec("ports: [{name: admin, port: 9901, targetPort: admin}]")}
	derived := servicegen.Template{Ports: ports{servicegen.ContainerPorts("proxy")}}
	for _, c := range []struct {
		name     string
		template servicegen.Template
		minor    uint
		want     []string
		refused  []string
	}{
		{
			name:     "a listed name is refused on 1.32",
			template: listed,
			minor:    32,
			refused:  []string{"Services[0].spec.ports[0].targetPort"},
		},
		{
			name:     "a listed name is kept on 1.33",
			template: listed,
			minor:    33,
			want:     []string{"web: ports: [{name: admin, port: 9901, targetPort: admin}]"},
		},
		{
			name:     "a derived port keeps the number on 1.32",
			template: derived,
			minor:    32,
			want:     []string{"web: ports: [{name: admin, port: 9901}]"},
		},
		{
			name:     "a derived port keeps the number on an unknown version",
			template: derived,
			want:     []string{"web: ports: [{name: admin, port: 9901}]"},
		},
		{
			name:     "a derived port takes the name on 1.33",
			template: derived,
			minor:    33,
			want:     []string{"web: ports: [{name: admin, port: 9901, targetPort: admin}]"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			opts := servicegen.Options{Services: templates{c.template}}
			if c.minor != 0 {
				opts.ServerVersion = version.MajorMinor(1, c.minor)
			}
			got, err := servicegen.Generate(w, opts)
			require.Equal(t, c.refused, fixture.InvalidPaths(err))
			requireServices(t, fixture.Services(c.want...), got)
		})
	}
}

func TestAFaultOfTheWorkloadIsReportedOnce(t *testing.T) {
	w := workload("selector: null, serviceName: peers")
	_, err := servicegen.Generate(w, servicegen.Options{Services: templates{servicegen.DefaultTemplate(w), {}}})
	var invalid *servicegen.InvalidError
	require.ErrorAs(t, err, &invalid)
	assert.Len(t, invalid.Errors, 1)
}

func TestGenerateReachesEverySpecField(t *testing.T) {
	for f, edit := range fixture.SpecEdits() {
		t.Run(string(f), func(t *testing.T) {
			want := fixture.Web(edit.To)
			got, err := servicegen.Generate(
				servicegen.Workload{Namespace: "shop", Name: "web"},
				servicegen.Options{Services: templates{{Spec: want.Spec}}},
			)
			require.NoError(t, err)
			requireServices(t, []*corev1.Service{want}, got)
		})
	}
}

func TestInherit(t *testing.T) {
	w := workload("")
	w.Labels = keys{
		"team":                             "a",
		"tier":                             "x",
		"argocd.argoproj.io/instance":      "prod",
		"app.kubernetes.io/instance":       "prod",
		"kustomize.toolkit.fluxcd.io/name": "k",
	}
	w.Annotations = keys{
		"note":                             "n",
		corev1.LastAppliedConfigAnnotation: "{}",
		"meta.helm.sh/release-name":        "r",
		"svckit/claim":                     "forged",
		"field.cattle.io/publicEndpoints":  "[]",
		"rollout.argoproj.io/revision":     "7",
		"cloud.google.com/neg-status":      "{}",
	}
	for name, c := range map[string]struct {
		inherit servicegen.Inherit
		want    string
	}{
		"nothing by default":    {servicegen.Inherit{}, "labels: {tier: own}"},
		"all but tracking keys": {servicegen.Inherit{Labels: true, Annotations: true}, "labels: {team: a, tier: own}, annotations: {note: 'n'}"},
		"no filter lets through what controllers write": {
			servicegen.Inherit{Annotations: true, Except: func(key string) bool { return key == corev1.LastAppliedConfigAnnotation }},
			"labels: {tier: own}, annotations: {note: 'n', meta.helm.sh/release-name: r}",
		},
		"the caller's own filter": {servicegen.Inherit{Annotations: true, Except: func(key string) bool { return key != "meta.helm.sh/release-name" && key != "svckit/claim" }},
			"labels: {tier: own}, annotations: {meta.helm.sh/release-name: r}"},
	} {
		t.Run(name, func(t *testing.T) {
			got := fixture.Must(
				servicegen.Generate(w, servicegen.Options{Inherit: c.inherit, Services: templates{{Labels: keys{"tier": "own"}}}}),
			)
			requireServices(t, generated("web: "+c.want), got)
		})
	}
}
