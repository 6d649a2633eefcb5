package servicegen

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// selectsPods reports whether the targets of the template's Service are looked up in pods.
func selectsPods(t *Template) bool { return !t.NoSelector && !shape.IsExternalName(&t.Spec) }

// namedTarget is what a targetPort that is a name asks of a pod.
type namedTarget struct {
	name     string
	protocol corev1.Protocol
}

// declaredPort is the container port that a namedTarget leads to.
type declaredPort struct {
	number    int32
	isSidecar bool
}

// declaredPorts resolves names as Kubernetes does: the first container that has the
// name and protocol wins, and sidecars come last.
func declaredPorts(containers []Container) map[namedTarget]declaredPort {
	ports := map[namedTarget]declaredPort{}
	for _, c := range containers {
		for _, port := range c.Ports {
			target := namedTarget{port.Name, shape.Protocol(port.Protocol)}
			if earlier, found := ports[target]; !found || earlier.isSidecar && !c.Sidecar {
				ports[target] = declaredPort{number: port.ContainerPort, isSidecar: c.Sidecar}
			}
		}
	}
	return ports
}

func (g *generator) resolves(port declaredPort) bool {
	return !port.isSidecar || g.server.ResolvesSidecarPortNames()
}

// validateTargets finds the named targetPorts that would get no endpoints.
func (g *generator) validateTargets(listed []corev1.ServicePort, root *field.Path) field.ErrorList {
	if len(listed) == 0 || len(g.workload.Containers) == 0 {
		return nil
	}
	declared := declaredPorts(g.workload.Containers)
	var errs field.ErrorList
	for i := range listed {
		target := shape.TargetPort(&listed[i])
		if target.Type != intstr.String {
			continue
		}
		var problem string
		switch port, found := declared[namedTarget{target.StrVal, shape.Protocol(listed[i].Protocol)}]; {
		case !found:
			problem = "no container has a port of that name and protocol"
		case !g.resolves(port):
			const format = "is a sidecar's port, which this version of Kubernetes does not find by name: target %d instead"
			problem = fmt.Sprintf(format, port.number)
		default:
			continue
		}
		path := rules.PathOf(root, rules.Ports).Index(i).Child("targetPort")
		errs = append(errs, field.Invalid(path, target.StrVal, problem))
	}
	return errs
}
