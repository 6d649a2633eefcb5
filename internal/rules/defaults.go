package rules

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Key returns the namespace and name of a Service.
func Key(svc *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
}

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
	s.Type = Type(s)
	for i := range s.Ports {
		port := &s.Ports[i]
		port.Protocol, port.TargetPort = Protocol(port.Protocol), TargetPort(port)
	}
	if s.ClusterIP != "" && len(s.ClusterIPs) == 0 {
		s.ClusterIPs = []string{s.ClusterIP}
	}
	if s.SessionAffinity == "" {
		s.SessionAffinity = corev1.ServiceAffinityNone
	}
	switch {
	case s.SessionAffinity == corev1.ServiceAffinityNone:
		s.SessionAffinityConfig = nil
	case HasAffinity(s) && affinityTimeout(s) == nil:
		setAffinityTimeout(s, Ptr(corev1.DefaultClientIPServiceAffinitySeconds))
	}
	if IsExternallyAccessible(s) && s.ExternalTrafficPolicy == "" {
		s.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	}
	if !IsExternalName(s) && s.InternalTrafficPolicy == nil {
		s.InternalTrafficPolicy = Ptr(corev1.ServiceInternalTrafficPolicyCluster)
	}
	if IsLoadBalancer(s) && s.AllocateLoadBalancerNodePorts == nil {
		s.AllocateLoadBalancerNodePorts = Ptr(true)
	}
	svc.OwnerReferences = withoutRepeats(svc.OwnerReferences)
}

// DropUnkept edits s to lose the values that the server accepts but never returns.
func (v Server) DropUnkept(s *Spec) {
	if IsExternalName(s) {
		s.InternalTrafficPolicy = nil
	}
	if !v.KeepsTrafficDistribution() {
		s.TrafficDistribution = nil
	}
}

// ClearInapplicable edits svc to lose everything that its type forbids or ignores.
func ClearInapplicable(svc *corev1.Service) {
	s := &svc.Spec
	for f := range SpecFields {
		if !f.Applies(s) {
			f.Clear(s)
		}
	}
	if !HasNodePorts(s) {
		ClearNodePorts(s)
	}
	if !IsLoadBalancer(s) {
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

// Ptr returns a pointer to a copy of v.
func Ptr[T any](v T) *T { return &v }

func affinityTimeout(s *Spec) *int32 {
	if s.SessionAffinityConfig == nil || s.SessionAffinityConfig.ClientIP == nil {
		return nil
	}
	return s.SessionAffinityConfig.ClientIP.TimeoutSeconds
}

func setAffinityTimeout(s *Spec, seconds *int32) {
	s.SessionAffinityConfig = nil
	if seconds != nil {
		s.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: Ptr(*seconds)}}
	}
}

func withoutRepeats(refs []metav1.OwnerReference) []metav1.OwnerReference {
	kept := refs[:0]
	for _, ref := range refs {
		if !slices.ContainsFunc(kept, func(k metav1.OwnerReference) bool { return k.UID == ref.UID && reflect.DeepEqual(k, ref) }) {
			kept = append(kept, ref)
		}
	}
	return kept
}

// DropLeftovers edits s as the server edits an update of old: it clears what stopped
// applying, but only where s repeats old's value. Source ranges are never cleared.
func DropLeftovers(s, old *Spec) {
	for f := range SpecFields {
		if f.Applies(old) && !f.Applies(s) && f.Equal(s, old) && f.Field != SourceRangeList {
			f.Clear(s)
		}
	}
	dropLeftoverNodePorts(s, old)
}
