package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// These are the things that happen between the passes of a stormSequence.

// Each desired Service has these labels. The caches may filter by the first, and the second
// tells the rules whose a Service is without a look at its claim.
const (
	watchedLabel = "example.com/watched"
	makerLabel   = "example.com/maker"
)

// wishes is what one controller makes of one version of the owner.
type wishes struct {
	desired desiredSet
	// hosts has, by the name of a Service, the numbers of the machines that are its backends.
	hosts         map[string][]int
	held, inError sets.Set[string]
}

func newWishes() wishes {
	return wishes{desired: desiredSet{}, hosts: map[string][]int{}, held: sets.New[string](), inError: sets.New[string]()}
}

func (w wishes) clone() wishes {
	return wishes{
		desired: maps.Clone(w.desired),
		hosts:   maps.Clone(w.hosts),
		held:    w.held.Clone(),
		inError: w.inError.Clone(),
	}
}

// set returns the arguments of a pass.
func (w wishes) set(maker controllerName) (desired []*corev1.Service, members []apply.Member) {
	for _, svc := range w.services(maker) {
		member := apply.Member{Service: svc, Backends: w.backends(svc.Name)}
		if len(member.Backends) > 0 {
			member.Endpoints.Allow = endpoints.AnyAddress
		}
		if w.held.Has(svc.Name) {
			member.Hold = func(*corev1.Service) bool { return true }
		}
		if w.inError.Has(svc.Name) {
			member = apply.Member{Service: &corev1.Service{ObjectMeta: svc.ObjectMeta}, Err: errors.New("it could not be built")}
		}
		if member.Backends == nil && member.Hold == nil && member.Err == nil {
			desired = append(desired, svc)
		} else {
			members = append(members, member)
		}
	}
	return desired, members
}

func (w wishes) services(maker controllerName) []*corev1.Service {
	var services []*corev1.Service
	for _, svc := range w.desired.list() {
		svc = svc.DeepCopy()
		svc.Labels = keys.Put(svc.Labels, watchedLabel, "yes")
		svc.Labels[makerLabel] = string(maker)
		if len(w.backends(svc.Name)) > 0 {
			svc.Spec.Selector = nil
			for i := range svc.Spec.Ports {
				svc.Spec.Ports[i].TargetPort = intstr.FromInt32(8080)
			}
		}
		services = append(services, svc)
	}
	return services
}

// backends gives each host an address of each family. The last host listens on another port, so
// it needs a slice of its own.
func (w wishes) backends(name string) []endpoints.Backend {
	svc := w.desired[name]
	if svc == nil || shape.IsExternalName(&svc.Spec) || len(svc.Spec.Ports) == 0 {
		return nil
	}
	var backends []endpoints.Backend
	for _, host := range w.hosts[name] {
		var ports map[string]int32
		if host == lastHost {
			ports = map[string]int32{}
			for _, port := range svc.Spec.Ports {
				ports[port.Name] = 9090
			}
		}
		backends = append(backends,
			endpoints.Backend{Address: fmt.Sprint("192.0.2.", host), Ports: ports},
			endpoints.Backend{Address: fmt.Sprint("2001:db8::", host), Ports: ports},
		)
	}
	return backends
}

const lastHost = 3

func (s *stormSequence) disturb() {
	if s.roll(5) > 0 {
		s.editOwner(func() {
			for range 1 + s.roll(2) {
				fixture.Pick(
					s.roll,
					s.editDesired,
					s.editDesired,
					s.editDesired,
					s.askForRecreate,
					s.askForRecreate,
					s.askForLoadBalancer,
					s.rename,
					s.rename,
					s.movePin,
					s.movePin,
					s.editBackends,
					s.editBackends,
					s.editBackends,
					s.editSecond,
					s.editSecond,
					s.toggleHold,
					s.toggleError,
				)()
			}
		})
	}
	for range s.roll(3) {
		fixture.Pick(s.roll,
			s.runCloud, s.runCloud, s.runCloud, s.letCloudCatchUp, s.collectGarbage, s.collectGarbage,
			s.meddle, s.meddle, s.replaceOwner, s.publishPods,
		)()
	}
}

// editOwner stores a new version of the owner, with the wishes as change leaves them.
func (s *stormSequence) editOwner(change func()) {
	earlier := s.owner
	s.owners = append(s.owners, earlier)
	s.owner = ownerCopy{
		object: earlier.object.DeepCopy(),
		wishes: map[controllerName]wishes{first: earlier.wishes[first].clone(), second: earlier.wishes[second].clone()},
	}
	change()
	s.owner.object.Data = map[string]string{"edits": strconv.Itoa(len(s.owners))}
	require.NoError(s.t, s.cluster.client.Update(s.t.Context(), s.owner.object))
	s.logWishes()
}

func (s *stormSequence) logWishes() {
	s.t.Log("version", s.owner.object.ResourceVersion, "of the owner")
	for _, name := range []controllerName{first, second} {
		w := s.owner.wishes[name]
		for _, svc := range w.services(name) {
			s.t.Logf("  %s wants %s: %s, hosts: %v, held: %t, in error: %t", name, svc.Name,
				fixture.Must(json.Marshal(svc.Spec)), w.hosts[svc.Name], w.held.Has(svc.Name), w.inError.Has(svc.Name))
		}
	}
}

func (s *stormSequence) desired() desiredSet { return s.owner.wishes[first].desired }

func (s *stormSequence) anyName() string { return fixture.Pick(s.roll, sequenceNames...) }

func (s *stormSequence) editDesired() { s.desired().edit(s.roll) }

func (s *stormSequence) askForRecreate() { s.desired().askForRecreate(s.roll) }

func (s *stormSequence) askForLoadBalancer() {
	s.desired().tryEdit(s.roll, func(spec *corev1.ServiceSpec) { spec.Type = corev1.ServiceTypeLoadBalancer })
}

// rename moves a Service, with its pins and its backends, to another name. Whatever had that is dropped.
func (s *stormSequence) rename() {
	w, from, to := s.owner.wishes[first], s.anyName(), s.anyName()
	if w.desired[from] != nil && from != to {
		w.desired[to] = renamed(w.desired[from], to)
		w.desired[from] = nil
		w.hosts[to] = w.hosts[from]
	}
}

// movePin drops the pins, which the stored Services go on holding, and has one Service pin a value
// that another may well have.
func (s *stormSequence) movePin() {
	pin := func(spec *corev1.ServiceSpec) {
		switch {
		case s.roll(2) == 0:
			spec.IPFamilies = nil
			shape.SetClusterIPs(spec, []string{"10.96.0.11"})
		case len(spec.Ports) > 0:
			spec.Type = fixture.Pick(s.roll, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer)
			spec.Ports[0].NodePort = 30001
		}
	}
	for name, svc := range s.desired() {
		if svc == nil {
			continue
		}
		svc = svc.DeepCopy()
		shape.ClearNodePorts(&svc.Spec)
		if shape.HasClusterIP(&svc.Spec) {
			shape.SetClusterIPs(&svc.Spec, nil)
		}
		s.desired()[name] = svc
	}
	s.desired().tryEdit(s.roll, pin)
}

func (s *stormSequence) editBackends() { s.owner.wishes[first].hosts[s.anyName()] = s.someHosts() }

func (s *stormSequence) someHosts() []int {
	return fixture.Pick(
		s.roll,
		nil,
		[]int{1},
		[]int{lastHost},
		[]int{1, 2},
		[]int{1, lastHost},
		[]int{2, lastHost},
		[]int{1, 2, lastHost},
	)
}

// editSecond has the second controller want a name or give it up. The first may want it too.
func (s *stormSequence) editSecond() {
	w, name := s.owner.wishes[second], s.anyName()
	if w.desired[name] != nil {
		w.desired[name] = nil
		return
	}
	w.desired[name] = fixture.Service(name, "")
	w.hosts[name] = s.someHosts()
}

func (s *stormSequence) toggleHold() { toggle(s.owner.wishes[first].held, s.anyName()) }

func (s *stormSequence) toggleError() { toggle(s.owner.wishes[first].inError, s.anyName()) }

func toggle(names sets.Set[string], name string) {
	if names.Has(name) {
		names.Delete(name)
	} else {
		names.Insert(name)
	}
}

// makePeace ends the holds and the errors. Each controller yields a name that the other cannot
// free, as its cache does not show that Service. The second also yields those that both want.
func (s *stormSequence) makePeace() {
	s.owner.wishes[first].held.Clear()
	s.owner.wishes[first].inError.Clear()
	for name, svc := range s.now.services {
		for controller, w := range s.owner.wishes {
			if s.hides(svc) && svc.Labels[makerLabel] != string(controller) {
				w.desired[name] = nil
			}
		}
	}
	for _, svc := range s.desired().list() {
		s.owner.wishes[second].desired[svc.Name] = nil
	}
}

// freePinsByHand does what the comment on plan.Plan leaves to a person. No pass deletes a desired Service that
// has finalizers, only so that another can have its cluster IP or the port of its health check.
func (s *stormSequence) freePinsByHand() {
	for _, holder := range s.now.services.sorted() {
		immovable := holder.DeepCopy()
		immovable.Spec.Ports = nil
		if s.desired()[holder.Name] != nil && len(holder.Finalizers) > 0 && sharesAPin(immovable, s.desired().list()) {
			s.t.Log("a person deletes", holder.Name)
			require.NoError(s.t, s.cluster.services().Delete(s.t.Context(), shape.Key(holder), metav1.Preconditions{}))
			s.refresh()
		}
	}
}

// endTradeOfNamesByHand does what the comment on plan.Compute leaves to a person. If each controller has a
// Service whose name the other wants, each keeps its own until it gets the other's.
func (s *stormSequence) endTradeOfNamesByHand() {
	wantedFrom := func(holder, other controllerName) *corev1.Service {
		for _, svc := range s.now.services.sorted() {
			if isThere(svc) && svc.Labels[makerLabel] == string(holder) && s.owner.wishes[other].desired[svc.Name] != nil {
				return svc
			}
		}
		return nil
	}
	if theirs := wantedFrom(second, first); theirs != nil && wantedFrom(first, second) != nil {
		s.t.Log("a person deletes", theirs.Name)
		require.NoError(s.t, s.cluster.services().Delete(s.t.Context(), shape.Key(theirs), metav1.Preconditions{}))
		s.refresh()
	}
}

// meddle has a stranger delete a Service, edit it, or take off the label that the caches filter by.
func (s *stormSequence) meddle() {
	name, choice := s.anyName(), s.roll(6)
	if !isThere(s.now.services[name]) {
		return
	}
	s.t.Log("a stranger meddles with", name, choice)
	switch server, key := s.cluster.services(), fixture.Key(name); {
	case choice <= 2:
		edit(s.t, server, key, func(svc *corev1.Service) { editAsStranger(svc, choice) })
	case choice <= 4:
		edit(s.t, server, key, func(svc *corev1.Service) { delete(svc.Labels, watchedLabel) })
	default:
		require.NoError(s.t, server.Delete(s.t.Context(), key, metav1.Preconditions{}))
	}
	s.refresh()
}

func (s *stormSequence) createOwner() {
	s.owner.object = configMap("storm-owner")
	require.NoError(s.t, s.cluster.client.Create(s.t.Context(), s.owner.object))
}

// replaceOwner deletes the owner, perhaps with its Services orphaned first, and creates it again.
func (s *stormSequence) replaceOwner() {
	orphans := s.roll(2) == 0
	s.t.Log("the owner is replaced, and its Services are orphaned:", orphans)
	if orphans {
		for _, svc := range s.now.services {
			edit(s.t, s.cluster.services(), shape.Key(svc), func(svc *corev1.Service) { svc.OwnerReferences = nil })
		}
		s.refresh()
	}
	require.NoError(s.t, s.cluster.client.Delete(s.t.Context(), s.owner.object))
	s.owners = append(s.owners, s.owner)
	s.createOwner()
	s.logWishes()
}

// collectGarbage does the garbage collector's work, at a time that the seed decides. The real one
// runs in TestRandomSequencesInHardClusters.
func (s *stormSequence) collectGarbage() {
	collect := func(obj client.Object, standing sets.Set[types.UID]) bool {
		owner := metav1.GetControllerOf(obj)
		if owner == nil || standing.Has(owner.UID) || obj.GetDeletionTimestamp() != nil {
			return false
		}
		s.t.Log("the garbage collector takes", obj.GetName())
		require.NoError(s.t, s.cluster.client.Delete(s.t.Context(), obj.DeepCopyObject().(client.Object)))
		return true
	}
	owners := sets.New(s.owner.object.UID)
	for _, svc := range s.now.services.sorted() {
		if collect(svc, owners) {
			s.seen[sawCollection]++
			s.refresh()
		}
	}
	for _, svc := range s.now.services {
		owners.Insert(svc.UID)
	}
	for _, slice := range s.now.slices {
		if collect(slice, owners) {
			s.refreshSlices()
		}
	}
}

// publishPods does the work of Kubernetes' slice controller, with one ready pod for each selector.
// Like that, it leaves its slice behind when a selector goes.
func (s *stormSequence) publishPods() {
	for _, svc := range s.now.services.sorted() {
		if !isThere(svc) || !shape.SelectsPods(&svc.Spec) {
			continue
		}
		next := podSlice(svc)
		i := slices.IndexFunc(s.now.slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == next.Name })
		switch {
		case i < 0:
			require.NoError(s.t, s.cluster.client.Create(s.t.Context(), next))
		case equality.Semantic.DeepEqual(s.now.slices[i].Ports, next.Ports) && metav1.IsControlledBy(s.now.slices[i], svc):
			continue
		default:
			require.NoError(s.t, s.cluster.client.Update(s.t.Context(), next))
		}
		s.t.Log("Kubernetes publishes the pods of", svc.Name)
		s.refreshSlices()
	}
}

func podSlice(svc *corev1.Service) *discoveryv1.EndpointSlice {
	family := svc.Spec.IPFamilies[0]
	address := map[corev1.IPFamily]string{corev1.IPv4Protocol: "198.51.100.1", corev1.IPv6Protocol: "2001:db8:1::1"}[family]
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: svc.Namespace,
			Name:      svc.Name + "-pods-" + strings.ToLower(string(family)),
			Labels:    keys.Put(maps.Clone(svc.Labels), discoveryv1.LabelServiceName, svc.Name),
			OwnerReferences: []metav1.OwnerReference{
				*metav1.NewControllerRef(svc, corev1.SchemeGroupVersion.WithKind("Service")),
			},
		},
		AddressType: discoveryv1.AddressType(family),
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		}},
	}
	slice.Labels[discoveryv1.LabelManagedBy] = policy.SliceController
	for _, port := range svc.Spec.Ports {
		slice.Ports = append(
			slice.Ports,
			discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.Port},
		)
	}
	return slice
}

func isBridge(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == policy.BridgeManager
}
