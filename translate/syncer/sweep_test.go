package syncer_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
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
			changes: []func(*rig){func(r *rig) { r.Options.Scheme = table("red", nil) }},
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
