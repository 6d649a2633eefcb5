package ownership

import (
	"github.com/svckit/svckit/internal/shape"
)

// isIntact is the quick path of a pass that finds no change. It reports whether an object has
// our controller reference and marker just as we write them, and no other. False tells nothing:
// it is also the answer for every claim but a controller reference with svckit's marker.
func (c *Claim) isIntact(meta *metadata) bool {
	if c.shares() || !c.usesOurMarker() || !c.writesReferenceIn(meta.key.Namespace) {
		return false
	}
	hasOnlyOurReference := len(meta.references) == 1 && shape.SameReference(meta.references[0], c.reference())
	if !hasOnlyOurReference || meta.isTranslated || meta.labels[labelKey] != c.id {
		return false
	}
	stored, isReadable := parseMarker(meta.annotations[annotationKey])
	return isReadable && stored == c.markerFor(meta.key) &&
		countMarkerKeys(meta.labels) == 1 && countMarkerKeys(meta.annotations) == 1
}

func countMarkerKeys(entries map[string]string) int {
	count := 0
	for key := range entries {
		if _, isMarker := markerSuffix(key); isMarker {
			count++
		}
	}
	return count
}
