package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

func TestGenerateRefuses(t *testing.T) {
	const first = "Services[0]"
	nodePort := spec("type: NodePort, ports: [{port: 80, nodePort: 30001}]")
	for _, c := range []struct {
		name, workload string
		templates      templates
		want           []string
	}{
		{"no selector", "selector: null", nil, []string{"spec.selector"}},
		{"a listed template and no ports", "containers: [{name: app}]", templates{{}}, []string{first + ".spec.ports"}},
		{
			"a template for each pod and no ports",
			"replicas: 2, containers: [{name: app}]",
			templates{{PerPod: true}},
			[]string{first + ".spec.ports"},
		},
		{"an empty selector", "selector: {}", nil, []string{"spec.selector"}},
		{
			"an expression that would widen the selector",
			"selector: {matchLabels: {app: web}, matchExpressions: [{key: canary, operator: DoesNotExist}]}",
			nil,
			[]string{"spec.selector.matchExpressions[0]"},
		},
		{
			"an expression with two values",
			"selector: {matchExpressions: [{key: app, operator: In, values: [web, db]}]}",
			nil,
			[]string{"spec.selector.matchExpressions[0]"},
		},
		{
			"a workload that does not select its pods",
			"selector: {matchLabels: {app: db}}",
			nil,
			[]string{"spec.selector[app]"},
		},
		{"an invalid serviceName", "serviceName: a.b", nil, []string{"spec.serviceName"}},
		{
			"a selector that cannot match the pod template",
			"",
			templates{{Spec: spec("selector: {hash: abc}")}},
			[]string{first + ".spec.selector[hash]"},
		},
		{
			"an extension that contradicts the selector",
			"",
			templates{{ExtraSelector: keys{"app": "db"}}},
			[]string{first + ".spec.selector[app]"},
		},
		{
			"a selector and NoSelector",
			"",
			templates{{NoSelector: true, ExtraSelector: keys{"a": "b"}}},
			[]string{first + ".spec.selector"},
		},
		{
			"a derived selector in another namespace",
			"",
			templates{{Namespace: "edge"}},
			[]string{first + ".spec.selector"},
		},
		{"an exact name is never mended", "", templates{{Name: "Web"}}, []string{first + ".metadata.name"}},
		{
			"an invalid namespace",
			"",
			templates{{Namespace: "A", NoSelector: true}},
			[]string{first + ".metadata.namespace"},
		},
		{"a name and a suffix", "", templates{{Name: "a", Suffix: "-b"}}, []string{first + ".Suffix"}},
		{"per pod without a StatefulSet", "", templates{{PerPod: true}}, []string{first + ".PerPod"}},
		{
			"an unknown container and port",
			"",
			templates{{Ports: ports{servicegen.ContainerPorts("x"), servicegen.NamedPorts("x")}}},
			[]string{first + ".Ports[0]", first + ".Ports[1]"},
		},
		{
			"a target that no container has",
			"",
			templates{{Spec: spec("ports: [{port: 1, targetPort: grpc}]")}},
			[]string{first + ".spec.ports[0].targetPort"},
		},
		{
			"a target of 16 characters",
			"",
			templates{{NoSelector: true, Spec: spec("ports: [{port: 1, targetPort: abcdefghijklmnop}]")}},
			[]string{first + ".spec.ports[0].targetPort"},
		},
		{
			"falling and zero ranges",
			"",
			templates{{Ports: ports{servicegen.PortRange(tcp, 2, 1), servicegen.PortRange(tcp, 0, 0)}}},
			[]string{first + ".Ports[0]", first + ".Ports[1]"},
		},
		{"explicitly no ports on a ClusterIP", "", templates{{Ports: ports{{}}}}, []string{first + ".spec.ports"}},
		{
			"a nodePort on an ExternalName",
			"",
			templates{{Spec: spec("type: ExternalName, externalName: a, ports: [{port: 1, nodePort: 30001}]")}},
			[]string{first + ".spec.ports[0].nodePort"},
		},
		{"one name twice", "", templates{{}, {Name: "web"}}, []string{"Services[1].metadata.name"}},
		{
			"one pin twice",
			"",
			templates{{Spec: nodePort}, {Name: "b", Spec: nodePort}},
			[]string{"Services[1].spec.ports[0].nodePort"},
		},
		{
			"one pin for every pod",
			"replicas: 2",
			templates{{PerPod: true, Spec: nodePort}},
			[]string{first + ".PerPod"},
		},
		{
			"reserved ordinals that cannot be read",
			"replicas: 1, reserveOrdinals: [1, 5-3, x]",
			templates{{PerPod: true}},
			[]string{"spec.reserveOrdinals[1]", "spec.reserveOrdinals[2]"},
		},
		{
			"an invalid serviceName and no selector, at once",
			"serviceName: a.b, selector: null",
			nil,
			[]string{"spec.serviceName", "spec.selector"},
		},
		{
			"a template's, a source's, a selector's and a field's problem, at once",
			"",
			templates{{PerPod: true, Ports: ports{servicegen.NamedPorts("x")}, Spec: spec("type: X, selector: {a: b}")}},
			[]string{first + ".PerPod", first + ".Ports[0]", first + ".spec.selector[a]", first + ".spec.type"},
		},
		{
			"problems of several Services, under the caller's path",
			"",
			templates{{Name: "A"}, {Spec: spec("type: X"), Path: field.NewPath("spec", "http")}},
			[]string{first + ".metadata.name", "spec.http.spec.type"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := servicegen.Generate(workload(c.workload), servicegen.Options{Services: c.templates})
			assert.Nil(t, got)
			assert.Equal(t, c.want, fixture.InvalidPaths(err), "%v", err)
		})
	}
}
