package translate

import (
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/shape"
)

// This file compares who can reach two Services. Where restriction.go asks what may close a load
// balancer, this asks what plainly does, since a running one can be given up on the answer.

const rangesAnnotation = corev1.AnnotationLoadBalancerSourceRangesKey

// keepsOut reports whether asked keeps out some client that target lets in. It goes by the
// table in internal/cloud, and for any other provider by the words of its annotations.
func keepsOut(asked, target *corev1.Service) bool {
	if cloud.IsLessOpen(withHostsDefault(asked, target), target) {
		return true
	}
	if !shape.IsLoadBalancer(&target.Spec) {
		return false
	}
	for key, value := range asked.Annotations {
		if listsClients(key, value) && !listsClients(key, target.Annotations[key]) {
			return true
		}
	}
	return isPrivate(asked) && !isPrivate(target)
}

// withHostsDefault returns asked with the annotations by which target is public where its cloud's default
// is private. A source that lacks them has asked for no limit, and so the choice is the host's.
func withHostsDefault(asked, target *corev1.Service) *corev1.Service {
	asked = asked.DeepCopy()
	for key, value := range target.Annotations {
		annotated := balancerWith(nil)
		annotated.Annotations = map[string]string{key: value}
		if !metav1.HasAnnotation(asked.ObjectMeta, key) && cloud.IsLessOpen(balancerWith(nil), annotated) {
			metav1.SetMetaDataAnnotation(&asked.ObjectMeta, key, value)
		}
	}
	return asked
}

func balancerWith(ranges []string) *corev1.Service {
	spec := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerSourceRanges: ranges}
	return &corev1.Service{Spec: spec}
}

func isPrivate(svc *corev1.Service) bool {
	for key, value := range svc.Annotations {
		if saysPrivate(key, value) {
			return true
		}
	}
	return false
}

// saysPrivate finds the two forms that providers use: a switch such as "internal: true", and a
// choice such as "network: internal". Within a name, "private" more often speaks of the backends.
func saysPrivate(key, value string) bool {
	isOn := strings.EqualFold(value, "true") || cloud.Closes(key, value)
	isSwitch := nameHas(key, "internal", "disable-public") || strings.HasSuffix(key, "private")
	isChoice := slices.Contains([]string{"internal", "intranet", "private"}, strings.ToLower(value))
	return (isOn && isSwitch || isChoice) && mayRestrict(key)
}

// listsClients reports whether an annotation has the source ranges of a provider that the table lacks.
func listsClients(key, value string) bool {
	if !nameHas(key, "source-range", "allow-rules", "-acl") || !mayRestrict(key) || cloud.Closes(key, value) {
		return false
	}
	// Providers write plain lists, JSON, and rules such as "cidr:10.0.0.0/8".
	isSeparator := func(r rune) bool { return r == ',' || r == '"' || unicode.IsSpace(r) }
	isLimited := false
	for text := range strings.FieldsFuncSeq(value, isSeparator) {
		if prefix, ok := shape.ParseCIDR(strings.TrimPrefix(text, "cidr:")); ok && prefix.Bits() == 0 {
			return false
		} else if ok {
			isLimited = true
		}
	}
	return isLimited
}

// rangesKeepOut reports whether Kubernetes' source ranges on asked keep out a client that those on target let in.
func rangesKeepOut(asked, target *corev1.Service) bool {
	if !shape.IsLoadBalancer(&asked.Spec) || !shape.IsLoadBalancer(&target.Spec) {
		return false
	}
	present := balancerWith(shape.SourceRanges(target, rangesAnnotation))
	present.Spec.IPFamilies = target.Spec.IPFamilies
	return cloud.IsLessOpen(balancerWith(shape.SourceRanges(asked, rangesAnnotation)), present)
}

// uncoverRanges edits target to lose the host's ranges in the field, where they are wider than those that
// it has from wanted in the annotation. Clouds read the annotation only if the field is empty.
func uncoverRanges(target, wanted *corev1.Service) {
	hasCrossed := target.Annotations[rangesAnnotation] == wanted.Annotations[rangesAnnotation]
	if hasCrossed && len(wanted.Spec.LoadBalancerSourceRanges) == 0 && rangesKeepOut(wanted, target) {
		target.Spec.LoadBalancerSourceRanges = nil
	}
}
