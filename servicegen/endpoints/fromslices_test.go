package endpoints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/endpoints"
)

func TestFromSlicesReadsAsKubeProxyDoes(t *testing.T) {
	const one = "endpoints: [{addresses: [192.0.2.1]}]"
	const headless = "metadata: {labels: {service.kubernetes.io/headless: ''}}, "
	withConditions := func(conditions string) string {
		return "endpoints: [{addresses: [192.0.2.1], conditions: {" + conditions + "}}]"
	}
	inState := func(state endpoints.BackendState) []endpoints.Backend {
		return []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{"http": 80}, State: state}}
	}
	portless := []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{}}}
	tests := []struct {
		name    string
		service string
		slice   string
		want    []endpoints.Backend
	}{
		{name: "absent conditions mean ready", slice: one, want: inState(endpoints.Ready)},
		{name: "not ready, with serving absent", slice: withConditions("ready: false"), want: inState(endpoints.NotReady)},
		{
			name:  "terminating, with serving absent",
			slice: withConditions("ready: false, terminating: true"),
			want:  inState(endpoints.Draining),
		},
		{
			name:    "ready only because the Service publishes all",
			service: "publishNotReadyAddresses: true",
			slice:   withConditions("ready: true, serving: false"),
			want:    inState(endpoints.NotReady),
		},
		{
			name:  "only the first address counts",
			slice: "endpoints: [{addresses: [192.0.2.1, 192.0.2.2]}]",
			want:  inState(endpoints.Ready),
		},
		{name: "a port of another name", slice: "ports: [{port: 80}], " + one, want: portless},
		{name: "a port of another protocol", slice: "ports: [{name: http, port: 80, protocol: UDP}], " + one, want: portless},
		{name: "a port without a number", slice: "ports: [{name: http}], " + one, want: portless},
		{name: "a family that the Service lacks", service: "ipFamilies: [IPv6]", slice: one},
		{name: "host names", slice: "addressType: FQDN, " + one},
		{name: "another Service's slice", slice: "metadata: {labels: {kubernetes.io/service-name: db}}, " + one},
		{name: "a mirror's slice", slice: "metadata: {labels: {mirror.svckit/replica: 'true'}}, " + one},
		{name: "the headless label behind a cluster IP", slice: headless + one},
		{
			name:    "the headless label of a headless Service",
			service: "clusterIP: None",
			slice:   headless + one,
			want:    inState(endpoints.Ready),
		},
		{name: "the old slice of an ExternalName Service", service: "type: ExternalName", slice: one},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			live := []*discoveryv1.EndpointSlice{slicetest.Slice("s", "anyone", tt.slice), nil}
			assert.Equal(t, tt.want, fixture.Must(endpoints.FromSlices(stored(tt.service), live)))
		})
	}
}

func TestFromSlicesIsPure(t *testing.T) {
	build := func() []*discoveryv1.EndpointSlice {
		return []*discoveryv1.EndpointSlice{
			nil,
			slicetest.Slice("s", "m", "endpoints: [{addresses: [192.0.2.1], targetRef: {name: p}}]"),
		}
	}
	assert.NoError(t, fixture.Impurity(build, func(live []*discoveryv1.EndpointSlice) []endpoints.Backend {
		return fixture.Must(endpoints.FromSlices(stored(""), live))
	}))
}
