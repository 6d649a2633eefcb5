package endpoints_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/servicegen/endpoints"
)

// database is a Service as the server returns it.
func database() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "4f1c"},
		Spec: corev1.ServiceSpec{
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports:      []corev1.ServicePort{{Name: "sql", Port: 5432}},
		},
	}
}

func ExampleCompute() {
	backends := []endpoints.Backend{
		{Address: "192.0.2.10"},
		{Address: "192.0.2.11", State: endpoints.NotReady},
		{Address: "db.example.com"},
	}
	p, err := endpoints.Compute(
		database(),
		backends,
		endpoints.Live{},
		endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p)
	// Output:
	// create EndpointSlice shop/db-227e1cbd76-4-0: lists 2 endpoints
	//     + ports: sql 5432/TCP
	//     + endpoints[192.0.2.10]: ready
	//     + endpoints[192.0.2.11]: not ready
	// skipped backends[2].Address: Invalid value: "db.example.com": must be an IP address, without a port or a zone
}

func ExampleValidate() {
	backends := []endpoints.Backend{{Address: "192.0.2.10"}}
	for _, problem := range endpoints.Validate(database(), backends, endpoints.Options{Manager: "shop.example.com"}) {
		fmt.Println(problem.Field, problem.Type)
	}
	// Output: Allow Required value
}

func ExampleFromPods() {
	svc := database()
	svc.Spec.Selector = map[string]string{"app": "db"}
	svc.Spec.Ports[0].TargetPort = intstr.FromString("sql")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", Labels: map[string]string{"app": "db"}},
		Spec: corev1.PodSpec{
			NodeName:   "node-1",
			Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "postgres", ContainerPort: 5432}}}},
		},
		Status: corev1.PodStatus{PodIP: "10.1.0.7"},
	}

	selection, err := endpoints.FromPods(svc, []*corev1.Pod{pod}, endpoints.PodOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, backend := range selection.Backends {
		fmt.Println(backend.Address, backend.State, backend.Ports)
	}
	for _, omission := range selection.Omissions {
		fmt.Println(omission.Reason, omission)
	}
	// Output:
	// 10.1.0.7 NotReady map[]
	// PortMissing pod shop/db-0: it has no port sql/TCP (its named ports: postgres/TCP)
}

func ExampleFromSlices() {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{discoveryv1.LabelServiceName: "db"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: ptr.To("sql"), Port: ptr.To[int32](6432)}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.10"}}},
	}
	backends, err := endpoints.FromSlices(database(), []*discoveryv1.EndpointSlice{slice})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backends[0].Address, backends[0].Ports, backends[0].State == endpoints.Ready)
	// Output: 192.0.2.10 map[sql:6432] true
}
