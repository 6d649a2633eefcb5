package servicegen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// copyForEachPod returns a copy of svc for each pod of the StatefulSet. It stops at
// the first that is invalid, since the others would repeat its problems.
func (g *generator) copyForEachPod(
	svc *corev1.Service,
	t *Template,
	path *field.Path,
) ([]*corev1.Service, field.ErrorList) {
	ordinals, errs := podOrdinals(g.workload)
	if pins := shape.Allocations(&svc.Spec); len(pins) > 0 && len(ordinals) > 1 && t.EachPod == nil {
		problem := fmt.Sprintf("would pin %s on the Service of every pod: pin it in EachPod", pins[0])
		errs = append(errs, field.Forbidden(path.Child("PerPod"), problem))
	}
	var services []*corev1.Service
	hostNames := sets.New[string]()
	for _, ordinal := range ordinals {
		podSuffix := podSuffixOf(ordinal)
		ofPod := svc.DeepCopy()
		ofPod.Name = g.nameOf(t, podSuffix)
		if len(ofPod.Spec.Selector) > 0 {
			podtemplate.Narrow(ofPod, appsv1.StatefulSetPodNameLabel, g.workload.Name+podSuffix)
		}
		if t.EachPod != nil {
			key := shape.Key(ofPod)
			callEachPod(t, ordinal, ofPod)
			if shape.Key(ofPod) != key {
				errs = append(errs, field.Forbidden(path.Child("EachPod"), "may not change the name or the namespace"))
			}
		}
		errs = append(errs, g.validate(ofPod, path)...)
		errs = append(errs, takeHostNames(ofPod, hostNames, path)...)
		if len(errs) > 0 {
			break
		}
		services = append(services, ofPod)
	}
	return services, errs
}

// callEachPod lets the template edit svc, and gives it maps that it can assign to.
func callEachPod(t *Template, ordinal int64, svc *corev1.Service) {
	if svc.Labels == nil {
		svc.Labels = map[string]string{}
	}
	if svc.Annotations == nil {
		svc.Annotations = map[string]string{}
	}
	t.EachPod(int32(ordinal), svc) //nolint:gosec // An ordinal comes from a StatefulSet's int32.
	svc.Labels = keys.NilIfEmpty(svc.Labels)
	svc.Annotations = keys.NilIfEmpty(svc.Annotations)
}

func podSuffixOf(ordinal int64) string { return "-" + strconv.FormatInt(ordinal, 10) }

// hostNameKeys are the annotations by which external-dns gives a Service its outside names.
var hostNameKeys = []string{"external-dns.alpha.kubernetes.io/hostname", "external-dns.kubernetes.io/hostname"}

// takeHostNames adds the outside names of one pod's Service to taken, and refuses those that are
// there already. DNS would lead such a name to just one of the pods.
func takeHostNames(svc *corev1.Service, taken sets.Set[string], path *field.Path) field.ErrorList {
	var errs field.ErrorList
	var own []string
	for _, key := range hostNameKeys {
		for _, name := range strings.FieldsFunc(svc.Annotations[key], func(r rune) bool { return r == ',' || r == ' ' }) {
			if taken.Has(name) {
				at := rules.PathOf(path, rules.KeyOf(rules.Annotations, key))
				errs = append(errs, field.Invalid(at, name, "would name several pods: give each its own in EachPod"))
			}
			own = append(own, name)
		}
	}
	taken.Insert(own...)
	return errs
}

// ordinalRange includes both of its ends.
type ordinalRange struct{ first, last int64 }

// podOrdinals counts up from the first ordinal, leaving out the reserved ones, until
// each replica has one.
func podOrdinals(w *Workload) ([]int64, field.ErrorList) {
	reserved, errs := parseReserved(w.ReservedOrdinals)
	if len(errs) > 0 {
		return nil, errs
	}
	slices.SortFunc(reserved, func(a, b ordinalRange) int { return cmp.Compare(a.first, b.first) })

	var ordinals []int64
	next := int64(w.StatefulSet.FirstOrdinal)
	for range w.StatefulSet.Replicas {
		for len(reserved) > 0 && reserved[0].first <= next {
			next = max(next, reserved[0].last+1)
			reserved = reserved[1:]
		}
		ordinals = append(ordinals, next)
		next++
	}
	return ordinals, nil
}

func parseReserved(entries []intstr.IntOrString) ([]ordinalRange, field.ErrorList) {
	var ranges []ordinalRange
	var errs field.ErrorList
	for i, entry := range entries {
		firstText, lastText, isRange := strings.Cut(entry.String(), "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.ParseInt(strings.TrimSpace(firstText), 10, 32)
		last, lastErr := strconv.ParseInt(strings.TrimSpace(lastText), 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			errs = append(errs, field.Invalid(field.NewPath("spec", "reserveOrdinals").Index(i), entry.String(),
				`must be an ordinal, or a rising range such as "3-5"`))
		}
		ranges = append(ranges, ordinalRange{first, last})
	}
	return ranges, errs
}
