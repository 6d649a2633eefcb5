package svckit_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

// Whoever may edit a Service may edit what we store on it. The input of these targets is
// one such edit: an annotation's key, a space, and its value.

func annotated(svc *corev1.Service, edit string) *corev1.Service {
	key, value, _ := strings.Cut(edit, " ")
	svc = svc.DeepCopy()
	metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value)
	return svc
}

// No annotation makes a plan delete a Service that is desired.
func FuzzAnnotationsOfAPlan(f *testing.F) {
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	desired := fixture.Services("web: type: LoadBalancer, labels: {tier: gold}")
	stored := fixture.Must(plan.Compute(desired, nil, opts)).Steps[0].Service
	seeds := []string{
		"svckit/claim " + stored.Annotations["svckit/claim"] + "~;~",
		"svckit/claim v1;~name=%41#;~kind=~%0a~",
		"svckit/managed v1;annotations=~a,~;labels=tier;spec=~,~",
		"svckit/managed v1;labels=~1#,~tier;references=~%41#,~z",
		"svckit/recreate v1;0000000000000000;~\n~",
		corev1.AnnotationLoadBalancerSourceRangesKey + " ~,~",
	}
	fixture.FuzzInLinearMemory(f, 500, seeds, func(t *testing.T, edit string) {
		live := annotated(stored, edit)
		ownership.OwnersOf(live, opts.Owner.GVK.GroupKind())
		for _, step := range fixture.Must(plan.Compute(desired, []*corev1.Service{live}, opts)).Steps {
			require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
		}
	})
}

// No digests make a plan delete a Service, or take the references that others gave it.
func FuzzAnnotationsUnderOnlyChanges(f *testing.F) {
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true, Merge: plan.MergeOptions{Scope: plan.OnlyChanges()}}
	desired := fixture.Services("web: type: LoadBalancer, labels: {tier: gold}")
	stored := fixture.Must(plan.Compute(desired, nil, opts)).Steps[0].Service
	foreign := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "other", UID: "other"}
	stored.OwnerReferences = append(stored.OwnerReferences, foreign)
	seeds := []string{
		"svckit/applied " + stored.Annotations["svckit/applied"] + "~;~",
		"svckit/applied v1~;metadata.labels[k#]=#~",
		"svckit/applied v1~;spec.type=?~;spec.clusterIP=1",
		"svckit/applied v1;metadata.ownerReferences=1",
		"svckit/applied v1;metadata.annotations[*]=1;metadata.labels=1",
		"svckit/applied v2;~=~",
	}
	fixture.FuzzInLinearMemory(f, 500, seeds, func(t *testing.T, edit string) {
		live := annotated(stored, edit)
		for _, step := range fixture.Must(plan.Compute(desired, []*corev1.Service{live}, opts)).Steps {
			require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
			if step.Service != nil && strings.HasPrefix(edit, "svckit/applied ") {
				require.Contains(t, step.Service.OwnerReferences, foreign)
			}
		}
	})
}

// The notes on a generated Service, and the annotations that a cloud obeys, are read when a load
// balancer is changed or renamed in the middle of a rollout.
func FuzzAnnotationsOfALoadBalancer(f *testing.F) {
	generate := func(name string, port int32, hasOldPods bool) []*corev1.Service {
		w := servicegen.Workload{
			Namespace: fixture.Namespace, Name: name, HasOldPods: hasOldPods,
			Selector:   &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Containers: []servicegen.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: port}}}},
		}
		balancer := servicegen.Template{Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerSourceRanges: []string{"0.0.0.0/1", "128.0.0.0/1"},
		}}
		return fixture.Must(servicegen.Generate(w, servicegen.Options{Services: []servicegen.Template{balancer}}))
	}
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	stored := fixture.Must(plan.Compute(generate("web", 80, false), nil, opts)).Steps[0].Service
	stored.UID = "u1"
	stored.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "a.elb.example.com"}}
	const aws = "service.beta.kubernetes.io/aws-load-balancer-"
	seeds := []string{
		"svckit/pods v1;ports=~p#:1#/TCP*,~http:80/TCP*",
		"svckit/pods v1~;ports=:1#/UDP~;rollout=~k#=v&~a=b;containers",
		"svckit/backends v1;manager=~m~",
		aws + "type ~nlb~",
		aws + "security-groups ~sg-#,~",
		"service.beta.kubernetes.io/azure-allowed-ip-ranges ~10.0.0.#/32,fd00::#/128,~",
	}
	changed, renamed := generate("web", 81, true), generate("other", 80, false)
	fixture.FuzzInLinearMemory(f, 1000, seeds, func(t *testing.T, edit string) {
		live := annotated(stored, edit)
		client := apply.Funcs{
			GetFunc:   servicetest.Cache(live).Get,
			ListFunc:  servicetest.Cache(live).List,
			Endpoints: servicetest.NewServer(servicetest.Options{}),
		}
		client.UncachedReader = servicetest.Cache(live)
		for _, step := range fixture.Must(apply.Plan(t.Context(), client, changed, opts)).Steps {
			require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
		}
		require.Equal(t, plan.Create, fixture.Must(apply.Plan(t.Context(), client, renamed, opts)).Steps[0].Action)
	})
}

// A backend is an address, a port's name and a host name, on a line. Only what is allowed is published.
func FuzzBackends(f *testing.F) {
	svc := fixture.Service("db", "selector: null")
	svc.UID = "u1"
	allowed := netip.MustParsePrefix("192.0.2.0/24")
	opts := endpoints.Options{Manager: "db", Allow: allowed.Contains}
	seeds := []string{
		"~192.0.2.#\n~",
		"~192.0.2.1 p# h#\n~",
		"::ffff:192.0.2.1 http ~a~",
		"~fe80::1%#\n~192.0.2.01",
		"~\n~",
	}
	fixture.FuzzInLinearMemory(f, 3000, seeds, func(t *testing.T, text string) {
		var backends []endpoints.Backend
		for line := range strings.Lines(text) {
			words := append(strings.Fields(line), "", "", "")
			backend := endpoints.Backend{Address: words[0], Hostname: words[2]}
			if words[1] != "" {
				backend.Ports = map[string]int32{words[1]: 80}
			}
			backends = append(backends, backend)
		}
		p, _ := endpoints.Compute(svc, backends, endpoints.Live{}, opts) // With an error there are no steps.
		var published []*discoveryv1.EndpointSlice
		for _, step := range p.Steps {
			published = append(published, step.Slice)
		}
		for _, backend := range fixture.Must(endpoints.FromSlices(svc, published)) {
			require.True(t, allowed.Contains(netip.MustParseAddr(backend.Address)), backend.Address)
		}
	})
}

// No annotation, on either side, makes a sync delete one of a pair that is whole.
func FuzzAnnotationsOfASync(f *testing.F) {
	opts := translate.Options{Scheme: fixture.Must(translate.FlatScheme("red", "host")), Trusted: true}
	key, source := fixture.Key("web"), fixture.Web("type: LoadBalancer, labels: {a: b}")
	target := fixture.Must(translate.Sync(translate.Pair{Key: key, Source: source}, opts))[0].Plan.Steps[0].Service
	seeds := []string{
		"svckit/agreed " + target.Annotations["svckit/agreed"] + "~;~",
		"svckit/agreed v1;0;0;0~;metadata.labels[k#]=1:2~",
		"svckit/received v1;0;0;0~;metadata.labels[k#]=1~",
		"svckit/source " + target.Annotations["svckit/source"] + "~/~",
		`svckit/restore v1;{"metadata":{"namespace":"shop","name":"web"},"spec":{"ports":[~{},~{}]}}`,
		`svckit/restore v1;~{"a":~1~}~`,
		"example.com/reference shop/~web~",
		corev1.AnnotationLoadBalancerSourceRangesKey + " ~,~",
	}
	fixture.FuzzInLinearMemory(f, 2000, seeds, func(t *testing.T, edit string) {
		editedSource, editedTarget := annotated(source, edit), annotated(target, edit)
		for _, pair := range []translate.Pair{
			{Key: key, Source: editedSource, Target: target},
			{Key: key, Source: source, Target: editedTarget},
		} {
			planned, _ := translate.Sync(pair, opts) // A source that is refused has no plans.
			for _, p := range planned {
				for _, step := range p.Plan.Steps {
					require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
				}
			}
		}

		// These are only measured. FuzzStoredAnnotations and FuzzReference check what they give.
		_, _ = translate.Sync(translate.Pair{Key: key, Target: editedTarget}, opts)
		_, _ = translate.SourceRanges(editedSource, "")
		_, value, _ := strings.Cut(edit, " ")
		_, _ = translate.ParseReference(value)
	})
}
