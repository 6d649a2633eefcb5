package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// In each row "db" starts with the port "sql" on node port 30001, which its backend serves on 9090.
func TestABackendKeepsAPortThatIsStoredUnderAnotherName(t *testing.T) {
	member := func(portName string, nodePort int32) apply.Member {
		svc := fixture.Service("db", "type: NodePort, selector: null")
		svc.Spec.Ports = []corev1.ServicePort{{Name: portName, Port: 80, NodePort: nodePort}}
		return apply.Member{
			Service:   svc,
			Backends:  []endpoints.Backend{{Address: "192.0.2.1", Ports: map[string]int32{portName: 9090}}},
			Endpoints: endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress},
		}
	}
	blocked := member("postgres", 30001)
	blocked.Service.Spec.ClusterIP = "10.96.0.99"
	blocked.Recreate = plan.RecreateNever
	for _, c := range []struct {
		name       string
		db         apply.Member
		faults     faults
		storedName string
	}{
		{name: "a rename that is blocked", db: blocked, storedName: "sql"},
		{
			name: "a rename that fails", db: member("postgres", 30001),
			faults: faults{1: servicetest.FailBefore(errTimeout)}, storedName: "sql",
		},
		{name: "a rename that succeeds", db: member("postgres", 30001), storedName: "postgres"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member("sql", 30001)))
			server.Reset()
			c.faults.injectInto(server)

			result, _ := apply.Reconcile(t.Context(), server, nil, options(), c.db) // Some rows fail.

			assert.Empty(t, result.SkippedBackends)
			assert.Equal(t, []string{"192.0.2.1 " + c.storedName + ":9090/TCP ready serving"}, slicetest.Lines(server.Slices()))
		})
	}
}
