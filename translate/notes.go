package translate

import (
	"maps"

	"github.com/svckit/svckit/servicegen/plan"
)

// notes is what a State knows of single fields besides their agreed digests.
type notes map[note]digests

type note struct {
	kind  noteKind
	field plan.Field
}

// noteKind is stored, and described in docs/formats.md.
type noteKind string

const (
	// sourceAnswered and targetAnswered say that a side's server stored something else than we sent.
	// That side's digest is of what it stored, and the other side's of what it was to follow.
	sourceAnswered noteKind = "source.answered"
	targetAnswered noteKind = "target.answered"
	// targetLacks is targetAnswered for an answer that dropped a restriction.
	targetLacks noteKind = "target.lacks"
	// targetAdded has the source's digest of a value that it had none of before the target gave it.
	targetAdded noteKind = "target.added"
	// sourceCreated and targetCreated have no field. They have the digest of the UID that our create got.
	sourceCreated noteKind = "source.created"
	targetCreated noteKind = "target.created"
)

func (k noteKind) isAnswer() bool {
	return k == sourceAnswered || k == targetAnswered || k == targetLacks
}

func (k noteKind) isKnown() bool {
	return k.isAnswer() || k == targetAdded || k == sourceCreated || k == targetCreated
}

// put returns n, made if need be, with the note. A field has only one answer from the target.
func (n notes) put(kind noteKind, f plan.Field, sums digests) notes {
	if n == nil {
		n = notes{}
	}
	if kind == targetAnswered || kind == targetLacks {
		delete(n, note{targetAnswered, f})
		delete(n, note{targetLacks, f})
	}
	n[note{kind, f}] = sums
	return n
}

func (n notes) has(kind noteKind, f plan.Field) bool {
	_, ok := n[note{kind, f}]
	return ok
}

// joined returns a copy of n with the other notes on top.
func (n notes) joined(other notes) notes {
	n = maps.Clone(n)
	for key, sums := range other {
		n = n.put(key.kind, key.field, sums)
	}
	return n
}

// only returns a copy of the notes of the chosen kinds.
func (n notes) only(isChosen func(noteKind) bool) notes {
	var chosen notes
	for key, sums := range n {
		if isChosen(key.kind) {
			chosen = chosen.put(key.kind, key.field, sums)
		}
	}
	return chosen
}

func (n notes) answers() notes { return n.only(noteKind.isAnswer) }

func (n notes) additions() notes {
	return n.only(func(kind noteKind) bool { return kind == targetAdded })
}
