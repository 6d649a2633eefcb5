package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

// What the target's cluster set is its own. Under the preset a tenant cannot overwrite it. Otherwise
// the source shows it, and neither a restore of the source nor a new target brings an old value back.

// hostKeys returns, under the preset, the labels and annotations that the source has or had, and that
// the target keeps as they are. A hook's value is enforced, and so is one that closes the target further.
func (p *pass) hostKeys(seen observation) sets.Set[plan.Field] {
	if p.Untrusted == nil || p.State.isZero() {
		return nil
	}
	var kept sets.Set[plan.Field]
	for f := range bothFields(seen.now.entries, p.State.entries) {
		whole, key, _ := rules.SplitKey(f)
		isFromHook := seen.now.entries[f].source != 0 && slices.Contains(seen.imposed, f)
		if !isKey(f) || isFromHook || !p.targetHasKey(f) {
			continue
		}
		isFrozen := whole == plan.FieldLabels && p.isFrozenLabel(key)
		isHosts := !p.cameFromSource(f, false) && !closesFurther(p.Target, seen.forTarget, f)
		if isFrozen || isHosts {
			kept = with(kept, f)
		}
	}
	return kept
}

func (p *pass) targetHasKey(f plan.Field) bool {
	whole, key, _ := rules.SplitKey(f)
	if whole == plan.FieldAnnotations {
		return hasValue(p.Target, f)
	}
	key, crosses := p.Scheme.TargetKey(key)
	_, isSet := p.Target.Labels[key]
	return crosses && isSet
}

// closesFurther reports whether wanted's annotation keeps more clients from the target, and lets in no new one.
func closesFurther(target, wanted *corev1.Service, f plan.Field) bool {
	whole, key, _ := rules.SplitKey(f)
	value := wanted.Annotations[key]
	isClosing := cloud.Closes(key, value) || saysPrivate(key, value) || listsClients(key, value)
	if whole != plan.FieldAnnotations || !isClosing {
		return false
	}
	before := target.DeepCopy()
	before.Spec.Type = corev1.ServiceTypeLoadBalancer // It may be about to become one.
	after := before.DeepCopy()
	takeValue(after, wanted, f)
	return keepsOut(after, before) && !keepsOut(before, after)
}

// additionsIn returns the notes of what a target added to its source, from a State or a receipt.
// Earlier releases noted only what it gave, and of that a cloud's annotations are taken for added.
func additionsIn(state State, given sets.Set[plan.Field]) notes {
	added := state.notes.additions()
	if state.checksLabels {
		return added
	}
	for f := range given {
		if whole, key, _ := rules.SplitKey(f); whole == plan.FieldAnnotations && cloud.IsCloudKey(key) {
			added = added.put(targetAdded, f, digests{source: state.entries[f].source})
		}
	}
	return added
}

// additionsOnSource is additionsIn for the source's last receipt, whether that has lapsed or not.
func (p *pass) additionsOnSource() notes {
	last, _ := parseState(p.Source.Annotations[receiptAnnotation])
	return additionsIn(last, sets.KeySet(last.entries))
}

// leftByOldTarget returns the values that the source has only from a target which is gone, such as the
// id of its load balancer. A new target does not get them. What closed the old one closes the new one too.
func (p *pass) leftByOldTarget(seen observation) notes {
	if p.Untrusted != nil {
		return nil
	}
	var left notes
	for n, sums := range p.additionsOnSource().joined(additionsIn(p.State, p.State.fromTarget)) {
		f := n.field
		isUnchanged := sums.source != 0 && sums.source == seen.now.entries[f].source
		isOnlyCopied := mayBeAbsent(f) && p.direction(f) == BothWays && !slices.Contains(seen.imposed, f)
		if isUnchanged && isOnlyCopied && !closes(p.Source, f) {
			left = left.put(targetAdded, f, sums)
		}
	}
	return left
}

func closes(svc *corev1.Service, f plan.Field) bool {
	if whole, key, _ := rules.SplitKey(f); whole == plan.FieldAnnotations {
		value := svc.Annotations[key]
		return cloud.Closes(key, value) || saysPrivate(key, value) || soundsClosed(key)
	}
	return f == plan.FieldLoadBalancerSourceRanges || f == plan.FieldLoadBalancerClass
}

// leaveOut edits a new target to lack the noted values, and returns the State to go with it. By that
// the target has had them and dropped them, so the next pass takes them off the source.
func (p *pass) leaveOut(target *corev1.Service, left notes, state State) State {
	for n := range left {
		if isKey(n.field) {
			p.takeKeys(Target, target, sets.New(n.field), &corev1.Service{})
		} else {
			takeValue(target, &corev1.Service{}, n.field)
		}
		state.fromTarget = with(state.fromTarget, n.field)
	}
	apiserver.ClearInapplicable(target)
	state.notes = left
	return state
}
