package conformance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/cloudtest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// TestRandomSequencesInStorms holds two promises where nothing that a controller reads or hears
// can be trusted: no desired Service or wanted backend is lost, and nothing stays blocked once the
// cluster is well. Two controllers serve one owner through the adapter, beside a slow cloud.
//
// weather_test.go has what befalls their requests, stormevents_test.go what happens between
// their passes, and stormrules_test.go what a pass may do.
func TestRandomSequencesInStorms(t *testing.T) {
	c := dualStack.use(t)
	seen := map[sight]int{}
	toServer := &link{seen: seen}
	remote := toServer.connect(c)
	rapid.Check(t, func(t *rapid.T) {
		s := &stormSequence{t: t, roll: dice(t), cluster: c, link: toServer, remote: remote, seen: seen}
		s.begin()
		defer s.end()
		for range 5 {
			s.disturb()
			s.passInStorm(first)
			if s.roll(2) == 0 {
				s.passInStorm(fixture.Pick(s.roll, first, second))
			}
		}
		s.recover()
	})
	for _, wanted := range stormSights() {
		t.Logf("%6d times %s", seen[wanted], wanted)
		if seen[wanted] == 0 {
			t.Errorf("the sequences never led to %s", wanted)
		}
	}
}

const (
	sawEarlierCopy       sight = "writes put off for an earlier copy of the owner"
	sawEarlierOwner      sight = "writes put off for an owner that is gone"
	sawStaleService      sight = "a stale cache of Services"
	sawStaleSlice        sight = "a stale cache of slices"
	sawHiddenService     sight = "a Service that the cache filters out"
	sawHiddenSlice       sight = "a slice that the cache filters out"
	sawRefusalByLimiter  sight = "a request that the rate limiter failed"
	sawWaitForLimiter    sight = "a request that waited for the rate limiter"
	sawFinalizer         sight = "a delete that the cloud's finalizer holds up"
	sawWaitForAddress    sight = "a prune that waits for a load balancer's address"
	sawPrune             sight = "a prune"
	sawMemberInError     sight = "a stored Service whose member is in error"
	sawBackendWithdrawn  sight = "a backend that was withdrawn beside one that stays"
	sawBackendsRecreated sight = "a recreate of a Service that has backends"
)

func stormSights() []sight {
	sights := []sight{
		sawEarlierCopy, sawEarlierOwner, sawStaleService, sawStaleSlice, sawHiddenService, sawHiddenSlice,
		sawRefusalByLimiter, sawWaitForLimiter, sawFinalizer, sawWaitForAddress, sawPrune, sawRecreate, sawHold,
		sawMemberInError, sawConflict, sawCollection, sawBackendWithdrawn, sawBackendsRecreated,
	}
	for _, kind := range []requestKind{aRead, aDryRun, aCreate, anUpdate, aDelete, aSliceWrite} {
		sights = append(sights, sawError(kind, false), sawError(kind, true))
	}
	return sights
}

// controllerName is one of the two controllers of the owner.
type controllerName string

const (
	first  controllerName = "first.example.com"
	second controllerName = "second.example.com"
)

// ownerCopy is one version of the owner, and what each controller makes of it.
type ownerCopy struct {
	object *corev1.ConfigMap
	wishes map[controllerName]wishes
}

// clusterState is what the server had at one time. It is never edited.
type clusterState struct {
	services snapshot
	slices   []*discoveryv1.EndpointSlice
}

// cacheFilter is what the controllers' caches leave out, for the whole of a sequence.
type cacheFilter string

const (
	hidesNothing   cacheFilter = "nothing"
	hidesUnwatched cacheFilter = "what lacks the label"
	hidesSlices    cacheFilter = "what lacks the label, and all slices"
)

type stormSequence struct {
	t       *rapid.T
	roll    fixture.Dice
	cluster *cluster
	link    *link
	// remote is the client whose requests go through link.
	remote client.Client
	seen   map[sight]int

	recreate plan.RecreatePolicy
	patch    bool
	filter   cacheFilter
	cloud    *cloudtest.Controller

	owner ownerCopy
	now   clusterState
	// owners and states have the earlier ones, oldest first.
	owners []ownerCopy
	states []clusterState
}

// begin leaves the cluster as the first wishes say, so that there is something to lose.
func (s *stormSequence) begin() {
	s.recreate = fixture.Pick(
		s.roll,
		plan.RecreateNever,
		plan.RecreateIfLossless,
		plan.RecreateAlways,
		plan.RecreateAlways,
	)
	s.patch = s.roll(2) == 0
	s.filter = fixture.Pick(s.roll, hidesNothing, hidesUnwatched, hidesSlices)
	s.t.Logf("recreate: %s, patch: %t, the caches hide %s", s.recreate, s.patch, s.filter)
	s.link.logf = s.t.Logf
	s.cloud = s.newCloud()

	s.owner.wishes = map[controllerName]wishes{first: newWishes(), second: newWishes()}
	for _, wish := range []func(){s.editDesired, s.editDesired, s.editDesired, s.editBackends, s.editBackends} {
		wish()
	}
	fixture.Pick(s.roll, s.askForLoadBalancer, s.movePin)()
	s.createOwner()
	s.logWishes()
	s.passInFairWeather(first)
	s.letCloudCatchUp()
}

func (s *stormSequence) end() {
	ctx := context.Background()
	require.NoError(s.t, s.cluster.clear())
	require.NoError(
		s.t,
		s.cluster.client.DeleteAllOf(ctx, &discoveryv1.EndpointSlice{}, client.InNamespace(fixture.Namespace)),
	)
	require.NoError(s.t, s.cluster.client.Delete(ctx, s.owner.object))
}

func (s *stormSequence) refresh() {
	listed, err := s.cluster.services().List(s.t.Context(), fixture.Namespace, labels.Everything())
	require.NoError(s.t, err)
	services := snapshot{}
	for _, svc := range listed {
		services[svc.Name] = svc
	}
	s.advance(clusterState{services: services, slices: s.now.slices})
}

func (s *stormSequence) refreshSlices() {
	listed, err := s.cluster.services().Endpoints.ListSlices(s.t.Context(), fixture.Namespace, labels.Everything())
	require.NoError(s.t, err)
	s.advance(clusterState{services: s.now.services, slices: listed})
}

func (s *stormSequence) advance(next clusterState) {
	s.states = append(s.states, s.now)
	s.now = next
}

// sometimesEarlier returns now, or one of the last few of the earlier values.
func sometimesEarlier[T any](roll fixture.Dice, oneIn int, now T, earlier []T) T {
	const mostBehind = 6
	if roll(oneIn) > 0 || len(earlier) == 0 {
		return now
	}
	return fixture.Pick(roll, earlier[max(0, len(earlier)-mostBehind):]...)
}

func (s *stormSequence) passInStorm(name controllerName) {
	owner := sometimesEarlier(s.roll, 5, s.owner, s.owners)
	cached := clusterState{
		services: sometimesEarlier(s.roll, 3, s.now, s.states).services,
		slices:   sometimesEarlier(s.roll, 3, s.now, s.states).slices,
	}
	if !maps.EqualFunc(cached.services, s.now.services, sameRevision) {
		s.t.Log("the cache of Services is stale")
		s.seen[sawStaleService]++
	}
	if !slices.EqualFunc(cached.slices, s.now.slices, sameSliceRevision) {
		s.t.Log("the cache of slices is stale")
		s.seen[sawStaleSlice]++
	}
	s.pass(name, owner, cached, randomWeather(s.roll))
}

func sameSliceRevision(a, b *discoveryv1.EndpointSlice) bool {
	return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion
}

func (s *stormSequence) passInFairWeather(name controllerName) *stormPass {
	return s.pass(name, s.owner, s.now, weather{})
}

// pass runs one controller once, and holds it to the rules.
func (s *stormSequence) pass(name controllerName, owner ownerCopy, cached clusterState, sky weather) *stormPass {
	p := &stormPass{stormSequence: s, name: name, read: owner, before: s.now}
	s.t.Logf("pass of %s, for version %s of the owner", name, owner.object.ResourceVersion)
	s.link.weather = sky
	s.link.afterWrite = func(kind requestKind) {
		if kind == aSliceWrite {
			s.refreshSlices()
			p.slicesOnTheWay = append(p.slicesOnTheWay, s.now.slices)
		}
		// A pass that renames a port waits for Kubernetes, by the clock.
		if kind == anUpdate && slices.ContainsFunc(s.now.slices, isBridge) {
			s.refresh()
			s.publishPods()
		}
	}
	services := controllerruntime.NewForClient(s.filtered(cached), controllerruntime.Options{
		Name: string(name), Patch: s.patch, APIReader: s.remote,
		Plan: plan.Options{Prune: true, Recreate: s.recreate, Merge: plan.MergeOptions{ServerVersion: s.cluster.version}},
	})

	// A rate limiter goes by the deadline, so there is one.
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Minute)
	defer cancel()
	desired, members := owner.wishes[name].set(name)
	p.result, p.err = services.Apply(ctx, owner.object, desired, members...)
	if s.link.writes > 0 {
		s.refresh()
	}
	for _, outcome := range p.result.Outcomes {
		s.t.Log(" ", outcome)
	}
	if len(p.result.Outcomes) == 0 && p.err != nil {
		s.t.Log("  no plan:", p.err)
		require.False(s.t, errors.As(p.err, new(*plan.InvalidError)), "the wishes are invalid")
	}
	p.check()
	return p
}

func (s *stormSequence) filtered(state clusterState) frozenCache {
	cache := frozenCache{Client: s.remote, services: maps.Clone(state.services), slices: slices.Clone(state.slices)}
	maps.DeleteFunc(cache.services, func(_ string, svc *corev1.Service) bool { return s.hides(svc) })
	cache.slices = slices.DeleteFunc(cache.slices, func(slice *discoveryv1.EndpointSlice) bool {
		return s.filter == hidesSlices || s.hides(slice)
	})
	s.seen[sawHiddenService] += len(state.services) - len(cache.services)
	s.seen[sawHiddenSlice] += len(state.slices) - len(cache.slices)
	return cache
}

func (s *stormSequence) hides(obj client.Object) bool {
	return s.filter != hidesNothing && obj.GetLabels()[watchedLabel] == ""
}

// recover ends the storm, and every cause that the authors gave for a Service to stay as it is.
// The caches catch up, but still filter. All must then become as desired, and stay quiet.
func (s *stormSequence) recover() {
	// Each Service may wait for a finalizer, make way, get its port's name back, and change.
	const mostRounds = 12
	s.t.Log("the cluster is well")
	s.recreate = plan.RecreateAlways
	s.editOwner(s.makePeace)
	for round := 1; ; round++ {
		s.letCloudCatchUp()
		s.collectGarbage()
		s.letCloudCatchUp()
		one, other := s.passInFairWeather(first), s.passInFairWeather(second)
		if one.isQuiet && other.isQuiet {
			one.checkAsDesired()
			other.checkAsDesired()
			return
		}
		require.Less(s.t, round, mostRounds, "still not settled: %v\n%v", one.result.Outcomes, other.result.Outcomes)
		if maps.EqualFunc(one.before.services, s.now.services, sameRevision) {
			s.publishPods()
			s.freePinsByHand()
			s.endTradeOfNamesByHand()
		}
	}
}

// newCloud returns a load balancer controller that reads and keeps up s.now, which saves most requests.
func (s *stormSequence) newCloud() *cloudtest.Controller {
	type update = func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error)
	noting := func(send update) update {
		return func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
			stored, err := send(ctx, live, merged)
			require.NoError(s.t, err)
			s.t.Logf("the cloud leaves %s with %v and %v", live.Name, merged.Finalizers, merged.Status.LoadBalancer.Ingress)
			services := maps.Clone(s.now.services)
			services[live.Name] = stored
			if live.DeletionTimestamp != nil && len(merged.Finalizers) == 0 {
				delete(services, live.Name)
			}
			s.advance(clusterState{services: services, slices: s.now.slices})
			return stored, nil
		}
	}
	server := s.cluster.services()
	list := func(context.Context, string, labels.Selector) ([]*corev1.Service, error) {
		return s.now.services.sorted(), nil
	}
	return &cloudtest.Controller{
		Client: apply.Funcs{ListFunc: list, UpdateFunc: noting(server.Update), UpdateStatusFunc: noting(server.UpdateStatus)},
		Delay:  s.roll(3),
	}
}

func (s *stormSequence) letCloudCatchUp() {
	const mostRounds = 10
	hasWork := func(svc *corev1.Service) bool {
		if shape.IsLoadBalancer(&svc.Spec) && isThere(svc) {
			return !hasAddress(svc) || len(svc.Finalizers) == 0
		}
		return len(svc.Finalizers) > 0
	}
	for round := 0; slices.ContainsFunc(s.now.services.sorted(), hasWork); round++ {
		require.Less(s.t, round, mostRounds, "the cloud does not catch up")
		s.runCloud()
	}
}

func (s *stormSequence) runCloud() { require.NoError(s.t, s.cloud.Round(s.t.Context())) }
