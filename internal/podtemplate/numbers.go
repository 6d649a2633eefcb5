package podtemplate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// NumberTargets edits svc to target each port in its note by the number, as Generate does.
func NumberTargets(svc *corev1.Service) {
	note, isNoted := Read(svc)
	if !isNoted {
		return
	}
	for i := range svc.Spec.Ports {
		port := &svc.Spec.Ports[i]
		if port.TargetPort.Type != intstr.String {
			continue
		}
		if declared := note.Templates[0].find(port.TargetPort, port.Protocol); declared != nil {
			port.TargetPort = declared.number()
		}
	}
}
