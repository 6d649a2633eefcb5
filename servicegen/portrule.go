package servicegen

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/rules"
)

// PortRule says how a user's ports meet the generated ones. Under the two merging
// rules, a user's port that matches takes the generated one's place and inherits
// what it leaves unset, and the others are appended. 53/TCP and 53/UDP are always
// two ports.
type PortRule string

// The rules.
const (
	// PortsByNumber matches by number and protocol. A generated port whose name
	// the user has taken is named after its number.
	PortsByNumber PortRule = ""
	// PortsByName matches by name, or failing that by number and protocol, so a
	// user can renumber a port.
	PortsByName PortRule = "ByName"
	// PortsReplace drops all generated ports if the user lists any.
	PortsReplace PortRule = "Replace"
)

// merge edits and returns ports.
func (r PortRule) merge(ports, users []corev1.ServicePort) []corev1.ServicePort {
	byName, byID := map[string]int{}, map[rules.PortID]int{}
	for i := range ports {
		byID[rules.IDOf(&ports[i])] = i
		if r == PortsByName && ports[i].Name != "" {
			byName[ports[i].Name] = i
		}
	}
	isUsers, dictated := map[int]bool{}, map[int]bool{}
	place := func(i int, user corev1.ServicePort) {
		ports[i], isUsers[i], dictated[i] = inheritPort(user, &ports[i]), true, user.Name != ""
	}
	var rest []corev1.ServicePort
	for _, user := range users {
		if i, ok := byName[user.Name]; ok && !isUsers[i] {
			place(i, user)
		} else {
			rest = append(rest, user)
		}
	}
	for _, user := range rest {
		if i, ok := byID[rules.IDOf(&user)]; ok && !isUsers[i] {
			place(i, user)
		} else {
			isUsers[len(ports)], dictated[len(ports)], ports = true, true, append(ports, user)
		}
	}

	// A port that the user renumbered displaces a generated one of that number.
	usersIDs := map[rules.PortID]bool{}
	for i := range isUsers {
		usersIDs[rules.IDOf(&ports[i])] = true
	}
	var kept []corev1.ServicePort
	var keptIsDictated []bool
	for i := range ports {
		if isUsers[i] || !usersIDs[rules.IDOf(&ports[i])] {
			kept, keptIsDictated = append(kept, ports[i]), append(keptIsDictated, dictated[i])
		}
	}
	if len(kept) > 1 {
		nameUniquely(kept, func(i int) bool { return keptIsDictated[i] })
	}
	return kept
}

func inheritPort(user corev1.ServicePort, generated *corev1.ServicePort) corev1.ServicePort {
	if user.TargetPort.StrVal == "" && user.TargetPort.IntVal == 0 {
		user.TargetPort = rules.TargetPort(generated)
	}
	user.Name = cmp.Or(user.Name, generated.Name)
	user.Port = cmp.Or(user.Port, generated.Port)
	user.Protocol = cmp.Or(user.Protocol, generated.Protocol)
	user.AppProtocol = cmp.Or(user.AppProtocol, generated.AppProtocol)
	user.NodePort = cmp.Or(user.NodePort, generated.NodePort)
	return user
}
