package endpoints

import (
	"fmt"
	"slices"
	"strings"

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

// sameEndpoint compares all that a slice stores of an endpoint.
func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	return slices.Equal(a.Addresses, b.Addresses) &&
		ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) &&
		ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) &&
		ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating) &&
		ptr.Equal(a.Hostname, b.Hostname) &&
		ptr.Equal(a.NodeName, b.NodeName) &&
		ptr.Equal(a.Zone, b.Zone) &&
		ptr.Equal(a.TargetRef, b.TargetRef) &&
		sameHints(a.Hints, b.Hints)
}

// diff lists what differs between two states of a slice. With no live one it lists
// the ports and endpoints of body.
func diff(live, body *discoveryv1.EndpointSlice) []plan.Change {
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
	if live.Annotations[recordKey] != body.Annotations[recordKey] {
		changes = append(changes, plan.Change{
			Field: rules.KeyOf(plan.FieldAnnotations, recordKey),
			From:  text.PrintableAt(live.Annotations, recordKey),
			To:    text.PrintableAt(body.Annotations, recordKey),
		})
	}
	if !slices.EqualFunc(live.OwnerReferences, body.OwnerReferences, shape.SameReference) {
		changes = append(changes, plan.Change{
			Field: plan.FieldOwnerReferences,
			From:  formatOwners(live.OwnerReferences),
			To:    formatOwners(body.OwnerReferences),
		})
	}
	if from, to := formatPorts(live.Ports), formatPorts(body.Ports); from != to {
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

// summarize gives the reason for an update, such as "adds 2 endpoints, changes ports".
func summarize(changes []plan.Change) string {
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
			parts = append(parts, verb+" "+count(endpoints[verb], "endpoint"))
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

// describe shows all that [sameEndpoint] compares, but for the address.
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
