package plan

import "github.com/svckit/svckit/internal/rules"

// Field is a string that names a part of a Service by its path. The servicegen
// and translate packages use the same type.
type Field = rules.Field

// The fields of a Service. [Key] names one key of a map.
const (
	Labels      Field = "metadata.labels"
	Annotations Field = "metadata.annotations"

	Type         Field = "spec.type"
	Ports        Field = "spec.ports"
	Selector     Field = "spec.selector"
	ExternalName Field = "spec.externalName"

	// ClusterIP stands for clusterIPs too in an option.
	ClusterIP           Field = "spec.clusterIP"
	ClusterIPs          Field = "spec.clusterIPs"
	IPFamilies          Field = "spec.ipFamilies"
	IPFamilyPolicy      Field = "spec.ipFamilyPolicy"
	HealthCheckNodePort Field = "spec.healthCheckNodePort"

	ExternalIPs                   Field = "spec.externalIPs"
	ExternalTrafficPolicy         Field = "spec.externalTrafficPolicy"
	InternalTrafficPolicy         Field = "spec.internalTrafficPolicy"
	TrafficDistribution           Field = "spec.trafficDistribution"
	PublishNotReadyAddresses      Field = "spec.publishNotReadyAddresses"
	SessionAffinity               Field = "spec.sessionAffinity"
	SessionAffinityConfig         Field = "spec.sessionAffinityConfig"
	LoadBalancerIP                Field = "spec.loadBalancerIP"
	LoadBalancerClass             Field = "spec.loadBalancerClass"
	LoadBalancerSourceRanges      Field = "spec.loadBalancerSourceRanges"
	AllocateLoadBalancerNodePorts Field = "spec.allocateLoadBalancerNodePorts"
)

// Fields that appear in a [Change] but cannot be named in this package's options.
const (
	OwnerReferences    Field = "metadata.ownerReferences"
	LoadBalancerStatus Field = "status.loadBalancer"
)

// Key names one key of [Labels], [Annotations] or [Selector], as in
// "metadata.labels[app]".
func Key(m Field, key string) Field { return rules.KeyOf(m, key) }
