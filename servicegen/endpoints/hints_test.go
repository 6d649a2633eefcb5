package endpoints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/endpoints"
)

func hints(zone, node string) *discoveryv1.EndpointHints {
	h := &discoveryv1.EndpointHints{}
	if zone != "" {
		h.ForZones = []discoveryv1.ForZone{{Name: zone}}
	}
	if node != "" {
		h.ForNodes = []discoveryv1.ForNode{{Name: node}}
	}
	return h
}

func distributed(how string) *corev1.Service {
	svc := stored("")
	if how != "" {
		svc.Spec.TrafficDistribution = &how
	}
	return svc
}

func TestHintsFollowTrafficDistribution(t *testing.T) {
	placed := endpoints.Backend{Address: "192.0.2.1", Zone: "z", NodeName: "n"}
	automatic := distributed("PreferClose")
	automatic.Annotations = map[string]string{corev1.AnnotationTopologyMode: "Auto"}
	tests := []struct {
		name    string
		svc     *corev1.Service
		backend endpoints.Backend
		want    *discoveryv1.EndpointHints
		warns   bool
	}{
		{name: "PreferClose", svc: distributed("PreferClose"), backend: placed, want: hints("z", "")},
		{name: "PreferSameZone", svc: distributed("PreferSameZone"), backend: placed, want: hints("z", "")},
		{name: "PreferSameNode", svc: distributed("PreferSameNode"), backend: placed, want: hints("z", "n")},
		{name: "none", svc: distributed(""), backend: placed},
		{name: "the annotation overrules the field", svc: automatic, backend: placed},
		{
			name:    "a backend moves",
			svc:     distributed("PreferClose"),
			backend: endpoints.Backend{Address: "192.0.2.1", Zone: "y"},
			want:    hints("y", ""),
		},
		{
			name:    "a backend is not ready",
			svc:     distributed("PreferClose"),
			backend: endpoints.Backend{Address: "192.0.2.1", Zone: "z", State: endpoints.NotReady},
		},
		{
			name:    "a backend has no zone",
			svc:     distributed("PreferClose"),
			backend: endpoints.Backend{Address: "192.0.2.1"},
			warns:   true,
		},
		{
			name:    "a zone that no hint can name",
			svc:     distributed("PreferClose"),
			backend: endpoints.Backend{Address: "192.0.2.1", Zone: "rack 7"},
			warns:   true,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			fresh, hinted := newServer(t), newServer(t)
			publish(t, hinted, distributed("PreferSameNode"), []endpoints.Backend{placed}, managed)

			p := publish(t, fresh, tt.svc, []endpoints.Backend{tt.backend}, managed)
			publish(t, hinted, tt.svc, []endpoints.Backend{tt.backend}, managed)

			assert.Equal(t, tt.want, fresh.Slices()[0].Endpoints[0].Hints)
			assert.Equal(t, tt.want, hinted.Slices()[0].Endpoints[0].Hints, "after our earlier hints")
			assert.Equal(t, tt.warns, len(p.Warnings) > 0)
		})
	}
}

func TestOthersHintsStay(t *testing.T) {
	first := endpoints.Backend{Address: "192.0.2.1", Zone: "z"}
	moved := endpoints.Backend{Address: "192.0.2.1", Zone: "z", Ports: map[string]int32{"http": 81}}
	tests := []struct {
		name, distribution string
		theirs             *discoveryv1.EndpointHints
		backends           []endpoints.Backend
		writes             int
	}{
		{name: "in a quiet pass", theirs: hints("a", ""), backends: []endpoints.Backend{first}},
		{name: "though they look like ours", theirs: hints("z", ""), backends: []endpoints.Backend{first}},
		{name: "in place of ours", distribution: "PreferClose", theirs: hints("a", ""), backends: []endpoints.Backend{first}},
		{
			name:     "when the slice is written",
			theirs:   hints("a", ""),
			backends: []endpoints.Backend{first, {Address: "192.0.2.2"}},
			writes:   1,
		},
		{name: "when the port changes", theirs: hints("a", ""), backends: []endpoints.Backend{moved}, writes: 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, svc := newServer(t), distributed(tt.distribution)
			publish(t, server, svc, []endpoints.Backend{first}, managed)
			edited := server.Slices()[0]
			edited.Endpoints[0].Hints = tt.theirs
			fixture.Must(server.UpdateSlice(t.Context(), edited))

			p := publish(t, server, svc, tt.backends, managed)

			require.Equal(t, tt.writes, p.Writes())
			assert.Equal(t, tt.theirs, server.Slices()[0].Endpoints[0].Hints)
		})
	}
}
