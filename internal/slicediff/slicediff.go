// Package slicediff says, for people, how two states of an EndpointSlice differ.
package slicediff

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

const (
	fieldPorts     plan.Field = "ports"
	fieldEndpoints plan.Field = "endpoints"
)

// Changes lists what differs between two states of a slice. With no live one it lists
// the ports and endpoints of body.
func Changes(live, body *discoveryv1.EndpointSlice) []plan.Change {
	if live == nil {
		live = &discoveryv1.EndpointSlice{ObjectMeta: body.ObjectMeta}
	}
	var changes []plan.Change
	for _, key := range keys.ChangedKeys(live.Labels, body.Labels) {
		changes = append(changes, plan.Change{
			Field: rules.KeyOf(plan.FieldLabels, key),
			From:  text.PrintableAt(live.Labels, key),
			To:    text.PrintableAt(body.Labels, key),
		})
	}
	for _, key := range keys.ChangedKeys(live.Annotations, body.Annotations) {
		changes = append(changes, plan.Change{
			Field: rules.KeyOf(plan.FieldAnnotations, key),
			From:  text.PrintableAt(live.Annotations, key),
			To:    text.PrintableAt(body.Annotations, key),
		})
	}
	if !slices.EqualFunc(live.OwnerReferences, body.OwnerReferences, shape.SameReference) {
		changes = append(changes, plan.Change{
			Field: plan.FieldOwnerReferences,
			From:  formatOwners(live.OwnerReferences),
			To:    formatOwners(body.OwnerReferences),
		})
	}
	if from, to := FormatPorts(live.Ports), FormatPorts(body.Ports); from != to {
		changes = append(changes, plan.Change{Field: fieldPorts, From: from, To: to})
	}
	from, to := describeByAddress(live), describeByAddress(body)
	for _, address := range keys.ChangedKeys(from, to) {
		changes = append(changes, plan.Change{
			Field: rules.KeyOf(fieldEndpoints, address),
			From:  from[address],
			To:    to[address],
		})
	}
	return changes
}

// Summarize gives the reason for an update, such as "adds 2 endpoints, changes ports".
func Summarize(changes []plan.Change) string {
	endpoints := map[string]int{}
	var others []string
	for _, change := range changes {
		switch {
		case !strings.HasPrefix(string(change.Field), string(fieldEndpoints)):
			others = append(others, "changes "+text.Printable(string(change.Field)))
		case change.From == "":
			endpoints["adds"]++
		case change.To == "":
			endpoints["removes"]++
		default:
			endpoints["changes"]++
		}
	}
	var parts []string
	for _, verb := range []string{"adds", "removes", "changes"} {
		if endpoints[verb] > 0 {
			parts = append(parts, verb+" "+text.Count(endpoints[verb], "endpoint"))
		}
	}
	return strings.Join(append(parts, others...), ", ")
}

func formatOwners(refs []metav1.OwnerReference) string {
	owners := make([]string, len(refs))
	for i, ref := range refs {
		owners[i] = text.Printable(fmt.Sprintf("%s %s (%s)", ref.Kind, ref.Name, ref.UID))
	}
	return strings.Join(owners, ", ")
}

func describeByAddress(slice *discoveryv1.EndpointSlice) map[string]string {
	described := make(map[string]string, len(slice.Endpoints))
	for i := range slice.Endpoints {
		address := strings.Join(slice.Endpoints[i].Addresses, ",")
		if described[address] != "" {
			described[address] += "; "
		}
		described[address] += describe(&slice.Endpoints[i])
	}
	return described
}

// describe shows all that a slice stores of an endpoint, but for the address.
func describe(e *discoveryv1.Endpoint) string {
	var parts []string
	addCondition := func(name string, value *bool) {
		switch {
		case value == nil:
			parts = append(parts, name+" unset")
		case *value:
			parts = append(parts, name)
		default:
			parts = append(parts, "not "+name)
		}
	}
	// The other two are shown only where they say more than the first.
	addCondition("ready", e.Conditions.Ready)
	if e.Conditions.Serving == nil || !ptr.Equal(e.Conditions.Serving, e.Conditions.Ready) {
		addCondition("serving", e.Conditions.Serving)
	}
	if ptr.Deref(e.Conditions.Terminating, true) {
		addCondition("terminating", e.Conditions.Terminating)
	}

	addText := func(name string, value *string) {
		if value != nil {
			parts = append(parts, name+" "+text.Printable(*value))
		}
	}
	addText("hostname", e.Hostname)
	addText("node", e.NodeName)
	addText("zone", e.Zone)
	if e.Hints != nil {
		parts = append(parts, text.Printable(formatHints(e.Hints)))
	}
	if ref := e.TargetRef; ref != nil {
		words := []string{
			ref.APIVersion,
			ref.Kind,
			ref.Namespace + "/" + ref.Name,
			ref.FieldPath,
			string(ref.UID),
			ref.ResourceVersion,
		}
		words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
		parts = append(parts, text.Printable(strings.Join(words, " ")))
	}
	return strings.Join(parts, ", ")
}

// FormatPorts gives the same text for the same ports in any order, such as
// "dns 53/UDP, web 8080/TCP (http)".
func FormatPorts(ports []discoveryv1.EndpointPort) string {
	entries := make([]string, len(ports))
	for i, port := range ports {
		entries[i] = fmt.Sprintf("%d/%s", ptr.Deref(port.Port, 0), ptr.Deref(port.Protocol, corev1.ProtocolTCP))
		if name := ptr.Deref(port.Name, ""); name != "" {
			entries[i] = text.Printable(name) + " " + entries[i]
		}
		if port.AppProtocol != nil {
			entries[i] += " (" + text.Printable(*port.AppProtocol) + ")"
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, ", ")
}

func formatHints(hints *discoveryv1.EndpointHints) string {
	words := []string{"hints"}
	for _, zone := range hints.ForZones {
		words = append(words, "zone="+zone.Name)
	}
	for _, node := range hints.ForNodes {
		words = append(words, "node="+node.Name)
	}
	return strings.Join(words, " ")
}

// NotKept returns those of a step's changes that the server accepted but that stored, its
// answer, does not show. From is what was sent and To what was stored.
func NotKept(step plan.Step, stored *discoveryv1.EndpointSlice) []plan.Change {
	asked := map[plan.Field]bool{}
	for _, change := range step.Changes {
		asked[change.Field] = true
	}
	return slices.DeleteFunc(Changes(step.Slice, stored), func(change plan.Change) bool { return !asked[change.Field] })
}
