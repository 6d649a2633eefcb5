package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/renames"
	"github.com/svckit/svckit/internal/shape"
)

// A step that cannot help dropping connections says so at the end of its reason.

const recreateAnnouncement = "; drops connections until it is back"

// announcement returns the end of a reason, or "" if nothing is dropped.
func announcement(drops []string) string {
	if len(drops) == 0 {
		return ""
	}
	return "; drops connections to " + joinFirstFew(drops)
}

// dropsOf describes each port that the update from live to body keeps, but cannot serve throughout.
func dropsOf(live, body *corev1.Service) []string {
	var drops []string
	for _, id := range renames.Of(&live.Spec, &body.Spec).Dropping {
		drops = append(drops, fmt.Sprintf("port %s for a moment, as no bridge can cover its new name", id))
	}
	before := indexPorts(live.Spec.Ports)
	held, kept := shape.NodePorts(&live.Spec), shape.NodePorts(&body.Spec)
	for i := range body.Spec.Ports {
		port := &body.Spec.Ports[i]
		was := before.byID[shape.IDOf(port)]
		if was == nil {
			continue
		}
		// A port that takes over another's node port is that port renumbered, and loses none that it was given.
		getsNewNodePort := was.NodePort != 0 && shape.AllocatesNodePorts(&body.Spec) && !held[port.NodePort]
		if getsNewNodePort && !kept[was.NodePort] {
			drops = append(drops, fmt.Sprintf("node port %d", was.NodePort))
		}
		from, to := shape.TargetPort(was), shape.TargetPort(port)
		isRenumbered := from.Type == intstr.Int && to.Type == intstr.Int && from != to
		if isRenumbered && shape.SelectsPods(&body.Spec) && !podtemplate.HasName(body, port) {
			drops = append(drops, fmt.Sprintf("port %s at pods that do not listen on %d", shape.IDOf(port), to.IntVal))
		}
	}
	return drops
}
