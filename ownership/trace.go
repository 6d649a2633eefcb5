package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// trace is how much of one half of our claim an object shows.
type trace int

const (
	absent trace = iota
	// stale names our owner, but not as we would now: the UID or the form is another.
	stale
	exact
)

// satisfies reports whether the trace will do for an exact claim, given whether the
// policy writes that half at all.
func (t trace) satisfies(isWritten bool) bool { return t == exact || t == absent && !isWritten }

func (c *Claim) traceOfReference(meta *metadata) trace {
	result := absent
	for _, ref := range meta.references {
		if !c.isNamedBy(ref, meta) {
			continue
		}
		shouldControl := !c.shares()
		if ref.UID != c.owner.UID || c.usesReference() && isController(ref) != shouldControl {
			return stale
		}
		result = exact
	}
	return result
}

func (c *Claim) traceOfMarker(meta *metadata, found markers) trace {
	result := absent
	for _, m := range found.valid {
		if !c.isOurs(&m) {
			continue
		}
		m.controller = c.policy.Name // The name is judged apart.
		if !c.usesOurMarker() || m != c.markerFor(meta.key) {
			return stale
		}
		result = exact
	}
	if c.usesLabels() && labels.ValidatedSetSelector(c.policy.Marker.labels).Matches(labels.Set(meta.labels)) {
		return exact
	}
	return result
}

// lacksName reports whether our owner's marker does not say that it is our controller's. A set
// says so as well as a name does.
func (c *Claim) lacksName(found markers) bool {
	return slices.ContainsFunc(found.valid, func(m marker) bool {
		return c.isOurs(&m) && m.set == "" && !c.isOurController(&m)
	})
}

// examine says how a reclaimable claim came to be so.
func (c *Claim) examine(meta *metadata, found markers, isExactButForName bool) findings {
	result := findings{LacksOnlyName: isExactButForName}
	i := slices.IndexFunc(found.valid, func(m marker) bool { return c.isOurs(&m) })
	if i < 0 || c.owner.UID == "" {
		return result
	}
	m := found.valid[i]
	hasReference := slices.ContainsFunc(meta.references, func(ref metav1.OwnerReference) bool {
		return ref.UID == c.owner.UID
	})
	result.IsOrphaned = m.owner.UID == c.owner.UID && c.writesReferenceIn(meta.key.Namespace) && !hasReference
	result.IsInherited = m.owner.UID != c.owner.UID && m.owner.UID != "" &&
		c.usesOurMarker() && !m.moved && !c.lacksName(found)
	return result
}
