package translate

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/servicegen/plan"
)

const receiptAnnotation = policy.KeyPrefix + "received"

// receipt has the digests of what a source took from its target since the stored State
// was written. It goes on the source in the same write as the values. If we stop before
// the next State is stored, the next pass so knows that they were no edits of the source's.
//
// The source's user can edit a receipt, so it is trusted only so far: it can have the
// source take the target's value once more, or make the source's value count as an edit.
// It can never make two values that differ pass for agreed.
type receipt map[plan.Field]digests

// receiptSeal ties a receipt to the State on a target. The receipt lapses when that is replaced.
// The first release sealed with the target's UID, which a recreate that is undone changes.
func receiptSeal(target *corev1.Service, uid types.UID) uint64 {
	return names.Sum(names.Hash(32, string(uid), target.Annotations[stateAnnotation]))
}

// openReceipt returns the source's receipt, or nil if it has none or that has lapsed.
func openReceipt(source, target *corev1.Service) receipt {
	// A receipt has the form of a State, with the seal in place of the source's UID.
	stored, ok := parseState(source.Annotations[receiptAnnotation])
	if !ok || stored.sourceUID != receiptSeal(target, "") && stored.sourceUID != receiptSeal(target, target.UID) {
		return nil
	}
	return stored.entries
}

// sealedFor returns the receipt as it is stored. It also lists all that the target has added
// to the source, since the State that says so is lost with the target.
func (r receipt) sealedFor(target *corev1.Service, added notes) string {
	return State{sourceUID: receiptSeal(target, ""), entries: r, notes: added, checksLabels: true}.String()
}

// amend returns the state with the receipt's entries in place of its own.
func (r receipt) amend(state State) State {
	if !state.isZero() {
		state.entries = maps.Clone(state.entries)
		maps.Copy(state.entries, r)
	}
	return state
}

// withReceipt returns a copy of source that carries the receipt, if receipts are stored.
func (w *writer) withReceipt(source *corev1.Service, received receipt, target *corev1.Service) *corev1.Service {
	source = source.DeepCopy()
	if w.CallerKeepsState {
		return source
	}
	all := receipt{}
	maps.Copy(all, openReceipt(w.Source, target)) // Several passes in a row may stop halfway.
	maps.Copy(all, received)
	source.Annotations = keys.Put(source.Annotations, receiptAnnotation, all.sealedFor(target, w.next.notes.additions()))
	return source
}
