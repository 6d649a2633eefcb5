package translate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// The stored format is described in docs/formats.md.
const (
	stateAnnotation = policy.KeyPrefix + "agreed"
	stateVersion    = 1

	// These are stored as entries, which a release that does not know them ignores.
	targetUIDEntry    plan.Field = "target.uid"
	fromTargetEntry   plan.Field = "target.gave"
	tiedEntry         plan.Field = "target.tied"
	checksLabelsEntry plan.Field = "source.checked"
)

// State is what the two sides last agreed on: a digest of each field and key on
// each side, and none of their values. It is immutable, and the zero State means
// that they never agreed.
type State struct {
	// serial tells two states apart that have the same content.
	serial uint64
	// sourceUID is a digest of the UID of the source that agreed. It is zero while a
	// missing target may be our own doing.
	sourceUID uint64
	// targetUID is the same for the target. It is zero until we have seen that stored.
	targetUID uint64
	// overwritten has digests of the revisions that our last writes replaced. A
	// Service that still has one comes from a cache that lags.
	overwritten digests
	entries     map[plan.Field]digests
	// fromTarget has the keys and optional fields whose value the target gave to the source.
	// Under the preset it has the keys that the target had before the source did.
	fromTarget sets.Set[plan.Field]
	// isTied is true if the target's selector had the tenant labels, or was empty.
	isTied bool
	// checksLabels is false if the State is from a release whose preset let every label cross.
	checksLabels bool
	notes        notes
}

// hasNewerState reports whether a later release has stored a State that we must not overwrite.
func hasNewerState(target *corev1.Service) bool {
	return policy.FormatVersion(target.Annotations[stateAnnotation]) > stateVersion
}

func (s State) isZero() bool { return len(s.entries) == 0 }

// withoutProof returns a state that cannot lead to the delete of a source. It is
// for the times when a missing target may be our own doing.
func (s State) withoutProof() State {
	s.sourceUID = 0
	return s
}

// awaitsTarget reports whether the state is from a create whose result no pass has read yet.
func (s State) awaitsTarget() bool { return !s.isZero() && s.sourceUID == 0 && s.targetUID == 0 }

func (s State) sameContent(other State) bool {
	return s.sourceUID == other.sourceUID && maps.Equal(s.entries, other.entries)
}

// Equal reports whether the two have the same stored form, without making it.
func (s State) Equal(other State) bool {
	if s.isBlank() || other.isBlank() {
		return s.isBlank() == other.isBlank()
	}
	return s.serial == other.serial && s.targetUID == other.targetUID && s.overwritten == other.overwritten &&
		s.isTied == other.isTied && s.checksLabels == other.checksLabels &&
		s.sameContent(other) && s.fromTarget.Equal(other.fromTarget) && maps.Equal(s.notes, other.notes)
}

// isBlank reports whether there is nothing to store.
func (s State) isBlank() bool { return s.entries == nil && len(s.notes) == 0 }

// saysTheSame is sameContent, and also compares what is noted of the fields.
func (s State) saysTheSame(other State) bool {
	sameNotes := maps.Equal(s.notes.answers(), other.notes.answers()) &&
		maps.Equal(s.notes.additions(), other.notes.additions())
	sameFlags := s.isTied == other.isTied && s.checksLabels == other.checksLabels
	return s.sameContent(other) && s.fromTarget.Equal(other.fromTarget) && sameNotes && sameFlags
}

// sameSource reports whether both states saw the very same source, with the same values.
func (s State) sameSource(other State) bool {
	for f := range bothFields(s.entries, other.entries) {
		if s.entries[f].source != other.entries[f].source {
			return false
		}
	}
	return !s.isZero() && s.sourceUID == other.sourceUID
}

// bothFields yields, once each, the fields that either map has.
func bothFields(a, b map[plan.Field]digests) func(yield func(plan.Field) bool) {
	return func(yield func(plan.Field) bool) {
		for f := range a {
			if !yield(f) {
				return
			}
		}
		for f := range b {
			if _, done := a[f]; !done && !yield(f) {
				return
			}
		}
	}
}

// String returns the stored form, which [ParseState] reads. It is empty for the
// zero State.
func (s State) String() string {
	if s.isBlank() {
		return ""
	}
	entries := map[plan.Field]digests{}
	maps.Copy(entries, s.entries)
	for n, sums := range s.notes {
		entries[rules.KeyOf(plan.Field(n.kind), string(n.field))] = sums
	}
	if s.isTied {
		entries[tiedEntry] = digests{1, 1}
	}
	if s.checksLabels {
		entries[checksLabelsEntry] = digests{1, 1}
	}
	if s.targetUID != 0 {
		entries[targetUIDEntry] = digests{s.targetUID, s.targetUID}
	}
	for f := range s.fromTarget {
		entries[rules.KeyOf(fromTargetEntry, string(f))] = digests{1, 1}
	}
	parts := []string{"v1", formatSum(s.serial), formatSum(s.sourceUID), s.overwritten.String()}
	for _, f := range slices.Sorted(maps.Keys(entries)) {
		parts = append(parts, string(f)+"="+entries[f].String())
	}
	return strings.Join(parts, ";")
}

func (d digests) String() string {
	if d.source == d.target {
		return formatSum(d.source)
	}
	return formatSum(d.source) + ":" + formatSum(d.target)
}

func formatSum(sum uint64) string { return strconv.FormatUint(sum, 16) }

// ParseState reads what [State.String] wrote, in this release or an earlier one.
func ParseState(stored string) (State, error) {
	if stored == "" {
		return State{}, nil
	}
	state, ok := parseState(stored)
	if !ok {
		const problem = "is not a sync state that this release can read"
		err := field.Invalid(field.NewPath("state"), text.Shorten(stored, 80), problem)
		return State{}, rules.AsError(field.ErrorList{err})
	}
	return state, nil
}

func parseState(stored string) (State, bool) {
	parts := strings.Split(stored, ";")
	if len(parts) < 4 || parts[0] != "v1" {
		return State{}, false
	}
	serial, serialOK := parseSum(parts[1])
	sourceUID, uidOK := parseSum(parts[2])
	overwritten, overwrittenOK := parseDigests(parts[3])
	if !serialOK || !uidOK || !overwrittenOK {
		return State{}, false
	}
	state := State{serial: serial, sourceUID: sourceUID, overwritten: overwritten}
	state.entries = make(map[plan.Field]digests, len(parts)-4)

	var previous plan.Field
	for _, entry := range parts[4:] {
		name, value, _ := strings.Cut(entry, "=")
		f := plan.Field(name)
		sums, ok := parseDigests(value)
		if !ok || f <= previous {
			return State{}, false
		}
		previous = f
		switch whole, key, _ := rules.SplitKey(f); {
		case f == targetUIDEntry:
			state.targetUID = sums.target
		case whole == fromTargetEntry:
			state.fromTarget = with(state.fromTarget, plan.Field(key))
		case f == tiedEntry:
			state.isTied = true
		case f == checksLabelsEntry:
			state.checksLabels = true
		case noteKind(whole).isKnown():
			state.notes = state.notes.put(noteKind(whole), plan.Field(key), sums)
		default:
			state.entries[f] = sums
		}
	}
	return state, true
}

func parseDigests(stored string) (digests, bool) {
	first, second, differ := strings.Cut(stored, ":")
	source, sourceOK := parseSum(first)
	if !differ {
		return digests{source, source}, sourceOK
	}
	target, targetOK := parseSum(second)
	return digests{source, target}, sourceOK && targetOK
}

func parseSum(digits string) (uint64, bool) {
	sum, err := strconv.ParseUint(digits, 16, 64)
	return sum, err == nil
}

// with returns the set, made if need be, with f in it.
func with(set sets.Set[plan.Field], f plan.Field) sets.Set[plan.Field] {
	if set == nil {
		return sets.New(f)
	}
	return set.Insert(f)
}
