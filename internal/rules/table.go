package rules

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/shape"
)

// spec is short for the type that the table is about.
type spec = corev1.ServiceSpec

// table has one row for each field of ServiceSpec, and is never written after
// initialisation. A row comes after the rows that decide whether it applies.
//
// A field that the pinned k8s.io/api lacks is declared by its name in JSON:
//
//	named("exampleMode").when(shape.IsLoadBalancer).byDefault(`"Plain"`).since(40),
var table = complete([]SpecField{
	scalar(ServiceType, Owned, func(s *spec) *corev1.ServiceType { return &s.Type }).
		byDefault(`"ClusterIP"`),
	ports().
		requiredWhen(shape.NeedsPorts),
	selector(),
	scalar(ExternalName, Owned, func(s *spec) *string { return &s.ExternalName }).
		requiredWhen(shape.IsExternalName),

	address(ClusterIP, Allocated, func(s *spec) *string { return &s.ClusterIP }).
		unless(shape.IsExternalName),
	addresses(ClusterIPList, Allocated, func(s *spec) *[]string { return &s.ClusterIPs }).
		unless(shape.IsExternalName),
	list(IPFamilies, Allocated, func(s *spec) *[]corev1.IPFamily { return &s.IPFamilies }).
		unless(shape.IsExternalName),
	pointer(IPFamilyPolicy, func(s *spec) **corev1.IPFamilyPolicy { return &s.IPFamilyPolicy }).
		unless(shape.IsExternalName).
		byDefaultOnCreate(func(s *spec) bool { return *s.IPFamilyPolicy == shape.DefaultFamilyPolicy(s) }),

	addresses(ExternalIPs, Optional, func(s *spec) *[]string { return &s.ExternalIPs }),
	scalar("spec.externalTrafficPolicy", Optional,
		func(s *spec) *corev1.ServiceExternalTrafficPolicy { return &s.ExternalTrafficPolicy }).
		when(shape.IsExternallyAccessible).
		byDefault(`"Cluster"`),
	scalar(HealthCheckNodePort, Allocated, func(s *spec) *int32 { return &s.HealthCheckNodePort }).
		when(shape.HasHealthCheck),
	pointer("spec.internalTrafficPolicy",
		func(s *spec) **corev1.ServiceInternalTrafficPolicy { return &s.InternalTrafficPolicy }).
		unless(shape.IsExternalName).
		byDefault(`"Cluster"`),
	pointer(TrafficDistribution, func(s *spec) **string { return &s.TrafficDistribution }).
		since(31),
	scalar("spec.publishNotReadyAddresses", Optional, func(s *spec) *bool { return &s.PublishNotReadyAddresses }),
	scalar("spec.sessionAffinity", Optional, func(s *spec) *corev1.ServiceAffinity { return &s.SessionAffinity }).
		byDefault(`"None"`),
	affinityConfig().
		when(shape.HasAffinity).
		byDefault(`{"clientIP": {"timeoutSeconds": 10800}}`),

	address(LoadBalancerIP, Optional, func(s *spec) *string { return &s.LoadBalancerIP }),
	pointer(LoadBalancerClass, func(s *spec) **string { return &s.LoadBalancerClass }).
		when(shape.IsLoadBalancer).
		clusterMayFillIn(),
	list(SourceRangeList, Optional, func(s *spec) *[]string { return &s.LoadBalancerSourceRanges }).
		when(shape.IsLoadBalancer),
	pointer("spec.allocateLoadBalancerNodePorts", func(s *spec) **bool { return &s.AllocateLoadBalancerNodePorts }).
		when(shape.IsLoadBalancer).
		byDefault(`true`),
})

// SpecFields yields every field of ServiceSpec. A field comes after those that
// decide whether it applies.
func SpecFields(yield func(*SpecField) bool) {
	for i := range table {
		if !yield(&table[i]) {
			return
		}
	}
}

// Lookup returns the row of a spec field, or nil for any other Field.
func Lookup(f Field) *SpecField {
	name, inSpec := strings.CutPrefix(string(f), specPrefix)
	if !inSpec {
		return nil
	}
	return LookupName(name)
}

// LookupName is [Lookup] by the field's name in JSON.
func LookupName(name string) *SpecField {
	for f := range SpecFields {
		if f.Name() == name {
			return f
		}
	}
	return nil
}

// WholeFields returns the labels, the annotations and every spec field.
func WholeFields() []Field {
	fields := []Field{Labels, Annotations}
	for f := range SpecFields {
		fields = append(fields, f.Field)
	}
	return fields
}
