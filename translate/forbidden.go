package translate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// takeOffForbidden edits a target to lose what it has from its source and the preset does not
// allow, unless that could open it. wanted is the source's copy, so what a hook sets stays.
func (p *pass) takeOffForbidden(target, wanted *corev1.Service) {
	if p.Untrusted == nil {
		return
	}
	maps.DeleteFunc(target.Labels, func(targetKey, value string) bool {
		key, crosses := p.Scheme.SourceKey(targetKey)
		_, isWanted := wanted.Labels[targetKey]
		if !crosses || isWanted || p.Untrusted.allowsLabel(key, value) || p.isFrozenLabel(key) {
			return false
		}
		return p.cameFromSource(plan.FieldKey(plan.FieldLabels, key), hasEntry(p.Source.Labels, key, value))
	})
	maps.DeleteFunc(target.Annotations, func(key, value string) bool {
		_, isWanted := wanted.Annotations[key]
		wouldOpen := shape.IsLoadBalancer(&target.Spec) && mayRestrict(key)
		if isWanted || wouldOpen || p.reserves(key) || p.Untrusted.allowsAnnotation(key) {
			return false
		}
		return p.cameFromSource(plan.FieldKey(plan.FieldAnnotations, key), hasEntry(p.Source.Annotations, key, value))
	})

	spec := &target.Spec
	spec.ExternalIPs = slices.DeleteFunc(spec.ExternalIPs, func(ip string) bool {
		isOnSource := slices.Contains(p.Source.Spec.ExternalIPs, ip)
		return !slices.Contains(wanted.Spec.ExternalIPs, ip) && p.cameFromSource(plan.FieldExternalIPs, isOnSource)
	})
	ip := spec.LoadBalancerIP
	isForbidden := ip != wanted.Spec.LoadBalancerIP && !p.Untrusted.allowsAddress(ip)
	wouldOpen := shape.IsLoadBalancer(spec) && asksForPrivateAddress(target) && asksForPrivateAddress(p.Source)
	if isForbidden && !wouldOpen && p.cameFromSource(plan.FieldLoadBalancerIP, ip == p.Source.Spec.LoadBalancerIP) {
		spec.LoadBalancerIP = ""
	}
}

func hasEntry(entries map[string]string, key, value string) bool {
	found, ok := entries[key]
	return ok && found == value
}

// cameFromSource reports whether the target's value of a field is the source's doing. That the source
// has the same counts only while there is no State, or a tenant could remove a value by guessing it.
func (p *pass) cameFromSource(f plan.Field, isOnSource bool) bool {
	if p.State.isZero() {
		return isOnSource
	}
	return p.State.entries[f].source != 0 && !p.State.fromTarget.Has(f)
}

// isFrozenLabel reports whether a label that is not allowed stays all the same. It crossed under a
// release whose preset had no say on labels, so monitors and policies may rely on it.
func (p *pass) isFrozenLabel(key string) bool {
	value, isOnSource := p.Source.Labels[key]
	isFromEarlierRelease := !p.State.isZero() && !p.State.checksLabels
	return isFromEarlierRelease && isOnSource && !p.Untrusted.allowsLabel(key, value) && !cloud.ReachesOtherTenants(key)
}

// restrict plans the one update that the target of a refused pair still gets, if it needs any: its
// selector keeps the tenant labels, and under the preset it has nothing forbidden and is no more open
// than its source.
func (p *pass) restrict() ([]SidePlan, error) {
	desired := p.Target.DeepCopy()
	p.tieSelector(&desired.Spec, false)
	if p.Untrusted != nil {
		wanted, err := p.copyForTarget(p.Source, p.targetKey, p.Target)
		if err != nil {
			return nil, err
		}
		p.takeOffForbidden(desired, wanted.service)
		p.closeAsAsked(desired, wanted.service)
	}
	// The server shows the source, so a saved one could only come back after its user's delete.
	dropsSaved := p.Uncached && metav1.HasAnnotation(p.Target.ObjectMeta, restoreAnnotation)
	if !dropsSaved && equality.Semantic.DeepEqual(desired, p.Target) {
		return nil, nil
	}

	desired.Finalizers = nil
	shape.ClearAllocations(&desired.Spec)
	merged, err := mergeWhole(desired, p.Target)
	if err != nil {
		return nil, refuse(Target, err)
	}
	body := cmp.Or(merged.Service, p.Target.DeepCopy())
	if dropsSaved {
		delete(body.Annotations, restoreAnnotation)
	}
	state := p.State
	if !slices.Equal(desired.Spec.LoadBalancerSourceRanges, p.Target.Spec.LoadBalancerSourceRanges) && !state.isZero() {
		// The ranges are the source's, and so must go once it drops them.
		const f = plan.FieldLoadBalancerSourceRanges
		sum := p.storedSums(Target, desired)[f]
		state = receipt{f: {source: sum, target: sum}}.amend(state)
		p.storeState(body, state)
	}
	reason := "gives up what its refused source may not have"
	if desired.Spec.Type != p.Target.Spec.Type {
		reason = "becomes a ClusterIP Service, as it would let in clients that its refused source keeps out"
	}
	steps, err := p.steps(Target, body, merged.Loses, reason)
	if err != nil || steps[0].Action != plan.Update {
		return nil, err
	}
	return p.plans(Target, steps, state), nil
}

// withRestrictionsOf returns what a source asks for: its copy, with the restrictions that it lost.
func withRestrictionsOf(source, copied *corev1.Service) *corev1.Service {
	asked := copied.DeepCopy()
	for _, f := range restrictionsOf(source) {
		if !hasValue(asked, f) {
			takeValue(asked, source, f)
		}
	}
	return asked
}

// closeAsAsked edits target to let in no one whom its refused source keeps out: by the same source ranges
// and fewer ports if those are enough, and otherwise by giving up its load balancer and node ports.
func (p *pass) closeAsAsked(target, wanted *corev1.Service) {
	asked := withRestrictionsOf(p.Source, wanted)
	asked.Spec.ExternalIPs = target.Spec.ExternalIPs // Those that are left are allowed, or not the source's.
	if rangesKeepOut(asked, target) {
		target.Spec.LoadBalancerSourceRanges = shape.SourceRanges(asked, rangesAnnotation)
	}
	keepsAPort := p.dropClosedPorts(&target.Spec, &wanted.Spec)
	if !p.State.checksLabels {
		return // An upgrade alone must not cost a load balancer that an earlier release has opened.
	}
	// The old load balancer would serve the pods of a source that has asked for another kind.
	losesClass := shape.IsLoadBalancer(&target.Spec) &&
		asked.Spec.LoadBalancerClass != nil && wanted.Spec.LoadBalancerClass == nil
	if losesClass || keepsOut(asked, target) || !keepsAPort && shape.HasNodePorts(&target.Spec) {
		target.Spec.Type = corev1.ServiceTypeClusterIP
	}
}

// dropClosedPorts edits target to lose the ports that wanted lacks. It gains none, as the refusal may
// be for what was to guard them. A Service needs a port, so if none would be left it reports false.
func (p *pass) dropClosedPorts(target, wanted *corev1.ServiceSpec) bool {
	if !p.reaches(Target, plan.FieldPorts) {
		return true
	}
	open := shape.PortsByID(wanted.Ports)
	isClosed := func(port corev1.ServicePort) bool { return open[shape.IDOf(&port)] == nil }
	left := slices.DeleteFunc(slices.Clone(target.Ports), isClosed)
	if len(left) > 0 {
		target.Ports = left
	}
	return len(left) > 0
}
