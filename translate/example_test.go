package translate_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

func web() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeLoadBalancer,
			Selector: map[string]string{"app": "web"},
			Ports:    []corev1.ServicePort{{Port: 80}},
		},
	}
}

func ExampleSync() {
	clusters := map[translate.Side]*servicetest.Server{
		translate.Source: servicetest.NewServer(servicetest.Options{}),
		translate.Target: servicetest.NewServer(servicetest.Options{}),
	}
	if err := clusters[translate.Source].Seed(web()); err != nil {
		log.Fatal(err)
	}
	scheme, err := translate.OneToOneScheme("red", "red-")
	if err != nil {
		log.Fatal(err)
	}
	key := types.NamespacedName{Namespace: "shop", Name: "web"}
	targetKey, err := scheme.Target(key)
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		pair := translate.Pair{
			Key:    key,
			Source: clusters[translate.Source].Service(key),
			Target: clusters[translate.Target].Service(targetKey),
		}
		plans, err := translate.Sync(pair, translate.Options{Scheme: scheme, Trusted: true})
		if err != nil {
			log.Fatal(err)
		}
		for _, p := range plans {
			result, err := apply.Run(context.Background(), clusters[p.Side], p.Plan)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(p.Side, result.Outcomes)
		}
	}
	// Output:
	// target [create red-shop/web: the source has no target (applied)]
	// target [none red-shop/web: in sync (unchanged)]
}

func ExampleCopy() {
	scheme, err := translate.FlatScheme("red", "host")
	if err != nil {
		log.Fatal(err)
	}
	target, err := translate.Copy(web(), translate.Options{Scheme: scheme, Trusted: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(target.Name, target.Spec.Selector)
	fmt.Println("a pod:", translate.TargetLabels(scheme, "shop", map[string]string{"app": "web"}))

	source, err := translate.CopyBack(target, translate.Options{Scheme: scheme, Trusted: true})
	fmt.Println(source.Name, source.Spec.Selector, err)
	// Output:
	// web-shop-e653b838902b7496 map[app:web svckit/namespace:shop svckit/tenant:red]
	// a pod: map[app:web svckit/namespace:shop svckit/tenant:red]
	// web map[app:web] <nil>
}

func ExampleOptions_targetHook() {
	scheme, err := translate.FlatScheme("red", "host")
	if err != nil {
		log.Fatal(err)
	}
	noteSource := func(target *corev1.Service) error {
		source, _ := translate.SourceOf(scheme, target)
		metav1.SetMetaDataAnnotation(&target.ObjectMeta, "example.com/bill-to", source.Namespace)
		return nil
	}
	target, err := translate.Copy(web(), translate.Options{Scheme: scheme, Trusted: true, TargetHook: noteSource})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(target.Annotations["example.com/bill-to"])
	// Output: shop
}

func ExampleCluster_CopyStatus() {
	source := web()
	source.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "old.example.com"}}
	decision, _ := translate.Cluster{}.CopyStatus(source, web())
	fmt.Println(decision)
	// Output: clear
}

func ExampleAlias() {
	alias, err := translate.Alias(types.NamespacedName{Namespace: "edge", Name: "store"}, web(), "")
	fmt.Println(alias.Spec.Type, alias.Spec.ExternalName, alias.Spec.Ports[0].Port, err)
	// Output: ExternalName web.shop.svc.cluster.local 80 <nil>
}

func ExampleParseReference() {
	fmt.Println(translate.ParseReference("shop/web"))
	_, err := translate.ParseReference("shop/")
	fmt.Println(err)
	// Output:
	// shop/web <nil>
	// reference.name: Required value
}

func ExampleSourceRanges() {
	svc := web()
	svc.Annotations = map[string]string{"example.com/ranges": "192.0.2.0/24, 2001:db8::/32"}
	fmt.Println(translate.SourceRanges(svc, "example.com/ranges"))
	// Output: [192.0.2.0/24 2001:db8::/32] <nil>
}

func ExampleTableScheme() {
	scheme, err := translate.TableScheme("red", map[string]string{"shop": "edge"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scheme.Target(types.NamespacedName{Namespace: "shop", Name: "web"}))
	// Output: edge/web <nil>
}

func ExampleFuncScheme() {
	scheme, err := translate.FuncScheme("red", func(source types.NamespacedName) (types.NamespacedName, error) {
		return types.NamespacedName{Namespace: source.Namespace, Name: source.Name + "-copy"}, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scheme.Target(types.NamespacedName{Namespace: "shop", Name: "web"}))
	// Output: shop/web-copy <nil>
}

func ExampleCluster_Publish() {
	cluster := translate.Cluster{ServerVersion: version.MajorMinor(1, 33)}
	_, p := cluster.Publish(web(),
		translate.Address{IP: "192.0.2.7", IPMode: corev1.LoadBalancerIPModeProxy, Ready: true},
		translate.Address{IP: "2001:db8::7", Ready: true},
	)
	fmt.Println(p.Steps[0])
	// Output: status shop/web: publishes 192.0.2.7 (Proxy), 2001:db8::7
}

// redPair returns shop/web, and the target that tenant red has for it.
func redPair() (translate.Pair, translate.Options) {
	scheme, err := translate.FlatScheme("red", "host")
	if err != nil {
		log.Fatal(err)
	}
	opts := translate.Options{Scheme: scheme, Trusted: true}
	target, err := translate.Copy(web(), opts)
	if err != nil {
		log.Fatal(err)
	}
	return translate.Pair{Key: types.NamespacedName{Namespace: "shop", Name: "web"}, Source: web(), Target: target}, opts
}

func ExampleSourceOf() {
	pair, opts := redPair()
	fmt.Println(translate.SourceOf(opts.Scheme, pair.Target))
	// Output: shop/web true
}

func ExampleSyncStatus() {
	pair, opts := redPair()
	pair.Target.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	p, err := translate.SyncStatus(pair, opts)
	fmt.Println(p.Steps, err)
	// Output: [status shop/web: publishes lb.example.com] <nil>
}

func ExampleWithheld() {
	pair, opts := redPair()
	opts.Untrusted = &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeLoadBalancer}}
	pair.Source.Spec.LoadBalancerIP = "192.0.2.7"
	fmt.Println(translate.Withheld(pair.Source, opts))
	// Output: [spec.loadBalancerIP: Forbidden: this address is not allowed, and has no effect]
}
