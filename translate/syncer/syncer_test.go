package syncer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

var (
	web       = fixture.Key("web")
	errDown   = errors.New("the server is down")
	upperHalf = []netip.Prefix{netip.MustParsePrefix("10.96.128.0/17"), netip.MustParsePrefix("fd00:10:96::8000/113")}
)

// side is one cluster, and the Syncer's client for it.
type side struct {
	server *servicetest.Server
	*synctest.Cached
}

func newSide(opts servicetest.Options) side {
	opts.Now = fixture.Clock
	server := servicetest.NewServer(opts)
	return side{server, synctest.NewCached(server)}
}

func (s side) verbs() []servicetest.Verb {
	var verbs []servicetest.Verb
	for _, request := range s.Writes() {
		verbs = append(verbs, request.Verb)
	}
	return verbs
}

// rig is a Syncer of tenant red, whose targets have the names of their sources by default.
type rig struct {
	*testing.T
	*syncer.Syncer
	source, target side
}

func newRig(t *testing.T, opts translate.Options) *rig {
	if opts.Scheme == nil {
		opts.Scheme = fixture.Must(translate.OneToOneScheme("red", ""))
	}
	opts.Trusted = true
	r := &rig{T: t, source: newSide(servicetest.Options{}), target: newSide(servicetest.Options{ServiceRanges: upperHalf})}
	r.Syncer = &syncer.Syncer{Source: r.source, Target: r.target, Options: opts}
	r.SetClock(fixture.Clock)
	return r
}

// sync runs a pass with caches that have caught up.
func (r *rig) sync(key types.NamespacedName) (syncer.Result, error) {
	r.source.CatchUp()
	r.target.CatchUp()
	return r.Sync(r.Context(), key)
}

// synced creates a source and runs passes until it is quiet. It then forgets the requests.
func (r *rig) synced(svc *corev1.Service) {
	require.NoError(r, r.source.server.Seed(svc))
	for range synctest.MostPasses + 1 {
		fixture.Must(r.sync(shape.Key(svc)))
	}
	r.source.Reset()
	r.target.Reset()
}

func (r *rig) label(s side, value string) {
	require.NoError(r, s.server.Edit(web, func(svc *corev1.Service) { svc.Labels = keys.Put(svc.Labels, "a", value) }))
}

func (r *rig) publish() {
	require.NoError(r, r.target.server.Edit(web, func(svc *corev1.Service) {
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	}))
}

func TestAQuietPassSendsNoRequest(t *testing.T) {
	for _, opts := range []translate.Options{{}, {CallerKeepsState: true}, {Untrusted: &translate.Untrusted{Types: synctest.AllTypes()}}} {
		r := newRig(t, opts)
		r.synced(fixture.Web("type: LoadBalancer"))
		result := fixture.Must(r.Sync(t.Context(), web))
		assert.Empty(t, r.source.Requests())
		assert.Empty(t, r.target.Requests())
		assert.Empty(t, result.Events())
	}
}

func TestACacheThatMissesAServiceDeletesNothing(t *testing.T) {
	for _, hidden := range []translate.Side{translate.Source, translate.Target} {
		t.Run(string(hidden), func(t *testing.T) {
			r := newRig(t, translate.Options{DeleteSource: true})
			r.synced(fixture.Web(""))
			empty := apply.Funcs{GetFunc: servicetest.Cache().Get}
			if hidden == translate.Source {
				empty.UncachedReader = r.source.server
				r.Source = empty
			} else {
				empty.UncachedReader = r.target.server
				r.Target = empty
			}
			fixture.Must(r.sync(web))
			assert.Empty(t, r.source.Writes())
			assert.Empty(t, r.target.Writes())
		})
	}
}

func TestAServiceThatIsReallyGoneDeletesTheOther(t *testing.T) {
	r := newRig(t, translate.Options{DeleteSource: true})
	r.synced(fixture.Web(""))
	require.NoError(t, r.target.server.Remove(web))
	fixture.Must(r.sync(web))
	assert.Equal(t, []servicetest.Verb{servicetest.Delete}, r.source.verbs())
}

func TestASourceFromAnEtcdSnapshotIsNotWaitedFor(t *testing.T) {
	r := newRig(t, translate.Options{})
	r.synced(fixture.Web(""))
	snapshot := r.source.server.Service(web)
	r.label(r.target, "x")
	fixture.Must(r.sync(web))

	// A restore of etcd brings back the very resourceVersion that we overwrote.
	restored := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, restored.Seed(snapshot))
	require.Equal(t, snapshot.ResourceVersion, restored.Service(web).ResourceVersion)
	r.Source = restored
	result := fixture.Must(r.sync(web))
	assert.Zero(t, result.RequeueAfter)
	assert.Equal(t, "x", restored.Service(web).Labels["a"])
}

func TestSpecAndStatusDoNotHoldEachOtherBack(t *testing.T) {
	t.Run("a refused spec", func(t *testing.T) {
		r := newRig(t, translate.Options{})
		r.synced(fixture.Web("type: LoadBalancer"))
		r.publish()
		r.label(r.source, "x")
		r.target.Inject(1, servicetest.FailBefore(errDown))
		_, err := r.sync(web)
		assert.ErrorIs(t, err, errDown)
		assert.Len(t, r.source.server.Service(web).Status.LoadBalancer.Ingress, 1)
	})
	t.Run("a refused status", func(t *testing.T) {
		r := newRig(t, translate.Options{})
		r.synced(fixture.Web("type: LoadBalancer"))
		r.publish()
		fixture.Must(r.sync(web))
		require.NoError(t, r.target.server.Remove(web))
		r.source.Inject(1, servicetest.FailBefore(errDown))
		_, err := r.sync(web)
		assert.ErrorIs(t, err, errDown)
		assert.NotNil(t, r.target.server.Service(web))
	})
}

// textStore keeps States as a ConfigMap would.
type textStore map[types.NamespacedName]string

func (s textStore) Load(_ context.Context, key types.NamespacedName) (translate.State, error) {
	return translate.ParseState(s[key])
}

func (s textStore) Save(_ context.Context, key types.NamespacedName, state translate.State) error {
	s[key] = state.String()
	return nil
}

func TestAStateIsKeptOnlyForAWriteThatLanded(t *testing.T) {
	for name, c := range map[string]struct {
		fault  servicetest.Fault
		isKept bool
	}{
		"a write that fails":       {servicetest.FailBefore(errDown), false},
		"a write that is too late": {servicetest.EditFirst(func(svc *corev1.Service) { svc.Labels["b"] = "x" }), false},
		"an answer that is lost":   {servicetest.FailAfter(errDown), true},
	} {
		t.Run(name, func(t *testing.T) {
			states := textStore{}
			r := newRig(t, translate.Options{CallerKeepsState: true, Winner: translate.Target})
			r.States = states
			r.synced(fixture.Web(""))
			before := states[web]
			r.label(r.source, "one")
			r.target.Inject(1, c.fault)
			_, _ = r.sync(web)
			assert.Equal(t, c.isKept, states[web] != before)

			r.label(r.source, "two")
			fixture.Must(r.sync(web))
			assert.Equal(t, "two", r.target.server.Service(web).Labels["a"])

			require.NoError(t, r.source.server.Remove(web))
			fixture.Must(r.sync(web))
			fixture.Must(r.sync(web))
			assert.Empty(t, states[web], "once the pair is gone")
		})
	}
}

func borrowAddress() translate.Options {
	return translate.Options{
		Directions:     map[plan.Field]translate.Direction{plan.FieldClusterIP: translate.ToSource},
		RecreateSource: plan.RecreateAlways,
	}
}

func TestAnAddressOutsideTheSourcesRangeCausesNoWrite(t *testing.T) {
	r := newRig(t, borrowAddress())
	r.source = newSide(servicetest.Options{ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}})
	r.Source = r.source
	require.NoError(t, r.source.server.Seed(fixture.Web("")))
	assert.Equal(t, time.Second, fixture.Must(r.sync(web)).RequeueAfter)

	_, err := r.sync(web)
	assert.ErrorContains(t, err, "10.96.129.1")
	assert.Empty(t, r.source.Writes())
	assert.Equal(t, []servicetest.Verb{servicetest.Create}, r.target.verbs())
}

func TestASourceComesBackThoughItsAddressWasTakenMeanwhile(t *testing.T) {
	r := newRig(t, borrowAddress())
	require.NoError(t, r.source.server.Seed(fixture.Web("finalizers: [example.com/a]")))
	fixture.Must(r.sync(web))
	fixture.Must(r.sync(web))
	require.NoError(t, r.source.server.Seed(fixture.Service("other", "clusterIP: 10.96.129.1")))
	require.NoError(t, r.source.server.Edit(web, func(svc *corev1.Service) { svc.Finalizers = nil }))

	_, err := r.sync(web)
	assert.ErrorContains(t, err, "already allocated")
	assert.NotNil(t, r.source.server.Service(web))
}

func TestATenantIsToldWhy(t *testing.T) {
	r := newRig(
		t,
		translate.Options{Untrusted: &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeClusterIP}}},
	)
	require.NoError(t, r.source.server.Seed(fixture.Web("type: NodePort, externalIPs: [192.0.2.1]")))
	result, err := r.sync(web)

	events := result.Events()
	require.Len(t, events, 2)
	assert.Contains(t, events[0].Message, `spec.type: Unsupported value: "NodePort"`)
	assert.Contains(t, events[1].Message, "spec.externalIPs[0]: Forbidden")
	assert.Equal(t, web, shape.Key(result.SourceService))
	after, failure := result.Retry(err)
	assert.Zero(t, after, "only an edit can mend it")
	assert.NoError(t, failure)
}

func TestANamespaceWithoutTargetsIsLeftAlone(t *testing.T) {
	r := newRig(
		t,
		translate.Options{Trusted: true, Scheme: fixture.Must(translate.TableScheme("red", map[string]string{"blog": "a"}))},
	)
	assert.Zero(t, fixture.Must(r.sync(web)))
	assert.Empty(t, r.source.Requests())
}

func TestBadSettingsNameTheField(t *testing.T) {
	s := &syncer.Syncer{Target: apply.Funcs{}}
	want := []string{"Options.Scheme", "Source", "Target"}
	_, err := s.Sync(t.Context(), web)
	assert.Equal(t, want, fixture.InvalidPaths(err))
	_, err = s.Sweep(t.Context(), "")
	assert.Equal(t, want, fixture.InvalidPaths(err))
}

// internal/conformance runs the same between two real servers.
func TestRandomSync(t *testing.T) {
	tally := synctest.Tally{}
	for seed := range uint64(fixture.Cases(200)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			source := servicetest.NewServer(servicetest.Options{})
			target := servicetest.NewServer(servicetest.Options{
				ServiceRanges: upperHalf,
				FirstNodePort: 32760,
				LastNodePort:  32859,
			})
			synctest.Random(t, rand.New(rand.NewPCG(seed, 4)).IntN, source, target, nil, tally)
		})
	}
	tally.RequireAll(t)
}

func TestANodePortThatTheTargetRefusesHoldsBackNoEdit(t *testing.T) {
	r := newRig(
		t,
		translate.Options{Directions: map[plan.Field]translate.Direction{plan.FieldNodePorts: translate.BothWays}},
	)
	require.NoError(
		t,
		r.target.server.Seed(fixture.Service("other", "type: NodePort, ports: [{port: 80, nodePort: 30001}]")),
	)
	r.synced(fixture.Web("type: NodePort"))
	borrowed := r.source.server.Service(web).Spec.Ports
	require.NoError(t, r.source.server.Edit(web, func(svc *corev1.Service) { svc.Spec.Ports[0].NodePort = 30001 }))
	r.label(r.source, "x")

	_, err := r.sync(web)
	assert.ErrorContains(t, err, "already allocated")
	assert.Equal(t, "x", r.target.server.Service(web).Labels["a"])
	fixture.Must(r.sync(web))
	assert.Equal(t, borrowed, r.source.server.Service(web).Spec.Ports)
}
