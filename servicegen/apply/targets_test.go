package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

const (
	storedByNumber = "web: ports: [{name: http, port: 8080, targetPort: 8080}]"
	storedByName   = "web: ports: [{name: http, port: 8080, targetPort: http}]"
)

func webRoutes(server *servicetest.Server) []string {
	return routes(server.Service(fixture.Key("web")))
}

func withoutNote(desired []*corev1.Service) []*corev1.Service {
	desired[0].Annotations = map[string]string{"example.com/team": "shop"}
	return desired
}

func TestReplacedAnnotationsChangeNoTarget(t *testing.T) {
	r := release{ports: containerPorts{http8080}}
	t.Run("a number stays", func(t *testing.T) {
		server := serverWith(t, servicetest.Options{}, storedByNumber)
		settle(t, server, withoutNote(r.desired(false)))
		assert.Equal(t, []string{"http:8080>8080"}, webRoutes(server))
	})
	t.Run("a name stays", func(t *testing.T) {
		server := servicetest.NewServer(servicetest.Options{})
		settle(t, server, r.desired(false))
		settle(t, server, withoutNote(r.desired(false)))
		assert.Equal(t, []string{"http:8080>http"}, webRoutes(server))

		t.Log("but not once the pods may lack it")
		settle(t, server, withoutNote(release{ports: containerPorts{web8080}}.desired(true)))
		assert.Equal(t, []string{"web:8080>8080"}, webRoutes(server))
		assert.NotContains(t, server.Service(fixture.Key("web")).Annotations, "svckit/pods")
	})
	t.Run("a listed number takes its place", func(t *testing.T) {
		server := servicetest.NewServer(servicetest.Options{})
		settle(t, server, r.desired(false))
		listed := corev1.ServicePort{Name: "http", Port: 8080, TargetPort: intstr.FromInt32(8080)}
		settle(
			t,
			server,
			release{ports: r.ports, service: withSpec(corev1.ServiceSpec{Ports: []corev1.ServicePort{listed}})}.desired(false),
		)
		assert.Equal(t, []string{"http:8080>8080"}, webRoutes(server))
	})
}

func TestANameThatIsNotSureToWorkStaysWhereItIs(t *testing.T) {
	type generate func(port corev1.ContainerPort, hasOldPods bool) []*corev1.Service
	of := func(isSidecar bool, workloadSelector labelSet, template servicegen.Template) generate {
		return func(port corev1.ContainerPort, hasOldPods bool) []*corev1.Service {
			return fixture.Must(servicegen.Generate(servicegen.Workload{
				Namespace: fixture.Namespace, Name: "web", HasOldPods: hasOldPods,
				Selector: &metav1.LabelSelector{MatchLabels: workloadSelector}, PodLabels: workloadSelector,
				Containers: []servicegen.Container{{Name: "app", Sidecar: isSidecar, Ports: containerPorts{port}}},
			}, servicegen.Options{Services: []servicegen.Template{template}}))
		}
	}
	web := labelSet{"app": "web"}
	for name, desired := range map[string]generate{
		"a sidecar on an unknown version": of(true, web, servicegen.Template{}),
		"a selector that finds other pods": of(
			false, labelSet{"app": "web", "track": "stable"}, *withSpec(corev1.ServiceSpec{Selector: web}),
		),
	} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			settle(t, server, desired(http8080, false))
			assert.Equal(t, []string{"http:8080>8080"}, webRoutes(server), "a new Service")

			server = serverWith(t, servicetest.Options{}, storedByName)
			settle(t, server, desired(http8080, false))
			assert.Equal(t, []string{"http:8080>http"}, webRoutes(server), "an upgrade")
			settle(t, server, desired(http9090, true))
			assert.Equal(t, []string{"port-9090:9090>http", "http:8080>http"}, webRoutes(server), "a renumbering")

			moved := desired(http9090, false)
			moved[0].Spec.Selector = labelSet{"app": "other"}
			settle(t, server, moved)
			assert.Equal(t, []string{"http:9090>9090"}, webRoutes(server), "other pods")
		})
	}
}

func TestEveryWriterFollowsThePods(t *testing.T) {
	type writer func(*testing.T, *servicetest.Server, []*corev1.Service)
	reconciling := func(edit func(*plan.Options)) writer {
		return func(t *testing.T, server *servicetest.Server, desired []*corev1.Service) {
			opts := options()
			edit(&opts)
			fixture.Must(apply.Reconcile(t.Context(), server, desired, opts))
		}
	}
	// Only a stored note can tell that a port without a name came from the template.
	unnamed := corev1.ContainerPort{ContainerPort: 6060}
	front := labelSet{"app": "web", "tier": "front"}
	before := release{ports: containerPorts{http8080, unnamed}}
	after := release{
		ports:   containerPorts{http9090},
		labels:  front,
		service: withSpec(corev1.ServiceSpec{Selector: front}),
	}
	for name, write := range map[string]writer{
		"with no record": reconciling(func(o *plan.Options) { o.Merge.Record = plan.NoRecord() }),
		"ready to share": reconciling(func(o *plan.Options) { o.Ownership.Reference, o.Recreate = ownership.Shared, "" }),
		"MergeInto": func(t *testing.T, server *servicetest.Server, desired []*corev1.Service) {
			merge := func(svc *corev1.Service) { require.NoError(t, plan.MergeInto(desired[0], svc, plan.MergeOptions{})) }
			if len(server.Services()) > 0 {
				require.NoError(t, server.Edit(fixture.Key("web"), merge))
				return
			}
			blank := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "web"}}
			merge(blank)
			fixture.Must(server.Create(t.Context(), blank))
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			write(t, server, before.desired(false))
			assert.Equal(t, []string{"http:8080>http", "port-6060:6060>6060"}, webRoutes(server))
			for range 2 {
				write(t, server, after.desired(true))
				assert.Equal(t, []string{"port-9090:9090>http", "http:8080>http", "port-6060:6060>6060"}, webRoutes(server))
				assert.Equal(t, labelSet{"app": "web"}, server.Service(fixture.Key("web")).Spec.Selector)
			}
			write(t, server, after.desired(false))
			assert.Equal(t, []string{"http:9090>http"}, webRoutes(server))
			assert.Equal(t, front, server.Service(fixture.Key("web")).Spec.Selector)
		})
	}
}

func TestMergeHoldsNoTargetThatTheNewPodsLack(t *testing.T) {
	behind80 := func(number int32) release {
		return release{ports: containerPorts{{ContainerPort: number}}, service: port80To(intstr.FromInt32(number))}
	}
	live := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "web"}}
	require.NoError(t, plan.MergeInto(behind80(8080).desired(false)[0], live, plan.MergeOptions{}))
	require.NoError(t, plan.MergeInto(behind80(9090).desired(true)[0], live, plan.MergeOptions{}))
	assert.Equal(t, []string{"front:80>9090"}, routes(live))
}

func TestMergeLeavesTheNoteOfAnotherWriter(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	settle(t, server, release{ports: containerPorts{http8080}}.desired(false))
	live := server.Service(fixture.Key("web"))
	note := live.Annotations["svckit/pods"]
	opts := plan.MergeOptions{Scope: plan.Only(plan.FieldLabels), Record: plan.RecordAt("example.com/labels")}
	require.NoError(t, plan.MergeInto(fixture.Web("labels: {tier: gold}"), live, opts))
	assert.Equal(t, note, live.Annotations["svckit/pods"])
}

func TestMergeChangesALabelOnAReturnFromExternalName(t *testing.T) {
	live := serverWith(t, servicetest.Options{}, "web: type: ExternalName, externalName: example.com").Services()[0]
	require.NoError(t, plan.MergeInto(fixture.Web(""), live, plan.MergeOptions{}))
	assert.Equal(t, "1", live.Labels["svckit/resync"])
}

func TestAnUpgradeWithNoOwnerTakesAServiceThatIsAsDesired(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(server.Create(t.Context(), fixture.Services(storedByNumber)[0]))
	fixture.Must(
		apply.Reconcile(t.Context(), server, release{ports: containerPorts{http8080}}.desired(false), plan.Options{}),
	)
	assert.Equal(t, []string{"http:8080>8080"}, webRoutes(server))
}

func TestANamedPortAmongHundredsIsHeld(t *testing.T) {
	among := func(named corev1.ContainerPort) release {
		var ports containerPorts
		for i := range int32(300) {
			ports = append(ports, corev1.ContainerPort{ContainerPort: 10000 + i})
		}
		return release{ports: append(ports, named)}
	}
	server := servicetest.NewServer(servicetest.Options{})
	settle(t, server, among(http8080).desired(false))
	settle(t, server, among(http9090).desired(true))
	assert.Equal(t, []string{"port-9090:9090>http", "http:8080>http"}, webRoutes(server)[300:])
	assert.Equal(t, "port-10299:10299>10299", webRoutes(server)[299])
}

// In each row a user has named the Service's port, so the desired ports stay the same.
func TestOnlyChangesLeavesNoTargetOnANameThatThePodsLack(t *testing.T) {
	template := servicegen.Template{Override: &servicegen.Override{
		Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "front", Port: 8080}}},
	}}
	toOtherPods := template
	toOtherPods.Spec.Selector = labelSet{"tier": "front"}
	first := release{ports: containerPorts{http8080}, service: &template}
	for _, c := range []struct {
		name, byHand string
		next         release
		want         string
	}{
		{name: "the name stays while the pods have it", next: first, want: "front:8080>http"},
		{name: "the container port is renamed", next: release{ports: containerPorts{web8080}, service: &template}, want: "front:8080>8080"},
		{
			name: "the container port loses its name", want: "front:8080>8080",
			next: release{ports: containerPorts{{ContainerPort: 8080}}, service: &template},
		},
		{
			name: "the selector finds other pods", want: "front:8080>8080",
			next: release{ports: containerPorts{http8080}, labels: labelSet{"tier": "front"}, service: &toOtherPods},
		},
		{
			name: "a target that was set by hand stays", byHand: "proxy", want: "front:8080>proxy",
			next: release{ports: containerPorts{web8080}, service: &template},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, first.desired(false), onlyChanges()))
			require.Equal(t, []string{"front:8080>http"}, webRoutes(server))
			if c.byHand != "" {
				require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) {
					svc.Spec.Ports[0].TargetPort = intstr.FromString(c.byHand)
				}))
			}

			fixture.Must(apply.Reconcile(t.Context(), server, c.next.desired(true), onlyChanges()))
			assert.Equal(t, []string{c.want}, webRoutes(server))

			server.Reset()
			fixture.Must(apply.Reconcile(t.Context(), server, c.next.desired(true), onlyChanges()))
			assert.Empty(t, server.Writes())
		})
	}
}

func TestASelectorThatIsEditedAfterGenerateGetsNumbers(t *testing.T) {
	desired := release{ports: containerPorts{http8080}}.desired(false)
	desired[0].Spec.Selector = labelSet{"app": "proxy"}
	server := servicetest.NewServer(servicetest.Options{})

	settle(t, server, desired)

	assert.Equal(t, []string{"http:8080>8080"}, webRoutes(server))
}
