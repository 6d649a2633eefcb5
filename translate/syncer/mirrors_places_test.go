package syncer_test

import (
	"context"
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
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

var edge = fixture.Key("edge/web")

func (m *mirrored) editSlice(t *testing.T, change func(*discoveryv1.EndpointSlice)) {
	slice := m.east.Slices()[0]
	change(slice)
	fixture.Must(m.east.UpdateSlice(t.Context(), slice))
}

func TestPlacesAreIndependent(t *testing.T) {
	m := newMirrored(t)
	m.west.Inject(1, servicetest.FailBefore(apierrors.NewNotFound(corev1.Resource("namespaces"), "absent")))

	_, err := m.Reconcile(t.Context(), web, fixture.Keys("absent/web", "kept/web"))

	assert.ErrorContains(t, err, "absent")
	assert.Nil(t, m.west.Service(edge), "the withdrawn mirror")
	assert.NotNil(t, m.west.Service(fixture.Key("kept/web")))
}

func TestABadPlaceStopsOnlyItself(t *testing.T) {
	for name, place := range map[string]string{"outside Namespaces": "tenant/web", "with an invalid name": "edge/Web"} {
		t.Run(name, func(t *testing.T) {
			m := newMirrored(t)
			m.Namespaces = []string{"edge"}
			m.replaceSource(t, "")

			_, err := m.Reconcile(t.Context(), web, fixture.Keys(place, "edge/web"))

			assert.ErrorAs(t, err, new(*plan.InvalidError))
			assert.Len(t, m.west.Services(), 1)
			assert.Equal(t, []string{"10.1.0.2"}, slicetest.Addresses(m.west.Slices()))
		})
	}
}

func TestAMissingSourceHasAGrace(t *testing.T) {
	m := newMirrored(t)
	now := fixture.Clock()
	m.SetClock(func() time.Time { return now })
	before := m.west.Service(edge)
	source := m.east.Service(web)
	source.UID, source.ResourceVersion = "", ""

	require.NoError(t, m.east.Remove(web))
	assert.Equal(t, 30*time.Second, fixture.Must(m.pass(t)).RequeueAfter)
	assert.Equal(t, []string{"10.1.0.1"}, slicetest.Addresses(m.west.Slices()))

	require.NoError(t, m.east.Seed(source))
	fixture.Must(m.pass(t))
	assert.Equal(t, before.UID, m.west.Service(edge).UID)
	assert.Equal(t, before.Annotations, m.west.Service(edge).Annotations)

	now = now.Add(time.Hour)
	require.NoError(t, m.east.Remove(web))
	fixture.Must(m.pass(t))
	now = now.Add(29 * time.Second)
	assert.Equal(t, time.Second, fixture.Must(m.pass(t)).RequeueAfter)
	now = now.Add(time.Second)
	fixture.Must(m.pass(t))
	assert.Nil(t, m.west.Service(edge))
	assert.Len(t, m.west.Writes(), 4, "the note, its removal, the note and the delete")
}

func TestAMirrorKeepsNoDeadPods(t *testing.T) {
	for _, c := range []struct {
		name, source string
		recreate     plan.RecreatePolicy
		want         []string
	}{
		{name: "it follows its source to another family", source: "ipFamilies: [IPv6]", want: []string{"2001:db8::2"}},
		{name: "it is emptied if it may not", source: "ipFamilies: [IPv6]", recreate: "Never"},
		{name: "it is emptied if its source is refused", source: "type: ExternalName, externalName: db.shop.svc"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMirrored(t)
			m.Recreate = c.recreate
			require.NoError(t, m.east.Remove(web))
			require.NoError(t, m.east.Seed(fixture.Web(c.source)))
			require.NoError(t, m.east.SeedSlices(slicetest.Slice("six", "endpointslice-controller.k8s.io",
				"addressType: IPv6, ports: [{name: http, port: 8080}], endpoints: [{addresses: ['2001:db8::2']}]")))

			_, err := m.pass(t)

			assert.Equal(t, c.want == nil, err != nil, "%v", err)
			assert.Equal(t, c.want, slicetest.Addresses(m.west.Slices()))
		})
	}
}

func TestAMirrorInAnotherClusterNeedsItsName(t *testing.T) {
	m := newMirrored(t)
	m.Options.Cluster = ""
	_, err := m.Reconcile(t.Context(), web, fixture.Keys("tenant/web"))
	assert.Equal(t, []string{"Options.Cluster"}, fixture.InvalidPaths(err))
	assert.Empty(t, m.west.Writes())
}

// withUnnamedMirror returns a mirror that records no cluster, as an earlier release made it.
func withUnnamedMirror(t *testing.T) *mirrored {
	m := newMirrored(t)
	unnamed := m.west.Service(edge)
	claim := fixture.Must(ownership.NewClaim(
		ownership.Owner{GVK: corev1.SchemeGroupVersion.WithKind("Service"), Namespace: web.Namespace, Name: web.Name},
		ownership.Policy{Reference: ownership.NoReference, Marker: ownership.InSet(slicetest.Manager)},
	))
	fixture.Must(claim.StampInto(unnamed))
	require.NoError(t, m.west.Edit(edge, func(svc *corev1.Service) { *svc = *unnamed }))
	return m
}

func TestAMirrorThatRecordsNoCluster(t *testing.T) {
	t.Run("is taken over in place", func(t *testing.T) {
		m := withUnnamedMirror(t)
		fixture.Must(m.pass(t))
		fixture.Must(m.pass(t))
		assert.Equal(t, []servicetest.Request{{Verb: servicetest.Update, Key: edge}}, m.west.Writes())
		assert.Equal(t, "east", ownership.OwnersOf(m.west.Service(edge), schema.GroupKind{Kind: "Service"})[0].Cluster)
	})
	t.Run("is left to a source in its own cluster", func(t *testing.T) {
		m := withUnnamedMirror(t)
		require.NoError(t, m.west.Seed(fixture.Web("uid: local")))
		_, err := m.pass(t)
		assert.ErrorAs(t, err, new(*ownership.ConflictError))
		assert.Empty(t, m.west.Writes())
	})
	t.Run("is not deleted from another cluster", func(t *testing.T) {
		m := withUnnamedMirror(t)
		m.Options.Cluster = ""
		require.NoError(t, m.west.Seed(fixture.Service("default/kubernetes", "")))
		_, err := m.Reconcile(t.Context(), web, nil)
		assert.Equal(t, []string{"Options.Cluster"}, fixture.InvalidPaths(err))
		assert.Empty(t, m.west.Writes())
	})
}

func TestAHeadlessMirrorHasOnlyTheFamiliesOfItsCluster(t *testing.T) {
	m := newMirrored(t)
	onlyIPv4 := servicetest.NewServer(servicetest.Options{ServiceRanges: upperHalf[:1]})
	m.Target, m.TargetSlices = onlyIPv4, nil
	m.replaceSource(t, "clusterIP: None, ipFamilyPolicy: RequireDualStack")
	require.NoError(t, m.east.SeedSlices(slicetest.Slice("six", "endpointslice-controller.k8s.io",
		"addressType: IPv6, ports: [{name: http, port: 8080}], endpoints: [{addresses: ['2001:db8::2']}]")))

	fixture.Must(m.pass(t))

	assert.Equal(t, []string{"10.1.0.2"}, slicetest.Addresses(onlyIPv4.Slices()))
	assert.Empty(t, fixture.Must(m.pass(t)).Events())
}

// emptyCache lists slices from a cache that has not synced.
type emptyCache struct{ apply.EndpointsClient }

func (emptyCache) ListSlices(context.Context, string, labels.Selector) ([]*discoveryv1.EndpointSlice, error) {
	return nil, nil
}

func TestTheServerIsAskedBeforeAMirrorIsEmptied(t *testing.T) {
	m := newMirrored(t)
	m.replaceSource(t, "selector: null")
	m.SourceSlices = emptyCache{m.east}
	fixture.Must(m.pass(t))
	assert.Equal(t, []string{"10.1.0.2"}, slicetest.Addresses(m.west.Slices()))
}

func TestListedKeysCrossToAMirror(t *testing.T) {
	m := newMirrored(t)
	m.Options.Keys = []string{"config.linkerd.io/*", "app.kubernetes.io/*"}
	m.replaceSource(t, "annotations: {config.linkerd.io/opaque-ports: '80', other: x}, "+
		"labels: {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop}")
	fixture.Must(m.pass(t))
	mirror := m.west.Service(edge)
	assert.Equal(t, "80", mirror.Annotations["config.linkerd.io/opaque-ports"])
	assert.Equal(t, "web", mirror.Labels["app.kubernetes.io/name"])
	assert.NotContains(t, mirror.Annotations, "other")
	assert.NotContains(t, mirror.Labels, "app.kubernetes.io/instance")

	m.replaceSource(t, "")
	fixture.Must(m.pass(t))
	assert.NotContains(t, m.west.Service(edge).Annotations, "config.linkerd.io/opaque-ports")
}

func TestARenamedPortOfAMirrorAlwaysHasItsBackends(t *testing.T) {
	m := newMirrored(t)
	m.editSlice(t, func(slice *discoveryv1.EndpointSlice) {
		owner := metav1.NewControllerRef(m.east.Service(web), corev1.SchemeGroupVersion.WithKind("Service"))
		slice.OwnerReferences = []metav1.OwnerReference{*owner}
	})
	require.NoError(t, m.east.Edit(web, func(svc *corev1.Service) { svc.Spec.Ports[0].Name = "web" }))
	assert.NotZero(t, fixture.Must(m.pass(t)).RequeueAfter)
	assert.Empty(t, m.west.Writes(), "until the source's slice has the new name")

	m.editSlice(t, func(slice *discoveryv1.EndpointSlice) { slice.Ports[0].Name = ptr.To("web") })
	fixture.Must(m.pass(t))
	var verbs []servicetest.Verb
	for _, request := range m.west.Writes() {
		verbs = append(verbs, request.Verb)
	}
	assert.Equal(t, []servicetest.Verb{servicetest.UpdateSlice, servicetest.Update, servicetest.UpdateSlice}, verbs)
	assert.Equal(t, []string{"10.1.0.1 web:8080/TCP ready serving"}, slicetest.Lines(m.west.Slices()))
}
