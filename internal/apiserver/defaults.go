package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// Defaulted returns a copy of svc with the server's defaults.
func Defaulted(svc *corev1.Service) *corev1.Service {
	svc = svc.DeepCopy()
	Default(svc)
	return svc
}

// Default edits svc as the server does on every create and update, before it
// validates. Addresses and families depend on the cluster and are left alone.
func Default(svc *corev1.Service) {
	s := &svc.Spec
	for f := range rules.SpecFields {
		f.Default(s)
	}

	// These follow from other values, so the table cannot state them.
	for i := range s.Ports {
		port := &s.Ports[i]
		port.Protocol = shape.Protocol(port.Protocol)
		port.TargetPort = shape.TargetPort(port)
	}
	if s.ClusterIP != "" && len(s.ClusterIPs) == 0 {
		s.ClusterIPs = []string{s.ClusterIP}
	}
	if s.SessionAffinity == corev1.ServiceAffinityNone {
		s.SessionAffinityConfig = nil
	}
	svc.OwnerReferences = withoutRepeats(svc.OwnerReferences)
}

// HasDefaults reports whether svc has every default that this version stores. A Service
// that lacks one has never been through a server: it comes from a fake client or a test.
func (v Version) HasDefaults(svc *corev1.Service) bool {
	defaulted := Defaulted(svc)
	for f := range rules.SpecFields {
		if v.Keeps(f) && f.IsSet(&defaulted.Spec) && !f.Equal(&defaulted.Spec, &svc.Spec) {
			return false
		}
	}
	return true
}

// Keeps reports whether the server stores the field. One that is too old drops it silently.
func (v Version) Keeps(f *rules.SpecField) bool { return v.mayBeFrom(Version(f.Since)) }

// DropUnkept edits s to lose the values that the server accepts but never returns.
func (v Version) DropUnkept(s *corev1.ServiceSpec) {
	for f := range rules.SpecFields {
		if !v.Keeps(f) {
			f.Clear(s)
		}
	}
	if shape.IsExternalName(s) {
		s.InternalTrafficPolicy = nil
	}
}

// ClearInapplicable edits svc to lose everything that its type forbids or ignores.
func ClearInapplicable(svc *corev1.Service) {
	s := &svc.Spec
	for f := range rules.SpecFields {
		if !f.Applies(s) {
			f.Clear(s)
		}
	}
	if !shape.HasNodePorts(s) {
		shape.ClearNodePorts(s)
	}
	if !shape.IsLoadBalancer(s) {
		delete(svc.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey)
	}
}

// ClearIdentity edits svc to lose its status and the metadata that a server sets.
func ClearIdentity(svc *corev1.Service) {
	svc.ObjectMeta = metav1.ObjectMeta{
		Name: svc.Name, GenerateName: svc.GenerateName, Namespace: svc.Namespace,
		Labels: svc.Labels, Annotations: svc.Annotations,
		OwnerReferences: svc.OwnerReferences, Finalizers: svc.Finalizers,
	}
	svc.Status = corev1.ServiceStatus{}
}

// withoutRepeats edits and returns refs. The server drops only exact repeats.
func withoutRepeats(refs []metav1.OwnerReference) []metav1.OwnerReference {
	kept := refs[:0]
	for _, ref := range refs {
		repeats := func(earlier metav1.OwnerReference) bool { return shape.SameReference(earlier, ref) }
		if !slices.ContainsFunc(kept, repeats) {
			kept = append(kept, ref)
		}
	}
	return kept
}
