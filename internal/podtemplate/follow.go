package podtemplate

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// Followed is what a Service should be for the pods that it has now.
type Followed struct {
	// Service has the note that is to be stored. It is nil if no Service is needed.
	Service *corev1.Service
	// Held says, for people, what is not yet as desired.
	Held []string
	// HasOldPods is true if the note lists old templates, which a later pass has to drop.
	HasOldPods bool
	// Drops says, for people, which ports cannot reach both the old and the new pods.
	Drops []string
}

// Writer is what [Follow] needs to know of the plan that writes the Service.
type Writer struct {
	// Overlay returns live with desired laid over it. That keeps what others have set, such as
	// source ranges, so only it shows whether the Service opens or its selector moves.
	Overlay func(desired, live *corev1.Service) *corev1.Service
	// HasNextPass is true if the plan can ask for another pass. Without one, only what does the
	// new pods no harm is held.
	HasNextPass bool
}

// Follow returns what desired should be while its workload has old pods. live may be nil.
// Neither is edited. If there are no old pods, the result is that of [WithTargetNames].
//
//  1. Leave out of the selector what the old pods may lack. If it moves to other pods, hold nothing.
//  2. Give each port a target that the old pods have too.
//  3. Keep the ports that only the old template has.
func Follow(desired, live *corev1.Service, w Writer) Followed {
	hasOldPods := IsInRollout(desired)
	desired = WithTargetNames(desired, live, w)
	if !hasOldPods {
		return Followed{Service: desired}
	}
	note, _ := Read(desired)
	if note.Rollout == nil || len(note.Templates) == 0 {
		return Followed{Service: desired}
	}
	f := follower{
		Followed: Followed{Service: desired.DeepCopy()},
		live:     live,
		rollout:  note.Rollout,
		newest:   note.Templates[0],

		hasNextPass: w.HasNextPass,
	}
	keptPorts := 0
	if live != nil && shape.SelectsPods(&live.Spec) && shape.SelectsPods(&desired.Spec) {
		f.unheld = w.Overlay(desired, live)
		if f.staysWithItsPods() {
			f.widenSelector() // 1. The selector.
			f.readOlder()
			f.retarget()              // 2. The targets.
			keptPorts = f.keepPorts() // 3. The lost ports.
		} else {
			f.noteMove()
		}
	}
	if f.rollout.IsPortless && keptPorts == 0 {
		return Followed{}
	}
	f.HasOldPods = len(f.older) > 0
	f.Service.Annotations[Annotation] = Note{Templates: append([]Template{f.newest}, f.older...)}.String()
	return f.Followed
}

// follower is one call of [Follow].
type follower struct {
	Followed
	live *corev1.Service
	// unheld is what live would become if nothing were held.
	unheld  *corev1.Service
	rollout *Rollout
	newest  Template
	older   []Template

	hasNextPass bool
}

// staysWithItsPods reports whether the desired selector is live's, but for more keys and for
// other values of labels that pods get while they run. A selector that only loses keys stays too.
func (f *follower) staysWithItsPods() bool {
	was, wanted := f.live.Spec.Selector, f.unheld.Spec.Selector
	var losesKey, gainsKey bool
	for key := range was {
		_, isKept := wanted[key]
		losesKey = losesKey || !isKept
	}
	for key, value := range wanted {
		old, had := was[key]
		if had && old != value && f.isFromTemplate(key, value) {
			return false
		}
		gainsKey = gainsKey || !had
	}
	return !losesKey || !gainsKey
}

func (f *follower) isFromTemplate(key, value string) bool {
	label, found := f.rollout.Labels[key]
	return found && label == value
}

// noteMove announces a selector that moves to a label which only the new pods are sure to have.
func (f *follower) noteMove() {
	selector := f.unheld.Spec.Selector
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if old, had := f.live.Spec.Selector[key]; (!had || old != selector[key]) && f.isFromTemplate(key, selector[key]) {
			f.Drops = append(f.Drops, fmt.Sprintf("every port until a pod with the new label %s is ready", key))
			return
		}
	}
}

func (f *follower) widenSelector() {
	selector := f.Service.Spec.Selector
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if _, had := f.live.Spec.Selector[key]; !had && f.isFromTemplate(key, selector[key]) {
			f.Held = append(f.Held, "a selector without "+key)
			delete(selector, key)
		}
	}
}

// readOlder finds the templates of the old pods in live's note.
func (f *follower) readOlder() {
	stored, _ := Read(f.live) // With a note that cannot be read, nothing is known that could be held.
	if _, isNoted := f.live.Annotations[Annotation]; !isNoted {
		stored.Templates = []Template{f.inferOld()}
	}
	f.older = slices.DeleteFunc(stored.Templates, f.newest.hasPortsOf)
	if len(f.older) == maxTemplates {
		// The oldest stays, as it is the likeliest to have pods when rollouts keep failing.
		f.older = slices.Delete(f.older, maxTemplates-2, maxTemplates-1)
	}
}

func (f *follower) retarget() {
	livePorts := shape.PortsByID(f.live.Spec.Ports)
	for i := range f.Service.Spec.Ports {
		port := &f.Service.Spec.Ports[i]
		target := f.targetFor(port, livePorts[shape.IDOf(port)])
		if target == shape.TargetPort(port) {
			continue
		}
		port.TargetPort = target
		f.Held = append(f.Held, fmt.Sprintf("port %s on the target %s", shape.IDOf(port), target.String()))
		if f.newest.find(target, port.Protocol) == nil {
			f.noteDrop(port)
		}
	}
}

func (f *follower) noteDrop(port *corev1.ServicePort) {
	f.Drops = append(f.Drops, fmt.Sprintf("port %s, as the new pods do not have its target %s",
		shape.IDOf(port), port.TargetPort.String()))
}

// keepPorts returns how many ports it has kept. It keeps none for a Service that is being opened,
// which would show the world a port that was never meant for it.
func (f *follower) keepPorts() (count int) {
	if len(f.older) == 0 || cloud.IsLessOpen(f.live, f.unheld) {
		return 0
	}
	wanted := shape.PortsByID(f.Service.Spec.Ports)
	var kept []corev1.ServicePort
	for i := range f.live.Spec.Ports {
		was := &f.live.Spec.Ports[i]
		if wanted[shape.IDOf(was)] != nil {
			continue
		}
		if declared := f.lostByTemplate(was); declared != nil {
			port := *was.DeepCopy()
			// By its name it reaches just the pods that have it, under any number.
			port.TargetPort = f.targetsOf(declared)[0]
			if !f.isOnlyNameOf(declared) {
				port.TargetPort = declared.number()
			}
			kept = append(kept, port)
		}
	}
	ports, fit := join(f.Service.Spec.Ports, kept)
	if !fit {
		return 0
	}
	f.Service.Spec.Ports = ports
	for i := range kept {
		f.Held = append(f.Held, "port "+shape.IDOf(&kept[i]).String())
		if kept[i].TargetPort.Type == intstr.Int {
			f.noteDrop(&kept[i])
		}
	}
	return len(kept)
}

// lostByTemplate returns the old container port for which the Service has a port, if the newest
// template has lost it. It returns nil if it is the author who no longer asks for the port.
func (f *follower) lostByTemplate(was *corev1.ServicePort) *Port {
	number := intstr.FromInt32(was.Port)
	old := f.findOld(number, was.Protocol)
	if old == nil || !old.IsExposed || f.newest.find(number, was.Protocol) != nil {
		return nil
	}
	if f.rollout.ExposesContainers {
		return old
	}
	if renumbered := f.newest.find(old.spelling(), was.Protocol); renumbered != nil && renumbered.IsExposed {
		return old
	}
	return nil
}

// isOnlyNameOf reports whether every old pod that has the port's number has its name too.
func (f *follower) isOnlyNameOf(port *Port) bool {
	return !slices.ContainsFunc(f.older, func(t Template) bool {
		return t.find(port.number(), port.ID.Protocol) != nil && t.find(port.spelling(), port.ID.Protocol) == nil
	})
}

// join returns the desired ports and then the kept ones, or false if their names cannot be told apart.
//
// A kept port keeps its name and its node port, so the proxies see no change of it. A desired port
// that asks for either does without until the kept one goes. If it is the same port renumbered,
// the slices then have that name and target already.
func join(desired, kept []corev1.ServicePort) ([]corev1.ServicePort, bool) {
	if len(kept) == 0 {
		return desired, true
	}
	ports := shape.ClonePorts(slices.Concat(desired, kept))
	wanted, old := ports[:len(desired)], ports[len(desired):]
	for k := range old {
		nodePort := shape.NodePortID(&old[k])
		old[k].NodePort = 0 // The merge carries it over, if the type still has any.
		for w := range wanted {
			if wanted[w].Name == old[k].Name {
				wanted[w].Name = ""
			}
			if nodePort.Number != 0 && shape.NodePortID(&wanted[w]) == nodePort {
				wanted[w].NodePort, old[k].NodePort = 0, nodePort.Number
			}
		}
	}
	names := sets.New[string]()
	for i := range ports {
		if ports[i].Name == "" && len(ports) > 1 {
			ports[i].Name = policy.PortName(&ports[i])
		}
		names.Insert(ports[i].Name)
	}
	return ports, len(names) == len(ports)
}
