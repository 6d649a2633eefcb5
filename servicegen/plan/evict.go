package plan

import (
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// evictable is one of our Services that holds a value which another pins.
type evictable struct {
	claimedService
	// recreate is RecreateAlways if the Service may lose an address, and RecreateNever otherwise.
	recreate RecreatePolicy
}

// evictable returns nil for a holder that is not ours alone to move.
func (p *planner) evictable(desired, live *corev1.Service) *evictable {
	if live.DeletionTimestamp != nil || len(desired.Spec.Ports) > policy.MaxPorts {
		return nil
	}
	own, err := p.claimed(desired, live)
	if err != nil || own.judgement.Shared {
		return nil
	}
	holder := &evictable{claimedService: own}
	if p.Recreate == RecreateAlways && own.judgement.Verdict == ownership.Ours {
		holder.recreate = RecreateAlways
	}
	return holder
}

// movable returns those of the values that the Service can be moved off. The nodePorts need
// an update, and the rest a recreate, so each group stands or falls together.
func (h *evictable) movable(values sets.Set[shape.Allocation]) sets.Set[shape.Allocation] {
	nodePorts := sets.New[shape.Allocation]()
	for _, port := range h.live.Spec.Ports {
		if value := (shape.Allocation{NodePort: port.NodePort}); values.Has(value) {
			nodePorts.Insert(value)
		}
	}
	movable := sets.New[shape.Allocation]()
	for action, group := range map[Action]sets.Set[shape.Allocation]{Update: nodePorts, Recreate: values.Difference(nodePorts)} {
		if len(group) == 0 {
			continue
		}
		if step, ok := h.evict(group); ok && step.Action == action {
			maps.Copy(movable, group)
		}
	}
	return movable
}

// evict returns a step that makes the Service give up the values, and changes nothing else
// but the claim. It reports false if there is no such step.
func (h *evictable) evict(values sets.Set[shape.Allocation]) (Step, bool) {
	body := h.stamped.DeepCopy()
	s := &body.Spec
	var touched []Field
	for i := range s.Ports {
		if port := &s.Ports[i]; values.Has(shape.Allocation{NodePort: port.NodePort}) {
			port.NodePort = 0
			touched = []Field{FieldPorts}
		}
	}
	if len(touched) > 0 {
		s.Ports = slices.DeleteFunc(s.Ports, isParked)
	}
	if values.Has(shape.Allocation{NodePort: s.HealthCheckNodePort}) {
		s.HealthCheckNodePort = 0
		touched = append(touched, FieldHealthCheckNodePort)
	}
	ips := shape.ClusterIPs(s)
	first := slices.IndexFunc(ips, func(ip string) bool {
		addr, ok := shape.ParseIP(ip)
		return ok && values.Has(shape.Allocation{IP: addr})
	})
	if first >= 0 {
		// The server cannot allocate the first address and take the second.
		shape.SetClusterIPs(s, ips[:first])
		touched = append(touched, FieldClusterIP)
	}
	if slices.ContainsFunc(touched, func(f Field) bool { return !h.merger.Scope.manages(f, "") }) {
		return Step{}, false
	}

	// An update would have the server copy these two back as well.
	recreateOn := slices.Concat(h.merger.RecreateOn, []Field{FieldClusterIP, FieldHealthCheckNodePort})
	step, err := h.interimWrite(body, recreateOn, h.recreate)
	if err == nil && step.Action == Update {
		leaveNodePorts(&step)
	}
	// Behind finalizers the step is a mere delete, and the create would have to wait.
	return step, err == nil && (step.Action == Update || step.Action == Recreate)
}

// movingPattern matches the name that earlier releases gave a port to move it off its nodePort:
// moving-<nodePort>-<protocol>, and then its real name if that fitted. It captures the real name.
var movingPattern = regexp.MustCompile(`^moving-\d+-(?:tcp|udp|sctp)(?:-(.+))?$`)

// restoreNamesBefore returns steps, unless an earlier release has left a port renamed. The port then
// gets its name back in an update that does nothing else, because the server may refuse the
// Service's own changes, or they may have to wait, for any length of time.
func (s *claimedService) restoreNamesBefore(steps []Step) []Step {
	body := s.withRealNames()
	if body == nil {
		return steps
	}
	restore, err := s.interimWrite(body, nil, RecreateNever)
	own := steps[0]
	switch {
	case err != nil:
		return steps // Another port has the name by now, which only the whole merge can sort out.
	case own.Action == Update && slices.Equal(own.Changes, restore.Changes):
		return steps
	}
	restore.Reason = "gives a moved port its name back"
	if own.Err != nil {
		return []Step{restore, own}
	}
	return []Step{restore, restore.waiting(policy.NextPass, "its own changes follow in the next pass")}
}

// withRealNames returns a copy of live in which the moving ports have their names back, or
// nil if it has none.
func (s *claimedService) withRealNames() *corev1.Service {
	isMoving := func(port corev1.ServicePort) bool { return movingPattern.MatchString(port.Name) }
	if !slices.ContainsFunc(s.live.Spec.Ports, isMoving) || !s.merger.Scope.manages(FieldPorts, "") {
		return nil
	}
	desiredNames := sets.New[string]()
	desiredNameOf := map[shape.PortID]string{}
	for _, port := range s.desired.Spec.Ports[:min(len(s.desired.Spec.Ports), policy.MaxPorts)] {
		desiredNames.Insert(port.Name)
		desiredNameOf[shape.IDOf(&port)] = port.Name
	}

	body := s.live.DeepCopy()
	renamed := false
	for i := range body.Spec.Ports {
		port := &body.Spec.Ports[i]
		match := movingPattern.FindStringSubmatch(port.Name)
		if match == nil || desiredNames.Has(port.Name) {
			continue
		}
		name, known := match[1], true
		if name == "" {
			name, known = desiredNameOf[shape.IDOf(port)]
		}
		if known {
			port.Name = name
			renamed = true
		}
	}
	if !renamed {
		return nil
	}
	return body
}
