// Package podtemplate lets a Service follow its pods, and not their template, while the two differ.
//
// Generate puts a [Note] of the template on each desired Service. A plan stores it, and so knows
// in a later rollout which ports the old pods have, without any right on pods.
package podtemplate

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// The stored format is described in docs/formats.md.
const (
	// Annotation holds a [Note].
	Annotation = policy.KeyPrefix + "pods"
	version    = 1
	head       = "v1"

	// MaxPorts is the most container ports that are noted of a template. With
	// maxTemplates it keeps a note far below the limit on annotations.
	MaxPorts     = 250
	maxTemplates = 8
)

// Port is a container port.
type Port struct {
	// Name is empty if a targetPort of that name would not lead to this port.
	Name   string
	Naming Naming
	ID     shape.PortID
	// IsExposed is true if the Service has a port only because the template has this one.
	IsExposed bool
}

// Naming says when a Service targets a port by its name. Its value is the port's mark in a note.
type Naming string

const (
	// ByName is for a name that is sure to work, which a new Service takes.
	ByName Naming = ""
	// MayBeLacking is for a selector that can find other workloads' pods. A Service keeps the name
	// if it has it, and uses it to bridge a rollout.
	MayBeLacking Naming = "~"
	// MayNotResolve is for a sidecar on a server of unknown version. Only a Service that has the
	// name already uses it.
	MayNotResolve Naming = "?"
	// ByNumber is for a port whose number a user wrote. The name only bridges a rollout.
	ByNumber Naming = "#"
)

// Template is the ports of one pod template.
type Template []Port

// Note is what a Service knows of its pods.
type Note struct {
	// Templates has each that a pod may have come from, newest first.
	Templates []Template
	// Selector is a digest of the selector for which the marks of the ports hold, or zero. It is never stored.
	Selector uint64
	// Rollout is set on a desired Service while there may be old pods. It is never stored.
	Rollout *Rollout
}

// Rollout is what more a plan needs to know while there are old pods.
type Rollout struct {
	// Labels are those that a pod has because of the newest template.
	Labels map[string]string
	// ExposesContainers is true if the Service asks for whatever ports its containers have.
	ExposesContainers bool
	// IsPortless marks a Service that is desired only for as long as old pods have ports for it.
	IsPortless bool
}

// String returns the note as an annotation's value.
func (n Note) String() string {
	text := append(make([]byte, 0, 128), head...)
	for _, template := range n.Templates {
		text = append(text, ";ports="...)
		for i, port := range template {
			if i > 0 {
				text = append(text, ',')
			}
			text = port.appendTo(text)
		}
	}
	if n.Selector != 0 {
		text = strconv.AppendUint(append(text, selectorSection...), n.Selector, 16)
	}
	if n.Rollout == nil {
		return string(text)
	}
	labels := url.Values{}
	for key, value := range n.Rollout.Labels {
		labels.Set(key, value)
	}
	text = append(text, rolloutSection+labels.Encode()...)
	if n.Rollout.ExposesContainers {
		text = append(text, ";containers"...)
	}
	if n.Rollout.IsPortless {
		text = append(text, portlessSuffix...)
	}
	return string(text)
}

const (
	selectorSection = ";selector="
	rolloutSection  = ";rollout="
	portlessSuffix  = ";portless"
)

func (p Port) appendTo(text []byte) []byte {
	text = append(append(text, p.Name...), ':')
	text = strconv.AppendInt(text, int64(p.ID.Number), 10)
	text = append(append(text, '/'), p.ID.Protocol...)
	if p.IsExposed {
		text = append(text, '*')
	}
	return append(text, p.Naming...)
}

// Read returns the note on a Service. It reports false if there is none that it can read.
func Read(svc *corev1.Service) (Note, bool) {
	sections, isOurVersion := strings.CutPrefix(svc.Annotations[Annotation], head+";")
	if !isOurVersion {
		return Note{}, false
	}
	var n Note
	for section := range strings.SplitSeq(sections, ";") {
		if !n.readSection(section) {
			return Note{}, false
		}
	}
	return n, len(n.Templates) > 0
}

// readDesired is [Read] for a desired Service. If its selector was edited after Generate, it may find
// pods that lack the names.
func readDesired(desired *corev1.Service) (Note, bool) {
	note, isNoted := Read(desired)
	if !isNoted || note.Selector == 0 || note.Selector == names.SumEntries(desired.Spec.Selector) {
		return note, isNoted
	}
	for i := range note.Templates[0] {
		if port := &note.Templates[0][i]; port.Name != "" && port.Naming == ByName {
			port.Naming = MayBeLacking
		}
	}
	return note, true
}

// Narrow edits a generated Service to select only those of its pods that have a label. Its note still holds.
func Narrow(svc *corev1.Service, key, value string) {
	note, isNoted := readDesired(svc)
	svc.Spec.Selector[key] = value
	if isNoted {
		note.Selector = names.SumEntries(svc.Spec.Selector)
		svc.Annotations[Annotation] = note.String()
	}
}

// Stored returns the part of a desired Service's note that is stored.
func Stored(desired *corev1.Service) string {
	text, _, _ := strings.Cut(desired.Annotations[Annotation], selectorSection)
	text, _, _ = strings.Cut(text, rolloutSection)
	return text
}

func (n *Note) readSection(section string) bool {
	switch name, value, _ := strings.Cut(section, "="); {
	case name == "ports" && len(n.Templates) < maxTemplates:
		template, ok := parseTemplate(value)
		n.Templates = append(n.Templates, template)
		return ok
	case name == "selector":
		sum, err := strconv.ParseUint(value, 16, 64)
		n.Selector = sum
		return err == nil
	case name == "rollout":
		labels, err := url.ParseQuery(value)
		n.Rollout = &Rollout{Labels: map[string]string{}}
		for key := range labels {
			n.Rollout.Labels[key] = labels.Get(key)
		}
		return err == nil
	case name == "containers" && n.Rollout != nil:
		n.Rollout.ExposesContainers = true
	case name == "portless" && n.Rollout != nil:
		n.Rollout.IsPortless = true
	default:
		return false
	}
	return true
}

func parseTemplate(list string) (Template, bool) {
	if list == "" {
		return nil, true
	}
	template := make(Template, 0, min(strings.Count(list, ",")+1, MaxPorts))
	for entry := range strings.SplitSeq(list, ",") {
		entry, naming := cutNaming(entry)
		entry, isExposed := strings.CutSuffix(entry, "*")
		name, id, _ := strings.Cut(entry, ":")
		digits, protocol, _ := strings.Cut(id, "/")
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || len(template) == MaxPorts {
			return nil, false
		}
		template = append(template, Port{
			Name: name, Naming: naming, IsExposed: isExposed,
			ID: shape.PortID{Number: int32(number), Protocol: corev1.Protocol(protocol)},
		})
	}
	return template, true
}

func cutNaming(entry string) (string, Naming) {
	for _, naming := range []Naming{MayBeLacking, MayNotResolve, ByNumber} {
		if rest, isMarked := strings.CutSuffix(entry, string(naming)); isMarked {
			return rest, naming
		}
	}
	return entry, ByName
}

// IsNewer reports whether the Service has a note from a later release, which must stay as it is.
func IsNewer(svc *corev1.Service) bool {
	return policy.FormatVersion(svc.Annotations[Annotation]) > version
}

// IsInRollout reports, without allocating, whether a desired Service's workload may have old pods.
func IsInRollout(desired *corev1.Service) bool {
	return strings.Contains(desired.Annotations[Annotation], rolloutSection)
}

// IsPortless reports whether a desired Service is there only to keep the live one for old pods.
func IsPortless(desired *corev1.Service) bool {
	return desired != nil && strings.HasSuffix(desired.Annotations[Annotation], portlessSuffix)
}

// Excuse edits and returns the problems of a desired Service, less that of having no ports if it
// is there only for old pods.
func Excuse(desired *corev1.Service, problems field.ErrorList, root *field.Path) field.ErrorList {
	if !IsPortless(desired) {
		return problems
	}
	return slices.DeleteFunc(problems, func(err *field.Error) bool {
		return err.Type == field.ErrorTypeRequired && err.Field == rules.PathOf(root, rules.Ports).String()
	})
}

// find returns the port that a targetPort leads to, or nil if the template does not declare it.
// A number can be declared twice, and then the one with a name is found.
func (t Template) find(target intstr.IntOrString, protocol corev1.Protocol) *Port {
	var found *Port
	for i := range t {
		port := &t[i]
		isTarget := port.ID.Number == target.IntVal
		if target.Type == intstr.String {
			isTarget = port.Name == target.StrVal
		}
		if isTarget && port.ID.Protocol == shape.Protocol(protocol) && (found == nil || found.Name == "") {
			found = port
		}
	}
	return found
}

func (t Template) hasPortsOf(other Template) bool {
	return slices.EqualFunc(t, other, func(a, b Port) bool { return a.Name == b.Name && a.ID == b.ID })
}
