package ownership

import "maps"

// Policy says how an owner claims its Services. The zero Policy writes a
// controller reference and svckit's marker, and adopts nothing.
//
// With [NoReference] and [NoMarker], or with no owner and no labels, there is no
// claim: a Service is then ours by name unless it has an owner reference or a
// marker, and nothing can be pruned.
type Policy struct {
	Reference Reference
	Marker    Marker
	Takeover  Takeover
}

// Reference says which owner reference to write. One that the garbage collector
// would act on wrongly is never written: that is, for an owner in another
// namespace or cluster, or one without a UID. The marker then stands alone.
type Reference string

// The kinds of [Reference].
const (
	// Controller is a controller reference with blockOwnerDeletion.
	Controller Reference = ""
	// Shared is a plain reference that other owners may join. The Service goes
	// only with the last of them.
	Shared Reference = "Shared"
	// NoReference leaves deletion to the caller.
	NoReference Reference = "None"
)

// Takeover says which Services without our exact claim may be claimed in place.
// One that another owner holds never is.
type Takeover string

// The levels of [Takeover].
const (
	// Reclaim takes a Service that is [Reclaimable].
	Reclaim Takeover = ""
	// Adopt also takes one that is [Unclaimed].
	Adopt Takeover = "Adopt"
	// NoTakeover takes neither.
	NoTakeover Takeover = "None"
)

// Marker says what, besides an owner reference, marks a Service as ours.
//
// The zero Marker is svckit's own: a label to list by, and an annotation that
// names the owner and the Service itself. It reaches across namespaces and
// clusters, survives a backup, and gives away a hand-made copy.
type Marker struct {
	kind   markerKind
	set    string
	labels map[string]string
}

type markerKind int

const (
	ourMarker markerKind = iota
	callersLabels
	noMarker
)

// InSet is svckit's marker with the name of a set. One owner can reconcile
// several sets apart, and none of them writes or prunes another's Services.
func InSet(name string) Marker { return Marker{set: name} }

// Labels marks Services with the caller's own labels. Together they must be
// unique to the owner, since any Service that has them all may be pruned. It
// needs no [Owner].
func Labels(labels map[string]string) Marker {
	return Marker{kind: callersLabels, labels: maps.Clone(labels)}
}

// NoMarker leaves the claim to the owner reference.
func NoMarker() Marker { return Marker{kind: noMarker} }
