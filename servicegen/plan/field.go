package plan

import "github.com/svckit/svckit/internal/rules"

// Field is a string that names a part of a Service by its path. The servicegen
// and translate packages use the same type.
type Field = rules.Field

// The fields of a Service. [FieldKey] names one key of a map.
const (
	FieldLabels      Field = "metadata.labels"
	FieldAnnotations Field = "metadata.annotations"

	FieldType         Field = "spec.type"
	FieldPorts        Field = "spec.ports"
	FieldSelector     Field = "spec.selector"
	FieldExternalName Field = "spec.externalName"

	// FieldClusterIP stands for clusterIPs too in an option.
	FieldClusterIP           Field = "spec.clusterIP"
	FieldClusterIPs          Field = "spec.clusterIPs"
	FieldIPFamilies          Field = "spec.ipFamilies"
	FieldIPFamilyPolicy      Field = "spec.ipFamilyPolicy"
	FieldHealthCheckNodePort Field = "spec.healthCheckNodePort"

	FieldExternalIPs                   Field = "spec.externalIPs"
	FieldExternalTrafficPolicy         Field = "spec.externalTrafficPolicy"
	FieldInternalTrafficPolicy         Field = "spec.internalTrafficPolicy"
	FieldTrafficDistribution           Field = "spec.trafficDistribution"
	FieldPublishNotReadyAddresses      Field = "spec.publishNotReadyAddresses"
	FieldSessionAffinity               Field = "spec.sessionAffinity"
	FieldSessionAffinityConfig         Field = "spec.sessionAffinityConfig"
	FieldLoadBalancerIP                Field = "spec.loadBalancerIP"
	FieldLoadBalancerClass             Field = "spec.loadBalancerClass"
	FieldLoadBalancerSourceRanges      Field = "spec.loadBalancerSourceRanges"
	FieldAllocateLoadBalancerNodePorts Field = "spec.allocateLoadBalancerNodePorts"
)

// Fields that appear in a [Change] but cannot be named in this package's options.
const (
	FieldOwnerReferences    Field = "metadata.ownerReferences"
	FieldLoadBalancerStatus Field = "status.loadBalancer"
)

// FieldKey names one key of [FieldLabels], [FieldAnnotations] or [FieldSelector], as in
// "metadata.labels[app]".
func FieldKey(m Field, key string) Field { return rules.KeyOf(m, key) }
