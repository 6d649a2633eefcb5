package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// In each row "web" is to have the pin of "old", which is no longer desired and which the cache does not show.
func TestAPinIsTakenFromAHolderThatTheCacheHides(t *testing.T) {
	const create, update, remove = servicetest.Create, servicetest.Update, servicetest.Delete
	const pinsAddress, pinsNodePort = "clusterIP: 10.96.0.7", "type: NodePort, ports: [{port: 80, nodePort: 30001}]"
	for _, c := range []struct {
		name, pin string
		web       []*corev1.Service
		writes    []servicetest.Verb
	}{
		{name: "by a create", pin: pinsAddress, writes: []servicetest.Verb{remove, create}},
		{name: "by an update", pin: pinsNodePort, web: fixture.Services("web"), writes: []servicetest.Verb{remove, update}},
		{
			name: "by a recreate", pin: pinsAddress, web: fixture.Services("web"),
			writes: []servicetest.Verb{remove, remove, create},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, c.web, options()))
			client := readingFrom(servicetest.Cache(server.Services()...), server)
			fixture.Must(apply.Reconcile(t.Context(), server, append(c.web, fixture.Service("old", c.pin)), options()))
			server.Reset()

			_, err := apply.Reconcile(t.Context(), client, []*corev1.Service{fixture.Web(c.pin)}, options())

			require.NoError(t, err)
			assert.Equal(t, c.writes, writeVerbs(server))
			assert.Equal(t, []string{"web"}, namesOn(server))
		})
	}
}
