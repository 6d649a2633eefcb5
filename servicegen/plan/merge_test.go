package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestEveryFieldIsClassified(t *testing.T) {
	assert.Empty(t, fixture.Unclassified(), "give each a row in internal/rules")
	constants := []plan.Field{
		plan.FieldType, plan.FieldPorts, plan.FieldSelector, plan.FieldExternalName,
		plan.FieldClusterIP, plan.FieldClusterIPs, plan.FieldIPFamilies, plan.FieldIPFamilyPolicy,
		plan.FieldHealthCheckNodePort, plan.FieldExternalIPs, plan.FieldExternalTrafficPolicy,
		plan.FieldInternalTrafficPolicy, plan.FieldTrafficDistribution, plan.FieldPublishNotReadyAddresses,
		plan.FieldSessionAffinity, plan.FieldSessionAffinityConfig, plan.FieldLoadBalancerIP,
		plan.FieldLoadBalancerClass, plan.FieldLoadBalancerSourceRanges, plan.FieldAllocateLoadBalancerNodePorts,
	}
	for f := range rules.SpecFields {
		assert.Contains(t, constants, f.Field)
		_, isExercised := fixture.SpecEdits()[f.Field]
		assert.Equal(t, f.Class != rules.Allocated, isExercised, "%s in fixture.SpecEdits", f.Field)
	}
}

func TestMergeNeedsARecreateExactlyWhenTheServerDid(t *testing.T) {
	cases := fixture.Transitions()
	require.Len(t, cases, 133)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			merged, err := plan.Merge(c.To, stored(t, c.From), plan.MergeOptions{})
			switch c.Name {
			case "controller-owner-change":
				require.NoError(t, err)
				assert.Equal(t, c.To.OwnerReferences, merged.Service.OwnerReferences, "the reference that we set is replaced")
			case "cluster-ip-respell-ipv6-pin":
				assert.Equal(t, plan.Merged{}, merged, "two spellings of one IP are equal")
			default:
				require.NoError(t, err)
				assert.Equal(t, c.InPlace, len(merged.Frozen) == 0)
			}
		})
	}
}

func TestMergeRefuses(t *testing.T) {
	const alias = "type: ExternalName, externalName: a, ports: [{port: 80, nodePort: 30001}]"
	tooManyPorts := fixture.Web("")
	tooManyPorts.Spec.Ports = make([]corev1.ServicePort, policy.MaxPorts+1)
	tooManyAddresses := fixture.Web("")
	tooManyAddresses.Spec.ExternalIPs = make([]string, policy.MaxEntriesInSet)
	fullAnnotations := fixture.Web("")
	fullAnnotations.Annotations = map[string]string{"a": strings.Repeat("x", 256<<10-1)}
	for _, c := range []struct {
		name          string
		desired, live *corev1.Service
		opts          plan.MergeOptions
		want          []string
	}{
		{
			name: "no desired Service",
			want: []string{"desired"},
		},
		{
			name:    "another Service",
			desired: fixture.Service("edge/db", ""),
			live:    fixture.Web(""),
			want:    []string{"metadata.name", "metadata.namespace"},
		},
		{
			name:    "a nodePort on an ExternalName, even if live has it",
			desired: fixture.Web(alias),
			live:    fixture.Web(alias),
			want:    []string{"spec.ports[0].nodePort"},
		},
		{
			name:    "a field that the desired type forbids, and that live did not leave behind",
			desired: fixture.Web("loadBalancerClass: other"),
			live:    fixture.Web("type: LoadBalancer, loadBalancerClass: a"),
			want:    []string{"spec.loadBalancerClass"},
		},
		{
			name:    "too many ports",
			desired: tooManyPorts,
			want:    []string{"spec.ports"},
		},
		{
			name:    "too many ports, even if live has them",
			desired: tooManyPorts,
			live:    tooManyPorts,
			want:    []string{"spec.ports"},
		},
		{
			name:    "too many keys and addresses",
			desired: tooManyAddresses,
			want:    []string{"desired"},
		},
		{
			name:    "annotations with no room for the record, on create",
			desired: fullAnnotations,
			want:    []string{"metadata.annotations"},
		},
		{
			name:    "annotations with no room for the record, on update",
			desired: fullAnnotations,
			live:    fixture.Web(""),
			want:    []string{"metadata.annotations"},
		},
		{
			name:    "what only a strict server refuses",
			desired: fixture.Web("externalIPs: [192.0.02.1]"),
			opts:    plan.MergeOptions{ServerVersion: version.MajorMinor(1, 36)},
			want:    []string{"spec.externalIPs[0]"},
		},
		{
			name:    "a write of what the named version refuses, even if live has it",
			desired: fixture.Web("type: LoadBalancer, ports: [{port: 10250}], labels: {a: b}"),
			live:    fixture.Web("type: LoadBalancer, ports: [{port: 10250}]"),
			opts:    plan.MergeOptions{ServerVersion: version.MajorMinor(1, 32)},
			want:    []string{"spec.ports[0]"},
		},
		{
			name:    "bad options and a bad Service, all at once",
			desired: fixture.Web("sessionAffinity: Cookie"),
			opts: plan.MergeOptions{
				Scope:      plan.Only("ports"),
				RecreateOn: []plan.Field{plan.FieldKey(plan.FieldPorts, "a")},
				Record:     plan.RecordAt("svckit/claim"),
			},
			want: []string{"Scope[0]", "RecreateOn[0]", "Record", "spec.sessionAffinity"},
		},
		{
			name:    "parts of ports in a scope where they mean nothing",
			desired: fixture.Web(""),
			opts:    plan.MergeOptions{Scope: plan.Exactly(plan.FieldLabels, plan.FieldAppProtocol).Except(plan.FieldPortOrder)},
			want:    []string{"Scope[1]", "Scope[0]"},
		},
		{
			name:    "a seed without a record",
			desired: fixture.Web(""),
			opts:    plan.MergeOptions{Record: plan.NoRecord().SeededFromManager("old")},
			want:    []string{"Record"},
		},
		{
			name:    "a seed of no field and from no manager",
			desired: fixture.Web(""),
			opts:    plan.MergeOptions{Record: plan.Record{}.SeededWith("tier").SeededFromManager("")},
			want:    []string{"Record[0]", "Record"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			merged, err := plan.Merge(c.desired, c.live, c.opts)
			assert.Equal(t, c.want, fixture.InvalidPaths(err))
			assert.Equal(t, plan.Merged{}, merged)
		})
	}
}

func TestAStrictServerKeepsAnOldValueInAnUpdateButNotInARecreate(t *testing.T) {
	opts := plan.MergeOptions{ServerVersion: version.MajorMinor(1, 36)}
	live := stored(t, fixture.Web(""))
	live.Spec.ExternalIPs = []string{"192.0.02.1"}
	_, err := plan.Merge(fixture.Web("type: NodePort"), live, opts)
	assert.NoError(t, err)
	_, err = plan.Merge(fixture.Web("clusterIP: None"), live, opts)
	assert.ErrorAs(t, err, new(*plan.BlockedError))
}

func TestWhatAnUpdateIsExcused(t *testing.T) {
	const annotated = "type: LoadBalancer, annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "
	const inField = "type: LoadBalancer, loadBalancerSourceRanges: "
	strict := version.MajorMinor(1, 37)
	for _, c := range []struct {
		name          string
		server        *version.Version
		live, desired *corev1.Service
		isRefused     bool
	}{
		{
			name:    "an annotation with host bits, while its text stays",
			server:  strict,
			live:    fixture.Web(annotated + "10.1.2.3/8}"),
			desired: fixture.Web(annotated + "10.1.2.3/8}, labels: {a: x}"),
		},
		{
			name:      "not that annotation once it gains a range",
			server:    strict,
			live:      fixture.Web(annotated + "10.1.2.3/8}"),
			desired:   fixture.Web(annotated + "'10.1.2.3/8,192.0.2.0/24'}"),
			isRefused: true,
		},
		{
			name:      "not its value once it moves to the field",
			server:    strict,
			live:      fixture.Web(annotated + "10.1.2.3/8}"),
			desired:   fixture.Web(inField + "[10.1.2.3/8]"),
			isRefused: true,
		},
		{
			name:    "a value in the field, though the field gains a range",
			server:  strict,
			live:    fixture.Web(inField + "[10.1.2.3/8]"),
			desired: fixture.Web(inField + "[10.1.2.3/8, 192.0.2.0/24]"),
		},
		{
			name:    "a name that starts with a digit, with no version",
			live:    fixture.Service("3scale", ""),
			desired: fixture.Service("3scale", "type: NodePort"),
		},
		{
			name:      "not that name on 1.33",
			server:    version.MajorMinor(1, 33),
			live:      fixture.Service("3scale", ""),
			desired:   fixture.Service("3scale", "type: NodePort"),
			isRefused: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			merged, err := plan.Merge(c.desired, c.live, plan.MergeOptions{ServerVersion: c.server})
			assert.Equal(t, c.isRefused, err != nil, "%v", err)
			assert.Equal(t, c.isRefused, merged.Service == nil)
		})
	}
}

func TestMergeInto(t *testing.T) {
	const blank = "ports: null, selector: null, "
	for _, c := range []struct {
		name                string
		desired, live, want *corev1.Service
		opts                plan.MergeOptions
	}{
		{
			name:    "a blank Service keeps what the caller put on it",
			desired: fixture.Web("clusterIP: None, labels: {a: x}"),
			live:    fixture.Web(blank + "labels: {mine: x}"),
			want:    fixture.Web("clusterIP: None, labels: {mine: x, a: x}, annotations: {svckit/managed: 'v1;labels=a'}"),
		},
		{
			name:    "a blank Service loses labels that are wholly ours",
			desired: fixture.Web("labels: {a: x}"),
			live:    fixture.Web(blank + "labels: {stale: x}, annotations: {mine: x}"),
			opts:    plan.MergeOptions{Scope: plan.Exactly(plan.FieldLabels), Record: plan.NoRecord()},
			want:    fixture.Web("labels: {a: x}, annotations: {mine: x}"),
		},
		{
			name:    "a blank Service lends its name",
			desired: fixture.Service("/", ""),
			live:    fixture.Web(blank),
			want:    fixture.Web(""),
		},
		{
			name:    "a blank Service gets each finalizer once",
			desired: fixture.Web("finalizers: [example.com/a, example.com/b]"),
			live:    fixture.Web(blank + "finalizers: [example.com/a]"),
			want:    fixture.Web("finalizers: [example.com/a, example.com/b]"),
		},
		{
			name:    "a fake client's Service keeps its cluster IP and finalizers",
			desired: fixture.Web("finalizers: [example.com/a], ports: [{port: 81}]"),
			live:    fixture.Web("finalizers: [example.com/a], clusterIP: 10.96.0.7"),
			want:    fixture.Web("finalizers: [example.com/a], clusterIP: 10.96.0.7, ports: [{port: 81}]"),
		},
		{
			name:    "a fake client's Service keeps its nodePorts and gains no defaults",
			desired: fixture.Web("type: NodePort"),
			live:    fixture.Web("type: LoadBalancer, ports: [{name: http, port: 80, nodePort: 31000}]"),
			want:    fixture.Web("type: NodePort, ports: [{name: http, port: 80, nodePort: 31000}]"),
		},
		{
			name:    "a fake client's Service keeps the defaults that it has",
			desired: fixture.Web("clusterIP: None, selector: {app: v2}"),
			live:    fixture.Web("type: ClusterIP, sessionAffinity: None, clusterIP: None, clusterIPs: [None]"),
			want: fixture.Web("type: ClusterIP, sessionAffinity: None, clusterIP: None, clusterIPs: [None], " +
				"selector: {app: v2}"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			require.NoError(t, plan.MergeInto(c.desired, c.live, c.opts))
			assert.Equal(t, c.want, c.live)
		})
	}
}

func TestMergeIntoLeavesLiveAsItWasIfItNeedsARecreate(t *testing.T) {
	live := stored(t, fixture.Web(""))
	before := live.DeepCopy()
	var blocked *plan.BlockedError
	require.ErrorAs(t, plan.MergeInto(fixture.Web("clusterIP: None"), live, plan.MergeOptions{}), &blocked)
	assert.Equal(t, []plan.Field{plan.FieldClusterIP}, blocked.Fields)
	assert.Equal(t, before, live)
}

func TestMergeIntoGivesAllProblemsAtOnce(t *testing.T) {
	err := plan.MergeInto(nil, nil, plan.MergeOptions{Scope: plan.Only("ports")})
	assert.Equal(t, []string{"live", "Scope[0]", "desired"}, fixture.InvalidPaths(err))

	err = plan.MergeInto(fixture.Service("db", "sessionAffinity: Cookie"), fixture.Web("ports: null"), plan.MergeOptions{})
	assert.Equal(t, []string{"metadata.name", "spec.sessionAffinity"}, fixture.InvalidPaths(err))
}

func TestTheBodyForAStoredServiceHasTheDefaults(t *testing.T) {
	desired := fixture.Web("type: LoadBalancer, ports: [{port: 81}]")
	body := fixture.Must(plan.Merge(desired, stored(t, fixture.Web("")), plan.MergeOptions{})).Service
	assert.Equal(t, apiserver.Defaulted(body), body)
}
