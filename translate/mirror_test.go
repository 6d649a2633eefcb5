package translate_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/translate"
)

func ExampleMirror() {
	web := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeLoadBalancer,
			Selector: map[string]string{"app": "web"},
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, NodePort: 30080}},
		},
	}
	mirror, err := translate.Mirror(web, types.NamespacedName{Namespace: "edge", Name: "web"}, translate.MirrorOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mirror.Namespace, mirror.Spec.Type, mirror.Spec.Selector, mirror.Spec.Ports[0].Port)
	// Output: edge ClusterIP map[] 80
}

func ExampleMirrorBackends() {
	web := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
	slices := []*discoveryv1.EndpointSlice{{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: ptr.To("http"), Port: ptr.To[int32](8080)}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.7"}}},
	}}
	backends, err := translate.MirrorBackends(web, slices, translate.MirrorOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backends[0].Address, backends[0].Ports)
	// Output: 10.1.0.7 map[http:8080]
}

func TestMirror(t *testing.T) {
	const single, dual = "type: ClusterIP, ipFamilyPolicy: SingleStack", "type: ClusterIP, ipFamilyPolicy: PreferDualStack"
	tests := []struct{ name, cluster, source, want string }{
		{
			name:   "the address, labels and annotations stay behind",
			source: "clusterIP: 10.96.0.9, ipFamilies: [IPv4], labels: {a: b}, annotations: {c: d}, externalIPs: [192.0.2.1]",
			want:   single + ", ipFamilies: [IPv4]",
		},
		{
			name: "a LoadBalancer becomes ClusterIP",
			source: `type: LoadBalancer, externalTrafficPolicy: Local, internalTrafficPolicy: Local, ingress: [{ip: 192.0.2.1}],
				sessionAffinity: ClientIP, ports: [{port: 80, targetPort: web, appProtocol: http, nodePort: 30080}]`,
			want: single + ", sessionAffinity: ClientIP, ports: [{port: 80, targetPort: web, appProtocol: http}]",
		},
		{
			name:   "headless stays headless",
			source: "clusterIP: None, publishNotReadyAddresses: true",
			want:   single + ", clusterIP: None, publishNotReadyAddresses: true",
		},
		{
			name:   "an ExternalName Service is copied",
			source: "type: ExternalName, externalName: db.example.com",
			want:   "type: ExternalName, externalName: db.example.com",
		},
		{
			name:   "two families keep their order within a cluster",
			source: "ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]",
			want:   dual + ", ipFamilies: [IPv6, IPv4]",
		},
		{
			name:    "another cluster gives the families that it has",
			cluster: "east",
			source:  "ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]",
			want:    dual,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			build := func() *corev1.Service { return fixture.Web(tt.source) }
			mirror := func(from *corev1.Service) *corev1.Service {
				return fixture.Must(translate.Mirror(from, fixture.Key("edge/copy"), translate.MirrorOptions{Cluster: tt.cluster}))
			}
			want := fixture.Service("edge/copy", tt.want+", selector: null, labels: {mirror.svckit/replica: 'true'}")
			assert.Equal(t, want, mirror(build()))
			assert.NoError(t, fixture.Impurity(build, mirror))
		})
	}
}

func TestMirrorRefuses(t *testing.T) {
	tests := []struct {
		name, at string
		source   *corev1.Service
		want     string
	}{
		{"no source", "edge/web", nil, "source"},
		{"a mirror as the source", "edge/web", fixture.Web("labels: {mirror.svckit/replica: 'true'}"), "source"},
		{"the source's own place", "shop/web", fixture.Web(""), "at"},
		{"a bad name", "edge/Web", fixture.Web(""), "at.name"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			_, err := translate.Mirror(tt.source, fixture.Key(tt.at), translate.MirrorOptions{})
			assert.Equal(t, []string{tt.want}, fixture.InvalidPaths(err))
		})
	}
}

func TestMirrorBackendsLoseWhatNamesTheSourcesCluster(t *testing.T) {
	live := []*discoveryv1.EndpointSlice{slicetest.Slice("s", "m",
		"endpoints: [{addresses: [10.1.0.1], hostname: a, nodeName: node, zone: z, targetRef: {name: p}}]")}

	near := fixture.Must(translate.MirrorBackends(fixture.Web(""), live, translate.MirrorOptions{}))
	far := fixture.Must(translate.MirrorBackends(fixture.Web(""), live, translate.MirrorOptions{Cluster: "east"}))

	want := endpoints.Backend{Address: "10.1.0.1", Ports: map[string]int32{"http": 80}, Hostname: "a", Zone: "z"}
	assert.Equal(t, []endpoints.Backend{want}, far)
	want.NodeName = "node"
	want.TargetRef = &corev1.ObjectReference{Name: "p"}
	assert.Equal(t, []endpoints.Backend{want}, near)
}

func TestMirrorBackendsTellAnUnreadSourceFromAnEmptyOne(t *testing.T) {
	_, err := translate.MirrorBackends(fixture.Web(""), nil, translate.MirrorOptions{})
	require.ErrorIs(t, err, sourcemark.ErrUnread)

	placeholder := []*discoveryv1.EndpointSlice{slicetest.Slice("s", "m", "")}
	assert.Empty(t, fixture.Must(translate.MirrorBackends(fixture.Web(""), placeholder, translate.MirrorOptions{})))
	assert.Empty(t, fixture.Must(translate.MirrorBackends(fixture.Web("selector: null"), nil, translate.MirrorOptions{})))
}
