package plan

import (
	"github.com/svckit/svckit"
	"github.com/svckit/svckit/internal/rules"
)

// Field names a part of a Service by its path. Its values are the constants from [FieldLabels] on.
type Field = svckit.Field

// The fields of a Service. [FieldKey] names one key of a map.
const (
	FieldLabels      Field = "metadata.labels"
	FieldAnnotations Field = "metadata.annotations"

	FieldType         Field = "spec.type"
	FieldPorts        Field = "spec.ports"
	FieldSelector     Field = "spec.selector"
	FieldExternalName Field = "spec.externalName"

	// FieldClusterIP and FieldClusterIPs stand for each other in an option.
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

// Fields that a [Scope] can name, and no other option.
const (
	// FieldOwnerReferences is the owner references besides that of the claim. Those
	// that desired lists are added under any scope. While the field is in scope, one
	// that desired stops listing is removed, and under [Exactly] so are all others.
	FieldOwnerReferences Field = "metadata.ownerReferences"
	// FieldPortOrder is the order of the ports. It is enforced only if [Exactly] names
	// it, or [Only] does beside [FieldPorts].
	FieldPortOrder Field = "spec.ports.order"
	// FieldAppProtocol is the appProtocol of every port. If [Except] names it, a port
	// that exists keeps the one that it has, and only a new port gets desired's.
	FieldAppProtocol Field = "spec.ports.appProtocol"
)

// Parts of every port, which the options of an end user's override can lock apart from
// [FieldPorts]. This package's options cannot name them.
const (
	// FieldTargetPorts is where the ports lead.
	FieldTargetPorts Field = "spec.ports.targetPort"
	// FieldNodePorts is the pinned node ports. A lock on it includes [FieldHealthCheckNodePort].
	// The directions of a sync can name it too.
	FieldNodePorts Field = "spec.ports.nodePort"
)

// FieldLoadBalancerStatus appears in the [Change] of a status step. This package's
// options cannot name it.
const FieldLoadBalancerStatus Field = "status.loadBalancer"

// FieldKey names one key of [FieldLabels], [FieldAnnotations] or [FieldSelector], as in
// "metadata.labels[app]". In an option, a key that ends in "*" stands for every key with
// that prefix, and one that no valid key can match is an error.
func FieldKey(m Field, key string) Field { return rules.KeyOf(m, key) }
