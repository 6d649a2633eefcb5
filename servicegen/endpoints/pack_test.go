package endpoints_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestAChangeTo250BackendsCostsFewWrites(t *testing.T) {
	const create, update, remove = plan.Create, plan.Update, plan.Delete
	allButFirst := slicetest.Range(1, 250)
	tests := []struct {
		name     string
		service  string
		backends []endpoints.Backend
		writes   []plan.Action
		sizes    []int
	}{
		{
			name:     "one is added to the slice with room",
			backends: slicetest.Range(0, 251),
			writes:   []plan.Action{update},
			sizes:    []int{100, 100, 51},
		},
		{
			name:     "more than fit get a new slice, and not two writes",
			backends: slicetest.Range(0, 310),
			writes:   []plan.Action{create},
			sizes:    []int{100, 100, 50, 60},
		},
		{
			name:     "one is removed and nothing moves up",
			backends: allButFirst,
			writes:   []plan.Action{update},
			sizes:    []int{99, 100, 50},
		},
		{
			name:     "a replacement takes the place that was freed",
			backends: slicetest.Range(1, 251),
			writes:   []plan.Action{update},
			sizes:    []int{100, 100, 50},
		},
		{
			name: "one stops being ready",
			backends: append(
				slices.Clone(allButFirst),
				endpoints.Backend{Address: slicetest.Address(0), State: endpoints.NotReady},
			),
			writes: []plan.Action{update},
			sizes:  []int{100, 100, 50},
		},
		{
			name: "one that changes its port has a new slice before it leaves the old",
			backends: append(
				slices.Clone(allButFirst),
				endpoints.Backend{Address: slicetest.Address(0), Ports: map[string]int32{"http": 81}},
			),
			writes: []plan.Action{create, update},
			sizes:  []int{99, 100, 50, 1},
		},
		{
			name:     "a new port of the Service moves no address",
			service:  "ports: [{name: http, port: 80}, {name: admin, port: 81}]",
			backends: slicetest.Range(0, 250),
			writes:   []plan.Action{update, update, update},
			sizes:    []int{100, 100, 50},
		},
		{
			name:     "emptied slices are used again before any is deleted",
			backends: slicetest.Range(1000, 1150),
			writes:   []plan.Action{update, update, remove},
			sizes:    []int{100, 50},
		},
		{
			name:     "another family cannot use them",
			service:  "ipFamilies: [IPv6]",
			backends: slicetest.At("2001:db8::1"),
			writes:   []plan.Action{create, remove, remove, remove},
			sizes:    []int{1},
		},
		{
			name:     "a Service that is being deleted gets no new slice",
			service:  "deletionTimestamp: '2026-01-01T00:00:00Z'",
			backends: slicetest.Range(0, 310),
			sizes:    []int{100, 100, 50},
		},
		{
			name:     "a Service that is being deleted still loses a dead address",
			service:  "deletionTimestamp: '2026-01-01T00:00:00Z'",
			backends: allButFirst,
			writes:   []plan.Action{update},
			sizes:    []int{99, 100, 50},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := newServer(t)
			first := publish(t, server, stored(""), slicetest.Range(0, 250), managed)
			require.Equal(t, []plan.Action{create, create, create}, writesOf(first))

			p := publish(t, server, stored(tt.service), tt.backends, managed)

			assert.Equal(t, tt.writes, writesOf(p))
			var sizes []int
			for _, slice := range server.Slices() {
				sizes = append(sizes, len(slice.Endpoints))
			}
			assert.Equal(t, tt.sizes, sizes)
		})
	}
}

func TestARepeatIsDroppedOnlyAfterItsTwinIsConfirmed(t *testing.T) {
	server, svc, backends := newServer(t), stored(""), slicetest.At("192.0.2.1")
	publish(t, server, svc, backends, managed)
	twin := server.Slices()[0]
	twin.Name = "x-twin"
	twin.UID = ""
	require.NoError(t, server.SeedSlices(twin))

	p := publish(t, server, svc, backends, managed)

	require.Equal(t, []plan.Action{plan.Update, plan.Delete}, writesOf(p))
	assert.Empty(t, p.Steps[0].Changes)
	assert.True(t, p.Steps[1].Cleanup)
	assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
}

func TestRemovingOneOf200BackendsOnAnAddressLeavesTheOthersAlone(t *testing.T) {
	server := newServer(t)
	var backends []endpoints.Backend
	for i := range int32(200) {
		backends = append(backends, endpoints.Backend{Address: "192.0.2.1", Ports: map[string]int32{"http": 7000 + i}})
	}
	publish(t, server, stored(""), backends, managed)

	p := publish(t, server, stored(""), backends[1:], managed)

	assert.Equal(t, []plan.Action{plan.Update, plan.Delete}, writesOf(p))
	assert.Len(t, server.Slices(), 199)
}

func TestNoWantedRouteIsEverMissing(t *testing.T) {
	var seen slicetest.Coverage
	for seed := range uint64(fixture.Cases(100)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { slicetest.Sequence(t, seed, newServer(t), stored(""), &seen) })
	}
	t.Logf("%+v", seen)
	assert.Greater(t, min(seen.Failed, seen.Stale, seen.Confirmed), fixture.Cases(30))
}

func BenchmarkCompute(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		svc, backends := stored(""), slicetest.Range(0, n)
		var live endpoints.Live
		for _, step := range fixture.Must(endpoints.Compute(svc, backends, live, managed)).Steps {
			live.Slices = append(live.Slices, step.Slice)
		}
		ownPorts := slicetest.Range(0, n)
		for i := range ownPorts {
			ownPorts[i].Ports = map[string]int32{"http": int32(1000 + i)}
		}
		run := func(work string, backends []endpoints.Backend, live endpoints.Live, fields string) {
			svc := stored(fields)
			b.Run(fmt.Sprintf("work=%s/backends=%d", work, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					fixture.Must(endpoints.Compute(svc, backends, live, managed))
				}
			})
		}
		run("create", backends, endpoints.Live{}, "")
		run("idle", backends, live, "")
		run("change-port", backends, live, "ports: [{name: http, port: 81}]")
		run("a-port-each", ownPorts, live, "")
	}
}
