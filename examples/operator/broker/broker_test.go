package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/controllerruntime/servicefake"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func kafka() *Broker {
	return &Broker{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "kafka", UID: "u1"},
		Spec: Spec{
			Replicas:       2,
			External:       &External{Type: corev1.ServiceTypeNodePort, FirstNodePort: 30100, Domain: "example.com"},
			SchemaRegistry: &SchemaRegistry{Addresses: []string{"192.0.2.1"}, Port: 8081},
		},
	}
}

func newOperator(t *testing.T, b *Broker) (*operator, *servicetest.Server) {
	kinds := runtime.NewScheme()
	require.NoError(t, scheme.AddToScheme(kinds))
	require.NoError(t, AddToScheme(kinds))
	server := servicetest.NewServer(servicetest.Options{})
	c := servicefake.Wrap(
		fake.NewClientBuilder().WithScheme(kinds).WithObjects(b).WithStatusSubresource(b).Build(),
		server,
	)
	opts := controllerruntime.Options{Name: "broker", Plan: plan.Options{Prune: true}}
	return &operator{client: c, services: controllerruntime.NewForClient(c, opts)}, server
}

// Each row starts from a Broker that has its Services, and edits its spec.
func TestReconcile(t *testing.T) {
	settled := []Listener{{Pod: "kafka-0", Port: 30100}, {Pod: "kafka-1", Port: 30101}}
	for _, c := range []struct {
		name      string
		edit      func(*Spec)
		writes    []string
		listeners []Listener
		reason    string
	}{
		{name: "nothing has changed", edit: func(*Spec) {}, listeners: settled, reason: "Reconciled"},
		{
			name:   "a pod goes",
			edit:   func(s *Spec) { s.Replicas = 1 },
			writes: []string{"delete shop/kafka-1-external"}, listeners: settled[:1], reason: "Reconciled",
		},
		{
			name:   "a typo in the override stops only that Service",
			edit:   func(s *Spec) { s.ClientService.Type, s.Replicas = "Nodeport", 3 },
			writes: []string{"create shop/kafka-2-external"}, reason: "Invalid",
			listeners: []Listener{settled[0], settled[1], {Pod: "kafka-2", Port: 30102}},
		},
		{
			name:      "a typo in the pods' Services keeps them and their listeners",
			edit:      func(s *Spec) { s.External.Type = "Nodeport" },
			listeners: settled, reason: "Invalid",
		},
		{
			name:      "listeners stay until the load balancers have addresses",
			edit:      func(s *Spec) { s.External.Type = corev1.ServiceTypeLoadBalancer },
			writes:    []string{"update shop/kafka-0-external", "update shop/kafka-1-external"},
			listeners: settled, reason: "AwaitingAddress",
		},
		{
			name:      "an address of the registry is outside its network",
			edit:      func(s *Spec) { s.SchemaRegistry.Addresses = []string{"192.0.2.1", "198.51.100.1"} },
			listeners: settled, reason: "Invalid",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := kafka()
			o, server := newOperator(t, b)
			pass := func() {
				_, err := o.Reconcile(t.Context(), b)
				require.NoError(t, err)
				require.NoError(t, o.client.Get(t.Context(), client.ObjectKeyFromObject(b), b))
			}
			pass()
			require.Len(t, server.Services(), 5)
			second := server.Service(client.ObjectKey{Namespace: "shop", Name: "kafka-1-external"})
			require.Equal(t, "kafka-1.example.com", second.Annotations["external-dns.alpha.kubernetes.io/hostname"])

			c.edit(&b.Spec)
			require.NoError(t, o.client.Update(t.Context(), b))
			server.Reset()
			pass()

			var writes []string
			for _, write := range server.Writes() {
				writes = append(writes, write.String())
			}
			assert.Equal(t, c.writes, writes)
			assert.Equal(t, c.listeners, b.Status.Listeners)
			assert.Equal(t, c.reason, b.Status.Conditions[0].Reason, b.Status.Conditions[0].Message)
		})
	}
}

func TestWebhookNamesTheBrokersOwnFields(t *testing.T) {
	pin := func(nodePort int32) ClientService {
		return ClientService{
			Type:  corev1.ServiceTypeNodePort,
			Ports: []corev1.ServicePort{{Name: "client", NodePort: nodePort}},
		}
	}
	for _, c := range []struct {
		name, path string
		edit       func(*Spec)
	}{
		{"a misspelt type", "spec.clientService.type", func(s *Spec) { s.ClientService.Type = "Nodeport" }},
		{"a node port out of range", "spec.clientService.ports[0].nodePort", func(s *Spec) { s.ClientService = pin(9092) }},
		{"a node port pinned twice", "spec.external.firstNodePort", func(s *Spec) { s.ClientService = pin(30101) }},
		{"the last pod's node port", "spec.external.firstNodePort", func(s *Spec) { s.External.FirstNodePort = 32767 }},
		{"the registry's port", "spec.schemaRegistry.port", func(s *Spec) { s.SchemaRegistry.Port = 70000 }},
		{"the registry's address", "spec.schemaRegistry.addresses[0]", func(s *Spec) { s.SchemaRegistry.Addresses[0] = "198.51.100.1" }},
	} {
		t.Run(c.name, func(t *testing.T) {
			o, _ := newOperator(t, kafka())
			_, err := o.ValidateCreate(t.Context(), kafka())
			require.NoError(t, err)

			b := kafka()
			c.edit(&b.Spec)
			_, err = o.ValidateUpdate(t.Context(), kafka(), b)
			var invalid *servicegen.InvalidError
			require.ErrorAs(t, err, &invalid)
			assert.Equal(t, c.path, invalid.Errors[0].Field)

			_, err = o.ValidateUpdate(t.Context(), b, b)
			assert.NoError(t, err, "a stored fault bars no edit")
		})
	}
}
