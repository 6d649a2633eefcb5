package strategic_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/strategic"
)

const (
	webPorts = "ports: [{name: http, port: 80, targetPort: web}, {name: https, port: 443}]"
	dnsPorts = "ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]"
)

// patch is an override that has only a Patch, given as the inside of a YAML mapping.
func patch(fields string) servicegen.Override {
	return servicegen.Override{Patch: fixture.Must(json.Marshal(fixture.YAML[any]("{" + fields + "}")))}
}

// spec is an override that has only a Spec.
func spec(fields string) servicegen.Override {
	return servicegen.Override{Spec: fixture.YAML[corev1.ServiceSpec]("{" + fields + "}")}
}

func TestApplyOverride(t *testing.T) {
	for _, c := range []struct {
		name, base string
		override   servicegen.Override
		opts       servicegen.OverrideOptions
		want       string
	}{
		{name: "an empty override changes nothing", base: webPorts, want: webPorts},
		{
			name:     "a selector in Spec narrows the generated one",
			opts:     servicegen.OverrideOptions{Allow: []plan.Field{plan.FieldSelector}},
			override: spec("selector: {role: primary}"),
			want:     "selector: {app: web, role: primary}",
		},
		{
			name:     "a port in Spec keeps its generated target, and the other ports stay",
			base:     webPorts,
			override: spec("type: NodePort, ports: [{port: 80, nodePort: 30080}]"),
			want:     "type: NodePort, ports: [{name: http, port: 80, targetPort: web, nodePort: 30080}, {name: https, port: 443}]",
		},
		{
			name:     "Patch is applied after Spec",
			override: servicegen.Override{Spec: spec("type: NodePort").Spec, Patch: patch("spec: {type: LoadBalancer}").Patch},
			want:     "type: LoadBalancer",
		},
		{
			name:     "a UDP twin is added beside the TCP port",
			base:     "ports: [{name: tcp, port: 53}]",
			override: patch("spec: {ports: [{name: udp, port: 53, protocol: UDP}]}"),
			want:     dnsPorts,
		},
		{
			name:     "both twins are added at once",
			override: patch("spec: {" + dnsPorts + "}"),
			want:     "ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}, {name: http, port: 80}]",
		},
		{
			name:     "a protocol picks the second twin",
			base:     dnsPorts,
			override: patch("spec: {ports: [{port: 53, protocol: TCP, targetPort: 5353}]}"),
			want:     "ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, targetPort: 5353}]",
		},
		{
			name:     "a name picks the second twin",
			base:     dnsPorts,
			override: patch("spec: {ports: [{port: 53, name: tcp, targetPort: 5353}]}"),
			want:     "ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, targetPort: 5353}]",
		},
		{
			name:     "a port without a protocol leaves a twin to the entry that names it",
			base:     "ports: [{name: udp, port: 53, protocol: UDP}]",
			override: patch("spec: {ports: [{port: 53, protocol: UDP}, {name: tcp, port: 53}]}"),
			want:     dnsPorts,
		},
		{
			name:     "deleting one twin keeps the other",
			base:     dnsPorts,
			override: patch("spec: {ports: [{port: 53, protocol: UDP, $patch: delete}]}"),
			want:     "ports: [{name: tcp, port: 53}]",
		},
		{
			name:     "twins can be put in order",
			base:     dnsPorts,
			override: patch("spec: {$setElementOrder/ports: [{port: 53, protocol: TCP}, {port: 53}]}"),
			want:     "ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]",
		},
		{
			name:     "a change of type drops the base's nodePort from a port that is patched",
			base:     "type: NodePort, ports: [{name: http, port: 80, nodePort: 30080}]",
			override: patch("spec: {type: ClusterIP, ports: [{port: 80, targetPort: 8080}]}"),
			want:     "ports: [{name: http, port: 80, targetPort: 8080}]",
		},
		{
			name:     "an ignored key survives a directive",
			override: patch("spec: {selector: {$patch: replace, role: primary}}"),
			opts: servicegen.OverrideOptions{
				Allow:  []plan.Field{plan.FieldSelector},
				Ignore: []plan.Field{plan.FieldKey(plan.FieldSelector, "app")},
			},
			want: "selector: {app: web, role: primary}",
		},
		{name: "svckit's own keys cannot be forged", override: patch("metadata: {annotations: {svckit/claim: x}}")},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := strategic.ApplyOverride(fixture.Web(c.base), c.override, c.opts)
			require.NoError(t, err)
			assert.Empty(t, cmp.Diff(apiserver.Defaulted(fixture.Web(c.want)), apiserver.Defaulted(got)))
		})
	}
}

func TestWhereNoTwinIsLostTheResultIsThatOfKubernetes(t *testing.T) {
	for _, c := range []struct{ name, base, patch string }{
		{"a port is edited", webPorts, "spec: {type: NodePort, ports: [{port: 443, nodePort: 30443}]}"},
		{"a port is added", webPorts, "spec: {ports: [{name: admin, port: 9000}]}"},
		{"ports are listed in another order", webPorts, "spec: {ports: [{port: 443}, {port: 80}]}"},
		{"a port is deleted", webPorts, "spec: {ports: [{port: 80, $patch: delete}]}"},
		{
			"a port is deleted and added again",
			webPorts,
			"spec: {ports: [{port: 80, $patch: delete}, {name: plain, port: 80}]}",
		},
		{"the ports are replaced", webPorts, "spec: {ports: [{$patch: replace}, {port: 8080}]}"},
		{
			"a new port is put last",
			webPorts,
			"spec: {$setElementOrder/ports: [{port: 80}, {port: 443}, {port: 1}], ports: [{name: a, port: 1}]}",
		},
		{"the first port is added", "clusterIP: None, ports: null", "spec: {ports: [{port: 1}]}"},
		{"a target is unset", webPorts, "spec: {ports: [{port: 80, targetPort: null}]}"},
		{
			"a UDP port is found by its number",
			"ports: [{port: 53, protocol: UDP}]",
			"spec: {ports: [{port: 53, targetPort: 5353}]}",
		},
		{"a bare number means the first twin", dnsPorts, "spec: {ports: [{port: 53, targetPort: 5353}]}"},
		{"keys are added and removed", "labels: {a: b}", "metadata: {labels: {a: null, c: d}, annotations: {e: f}}"},
		{"a list of addresses is replaced", "externalIPs: [192.0.2.1]", "spec: {externalIPs: [192.0.2.2]}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			base, override := fixture.Web(c.base), patch(c.patch)
			text := fixture.Must(
				strategicpatch.StrategicMergePatch(fixture.Must(json.Marshal(base)), override.Patch, corev1.Service{}),
			)
			want := &corev1.Service{}
			require.NoError(t, json.Unmarshal(text, want))

			got, err := strategic.ApplyOverride(
				base,
				override,
				servicegen.OverrideOptions{Allow: []plan.Field{plan.FieldExternalIPs}},
			)
			require.NoError(t, err)
			assert.Empty(t, cmp.Diff(want, got))
		})
	}
}

func TestApplyOverrideRefuses(t *testing.T) {
	for _, c := range []struct {
		name, base string
		override   servicegen.Override
		opts       servicegen.OverrideOptions
		want       []string
	}{
		{
			name:     "a rejected field, under the caller's path",
			override: spec("selector: {role: primary}"),
			opts:     servicegen.OverrideOptions{Reject: []plan.Field{plan.FieldSelector}, Path: field.NewPath("service")},
			want:     []string{"service.spec.selector[role]"},
		},
		{
			name:     "a directive that drops a rejected field",
			override: patch("spec: {$retainKeys: [ports]}"),
			opts:     servicegen.OverrideOptions{Reject: []plan.Field{plan.FieldSelector}},
			want:     []string{"spec.selector[app]"},
		},
		{name: "a new name", override: patch("metadata: {name: other}"), want: []string{"metadata.name"}},
		{
			name: "deleting twins by their number", base: dnsPorts,
			override: patch("spec: {ports: [{port: 53, $patch: delete}]}"), want: []string{"spec.ports[0].protocol"},
		},
		{
			name:     "a twin without a name",
			override: patch("spec: {ports: [{port: 80, protocol: UDP}]}"),
			want:     []string{"spec.ports[0].name"},
		},
		{
			name:     "one port twice",
			override: patch("spec: {ports: [{port: 80}, {port: 80}]}"),
			want:     []string{"spec.ports[1]"},
		},
		{
			name:     "a port without a number",
			override: patch("spec: {ports: [{name: http}]}"),
			want:     []string{"spec.ports[0].port"},
		},
		{
			name: "an invalid port, by its place in the patch", base: webPorts,
			override: patch("spec: {ports: [{port: 443, targetPort: 70000}]}"), want: []string{"spec.ports[0].targetPort"},
		},
		{
			name: "a quoted number and a misspelt field", base: webPorts,
			override: patch("spec: {ports: [{port: 443, nodePort: '1'}], tpye: NodePort}"), want: []string{"spec.ports[0].nodePort", "spec.tpye"},
		},
		{name: "a null port", override: patch("spec: {ports: [null]}"), want: []string{"spec.ports[0]"}},
		{name: "an unknown directive", override: patch("spec: {$patch: remove}"), want: []string{"Patch"}},
		{
			name:     "a directive on which strategicpatch panics",
			override: patch("spec: {$retainKeys: [{}]}"),
			want:     []string{"Patch"},
		},
		{
			name:     "text that is not JSON",
			override: servicegen.Override{Patch: []byte("spec: {}")},
			want:     []string{"Patch"},
		},
		{
			name:     "a list past the limit",
			override: patch("spec: {ports: [" + strings.Repeat("{port: 1},", 1001) + "]}"), want: []string{"spec.ports"},
		},
		{
			name: "a rule for ports",
			opts: servicegen.OverrideOptions{Ports: servicegen.PortsByName},
			want: []string{"Ports"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := strategic.ApplyOverride(fixture.Web(c.base), c.override, c.opts)
			assert.Nil(t, got)
			assert.Equal(t, c.want, fixture.InvalidPaths(err), "%v", err)
		})
	}
}

func TestAServicePastThePortLimitTakesAPatchOfItsOtherFields(t *testing.T) {
	large := fixture.Typical(1001)
	_, err := strategic.ApplyOverride(large, spec("type: NodePort"), servicegen.OverrideOptions{})
	require.NoError(t, err)
	_, err = strategic.ApplyOverride(large, spec("ports: [{port: 8000}]"), servicegen.OverrideOptions{})
	assert.Equal(t, []string{"spec.ports"}, fixture.InvalidPaths(err))
}

func TestPure(t *testing.T) {
	type input struct {
		svc      *corev1.Service
		override servicegen.Override
	}
	for _, build := range []func() input{
		func() input { return input{} },
		func() input {
			return input{fixture.Web(dnsPorts), spec("selector: {a: b}, ports: [{port: 53, appProtocol: dns}]")}
		},
	} {
		assert.NoError(t, fixture.Impurity(build, func(in input) []any {
			svc, err := strategic.ApplyOverride(
				in.svc,
				in.override,
				servicegen.OverrideOptions{Allow: []plan.Field{plan.FieldSelector}},
			)
			return []any{svc, err}
		}))
	}
}

func ExampleApplyOverride() {
	generated := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{
		{Name: "https", Port: 443, Protocol: corev1.ProtocolTCP},
		{Name: "quic", Port: 443, Protocol: corev1.ProtocolUDP},
	}}}
	generated.Name = "gateway"
	patch := []byte(`{"spec": {"type": "NodePort", "ports": [{"port": 443, "protocol": "UDP", "nodePort": 30443}]}}`)

	svc, err := strategic.ApplyOverride(generated, servicegen.Override{Patch: patch}, servicegen.OverrideOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, port := range svc.Spec.Ports {
		fmt.Println(port.Name, port.Protocol, port.NodePort)
	}
	// Output:
	// https TCP 0
	// quic UDP 30443
}
