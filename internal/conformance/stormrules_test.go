package conformance

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// stormPass is a pass that has just run. Its rules go by what the server had before and has now,
// and never by what the controller read.
type stormPass struct {
	*stormSequence
	name controllerName
	// read is the copy of the owner that the controller had.
	read   ownerCopy
	before clusterState
	// slicesOnTheWay has all the slices after each write of one.
	slicesOnTheWay [][]*discoveryv1.EndpointSlice

	result apply.Result
	err    error
	// isQuiet is true if it wrote nothing, and found nothing amiss.
	isQuiet bool
}

func (p *stormPass) wishes() wishes { return p.read.wishes[p.name] }

func (p *stormPass) wanted() []*corev1.Service { return p.wishes().services(p.name) }

func (p *stormPass) want(name string) *corev1.Service {
	for _, svc := range p.wanted() {
		if svc.Name == name {
			return svc
		}
	}
	return nil
}

func (p *stormPass) isOurs(svc *corev1.Service) bool { return svc.Labels[makerLabel] == string(p.name) }

func (p *stormPass) isKeptAsItIs(name string) bool {
	return p.want(name) != nil && (p.wishes().held.Has(name) || p.wishes().inError.Has(name))
}

func (p *stormPass) hasStaleOwner() bool {
	return p.read.object.ResourceVersion != p.owner.object.ResourceVersion
}

func (p *stormPass) check() {
	p.isQuiet = p.link.writes == 0 && p.err == nil && p.result.RequeueAfter == 0
	for _, outcome := range p.result.Outcomes {
		p.count(outcome)
		// The backends fit the desired Service, though perhaps not one that has yet to become that.
		mayNotFit := outcome.Step.Kind != "" && outcome.State == apply.Refused && p.result.Service(outcome.Step.Key) == nil
		require.True(p.t, outcome.Step.Action != plan.Invalid || mayNotFit, "%s", outcome)
	}
	for _, name := range sequenceNames {
		before, after := p.before.services[name], p.now.services[name]
		if isThere(before) {
			p.checkService(before, after)
			p.checkBackends(before, after)
		} else if before == nil && after != nil {
			require.True(p.t, p.want(name) != nil && !p.isKeptAsItIs(name), "%s is created, and should not be", name)
		}
	}
}

func (p *stormPass) count(outcome apply.Outcome) {
	step := outcome.Step
	switch {
	case step.Action == plan.Conflict:
		p.seen[sawConflict]++
	case outcome.State == apply.Held:
		p.seen[sawHold]++
	case step.Live != nil && p.wishes().inError.Has(step.Key.Name) && !step.IsUndesired:
		p.seen[sawMemberInError]++
	case strings.HasSuffix(step.Reason, "has an address"):
		p.seen[sawWaitForAddress]++
	case !strings.HasPrefix(step.Reason, "the owner has changed"):
	case p.read.object.UID == p.owner.object.UID:
		p.seen[sawEarlierCopy]++
	default:
		p.seen[sawEarlierOwner]++
	}
}

// checkService states what a pass may do to a Service that stood before it.
func (p *stormPass) checkService(before, after *corev1.Service) {
	name, want := before.Name, p.want(before.Name)
	if after != nil && sameRevision(before, after) {
		return
	}
	require.True(p.t, p.isOurs(before), "%s is the other controller's, and was written", name)
	require.False(p.t, p.isKeptAsItIs(name), "%s is held or in error, and was written", name)
	if after != nil && after.DeletionTimestamp != nil {
		p.seen[sawFinalizer]++
	}

	switch {
	case p.hasStaleOwner():
		require.True(p.t, isThere(after) && after.UID == before.UID, "%s is deleted for a stale owner", name)
		require.Equal(p.t, before.OwnerReferences, after.OwnerReferences, "%s is taken over for a stale owner", name)
	case want == nil && !isThere(after):
		p.checkPruned(before)
	case want == nil && after.UID == before.UID:
		// One that finalizers would hold up is moved off a pinned node port, and keeps all else until its prune.
		change := transition{before: before, after: after, set: p.wanted()}
		kept := sets.New(shape.Allocations(&after.Spec)...)
		for _, value := range shape.Allocations(&before.Spec) {
			require.True(p.t, kept.Has(value) || change.isPinned(value), "%s has lost %s to no one", name, value)
		}
	case want == nil:
		require.ElementsMatch(p.t, shape.Allocations(&before.Spec), shape.Allocations(&after.Spec), "%s is put back", name)
	case after == nil:
		require.Fail(p.t, "a desired Service is lost", name)
	case after.DeletionTimestamp != nil:
		require.Equal(p.t, plan.RecreateAlways, p.recreate, "%s is deleted behind its finalizers", name)
		p.checkNeedsRecreate(before)
	default:
		if after.UID != before.UID {
			p.seen[sawRecreate]++
			require.NotEqual(p.t, plan.RecreateNever, p.recreate)
			p.checkNeedsRecreate(before)
		}
		change := transition{before: before, after: after, set: p.wanted(), recreate: p.recreate}
		require.Empty(p.t, change.lost(), "%s\nbefore: %v\nafter: %v", name, before.Spec, after.Spec)
	}
}

// checkNeedsRecreate goes by the Service that was stored, where a stale cache may have shown another.
func (p *stormPass) checkNeedsRecreate(before *corev1.Service) {
	isFrozen := len(apiserver.Frozen(&p.want(before.Name).Spec, &before.Spec)) > 0
	require.True(p.t, isFrozen || sharesAPin(before, p.wanted()), "%s is deleted, though an update would do", before.Name)
}

// checkPruned allows a delete that frees a pin, if that is taken or cannot be yet. Any other
// has to wait for each Service that may be the successor.
func (p *stormPass) checkPruned(old *corev1.Service) {
	p.seen[sawPrune]++
	isSlow := len(old.Finalizers) > 0
	if sharesAPin(old, p.now.services.sorted()) || isSlow && sharesAPin(old, p.wanted()) {
		return
	}
	for _, want := range p.wanted() {
		next := successor{want: want}
		if live := p.now.services[want.Name]; isThere(live) && p.isOurs(live) {
			next.live = live
		}
		if p.wishes().inError.Has(want.Name) {
			next.want = nil
		}
		require.False(p.t, next.holdsBack(old), "%s is pruned before %s can take over", old.Name, want.Name)
	}
}

// checkBackends states what a pass may do to the slices of a Service that stood before it.
func (p *stormPass) checkBackends(before, after *corev1.Service) {
	name := before.Name
	had, has := slicesOf(name, p.before.slices), slicesOf(name, p.now.slices)
	if !p.isOurs(before) || p.isKeptAsItIs(name) || p.hasStaleOwner() {
		require.True(p.t, slices.EqualFunc(had, has, sameSliceRevision), "the slices of %s were not to be written", name)
		return
	}
	if !isThere(after) {
		return
	}

	// The garbage collector may take any other slice at any time.
	had = slices.DeleteFunc(
		had,
		func(slice *discoveryv1.EndpointSlice) bool { return !metav1.IsControlledBy(slice, before) },
	)
	published := sets.New(slicetest.Addresses(had)...)
	staying := published.Intersection(p.wantedAddresses(after))
	for _, onTheWay := range p.slicesOnTheWay {
		lost := staying.Difference(sets.New(slicetest.Addresses(slicesOf(name, onTheWay))...))
		require.Empty(p.t, sets.List(lost), "%s has lost wanted backends", name)
	}
	if len(staying) > 0 && !sets.New(slicetest.Addresses(has)...).IsSuperset(published) {
		p.seen[sawBackendWithdrawn]++
	}

	if after.UID != before.UID && len(staying) > 0 {
		p.seen[sawBackendsRecreated]++
	}
	if after.UID == before.UID || !p.link.spoiledSlices {
		has = slices.DeleteFunc(
			has,
			func(slice *discoveryv1.EndpointSlice) bool { return !metav1.IsControlledBy(slice, after) },
		)
		doomed := staying.Difference(sets.New(slicetest.Addresses(has)...))
		require.Empty(p.t, sets.List(doomed), "wanted backends of %s are left to the garbage collector", name)
	}
}

// slicesOf returns those that list the backends of a member, and so no pods and no bridge.
func slicesOf(name string, all []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool {
		manager := controllerName(slice.Labels[discoveryv1.LabelManagedBy])
		return slice.Labels[discoveryv1.LabelServiceName] != name || manager != first && manager != second
	})
}

// wantedAddresses returns those of a stored Service's backends that are of its families and serve a port of it.
func (p *stormPass) wantedAddresses(svc *corev1.Service) sets.Set[string] {
	addresses := sets.New[string]()
	for _, backend := range p.wishes().backends(svc.Name) {
		servesAPort := backend.Ports == nil || sharesAPort(svc, p.want(svc.Name))
		if servesAPort && slices.Contains(svc.Spec.IPFamilies, shape.FamilyOf(backend.Address)) {
			addresses.Insert(backend.Address)
		}
	}
	return addresses
}

// sharesAPort reports whether the two have a port of one name, or of one number and protocol.
func sharesAPort(a, b *corev1.Service) bool {
	return slices.ContainsFunc(a.Spec.Ports, func(one corev1.ServicePort) bool {
		return slices.ContainsFunc(b.Spec.Ports, func(other corev1.ServicePort) bool {
			return one.Name == other.Name || shape.IDOf(&one) == shape.IDOf(&other)
		})
	})
}

// checkAsDesired is for a quiet pass in a cluster that is well.
func (p *stormPass) checkAsDesired() {
	require.False(p.t, slices.ContainsFunc(p.now.slices, isBridge), "a bridge is left")
	for _, want := range p.wanted() {
		live := p.now.services[want.Name]
		require.True(p.t, isThere(live), "%s is missing", want.Name)
		require.True(p.t, metav1.IsControlledBy(live, p.owner.object), "%s is not the owner's", want.Name)
		want.Finalizers = live.Finalizers // They are the cloud's.
		requireFulfils(p.t, live, want)

		published := slicesOf(want.Name, p.now.slices)
		require.ElementsMatch(p.t, sets.List(p.wantedAddresses(live)), slicetest.Addresses(published), want.Name)
	}
	for _, live := range p.now.services {
		// No pass looks for a Service that is not desired and that its cache does not show.
		isLeftOver := p.isOurs(live) && p.want(live.Name) == nil && !p.hides(live)
		require.False(p.t, isLeftOver, "%s is not pruned", live.Name)
	}
}
