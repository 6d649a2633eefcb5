package ownership

import (
	"cmp"
	"maps"
	"slices"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// Policy says how an owner claims its Services. The zero Policy writes a
// controller reference and svckit's marker, and adopts nothing.
//
// With [NoReference] and [NoMarker], or with no owner and no labels, there is no
// claim, and nothing can be pruned.
//
// A Service follows a change of Reference in place, but a change from Shared is a conflict while
// another sharer remains. One whose set is renamed belongs to the old set: see [Claim.Release].
//
// # Sharing
//
// Each sharer has its own marker and record. While another remains, a sharer may add its reference and
// any missing label or annotation. It may change or remove a key that only it set, and reset such an
// optional field. Any other difference is a conflict. A prune withdraws its claim, and deletes the
// Service only if it is the last.
//
// Sharers that a reference can reach and those that it cannot do not mix, as the garbage collector
// would delete the Service with the last reference. One without a reference counts as present until it
// withdraws, so run a teardown for it. Under [NoMarker], the record of a sharer that the garbage
// collector removed stays behind.
type Policy struct {
	// Name is your controller's, such as "cache-operator". svckit's marker holds it, so that two
	// controllers can each give one owner Services. It is also the default field manager, and
	// the default manager of a member's slices.
	Name string
	// FormerNames are the names that your controller used to have. A Service that has one of
	// them is yours, and gets Name. A Service with any other name is [Foreign]. List "" only if
	// no other controller gives your owners Services: those without a name are then yours to prune.
	FormerNames []string

	Reference Reference
	Marker    Marker
	Takeover  Takeover
}

// withoutDefaultNames turns a default that is spelt out, as in a flag, into its constant.
func (p Policy) withoutDefaultNames() Policy {
	if p.Reference == controllerName {
		p.Reference = Controller
	}
	if p.Takeover == reclaimName {
		p.Takeover = Reclaim
	}
	return p
}

var (
	policyPath = field.NewPath("Policy")
	namePath   = policyPath.Child("Name")
)

func (p Policy) validate() field.ErrorList {
	errs := slices.Concat(
		rules.ChildOneOf(policyPath, "Reference", cmp.Or(p.Reference, controllerName),
			controllerName, NonBlocking, Shared, NoReference),
		rules.ChildOneOf(policyPath, "Takeover", cmp.Or(p.Takeover, reclaimName), reclaimName, Adopt, NoTakeover),
	)
	errs = append(errs, p.validateNames()...)
	if p.Marker.kind == callersLabels {
		errs = append(errs, validateLabels(p.Marker.labels, policyPath.Child("Marker"))...)
	}
	return errs
}

func (p Policy) validateNames() field.ErrorList {
	// A name is also a field manager, and so has the same limits.
	errs := metav1validation.ValidateFieldManager(p.Name, namePath)
	if p.Name == "" && slices.ContainsFunc(p.FormerNames, func(name string) bool { return name != "" }) {
		errs = append(errs, field.Required(namePath, "FormerNames needs a present one"))
	}
	return errs
}

func validateLabels(labels map[string]string, path *field.Path) field.ErrorList {
	if len(labels) == 0 {
		return field.ErrorList{field.Required(path, "no labels would match every Service")}
	}
	errs := apiserver.ValidateLabels(labels, path)
	for key := range labels {
		if policy.IsBookkeeping(key) {
			errs = append(errs, field.Forbidden(path.Key(key), "is reserved for svckit"))
		}
	}
	return rules.InOrder(errs)
}

// Reference says which owner reference to write. None is written for an owner in
// another namespace or cluster, because the garbage collector would not find that owner and would
// delete the Service. The marker then stands alone.
type Reference string

// The kinds of [Reference].
const (
	// Controller is a controller reference with blockOwnerDeletion. It may also be
	// spelt "Controller".
	Controller Reference = ""
	// NonBlocking is a controller reference without blockOwnerDeletion. It needs no
	// permission on the owner's finalizers, and deleting the owner in the foreground
	// does not wait for the Service.
	NonBlocking Reference = "NonBlocking"
	// Shared is a plain reference that other owners may join. The Service goes
	// only with the last of them.
	Shared Reference = "Shared"
	// NoReference leaves deletion to the caller. plan.Compute removes a reference to
	// the owner that is already there, unless the desired Service lists it.
	NoReference Reference = "None"

	controllerName Reference = "Controller"
)

// Takeover says which Services without our exact claim may be claimed in place.
// A Service that another owner holds is never claimed.
type Takeover string

// The levels of [Takeover].
const (
	// Reclaim takes a Service that is [Reclaimable]. It may also be spelt "Reclaim".
	Reclaim Takeover = ""
	// Adopt also takes one that is [Unclaimed].
	Adopt Takeover = "Adopt"
	// NoTakeover takes neither, except for a claim that lacks only the controller's name.
	NoTakeover Takeover = "None"

	reclaimName Takeover = "Reclaim"
)

// Marker says what, besides an owner reference, marks a Service as ours.
//
// The zero Marker is svckit's own: a label to list by, and an annotation that
// names the owner and the Service itself. It reaches across namespaces and
// clusters, survives a backup, and gives away a hand-made copy.
//
// It names its object without the kind, so it cannot give away a copy between two kinds of one name.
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
//
// They cannot give away a hand-made copy, and they must tell two controllers of one owner apart. An
// edit of one is repaired only if the controller reference has the owner's UID. Another owner that has
// no reference and other label keys cannot be seen, so [Adopt] would take its Service.
func Labels(labels map[string]string) Marker {
	return Marker{kind: callersLabels, labels: maps.Clone(labels)}
}

// NoMarker leaves the claim to the owner reference.
func NoMarker() Marker { return Marker{kind: noMarker} }
