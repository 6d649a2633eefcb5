package plan

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/shape"
)

// An update cannot simply leave a nodePort out: the server copies it back by the port's name. It
// does not if another port asks for that number. So a first update parks the number on a spare
// port, which gives the real port a new one, and a second drops the spare port. A lone unnamed
// port can have no neighbour, so the runner pins it to a free number instead.

// parkedTarget is a name that no pod is expected to have, so a spare port leads nowhere.
const parkedTarget = "svckit-parked"

var parkedPattern = regexp.MustCompile(`^parked-\d+$`)

// isParked reports whether the port is a spare one, which a crash between the two updates has left.
func isParked(port corev1.ServicePort) bool {
	return port.TargetPort.StrVal == parkedTarget && parkedPattern.MatchString(port.Name)
}

// leaveNodePorts edits an update to say how its Service gets off the nodePorts that it leaves out.
func leaveNodePorts(step *Step) {
	ports := step.Service.Spec.Ports
	if len(ports) == 1 && ports[0].Name == "" {
		step.NeedsFreeNodePort = true
		return
	}
	step.Parking = parking(step.Live, step.Service)
}

// parking returns body with a spare port for each nodePort that the server would copy back from live,
// or nil if there is none.
func parking(live, body *corev1.Service) *corev1.Service {
	livePorts := indexPorts(live.Spec.Ports)
	taken := sets.New[int32]()
	for _, port := range body.Spec.Ports {
		taken.Insert(port.Port)
	}

	var spares []corev1.ServicePort
	parked := sets.New[int32]()
	for _, port := range body.Spec.Ports {
		was := livePorts.byName[port.Name]
		if port.NodePort != 0 || was == nil || was.NodePort == 0 || parked.Has(was.NodePort) {
			continue
		}
		parked.Insert(was.NodePort)
		number := was.NodePort
		for taken.Has(number) {
			number = number%65535 + 1
		}
		taken.Insert(number)
		spares = append(spares, corev1.ServicePort{
			Name: fmt.Sprint("parked-", was.NodePort), Port: number, Protocol: shape.Protocol(port.Protocol),
			NodePort: was.NodePort, TargetPort: intstr.FromString(parkedTarget),
		})
	}
	if len(spares) == 0 {
		return nil
	}

	first := body.DeepCopy()
	first.Spec.Ports = slices.Concat(first.Spec.Ports, spares)
	return first
}
