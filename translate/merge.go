package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
)

// merged is what the two sides become. A side that stays as it is has no Service.
type merged struct {
	moves
	source, target plan.Merged
}

// merge makes the moves on copies of the two sides. The source goes first, because
// the hooks must see the source as it will be, whatever it takes from the target.
func (p *pass) merge(edits moves, seen observation, past history) (merged, error) {
	result := merged{moves: moves{toSource: edits.toSource, toTarget: edits.toTarget.Clone()}}
	var err error
	if len(edits.toSource) > 0 {
		result.source, err = p.mergeSide(Source, edits.toSource, seen.forSource)
		if err != nil {
			return merged{}, err
		}
	}
	if result.source.Service != nil {
		seen, err = p.observe(result.source.Service, p.Target)
		if err != nil {
			return merged{}, err
		}
		for _, f := range seen.imposed {
			if !isAllocated(f) && !past.kept.onTarget.Has(f) && isEnforced(Source, f, past.agreed, seen.now) {
				result.toTarget.Insert(f)
			}
		}
	}
	result.target, err = p.mergeSide(Target, result.toTarget, seen.forTarget)
	return result, err
}

// mergeSide returns one side after it has taken the fields from copied, the copy of the other.
func (p *pass) mergeSide(side Side, fields sets.Set[plan.Field], copied *corev1.Service) (plan.Merged, error) {
	live := p.live(side)
	desired := live.DeepCopy()
	// Merge keeps live's finalizers, and its families where it can.
	desired.Finalizers = nil
	desired.Spec.IPFamilies = nil

	p.takeKeys(side, desired, fields, copied)
	if side == Target {
		takeWhatDidNotApply(desired, live, copied)
	}
	spec := &desired.Spec
	for f := range rules.SpecFields {
		if fields.Has(f.Field) && !isAllocated(f.Field) && f.Field != plan.FieldClusterIPs {
			f.Copy(spec, &copied.Spec)
		}
	}
	if fields.Has(plan.FieldType) {
		// Being headless is part of the type, so copy clusterIP with it.
		spec.ClusterIP = copied.Spec.ClusterIP
	}
	if side == Target {
		p.tieSelector(spec, fields.Has(plan.FieldSelector))
		p.takeOffForbidden(desired, copied)
	}
	if side == Target && p.Untrusted != nil {
		uncoverRanges(desired, copied)
	}
	if !fields.Has(plan.FieldIPFamilyPolicy) && apiserver.OutgrowsFamilyPolicy(spec, &live.Spec) {
		spec.IPFamilyPolicy = nil
	}

	// Merge keeps the allocations that are not pinned here.
	shape.ClearAllocations(spec)
	if side == Target {
		// Its copy has only those that a hook sets, or that travel to the target alone.
		pinAllocations(spec, &copied.Spec, func(plan.Field) bool { return true })
	}
	pinAllocations(spec, &p.live(side.other()).Spec, fields.Has)

	result, err := mergeWhole(desired, live)
	return result, refuse(side, err)
}

// tieSelector edits a target's selector to have the tenant labels, and not those alone. One that
// was adopted or imported without them is spared until the source changes it, as its pods lack them.
func (p *pass) tieSelector(spec *corev1.ServiceSpec, isFromSource bool) {
	selectsOnlyTenant := len(translateKeys(spec.Selector, p.Scheme.SourceKey)) == 0
	if isFromSource || p.State.isTied || selectsOnlyTenant {
		spec.Selector = tenantSelector(spec.Selector, p.Scheme.TenantLabels(p.Key.Namespace))
	}
}

// takeWhatDidNotApply edits svc to have each value of copied that live's type could not hold.
// A hook may have set one all along. It then counts as agreed, though the target never had it.
func takeWhatDidNotApply(svc, live, copied *corev1.Service) {
	for f := range rules.SpecFields {
		if f.Class == rules.Optional && !f.Applies(&live.Spec) && f.IsSet(&copied.Spec) {
			f.Copy(&svc.Spec, &copied.Spec)
		}
	}
	if !shape.IsLoadBalancer(&live.Spec) {
		svc.Annotations = takeKey(svc.Annotations, copied.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey)
	}
}

// takeKeys edits svc to have, or to lack, each label and annotation among the fields as copied does.
func (p *pass) takeKeys(side Side, svc *corev1.Service, fields sets.Set[plan.Field], copied *corev1.Service) {
	for f := range fields {
		switch whole, key, _ := rules.SplitKey(f); {
		case whole == plan.FieldAnnotations:
			svc.Annotations = takeKey(svc.Annotations, copied.Annotations, key)
		case whole == plan.FieldLabels && side == Source:
			svc.Labels = takeKey(svc.Labels, copied.Labels, key)
		case whole == plan.FieldLabels:
			if key, ok := p.Scheme.TargetKey(key); ok {
				svc.Labels = takeKey(svc.Labels, copied.Labels, key)
			}
		}
	}
}

// takeKey edits and returns entries.
func takeKey(entries, from map[string]string, key string) map[string]string {
	if value, ok := from[key]; ok {
		return keys.Put(entries, key, value)
	}
	delete(entries, key)
	return entries
}

// pinAllocations edits spec to pin the chosen allocations of from, where it pins none yet.
func pinAllocations(spec, from *corev1.ServiceSpec, isChosen func(plan.Field) bool) {
	if spec.ClusterIP == "" && isChosen(plan.FieldClusterIP) {
		shape.SetClusterIPs(spec, addressesFor(spec, from))
	}
	if spec.HealthCheckNodePort == 0 && isChosen(plan.FieldHealthCheckNodePort) {
		spec.HealthCheckNodePort = from.HealthCheckNodePort
	}
	chosen := slices.DeleteFunc(slices.Clone(from.Ports), func(port corev1.ServicePort) bool {
		return !isChosen(nodePortField(&port))
	})
	spec.Ports = portdiff.Merge(spec.Ports, chosen)
}

// wholeService also removes what plan.Everything would keep, such as a class that the source has dropped.
var wholeService = plan.Exactly(rules.WholeFields()...)

// mergeWhole returns the write that makes live all that desired is.
func mergeWhole(desired, live *corev1.Service) (plan.Merged, error) {
	apiserver.ClearInapplicable(desired)
	return plan.Merge(desired, live, plan.MergeOptions{Scope: wholeService, Record: plan.NoRecord()})
}
