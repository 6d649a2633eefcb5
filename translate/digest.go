package translate

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// The digests are stored in clusters, so the way to compute them must never change.
// docs/formats.md defines each of them.

// digests holds one field's digest on each side. Zero is absent or the default.
type digests struct{ source, target uint64 }

func (d digests) on(side Side) uint64 { return pick(side, d.source, d.target) }

// with returns d with another digest on one side.
func (d digests) with(side Side, sum uint64) digests {
	return pick(side, digests{source: sum, target: d.target}, digests{source: d.source, target: sum})
}

// digest reports each field that svc, on the given side, has away from its default.
// copied is the copy of svc for the other side.
func (o *Options) digest(side Side, svc, copied *corev1.Service, add func(plan.Field, uint64)) {
	sourceKey := func(key string) (string, bool) {
		if side == Source { // Its copy has the target's keys.
			return o.Scheme.SourceKey(key)
		}
		return key, true
	}
	for key, value := range copied.Labels {
		if key, ok := sourceKey(key); ok {
			add(plan.FieldKey(plan.FieldLabels, key), names.Sum(value))
		}
	}
	for key, value := range copied.Annotations {
		add(plan.FieldKey(plan.FieldAnnotations, key), names.Sum(value))
	}

	spec := &copied.Spec
	for f := range rules.SpecFields {
		switch {
		case f.Field == plan.FieldType:
			add(f.Field, names.Sum(string(shape.Type(spec)), strconv.FormatBool(shape.IsHeadless(spec))))
		case !f.IsSet(spec) || f.Field == plan.FieldClusterIPs || isAllocated(f.Field):
		case f.Field == plan.FieldPorts:
			add(f.Field, sumPorts(spec.Ports))
		case f.Field == plan.FieldSelector:
			var sum uint64
			for key, value := range spec.Selector {
				key, _ := sourceKey(key)
				sum += names.Sum(key, value)
			}
			add(f.Field, sum)
		case f.Field == plan.FieldIPFamilyPolicy || !f.IsDefault(spec):
			add(f.Field, names.Sum(f.DigestText(spec)))
		}
	}
	o.digestAllocations(&svc.Spec, add)
}

// digestAllocations reads the Service itself, as a copy lacks some that can cross later.
func (o *Options) digestAllocations(spec *corev1.ServiceSpec, add func(plan.Field, uint64)) {
	if ips := shape.ClusterIPs(spec); len(ips) > 0 && o.direction(plan.FieldClusterIP) != NeitherWay {
		add(plan.FieldClusterIP, names.Sum(ips...))
	}
	if spec.HealthCheckNodePort != 0 && o.direction(plan.FieldHealthCheckNodePort) != NeitherWay {
		add(plan.FieldHealthCheckNodePort, names.Sum(strconv.Itoa(int(spec.HealthCheckNodePort))))
	}
	if o.direction(plan.FieldNodePorts) == NeitherWay {
		return
	}
	for i := range spec.Ports {
		if port := &spec.Ports[i]; port.NodePort != 0 {
			add(nodePortField(port), names.Sum(strconv.Itoa(int(port.NodePort))))
		}
	}
}

func nodePortField(port *corev1.ServicePort) plan.Field {
	return plan.FieldKey(plan.FieldNodePorts, shape.IDOf(port).String())
}

// sumPorts adds the ports up, so that their order plays no part.
func sumPorts(ports []corev1.ServicePort) uint64 {
	var sum uint64
	for i := range ports {
		port := &ports[i]
		targetPort := shape.TargetPort(port)
		parts := []string{
			port.Name,
			strconv.Itoa(int(port.Port)),
			string(shape.Protocol(port.Protocol)),
			targetPort.String(),
			ptr.Deref(port.AppProtocol, ""),
		}
		sum += names.Sum(append(parts, rules.NewerPortValues(port)...)...)
	}
	return sum
}

func sumUID(uid types.UID) uint64 { return names.Sum(string(uid)) }

// sumRevision identifies one stored version of a Service. It is zero for one that was never stored.
func sumRevision(svc *corev1.Service) uint64 {
	if svc.ResourceVersion == "" {
		return 0
	}
	return names.Sum(string(svc.UID), svc.ResourceVersion)
}
