package controller_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/examples/operator/controller"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func deployment() *appsv1.Deployment {
	labels := map[string]string{"app": "web"}
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u1", Annotations: map[string]string{controller.ExposeAnnotation: "true"}}}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}
	return d
}

func service(name string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}}
}

// Each row starts from an exposed Deployment that has its Service, and edits the annotations.
func TestReconcile(t *testing.T) {
	for _, c := range []struct {
		name, expose, patch string
		fault               servicetest.Fault
		writes, event       string
		requeueAfter        time.Duration
		fails               bool
	}{
		{name: "nothing has changed", expose: "true", writes: "[]"},
		{name: "another Service is asked for", expose: "ClusterIP, NodePort", writes: "[create shop/web-nodeport]", event: "Normal ServiceCreate"},
		{name: "the annotation goes", writes: "[delete shop/web]", event: "Normal ServiceDelete"},
		{name: "a patch", expose: "true", patch: `{"spec":{"type":"NodePort"}}`, writes: "[update shop/web]", event: "Normal ServiceUpdate"},
		{name: "a patch that needs a recreate", expose: "true", patch: `{"spec":{"clusterIP":"None"}}`, writes: "[delete shop/web create shop/web]", event: "Normal ServiceRecreate"},
		{name: "a misspelt value prunes nothing", expose: "%sodePort", writes: "[]", event: `Warning ServiceInvalid metadata.annotations[svckit.example.com/expose]: Unsupported value: "%sodePort"`},
		{name: "a locked field", expose: "true", patch: `{"spec":{"externalIPs":["192.0.2.1"]}}`, writes: "[]", event: "spec.externalIPs: Forbidden"},
		{name: "a conflict is looked at again, and keeps the old Service", expose: "Headless", writes: "[]", event: "Warning ServiceConflict", requeueAfter: time.Minute},
		{name: "a failed write is retried", fault: servicetest.FailBefore(errors.New("down")), writes: "[delete shop/web]", event: "Warning ServiceDeleteFailed", fails: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, d, recorder := servicetest.NewServer(servicetest.Options{}), deployment(), events.NewFakeRecorder(10)
			require.NoError(t, server.Seed(service("web-headless")))
			r := &controller.Reconciler{Client: fakeClient(server, d), Events: recorder, Kind: &appsv1.Deployment{}}
			request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(d)}
			_, err := r.Reconcile(t.Context(), request)
			require.NoError(t, err)
			require.Contains(t, <-recorder.Events, "Created Service shop/web")

			d.Annotations = map[string]string{controller.ExposeAnnotation: c.expose, controller.PatchAnnotation: c.patch}
			require.NoError(t, r.Client.Update(t.Context(), d))
			server.Reset()
			server.Inject(1, c.fault)
			result, err := r.Reconcile(t.Context(), request)

			assert.Equal(t, c.fails, err != nil, "%v", err)
			assert.Equal(t, c.requeueAfter, result.RequeueAfter)
			assert.Equal(t, c.writes, fmt.Sprint(server.Writes()))
			close(recorder.Events)
			event, raised := <-recorder.Events
			assert.Equal(t, c.event != "", raised)
			assert.Contains(t, event, c.event)
		})
	}
}

func TestTheFakeClientRefusesWhatTheServerWould(t *testing.T) {
	c, svc := fakeClient(servicetest.NewServer(servicetest.Options{})), service("web")
	require.NoError(t, c.Create(t.Context(), svc))
	headless := svc.DeepCopy()
	headless.Spec.ClusterIP = corev1.ClusterIPNone
	assert.ErrorContains(t, c.Patch(t.Context(), headless, client.MergeFrom(svc)), "spec.clusterIP")
}
