package endpoints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestLeftovers(t *testing.T) {
	const controlled = "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: c, uid: c, controller: true}]}"
	all := []string{"built-in", "earlier-code", "mirrored", "other-manager", "other-service"}
	tests := []struct {
		name           string
		service        string
		state          endpoints.BackendState
		retire         bool
		endpointsLabel string
		remain         []string
		endpointsStay  bool
		warns          bool
	}{
		{
			name:          "are only reported by default, unless Kubernetes made them",
			remain:        all[1:],
			endpointsStay: true,
			warns:         true,
		},
		{name: "are retired on request", retire: true, remain: []string{"other-manager", "other-service"}},
		{
			name:          "stay until a backend is ready",
			state:         endpoints.NotReady,
			retire:        true,
			remain:        all,
			endpointsStay: true,
			warns:         true,
		},
		{
			name:          "do not exist while there is a selector",
			service:       "selector: {app: web}",
			retire:        true,
			remain:        all,
			endpointsStay: true,
		},
		{
			name:           "do not include an Endpoints object that is not mirrored",
			retire:         true,
			endpointsLabel: discoveryv1.LabelSkipMirror,
			remain:         []string{"other-manager", "other-service"},
			endpointsStay:  true,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := newServer(
				t,
				slicetest.Slice("built-in", "endpointslice-controller.k8s.io", ""),
				slicetest.Slice("mirrored", "endpointslicemirroring-controller.k8s.io", ""),
				slicetest.Slice("earlier-code", slicetest.Manager, controlled),
				slicetest.Slice("other-manager", "mesh.example.com", ""),
				slicetest.Slice(
					"other-service",
					"endpointslice-controller.k8s.io",
					"metadata: {labels: {kubernetes.io/service-name: db}}",
				),
			)
			server.SeedEndpoints(
				metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{tt.endpointsLabel: "true"}},
			)
			opts := endpoints.Options{
				Manager:         slicetest.Manager,
				Allow:           endpoints.AnyAddress,
				WithSelector:    true,
				RetireLeftovers: tt.retire,
			}

			p := publish(t, server, stored(tt.service), []endpoints.Backend{{Address: "192.0.2.1", State: tt.state}}, opts)

			require.Equal(t, plan.Create, p.Steps[0].Action, "ours comes first")
			var remain []string
			for _, slice := range server.Slices() {
				if slice.Name != p.Steps[0].Key.Name {
					remain = append(remain, slice.Name)
				}
			}
			assert.Equal(t, tt.remain, remain)
			_, err := server.GetEndpoints(t.Context(), fixture.Key("web"))
			assert.Equal(t, tt.endpointsStay, err == nil)
			assert.Equal(t, tt.warns, len(p.Warnings) > 0)
		})
	}
}

func TestALeftoverStaysWhileItIsAllThatServesAPort(t *testing.T) {
	const builtIn, mirrored = "endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"
	const pod = "endpoints: [{addresses: [10.244.0.5]}]"
	type list = []*discoveryv1.EndpointSlice
	tests := []struct {
		name          string
		live          list
		serves        map[string]int32
		remain        []string
		endpointsStay bool
	}{
		{
			name:   "a backend serves its port",
			live:   list{slicetest.Slice("a", builtIn, pod)},
			serves: map[string]int32{"http": 8080},
		},
		{
			name:   "no backend does",
			live:   list{slicetest.Slice("a", builtIn, pod)},
			serves: map[string]int32{"metrics": 90},
			remain: []string{"a"},
		},
		{
			name:   "another manager does",
			live:   list{slicetest.Slice("a", builtIn, pod), slicetest.Slice("b", "mesh.example.com", pod)},
			serves: map[string]int32{"metrics": 90},
			remain: []string{"b"},
		},
		{
			name:   "it has nothing ready itself",
			live:   list{slicetest.Slice("a", builtIn, "endpoints: [{addresses: [10.244.0.5], conditions: {ready: false}}]")},
			serves: map[string]int32{"metrics": 90},
		},
		{
			name: "no backend is of its family",
			live: list{
				slicetest.Slice("a", builtIn, pod),
				slicetest.Slice("b", builtIn, "addressType: IPv6, endpoints: [{addresses: ['2001:db8::5']}]"),
			},
			serves: map[string]int32{"http": 8080},
			remain: []string{"b"},
		},
		{
			name:          "a mirrored one keeps its Endpoints object, and so its siblings",
			live:          list{slicetest.Slice("a", mirrored, pod), slicetest.Slice("b", mirrored, "")},
			serves:        map[string]int32{"metrics": 90},
			remain:        []string{"a", "b"},
			endpointsStay: true,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, opts := newServer(t, tt.live...), managed
			opts.RetireLeftovers = true
			server.SeedEndpoints(metav1.ObjectMeta{Namespace: "shop", Name: "web"})
			svc := stored("ports: [{name: http, port: 80}, {name: metrics, port: 90}]")

			publish(t, server, svc, []endpoints.Backend{{Address: "192.0.2.1", Ports: tt.serves}}, opts)

			var remain []string
			for _, slice := range server.Slices() {
				if slice.Labels[discoveryv1.LabelManagedBy] != slicetest.Manager {
					remain = append(remain, slice.Name)
				}
			}
			assert.Equal(t, tt.remain, remain)
			_, err := server.GetEndpoints(t.Context(), fixture.Key("web"))
			assert.Equal(t, tt.endpointsStay, err == nil)
		})
	}
}

func TestALeaderLockIsNoLeftover(t *testing.T) {
	server, opts := newServer(t), managed
	opts.RetireLeftovers = true
	lock := map[string]string{"control-plane.alpha.kubernetes.io/leader": "{}"}
	server.SeedEndpoints(metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: lock})

	p := publish(t, server, stored(""), slicetest.At("192.0.2.1"), opts)

	assert.Equal(t, []plan.Action{plan.Create}, writesOf(p))
}

func TestTheSlicesOfARenamedManagerAreReported(t *testing.T) {
	unowned := slicetest.Slice("unowned", "mesh.example.com", "endpoints: [{addresses: [192.0.2.9]}]")
	server, former := newServer(t, unowned), managed
	former.Manager = "former.example.com"
	assert.Empty(t, publish(t, server, stored(""), slicetest.At("192.0.2.1"), former).Warnings)

	p := publish(t, server, stored(""), slicetest.At("192.0.2.2"), managed)
	assert.Equal(t, []plan.Action{plan.Create}, writesOf(p))
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "of former.example.com")

	publish(t, server, stored(""), nil, former)
	assert.Empty(t, publish(t, server, stored(""), slicetest.At("192.0.2.2"), managed).Warnings)
}
