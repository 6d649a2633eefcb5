package endpoints_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// The sample is a slice as a release stored it. Never edit it: clusters have the same.
func TestTheStoredFormatIsKept(t *testing.T) {
	var sample *discoveryv1.EndpointSlice
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile("../../testdata/formats/v2/endpointslice.json")), &sample))
	svc, backends := stored("clusterIP: None"), slicetest.At("192.0.2.1")

	fresh := fixture.Must(endpoints.Compute(svc, backends, endpoints.Live{}, managed))
	assert.Equal(t, sample, fresh.Steps[0].Slice)
	settled := fixture.Must(
		endpoints.Compute(svc, backends, endpoints.Live{Slices: []*discoveryv1.EndpointSlice{sample}}, managed),
	)
	assert.Zero(t, settled.Writes())
}

func TestLabelsThatHideASliceFollowTheServiceBothWays(t *testing.T) {
	const proxyName = "service.kubernetes.io/service-proxy-name"
	for label, fields := range map[string]string{
		corev1.IsHeadlessService: "clusterIP: None",
		proxyName:                "labels: {" + proxyName + ": other}",
	} {
		t.Run(label, func(t *testing.T) {
			server, backends := newServer(t), slicetest.At("192.0.2.1")
			publish(t, server, stored(fields), backends, managed)
			assert.Contains(t, server.Slices()[0].Labels, label)
			publish(t, server, stored(""), backends, managed)
			assert.NotContains(t, server.Slices()[0].Labels, label)
		})
	}
}

func TestASliceOfAnEarlierServiceIsRepaired(t *testing.T) {
	server, svc, backends := newServer(t), stored(""), slicetest.At("192.0.2.1")
	publish(t, server, svc, backends, managed)
	svc.UID = "second"
	require.NoError(t, server.Seed(svc))

	p := publish(t, server, svc, backends, managed)

	assert.Equal(t, []plan.Action{plan.Update}, writesOf(p))
	owners := server.Slices()[0].OwnerReferences
	require.Len(t, owners, 1)
	assert.Equal(t, types.UID("second"), owners[0].UID)
}

func TestOurManagersHandWrittenSliceIsTakenOverInPlace(t *testing.T) {
	server := newServer(t, slicetest.Slice("by-hand", slicetest.Manager, `
		metadata: {labels: {team: a}, annotations: {note: b}},
		endpoints: [{addresses: [192.0.002.1, 192.0.2.9]}]`))

	p := publish(t, server, stored(""), slicetest.At("192.0.2.1"), managed)

	assert.Equal(t, []plan.Action{plan.Update}, writesOf(p))
	assert.Equal(t, []string{"192.0.2.1 http:80/TCP ready serving"}, slicetest.Lines(server.Slices()))
	assert.Equal(t, "a", server.Slices()[0].Labels["team"])
	assert.Equal(t, "b", server.Slices()[0].Annotations["note"])
}

func TestASliceThatIsNoLongerOursKeepsItsName(t *testing.T) {
	for _, label := range []string{discoveryv1.LabelManagedBy, discoveryv1.LabelServiceName} {
		t.Run(label, func(t *testing.T) {
			server, backends := newServer(t), slicetest.At("192.0.2.1")
			publish(t, server, stored(""), backends, managed)
			taken := server.Slices()[0]
			taken.Labels[label] = "other"
			taken = fixture.Must(server.UpdateSlice(t.Context(), taken))

			p := publish(t, server, stored(""), backends, managed)

			assert.Equal(t, []plan.Action{plan.Create}, writesOf(p))
			assert.Equal(t, taken, server.Slices()[0])
		})
	}
}

func TestASliceThatAFinalizerHoldsIsEmptied(t *testing.T) {
	server := newServer(t, slicetest.Slice("held", slicetest.Manager,
		"metadata: {finalizers: [example.com/hold]}, endpoints: [{addresses: [192.0.2.1]}, {addresses: [192.0.2.9]}]"))
	require.NoError(t, server.DeleteSlice(t.Context(), fixture.Key("held"), metav1.Preconditions{}))

	p := publish(t, server, stored(""), slicetest.At("192.0.2.1"), managed)

	assert.Equal(t, []plan.Action{plan.Create, plan.Update}, writesOf(p))
	assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
}

func TestSlicesFollowTheServicesLabels(t *testing.T) {
	type labels = map[string]string
	tests := []struct {
		name          string
		before, after labels
		// want leaves out the two labels that every slice has, and the one that someone else adds.
		want   labels
		record string
		writes int
	}{
		{
			name:   "a slice of the last release gains them in place",
			after:  labels{"b": "1", "a": "2"},
			want:   labels{"b": "1", "a": "2"},
			record: "v1;labels=a,b",
			writes: 1,
		},
		{
			name:   "a value follows",
			before: labels{"a": "1"},
			after:  labels{"a": "2"},
			want:   labels{"a": "2"},
			record: "v1;labels=a",
			writes: 1,
		},
		{name: "one that the Service loses goes", before: labels{"a": "1"}, want: labels{}, writes: 1},
		{name: "svckit's own are not copied", after: labels{"svckit/owner": "x"}, want: labels{}},
		{
			name:  "nor are those that Kubernetes reserves",
			after: labels{discoveryv1.LabelServiceName: "db", discoveryv1.LabelManagedBy: "x", corev1.IsHeadlessService: ""},
			want:  labels{},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, svc, backends := newServer(t), stored(""), slicetest.At("192.0.2.1")
			svc.Labels = tt.before
			publish(t, server, svc, backends, managed)
			edited := server.Slices()[0]
			edited.Labels["theirs"] = "kept"
			fixture.Must(server.UpdateSlice(t.Context(), edited))

			svc.Labels = tt.after
			p := publish(t, server, svc, backends, managed)

			tt.want["theirs"] = "kept"
			tt.want[discoveryv1.LabelServiceName] = "web"
			tt.want[discoveryv1.LabelManagedBy] = slicetest.Manager
			got := server.Slices()[0]
			assert.Equal(t, tt.writes, p.Writes())
			assert.Equal(t, edited.UID, got.UID)
			assert.Equal(t, tt.want, got.Labels)
			assert.Equal(t, tt.record, got.Annotations["svckit/managed"])
		})
	}
}

func TestALaterReleasesRecordOfASliceStays(t *testing.T) {
	later := slicetest.Slice("later", slicetest.Manager, "endpoints: [{addresses: [192.0.2.1]}]")
	later.Labels["a"] = "1"
	later.Annotations = map[string]string{"svckit/managed": "v2;labels=a"}
	server := newServer(t, later)

	publish(t, server, stored(""), slicetest.At("192.0.2.1"), managed)

	assert.Equal(t, later.Annotations, server.Slices()[0].Annotations)
	assert.Equal(t, later.Labels, server.Slices()[0].Labels)
}
