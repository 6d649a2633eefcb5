package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/svckit/svckit/examples/operator/broker"
	"github.com/svckit/svckit/internal/fixture"
)

// startBroker installs the CRD and the webhook, runs the operator, and returns a client for Brokers.
func (w *sliceWorld) startBroker() client.Client {
	_, err := envtest.InstallCRDs(
		w.config,
		envtest.CRDInstallOptions{Paths: []string{"../../examples/operator/broker/crd.yaml"}},
	)
	require.NoError(w.t, err)
	hooks := envtest.WebhookInstallOptions{
		LocalServingHost: "127.0.0.1",
		ValidatingWebhooks: []*registrationv1.ValidatingWebhookConfiguration{
			fixture.YAML[*registrationv1.ValidatingWebhookConfiguration](`{
				apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
				metadata: {name: brokers}, webhooks: [{
				name: brokers.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 30,
				clientConfig: {service: {namespace: shop, name: broker, path: validate-example-com-v1-broker}},
				rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [brokers], operations: [CREATE, UPDATE]}]}]}`),
		},
	}
	require.NoError(w.t, hooks.Install(w.config))
	w.t.Cleanup(func() { require.NoError(w.t, hooks.Cleanup()) })

	opts := ctrl.Options{Scheme: runtime.NewScheme(), WebhookServer: ctrlwebhook.NewServer(ctrlwebhook.Options{
		Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir,
	})}
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = new(true)
	require.NoError(w.t, scheme.AddToScheme(opts.Scheme))
	require.NoError(w.t, broker.AddToScheme(opts.Scheme))
	manager := fixture.Must(ctrl.NewManager(w.config, opts))
	require.NoError(w.t, broker.Add(manager))
	startManager(w.t, manager)
	return fixture.Must(client.New(w.config, client.Options{Scheme: opts.Scheme}))
}

func TestBroker(t *testing.T) {
	w := newSliceWorld(t)
	brokers := w.startBroker()
	named := func(name string) *corev1.Service { return fixture.Service(w.namespace+"/"+name, "") }
	b := &broker.Broker{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "kafka"},
		Spec: broker.Spec{
			Replicas:       2,
			External:       &broker.External{Type: corev1.ServiceTypeNodePort, FirstNodePort: 9092},
			SchemaRegistry: &broker.SchemaRegistry{Addresses: []string{"192.0.2.1"}, Port: 8081},
		},
	}
	awaitListeners := func(want ...broker.Listener) {
		eventually(t, "the status has the listeners", func() bool {
			stored := &broker.Broker{}
			require.NoError(t, brokers.Get(t.Context(), client.ObjectKeyFromObject(b), stored))
			return slices.Equal(want, stored.Status.Listeners) &&
				meta.IsStatusConditionTrue(stored.Status.Conditions, "ServicesReady")
		})
	}

	t.Log("the webhook")
	eventually(t, "it refuses a node port outside the range", func() bool {
		err := brokers.Create(t.Context(), b.DeepCopyObject().(client.Object), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "spec.external.firstNodePort: Invalid value: 9092")
	})

	t.Log("create")
	b.Spec.External.FirstNodePort = 30020
	require.NoError(t, brokers.Create(t.Context(), b))
	awaitListeners(broker.Listener{Pod: "kafka-0", Port: 30020}, broker.Listener{Pod: "kafka-1", Port: 30021})
	w.await(named("kafka-registry"), "192.0.2.1")

	t.Log("peers find a pod that is not ready, and clients do not")
	pod := runningPod("kafka-0", "10.244.0.1")
	pod.Labels = map[string]string{"example.com/broker": "kafka"}
	pod.Status.Conditions[0].Status = corev1.ConditionFalse
	w.addPods(pod)
	for name, isPublished := range map[string]bool{"kafka-peers": true, "kafka-client": false} {
		w.await(named(name), "10.244.0.1")
		for _, slice := range w.slicesOf(named(name)) {
			for _, endpoint := range slice.Endpoints {
				require.Equal(t, isPublished, *endpoint.Conditions.Ready, name)
			}
		}
	}

	t.Log("a pod takes over the node port of one that goes")
	patch := client.MergeFrom(b.DeepCopyObject().(client.Object))
	b.Spec.Replicas = 1
	b.Spec.External.FirstNodePort = 30021
	require.NoError(t, brokers.Patch(t.Context(), b, patch))
	awaitListeners(broker.Listener{Pod: "kafka-0", Port: 30021})
	require.Nil(t, get(t, w.services(), client.ObjectKeyFromObject(named("kafka-1-external"))))
	require.NoError(t, brokers.Delete(t.Context(), b))
}
