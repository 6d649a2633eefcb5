// Package succession decides whether the prune of an old Service has to wait for a desired one,
// which may be its successor. A plan asks about what it can foresee, and its runner asks again
// about the answers to its writes.
package succession

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// Candidate is a desired Service that may be the successor of an old one.
type Candidate struct {
	Key types.NamespacedName
	// Desired is nil if it could not be built.
	Desired *corev1.Service
	// Live is nil unless the Service exists, is ours, and is not on its way out.
	Live *corev1.Service
}

// IsReady reports whether no prune can have to wait for the candidate.
func (c Candidate) IsReady() bool {
	return c.Live != nil && c.Desired != nil && c.serves() && !LacksAddress(c.Live)
}

// Delays returns what old has to stay for, in words that follow "until", or "" if it may go.
//
// It stays for a candidate that is absent or not ready, and could reach the same pods or pins
// one of its values. It never stays for one that is less open, because closing does not wait.
func (c Candidate) Delays(old *corev1.Service) string {
	if c.Desired != nil && (!CouldSucceed(c.Desired, old) || cloud.IsLessOpen(c.Desired, old)) {
		return ""
	}
	if next := cmp.Or(c.Desired, c.Live); next != nil && missesItsPod(next, old) {
		return ""
	}
	var lack string
	switch {
	case c.IsReady():
		return ""
	case c.Live == nil:
		lack = "exists"
	case c.Desired == nil && mayYetSucceed(c.Live, old):
		lack = "can be built"
	case c.Desired == nil:
		return ""
	case !c.serves():
		lack = "is as desired"
	case hasAddress(old) && !cloud.AsksForAddressOf(c.Desired, old):
		lack = "has an address"
	default:
		return ""
	}
	return text.Printable(c.Key.String()) + " " + lack
}

// MayReplace reports whether the stored Service next may be the successor of old: it is no older,
// could reach the same pods, and is no less open.
func MayReplace(next, old *corev1.Service) bool {
	return !next.CreationTimestamp.Before(&old.CreationTimestamp) && couldShareBackends(next, old) &&
		!cloud.IsLessOpen(next, old) && !missesItsPod(next, old)
}

// missesItsPod reports whether old is the Service of one pod, and next selects others too. The clients
// of old mean that very pod, so next is no way for them.
func missesItsPod(next, old *corev1.Service) bool {
	pod := old.Spec.Selector[appsv1.StatefulSetPodNameLabel]
	return pod != "" && shape.SelectsPods(&next.Spec) && next.Spec.Selector[appsv1.StatefulSetPodNameLabel] != pod
}

// serves reports whether the live Service has every way to the pods that the desired one has.
// Someone else may have narrowed its selector, as a rollout controller does.
func (c Candidate) serves() bool {
	live, desired := &c.Live.Spec, &c.Desired.Spec
	selectsAsDesired := labels.ValidatedSetSelector(desired.Selector).Matches(labels.Set(live.Selector))
	if shape.Type(live) != shape.Type(desired) || !selectsAsDesired {
		return false
	}
	return hasPortsOf(live, desired)
}

// mayYetSucceed reports whether a Service whose desired state is unknown could be about to take
// the place of old, and does not do so yet. What it is now has to stand for what it is to be.
func mayYetSucceed(live, old *corev1.Service) bool {
	if !couldShareBackends(live, old) || cloud.IsLessOpen(live, old) {
		return false
	}
	return !shape.SelectsPods(&live.Spec) || !hasPortsOf(&live.Spec, &old.Spec) || hasAddress(old) && LacksAddress(live)
}

func hasPortsOf(live, desired *corev1.ServiceSpec) bool {
	ports := shape.PortsByID(live.Ports)
	isMissing := func(port corev1.ServicePort) bool { return ports[shape.IDOf(&port)] == nil }
	return !slices.ContainsFunc(desired.Ports, isMissing)
}

// CouldSucceed reports whether next could reach the pods of old, or pins one of its values.
func CouldSucceed(next, old *corev1.Service) bool {
	if couldShareBackends(next, old) {
		return true
	}
	pins := shape.Allocations(&next.Spec)
	return len(pins) > 0 && sets.New(pins...).HasAny(shape.Allocations(&old.Spec)...)
}

// couldShareBackends is true unless the two selectors rule each other out. A Service that selects
// nothing can lead anywhere.
func couldShareBackends(a, b *corev1.Service) bool {
	selects := func(s *corev1.ServiceSpec) bool { return len(s.Selector) > 0 && !shape.IsExternalName(s) }
	if !selects(&a.Spec) || !selects(&b.Spec) {
		return true
	}
	return a.Namespace == b.Namespace && !labels.Conflicts(a.Spec.Selector, b.Spec.Selector)
}

// LacksAddress reports whether svc is a LoadBalancer that has yet to be given an address.
func LacksAddress(svc *corev1.Service) bool {
	return shape.IsLoadBalancer(&svc.Spec) && !hasAddress(svc)
}

func hasAddress(svc *corev1.Service) bool {
	return shape.IsLoadBalancer(&svc.Spec) && len(svc.Status.LoadBalancer.Ingress) > 0
}
