package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/text"
)

// A recreate that the server refused, or did not keep, leaves a note on the Service. So does a
// refused write for which the Service had made way. Without the note, every pass would delete or
// move the Service again.
// The stored format is described
// in docs/formats.md.
const (
	noteAnnotation   = policy.KeyPrefix + "recreate"
	noteVersion      = 1
	noteDigestLength = 16
	notePrefixLength = len("v1;") + noteDigestLength + len(";")
	// maxNoteReason is in bytes.
	maxNoteReason = 512
)

func hasRecreateNote(svc *corev1.Service) bool {
	return svc != nil && metav1.HasAnnotation(svc.ObjectMeta, noteAnnotation)
}

// notePrefix returns the start of every note for a desired Service.
func notePrefix(desired *corev1.Service) string {
	withoutOurs := func(entries map[string]string) map[string]string {
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(key, _ string) bool { return policy.IsBookkeeping(key) })
		return entries
	}
	encoded, _ := json.Marshal(struct { // These types always encode.
		Labels      map[string]string  `json:"labels,omitempty"`
		Annotations map[string]string  `json:"annotations,omitempty"`
		Spec        corev1.ServiceSpec `json:"spec"`
	}{withoutOurs(desired.Labels), withoutOurs(desired.Annotations), desired.Spec})
	return fmt.Sprintf("v%d;%s;", noteVersion, names.Hash(noteDigestLength, string(encoded)))
}

// putNote edits svc to say why the recreate for desired failed.
func putNote(svc, desired *corev1.Service, why string) {
	note := notePrefix(desired) + text.Shorten(text.EventMessage(why), maxNoteReason)
	svc.Annotations = keys.Put(svc.Annotations, noteAnnotation, note)
}

// standingNote returns the reason in live's note, if that was left for this desired
// Service. A note from a newer release stands whatever is desired.
func standingNote(live, desired *corev1.Service) (why string, stands bool) {
	note := live.Annotations[noteAnnotation]
	if policy.FormatVersion(note) > noteVersion {
		return "noted by a newer release of svckit", true
	}
	return strings.CutPrefix(note, notePrefix(desired))
}

// desiredOf returns what a note stands for when the server did not keep the fields. Of a body
// that is only their values: the rest, such as its allocations, differs after each recreate.
func (g *goal) desiredOf(fields []Field) *corev1.Service {
	if !g.isBody {
		return g.desired
	}
	part := &corev1.Service{}
	for f := range rules.SpecFields {
		if slices.Contains(fields, f.Field) {
			f.Copy(&part.Spec, &g.desired.Spec)
		}
	}
	return part
}

// checkNote blocks a recreate that has failed before, and one whose failure could not
// be noted.
func (g *goal) checkNote(live *corev1.Service) error {
	for _, desired := range []*corev1.Service{g.desired, g.desiredOf(g.frozen)} {
		if why, stands := standingNote(live, desired); stands {
			return needsRecreate(live, g.frozen, "which has failed before "+describeFailure(why))
		}
	}
	noted := live.DeepCopy()
	putNote(noted, g.desired, strings.Repeat("x", maxNoteReason))
	if apivalidation.ValidateAnnotationsSize(noted.Annotations) != nil {
		return needsRecreate(live, g.frozen, "but its annotations leave no room to note a failure")
	}
	return nil
}

// withoutStaleNote adds to merged the removal of a note that was left for another
// desired Service, so that it does not block a return to that one.
func (m *merger) withoutStaleNote(live, desired *corev1.Service, merged Merged) Merged {
	if !hasRecreateNote(live) {
		return merged
	}
	note := live.Annotations[noteAnnotation]
	isForTheSet := m.notedForSet.Has(note[:min(len(note), notePrefixLength)])
	if _, stands := standingNote(live, desired); stands || isForTheSet {
		return merged
	}
	if merged.Service == nil {
		merged.Service = live.DeepCopy()
	}
	delete(merged.Service.Annotations, noteAnnotation)
	merged.Changes = diff(live, merged.Service)
	return merged
}

func describeFailure(why string) string {
	return fmt.Sprintf("(%s); to try again, change the desired Service or remove the annotation %s",
		text.Printable(text.Shorten(why, maxNoteReason)), noteAnnotation)
}

// failureNotedOn describes why the step's write failed when holder last made way for it, if it did.
func (s Step) failureNotedOn(holder *corev1.Service) string {
	if s.goal == nil || !hasRecreateNote(holder) {
		return ""
	}
	if why, stands := standingNote(holder, s.goal.desired); stands {
		return describeFailure(why)
	}
	return ""
}

// notePrefixes returns that of each member, or nil if no live Service has a note.
func (p *planner) notePrefixes(live []*corev1.Service) sets.Set[string] {
	if !slices.ContainsFunc(live, hasRecreateNote) {
		return nil
	}
	prefixes := make(sets.Set[string], len(p.set))
	for _, member := range p.set {
		prefixes.Insert(notePrefix(member.Service))
	}
	return prefixes
}

// PutRefusal implements [detail.Notes].
func (g *goal) PutRefusal(svc *corev1.Service, refusal error) {
	putNote(svc, g.desired, "the server refused it: "+refusal.Error())
}

// PutNotKept implements [detail.Notes].
func (g *goal) PutNotKept(stored *corev1.Service, notKept []Field) {
	frozen := slices.Concat(g.frozen, g.nextMerge(stored).Frozen)
	var lost []Field
	for _, f := range notKept {
		if slices.Contains(frozen, f) && !slices.Contains(lost, f) {
			lost = append(lost, f)
		}
	}
	if len(lost) > 0 {
		putNote(stored, g.desiredOf(lost), "the server did not keep "+joinFields(lost))
	}
}
