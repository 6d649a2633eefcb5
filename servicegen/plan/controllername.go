package plan

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
)

// With no claim there is no marker to hold the controller's name, so an annotation says whose the
// record is. Two controllers would otherwise both take it for theirs, and undo each other's writes.
// The stored format is described in docs/formats.md.
const (
	controllerAnnotation = policy.KeyPrefix + "controller"
	controllerVersion    = 1
	controllerHead       = "v1;name="
)

// nameToStore returns the value of the annotation, or "" if we write none. A record under a key of
// the caller's own needs no name.
func (p *planner) nameToStore() string {
	if p.hasClaim || p.merger.recordKey != defaultRecordKey || p.Ownership.Name == "" {
		return ""
	}
	return controllerHead + url.QueryEscape(p.Ownership.Name)
}

// otherController describes the controller whose record live has, if that is not us.
func (p *planner) otherController(live *corev1.Service) string {
	stored := live.Annotations[controllerAnnotation]
	// One that keeps a record under a key of its own has chosen to write beside others.
	if key := p.Merge.Record.annotation(); stored == "" || key != "" && key != defaultRecordKey {
		return ""
	}
	if policy.FormatVersion(stored) > controllerVersion {
		return "a controller that uses a newer release of svckit"
	}
	escaped, hasHead := strings.CutPrefix(stored, controllerHead)
	name, err := url.QueryUnescape(escaped)
	isReadable := hasHead && err == nil && name != ""
	if !isReadable || name == p.Ownership.Name || slices.Contains(p.Ownership.FormerNames, name) {
		return ""
	}
	return fmt.Sprintf("the controller %q", name)
}

// stampName edits svc to have the name that we store, or none, and reports whether that changed it.
func (m *merger) stampName(svc *corev1.Service) bool {
	switch {
	case m.recordKey != defaultRecordKey || svc.Annotations[controllerAnnotation] == m.storedName:
		return false
	case m.storedName == "":
		delete(svc.Annotations, controllerAnnotation)
	default:
		svc.Annotations = keys.Put(svc.Annotations, controllerAnnotation, m.storedName)
	}
	return true
}
