package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/succession"
	"github.com/svckit/svckit/internal/text"
)

// What others have set does not pass to a Service that takes the place of ours. This file has what
// that means for who can reach it.

// asExposed returns live without the external IPs that someone else gave it. That its successor
// lacks those is no sign that the author is closing anything.
func (m *merger) asExposed(live *corev1.Service) *corev1.Service {
	if len(live.Spec.ExternalIPs) == 0 || m.recordKey == "" || m.hasSet(live, FieldExternalIPs) {
		return live
	}
	exposed := *live
	exposed.Spec.ExternalIPs = nil
	return &exposed
}

func (m *merger) hasSet(live *corev1.Service, f Field) bool {
	return m.readRecord(live).spec.has(rules.Lookup(f).Name())
}

// blockOpenSuccessors edits and returns steps so that no load balancer is pruned in favour of a new one
// that lacks what someone else has closed it with. The old one stays until the author has chosen.
func (m *merger) blockOpenSuccessors(steps []Step) []Step {
	var blocked []types.NamespacedName
	for i, prune := range steps {
		if !prune.Cleanup {
			continue
		}
		closing := m.closedByOthers(prune.Live)
		if len(closing) == 0 {
			continue
		}
		for j, step := range steps {
			next := newBalancer(&step)
			if next == nil || !succession.CouldSucceed(next, prune.Live) {
				continue
			}
			if err := checkStaysClosed(prune.Live, next, closing); err != nil {
				steps[j] = refusalFor(step.Key, step.Live, err)
				steps[i] = prune.waiting(policy.RefusalPoll, "not pruned until "+printable(step.Key)+" is as desired")
				blocked = append(blocked, step.Key)
			}
		}
	}
	if len(blocked) == 0 {
		return steps
	}
	// A recreate that has not begun has no finalizers to wait for.
	return slices.DeleteFunc(steps, func(s Step) bool { return s.Action == Wait && slices.Contains(blocked, s.Key) })
}

// newBalancer returns the Service that a step gives a load balancer, or nil. A delete that begins
// a recreate counts, as its create would be blocked only once the Service is gone.
func newBalancer(step *Step) *corev1.Service {
	next := cmp.Or(step.Service, step.Successor)
	if next == nil || !shape.IsLoadBalancer(&next.Spec) {
		return nil
	}
	if step.Action == Create || step.Action == Delete || !shape.IsLoadBalancer(&step.Live.Spec) {
		return next
	}
	return nil
}

// checkStaysClosed returns a *[BlockedError] if next would let in more clients than the load balancer
// old, and lacks one of the closing fields. One that next sets is the author's choice, as in an update.
func checkStaysClosed(old, next *corev1.Service, closing []Field) error {
	lacking := slices.DeleteFunc(slices.Clone(closing), func(f Field) bool {
		if _, key, isKey := rules.SplitKey(f); isKey {
			return metav1.HasAnnotation(next.ObjectMeta, key)
		}
		return len(next.Spec.LoadBalancerSourceRanges) > 0
	})
	if len(lacking) == 0 || !shape.IsLoadBalancer(&next.Spec) || !cloud.IsLessOpen(old, next) {
		return nil
	}
	const format = "the new load balancer would be more open than %s, on which someone else has set %s: " +
		"set the same in the desired Service, or remove it from the old one"
	named := text.Printable(text.Shorten(joinFields(lacking), maxNamedRanges))
	reason := fmt.Sprintf(format, printable(shape.Key(old)), named)
	return &BlockedError{Service: shape.Key(next), Fields: lacking, Reason: reason}
}

// closedByOthers returns the fields that keep clients away from a load balancer, and that we did not set.
func (m *merger) closedByOthers(live *corev1.Service) []Field {
	if !shape.IsLoadBalancer(&live.Spec) {
		return nil
	}
	var closing []Field
	if len(live.Spec.LoadBalancerSourceRanges) > 0 && !m.hasSet(live, FieldLoadBalancerSourceRanges) {
		closing = append(closing, FieldLoadBalancerSourceRanges)
	}
	ours := m.readRecord(live).annotations
	for _, key := range slices.Sorted(maps.Keys(live.Annotations)) {
		if cloud.Closes(key, live.Annotations[key]) && !ours.has(key) {
			closing = append(closing, FieldKey(FieldAnnotations, key))
		}
	}
	return closing
}
