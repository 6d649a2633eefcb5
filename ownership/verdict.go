package ownership

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/detail"
)

// Verdict says how a live Service stands to a claim. [Claim.Judge] states the rules.
type Verdict string

// The verdicts.
const (
	// Foreign is controlled or claimed by another owner or controller, or in another
	// of our sets. No option lets us write it.
	Foreign Verdict = "Foreign"
	// Ours carries our exact claim. Only this verdict permits a delete.
	Ours Verdict = "Ours"
	// Reclaimable carries part of our claim: our owner under another UID, our
	// marker without its reference, or our reference without its marker. That is
	// what a re-created owner, a restored backup, an edited label and an operator's
	// earlier release leave behind.
	Reclaimable Verdict = "Reclaimable"
	// Joinable is shared by owners that have svckit's marker or are of our kind, and
	// our claim is a shared one too.
	Joinable Verdict = "Joinable"
	// Unclaimed has no claim, or a marker that was copied from another Service.
	Unclaimed Verdict = "Unclaimed"
)

// Judgement is a [Verdict] with its circumstances.
type Judgement struct {
	Verdict Verdict
	// Shared is true if our claim is a shared one and another sharer remains.
	Shared bool
	// Holder describes the other owner, for a Service that is foreign or shared.
	Holder string

	findings
}

type findings = detail.Judgement

// ConflictError reports a Service that is not ours to write.
type ConflictError struct {
	// Service names the Service, or the object that [Claim.Judge] was given.
	Service types.NamespacedName
	Judgement

	// kind is what to call the object, if it is no Service.
	kind string
}

// Error says why the Service is not ours to write.
func (e *ConflictError) Error() string {
	kind := cmp.Or(e.kind, "Service")
	switch {
	case e.Verdict == Foreign:
		return fmt.Sprintf("the %s belongs to %s", kind, e.Holder)
	case e.Verdict == Unclaimed:
		return fmt.Sprintf("the %s exists without our claim, and Takeover is not Adopt", kind)
	case e.Shared:
		return fmt.Sprintf("the %s is shared with %s", kind, e.Holder)
	}
	return fmt.Sprintf("the %s has only part of our claim, and takeover is off", kind)
}
