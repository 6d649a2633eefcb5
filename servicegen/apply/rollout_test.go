package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

type (
	containerPorts = []corev1.ContainerPort
	labelSet       = map[string]string
)

var (
	http8080    = corev1.ContainerPort{Name: "http", ContainerPort: 8080}
	http9090    = corev1.ContainerPort{Name: "http", ContainerPort: 9090}
	web8080     = corev1.ContainerPort{Name: "web", ContainerPort: 8080}
	metrics9100 = corev1.ContainerPort{Name: "metrics", ContainerPort: 9100}
)

// release is a workload that is a child of the owner, and what its author wants of its Service.
type release struct {
	ports containerPorts
	// labels are those of the pod template, besides app=web.
	labels labelSet
	// service is nil for the default one.
	service *servicegen.Template
}

func (r release) desired(hasOldPods bool) []*corev1.Service {
	w := servicegen.Workload{
		Namespace:  fixture.Namespace,
		Name:       "web",
		Selector:   &metav1.LabelSelector{MatchLabels: labelSet{"app": "web"}},
		PodLabels:  labelSet{"app": "web"},
		Containers: []servicegen.Container{{Name: "app", Ports: r.ports}},
		HasOldPods: hasOldPods,
	}
	for key, value := range r.labels {
		w.PodLabels[key] = value
	}
	var opts servicegen.Options
	if r.service != nil {
		opts.Services = []servicegen.Template{*r.service}
	}
	return fixture.Must(servicegen.Generate(w, opts))
}

func withSpec(spec corev1.ServiceSpec) *servicegen.Template { return &servicegen.Template{Spec: spec} }

func port80To(target intstr.IntOrString) *servicegen.Template {
	return withSpec(corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "front", Port: 80, TargetPort: target}}})
}

// routes returns a Service's ports in the form "http:8080>http".
func routes(svc *corev1.Service) []string {
	if svc == nil {
		return nil
	}
	var all []string
	for _, port := range svc.Spec.Ports {
		all = append(all, fmt.Sprintf("%s:%d>%s", port.Name, port.Port, port.TargetPort.String()))
	}
	return all
}

// settle makes a pass, and checks that it sends at most one write and that the next sends none.
func settle(t *testing.T, server *servicetest.Server, desired []*corev1.Service) apply.Result {
	t.Helper()
	server.Reset()
	result := fixture.Must(apply.Reconcile(t.Context(), server, desired, options()))
	require.LessOrEqual(t, len(server.Writes()), 1)
	server.Reset()
	fixture.Must(apply.Reconcile(t.Context(), server, desired, options()))
	require.Empty(t, server.Writes())
	return result
}

func TestPortsFollowThePods(t *testing.T) {
	number, name := intstr.FromInt32, intstr.FromString
	for _, c := range []struct {
		name string
		// releases follow each other. The first is rolled out, and the others overlap.
		releases []release
		// during is the Service while there are old pods, and after when they are gone.
		during, after []string
		// says is part of the condition while there are old pods, or "" if that is true.
		says string
	}{
		{
			name:     "a rollout that changes no port holds nothing",
			releases: []release{{ports: containerPorts{http8080}}, {ports: containerPorts{http8080}}},
			during:   []string{"http:8080>http"}, after: []string{"http:8080>http"},
		},
		{
			name:     "a renumbered port stays beside the new one",
			releases: []release{{ports: containerPorts{http8080}}, {ports: containerPorts{http9090}}},
			during:   []string{"port-9090:9090>http", "http:8080>http"}, after: []string{"http:9090>http"},
			says: "keeps port 8080/TCP until the old pods are gone",
		},
		{
			name: "a rollback keeps the port of the pods that were new",
			releases: []release{
				{ports: containerPorts{http8080}}, {ports: containerPorts{http9090}}, {ports: containerPorts{http8080}},
			},
			during: []string{"port-9090:9090>http", "http:8080>http"}, after: []string{"http:8080>http"},
			says: "keeps port 9090/TCP",
		},
		{
			name:     "a port that the template loses stays",
			releases: []release{{ports: containerPorts{http8080, metrics9100}}, {ports: containerPorts{http8080}}},
			during:   []string{"http:8080>http", "metrics:9100>metrics"}, after: []string{"http:8080>http"},
			says: "keeps port 9100/TCP",
		},
		{
			name:     "a Service is not pruned for lack of a port",
			releases: []release{{ports: containerPorts{http8080}}, {}},
			during:   []string{"http:8080>http"},
			says:     "keeps port 8080/TCP",
		},
		{name: "a workload that never had a port gets no Service", releases: []release{{}, {}}},
		{
			name:     "a renamed port is targeted by its number",
			releases: []release{{ports: containerPorts{http8080}}, {ports: containerPorts{web8080}}},
			during:   []string{"web:8080>8080"}, after: []string{"web:8080>8080"},
			says: "keeps port 8080/TCP on the target 8080",
		},
		{
			name: "a listed name is the number until all pods have it",
			releases: []release{
				{ports: containerPorts{http8080}, service: port80To(name("http"))},
				{ports: containerPorts{web8080}, service: port80To(name("web"))},
			},
			during: []string{"front:80>8080"}, after: []string{"front:80>web"},
			says: "keeps port 80/TCP on the target 8080",
		},
		{
			name: "a listed number is the name until all pods have it",
			releases: []release{
				{ports: containerPorts{http8080}, service: port80To(number(8080))},
				{ports: containerPorts{http9090}, service: port80To(number(9090))},
			},
			during: []string{"front:80>http"}, after: []string{"front:80>9090"},
			says: "keeps port 80/TCP on the target http",
		},
		{
			name: "a number without a name stays, and the loss is announced",
			releases: []release{
				{ports: containerPorts{{ContainerPort: 8080}}, service: port80To(number(8080))},
				{ports: containerPorts{{ContainerPort: 9090}}, service: port80To(number(9090))},
			},
			during: []string{"front:80>8080"}, after: []string{"front:80>9090"},
			says: "drops connections to port 80/TCP",
		},
		{
			name: "a move to a port that all pods have goes at once",
			releases: []release{
				{ports: containerPorts{http8080, metrics9100}, service: port80To(name("http"))},
				{ports: containerPorts{http8080, metrics9100}, service: port80To(name("metrics"))},
			},
			during: []string{"front:80>metrics"}, after: []string{"front:80>metrics"},
		},
		{
			name: "a port that the author stops asking for goes at once",
			releases: []release{
				{ports: containerPorts{http8080, metrics9100}},
				{ports: containerPorts{http8080}, service: &servicegen.Template{Ports: []servicegen.Ports{servicegen.NamedPorts("http")}}},
			},
			during: []string{"http:8080>http"}, after: []string{"http:8080>http"},
			says: "follows a rollout",
		},
		{
			name: "a listed port goes at once, though the template loses it too",
			releases: []release{
				{ports: containerPorts{http8080, metrics9100}, service: &servicegen.Template{
					Spec:  corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "metrics", Port: 9100}}},
					Ports: []servicegen.Ports{servicegen.ContainerPorts()},
				}},
				{ports: containerPorts{http8080}},
			},
			during: []string{"http:8080>http"}, after: []string{"http:8080>http"},
			says: "follows a rollout",
		},
		{
			name: "a lost port is not opened to the world",
			releases: []release{
				{ports: containerPorts{http8080, metrics9100}},
				{ports: containerPorts{http8080}, service: withSpec(corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort})},
			},
			during: []string{"http:8080>http"}, after: []string{"http:8080>http"},
			says: "follows a rollout",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			var result apply.Result
			for i, r := range c.releases {
				result = settle(t, server, r.desired(i > 0))
			}
			assert.Equal(t, c.during, routes(server.Service(fixture.Key("web"))))
			assert.Equal(t, c.says != "", result.RequeueAfter > 0)
			assert.Equal(t, c.says == "", result.Condition(1, nil).Status == metav1.ConditionTrue)
			assert.Contains(t, result.Condition(1, nil).Message, c.says)

			result = settle(t, server, c.releases[len(c.releases)-1].desired(false))
			assert.Equal(t, c.after, routes(server.Service(fixture.Key("web"))))
			assert.Zero(t, result.RequeueAfter)
		})
	}
}

func TestTheSelectorFollowsThePods(t *testing.T) {
	selecting := func(selector labelSet) *servicegen.Template { return withSpec(corev1.ServiceSpec{Selector: selector}) }
	withRole := func(role string, selector labelSet) *servicegen.Template {
		return &servicegen.Template{Spec: corev1.ServiceSpec{Selector: selector}, ExtraSelector: labelSet{"role": role}}
	}
	front := labelSet{"app": "web", "tier": "front"}
	for _, c := range []struct {
		name     string
		from, to release
		during   labelSet
	}{
		{
			name:   "a label of the new template waits",
			to:     release{labels: front, service: selecting(front)},
			during: labelSet{"app": "web"},
		},
		{
			name:   "a label that pods get while they run does not, even if the template has it",
			to:     release{labels: labelSet{"role": "primary"}, service: withRole("primary", nil)},
			during: labelSet{"app": "web", "role": "primary"},
		},
		{
			name:   "a label of the workload's own selector does not",
			from:   release{labels: front, service: selecting(labelSet{"tier": "front"})},
			to:     release{labels: front, service: selecting(front)},
			during: front,
		},
		{
			name:   "a failover goes at once while a label waits",
			from:   release{service: withRole("a", nil)},
			to:     release{labels: front, service: withRole("b", front)},
			during: labelSet{"app": "web", "role": "b"},
		},
		{
			name:   "a move to other pods goes at once",
			from:   release{labels: labelSet{"tier": "back"}, service: selecting(labelSet{"app": "web", "tier": "back"})},
			to:     release{labels: front, service: selecting(front)},
			during: front,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.from.ports, c.to.ports = containerPorts{http8080}, containerPorts{http8080}
			server := servicetest.NewServer(servicetest.Options{})
			settle(t, server, c.from.desired(false))
			settle(t, server, c.to.desired(true))
			assert.Equal(t, c.during, server.Service(fixture.Key("web")).Spec.Selector)
			settle(t, server, c.to.desired(false))
			assert.Equal(t, c.to.desired(false)[0].Spec.Selector, server.Service(fixture.Key("web")).Spec.Selector)
		})
	}
}

func TestClosingDoesNotWaitForARollout(t *testing.T) {
	balancer := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}
	narrowed := corev1.ServiceSpec{
		Type:                     corev1.ServiceTypeLoadBalancer,
		LoadBalancerSourceRanges: []string{"192.0.2.0/24"},
	}
	for name, closed := range map[string]corev1.ServiceSpec{"the type": {Type: corev1.ServiceTypeClusterIP}, "the ranges": narrowed} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			settle(t, server, release{ports: containerPorts{http8080}, service: withSpec(balancer)}.desired(false))
			settle(t, server, release{ports: containerPorts{http9090}, service: withSpec(closed)}.desired(true))
			stored := server.Service(fixture.Key("web"))
			assert.Equal(t, closed.Type, stored.Spec.Type)
			assert.Equal(t, closed.LoadBalancerSourceRanges, stored.Spec.LoadBalancerSourceRanges)
			assert.Len(t, stored.Spec.Ports, 2)
		})
	}
}

func TestANodePortSurvivesARenumberingRollout(t *testing.T) {
	for name, pin := range map[string]int32{"allocated": 0, "pinned": 30007} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			nodePortOfHTTP := func(port corev1.ContainerPort, hasOldPods bool) int32 {
				r := release{ports: containerPorts{port}, service: withSpec(corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort})}
				desired := r.desired(hasOldPods)
				desired[0].Spec.Ports[0].NodePort = pin
				settle(t, server, desired)
				ports := server.Service(fixture.Key("web")).Spec.Ports
				require.Equal(t, "http", ports[len(ports)-1].Name)
				return ports[len(ports)-1].NodePort
			}
			first := nodePortOfHTTP(http8080, false)
			assert.Equal(t, first, nodePortOfHTTP(http9090, true))
			assert.Equal(t, first, nodePortOfHTTP(http9090, false))
		})
	}
}

func TestAnUpgradeChangesNoTarget(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "web: ports: [{name: http, port: 8080, targetPort: 8080}]")
	key, before := fixture.Key("web"), release{ports: containerPorts{http8080}}

	merged := fixture.Must(plan.Merge(before.desired(false)[0], server.Service(key), plan.MergeOptions{}))
	assert.Equal(t, []string{"http:8080>8080"}, routes(merged.Service))
	settle(t, server, before.desired(false))
	assert.Equal(t, []string{"http:8080>8080"}, routes(server.Service(key)))

	t.Log("the number gives way to the name when the port is renumbered")
	settle(t, server, release{ports: containerPorts{http9090}}.desired(true))
	assert.Equal(t, []string{"port-9090:9090>http", "http:8080>http"}, routes(server.Service(key)))
}

func TestANoteOfPodsFromALaterReleaseStays(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, "web: ports: [{name: http, port: 8080}]")
	key := fixture.Key("web")
	require.NoError(t, server.Edit(key, func(svc *corev1.Service) { svc.Annotations["svckit/pods"] = "v2;more" }))
	settle(t, server, release{ports: containerPorts{http9090}}.desired(true))
	assert.Equal(t, "v2;more", server.Service(key).Annotations["svckit/pods"])
}

func TestWhatOthersHaveSetDoesNotEndAHold(t *testing.T) {
	front := labelSet{"app": "web", "tier": "front"}
	for name, edit := range map[string]func(*corev1.Service){
		"an annotation that makes the load balancer internal": func(svc *corev1.Service) {
			svc.Annotations["networking.gke.io/load-balancer-type"] = "Internal"
		},
		"source ranges": func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} },
		"the key of Argo Rollouts": func(svc *corev1.Service) {
			svc.Annotations["argo-rollouts.argoproj.io/managed-by-rollouts"] = "web"
			svc.Spec.Selector["rollouts-pod-template-hash"] = "abc"
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, key := servicetest.NewServer(servicetest.Options{}), fixture.Key("web")
			spec := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}
			settle(t, server, release{ports: containerPorts{http8080}, service: withSpec(spec)}.desired(false))
			require.NoError(t, server.Edit(key, edit))
			edited := server.Service(key)

			spec.Selector = front
			settle(t, server, release{ports: containerPorts{http9090}, labels: front, service: withSpec(spec)}.desired(true))
			stored := server.Service(key)
			assert.Equal(t, edited.Spec.LoadBalancerSourceRanges, stored.Spec.LoadBalancerSourceRanges)
			assert.Equal(t, edited.Spec.Selector, stored.Spec.Selector)
			assert.Equal(t, []string{"port-9090:9090>http", "http:8080>http"}, routes(stored))
		})
	}
}

func TestASelectorThatMovesWithTheTemplateIsAnnounced(t *testing.T) {
	selecting := func(key, value string) release {
		selector := labelSet{"app": "web", key: value}
		return release{containerPorts{http8080}, selector, withSpec(corev1.ServiceSpec{Selector: selector})}
	}
	failover := release{
		ports:   containerPorts{http8080},
		service: &servicegen.Template{ExtraSelector: labelSet{"role": "a"}},
	}
	for _, c := range []struct {
		name  string
		to    release
		drops bool
	}{
		{"another value", selecting("version", "2"), true},
		{"another key", selecting("release", "1"), true},
		{"not for a label that pods get while they run", failover, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			settle(t, server, selecting("version", "1").desired(false))
			message := settle(t, server, c.to.desired(true)).Condition(1, nil).Message
			assert.Equal(t, c.drops, strings.Contains(message, "drops connections"), message)
			assert.Equal(t, c.to.desired(false)[0].Spec.Selector, server.Service(fixture.Key("web")).Spec.Selector)
		})
	}
}

func TestARolloutThatStartsBeforeThereIsANote(t *testing.T) {
	for _, c := range []struct {
		name, live string
		ports      containerPorts
		service    *servicegen.Template
		during     []string
	}{
		{
			name: "a renumbered port stays", live: "web: ports: [{name: http, port: 8080}]",
			ports: containerPorts{http9090}, during: []string{"port-9090:9090>http", "http:8080>http"},
		},
		{
			name: "no target changes", live: "web: ports: [{name: http, port: 8080}]",
			ports: containerPorts{http8080}, during: []string{"http:8080>8080"},
		},
		{
			name: "nor if a listed port had the name", live: "web: ports: [{name: http, port: 80}, {name: port-8080, port: 8080}]",
			ports: containerPorts{http8080}, during: []string{"http:8080>8080"},
		},
		{
			name: "a port that must have been listed goes", live: "web: ports: [{name: http, port: 80, targetPort: 8080}]",
			ports: containerPorts{http9090}, during: []string{"http:9090>http"},
		},
		{
			name:  "a lost port leads only to the pods that declare its name, as it may have been listed",
			live:  "web: ports: [{name: http, port: 8080}, {name: debug, port: 6060}]",
			ports: containerPorts{http8080}, during: []string{"http:8080>8080", "debug:6060>debug"},
		},
		{
			name: "so one without a name of its own goes", live: "web: ports: [{name: http, port: 8080}, {name: port-6060, port: 6060}]",
			ports: containerPorts{http8080}, during: []string{"http:8080>8080"},
		},
		{name: "the only port stays", live: "web: ports: [{name: http, port: 8080}]", during: []string{"http:8080>http"}},
		{
			name: "a renamed port is targeted by its number", live: "web: ports: [{name: http, port: 8080, targetPort: http}]",
			ports: containerPorts{web8080}, during: []string{"web:8080>8080"},
		},
		{
			name: "a listed number is the name", live: "web: ports: [{name: front, port: 80, targetPort: 8080}]",
			ports: containerPorts{http9090}, service: port80To(intstr.FromInt32(9090)), during: []string{"front:80>http"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, c.live)
			desired := release{ports: c.ports, service: c.service}.desired(true)
			unmarked := server.Service(fixture.Key("web"))
			settle(t, server, desired)
			assert.Equal(t, c.during, routes(server.Service(fixture.Key("web"))))

			t.Log("a writer that stores no note infers the same on every pass")
			for range 2 {
				require.NoError(t, plan.MergeInto(desired[0], unmarked, plan.MergeOptions{Record: plan.NoRecord()}))
				assert.Equal(t, c.during, routes(unmarked))
			}
		})
	}
}
