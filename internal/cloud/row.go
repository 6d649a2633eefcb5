package cloud

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// kind is where on a Service a key stands.
type kind int

const (
	annotation kind = iota
	label
	finalizer
)

// A row is all that is known of one key.
type row struct {
	kind kind
	key  string
	// source is the project and file where the facts can be read.
	source string

	// meaning maps a value to what its readers take it for, so that two spellings of one
	// setting are equal. It returns "" for a value that counts as none. Nil keeps the text.
	meaning func(value string) string

	// onEdit says what an edit does to a load balancer that exists. Empty means that it just works.
	onEdit string
	// readOnce is set if no controller carries an edit out, so that only a recreate does.
	readOnce bool
	// undone is set if the cloud takes the annotation off again.
	undone bool
	// harmless picks the edits that onEdit does not apply to.
	harmless func(live, next *corev1.Service, key string) bool

	access access
	pins   pin
	// guidesCleanup returns "" unless a cloud needs the value to find what it must delete.
	guidesCleanup func(value string) string
	// written is set if a controller writes the key, so that no desired Service should carry it.
	written bool
	// reachesOthers is set for a label whose effect goes beyond the Service's own clients.
	reachesOthers bool
}

// access is how an annotation decides who may use a load balancer.
type access int

const (
	// private keeps it off the internet.
	private access = iota + 1
	// scheme is "internal" or "internet-facing", where none means internal.
	scheme
	// allowsRanges lists the address ranges that may connect.
	allowsRanges
	// allowsGroups lists groups of addresses by the cloud's names for them.
	allowsGroups
	// deniesNeighbours applies those lists to the cluster's own network too.
	deniesNeighbours
)

// pin is how an annotation asks for certain addresses.
type pin int

const (
	// byAddress lists the addresses themselves.
	byAddress pin = iota + 1
	// byName lists the cloud's names for them.
	byName
)

// find returns the row of a key, or an empty row, which has no facts.
func find(k kind, key string) *row {
	for i := range table {
		if table[i].kind == k && table[i].key == key {
			return &table[i]
		}
	}
	return &row{}
}

func (r *row) meaningOf(value string) string {
	if r.meaning == nil {
		return value
	}
	return r.meaning(value)
}

// on returns the meaning of the row's annotation on svc.
func (r *row) on(svc *corev1.Service) string { return r.meaningOf(svc.Annotations[r.key]) }

// oneOf is the meaning of a switch that is on for just these values.
func oneOf(values ...string) func(string) string {
	return func(value string) string {
		if slices.Contains(values, value) {
			return values[0]
		}
		return ""
	}
}

// unlessFalse is the meaning of a switch that is on for every value but "false".
func unlessFalse(value string) string {
	if value == "" || value == "false" {
		return ""
	}
	return "true"
}

// trueInAnyCase is the meaning of a switch that is on for "true", "True" and so on.
func trueInAnyCase(value string) string {
	if strings.EqualFold(value, "true") {
		return "true"
	}
	return ""
}

// items splits a list at its commas.
func items(list string) []string {
	var found []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}
