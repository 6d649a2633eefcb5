package apply_test

import (
	"errors"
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

func onlyChanges() plan.Options {
	opts := options()
	opts.Ownership.Takeover = ownership.Adopt
	opts.Merge.Scope = plan.OnlyChanges()
	return opts
}

// Each row takes over a ClusterIP Service that someone made a LoadBalancer by hand, and then makes
// one pass for each desired Service.
func TestOnlyChangesKeepsHandEdits(t *testing.T) {
	first := fixture.Web("labels: {tier: gold}")
	moved := fixture.Web("labels: {tier: gold}, selector: {app: next}")
	speltOut := fixture.Web("labels: {tier: gold}, type: ClusterIP, sessionAffinity: None, ipFamilyPolicy: SingleStack, " +
		"ports: [{name: http, port: 80, targetPort: 80, protocol: TCP}]")
	for _, c := range []struct {
		name    string
		desired []*corev1.Service
		writes  int
		want    func(*corev1.Service)
	}{
		{"nothing changes", []*corev1.Service{first, first}, 0, func(*corev1.Service) {}},
		{"the selector moves", []*corev1.Service{moved, moved, moved}, 1, func(s *corev1.Service) { s.Spec.Selector["app"] = "next" }},
		{"it moves back", []*corev1.Service{moved, first, first, first}, 2, func(*corev1.Service) {}},
		{"defaults are spelt out, and dropped again", []*corev1.Service{speltOut, first}, 0, func(*corev1.Service) {}},
		{"a label is dropped", []*corev1.Service{fixture.Web("")}, 1, func(s *corev1.Service) { delete(s.Labels, "tier") }},
		{
			"a port is renumbered, and keeps its node port",
			[]*corev1.Service{fixture.Web("labels: {tier: gold}, ports: [{name: http, port: 81, targetPort: 80}]")},
			1, func(s *corev1.Service) { s.Spec.Ports[0].Port = 81 },
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web("type: LoadBalancer, labels: {tier: by-hand}")))
			byHand := server.Service(fixture.Key("web"))
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{first}, onlyChanges()))
			want := server.Service(fixture.Key("web"))
			require.Equal(t, byHand.Spec, want.Spec)
			require.Equal(t, "by-hand", want.Labels["tier"])

			server.Reset()
			for _, desired := range c.desired {
				fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, onlyChanges()))
			}
			c.want(want)
			got := server.Service(fixture.Key("web"))
			assert.Equal(t, want.Spec, got.Spec)
			assert.Equal(t, want.Labels, got.Labels)
			assert.Len(t, server.Writes(), c.writes)
		})
	}
}

func TestOnlyChangesFollowsAChangeRightAfterTheCreate(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	for _, desired := range []string{"web: labels: {a: b}", "web: type: NodePort", "web: type: NodePort"} {
		fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(desired), onlyChanges()))
	}
	stored := server.Service(fixture.Key("web"))
	assert.Equal(t, corev1.ServiceTypeNodePort, stored.Spec.Type)
	assert.NotContains(t, stored.Labels, "a")
	assert.Equal(t, []servicetest.Verb{servicetest.Create, servicetest.Update}, writeVerbs(server))
	assert.Equal(
		t,
		"v1;spec.ports=4d4b9d11a75a9a43;spec.selector=dfe060df3b8bb89;spec.type=605255d8b961a064",
		stored.Annotations["svckit/applied"],
		"the stored form must not change",
	)
}

// Each row takes over a plain ClusterIP Service, and then desires a LoadBalancer with the same fields.
func TestOnlyChangesOpensALoadBalancerAsDesired(t *testing.T) {
	const internal = "service.beta.kubernetes.io/azure-load-balancer-internal"
	for _, c := range []struct{ name, live, fields string }{
		{"an annotation that the takeover left out", "", "annotations: {" + internal + ": 'true'}"},
		{"one that would leave it open", "annotations: {" + internal + ": 'false'}", "annotations: {" + internal + ": 'true'}"},
		{"a class that was stale", "", "loadBalancerClass: example.com/internal"},
		{"a traffic policy that was stale", "", "externalTrafficPolicy: Local"},
		{"a node port that was stale", "", "ports: [{name: http, port: 80, nodePort: 30001}]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web(c.live)))
			balancer := fixture.Web("type: LoadBalancer, " + c.fields)
			for _, desired := range []*corev1.Service{fixture.Web(c.fields), balancer, balancer, balancer} {
				fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, onlyChanges()))
			}
			got := server.Service(fixture.Key("web"))
			assert.Equal(t, balancer.Annotations[internal], got.Annotations[internal])
			assert.Equal(t, balancer.Spec.LoadBalancerClass, got.Spec.LoadBalancerClass)
			assert.Equal(t, balancer.Spec.ExternalTrafficPolicy == "Local", got.Spec.ExternalTrafficPolicy == "Local")
			assert.Equal(t, balancer.Spec.Ports[0].NodePort == 30001, got.Spec.Ports[0].NodePort == 30001)
			assert.Len(t, server.Writes(), 2)
		})
	}
}

// What a plan holds for a generated Service depends on the live one, and is no change of desired.
func TestOnlyChangesKeepsHandEditsOfAGeneratedService(t *testing.T) {
	for _, c := range []struct {
		name string
		edit func(*corev1.Service)
	}{
		{"a target", func(s *corev1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(9999) }},
		{"a key of the selector", func(s *corev1.Service) { delete(s.Spec.Selector, "tier") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web("selector: {app: web, tier: gold}")))
			labels := map[string]string{"app": "web", "tier": "gold"}
			pass := func(hasOldPods bool) {
				desired := fixture.Must(servicegen.Generate(servicegen.Workload{
					Namespace: fixture.Namespace, Name: "web", HasOldPods: hasOldPods,
					Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, PodLabels: labels,
					Containers: []servicegen.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}}}},
				}, servicegen.Options{Services: []servicegen.Template{{Spec: corev1.ServiceSpec{Selector: labels}}}}))
				fixture.Must(apply.Reconcile(t.Context(), server, desired, onlyChanges()))
			}
			pass(false)
			require.NoError(t, server.Edit(fixture.Key("web"), c.edit))
			byHand := server.Service(fixture.Key("web"))
			server.Reset()

			for _, hasOldPods := range []bool{false, true, false} {
				pass(hasOldPods)
			}
			assert.Equal(t, byHand.Spec, server.Service(fixture.Key("web")).Spec)
			assert.Empty(t, server.Writes())
		})
	}
}

func TestSharersCannotUseOnlyChanges(t *testing.T) {
	server, opts := servicetest.NewServer(servicetest.Options{}), onlyChanges()
	opts.Ownership.Reference = ownership.Shared
	_, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), opts)
	assert.Equal(t, []string{"Scope"}, fixture.InvalidPaths(err))
	assert.Empty(t, server.Writes())
}

// In each row a change is made only in part, and desired then changes back.
func TestOnlyChangesTakesBackAChangeThatWasUnderWay(t *testing.T) {
	const pinned, other = "type: NodePort, ports: [{name: http, port: 80, nodePort: 30001}]",
		"type: NodePort, ports: [{name: http, port: 80, nodePort: 30002}]"
	refused := servicetest.FailBefore(errForbidden)
	for _, c := range []struct {
		name          string
		before, after []string
		faults        faults
	}{
		{
			name:   "the selector followed while a recreate was blocked",
			before: []string{"web"},
			after:  []string{"web: clusterIP: None, selector: {app: next}"},
		},
		{
			name:   "a swap of node ports failed, and the Service that made way could not be put back",
			before: []string{"web: " + pinned, "api: " + other},
			after:  []string{"web: " + other, "api: " + pinned},
			faults: faults{3: refused, 4: refused, 5: refused, 6: refused},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, opts := servicetest.NewServer(servicetest.Options{}), onlyChanges()
			opts.Recreate = plan.RecreateNever
			specs := func() (all []corev1.ServiceSpec) {
				for _, svc := range server.Services() {
					all = append(all, svc.Spec)
				}
				return all
			}
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(c.before...), opts))
			want := specs()

			server.Reset()
			c.faults.injectInto(server)
			_, err := apply.Reconcile(t.Context(), server, fixture.Services(c.after...), opts)
			require.Error(t, err)
			require.NotEqual(t, want, specs())

			server.Reset()
			for range 3 {
				fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(c.before...), opts))
			}
			assert.Equal(t, want, specs())
		})
	}
}

func TestOnlyChangesDropsAnAnnotationThatTheCloudNeededForItsCleanup(t *testing.T) {
	const key = "service.beta.kubernetes.io/aws-load-balancer-type"
	server := servicetest.NewServer(servicetest.Options{})
	pass := func(desired string) {
		fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(desired), onlyChanges()))
	}
	pass("web: type: LoadBalancer, annotations: {" + key + ": nlb}")
	require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) {
		svc.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"}
	}))
	pass("web")
	pass("web")
	require.Contains(t, server.Service(webKey).Annotations, key)

	require.NoError(t, server.Edit(webKey, removeFinalizers))
	pass("web")
	assert.NotContains(t, server.Service(webKey).Annotations, key)
}

// Each row takes over a Service that someone made a NodePort by hand. Desired has a new selector.
func TestOnlyChangesSince(t *testing.T) {
	desired := fixture.Web("selector: {app: next}")
	for _, c := range []struct {
		name         string
		lastApplied  *corev1.Service
		wantSelector string
		wantType     corev1.ServiceType
	}{
		{"an edit that was not yet applied is followed", fixture.Web(""), "next", corev1.ServiceTypeNodePort},
		{"one that was applied, and undone by hand, is not", desired, "web", corev1.ServiceTypeNodePort},
		{"a dropped field is reset", fixture.Web("type: NodePort"), "next", corev1.ServiceTypeClusterIP},
		{"with an empty note, all that desired sets is applied", &corev1.Service{}, "next", corev1.ServiceTypeNodePort},
		{"with no note, the Service is left as it is", nil, "web", corev1.ServiceTypeNodePort},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, opts := servicetest.NewServer(servicetest.Options{}), onlyChanges()
			require.NoError(t, server.Seed(fixture.Web("type: NodePort")))
			opts.Merge.Scope = plan.OnlyChangesSince(func(*corev1.Service) *corev1.Service { return c.lastApplied })
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, opts))
			assert.Equal(t, c.wantSelector, server.Service(webKey).Spec.Selector["app"])
			assert.Equal(t, c.wantType, server.Service(webKey).Spec.Type)

			// From now on the old note does not count, so a hand edit stays.
			require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) { svc.Spec.Selector["app"] = "by-hand" }))
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{desired}, opts))
			assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
		})
	}
}

func TestOnlyChangesSinceAnEmptyNoteKeepsASelectorThatWasNarrowedByHand(t *testing.T) {
	server, opts := servicetest.NewServer(servicetest.Options{}), onlyChanges()
	require.NoError(t, server.Seed(fixture.Web("selector: {app: web, track: canary}")))
	byHand := server.Service(webKey)
	opts.Merge.Scope = plan.OnlyChangesSince(func(*corev1.Service) *corev1.Service { return &corev1.Service{} })
	for range 2 {
		fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web"), opts))
	}
	assert.Equal(t, byHand.Spec, server.Service(webKey).Spec)
	assert.Len(t, server.Writes(), 1)
}

func TestOnlyChangesWithNoOwnerTakesOnlyAServiceThatIsAsDesired(t *testing.T) {
	for _, c := range []struct {
		name, live string
		writes     []servicetest.Verb
	}{
		{"an identical Service is taken", "", []servicetest.Verb{servicetest.Update}},
		{"another of that name is a conflict", "selector: {app: theirs}", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web(c.live)))
			opts := plan.Options{Merge: plan.MergeOptions{Scope: plan.OnlyChanges()}}
			for range 2 {
				_, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), opts)
				assert.Equal(t, c.writes == nil, errors.As(err, new(*ownership.ConflictError)))
			}
			assert.Equal(t, c.writes, writeVerbs(server))
		})
	}
}

func TestOnlyChangesFinishesAChangeThatWaitedForOldPods(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	http := corev1.ContainerPort{Name: "http", ContainerPort: 80}
	admin := corev1.ContainerPort{Name: "admin", ContainerPort: 81}
	pass := func(hasOldPods bool, ports ...corev1.ContainerPort) {
		labels := map[string]string{"app": "web"}
		desired := fixture.Must(servicegen.Generate(servicegen.Workload{
			Namespace: fixture.Namespace, Name: "web", HasOldPods: hasOldPods,
			Selector: &metav1.LabelSelector{MatchLabels: labels}, PodLabels: labels,
			Containers: []servicegen.Container{{Ports: ports}},
		}, servicegen.Options{}))
		fixture.Must(apply.Reconcile(t.Context(), server, desired, onlyChanges()))
	}
	pass(false, http, admin)
	pass(true, http)
	require.Len(t, server.Service(webKey).Spec.Ports, 2)

	server.Reset()
	pass(true, http)
	pass(false, http)
	pass(false, http)
	assert.Len(t, server.Service(webKey).Spec.Ports, 1)
	assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
}

func TestOnlyChangesRepairsTheFieldsThatAreAlwaysOurs(t *testing.T) {
	server, opts := servicetest.NewServer(servicetest.Options{}), onlyChanges()
	opts.Merge.Scope = plan.OnlyChanges(plan.FieldLabels)
	desired := fixture.Services("web: labels: {tier: gold}")
	fixture.Must(apply.Reconcile(t.Context(), server, desired, opts))
	require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) {
		svc.Labels["tier"] = "by-hand"
		svc.Labels["theirs"] = "yes"
		svc.Spec.Type = corev1.ServiceTypeNodePort
	}))

	server.Reset()
	for range 2 {
		fixture.Must(apply.Reconcile(t.Context(), server, desired, opts))
	}
	stored := server.Service(webKey)
	assert.Subset(t, stored.Labels, map[string]string{"tier": "gold", "theirs": "yes"})
	assert.Equal(t, corev1.ServiceTypeNodePort, stored.Spec.Type)
	assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
}
