package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// This file has what a write must know of the load balancer behind a Service. The facts about
// each cloud are in internal/cloud.

// maxNamedRanges is in bytes, and leaves room for other warnings in one Event.
const maxNamedRanges = 400

// keepForCleanup edits body, if it is no longer a LoadBalancer, to have live's value of each
// annotation by which the cloud finds what to delete. It returns the keys that body would have lost.
func keepForCleanup(body, live *corev1.Service) []string {
	if live == nil || !cloud.HasFinalizer(live) {
		return nil
	}
	var kept []string
	for _, key := range keys.ChangedKeys(live.Annotations, body.Annotations) {
		value, isLive := live.Annotations[key]
		switch {
		case !cloud.AwaitsCleanup(live, body, key, body.Annotations[key]):
		case isLive:
			body.Annotations = keys.Put(body.Annotations, key, value)
			kept = append(kept, key)
		default:
			delete(body.Annotations, key) // It would send the cloud looking for another kind.
		}
	}
	return kept
}

// cloudEdits returns the changes of annotations that the load balancer will not simply follow.
func (m *merger) cloudEdits(live, body *corev1.Service) []cloud.Edit {
	edits := cloud.Edits(live, body)
	for i, edit := range edits {
		// To put back what someone removed is no reason to give up the load balancer.
		if m.wasTakenOff(live, edit.Key) && !edit.IsUndone {
			edits[i].NeedsRecreate = false
		}
	}
	return edits
}

// wasTakenOff reports whether we set an annotation that live no longer has.
func (m *merger) wasTakenOff(live *corev1.Service, key string) bool {
	return !metav1.HasAnnotation(live.ObjectMeta, key) && m.readRecord(live).annotations.has(key)
}

// frozenByCloud returns the annotations whose change only a new load balancer can follow.
func (m *merger) frozenByCloud(live, body *corev1.Service) []Field {
	var frozen []Field
	for _, edit := range m.cloudEdits(live, body) {
		if edit.NeedsRecreate {
			frozen = append(frozen, FieldKey(FieldAnnotations, edit.Key))
		}
	}
	return frozen
}

// checkUndoneByCloud blocks a recreate for an annotation that we have written already, and that the
// cloud took off. Desired has not changed, and the cloud may do the same to each new Service.
func (m *merger) checkUndoneByCloud(live *corev1.Service, merged Merged) error {
	for _, edit := range cloud.Edits(live, merged.Service) {
		if edit.NeedsRecreate && edit.IsUndone && m.wasTakenOff(live, edit.Key) {
			return needsRecreate(live, merged.Frozen, "which is not tried, as the cloud has taken "+edit.Key+
				" off before; stop asking for it, or delete the Service")
		}
	}
	return nil
}

// balancerWarnings names what an update from live to body does to the load balancer, or fails to do.
func (m *merger) balancerWarnings(live, body *corev1.Service) []string {
	var warnings []string
	for _, edit := range m.cloudEdits(live, body) {
		warnings = append(warnings, fmt.Sprintf("%s: %s", FieldKey(FieldAnnotations, edit.Key), edit.Consequence))
	}
	if cloud.AsksForAnotherAddress(live, body) {
		warnings = append(warnings, "spec.loadBalancerIP: the load balancer gives up the address that it has")
	}
	return warnings
}

// clearedRangeWarnings names the source ranges that a change of type clears, unless we set them.
// Nothing will bring them back if the Service becomes a LoadBalancer again.
func (m *merger) clearedRangeWarnings(live, body *corev1.Service) []string {
	if !shape.IsLoadBalancer(&live.Spec) || shape.IsLoadBalancer(&body.Spec) {
		return nil
	}
	var warnings []string
	warn := func(f Field, ranges string) {
		warnings = append(warnings, fmt.Sprintf("%s: the change of type clears %s, which someone else may have set; "+
			"without them, a later LoadBalancer is open to all", f, text.Printable(text.Shorten(ranges, maxNamedRanges))))
	}
	ours := m.readRecord(live)
	if ranges := live.Spec.LoadBalancerSourceRanges; len(ranges) > 0 && !m.hasSet(live, FieldLoadBalancerSourceRanges) {
		warn(FieldLoadBalancerSourceRanges, strings.Join(ranges, ","))
	}
	const key = corev1.AnnotationLoadBalancerSourceRangesKey
	if ranges := strings.TrimSpace(live.Annotations[key]); ranges != "" && !ours.annotations.has(key) {
		warn(FieldKey(FieldAnnotations, key), ranges)
	}
	return warnings
}

// withKept returns a copy of desired that also has those of the kept annotations that we set, so
// that the record goes on listing them, and a later pass removes them.
func (m *merger) withKept(desired, live *corev1.Service, kept []string) *corev1.Service {
	ours := m.readRecord(live).annotations
	kept = slices.DeleteFunc(kept, func(key string) bool { return !ours.has(key) })
	if len(kept) == 0 {
		return desired
	}
	desired = desired.DeepCopy()
	for _, key := range kept {
		desired.Annotations = keys.Put(desired.Annotations, key, live.Annotations[key])
	}
	return desired
}
