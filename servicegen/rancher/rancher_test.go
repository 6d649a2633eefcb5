package rancher_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/rancher"
)

// The vectors were recorded from Rancher's own code; each file names the commits.

type input struct {
	Kind, Name string
	Annotation *string
	Containers []corev1.Container
	Owners     []metav1.OwnerReference
	NoCreator  bool
}

func (in input) workload() servicegen.Workload {
	labels := map[string]string{"app": "web"}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: in.Containers},
	}
	if in.Annotation != nil {
		template.Annotations = map[string]string{rancher.PortsAnnotation: *in.Annotation}
	}
	spec := string(
		fixture.Must(
			json.Marshal(map[string]any{"selector": metav1.LabelSelector{MatchLabels: labels}, "template": template}),
		),
	)
	kind := map[string]string{"deployment": "Deployment", "statefulset": "StatefulSet", "replicaset": "ReplicaSet"}[in.Kind]
	text := fmt.Sprintf("{apiVersion: apps/v1, kind: %s, spec: %s}", kind, spec)
	if in.Kind == "cronjob" {
		text = fmt.Sprintf("{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: %s}}}", spec)
	}
	obj := &unstructured.Unstructured{Object: fixture.YAML[map[string]any](text)}
	obj.SetNamespace("shop")
	obj.SetName(in.Name)
	obj.SetUID("u1")
	obj.SetOwnerReferences(in.Owners)
	if !in.NoCreator {
		obj.SetAnnotations(map[string]string{"field.cattle.io/creatorId": ""})
	}
	return fixture.Must(servicegen.FromObject(obj))
}

func annotated(text string) servicegen.Workload {
	return input{Kind: "deployment", Name: "web", Annotation: &text}.workload()
}

type service struct {
	Name, ClusterIP string
	Type            corev1.ServiceType
	Ports           []corev1.ServicePort
}

type result struct {
	Error             bool
	Services          []service
	TargetWorkloadIDs string
}

func TestServiceVectors(t *testing.T) {
	const ids = `["deployment:shop:web"]`
	one := func(name, portName string, port int32) service {
		return service{
			Name:  name,
			Type:  "ClusterIP",
			Ports: fixture.Ports(fmt.Sprintf("{name: %s, protocol: TCP, port: %d, targetPort: %[2]d}", portName, port)),
		}
	}
	// Where a vector records a defect of Rancher's, this gives the right result.
	corrections := map[string]func(*result){
		"container-tcp-and-udp-unnamed": func(want *result) { want.Services[0].Ports[1].Name = "port-53-udp" },
		"two-names-one-kind":            func(want *result) { *want = result{false, []service{one("one", "a", 80), one("two", "b", 81)}, ids} },
		"nodeport-without-dnsname":      func(want *result) { want.Services = want.Services[len(want.Services)-1:] },
		"unnamed-multi-port": func(want *result) {
			want.Services[0].Ports[0].Name, want.Services[0].Ports[1].Name = "port-80", "port-81"
		},
		"lower-case-kind":      func(want *result) { *want = result{Error: true} },
		"dotted-workload-name": func(want *result) { want.Services[0].Name = servicegen.Name("web.v2") },
		"owner-without-controller-flag": func(want *result) {
			*want = result{false, []service{one("web", "default", 42)}, ids}
			want.Services[0].ClusterIP = "None"
		},
	}
	for _, alwaysHeadless := range []bool{true, false} {
		for _, v := range fixture.Vectors[input, result]("rancher-services.json") {
			t.Run(fmt.Sprint(v.ID, " alwaysHeadless=", alwaysHeadless), func(t *testing.T) {
				want := cmp.Or(v.Want, &result{})
				if !alwaysHeadless {
					want = cmp.Or(v.WantLatest, want)
				}
				if v.Defect != "" {
					corrections[v.ID](want)
				}
				services, err := rancher.Generate(v.Input.workload(), rancher.Options{AlwaysHeadless: alwaysHeadless})
				got := result{Error: errors.As(err, new(*servicegen.InvalidError))}
				if errors.As(err, new(*servicegen.SkipError)) {
					got.Services = []service{}
				}
				for _, svc := range services {
					got.Services = append(got.Services, service{svc.Name, svc.Spec.ClusterIP, svc.Spec.Type, svc.Spec.Ports})
					got.TargetWorkloadIDs = svc.Annotations["field.cattle.io/targetWorkloadIds"]
				}
				slices.SortFunc(got.Services, func(a, b service) int { return strings.Compare(a.Name, b.Name) })
				assert.Equal(t, *want, got, "%v", err)
			})
		}
	}
}

func TestPortVectors(t *testing.T) {
	type in struct{ Desired, Existing []corev1.ServicePort }
	type out struct {
		Equal  bool
		Merged []corev1.ServicePort
	}
	corrections := map[string]func(*out){
		"renamed": func(want *out) {
			want.Equal = false
			want.Merged[0].NodePort = 30080
		},
		"protocol-omitted":        func(want *out) { want.Equal = true },
		"duplicate-hides-removal": func(want *out) { want.Equal = false },
		"explicit-nodeport-changed": func(want *out) {
			want.Equal = false
			want.Merged[0].NodePort = 31000
		},
		// The vector does not mark this as a defect, but Rancher drops the nodePort of a renumbered port.
		"number-changed": func(want *out) { want.Merged[0].NodePort = 30080 },
	}
	for _, v := range fixture.Vectors[in, out]("rancher-ports.json") {
		t.Run(v.ID, func(t *testing.T) {
			if correct := corrections[v.ID]; correct != nil || v.Defect != "" {
				correct(v.Want)
			}
			assert.Equal(
				t,
				*v.Want,
				out{portdiff.Equal(v.Input.Desired, v.Input.Existing), portdiff.Merge(v.Input.Desired, v.Input.Existing)},
			)
		})
	}
}

func TestAServiceThatRancherMade(t *testing.T) {
	var file struct{ FullServiceOfFirstVector *corev1.Service }
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile("testdata/rancher-services.json")), &file))
	const nodePort = `[[{"kind":"NodePort","containerPort":80}]]`
	for _, c := range []struct {
		name       string
		annotation string
		edit       func(*corev1.Service)
		// want is the action on the live Service, or empty if the plan leaves it out.
		want       plan.Action
		wantReason string
	}{
		{
			name:       "it is taken over with only its reference mended",
			want:       plan.Update,
			wantReason: "changes metadata.ownerReferences",
		},
		{
			name: "a selector that has drifted is repaired",
			edit: func(svc *corev1.Service) { svc.Spec.Selector["app"] = "x" },
			want: plan.Update, wantReason: "changes metadata.ownerReferences, spec.selector[app]",
		},
		{name: "its type changes under one name", annotation: nodePort, want: plan.Recreate},
		{
			name: "another workload's Service is not recreated", annotation: nodePort,
			edit: func(svc *corev1.Service) { svc.OwnerReferences[0].UID = "u2" },
			want: plan.Conflict,
		},
		{
			name: "a terminating Service is waited for",
			edit: func(svc *corev1.Service) { svc.DeletionTimestamp = &metav1.Time{} },
			want: plan.Wait,
		},
		{
			name: "a Service that is no longer desired is pruned",
			edit: func(svc *corev1.Service) { svc.Name = "old" },
			want: plan.Delete,
		},
		{
			name: "a Service without Rancher's mark is not pruned",
			edit: func(svc *corev1.Service) {
				svc.Name = "old"
				svc.Annotations = nil
			},
			want: plan.None,
		},
		{
			name: "a Service without the workload's UID is left out of the plan",
			edit: func(svc *corev1.Service) {
				svc.Name = "old"
				svc.OwnerReferences = nil
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := annotated(cmp.Or(c.annotation, "[]"))
			live := file.FullServiceOfFirstVector.DeepCopy()
			if c.edit != nil {
				c.edit(live)
			}
			desired := fixture.Must(rancher.Generate(w, rancher.Options{}))
			p := fixture.Must(plan.Compute(desired, []*corev1.Service{live}, rancher.PlanOptions(w)))

			var got plan.Step
			for _, step := range p.Steps {
				if step.Key.Name == live.Name {
					got = step
				}
			}
			assert.Equal(t, c.want, got.Action)
			if c.wantReason != "" {
				assert.Equal(t, c.wantReason, got.Reason)
			}
		})
	}
}

func TestGenerateNamesTheEntry(t *testing.T) {
	const root = "spec.template.metadata.annotations[field.cattle.io/ports]"
	for annotation, want := range map[string]string{
		`[[{"kind":"ClusterIP","containerPort":1}],[{"kind":"NodePort","containerPort":2}]]`: "[1][0].dnsName",
		`[[{"kind":"ClusterIP","containerPort":1,"sourcePort":4294967376}]]`:                 "[0][0].sourcePort",
		`[[{"kind":"ClusterIP","containerPort":1,"dnsName":"a.b"}]]`:                         "[0][0].metadata.name",
		`[[null]]`: "[0][0].kind",
	} {
		_, err := rancher.Generate(annotated(annotation), rancher.Options{})
		assert.Equal(t, []string{root + want}, fixture.InvalidPaths(err))
	}
}

func TestFormatPorts(t *testing.T) {
	for _, c := range []struct{ name, entry, wantName, wantDNSName string }{
		{"no source port", `"kind":"ClusterIP","containerPort":8080,"protocol":"TCP"`, "8080tcp2", "web"},
		{
			"a source port of zero",
			`"kind":"NodePort","containerPort":8080,"protocol":"TCP","sourcePort":0,"dnsName":"Web"`,
			"8080tcp01",
			"web-nodeport",
		},
		{
			"a derived name follows the kind",
			`"kind":"LoadBalancer","containerPort":8443,"protocol":"TCP","sourcePort":443,"dnsName":"web-nodeport"`,
			"8443tcp4433",
			"web-loadbalancer",
		},
		{
			"given names and unknown keys stay",
			`"kind":"HostPort","containerPort":22,"name":"ssh","dnsName":"front","hostIp":"192.0.2.1"`,
			"ssh",
			"front",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := fixture.Must(rancher.ParsePorts("[[{" + c.entry + "}]]"))
			text := fixture.Must(rancher.FormatPorts("web", want))
			want[0][0].Name, want[0][0].DNSName = c.wantName, c.wantDNSName
			assert.Equal(t, want, fixture.Must(rancher.ParsePorts(text)))
		})
	}
	_, err := rancher.FormatPorts("web", [][]rancher.Port{{{Name: "a"}, {Name: "a"}}})
	assert.ErrorContains(t, err, "[0][1].name: Duplicate")
}

func TestPublicEndpoints(t *testing.T) {
	const node = "type: NodePort, ports: [{port: 80, nodePort: 30080}]"
	const lb = "type: LoadBalancer, ingress: [{ip: 192.0.2.1, hostname: lb.example.com}, {ip: 192.0.2.2}]"
	const lbValue = `[{"addresses":["lb.example.com","192.0.2.2"],"port":80,"protocol":"TCP","serviceName":"shop:web","allNodes":false}]`
	for _, c := range []struct {
		name, fields, current, nodeAddress, want string
		changed                                  bool
	}{
		{
			"a node port",
			node,
			"junk",
			"",
			`[{"port":30080,"protocol":"TCP","serviceName":"shop:web","allNodes":true}]`,
			true,
		},
		{
			"a node port with an address",
			node,
			"",
			"192.0.2.9",
			`[{"addresses":["192.0.2.9"],"port":30080,"protocol":"TCP","serviceName":"shop:web","allNodes":true}]`,
			true,
		},
		{"a load balancer", lb, "", "", lbValue, true},
		{
			"order and allNodes are no change",
			lb,
			`[{"addresses":["192.0.2.2","lb.example.com"],"port":80,"protocol":"TCP","serviceName":"shop:web","allNodes":true}]`,
			"",
			lbValue,
			false,
		},
		{"a load balancer that lost its address", "type: LoadBalancer", lbValue, "", "null", true},
		{"another type", "", "", "", "null", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := fixture.Web(c.fields)
			svc.Annotations = map[string]string{rancher.PublicEndpointsAnnotation: c.current}
			value, changed := rancher.PublicEndpoints(svc, c.nodeAddress)
			assert.Equal(t, c.want, value)
			assert.Equal(t, c.changed, changed)
		})
	}
}

func TestPure(t *testing.T) {
	const text = `[[{"kind":"NodePort","containerPort":80,"sourcePort":30001,"dnsName":"a","hostIp":"x"}]]`
	type in struct {
		w     servicegen.Workload
		ports [][]rancher.Port
		svc   *corev1.Service
	}
	for _, input := range []func() in{
		func() in { return in{} },
		func() in {
			return in{annotated(text), fixture.Must(rancher.ParsePorts(text)), fixture.Web("type: LoadBalancer, ingress: [{ip: 192.0.2.2}, {ip: 192.0.2.1}]")}
		},
	} {
		assert.NoError(t, fixture.Impurity(input, func(in in) []any {
			services, err := rancher.Generate(in.w, rancher.Options{})
			text, formatErr := rancher.FormatPorts("web", in.ports)
			value, _ := rancher.PublicEndpoints(in.svc, "")
			return []any{
				services,
				err,
				text,
				formatErr,
				value,
				rancher.PlanOptions(in.w).Owner,
			}
		}))
	}
}

// An annotation gives valid Services or an error, and never an empty set that would prune.
func FuzzPorts(f *testing.F) {
	seeds := []string{
		`[[~{},~{}]]`,
		`[~[],~[]]`,
		`[[{"kind":"~KKKKKKKKKKKKKKKKKKKK~"}~,{}~]]`,
		`[[~{"kind":"ClusterIP","dnsName":"a#","containerPort":1},~{"kind":"HostPort"}]]`,
		`[[~{"kind":"NodePort","containerPort":1#},~{"kind":"HostPort",~"#":1,~"a":~[~~]~}]]`,
	}
	for _, v := range fixture.Vectors[input, result]("rancher-services.json") {
		seeds = append(seeds, *cmp.Or(v.Input.Annotation, new(string)))
	}
	w := annotated("")
	fixture.FuzzInLinearMemory(f, 2000, seeds, func(t *testing.T, text string) {
		w.PodAnnotations[rancher.PortsAnnotation] = text
		services, err := rancher.Generate(w, rancher.Options{})
		require.Equal(t, err != nil, len(services) == 0)
		for _, svc := range services {
			require.Empty(t, apiserver.VersionOf(nil).ValidateCreate(svc, nil))
		}
		if ports, err := rancher.ParsePorts(text); err == nil {
			if written, err := rancher.FormatPorts("web", ports); err == nil {
				require.Equal(t, written, fixture.Must(rancher.FormatPorts("web", fixture.Must(rancher.ParsePorts(written)))))
			}
		}
	})
}
