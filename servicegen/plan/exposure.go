package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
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

// warnOfOpenSuccessors edits each create that is more open than a load balancer that is pruned with it.
func (m *merger) warnOfOpenSuccessors(steps []Step) {
	for _, prune := range steps {
		if !prune.Cleanup || len(m.closedByOthers(prune.Live)) == 0 {
			continue
		}
		for i := range steps {
			if create := &steps[i]; create.Action == Create && len(create.Warnings) < rules.MaxErrors {
				create.Warnings = append(create.Warnings, m.openingWarnings(prune.Live, create.Service)...)
			}
		}
	}
}

// openingWarnings names what others have set to close the load balancer old, if next lets more in.
func (m *merger) openingWarnings(old, next *corev1.Service) []string {
	closing := m.closedByOthers(old)
	if len(closing) == 0 || next == nil || !shape.IsLoadBalancer(&next.Spec) || !cloud.IsLessOpen(old, next) {
		return nil
	}
	return []string{fmt.Sprintf("the new load balancer is more open than %s, on which someone else has set %s",
		printable(shape.Key(old)), text.Printable(text.Shorten(strings.Join(closing, ", "), maxNamedRanges)))}
}

// closedByOthers returns the fields that keep clients away from a load balancer, and that we did not set.
func (m *merger) closedByOthers(live *corev1.Service) []string {
	if !shape.IsLoadBalancer(&live.Spec) {
		return nil
	}
	var closing []string
	if len(live.Spec.LoadBalancerSourceRanges) > 0 && !m.hasSet(live, FieldLoadBalancerSourceRanges) {
		closing = append(closing, string(FieldLoadBalancerSourceRanges))
	}
	ours := m.readRecord(live).annotations
	for _, key := range slices.Sorted(maps.Keys(live.Annotations)) {
		if cloud.Closes(key, live.Annotations[key]) && !ours.has(key) {
			closing = append(closing, string(FieldKey(FieldAnnotations, key)))
		}
	}
	return closing
}
