package servicegen

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// PortRule says how a user's ports meet the generated ones. Under the two merging
// rules, a user's port that matches takes the generated one's place and inherits
// what it leaves unset, and the others are appended. 53/TCP and 53/UDP are then
// two ports. Under every rule but [PortsUserWins], a port that takes a generated one's
// name and has no target gets that port's.
type PortRule string

// The rules.
const (
	// PortsByNumber matches by number and protocol. A generated port whose name
	// the user has taken is named after its number. "ByNumber" means the same.
	PortsByNumber PortRule = ""
	// PortsByName matches by name, or failing that by number and protocol, so a
	// user can renumber a port.
	PortsByName PortRule = "ByName"
	// PortsReplace drops all generated ports if the user lists any.
	PortsReplace PortRule = "Replace"
	// PortsUserWins takes each user's port whole: it inherits nothing, not even a target. A
	// generated port follows them, unless its name or its number, on any protocol, is taken.
	PortsUserWins PortRule = "UserWins"
)

// portsByNumberSpeltOut is how a flag or a custom resource names the default.
const portsByNumberSpeltOut PortRule = "ByNumber"

func (r PortRule) validate() field.ErrorList {
	if r == PortsByNumber {
		return nil
	}
	return rules.OneOf(field.NewPath("Ports"), r, portsByNumberSpeltOut, PortsByName, PortsReplace, PortsUserWins)
}

// mergedPorts is a list of generated and users' ports.
type mergedPorts struct {
	ports []corev1.ServicePort
	// listedAt maps the place of each port that the user listed to its place in their list.
	listedAt map[int]int
}

// merge returns copies of the generated and the users' ports, as one list.
//
//  1. Put each user's port in the place of its match, or else at the end.
//  2. Drop a generated port whose number a renumbered port has taken.
//  3. Rename a generated port whose name the user has taken, and name the unnamed.
func (r PortRule) merge(generated, users []corev1.ServicePort) mergedPorts {
	if r == PortsReplace && len(users) > 0 {
		generated = nil
	}
	// 1. Match the ports.
	match := r.match
	if r == PortsUserWins {
		match = usersFirst
	}
	all := match(shape.ClonePorts(generated), shape.ClonePorts(users))

	// 2. Drop the displaced.
	usersIDs := sets.New[shape.PortID]()
	for i := range all.listedAt {
		usersIDs.Insert(shape.IDOf(&all.ports[i]))
	}
	kept := mergedPorts{listedAt: map[int]int{}}
	for i, port := range all.ports {
		if index, isUsers := all.listedAt[i]; isUsers {
			kept.listedAt[len(kept.ports)] = index
		} else if usersIDs.Has(shape.IDOf(&port)) {
			continue
		}
		kept.ports = append(kept.ports, port)
	}

	// 3. Make names unique.
	if r != PortsReplace && len(users) > 0 && len(kept.ports) > 1 {
		nameUniquely(kept.ports, func(i int) bool {
			index, isUsers := kept.listedAt[i]
			return isUsers && users[index].Name != ""
		})
	}
	return kept
}

// match edits ports to have each of users in the place of its match, or else at the
// end. All matches by name are made before any by number.
func (r PortRule) match(ports, users []corev1.ServicePort) mergedPorts {
	byName := map[string]int{}
	byID := map[shape.PortID]int{}
	for i := range ports {
		byID[shape.IDOf(&ports[i])] = i
		if r == PortsByName && ports[i].Name != "" {
			byName[ports[i].Name] = i
		}
	}
	merged := mergedPorts{ports: ports, listedAt: map[int]int{}}
	var unmatched []int
	for index := range users {
		if at, found := byName[users[index].Name]; found && merged.isFree(at) {
			merged.put(at, users[index], index)
		} else {
			unmatched = append(unmatched, index)
		}
	}
	for _, index := range unmatched {
		if at, found := byID[shape.IDOf(&users[index])]; found && merged.isFree(at) {
			merged.put(at, users[index], index)
		} else {
			merged.listedAt[len(merged.ports)] = index
			merged.ports = append(merged.ports, users[index])
		}
	}
	return merged
}

// usersFirst returns the users' ports, and then the generated ones that none of them stands for.
func usersFirst(generated, users []corev1.ServicePort) mergedPorts {
	merged := mergedPorts{ports: users, listedAt: map[int]int{}}
	names, numbers := sets.New[string](), sets.New[int32]()
	for i, port := range users {
		merged.listedAt[i] = i
		names.Insert(port.Name)
		numbers.Insert(port.Port)
	}
	for _, port := range generated {
		if !names.Has(port.Name) && !numbers.Has(port.Port) {
			merged.ports = append(merged.ports, port)
		}
	}
	return merged
}

// isFree reports whether the port at that place is still the generated one.
func (m *mergedPorts) isFree(at int) bool {
	_, isUsers := m.listedAt[at]
	return !isUsers
}

// put lays the port that has that index in the user's list over the generated one.
func (m *mergedPorts) put(at int, user corev1.ServicePort, index int) {
	m.ports[at] = inheritPort(user, &m.ports[at])
	m.listedAt[at] = index
}

func inheritPort(user corev1.ServicePort, generated *corev1.ServicePort) corev1.ServicePort {
	if !shape.HasTargetPort(&user) {
		user.TargetPort = shape.TargetPort(generated)
	}
	user.Name = cmp.Or(user.Name, generated.Name)
	user.Port = cmp.Or(user.Port, generated.Port)
	user.Protocol = cmp.Or(user.Protocol, generated.Protocol)
	user.AppProtocol = cmp.Or(user.AppProtocol, generated.AppProtocol)
	user.NodePort = cmp.Or(user.NodePort, generated.NodePort)
	return user
}
