package servicegen_test

import (
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

func ExampleFromObject() {
	labels := map[string]string{"app": "web"}
	w, err := servicegen.FromObject(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 8080}}}}},
			},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	services, err := servicegen.Generate(w, servicegen.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Owner, "gets", services[0].Name, services[0].Spec.Selector, services[0].Spec.Ports[0].Name)
	// Output: Deployment.apps shop/web gets web map[app:web] port-8080
}

func ExampleFromKind() {
	type Rollout struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              appsv1.DeploymentSpec `json:"spec"`
	}
	rollout := &Rollout{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	rollout.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	rollout.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}

	w, err := servicegen.FromKind(rollout, schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Rollout"})
	fmt.Println(w.Owner, w.Selector.MatchLabels, err)
	// Output: Rollout.example.com shop/web map[app:web] <nil>
}

func ExampleDefaultTemplate() {
	db := servicegen.Workload{
		Name:        "db",
		Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		StatefulSet: &servicegen.StatefulSet{ServiceName: "db-peers"},
	}
	services, err := servicegen.Generate(db, servicegen.Options{Services: []servicegen.Template{
		servicegen.DefaultTemplate(db),
		{Ports: []servicegen.Ports{servicegen.PortNumbers(corev1.ProtocolTCP, 5432)}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, svc := range services {
		fmt.Printf("%s %q %d\n", svc.Name, svc.Spec.ClusterIP, len(svc.Spec.Ports))
	}
	// Output:
	// db-peers "None" 0
	// db "" 1
}

// A database with a Service for each role, one for its peers and one for each pod.
func ExampleGenerate() {
	db := servicegen.Workload{
		Namespace: "shop",
		Name:      "db",
		Selector:  &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		Containers: []servicegen.Container{
			{Name: "postgres", Ports: []corev1.ContainerPort{{Name: "sql", ContainerPort: 5432}}},
		},
		StatefulSet: &servicegen.StatefulSet{Replicas: 2},
	}
	services, err := servicegen.Generate(db, servicegen.Options{Services: []servicegen.Template{
		{Suffix: "-rw", ExtraSelector: map[string]string{"role": "primary"}},
		{Suffix: "-peers", Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true}},
		{PerPod: true, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, svc := range services {
		fmt.Println(svc.Name, svc.Spec.Type, svc.Spec.Selector)
	}
	// Output:
	// db-rw ClusterIP map[app:db role:primary]
	// db-peers ClusterIP map[app:db]
	// db-0 NodePort map[app:db statefulset.kubernetes.io/pod-name:db-0]
	// db-1 NodePort map[app:db statefulset.kubernetes.io/pod-name:db-1]
}

func ExampleApplyOverride() {
	generated := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": "db"},
			Ports:    []corev1.ServicePort{{Name: "sql", Port: 5432}},
		},
	}
	rules := servicegen.OverrideOptions{
		Allow:  []servicegen.Field{plan.FieldLoadBalancerIP},
		Reject: []servicegen.Field{plan.FieldTargetPorts, plan.FieldKey(plan.FieldLabels, "example.com/*")},
		Path:   field.NewPath("spec", "service"),
	}

	svc, err := servicegen.ApplyOverride(
		generated,
		servicegen.Override{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}},
		rules,
	)
	fmt.Println(svc.Spec.Type, err)
	_, err = servicegen.ApplyOverride(
		generated,
		servicegen.Override{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "admin", Port: 9000}}}},
		rules,
	)
	fmt.Println(err)
	// Output:
	// LoadBalancer <nil>
	// spec.service.spec.ports[0].targetPort: Forbidden: may not be overridden, so a new port must have the target and protocol of an existing one
}

func ExampleValidate() {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "dns"},
		Spec: corev1.ServiceSpec{
			Ports: []corev1.ServicePort{{Name: "tcp", Port: 53, NodePort: 30053}, {Port: 53, Protocol: corev1.ProtocolUDP}},
		},
	}
	for _, err := range servicegen.Validate(svc, servicegen.ValidateOptions{}) {
		fmt.Println(err)
	}
	// Output:
	// spec.ports[0].nodePort: Forbidden: may not be set when type is ClusterIP
	// spec.ports[1].name: Required value: every port needs a name once there are two
}

func ExampleName() {
	fmt.Println(servicegen.Name("web"), servicegen.Name("web.v2"))
	// Output: web web-v2-397db82a0c651809
}
