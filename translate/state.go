package translate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

// The stored formats are described in docs/formats.md.
const (
	stateAnnotation   = rules.KeyPrefix + "agreed"
	receiptAnnotation = rules.KeyPrefix + "received"
	restoreAnnotation = rules.KeyPrefix + "restore"
)

// State is what the two sides last agreed on: a digest of each field and key on
// each side, and none of their values. It is immutable, and the zero State means
// that they never agreed.
type State struct {
	// serial tells two states apart that have the same content.
	serial uint64
	// of is a digest of the source's UID. In a receipt, it is of the state amended.
	of      uint64
	entries map[plan.Field]digests
}

// digests holds one field's digest on each side. Zero is absent or the default.
type digests struct{ source, target uint64 }

func (d digests) on(side Side) uint64 { return pick(side, d.source, d.target) }

// Agree returns the State in which source and target, as given, are in agreement.
// Use it to carry on from the last copies that another syncer saw.
func Agree(source, target *corev1.Service, opts Options) (State, error) {
	if err := validateCopy(source, "source", &opts); err != nil {
		return State{}, err
	}
	if target == nil {
		return State{}, rules.AsError(field.ErrorList{field.Required(field.NewPath("target"), "")})
	}
	seen, err := opts.observe(source, target)
	return seen.state, err
}

func (s State) isZero() bool { return s.entries == nil }

func (s State) sameContent(other State) bool {
	return s.of == other.of && maps.Equal(s.entries, other.entries)
}

// String returns the stored form, which [ParseState] reads. It is empty for the
// zero State.
func (s State) String() string {
	if s.isZero() {
		return ""
	}
	text := []byte("v1;")
	text = append(strconv.AppendUint(text, s.serial, 16), ';')
	text = strconv.AppendUint(text, s.of, 16)
	for _, f := range slices.Sorted(maps.Keys(s.entries)) {
		entry := s.entries[f]
		text = append(append(append(text, ';'), f...), '=')
		if text = strconv.AppendUint(text, entry.source, 16); entry.target != entry.source {
			text = strconv.AppendUint(append(text, ':'), entry.target, 16)
		}
	}
	return string(text)
}

// ParseState reads what [State.String] wrote, in this release or an earlier one.
func ParseState(text string) (State, error) {
	if text == "" {
		return State{}, nil
	}
	rest, ok := strings.CutPrefix(text, "v1;")
	number := func(digits string) uint64 {
		n, err := strconv.ParseUint(digits, 16, 64)
		ok = ok && err == nil
		return n
	}
	serial, rest, _ := strings.Cut(rest, ";")
	of, rest, more := strings.Cut(rest, ";")
	s := State{serial: number(serial), of: number(of), entries: make(map[plan.Field]digests, strings.Count(rest, "="))}
	for previous := ""; more && ok; {
		var entry string
		entry, rest, more = strings.Cut(rest, ";")
		name, pair, _ := strings.Cut(entry, "=")
		source, target, differ := strings.Cut(pair, ":")
		d := digests{source: number(source)}
		if d.target = d.source; differ {
			d.target = number(target)
		}
		s.entries[plan.Field(name)], ok, previous = d, ok && name > previous, name
	}
	if !ok {
		return State{}, rules.AsError(field.ErrorList{field.Invalid(field.NewPath("state"), rules.Shorten(text, 80), "is not a sync state that this release can read")})
	}
	return s, nil
}

// A receipt goes on the source along with the edits that it receives, and amends
// the state on the target for those fields. If we stop before the state is written,
// the next pass so knows that they were no edits of the source's own. It names the
// state by a hash that includes the target's UID, which a tenant cannot know, and
// lapses as soon as that state is replaced.
func receiptFor(target *corev1.Service) uint64 {
	return names.Sum(string(target.UID), target.Annotations[stateAnnotation])
}

// openReceipt returns the entries of the source's receipt, unless it has lapsed.
func openReceipt(source, target *corev1.Service) map[plan.Field]digests {
	if receipt, err := ParseState(source.Annotations[receiptAnnotation]); err == nil && !receipt.isZero() && receipt.of == receiptFor(target) {
		return receipt.entries
	}
	return nil
}
