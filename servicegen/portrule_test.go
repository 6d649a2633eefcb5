package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

func TestPortsUserWins(t *testing.T) {
	type list = []corev1.ServicePort
	ours := corev1.ServicePort{Name: "sql", Port: 5432}
	for _, c := range []struct {
		name        string
		users, want list
	}{
		{"no port of the user's", nil, list{ours}},
		{"its name is taken, and no target is inherited", list{{Name: "sql", Port: 6432}}, list{{Name: "sql", Port: 6432}}},
		{"its number is taken, and no name is inherited", list{{Port: 5432}}, list{{Port: 5432}}},
		{"neither is taken", list{{Name: "pool", Port: 6432}}, list{{Name: "pool", Port: 6432}, ours}},
	} {
		t.Run(c.name, func(t *testing.T) {
			base := fixture.Web("")
			base.Spec.Ports = list{ours}
			override := servicegen.Override{Spec: corev1.ServiceSpec{Ports: c.users}}
			svc := fixture.Must(
				servicegen.ApplyOverride(base, override, servicegen.OverrideOptions{Ports: servicegen.PortsUserWins}),
			)
			assert.Equal(t, c.want, svc.Spec.Ports)
		})
	}
}
