package syncer_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
	"github.com/svckit/svckit/translate/vcluster"
)

func table(tenant string, namespaces map[string]string) translate.Scheme {
	return fixture.Must(translate.TableScheme(tenant, namespaces))
}

// withBystanders returns a rig whose one target is old/web. Beside it are Services that
// have the tenant's labels but not its exact mark.
func withBystanders(t *testing.T, opts translate.Options) *rig {
	opts.Scheme = table("red", map[string]string{"shop": "old"})
	opts.Trusted = true
	r := newRig(t, opts)
	r.synced(fixture.Web(""))

	copied := fixture.Must(translate.Copy(fixture.Service("gone", ""), opts))
	copied.Name = "copied"
	unmarked := fixture.Service("old/unmarked", "labels: {svckit/tenant: red}")
	blues := fixture.Must(translate.Copy(fixture.Service("blues", ""), translate.Options{
		Trusted: true,
		Scheme:  table("blue", map[string]string{"shop": "old"}),
	}))
	blues.Labels["svckit/tenant"] = "red"
	require.NoError(t, r.target.server.Seed(copied, unmarked, blues))
	return r
}

func write(verb servicetest.Verb, key string) servicetest.Request {
	return servicetest.Request{Verb: verb, Key: fixture.Key(key)}
}

func TestSweep(t *testing.T) {
	removeSource := func(r *rig) { require.NoError(r, r.source.server.Remove(web)) }
	move := func(r *rig) { r.Options.Scheme = table("red", map[string]string{"shop": "new"}) }
	deleteOld := write(servicetest.Delete, "old/web")
	createNew := write(servicetest.Create, "new/web")
	for _, c := range []struct {
		name    string
		changes []func(*rig)
		want    []servicetest.Request
		fails   bool
	}{
		{name: "a target with its source stays"},
		{name: "a target whose source is gone is deleted", changes: []func(*rig){removeSource}, want: []servicetest.Request{deleteOld}},
		{name: "a moved target is deleted after its successor is made", changes: []func(*rig){move}, want: []servicetest.Request{createNew, deleteOld}},
		{name: "a moved target without a source is deleted", changes: []func(*rig){move, removeSource}, want: []servicetest.Request{deleteOld}},
		{
			name:    "a moved target stays if its successor cannot be made",
			changes: []func(*rig){move, func(r *rig) { r.target.Inject(1, servicetest.FailBefore(errDown)) }},
			want:    []servicetest.Request{createNew},
			fails:   true,
		},
		{
			name:    "a target of a namespace that is no longer synced is deleted",
			changes: []func(*rig){func(r *rig) { r.Options.Scheme = table("red", map[string]string{"blog": "a"}) }},
			want:    []servicetest.Request{deleteOld},
		},
		{
			name: "an ignored target stays",
			changes: []func(*rig){move, removeSource, func(r *rig) {
				r.Options.Ignore = func(_, _ *corev1.Service) bool { return true }
			}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := withBystanders(t, translate.Options{DeleteSource: true})
			for _, change := range c.changes {
				change(r)
			}
			r.source.CatchUp()
			_, err := r.Sweep(t.Context(), "")
			assert.Equal(t, c.fails, err != nil, "%v", err)
			assert.True(t, slices.Equal(c.want, r.target.Writes()), "%v", r.target.Writes())
			assert.Empty(t, r.source.Writes())
		})
	}
}

func TestTeardown(t *testing.T) {
	r := withBystanders(t, translate.Options{DeleteSource: true})
	setFinalizers := func(finalizers ...string) {
		require.NoError(
			t,
			r.target.server.Edit(fixture.Key("old/web"), func(svc *corev1.Service) { svc.Finalizers = finalizers }),
		)
	}
	require.NoError(t, r.target.server.Remove(fixture.Key("old/unmarked")))
	setFinalizers("example.com/a")
	for range 2 {
		assert.NotZero(t, fixture.Must(r.Teardown(t.Context(), "old")).RequeueAfter)
	}
	setFinalizers()
	assert.Zero(t, fixture.Must(r.Teardown(t.Context(), "old")).RequeueAfter)
	assert.Equal(t, []servicetest.Request{write(servicetest.Delete, "old/web")}, r.target.Writes())

	fixture.Must(r.sync(web))
	assert.Empty(t, r.source.Writes(), "a late pass takes the teardown for no user's delete")
}

func TestATargetThatLostItsMarkIsReported(t *testing.T) {
	r := newRig(t, translate.Options{})
	r.synced(fixture.Web(""))
	require.NoError(t, r.target.server.Edit(web, func(svc *corev1.Service) { svc.Annotations = nil }))

	assert.Equal(t, []string{"ServiceConflict"}, reasons(fixture.Must(r.Sweep(t.Context(), ""))))
	_, err := r.Teardown(t.Context(), "")
	assert.ErrorContains(t, err, "has the tenant's label and no mark")
	assert.Empty(t, r.target.Writes())
}

// published returns a rig whose source shows the address of its load balancer.
func published(t *testing.T, opts translate.Options) *rig {
	r := newRig(t, opts)
	r.synced(fixture.Web("type: LoadBalancer"))
	r.publish()
	fixture.Must(r.sync(web))
	require.NotEmpty(t, r.source.server.Service(web).Status.LoadBalancer.Ingress)
	r.source.Reset()
	r.target.Reset()
	return r
}

func TestAnAddressGoesWithItsTarget(t *testing.T) {
	for name, walk := range map[string]func(*rig) (syncer.Result, error){
		"in a teardown": func(r *rig) (syncer.Result, error) { return r.Teardown(r.Context(), "") },
		"in a sweep": func(r *rig) (syncer.Result, error) {
			r.Options.Scheme = table("red", map[string]string{"blog": "a"})
			return r.Sweep(r.Context(), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := published(t, translate.Options{})
			fixture.Must(walk(r))
			assert.Empty(t, r.source.server.Service(web).Status.LoadBalancer.Ingress)
			assert.Equal(t, []servicetest.Verb{servicetest.UpdateStatus}, r.source.verbs())
			assert.Equal(t, []servicetest.Verb{servicetest.Delete}, r.target.verbs())
		})
	}
}

func TestATeardownNeedsNoSourceCluster(t *testing.T) {
	r := published(t, translate.Options{})
	down := func(context.Context, types.NamespacedName) (*corev1.Service, error) { return nil, errDown }
	r.Source = apply.Funcs{UncachedReader: apply.Funcs{GetFunc: down}}
	_, err := r.Teardown(t.Context(), "")
	assert.ErrorIs(t, err, errDown)
	assert.Empty(t, r.target.server.Services())
	assert.Zero(t, fixture.Must(r.Teardown(t.Context(), "")).RequeueAfter)
}

func TestATenantCannotOptOutOfATeardown(t *testing.T) {
	opts := fixture.Must(vcluster.New(vcluster.Config{Name: "red", HostNamespace: "host"})).Options()
	opts.Untrusted = &translate.Untrusted{Types: synctest.AllTypes()}
	r := newRig(t, opts)
	r.synced(fixture.Web(""))
	require.NoError(t, r.source.server.Edit(web, func(svc *corev1.Service) {
		svc.Labels = map[string]string{"vcluster.loft.sh/controlled-by": "x"}
	}))
	fixture.Must(r.Teardown(t.Context(), ""))
	assert.Empty(t, r.target.server.Services())
}

func TestAMovedLoadBalancerStaysUntilItsSuccessorHasAnAddress(t *testing.T) {
	r := published(t, translate.Options{})
	r.Options.Scheme = table("red", map[string]string{"shop": "new"})
	assert.NotZero(t, fixture.Must(r.Sweep(t.Context(), "")).RequeueAfter)
	assert.Equal(t, []servicetest.Request{write(servicetest.Create, "new/web")}, r.target.Writes())

	require.NoError(t, r.target.server.Edit(fixture.Key("new/web"), func(svc *corev1.Service) {
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "new.example.com"}}
	}))
	r.target.CatchUp()
	fixture.Must(r.Sweep(t.Context(), ""))
	assert.Nil(t, r.target.server.Service(web))
	assert.Equal(t, "new.example.com", r.source.server.Service(web).Status.LoadBalancer.Ingress[0].Hostname)
}

func TestSwappedNamespacesSettleInOneSweep(t *testing.T) {
	r := newRig(
		t,
		translate.Options{Scheme: table("red", map[string]string{"shop": "a", "blog": "b"}), DeleteSource: true},
	)
	r.synced(fixture.Web(""))
	r.synced(fixture.Service("blog/web", ""))
	r.Options.Scheme = table("red", map[string]string{"shop": "b", "blog": "a"})
	fixture.Must(r.Sweep(t.Context(), ""))
	assert.Equal(t, []servicetest.Request{
		write(servicetest.Delete, "a/web"), write(servicetest.Create, "a/web"),
		write(servicetest.Delete, "b/web"), write(servicetest.Create, "b/web"),
	}, r.target.Writes())
	assert.Empty(t, r.source.Writes())
}
