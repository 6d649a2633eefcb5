package conformance

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

var sequenceNames = []string{"a", "b", "c"}

// desiredSet is the desired Services of a random sequence, by name. It is always valid.
type desiredSet map[string]*corev1.Service

func (d desiredSet) list() []*corev1.Service {
	var services []*corev1.Service
	for _, name := range sequenceNames {
		if svc := d[name]; svc != nil {
			services = append(services, svc)
		}
	}
	return services
}

// edit adds, drops or changes a Service, or has two of them trade names.
func (d desiredSet) edit(roll fixture.Dice) {
	name, other := fixture.Pick(roll, sequenceNames...), fixture.Pick(roll, sequenceNames...)
	edited := maps.Clone(d)
	switch choice := roll(11); {
	case d[name] == nil:
		edited[name] = fixture.RandomService(roll, name)
	case choice == 0:
		edited[name] = nil
	case choice <= 2 && d[other] != nil: // Every pin of the two changes hands.
		edited[name] = renamed(d[other], name)
		edited[other] = renamed(d[name], other)
	default:
		edited[name] = fixture.RandomEdit(roll, d[name])
	}
	d.takeUnlessClashing(edited)
}

// tryEdit changes one of the Services, unless the result is invalid.
func (d desiredSet) tryEdit(roll fixture.Dice, change func(*corev1.ServiceSpec)) {
	if len(d.list()) == 0 {
		return
	}
	svc := fixture.Pick(roll, d.list()...).DeepCopy()
	change(&svc.Spec)
	apiserver.ClearInapplicable(svc)
	if len(apiserver.DefaultVersion.ValidateCreate(svc, nil)) == 0 {
		edited := maps.Clone(d)
		edited[svc.Name] = svc
		d.takeUnlessClashing(edited)
	}
}

// askForRecreate changes a field that no update can.
func (d desiredSet) askForRecreate(roll fixture.Dice) {
	d.tryEdit(roll, func(spec *corev1.ServiceSpec) {
		switch {
		case shape.IsLoadBalancer(spec):
			spec.LoadBalancerClass = new(fixture.Pick(roll, "example.com/a", "example.com/b"))
		case shape.IsHeadless(spec):
			spec.ClusterIP = ""
		default:
			spec.Type = corev1.ServiceTypeClusterIP
			spec.ClusterIP = corev1.ClusterIPNone
			spec.ClusterIPs = nil
		}
	})
}

func (d desiredSet) takeUnlessClashing(edited desiredSet) {
	if _, err := plan.NewPlanner(edited.list(), plan.Options{}); err == nil {
		maps.Copy(d, edited)
	}
}

func renamed(svc *corev1.Service, name string) *corev1.Service {
	svc = svc.DeepCopy()
	svc.Name = name
	return svc
}
