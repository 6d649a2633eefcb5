package servicegen_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/strategic"
)

type (
	fieldList    = []servicegen.Field
	servicePorts = []corev1.ServicePort
	overrideFunc = func(*corev1.Service, servicegen.Override, servicegen.OverrideOptions) (*corev1.Service, error)
)

func asPatch(changes servicegen.Override) servicegen.Override {
	metadata := map[string]keys{}
	if changes.Labels != nil {
		metadata["labels"] = changes.Labels
	}
	if changes.Annotations != nil {
		metadata["annotations"] = changes.Annotations
	}
	return servicegen.Override{
		Patch: fixture.Must(json.Marshal(map[string]any{"metadata": metadata, "spec": changes.Spec})),
	}
}

// waysToOverride returns each way in which a user's wish can arrive.
func waysToOverride() map[string]overrideFunc {
	patched := func(apply overrideFunc) overrideFunc {
		return func(svc *corev1.Service, changes servicegen.Override, opts servicegen.OverrideOptions) (*corev1.Service, error) {
			return apply(svc, asPatch(changes), opts)
		}
	}
	under := func(rule servicegen.PortRule) overrideFunc {
		return func(svc *corev1.Service, changes servicegen.Override, opts servicegen.OverrideOptions) (*corev1.Service, error) {
			opts.Ports = rule
			return servicegen.ApplyOverride(svc, changes, opts)
		}
	}
	return map[string]overrideFunc{
		"by number":       under(servicegen.PortsByNumber),
		"by name":         under(servicegen.PortsByName),
		"replacing":       under(servicegen.PortsReplace),
		"merge patch":     patched(servicegen.ApplyOverride),
		"strategic":       strategic.ApplyOverride,
		"strategic patch": patched(strategic.ApplyOverride),
	}
}

func TestWhatReachesOthersMustBeAllowed(t *testing.T) {
	const pin, gateway = "metallb.io/loadBalancerIPs", "topology.istio.io/network"
	for _, c := range []struct {
		name      string
		changes   servicegen.Override
		refused   []string
		allowedBy servicegen.Field
	}{
		{
			name:    "another selector",
			changes: servicegen.Override{Spec: corev1.ServiceSpec{Selector: keys{"app": "db"}}},
			refused: []string{"spec.selector[app]"}, allowedBy: plan.FieldSelector,
		},
		{
			name:    "one more key in the selector",
			changes: servicegen.Override{Spec: corev1.ServiceSpec{Selector: keys{"app": "web", "role": "a"}}},
			refused: []string{"spec.selector[role]"}, allowedBy: plan.FieldKey(plan.FieldSelector, "role"),
		},
		{
			name:    "an external address",
			changes: servicegen.Override{Spec: corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}}},
			refused: []string{"spec.externalIPs"}, allowedBy: plan.FieldExternalIPs,
		},
		{
			name:    "a load balancer's address",
			changes: servicegen.Override{Spec: corev1.ServiceSpec{LoadBalancerIP: "192.0.2.1"}},
			refused: []string{"spec.loadBalancerIP"}, allowedBy: plan.FieldLoadBalancerIP,
		},
		{
			name:    "the same in an annotation",
			changes: servicegen.Override{Annotations: keys{pin: "192.0.2.1"}},
			refused: []string{"metadata.annotations[" + pin + "]"}, allowedBy: plan.FieldKey(plan.FieldAnnotations, "metallb.io/*"),
		},
		{
			name:    "a label that a mesh routes by",
			changes: servicegen.Override{Labels: keys{gateway: "east"}},
			refused: []string{"metadata.labels[" + gateway + "]"}, allowedBy: plan.FieldLabels,
		},
		{
			name:    "type ExternalName",
			changes: servicegen.Override{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "a.example"}},
			refused: []string{"spec.externalName", "spec.type"}, allowedBy: plan.FieldExternalName,
		},
	} {
		for way, apply := range waysToOverride() {
			t.Run(c.name+"/"+way, func(t *testing.T) {
				base, listed := fixture.Web(""), fieldList{c.allowedBy}
				_, err := apply(base, c.changes, servicegen.OverrideOptions{})
				assert.Equal(t, c.refused, fixture.InvalidPaths(err))
				assert.ErrorContains(t, err, "OverrideOptions.Allow")

				allowed, err := apply(base, c.changes, servicegen.OverrideOptions{Allow: listed})
				require.NoError(t, err)
				assert.NotEqual(t, base, allowed)

				_, err = apply(allowed, c.changes, servicegen.OverrideOptions{})
				assert.NoError(t, err, "repeating the author's value is no change")

				_, err = apply(base, c.changes, servicegen.OverrideOptions{Allow: listed, Reject: listed})
				assert.Error(t, err, "Reject wins")
			})
		}
	}
}

func TestLocksAndAllow(t *testing.T) {
	type options = servicegen.OverrideOptions
	ours := fieldList{plan.FieldKey(plan.FieldLabels, "example.com/*")}
	for _, c := range []struct {
		name, base string
		changes    servicegen.Override
		opts       options
		want       string
		refused    []string
	}{
		{
			name:    "an ignored field needs no Allow",
			changes: servicegen.Override{Spec: spec("externalIPs: [192.0.2.1], selector: {app: db}")},
			opts:    options{Ignore: fieldList{plan.FieldExternalIPs, plan.FieldSelector}},
		},
		{
			name:    "the selector cannot be removed",
			changes: servicegen.Override{Patch: []byte(`{"spec": {"selector": null}}`)},
			refused: []string{"spec.selector[app]"},
		},
		{
			name: "an address can be given up", base: "externalIPs: [192.0.2.1]",
			changes: servicegen.Override{Patch: []byte(`{"spec": {"externalIPs": null}}`)},
		},
		{
			name: "a name that lingers does not open type ExternalName", base: "externalName: a.example",
			changes: servicegen.Override{Spec: spec("type: ExternalName")},
			opts:    options{Allow: fieldList{plan.FieldSelector}},
			refused: []string{"spec.type"},
		},
		{
			name:    "a chart's labels are no threat to traffic",
			changes: servicegen.Override{Labels: keys{"app.kubernetes.io/instance": "a"}},
			want:    "labels: {app.kubernetes.io/instance: a}",
		},
		{
			name:    "Allow is not the list of all that is open",
			opts:    options{Allow: fieldList{plan.FieldSelector, plan.FieldType, plan.FieldKey(plan.FieldLabels, "a b")}},
			refused: []string{"Allow[1]", "Allow[2]"},
		},
		{
			name: "a rejected prefix holds for old and new keys", base: "labels: {example.com/a: x}",
			changes: servicegen.Override{Labels: keys{"example.com/a": "z", "example.com/b": "z", "c": "z"}},
			opts:    options{Reject: ours},
			refused: []string{"metadata.labels[example.com/a]", "metadata.labels[example.com/b]"},
		},
		{
			name: "an ignored prefix leaves the other keys to the user", base: "labels: {example.com/a: x}",
			changes: servicegen.Override{Labels: keys{"example.com/a": "z", "example.com/b": "z", "c": "z"}},
			opts:    options{Ignore: ours},
			want:    "labels: {example.com/a: x, c: z}",
		},
		{
			name:    "a lock that can match no key is the author's mistake",
			opts:    options{Ignore: fieldList{plan.FieldKey(plan.FieldLabels, "*.example.com/a")}},
			refused: []string{"Ignore[0]"},
		},
		{
			name: "locked node ports include the health check's", base: "type: LoadBalancer, externalTrafficPolicy: Local",
			changes: servicegen.Override{Spec: spec("healthCheckNodePort: 30001")},
			opts:    options{Reject: fieldList{plan.FieldNodePorts}},
			refused: []string{"spec.healthCheckNodePort"},
		},
		{
			name: "a change of type cannot drop a locked pin", base: "type: NodePort, ports: [{port: 80, nodePort: 30001}]",
			changes: servicegen.Override{Spec: spec("type: ClusterIP")},
			opts:    options{Ignore: fieldList{plan.FieldNodePorts}},
			refused: []string{"spec.ports[80/TCP].nodePort"},
		},
	} {
		for way, apply := range map[string]overrideFunc{"plain": servicegen.ApplyOverride, "strategic": strategic.ApplyOverride} {
			t.Run(c.name+"/"+way, func(t *testing.T) {
				got, err := apply(fixture.Web(c.base), c.changes, c.opts)
				require.Equal(t, c.refused, fixture.InvalidPaths(err), "%v", err)
				if err == nil {
					requireServices(t, []*corev1.Service{fixture.Web(c.want)}, []*corev1.Service{got})
				}
			})
		}
	}
}

func TestAUsersTextIsQuotedInErrors(t *testing.T) {
	const inJSON, quoted = `x\n\u001b[2J\u202e`, `x\n\x1b[2J\u202e`
	locked := servicegen.OverrideOptions{Reject: fieldList{plan.FieldLabels}}
	for name, patch := range map[string]string{
		"an unknown field":            `{"spec": {"` + inJSON + `": 1}}`,
		"a key with a mistyped value": `{"metadata": {"annotations": {"` + inJSON + `": 1}}}`,
		"an invalid key":              `{"metadata": {"annotations": {"` + inJSON + `": "a"}}}`,
		"a locked key":                `{"metadata": {"labels": {"` + inJSON + `": "a"}}}`,
		"a key over a null":           `{"` + inJSON + `": [null]}`,
		"a directive":                 `{"spec": {"$patch": "` + inJSON + `", "type": "` + inJSON + `"}}`,
	} {
		for way, apply := range map[string]overrideFunc{"plain": servicegen.ApplyOverride, "strategic": strategic.ApplyOverride} {
			t.Run(name+"/"+way, func(t *testing.T) {
				_, err := apply(fixture.Web(""), servicegen.Override{Patch: []byte(patch)}, locked)
				var invalid *servicegen.InvalidError
				require.ErrorAs(t, err, &invalid)
				requireOnePrintableLine(t, invalid)
				requireOnePrintableLine(t, invalid.Errors.ToAggregate())
				if name != "a directive" || way == "strategic" { // To a plain patch it is an unknown field.
					assert.ErrorContains(t, err, quoted)
				}
			})
		}
	}
}

// etcd has one port, which leads to the pods' port "grpc".
func etcd() *corev1.Service {
	return fixture.Web("type: NodePort, ports: [{name: client, port: 2379, targetPort: grpc, nodePort: 30001}]")
}

func TestLocksOnPartsOfPorts(t *testing.T) {
	grpc, admin := intstr.FromString("grpc"), intstr.FromInt32(9000)
	ours := etcd().Spec.Ports[0]
	for _, c := range []struct {
		name   string
		lock   servicegen.Field
		listed servicePorts
		// rejected is the error under Reject. Under Ignore the result is ignored, or with none, the same error.
		rejected []string
		ignored  servicePorts
	}{
		{
			name: "our port cannot be led elsewhere", lock: plan.FieldTargetPorts,
			listed:   servicePorts{{Name: "client", Port: 2379, TargetPort: admin, NodePort: 30001}},
			rejected: []string{"spec.ports[0].targetPort"},
			ignored:  servicePorts{ours},
		},
		{
			name: "a new port cannot name an internal one", lock: plan.FieldTargetPorts,
			listed:   servicePorts{ours, {Name: "admin", Port: 443, TargetPort: admin}},
			rejected: []string{"spec.ports[1].targetPort"},
		},
		{
			name: "nor reach it by its own number", lock: plan.FieldTargetPorts,
			listed:   servicePorts{ours, {Name: "admin", Port: 9000}},
			rejected: []string{"spec.ports[1].targetPort"},
		},
		{
			name: "nor by another protocol", lock: plan.FieldTargetPorts,
			listed:   servicePorts{ours, {Name: "gossip", Port: 2379, Protocol: udp, TargetPort: grpc}},
			rejected: []string{"spec.ports[1].targetPort"},
		},
		{
			name: "a new port may lead to our target", lock: plan.FieldTargetPorts,
			listed:  servicePorts{ours, {Name: "tls", Port: 443, TargetPort: grpc}},
			ignored: servicePorts{ours, {Name: "tls", Port: 443, TargetPort: grpc}},
		},
		{
			name: "our pin cannot be changed", lock: plan.FieldNodePorts,
			listed:   servicePorts{{Name: "client", Port: 2379, NodePort: 30002}},
			rejected: []string{"spec.ports[0].nodePort"},
			ignored:  servicePorts{ours},
		},
		{
			name: "a new port cannot have a pin", lock: plan.FieldNodePorts,
			listed:   servicePorts{ours, {Name: "tls", Port: 443, NodePort: 30002}},
			rejected: []string{"spec.ports[1].nodePort"},
			ignored:  servicePorts{ours, {Name: "tls", Port: 443}},
		},
	} {
		for way, apply := range waysToOverride() {
			t.Run(c.name+"/"+way, func(t *testing.T) {
				changes := servicegen.Override{Spec: corev1.ServiceSpec{Ports: c.listed}}
				_, err := apply(etcd(), changes, servicegen.OverrideOptions{Reject: fieldList{c.lock}})
				assert.Equal(t, c.rejected, fixture.InvalidPaths(err), "%v", err)

				got, err := apply(etcd(), changes, servicegen.OverrideOptions{Ignore: fieldList{c.lock}})
				if c.ignored == nil {
					assert.Equal(t, c.rejected, fixture.InvalidPaths(err), "%v", err)
					return
				}
				require.NoError(t, err)
				want := etcd()
				want.Spec.Ports = c.ignored
				requireServices(t, []*corev1.Service{want}, []*corev1.Service{got})
			})
		}
	}
}

func TestNoListOfPortsGetsRoundALock(t *testing.T) {
	var choices servicePorts
	for _, name := range []string{"client", "other"} {
		for _, id := range []shape.PortID{{Number: 2379}, {Number: 9000}, {Number: 2379, Protocol: udp}} {
			for _, target := range []intstr.IntOrString{{}, intstr.FromInt32(9000)} {
				for _, nodePort := range []int32{0, 30001, 30002} {
					choices = append(choices, corev1.ServicePort{
						Name: name, Port: id.Number, Protocol: id.Protocol, TargetPort: target, NodePort: nodePort,
					})
				}
			}
		}
	}
	var lists []servicePorts
	for _, first := range choices {
		lists = append(
			lists,
			servicePorts{first},
			servicePorts{first, {Name: "tls", Port: 443, TargetPort: intstr.FromString("grpc")}},
		)
	}
	locks := fieldList{plan.FieldTargetPorts, plan.FieldNodePorts}
	for way, apply := range waysToOverride() {
		for _, opts := range []servicegen.OverrideOptions{{Reject: locks}, {Ignore: locks}} {
			accepted := 0
			for _, listed := range lists {
				got, err := apply(etcd(), servicegen.Override{Spec: corev1.ServiceSpec{Ports: listed}}, opts)
				if err != nil {
					continue
				}
				accepted++
				assert.Equal(t, shape.NodePorts(&etcd().Spec), shape.NodePorts(&got.Spec), "%s: %v", way, listed)
				for _, port := range got.Spec.Ports {
					assert.Equal(t, intstr.FromString("grpc"), port.TargetPort, "%s: %v", way, listed)
					assert.Equal(t, tcp, shape.Protocol(port.Protocol), "%s: %v", way, listed)
				}
			}
			assert.NotZero(t, accepted, way)
		}
	}
}

func TestAPortThatTakesOurNameHasOurTarget(t *testing.T) {
	patch := func(text string) servicegen.Override { return servicegen.Override{Patch: []byte(text)} }
	renumbered := servicegen.Override{Spec: corev1.ServiceSpec{Ports: servicePorts{{Name: "client", Port: 443}}}}
	ways := waysToOverride()
	for _, c := range []struct {
		name    string
		apply   overrideFunc
		changes servicegen.Override
		want    int32
	}{
		{"by number", ways["by number"], renumbered, 2379},
		{"by name", ways["by name"], renumbered, 2379},
		{"replacing", ways["replacing"], renumbered, 2379},
		{"in a merge patch", servicegen.ApplyOverride, patch(`{"spec": {"ports": [{"name": "client", "port": 443}]}}`), 2379},
		{
			"in a strategic patch that deletes ours", strategic.ApplyOverride,
			patch(`{"spec": {"ports": [{"port": 2379, "$patch": "delete"}, {"name": "client", "port": 443}]}}`), 2379,
		},
		{
			"unless it names one", servicegen.ApplyOverride,
			patch(`{"spec": {"ports": [{"name": "client", "port": 443, "targetPort": 8443}]}}`), 8443,
		},
		{
			"unless it unsets it", servicegen.ApplyOverride,
			patch(`{"spec": {"ports": [{"name": "client", "port": 443, "targetPort": null}]}}`), 443,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := c.apply(fixture.Web("ports: [{name: client, port: 2379}]"), c.changes, servicegen.OverrideOptions{})
			require.NoError(t, err)
			users := got.Spec.Ports[len(got.Spec.Ports)-1]
			assert.Equal(t, "client", users.Name)
			assert.Equal(t, intstr.FromInt32(c.want), shape.TargetPort(&users))
		})
	}
}
