package syncer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

func ExampleMirrors() {
	east, west := servicetest.NewServer(servicetest.Options{}), servicetest.NewServer(servicetest.Options{})
	err := east.Seed(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	mirrors := syncer.Mirrors{
		Source: east, SourceSlices: east,
		Target: west, TargetSlices: west,
		Options:   translate.MirrorOptions{Cluster: "east"},
		Endpoints: endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress},
	}
	web := types.NamespacedName{Namespace: "shop", Name: "web"}
	at := []types.NamespacedName{{Namespace: "shop", Name: "web-east"}}
	result, err := mirrors.Reconcile(context.Background(), web, at)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Events()[0].Message)
	fmt.Println(ownership.OwnersOf(west.Services()[0], schema.GroupKind{Kind: "Service"}))
	// Output:
	// Created Service shop/web-east
	// [Service shop/web in cluster east]
}

// mirrored is shop/web in one cluster, with one pod, and its mirror edge/web in another.
type mirrored struct {
	syncer.Mirrors
	east, west *servicetest.Server
}

func newMirrored(t *testing.T) *mirrored {
	east, west := servicetest.NewServer(servicetest.Options{}), servicetest.NewServer(servicetest.Options{})
	require.NoError(t, east.Seed(fixture.Web("")))
	require.NoError(t, east.SeedSlices(slicetest.Slice("pods", "endpointslice-controller.k8s.io",
		"ports: [{name: http, port: 8080}], endpoints: [{addresses: [10.1.0.1]}]")))
	m := &mirrored{east: east, west: west, Mirrors: syncer.Mirrors{
		Source: east, SourceSlices: east,
		Target: west, TargetSlices: west,
		Options:   translate.MirrorOptions{Cluster: "east"},
		Endpoints: endpoints.Options{Manager: slicetest.Manager, Allow: endpoints.AnyAddress},
	}}
	fixture.Must(m.pass(t))
	require.Equal(t, []string{"10.1.0.1 http:8080/TCP ready serving"}, slicetest.Lines(west.Slices()))
	west.Reset()
	return m
}

func (m *mirrored) pass(t *testing.T) (apply.Result, error) {
	return m.Reconcile(t.Context(), fixture.Key("web"), fixture.Keys("edge/web"))
}

// replaceSource deletes the source and its pod, and creates another with the pod 10.1.0.2.
func (m *mirrored) replaceSource(t *testing.T, fields string) {
	require.NoError(t, m.east.Remove(fixture.Key("web")))
	require.NoError(t, m.east.Seed(fixture.Web(fields)))
	slice := m.east.Slices()[0]
	slice.Endpoints[0].Addresses = []string{"10.1.0.2"}
	fixture.Must(m.east.UpdateSlice(t.Context(), slice))
}

type listsSlices struct {
	apply.EndpointsClient
	err error
}

func (l listsSlices) ListSlices(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error) {
	return nil, l.err
}

func (l listsSlices) ListSlicesUncached(
	context.Context,
	string,
	labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	return nil, l.err
}

func TestAMirrorIsLeftAlone(t *testing.T) {
	down := errors.New("the cluster is unreachable")
	failing := apply.Funcs{
		GetFunc: func(context.Context, types.NamespacedName) (*corev1.Service, error) { return nil, down },
	}
	tests := []struct {
		name    string
		change  func(*mirrored)
		err     error
		requeue time.Duration
	}{
		{name: "when nothing has changed", change: func(*mirrored) {}},
		{
			name:   "when the source cannot be read",
			change: func(m *mirrored) { m.Source = apply.Funcs{GetFunc: failing.Get, UncachedReader: m.east} },
			err:    down,
		},
		{
			name:   "when only the cache lacks the source",
			change: func(m *mirrored) { m.Source = apply.Funcs{GetFunc: servicetest.Cache().Get, UncachedReader: m.east} },
		},
		{
			name: "when the server cannot confirm that the source is gone",
			change: func(m *mirrored) {
				m.Source = apply.Funcs{GetFunc: servicetest.Cache().Get, UncachedReader: failing}
			},
			err: down,
		},
		{
			name:   "when the slices cannot be read",
			change: func(m *mirrored) { m.SourceSlices = listsSlices{err: down} },
			err:    down,
		},
		{
			name:    "when Kubernetes has made no slice yet",
			change:  func(m *mirrored) { m.SourceSlices = listsSlices{} },
			requeue: time.Second,
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newMirrored(t)
			tt.change(m)
			result, err := m.pass(t)
			assert.ErrorIs(t, err, tt.err)
			assert.Equal(t, tt.requeue, result.RequeueAfter)
			assert.Empty(t, m.west.Writes())
		})
	}
}

func TestOnlyItsOwnSourceDeletesAMirror(t *testing.T) {
	tests := []struct {
		name, source, cluster, manager string
		deletes                        bool
	}{
		{"its own source", "shop/web", "east", slicetest.Manager, true},
		{"the same name in another namespace", "other/web", "east", slicetest.Manager, false},
		{"the same name in another cluster", "shop/web", "north", slicetest.Manager, false},
		{"another manager", "shop/web", "east", "other.example.com", false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newMirrored(t)
			require.NoError(t, m.east.Remove(fixture.Key("web")))
			m.Options.Cluster = tt.cluster
			m.Endpoints.Manager = tt.manager

			fixture.Must(m.Reconcile(t.Context(), fixture.Key(tt.source), nil))

			assert.Equal(t, tt.deletes, len(m.west.Services()) == 0)
		})
	}
}

func TestAMirrorDoesNotTakeAServiceThatIsInItsPlace(t *testing.T) {
	m := newMirrored(t)
	require.NoError(t, m.west.Seed(fixture.Service("tenant/web", "selector: null")))

	_, err := m.Reconcile(t.Context(), fixture.Key("web"), fixture.Keys("edge/web", "tenant/web"))

	assert.ErrorAs(t, err, new(*ownership.ConflictError))
	assert.Empty(t, m.west.Writes())
}

func TestAMirrorFollowsARecreatedSource(t *testing.T) {
	tests := []struct {
		name, source string
		recreate     plan.RecreatePolicy
		action       plan.Action
		want         []string
	}{
		{name: "of the same kind", action: plan.None, want: []string{"10.1.0.2"}},
		{
			name:   "that is an ExternalName Service",
			source: "type: ExternalName, externalName: example.com",
			action: plan.Update,
		},
		{
			name:     "that is headless, in its slices at least",
			source:   "clusterIP: None",
			recreate: "Never",
			action:   plan.Blocked,
			want:     []string{"10.1.0.2"},
		},
		{
			name:   "that is headless",
			source: "clusterIP: None",
			action: plan.Recreate,
			want:   []string{"10.1.0.2"},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newMirrored(t)
			m.Recreate = tt.recreate
			m.replaceSource(t, tt.source)

			result, err := m.pass(t)

			_, failure := result.Retry(err)
			require.NoError(t, failure)
			assert.Equal(t, tt.action, result.Outcomes[0].Step.Action)
			assert.Equal(t, tt.want, slicetest.Addresses(m.west.Slices()))
		})
	}
}

func TestAMirrorWhoseRecreateFailsStillFollowsItsSource(t *testing.T) {
	refused := apierrors.NewBadRequest("no headless Services here")
	tests := []struct {
		name   string
		refuse func(*mirrored)
	}{
		{"at the dry run", func(m *mirrored) {
			refuses := func(context.Context, *corev1.Service) error { return refused }
			m.Target = apply.Funcs{GetFunc: m.west.Get, ListFunc: m.west.List, UncachedReader: m.west, DryRunCreateFunc: refuses}
		}},
		{"at the delete", func(m *mirrored) { m.west.Inject(1, servicetest.FailBefore(refused)) }},
		{"at the create", func(m *mirrored) { m.west.Inject(2, servicetest.FailBefore(refused)) }},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newMirrored(t)
			m.Recreate = plan.RecreateAlways
			m.replaceSource(t, "clusterIP: None")
			tt.refuse(m)

			_, err := m.pass(t)

			require.ErrorIs(t, err, refused)
			assert.Equal(t, []string{"10.1.0.2"}, slicetest.Addresses(m.west.Slices()))
		})
	}
}

func TestAMirrorNeedsAllowButForThePodsOfItsOwnCluster(t *testing.T) {
	tests := []struct {
		name, cluster string
		selector      map[string]string
		refused       []string
	}{
		{name: "pods of this cluster", selector: map[string]string{"app": "web"}},
		{
			name:     "pods of another",
			cluster:  "east",
			selector: map[string]string{"app": "web"},
			refused:  []string{"Endpoints.Allow"},
		},
		{name: "addresses that someone named", refused: []string{"Endpoints.Allow"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server, source := servicetest.NewServer(servicetest.Options{}), fixture.Web("")
			source.Spec.Selector = tt.selector
			require.NoError(t, server.Seed(source))
			require.NoError(t, server.SeedSlices(slicetest.Slice("pods", "m", "endpoints: [{addresses: [10.1.0.1]}]")))
			mirrors := syncer.Mirrors{
				Source: server, SourceSlices: server,
				Target: server, TargetSlices: server,
				Options:   translate.MirrorOptions{Cluster: tt.cluster},
				Endpoints: endpoints.Options{Manager: slicetest.Manager},
			}

			_, err := mirrors.Reconcile(t.Context(), fixture.Key("web"), fixture.Keys("edge/web"))

			assert.Equal(t, tt.refused, fixture.InvalidPaths(err))
			if tt.refused == nil {
				assert.Equal(t, []string{"10.1.0.1", "10.1.0.1"}, slicetest.Addresses(server.Slices()))
			} else {
				assert.Empty(t, server.Writes())
			}
		})
	}
}

func TestAMirrorIsEmptiedWhenItsSourcesPodsServeNoPort(t *testing.T) {
	m := newMirrored(t)
	portless := m.east.Slices()[0]
	portless.Ports = nil
	fixture.Must(m.east.UpdateSlice(t.Context(), portless))

	fixture.Must(m.pass(t))

	assert.Empty(t, m.west.Slices())
}

func TestMirrorsNameAllThatIsMissing(t *testing.T) {
	_, err := (&syncer.Mirrors{}).Reconcile(t.Context(), fixture.Key("web"), nil)
	assert.Equal(
		t,
		[]string{"Source", "SourceSlices", "Target", "TargetSlices", "Endpoints.Manager"},
		fixture.InvalidPaths(err),
	)
}

// The sample is a mirror as a release stored it. Never edit it: clusters have the same.
func TestAStoredMirrorIsStillOurs(t *testing.T) {
	var sample *corev1.Service
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile("../../testdata/formats/v2/mirror.json")), &sample))
	m := newMirrored(t)
	require.NoError(t, m.west.Remove(fixture.Key("edge/web")))
	require.NoError(t, m.west.Seed(sample))

	assert.Equal(t, plan.None, fixture.Must(m.pass(t)).Outcomes[0].Step.Action)
	assert.Equal(t, plan.Delete, fixture.Must(m.Reconcile(t.Context(), fixture.Key("web"), nil)).Outcomes[0].Step.Action)
	_, err := translate.Mirror(sample, fixture.Key("tenant/web"), translate.MirrorOptions{})
	assert.Equal(t, []string{"source"}, fixture.InvalidPaths(err))
}

// The sample is a mirror whose source has been missing since ten o'clock.
func TestAStoredGraceGoesOn(t *testing.T) {
	tenOClock := time.Date(2026, time.December, 31, 10, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		name   string
		passed time.Duration
		wait   time.Duration
		writes int
	}{
		{name: "the mirror waits for the rest of it", passed: 10 * time.Second, wait: 20 * time.Second},
		{name: "the mirror goes once it is over", passed: 30 * time.Second, writes: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			var sample *corev1.Service
			stored := fixture.Must(os.ReadFile("../../testdata/formats/v3/mirror-missing.json"))
			require.NoError(t, json.Unmarshal(stored, &sample))
			m := newMirrored(t)
			require.NoError(t, m.east.Remove(fixture.Key("web")))
			require.NoError(t, m.west.Remove(fixture.Key("edge/web")))
			require.NoError(t, m.west.Seed(sample))
			m.SetClock(func() time.Time { return tenOClock.Add(c.passed) })

			result := fixture.Must(m.pass(t))

			assert.Equal(t, c.wait, result.RequeueAfter)
			assert.Len(t, m.west.Writes(), c.writes)
		})
	}
}
