package conformance

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// lastRelease is the commit whose stored objects this one has to take over.
const lastRelease = "731f777"

// runLastRelease builds testdata/release against the last release, and runs it on the cluster.
func runLastRelease(t *testing.T, c *cluster, namespaces ...string) {
	dir := t.TempDir()
	run := func(dir string, args ...string) {
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir = dir
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%v (a shallow clone needs: git fetch --unshallow)\n%s", args, output)
	}
	archive, kubeconfig := filepath.Join(dir, "release.tar"), filepath.Join(dir, "kubeconfig")
	run("../..", "git", "archive", "--output", archive, lastRelease)
	run(dir, "tar", "-xf", archive)
	program := filepath.Join(dir, "internal", "conformance", "release")
	require.NoError(t, os.CopyFS(program, os.DirFS("testdata/release")))
	require.NoError(t, os.WriteFile(kubeconfig, c.env.KubeConfig, 0o600))
	run(program, append([]string{"go", "run", ".", kubeconfig}, namespaces...)...)
}

// upgraded is the program of testdata/release, written for today's API.
type upgraded struct {
	*sliceWorld
	edge    string
	adapter *controllerruntime.Services
	typed   apply.Funcs
	mirrors *syncer.Mirrors
	syncer  *syncer.Syncer
	owners  map[string]*appsv1.Deployment
	// extras are the fields of each desired Service besides its type and ports.
	extras string
	// hasWeb says whether each owner desires its second Service.
	hasWeb bool
}

func (u *upgraded) key(name string) types.NamespacedName {
	return fixture.Key(u.namespace + "/" + name)
}

func (u *upgraded) set(owner string) ([]*corev1.Service, apply.Member) {
	service := func(name string) *corev1.Service {
		return fixture.Service(u.key(name).String(), "type: NodePort, selector: null"+u.extras)
	}
	db := apply.Member{
		Service:   service(owner + "-db"),
		Backends:  slicetest.At("192.0.2.1", "192.0.2.2"),
		Endpoints: u.mirrors.Endpoints,
	}
	if !u.hasWeb {
		return nil, db
	}
	return []*corev1.Service{service(owner + "-web")}, db
}

func (u *upgraded) pass() {
	t := u.t
	desired, db := u.set("adapter")
	require.Zero(t, fixture.Must(u.adapter.Reconcile(t.Context(), u.owners["adapter"], desired, db)))

	desired, db = u.set("typed")
	opts := plan.Options{Owner: fixture.Must(ownership.For(u.owners["typed"])), Prune: true}
	opts.Ownership.Name = "typed-operator"
	require.Empty(t, fixture.Must(apply.Reconcile(t.Context(), u.typed, desired, opts, db)).Warnings)

	reconcile(
		t,
		u.typed,
		[]*corev1.Service{fixture.Service(u.key("bare").String(), "type: NodePort, selector: null")},
		plan.Options{},
	)
	fixture.Must(u.mirrors.Reconcile(t.Context(), u.key("typed-db"), fixture.Keys(u.edge+"/mirror")))
	fixture.Must(u.syncer.Sync(t.Context(), u.key("source")))
}

// identities returns what clients know each Service and slice by.
func (u *upgraded) identities() map[string]string {
	all := map[string]string{}
	for _, namespace := range []string{u.namespace, u.edge} {
		for _, list := range []client.ObjectList{&corev1.ServiceList{}, &discoveryv1.EndpointSliceList{}} {
			require.NoError(u.t, u.client.List(u.t.Context(), list, client.InNamespace(namespace)))
			require.NoError(u.t, meta.EachListItem(list, func(item runtime.Object) error {
				switch item := item.(type) {
				case *corev1.Service:
					all[item.Name] = fmt.Sprint(item.UID, shape.Allocations(&item.Spec), item.Spec.Ports)
				case *discoveryv1.EndpointSlice:
					all[item.Name] = fmt.Sprint(item.UID, slicetest.Addresses([]*discoveryv1.EndpointSlice{item}))
				}
				return nil
			}))
		}
	}
	return all
}

func TestAnUpgradeKeepsWhatTheLastReleaseStored(t *testing.T) {
	w := newSliceWorld(t)
	u := &upgraded{
		sliceWorld: w, edge: w.namespace + "-edge", owners: map[string]*appsv1.Deployment{},
		extras: ", labels: {tier: gold}, sessionAffinity: ClientIP", hasWeb: true,
	}
	require.NoError(t, w.addNamespaces(u.edge))
	for _, name := range []string{"adapter", "typed"} {
		owner := fixture.YAML[*appsv1.Deployment](`{spec: {selector: {matchLabels: {app: web}},
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`)
		owner.Namespace, owner.Name = w.namespace, name
		w.add(t, owner)
		u.owners[name] = owner
	}
	runLastRelease(t, w.cluster, w.namespace, u.edge)
	before := u.identities()
	require.Len(t, before, 11, "eight Services and three slices")

	var writes atomic.Int64
	config := rest.CopyConfig(w.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet {
				writes.Add(1) // Those of slices count too.
			}
			return next.RoundTrip(request)
		})
	})
	c, clientset := fixture.Must(client.New(config, client.Options{})), kubernetes.NewForConfigOrDie(config)
	u.adapter = controllerruntime.NewForClient(c, controllerruntime.Options{
		Name: "operator", APIReader: c, Plan: plan.Options{Prune: true},
	})
	u.typed = apply.ClientGo(clientset.CoreV1().Services)
	u.typed.Endpoints = apply.ClientGoEndpoints(clientset.DiscoveryV1().EndpointSlices)
	u.mirrors = &syncer.Mirrors{
		Source: u.typed, SourceSlices: u.typed.Endpoints, Target: u.typed, TargetSlices: u.typed.Endpoints,
		Endpoints: endpoints.Options{Manager: "slices.example.com", Allow: endpoints.AnyAddress},
	}
	scheme := fixture.Must(translate.FlatScheme("red", u.edge))
	u.syncer = &syncer.Syncer{Source: u.typed, Target: u.typed, Options: translate.Options{Scheme: scheme, Trusted: true}}

	u.pass()
	require.Equal(t, before, u.identities())
	t.Log("writes of the first pass:", writes.Swap(0))
	u.pass()
	require.Zero(t, writes.Load(), "the second pass is quiet")

	u.extras = ""
	u.hasWeb = false
	u.pass()
	for _, owner := range []string{"adapter", "typed"} {
		require.Nil(t, get(t, u.typed, u.key(owner+"-web")), "pruning still works")
		db := get(t, u.typed, u.key(owner+"-db"))
		require.NotContains(t, db.Labels, "tier", "what the last release set is removed")
		require.Equal(t, corev1.ServiceAffinityNone, db.Spec.SessionAffinity, "and reset")
	}

	require.NoError(t, u.typed.Delete(t.Context(), u.key("source"), metav1.Preconditions{}))
	fixture.Must(u.syncer.Sync(t.Context(), u.key("source")))
	fixture.Must(u.mirrors.Reconcile(t.Context(), u.key("typed-db"), nil))
	require.Empty(t, fixture.Must(u.typed.List(t.Context(), u.edge, labels.Everything())), "the target and the mirror go")
}
