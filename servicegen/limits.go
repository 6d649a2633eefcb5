package servicegen

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
)

// validateSize counts, so that nothing is built for a set that is too large.
func (g *generator) validateSize(templates []Template) field.ErrorList {
	var services, ports, entries int64
	for i := range templates {
		t := &templates[i]
		copies := int64(1)
		if t.PerPod && g.workload.StatefulSet != nil {
			copies = max(int64(g.workload.StatefulSet.Replicas), 0)
		}
		portsOfOne := int64(len(t.Spec.Ports))
		for _, source := range portSources(t) {
			portsOfOne += source.size(g.workload)
		}
		entriesOfOne := g.countEntries(t)
		if o := t.Override; o != nil && t.PerPod {
			// It has limits of its own, but here it is copied for each pod. A patch's entry takes 4 bytes.
			portsOfOne += int64(len(o.Spec.Ports))
			entriesOfOne += countEntries(o.Labels, o.Annotations, &o.Spec) + int64(len(o.Patch)/4)
		}
		services += copies
		ports += copies * portsOfOne
		entries += copies * entriesOfOne

		var problem string
		switch {
		case portsOfOne > policy.MaxPorts:
			problem = fmt.Sprintf("has %d ports, and a Service may have %d", portsOfOne, policy.MaxPorts)
		case services > policy.MaxServices:
			problem = fmt.Sprintf("brings the set to %d Services, and it may have %d", services, policy.MaxServices)
		case ports > policy.MaxPortsInSet:
			problem = fmt.Sprintf("brings the set to %d ports, and it may have %d", ports, policy.MaxPortsInSet)
		case entries > policy.MaxEntriesInSet:
			problem = fmt.Sprintf("brings the set to %d labels, annotations, selector keys and addresses, and it may have %d",
				entries, policy.MaxEntriesInSet)
		default:
			continue
		}
		return field.ErrorList{field.Forbidden(pathOf(templates, i), problem)}
	}
	return nil
}

// countEntries returns at least the number of keys and addresses in a template's Service.
func (g *generator) countEntries(t *Template) int64 {
	count := len(g.labels) + len(g.annotations) + len(t.ExtraSelector) + len(t.Addresses)
	if selector := g.workload.Selector; selector != nil {
		count += len(selector.MatchLabels) + len(selector.MatchExpressions)
	}
	return int64(count) + countEntries(t.Labels, t.Annotations, &t.Spec)
}

func countEntries(labels, annotations map[string]string, spec *corev1.ServiceSpec) int64 {
	count := len(labels) + len(annotations) + len(spec.Selector)
	count += len(spec.ClusterIPs) + len(spec.IPFamilies)
	count += len(spec.ExternalIPs) + len(spec.LoadBalancerSourceRanges)
	return int64(count)
}
