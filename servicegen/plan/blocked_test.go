package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestAServiceFollowsItsPodsWhileItsRecreateIsBlocked(t *testing.T) {
	type edit = func(*corev1.ServiceSpec)
	moves := func(s *corev1.ServiceSpec) { s.Selector = map[string]string{"app": "next"} }
	retargets := func(s *corev1.ServiceSpec) { s.Ports[0].TargetPort = intstr.FromInt32(9090) }
	tests := []struct {
		name string
		// desired also becomes headless, which is what is blocked. follows is nil for no write.
		desired, follows edit
		merge            plan.MergeOptions
	}{
		{name: "the selector", desired: moves, follows: moves},
		{name: "a port's target", desired: retargets, follows: retargets},
		{
			name:    "the target of a port whose number changes, but not the number",
			desired: func(s *corev1.ServiceSpec) { s.Ports[0].Port = 9090 },
			follows: retargets,
		},
		{
			name: "no new port or external IP",
			desired: func(s *corev1.ServiceSpec) {
				moves(s)
				s.Ports = append(s.Ports, corev1.ServicePort{Name: "admin", Port: 81})
				s.ExternalIPs = []string{"192.0.2.1"}
			},
			follows: moves,
		},
		{
			name: "no target of another protocol",
			desired: func(s *corev1.ServiceSpec) {
				retargets(s)
				s.Ports[0].Protocol = corev1.ProtocolUDP
			},
		},
		{name: "no selector that is dropped", desired: func(s *corev1.ServiceSpec) { s.Selector = nil }},
		{name: "no selector out of scope", desired: moves, merge: plan.MergeOptions{Scope: plan.Except(plan.FieldSelector)}},
		{
			name:    "no selector that needs a recreate itself",
			desired: moves,
			merge:   plan.MergeOptions{RecreateOn: []plan.Field{plan.FieldSelector}},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			opts := plan.Options{Owner: fixture.Owner("main"), Merge: tt.merge}
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web"), opts))
			want, writes := server.Service(fixture.Key("web")).Spec, 0
			if tt.follows != nil {
				tt.follows(&want)
				writes = 1
			}
			desired := fixture.Web("clusterIP: None")
			tt.desired(&desired.Spec)
			server.Reset()

			for range 2 {
				result, err := apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, opts)
				assert.ErrorAs(t, err, new(*plan.BlockedError))
				assert.Nil(t, result.Service(fixture.Key("web")), "it is not as desired")
			}

			assert.Equal(t, want, server.Service(fixture.Key("web")).Spec)
			assert.Len(t, server.Writes(), writes)
		})
	}
}
