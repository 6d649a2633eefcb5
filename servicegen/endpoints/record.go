package endpoints

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
)

// recordKey is the annotation of a slice that holds its [record].
const recordKey = policy.KeyPrefix + "managed"

const (
	labelsSection = "labels="
	hintsSection  = "spec=trafficDistribution"
)

// A record says what a slice has from its Service, so that it goes when the Service loses it,
// and what others set stays. docs/formats.md has the format.
type record struct {
	labels []string
	hints  bool
}

// readRecord returns a slice's record. One that is absent, unreadable or newer lists nothing.
func readRecord(meta *metav1.ObjectMeta) record {
	var r record
	stored := meta.Annotations[recordKey]
	if policy.FormatVersion(stored) != 1 {
		return r
	}
	for section := range strings.SplitSeq(stored, ";") {
		if list, ok := strings.CutPrefix(section, labelsSection); ok {
			r.labels = strings.Split(list, ",")
		}
		r.hints = r.hints || section == hintsSection
	}
	return r
}

// writeInto edits meta to hold the record. A later release's record stays.
func (r record) writeInto(meta *metav1.ObjectMeta) {
	if policy.FormatVersion(meta.Annotations[recordKey]) > 1 {
		return
	}
	var sections []string
	if len(r.labels) > 0 {
		sections = append(sections, labelsSection+strings.Join(r.labels, ","))
	}
	if r.hints {
		sections = append(sections, hintsSection)
	}
	if len(sections) == 0 {
		delete(meta.Annotations, recordKey)
		return
	}
	meta.Annotations = keys.Put(meta.Annotations, recordKey, "v1;"+strings.Join(sections, ";"))
}
