package endpoints

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/ownership"
)

// proxyNameLabel gives a Service, and its slices, to a proxy other than kube-proxy.
const proxyNameLabel = "service.kubernetes.io/service-proxy-name"

// marks is the names, labels and owner reference of one manager's slices of one
// Service. docs/formats.md describes them.
type marks struct {
	manager    string
	claim      ownership.Claim
	serviceUID types.UID
	// isCurrent is [Live].ServiceIsCurrent.
	isCurrent bool
	// inherited has the labels that come from the Service, and record says so.
	inherited map[string]string
	record    record

	namePrefix string
	nextNumber map[discoveryv1.AddressType]int
}

func newMarks(svc *corev1.Service, manager string, isCurrent bool) (*marks, error) {
	// Blocking the Service's deletion would take the right to update its finalizers.
	claim, err := ownership.NewClaim(
		ownership.ForKind(svc, corev1.SchemeGroupVersion.WithKind("Service")),
		ownership.Policy{
			Reference: ownership.NonBlocking,
			Marker: ownership.Labels(map[string]string{
				discoveryv1.LabelServiceName: svc.Name,
				discoveryv1.LabelManagedBy:   manager,
			}),
		})
	if err != nil {
		return nil, err
	}
	inherited := inheritedLabels(svc)
	recorded := slices.DeleteFunc(slices.Sorted(maps.Keys(inherited)), isOnlyTheServices)
	return &marks{
		manager:    manager,
		claim:      claim,
		serviceUID: svc.UID,
		isCurrent:  isCurrent,
		inherited:  inherited,
		record:     record{labels: recorded, hints: hintingOf(svc).zones},
		namePrefix: svc.Name + "-" + names.Hash(10, svc.Name, manager),
		nextNumber: map[discoveryv1.AddressType]int{},
	}, nil
}

// inheritedLabels returns the labels that Kubernetes would give a Service's slices, without
// svckit's own, which are about the Service alone.
func inheritedLabels(svc *corev1.Service) map[string]string {
	inherited := map[string]string{}
	for key, value := range svc.Labels {
		isReserved := key == discoveryv1.LabelServiceName || key == discoveryv1.LabelManagedBy ||
			key == corev1.IsHeadlessService
		if !isReserved && !policy.IsBookkeeping(key) {
			inherited[key] = value
		}
	}
	if shape.IsHeadless(&svc.Spec) {
		inherited[corev1.IsHeadlessService] = ""
	}
	return inherited
}

// isOnlyTheServices reports a label that a slice may have only if its Service gives it, whoever
// set it. So it needs no record. The first two hide a slice from kube-proxy.
func isOnlyTheServices(key string) bool {
	return key == corev1.IsHeadlessService || key == proxyNameLabel || key == sourcemark.MirrorLabel
}

// isOurs reports whether a slice of the Service is this manager's to write.
func (m *marks) isOurs(slice *discoveryv1.EndpointSlice) bool {
	// The Service controls other managers' slices too, so the label is asked first.
	if slice.Labels[discoveryv1.LabelManagedBy] != m.manager {
		return false
	}
	_, conflict := m.claim.Judge(slice)
	return conflict == nil
}

// stamp edits meta to carry the marks, and reports whether it lacked any.
func (m *marks) stamp(meta *metav1.ObjectMeta) (bool, error) {
	labelsBefore, recordBefore := maps.Clone(meta.Labels), meta.Annotations[recordKey]
	for _, key := range readRecord(meta).labels {
		delete(meta.Labels, key)
	}
	maps.DeleteFunc(meta.Labels, func(key, _ string) bool { return isOnlyTheServices(key) })
	claimed, err := m.stampClaim(meta)
	if err != nil {
		return false, err
	}
	maps.Copy(meta.Labels, m.inherited)
	m.record.writeInto(meta)
	return claimed || !maps.Equal(labelsBefore, meta.Labels) || recordBefore != meta.Annotations[recordKey], nil
}

// stampClaim edits meta to have the labels and the reference that make a slice ours.
func (m *marks) stampClaim(meta *metav1.ObjectMeta) (bool, error) {
	controller := metav1.GetControllerOfNoCopy(meta)
	if controller != nil && controller.UID != m.serviceUID && !m.isCurrent {
		return false, nil // It has the labels, or it would not be ours.
	}
	return m.claim.StampInto(meta)
}

// nextName returns the free name with the lowest number. Names are not random, so a
// pass that has not seen an earlier pass's create fails instead of making a twin.
func (m *marks) nextName(addressType discoveryv1.AddressType, taken sets.Set[string]) string {
	family := strings.TrimPrefix(string(addressType), "IPv")
	for {
		name := fmt.Sprintf("%s-%s-%d", m.namePrefix, family, m.nextNumber[addressType])
		m.nextNumber[addressType]++
		if !taken.Has(name) {
			return name
		}
	}
}
