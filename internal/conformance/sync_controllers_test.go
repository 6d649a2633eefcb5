package conformance

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/examples/operator/export"
	"github.com/svckit/svckit/examples/operator/tenantsync"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// oldHost is IPv4-only, and runs the oldest supported version.
var oldHost = &cluster{ranges: "10.97.0.0/16", isOldest: true}

// withRights installs an example's RBAC manifests, and returns a config with just those rights.
// Its user is named as the example is, and may list Services in the namespace.
func (c *cluster) withRights(t *testing.T, example, file, namespace string) *rest.Config {
	manifests := fixture.Must(os.ReadFile("../../examples/operator/" + example + "/" + file))
	for text := range strings.SplitSeq(string(manifests), "\n---\n") {
		obj := &unstructured.Unstructured{Object: fixture.YAML[map[string]any](text)}
		require.NoError(t, client.IgnoreAlreadyExists(c.client.Create(t.Context(), obj)))
	}
	eventually(t, "the rights are granted", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               example,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Resource: "services"},
		}}
		return c.client.Create(t.Context(), review) == nil && review.Status.Allowed
	})
	config := rest.CopyConfig(c.config)
	config.Impersonate.UserName = example
	return config
}

func newQuietManager(config *rest.Config) ctrl.Manager {
	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = new(true)
	return fixture.Must(ctrl.NewManager(config, opts))
}

func TestTheWatchDrivenSyncer(t *testing.T) {
	tenant, host := dualStack.use(t), oldHost.use(t)
	t.Logf("from %s into %s", tenant.version, host.version)
	sources, targets := tenant.services(), host.services()
	opts := translate.Options{Scheme: fixture.Must(translate.FlatScheme("red", "tenant")), Trusted: true}
	target := func(name string) *corev1.Service {
		return get(t, targets, fixture.Must(opts.Scheme.Target(fixture.Key(name))))
	}
	// This target was seen with its source, which then went while no syncer ran.
	create(t, sources, fixture.Service("orphan", ""))
	earlier := &syncer.Syncer{Source: sources, Target: targets, Options: opts}
	fixture.Must(earlier.Sync(t.Context(), fixture.Key("orphan")))
	edit(t, sources, fixture.Key("orphan"), func(svc *corev1.Service) { svc.Spec.Ports[0].Port = 81 })
	fixture.Must(earlier.Sync(t.Context(), fixture.Key("orphan")))
	require.NoError(t, sources.Delete(t.Context(), fixture.Key("orphan"), metav1.Preconditions{}))

	manager := newQuietManager(tenant.withRights(t, "tenantsync", "rbac-source.yaml", fixture.Namespace))
	running := fixture.Must(tenantsync.Add(manager, host.withRights(t, "tenantsync", "rbac-target.yaml", "tenant")))
	startManager(t, manager)
	eventually(t, "a target whose source went earlier is deleted", func() bool { return target("orphan") == nil })

	source := fixture.Must(sources.Create(t.Context(),
		fixture.Web("type: LoadBalancer, externalIPs: [192.0.2.1], trafficDistribution: PreferClose")))
	eventually(t, "the target is created", func() bool { return target("web") != nil })
	require.Empty(t, target("web").Spec.ExternalIPs)
	eventually(t, "the tenant is told", tenant.raised(t, "ServiceWithheld", "web", "spec.externalIPs[0]"))
	if source.Spec.TrafficDistribution != nil && target("web").Spec.TrafficDistribution == nil {
		eventually(t, "the dropped field is reported", tenant.raised(t, "ServiceCreateNotKept", "web", "trafficDistribution"))
	}

	published := target("web")
	published.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	published = fixture.Must(targets.UpdateStatus(t.Context(), target("web"), published))
	addresses := func() int { return len(get(t, sources, fixture.Key("web")).Status.LoadBalancer.Ingress) }
	eventually(t, "the status is copied back", func() bool { return addresses() == 1 })
	require.Equal(t, published.ResourceVersion, target("web").ResourceVersion, "a dropped field causes no loop")
	require.Equal(t, source.Spec, get(t, sources, fixture.Key("web")).Spec)

	require.NoError(t, targets.Delete(t.Context(), shape.Key(published), metav1.Preconditions{}))
	eventually(t, "a deleted target is made again", func() bool { return target("web") != nil && addresses() == 0 })

	create(t, sources, fixture.Service("db", ""))
	eventually(t, "the next target is created", func() bool { return target("db") != nil })
	require.NoError(t, sources.Delete(t.Context(), fixture.Key("db"), metav1.Preconditions{}))
	eventually(t, "it goes with its source", func() bool { return target("db") == nil })
	require.Nil(t, target("default/kubernetes"))

	require.NoError(t, running.Teardown(t.Context()))
	require.Empty(t, fixture.Must(targets.List(t.Context(), "tenant", labels.Everything())))
	require.NotNil(t, get(t, sources, fixture.Key("web")))
}

func TestTwoWatchDrivenSyncersInOneCluster(t *testing.T) {
	c := dualStack.use(t)
	services := c.services()
	manager := newQuietManager(c.config)
	var schemes []translate.Scheme
	for tenant, namespace := range map[string]string{"red": "tenant", "blue": "edge"} {
		scheme := fixture.Must(translate.FlatScheme(tenant, namespace))
		schemes = append(schemes, scheme)
		fixture.Must(controllerruntime.AddSyncer(manager, nil, controllerruntime.SyncOptions{
			Name: tenant, Translate: translate.Options{Scheme: scheme, Trusted: true},
		}))
	}
	startManager(t, manager)

	// Each controller takes its queue in order, so the last source shows that it has seen the earlier targets.
	for _, name := range []string{"first", "second", "third"} {
		create(t, services, fixture.Service(name, ""))
		for _, scheme := range schemes {
			eventually(t, name+" has its target", func() bool {
				return get(t, services, fixture.Must(scheme.Target(fixture.Key(name)))) != nil
			})
		}
	}
	for _, namespace := range []string{"tenant", "edge"} {
		require.Len(t, fixture.Must(services.List(t.Context(), namespace, labels.Everything())), 3)
	}
}

func TestTheWatchDrivenMirrors(t *testing.T) {
	w, far := newSliceWorld(t), oldHost.use(t)
	t.Logf("from %s into %s", w.version, far.version)
	there := &sliceWorld{cluster: far, t: t, slices: apply.ClientGoEndpoints(far.clientset.DiscoveryV1().EndpointSlices)}
	mirror := func(name string) *corev1.Service { return get(t, far.services(), fixture.Key("edge/"+name)) }
	const exported = "labels: {example.com/export: 'true'}"

	manager := newQuietManager(w.withRights(t, "export", "rbac-source.yaml", w.namespace))
	require.NoError(t, export.Add(manager, far.withRights(t, "export", "rbac-target.yaml", "edge")))
	startManager(t, manager)

	w.addPods(runningPod("a", "10.1.0.1"))
	source := w.service("web", exported)
	eventually(t, "the mirror is created", func() bool { return mirror("web") != nil })
	first := mirror("web")
	there.await(first, "10.1.0.1")
	w.addPods(runningPod("b", "10.1.0.2"))
	there.await(first, "10.1.0.1", "10.1.0.2")

	require.NoError(t, far.client.Delete(t.Context(), there.slicesOf(first)[0]))
	there.await(first, "10.1.0.1", "10.1.0.2")

	require.NoError(t, w.client.Delete(t.Context(), source))
	isMissed := func() bool { return metav1.HasAnnotation(mirror("web").ObjectMeta, "svckit/source-missing") }
	eventually(t, "the source is missed", isMissed)
	source = w.service("web", exported)
	eventually(t, "the source is back", func() bool { return !isMissed() })
	require.Equal(t, first.UID, mirror("web").UID)

	pod := runningPod("c", "10.1.0.3")
	pod.Labels = map[string]string{"app": "db"}
	pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: "2001:db8::3"})
	w.addPods(pod)
	w.service(
		"db",
		"labels: {example.com/export: 'true'}, selector: {app: db}, clusterIP: None, ipFamilyPolicy: RequireDualStack",
	)
	eventually(t, "the headless mirror is created", func() bool { return mirror("db") != nil })
	require.Equal(t, []corev1.IPFamily{corev1.IPv4Protocol}, mirror("db").Spec.IPFamilies)
	there.await(mirror("db"), "10.1.0.3")

	edit(t, w.services(), shape.Key(source), func(svc *corev1.Service) { svc.Labels = nil })
	eventually(t, "a withdrawn mirror is deleted", func() bool { return mirror("web") == nil })
}
