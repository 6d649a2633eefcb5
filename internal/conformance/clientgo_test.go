package conformance

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestEveryWriteHasTheFieldManager(t *testing.T) {
	services := apply.WithFieldManager(dualStack.use(t).clientset.CoreV1().Services, "shopkeeper")
	for name, client := range map[string]apply.Funcs{"update": apply.ClientGo(services), "patch": apply.ClientGoPatch(services)} {
		t.Run(name, func(t *testing.T) {
			dualStack.use(t)
			reconcile(t, client, fixture.Services("web"), plan.Options{})
			live := reconcile(t, client, fixture.Services("web: type: LoadBalancer"), plan.Options{}).Service(fixture.Key("web"))
			published := live.DeepCopy()
			published.Status = fixture.Web("ingress: [{ip: 192.0.2.1}]").Status
			stored := fixture.Must(client.UpdateStatus(t.Context(), live, published))

			require.Len(t, stored.ManagedFields, 2, "one entry for the Service and one for its status")
			for _, entry := range stored.ManagedFields {
				assert.Equal(t, "shopkeeper", entry.Manager)
			}
		})
	}
}

// installed returns client-go's fake with a Server behind it. These tests need no cluster.
func installed(t *testing.T, clientset *fake.Clientset) (*fake.Clientset, *servicetest.Server) {
	server := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, servicetest.Install(clientset, server))
	return clientset, server
}

func TestTheFakeClientsetAnswersAsTheServerDoes(t *testing.T) {
	for _, c := range fixture.Requests() {
		t.Run(c.Name, func(t *testing.T) {
			clientset, _ := installed(t, fake.NewClientset())
			code, state := c.Try(t.Context(), apply.ClientGo(clientset.CoreV1().Services))
			assert.Equal(t, c.Code, code)
			assert.Equal(t, c.State, state)
		})
	}
}

func TestAPassThroughTheFakeClientset(t *testing.T) {
	for verb, adapt := range map[servicetest.Verb]func(*fake.Clientset) apply.Funcs{
		servicetest.Update: func(c *fake.Clientset) apply.Funcs { return apply.ClientGo(c.CoreV1().Services) },
		servicetest.Patch:  func(c *fake.Clientset) apply.Funcs { return apply.ClientGoPatch(c.CoreV1().Services) },
	} {
		t.Run(string(verb), func(t *testing.T) {
			clientset, server := installed(t, fake.NewClientset(fixture.Service("stranger", ""), configMap("other")))
			client := adapt(clientset)
			opts := plan.Options{Owner: fixture.Owner("main"), Prune: true, Recreate: plan.RecreateIfLossless}
			reconcile(t, client, fixture.Services("updated", "recreated", "pruned"), opts)
			server.Reset()

			desired := fixture.Services("updated: type: NodePort", "recreated: clusterIP: None")
			reconcile(t, client, desired, opts)
			requireQuiet(t, client, desired, opts)
			assert.Equal(t, []servicetest.Request{
				{Verb: verb, Key: fixture.Key("updated")},
				{Verb: servicetest.Delete, Key: fixture.Key("recreated")},
				{Verb: servicetest.Create, Key: fixture.Key("recreated")},
				{Verb: servicetest.Delete, Key: fixture.Key("pruned")},
			}, server.Writes())
			assert.NotEmpty(t, get(t, client, fixture.Key("stranger")).Spec.ClusterIP, "what the clientset had is seeded")
			_, err := clientset.CoreV1().ConfigMaps(fixture.Namespace).Get(t.Context(), "other", metav1.GetOptions{})
			assert.NoError(t, err, "other kinds stay with the clientset")
		})
	}
}

func TestAWatchOnTheFakeClientsetSeesWhatTheServerStores(t *testing.T) {
	clientset, server := installed(t, fake.NewClientset())
	services := clientset.CoreV1().Services(fixture.Namespace)
	watcher := fixture.Must(services.Watch(t.Context(), metav1.ListOptions{}))
	defer watcher.Stop()

	created := fixture.Must(services.Create(t.Context(), fixture.Web(""), metav1.CreateOptions{}))
	require.NoError(
		t,
		server.Edit(fixture.Key("web"), func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeNodePort }),
	)
	require.NoError(t, server.Remove(fixture.Key("web")))

	require.Len(t, watcher.ResultChan(), 3)
	for _, want := range []watch.EventType{watch.Added, watch.Modified, watch.Deleted} {
		event := <-watcher.ResultChan()
		assert.Equal(t, want, event.Type)
		assert.Equal(t, created.Spec.ClusterIP, event.Object.(*corev1.Service).Spec.ClusterIP)
	}
}

func TestTheFakeClientsetRefusesWhatIsNotModelled(t *testing.T) {
	clientset, server := installed(t, fake.NewClientset(fixture.Web("")))
	services := clientset.CoreV1().Services(fixture.Namespace)

	_, err := services.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte("{}"), metav1.PatchOptions{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	err = services.Delete(t.Context(), "web", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Empty(t, server.Writes())

	err = servicetest.Install(fake.NewClientset(fixture.Web("type: X")), server)
	assert.ErrorContains(t, err, "shop/web")
}

// Without a Server behind it, the fake has no UIDs or resourceVersions, and ignores dry runs.
func TestARecreateOnThePlainFakeClientset(t *testing.T) {
	client := apply.ClientGo(fake.NewClientset(ours(fixture.Web("clusterIP: 10.96.0.7"))).CoreV1().Services)
	opts := plan.Options{Recreate: plan.RecreateIfLossless}
	stored, _, err := apply.ReconcileOne(t.Context(), client, fixture.Web("clusterIP: None"), opts)
	require.NoError(t, err)
	assert.Equal(t, corev1.ClusterIPNone, stored.Spec.ClusterIP)
}
