package plan_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/plan"
)

const recreateNoteKey = "svckit/recreate"

func TestWrite(t *testing.T) {
	for _, c := range []struct {
		name       string
		live, body *corev1.Service
		policy     plan.RecreatePolicy
		want       []plan.Action
		says       string
	}{
		{name: "no live Service is a create", body: fixture.Web(""), want: []plan.Action{plan.Create}},
		{name: "no difference is no write", live: fixture.Web(""), body: fixture.Web(""), want: []plan.Action{plan.None}},
		{
			name: "svckit's own keys count",
			live: fixture.Web(""),
			body: fixture.Web("labels: {svckit/tenant: red}"),
			want: []plan.Action{plan.Update},
		},
		{
			name: "a dropped selector warns of the pods that stay",
			live: fixture.Web(""),
			body: fixture.Web("selector: null"),
			want: []plan.Action{plan.Update},
			says: "leaves the old pods",
		},
		{
			name:   "a frozen field is a recreate",
			live:   fixture.Web("clusterIP: 10.96.0.7"),
			body:   fixture.Web("clusterIP: None"),
			policy: plan.RecreateIfLossless,
			want:   []plan.Action{plan.Recreate},
		},
		{
			name:   "behind a finalizer it is a delete and a wait",
			live:   fixture.Web("clusterIP: 10.96.0.7, finalizers: [example.com/lb]"),
			body:   fixture.Web("clusterIP: None"),
			policy: plan.RecreateAlways,
			want:   []plan.Action{plan.Delete, plan.Wait},
		},
		{
			name:   "the text Never allows no recreate",
			live:   fixture.Web("clusterIP: 10.96.0.7"),
			body:   fixture.Web("clusterIP: None"),
			policy: "Never",
			want:   []plan.Action{plan.Blocked},
			says:   "not allowed",
		},
		{
			name:   "annotations that leave no room for a note allow no recreate",
			live:   fixture.Web("clusterIP: 10.96.0.7, annotations: {a: " + strings.Repeat("x", 262_000) + "}"),
			body:   fixture.Web("clusterIP: None"),
			policy: plan.RecreateAlways,
			want:   []plan.Action{plan.Blocked},
			says:   "no room",
		},
		{name: "an unknown policy is invalid", body: fixture.Web(""), policy: "Often", want: []plan.Action{plan.Invalid}, says: "Recreate"},
		{name: "a nil body is invalid", want: []plan.Action{plan.Invalid}, says: "body"},
	} {
		t.Run(c.name, func(t *testing.T) {
			steps, err := plan.Write(c.live, c.body, plan.WriteOptions{Recreate: c.policy})
			if err != nil {
				steps = append(steps, plan.Refusal(fixture.Key("web"), err))
			}
			var actions []plan.Action
			for _, step := range steps {
				actions = append(actions, step.Action)
			}
			assert.Equal(t, c.want, actions)
			assert.Contains(t, steps[0].Reason, c.says)
		})
	}
}

// recorded returns the live set of a Service that is ours with no claim.
func recorded(svc *corev1.Service) []*corev1.Service {
	svc.Annotations = map[string]string{"svckit/managed": "v1"}
	return []*corev1.Service{svc}
}

func TestComputeTakesNeverFromAFlag(t *testing.T) {
	live := recorded(fixture.Web("clusterIP: 10.96.0.7"))
	p, err := plan.Compute(fixture.Services("web: clusterIP: None"), live, plan.Options{Recreate: "Never"})
	require.NoError(t, err)
	assert.Equal(t, plan.Blocked, p.Steps[0].Action)
}

func TestWriteStepsCarryTheWarningsOfTheirVersion(t *testing.T) {
	desired := fixture.Services("web: externalIPs: [192.0.2.1]")
	for name, live := range map[string][]*corev1.Service{
		"create":   nil,
		"update":   recorded(fixture.Web("")),
		"recreate": recorded(fixture.Web("clusterIP: None")),
	} {
		t.Run(name, func(t *testing.T) {
			stepOn := func(minor uint) plan.Step {
				merge := plan.MergeOptions{ServerVersion: version.MajorMinor(1, minor)}
				return fixture.Must(plan.Compute(desired, live, plan.Options{Recreate: plan.RecreateAlways, Merge: merge})).Steps[0]
			}
			assert.Empty(t, stepOn(35).Warnings)
			step := stepOn(36)
			assert.EqualValues(t, name, step.Action)
			require.Len(t, step.Warnings, 1)
			assert.Contains(t, step.Warnings[0], "spec.externalIPs")
		})
	}
}

func TestARecreateBehindAFinalizerNeedsADesiredServiceThatCanStandAlone(t *testing.T) {
	// This range is out of scope for the merge, but the later create would send it.
	const legacy = "type: LoadBalancer, loadBalancerSourceRanges: [10.1.2.3/8]"
	live := recorded(fixture.Web("finalizers: [example.com/lb], loadBalancerClass: a, type: LoadBalancer"))
	opts := plan.Options{Recreate: plan.RecreateAlways}
	opts.Merge.Scope = plan.Except(plan.FieldLoadBalancerSourceRanges)

	step := fixture.Must(plan.Compute(fixture.Services("web: loadBalancerClass: b, "+legacy), live, opts)).Steps[0]
	assert.Equal(t, plan.Blocked, step.Action)
	assert.Contains(t, step.Reason, "loadBalancerSourceRanges")
}

// The sample is a Service as it was put back after this desired one was refused.
func TestTheStoredNoteOfAFailedRecreate(t *testing.T) {
	const refused = "type: NodePort, labels: {tier: gold}, ipFamilies: [IPv6]"
	for _, c := range []struct {
		name, desired string
		// note, if set, replaces the sample's.
		note string
		want plan.Action
	}{
		{name: "it blocks the same recreate", desired: refused, want: plan.Blocked},
		{name: "svckit's keys in desired make no difference", desired: refused + ", annotations: {svckit/x: z}", want: plan.Blocked},
		{name: "another desired Service is tried", desired: refused + ", annotations: {a: b}", want: plan.Recreate},
		{name: "an unreadable note counts as none", desired: refused, note: "?", want: plan.Recreate},
		{name: "a newer note blocks every recreate", desired: refused + ", annotations: {a: b}", note: "v2;?", want: plan.Blocked},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := &corev1.Service{}
			require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile("../../testdata/formats/v2/undone.json")), live))
			if c.note != "" {
				live.Annotations[recreateNoteKey] = c.note
			}
			opts := plan.Options{Owner: fixture.Owner("main"), Recreate: plan.RecreateAlways}
			step := fixture.Must(plan.Compute(fixture.Services("web: "+c.desired), []*corev1.Service{live}, opts)).Steps[0]
			assert.Equal(t, c.want, step.Action, step.Reason)
			if step.Service != nil {
				assert.NotContains(t, step.Service.Annotations, recreateNoteKey)
			}
		})
	}
}

func TestWriteDoesNotRepeatARefusedRecreate(t *testing.T) {
	opts := plan.WriteOptions{Recreate: plan.RecreateAlways}
	recreate := fixture.Must(plan.Write(fixture.Web("clusterIP: 10.96.0.7"), fixture.Web("clusterIP: 10.96.0.8"), opts))[0]
	live := recreate.Live
	recreate.Notes.PutRefusal(live, errors.New("taken"))

	_, err := plan.Write(live, fixture.Web("clusterIP: 10.96.0.8, annotations: {svckit/agreed: later}"), opts)
	assert.ErrorContains(t, err, "taken")
	_, err = plan.Write(live, fixture.Web("clusterIP: 10.96.0.8, labels: {a: b}"), opts)
	assert.NoError(t, err, "another body is tried")

	edited := live.DeepCopy()
	edited.Labels = map[string]string{"a": "b"}
	update := fixture.Must(plan.Write(live, edited, opts))[0]
	assert.Contains(t, update.Service.Annotations, recreateNoteKey, "an update does not lift the block")
}

func TestWriteDoesNotRecreateForAValueThatACreateDidNotKeep(t *testing.T) {
	const balancer = "type: LoadBalancer, loadBalancerClass: "
	const allocated = ", clusterIP: 10.96.0.7, ports: [{name: http, port: 80, nodePort: 30001}]"
	opts := plan.WriteOptions{Recreate: plan.RecreateAlways}
	create := fixture.Must(plan.Write(nil, fixture.Web(balancer+"wanted"), opts))[0]
	live := fixture.Web(balancer + "forced" + allocated)
	create.Notes.PutNotKept(live, []plan.Field{plan.FieldLoadBalancerClass})

	_, err := plan.Write(live, fixture.Web(balancer+"wanted"+allocated), opts)
	assert.ErrorContains(t, err, "did not keep spec.loadBalancerClass")
	_, err = plan.Write(live, fixture.Web(balancer+"another"+allocated), opts)
	assert.NoError(t, err)
}

func ExampleWrite() {
	live := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.ServiceSpec{
			ClusterIP: "10.96.0.7",
			Selector:  map[string]string{"app": "web"},
			Ports:     []corev1.ServicePort{{Port: 80}},
		},
	}
	body := live.DeepCopy()
	body.Spec.ClusterIP = corev1.ClusterIPNone

	steps, err := plan.Write(live, body, plan.WriteOptions{Recreate: plan.RecreateIfLossless})
	fmt.Println(steps, err)
	// Output: [recreate shop/web: changing spec.clusterIP needs a recreate; drops connections until it is back] <nil>
}
