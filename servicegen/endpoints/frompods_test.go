package endpoints_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/endpoints"
)

func readyPod() *corev1.Pod {
	return fixture.YAML[*corev1.Pod](`{
		metadata: {namespace: shop, name: p, labels: {app: web}},
		spec: {nodeName: n1, containers: [{name: main, ports: [{name: web, containerPort: 8080}]}]},
		status: {podIPs: [{ip: 10.1.0.1}], conditions: [{type: Ready, status: "True"}]}}`)
}

func TestFromPods(t *testing.T) {
	const named, details = "ports: [{name: http, port: 80, targetPort: web}]", " node=n1 zone=z1 Pod=shop/p"
	moveToSidecar := func(pod *corev1.Pod) {
		pod.Spec.InitContainers = pod.Spec.Containers
		pod.Spec.InitContainers[0].RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		pod.Spec.Containers = nil
	}
	tests := []struct {
		name    string
		service string
		server  *version.Version
		edit    func(*corev1.Pod)
		want    string
		omitted endpoints.Reason
	}{
		{name: "a number needs no declaration", want: "10.1.0.1 http:80/TCP ready serving" + details},
		{name: "a name is resolved", service: named, want: "10.1.0.1 http:8080/TCP ready serving" + details},
		{
			name: "a pod that is not ready is listed as such",
			edit: func(pod *corev1.Pod) { pod.Status.Conditions = nil },
			want: "10.1.0.1 http:80/TCP" + details,
		},
		{
			name: "a ready pod that is being deleted drains",
			edit: func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} },
			want: "10.1.0.1 http:80/TCP serving terminating" + details,
		},
		{
			name: "a hostname counts below the Service's subdomain",
			edit: func(pod *corev1.Pod) {
				pod.Spec.Hostname = "p-0"
				pod.Spec.Subdomain = "web"
			},
			want: "10.1.0.1 http:80/TCP ready serving hostname=p-0" + details,
		},
		{name: "other labels", service: "selector: {app: web, track: ''}", omitted: endpoints.NotSelected},
		{name: "another namespace", edit: func(pod *corev1.Pod) { pod.Namespace = "edge" }, omitted: endpoints.NotSelected},
		{
			name:    "a failed pod",
			edit:    func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed },
			omitted: endpoints.Finished,
		},
		{name: "no address yet", edit: func(pod *corev1.Pod) { pod.Status.PodIPs = nil }, omitted: endpoints.NoAddress},
		{name: "a node that is gone", edit: func(pod *corev1.Pod) { pod.Spec.NodeName = "gone" }, omitted: endpoints.NoNode},
		{
			name:    "one of two families",
			service: "ipFamilies: [IPv4, IPv6]",
			want:    "10.1.0.1 http:80/TCP ready serving" + details,
			omitted: endpoints.FamilyMissing,
		},
		{
			name:    "a name that the pod lacks",
			service: "ports: [{name: http, port: 80, targetPort: www}]",
			want:    "10.1.0.1 ready serving" + details,
			omitted: endpoints.PortMissing,
		},
		{
			name:    "a name with another protocol",
			service: "ports: [{name: http, port: 80, targetPort: web, protocol: UDP}]",
			want:    "10.1.0.1 ready serving" + details,
			omitted: endpoints.PortProtocol,
		},
		{
			name:    "a sidecar's name",
			service: named,
			edit:    moveToSidecar,
			want:    "10.1.0.1 http:8080/TCP ready serving" + details,
		},
		{
			name:    "a sidecar's name on 1.32",
			service: named,
			server:  version.MajorMinor(1, 32),
			edit:    moveToSidecar,
			want:    "10.1.0.1 ready serving" + details,
			omitted: endpoints.PortOnSidecar,
		},
	}
	nodes := map[string]*corev1.Node{
		"n1": fixture.YAML[*corev1.Node]("{metadata: {labels: {topology.kubernetes.io/zone: z1}}}"),
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			svc, pod := fixture.Web(tt.service), readyPod()
			if tt.edit != nil {
				tt.edit(pod)
			}

			selection, err := endpoints.FromPods(svc, []*corev1.Pod{pod, nil}, endpoints.PodOptions{
				Node:          func(name string) *corev1.Node { return nodes[name] },
				ServerVersion: tt.server,
			})

			require.NoError(t, err)
			if tt.omitted == "" {
				assert.Empty(t, selection.Omissions)
			} else {
				require.Len(t, selection.Omissions, 1)
				assert.Equal(t, tt.omitted, selection.Omissions[0].Reason)
			}
			if tt.want == "" {
				assert.Empty(t, selection.Backends)
				return
			}
			server, headless := newServer(t), stored(tt.service)
			headless.Spec.ClusterIP = corev1.ClusterIPNone // It also lists a backend that has no port.
			publish(t, server, headless, selection.Backends, managed)
			assert.Equal(t, []string{tt.want}, slicetest.Lines(server.Slices()))
		})
	}
}

func TestFromPodsRefuses(t *testing.T) {
	tests := []struct {
		name string
		svc  *corev1.Service
		pods int
		want string
	}{
		{"no Service", nil, 1, "service"},
		{"a Service without a selector", stored(""), 1, "spec.selector"},
		{"an ExternalName Service", fixture.Web("type: ExternalName"), 1, "spec.type"},
		{"too many pods", fixture.Web(""), policy.MaxBackends + 1, "pods"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := endpoints.FromPods(tt.svc, make([]*corev1.Pod, tt.pods), endpoints.PodOptions{})
			assert.Equal(t, []string{tt.want}, fixture.InvalidPaths(err))
		})
	}
}

func TestFromPodsIsPure(t *testing.T) {
	build := func() []*corev1.Pod { return []*corev1.Pod{readyPod(), {}} }
	assert.NoError(t, fixture.Impurity(build, func(pods []*corev1.Pod) endpoints.Selection {
		return fixture.Must(endpoints.FromPods(fixture.Web(""), pods, endpoints.PodOptions{}))
	}))
}
