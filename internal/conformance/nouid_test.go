package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// Each row starts with the stored owner's Service "web" and the hand-made "loose". An owner of the
// same name that has no UID then asks for a Service, with every option on that can take or delete one.
func TestAnOwnerWithoutAUIDChangesNothing(t *testing.T) {
	const (
		conflict = "the owner that was given has no UID"
		refusal  = "the owner Shop main has no UID: pass it as the server stored it"
	)
	headless := func(name string) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: name},
			Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
		}
	}
	plain := func(name string) *corev1.Service { return renamed(fixture.Web(""), name) }
	for name, marker := range map[string]ownership.Marker{
		"svckit's marker": {},
		"no marker":       ownership.NoMarker(),
		"labels":          ownership.Labels(map[string]string{"shop": "main"}),
	} {
		for _, c := range []struct {
			name    string
			desired *corev1.Service
			err     string
		}{
			{name: "a create, and the prune after it", desired: plain("new"), err: refusal},
			{name: "the stored owner's Service", desired: plain("web"), err: conflict},
			{name: "a recreate of that", desired: headless("web"), err: conflict},
			{name: "an adoption", desired: plain("loose"), err: refusal},
			{name: "an adoption that needs a recreate", desired: headless("loose"), err: refusal},
		} {
			t.Run(c.name+" under "+name, func(t *testing.T) {
				ctx := t.Context()
				services := dualStack.use(t).clientset.CoreV1().Services
				client := apply.ClientGo(services)
				opts := plan.Options{
					Owner: fixture.Owner("main"), Prune: true, Recreate: plan.RecreateAlways,
					Ownership: ownership.Policy{Marker: marker, Takeover: ownership.Adopt},
				}
				fixture.Must(apply.Reconcile(ctx, client, []*corev1.Service{plain("web")}, opts))
				fixture.Must(client.Create(ctx, plain("loose")))
				before := fixture.Must(services(fixture.Namespace).List(ctx, metav1.ListOptions{}))

				opts.Owner.UID = ""
				_, err := apply.Reconcile(ctx, client, []*corev1.Service{c.desired}, opts)
				require.ErrorContains(t, err, c.err)
				_, err = apply.Teardown(ctx, client, opts)
				require.ErrorContains(t, err, conflict)

				assert.Equal(t, before.Items, fixture.Must(services(fixture.Namespace).List(ctx, metav1.ListOptions{})).Items)
			})
		}
	}
}
