package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestApplyOverride(t *testing.T) {
	type (
		override = servicegen.Override
		options  = servicegen.OverrideOptions
		fields   = []servicegen.Field
	)
	byName := options{Ports: servicegen.PortsByName}
	patch := func(text string) override { return override{Patch: []byte(text)} }
	const (
		rangesKey          = corev1.AnnotationLoadBalancerSourceRangesKey
		rangesInField      = "type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24]"
		rangesInAnnotation = "type: LoadBalancer, annotations: {" + rangesKey + ": 192.0.2.0/24}"
		rangesKeyPath      = "metadata.annotations[" + rangesKey + "]"
	)
	const dns = "ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP}]"
	for _, c := range []struct {
		name, base string
		override   override
		opts       options
		want       string
		refused    []string
	}{
		{name: "an empty override changes nothing", base: "labels: {a: b}", want: "labels: {a: b}"},
		{
			name:     "keys are layered",
			base:     "labels: {a: b, c: d}",
			override: override{Labels: keys{"a": "x"}, Annotations: keys{"e": "f"}},
			want:     "labels: {a: x, c: d}, annotations: {e: f}",
		},
		{
			name:     "a selector is replaced whole",
			opts:     options{Allow: fields{plan.FieldSelector}},
			override: override{Spec: spec("selector: {role: x}")},
			want:     "selector: {role: x}",
		},
		{
			name:     "a headless Service can become a LoadBalancer",
			base:     "clusterIP: None",
			override: override{Spec: spec("type: LoadBalancer")},
			want:     "type: LoadBalancer",
		},
		{
			name:     "what the new type forbids is dropped",
			base:     "type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24], externalTrafficPolicy: Local, ports: [{name: http, port: 80, nodePort: 30001}]",
			override: override{Spec: spec("type: ClusterIP")},
		},
		{
			name:     "the user's own mistake is not dropped",
			override: override{Spec: spec("loadBalancerClass: a")},
			refused:  []string{"spec.loadBalancerClass"},
		},
		{
			name:    "the author's own mistake is not dropped",
			base:    "loadBalancerSourceRanges: [192.0.2.0/24]",
			refused: []string{"spec.loadBalancerSourceRanges"},
		},
		{
			name: "source ranges that the user repeats on a NodePort are their mistake", base: rangesInField,
			override: override{Spec: spec("type: NodePort, loadBalancerSourceRanges: [192.0.2.0/24]")},
			refused:  []string{"spec.loadBalancerSourceRanges"},
		},
		{
			name: "source ranges that a patch repeats on a NodePort are the user's mistake", base: rangesInField,
			override: patch(`{"spec":{"type":"NodePort","loadBalancerSourceRanges":["192.0.2.0/24"]}}`),
			refused:  []string{"spec.loadBalancerSourceRanges"},
		},
		{
			name: "the ranges annotation that the user repeats on a NodePort is their mistake", base: rangesInAnnotation,
			override: override{Annotations: keys{rangesKey: "192.0.2.0/24"}, Spec: spec("type: NodePort")},
			refused:  []string{rangesKeyPath},
		},
		{
			name: "the base's ranges annotation is dropped from a NodePort", base: rangesInAnnotation,
			override: override{Spec: spec("type: NodePort")}, want: "type: NodePort",
		},
		{
			name: "a nodePort that the user repeats on a ClusterIP is their mistake", base: "type: NodePort, ports: [{port: 80, nodePort: 30001}]",
			override: override{Spec: spec("type: ClusterIP, ports: [{port: 80, nodePort: 30001}]")},
			refused:  []string{"spec.ports[0].nodePort"},
		},
		{
			name: "a headless LoadBalancer that the user spells out is their mistake", base: "clusterIP: None",
			override: override{Spec: spec("type: LoadBalancer, clusterIP: None")}, refused: []string{"spec.clusterIPs[0]"},
		},
		{
			name: "the base's externalName is dropped from a ClusterIP", base: "type: ExternalName, externalName: a.example",
			override: override{Spec: spec("type: ClusterIP")},
		},

		{
			name: "a range that only older servers accept is refused", base: "type: LoadBalancer",
			override: override{Spec: spec("loadBalancerSourceRanges: [10.1.2.3/8]")},
			opts:     options{ServerVersion: version.MajorMinor(1, 37)},
			refused:  []string{"spec.loadBalancerSourceRanges[0]"},
		},
		{
			name: "a range that is already stored is excused, and a new one is not", base: "type: LoadBalancer",
			override: override{Spec: spec("loadBalancerSourceRanges: [10.1.2.3/8, 10.4.5.6/8]")},
			opts:     options{ServerVersion: version.MajorMinor(1, 37), Live: fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [10.1.2.3/8]")},
			refused:  []string{"spec.loadBalancerSourceRanges[1]"},
		},
		{
			name: "an override that repeats a stored range is accepted", base: "type: LoadBalancer",
			override: override{Spec: spec("loadBalancerSourceRanges: [10.1.2.3/8]")},
			opts:     options{ServerVersion: version.MajorMinor(1, 37), Live: fixture.Web("type: LoadBalancer, loadBalancerSourceRanges: [10.1.2.3/8]")},
			want:     "type: LoadBalancer, loadBalancerSourceRanges: [10.1.2.3/8]",
		},
		{
			name:    "another Service excuses nothing",
			opts:    options{Live: fixture.Service("db", "")},
			refused: []string{"Live.metadata.name"},
		},

		{
			name: "the default rule for ports can be spelt out", opts: options{Ports: "ByNumber"},
			override: override{Spec: spec("ports: [{name: http, port: 81}]")}, want: "ports: [{name: port-80, port: 80}, {name: http, port: 81, targetPort: 80}]",
		},
		{
			name:     "by number, a port inherits what it leaves unset",
			base:     "ports: [{name: http, port: 80, targetPort: web}]",
			override: override{Spec: spec("type: NodePort, ports: [{port: 80, nodePort: 30001}]")},
			want:     "type: NodePort, ports: [{name: http, port: 80, targetPort: web, nodePort: 30001}]",
		},
		{
			name:     "by number, a UDP twin is added",
			base:     "ports: [{name: t, port: 53}]",
			override: override{Spec: spec("ports: [{name: u, port: 53, protocol: UDP}]")},
			want:     dns,
		},
		{
			name:     "by number, one twin is edited",
			base:     dns,
			override: override{Spec: spec("ports: [{port: 53, protocol: UDP, targetPort: 5353}]")},
			want:     "ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP, targetPort: 5353}]",
		},
		{
			name:     "by number, a generated port yields its name",
			override: override{Spec: spec("ports: [{name: http, port: 81}]")},
			want:     "ports: [{name: port-80, port: 80}, {name: http, port: 81, targetPort: 80}]",
		},
		{
			name:     "by name, a renumbered port keeps its target",
			opts:     byName,
			override: override{Spec: spec("ports: [{name: http, port: 81}]")},
			want:     "ports: [{name: http, port: 81, targetPort: 80}]",
		},
		{
			name:     "by name, a port of the same number is replaced",
			opts:     byName,
			override: override{Spec: spec("ports: [{name: web, port: 80}]")},
			want:     "ports: [{name: web, port: 80}]",
		},
		{
			name:     "by name, a renumbered port displaces another",
			base:     "ports: [{name: a, port: 1}, {name: b, port: 2}]",
			opts:     byName,
			override: override{Spec: spec("ports: [{name: a, port: 2}]")},
			want:     "ports: [{name: a, port: 2, targetPort: 1}]",
		},
		{
			name:     "by name, twins survive",
			base:     "ports: [{name: t, port: 53}]",
			opts:     byName,
			override: override{Spec: spec("ports: [{name: u, port: 53, protocol: UDP}]")},
			want:     dns,
		},
		{
			name:     "replace drops the generated ports",
			opts:     options{Ports: servicegen.PortsReplace},
			override: override{Spec: spec(dns)},
			want:     dns,
		},
		{
			name:     "one port twice is the user's mistake",
			override: override{Spec: spec("ports: [{name: a, port: 80}, {name: b, port: 80}]")},
			refused:  []string{"spec.ports[1]"},
		},
		{
			name:     "an added port's mistake has the user's index",
			base:     dns,
			opts:     options{Path: field.NewPath("spec", "service")},
			override: override{Spec: spec("ports: [{name: a, port: 70000, targetPort: 80}]")},
			refused:  []string{"spec.service.spec.ports[0].port"},
		},
		{
			name:     "an edited port's mistake has the user's index",
			base:     dns,
			override: override{Spec: spec("ports: [{port: 53, protocol: UDP}, {port: 53, targetPort: 70000}]")},
			refused:  []string{"spec.ports[1].targetPort"},
		},
		{
			name:     "the user's index holds when a port is displaced",
			base:     "ports: [{name: a, port: 1}, {name: b, port: 2}, {name: c, port: 3}]",
			opts:     byName,
			override: override{Spec: spec("ports: [{name: c, port: 1, nodePort: 30001}]")},
			refused:  []string{"spec.ports[0].nodePort"},
		},
		{
			name:     "a port that the user did not list goes by its number",
			base:     "type: NodePort, ports: [{name: a, port: 1}, {name: b, port: 2, nodePort: 30001}]",
			override: override{Spec: spec("ports: [{port: 1, nodePort: 30001}]")},
			refused:  []string{"spec.ports[2/TCP].nodePort"},
		},
		{
			name:     "a replacing port's mistake has the user's index",
			opts:     options{Ports: servicegen.PortsReplace},
			override: override{Spec: spec("ports: [{name: a, port: 1}, {name: B, port: 2}]")},
			refused:  []string{"spec.ports[1].name"},
		},
		{
			name:     "a patch's port has the patch's index",
			override: patch(`{"spec":{"ports":[{"name":"a","port":1},{"name":"B","port":2}]}}`),
			refused:  []string{"spec.ports[1].name"},
		},
		{
			name:     "a patch that leaves the ports leaves the user's index",
			base:     dns,
			override: override{Spec: spec("ports: [{name: B, port: 2}]"), Patch: []byte(`{"metadata":{"labels":{"a":"b"}}}`)},
			refused:  []string{"spec.ports[0].name"},
		},

		{
			name:     "a rejected field is named under the caller's path",
			opts:     options{Reject: fields{plan.FieldSelector, plan.FieldType}, Path: field.NewPath("spec", "service")},
			override: override{Spec: spec("type: NodePort, selector: {app: x}")},
			refused:  []string{"spec.service.spec.selector[app]", "spec.service.spec.type"},
		},
		{
			name:     "repeating a rejected field is no change",
			opts:     options{Reject: fields{plan.FieldSelector, plan.FieldType, plan.FieldPorts}},
			override: override{Spec: spec("type: ClusterIP, selector: {app: web}, ports: [{port: 80}]")},
		},
		{
			name:     "an ignored field stays",
			opts:     options{Ignore: fields{plan.FieldSelector, plan.FieldType}},
			override: override{Spec: spec("type: NodePort, selector: {x: z}")},
		},
		{
			name:     "one key can be locked",
			base:     "labels: {a: b}",
			opts:     options{Ignore: fields{plan.FieldKey(plan.FieldLabels, "a")}},
			override: override{Labels: keys{"a": "x", "c": "d"}},
			want:     "labels: {a: b, c: d}",
		},
		{
			name:     "a locked clusterIP stays headless",
			base:     "clusterIP: None",
			opts:     options{Ignore: fields{plan.FieldClusterIP}},
			override: override{Spec: spec("type: NodePort")},
			refused:  []string{"spec.clusterIPs[0]"},
		},
		{
			name:     "a change of type cannot drop a locked field",
			base:     "type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24]",
			opts:     options{Ignore: fields{plan.FieldLoadBalancerSourceRanges}},
			override: override{Spec: spec("type: NodePort")},
			refused:  []string{"spec.loadBalancerSourceRanges"},
		},
		{
			name:     "an ExternalName cannot get round a locked selector",
			opts:     options{Allow: fields{plan.FieldExternalName}, Reject: fields{plan.FieldSelector}},
			override: override{Spec: spec("type: ExternalName, externalName: a.example")},
			refused:  []string{"spec.selector"},
		},
		{
			name:     "an ExternalName cannot get round one locked selector key",
			opts:     options{Allow: fields{plan.FieldExternalName}, Ignore: fields{plan.FieldKey(plan.FieldSelector, "app")}},
			override: override{Spec: spec("type: ExternalName, externalName: a.example")},
			refused:  []string{"spec.selector[app]"},
		},
		{
			name: "the ranges field cannot get round a locked annotation", base: rangesInAnnotation,
			opts:     options{Reject: fields{plan.FieldKey(plan.FieldAnnotations, rangesKey)}},
			override: override{Spec: spec("loadBalancerSourceRanges: [0.0.0.0/0]")},
			refused:  []string{"spec.loadBalancerSourceRanges"},
		},
		{
			name: "the ranges annotation cannot get round a locked field", base: rangesInAnnotation,
			opts:     options{Ignore: fields{plan.FieldLoadBalancerSourceRanges}},
			override: override{Annotations: keys{rangesKey: "0.0.0.0/0"}},
			refused:  []string{rangesKeyPath},
		},
		{
			name: "locked annotations that have no ranges leave the field to the user", base: "type: LoadBalancer",
			opts:     options{Reject: fields{plan.FieldAnnotations}},
			override: override{Spec: spec("loadBalancerSourceRanges: [192.0.2.0/24]")},
			want:     rangesInField,
		},
		{
			name:     "a broken patch and a broken lock are reported together",
			opts:     options{Reject: fields{plan.FieldType}},
			override: override{Spec: spec("type: NodePort"), Patch: []byte("{")},
			refused:  []string{"Patch", "spec.type"},
		},
		{
			name:     "bookkeeping cannot be forged",
			override: override{Labels: keys{"svckit/owner": "x"}, Patch: []byte(`{"metadata":{"annotations":{"svckit/claim":"x"}}}`)},
		},
		{
			name:    "a misspelt lock is the author's mistake",
			opts:    options{Reject: fields{"spec.selectors"}, Ports: "x"},
			refused: []string{"Reject[0]", "Ports"},
		},

		{
			name:     "a patch can unset",
			base:     "labels: {a: b}, publishNotReadyAddresses: true",
			override: patch(`{"metadata":{"labels":{"a":null}},"spec":{"publishNotReadyAddresses":false}}`),
		},
		{
			name:     "a patch keeps twins",
			override: patch(`{"spec":{"ports":[{"name":"t","port":53},{"name":"u","port":53,"protocol":"UDP"}]}}`),
			want:     dns,
		},
		{
			name:     "a patch meets the locks",
			opts:     options{Reject: fields{plan.FieldSelector}},
			override: patch(`{"spec":{"selector":null}}`),
			refused:  []string{"spec.selector[app]"},
		},
		{
			name:     "a patch cannot move the Service",
			override: patch(`{"metadata":{"namespace":"kube-system","finalizers":["a/b"]},"status":{"conditions":[{}]}}`),
			refused:  []string{"metadata.namespace", "metadata.finalizers", "status"},
		},
		{
			name:     "each mistake in a patch is named",
			override: patch(`{"spec":{"ports":[{"port":"80"}],"tpye":"NodePort"}}`),
			refused:  []string{"spec.ports[0].port", "spec.tpye"},
		},
		{
			name:     "a patch must be an object",
			opts:     options{Path: field.NewPath("patch")},
			override: patch(`[]`),
			refused:  []string{"patch"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := servicegen.ApplyOverride(fixture.Web(c.base), c.override, c.opts)
			require.Equal(t, c.refused, fixture.InvalidPaths(err), "%v", err)
			if c.refused != nil {
				assert.Nil(t, got)
				return
			}
			requireServices(t, fixture.Services("web: "+c.want), []*corev1.Service{got})
		})
	}
}

func TestEverySpecFieldCanBeOverriddenOrLocked(t *testing.T) {
	allowed := []servicegen.Field{
		plan.FieldSelector,
		plan.FieldExternalName,
		plan.FieldExternalIPs,
		plan.FieldLoadBalancerIP,
	}
	for f, edit := range fixture.SpecEdits() {
		t.Run(string(f), func(t *testing.T) {
			base, want := fixture.Web(edit.From), fixture.Web(edit.To)
			got := fixture.Must(
				servicegen.ApplyOverride(
					base,
					servicegen.Override{Spec: want.Spec},
					servicegen.OverrideOptions{Ports: servicegen.PortsReplace, Allow: allowed},
				),
			)
			requireServices(t, []*corev1.Service{want}, []*corev1.Service{got})
			_, err := servicegen.ApplyOverride(
				base,
				servicegen.Override{Spec: want.Spec},
				servicegen.OverrideOptions{Allow: allowed, Reject: []servicegen.Field{f}},
			)
			assert.ErrorContains(t, err, string(f))
		})
	}
}
