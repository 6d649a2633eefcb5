package ownership

import (
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
)

// The stored format is described in docs/formats.md. A sharer adds "." and its
// id to both keys.
const (
	labelKey      = policy.KeyPrefix + "owner"
	annotationKey = policy.KeyPrefix + "claim"
	markerVersion = 1
	markerHead    = "v1"
)

// marker is the content of one annotation.
type marker struct {
	owner Owner
	set   string
	// controller is empty if the controller that wrote the marker had no name.
	controller string
	// object is what the marker was written for. On any other object it is a copy.
	object types.NamespacedName
	// suffix ends the keys of a sharer, and is empty otherwise.
	suffix string
	// moved is true if the marker was written in another namespace. See Claim.markersOn.
	moved bool
}

type markerPart struct {
	// head is what comes before the value.
	head  string
	value *string
}

// parts lists what is stored, in order.
func (m *marker) parts() [10]markerPart {
	return [...]markerPart{
		{";cluster=", &m.owner.Cluster},
		{";group=", &m.owner.GVK.Group},
		{";kind=", &m.owner.GVK.Kind},
		{";namespace=", &m.owner.Namespace},
		{";name=", &m.owner.Name},
		{";uid=", (*string)(&m.owner.UID)},
		{";set=", &m.set},
		{";serviceNamespace=", &m.object.Namespace},
		{";serviceName=", &m.object.Name},
		{";controller=", &m.controller},
	}
}

func (m *marker) encode() string {
	encoded := markerHead
	for _, part := range m.parts() {
		if *part.value != "" {
			encoded += part.head + url.QueryEscape(*part.value)
		}
	}
	return encoded
}

// parseMarker accepts only what encode writes.
func parseMarker(encoded string) (marker, bool) {
	rest, ok := strings.CutPrefix(encoded, markerHead)
	if !ok {
		return marker{}, false
	}
	var m marker
	for _, part := range m.parts() {
		entry, present := strings.CutPrefix(rest, part.head)
		if !present {
			continue
		}
		escaped, _, _ := strings.Cut(entry, ";")
		value, err := url.QueryUnescape(escaped)
		if err != nil || value == "" || url.QueryEscape(value) != escaped {
			return marker{}, false
		}
		*part.value = value
		rest = entry[len(escaped):]
	}
	return m, rest == "" && m.owner.GVK.Kind != "" && m.owner.Name != ""
}

// remains reports whether a sharer still has a stake: the garbage collector
// removes the reference of one that is gone, but not its marker.
func (m *marker) remains(refs []metav1.OwnerReference) bool {
	if m.owner.UID == "" || !m.owner.visibleFrom(m.object.Namespace) {
		return true // No garbage collector knows of it, so nothing shows that it has gone.
	}
	return slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return ref.UID == m.owner.UID })
}

// markers is what an object's annotations say about its owners.
type markers struct {
	// valid were written for this very object. They are sorted by key.
	valid []marker
	// copied were written for another.
	copied []marker
	// unreadable and newer report annotations that could not be parsed.
	unreadable, newer bool
}

func readMarkers(meta *metadata) markers {
	var found markers
	for key, encoded := range meta.annotations {
		suffix, isMarker := suffixOf(key, annotationKey)
		if !isMarker {
			continue
		}
		m, readable := parseMarker(encoded)
		m.suffix = suffix
		switch {
		case !readable && policy.FormatVersion(encoded) > markerVersion:
			found.newer = true
		case !readable:
			found.unreadable = true
		case m.object != meta.key:
			found.copied = append(found.copied, m)
		default:
			found.valid = append(found.valid, m)
		}
	}
	slices.SortFunc(found.valid, bySuffix)
	return found
}

func bySuffix(a, b marker) int { return strings.Compare(a.suffix, b.suffix) }

// markersOn is readMarkers, but it knows a backup that was restored under another
// namespace. The markers of that look copied, but the object has kept its name, and
// our owner has come along from the same namespace. They then count as valid, and as moved.
func (c *Claim) markersOn(meta *metadata) markers {
	found := readMarkers(meta)
	cameAlong := func(m marker) bool {
		wasBeside := m.owner.Namespace == m.object.Namespace
		m.owner.Namespace = meta.key.Namespace
		return wasBeside && c.isOurs(&m)
	}
	wasRenamed := func(m marker) bool { return m.object.Name != meta.key.Name }
	if !slices.ContainsFunc(found.copied, cameAlong) || slices.ContainsFunc(found.copied, wasRenamed) {
		return found
	}
	for _, m := range found.copied {
		if m.owner.Namespace == m.object.Namespace {
			m.owner.Namespace = meta.key.Namespace
		}
		m.object = meta.key
		m.moved = true
		found.valid = append(found.valid, m)
	}
	found.copied = nil
	slices.SortFunc(found.valid, bySuffix)
	return found
}

// markerSuffix reports whether key is that of a marker's label or annotation.
func markerSuffix(key string) (suffix string, isMarker bool) {
	if suffix, ok := suffixOf(key, labelKey); ok {
		return suffix, true
	}
	return suffixOf(key, annotationKey)
}

// suffixOf reports whether key is base, alone or with a sharer's suffix.
func suffixOf(key, base string) (suffix string, ok bool) {
	suffix, hasBase := strings.CutPrefix(key, base)
	isSharers := len(suffix) == 1+names.OwnerIDLength && suffix[0] == '.'
	return suffix, hasBase && (suffix == "" || isSharers)
}
