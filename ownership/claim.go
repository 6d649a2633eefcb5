package ownership

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/rules"
)

// Claim is how one owner marks and recognises its Services. The zero Claim has
// no owner and marks nothing.
type Claim struct {
	owner  Owner
	policy Policy
	// id is the owner's hash, or empty if there is no owner.
	id string
	// listed and recorded are the arguments of Ignoring.
	listed, recorded []types.UID
}

// NewClaim checks an owner and a policy and joins them. Its error unwraps to a
// *[field.Error] for each problem.
func NewClaim(owner Owner, policy Policy) (Claim, error) {
	policy = policy.withoutDefaultNames()
	errs := append(policy.validate(), validateOwner(owner, policy)...)
	if len(errs) > 0 {
		return Claim{}, rules.AsError(errs)
	}
	policy.FormerNames = slices.Clone(policy.FormerNames)
	claim := Claim{owner: owner, policy: policy}
	if claim.hasOwner() {
		claim.id = names.OwnerID(owner.Cluster, owner.GVK.GroupKind(), owner.Namespace, owner.Name)
	}
	return claim, nil
}

func validateOwner(owner Owner, policy Policy) field.ErrorList {
	if owner == (Owner{}) {
		if policy.Reference == Shared || policy.Marker.set != "" {
			return field.ErrorList{field.Required(field.NewPath("Owner"), "sharing and sets need an owner")}
		}
		return nil
	}
	var errs field.ErrorList
	if owner.Name == "" {
		errs = append(errs, field.Required(field.NewPath("Owner", "Name"), ""))
	}
	// Only a reference spells out the version.
	lacksVersion := owner.GVK.Version == "" && policy.Reference != NoReference
	if owner.GVK.Kind == "" || lacksVersion {
		errs = append(errs, field.Required(field.NewPath("Owner", "GVK"), "needs a version and a kind"))
	}
	return errs
}

// Selector returns the label selector for listing the owner's Services, in all
// its sets. It may match others too, so [Claim.Judge] has the last word. With
// only a reference it matches everything. With no claim at all, ok is false.
func (c Claim) Selector() (selector labels.Selector, ok bool) {
	switch {
	case c.usesOurMarker():
		return labels.ValidatedSetSelector{labelKey + c.suffix(): c.id}, true
	case c.usesLabels():
		return labels.SelectorFromValidatedSet(c.policy.Marker.labels), true
	case c.usesReference():
		return labels.Everything(), true
	}
	return labels.Nothing(), false
}

// Ignoring returns a claim whose [Claim.Judge] takes the caller's own owner references for no
// sign of another owner. The listed ones are those that the caller asks for now. The recorded
// ones are those that a note on the object says it set earlier. Such a note does not say whose
// it is, so they are ignored only on an object that shows our claim, or if there is no claim.
// A reference without a UID goes by its kind, group and name, as in "Deployment.apps/web".
func (c Claim) Ignoring(listed, recorded []types.UID) Claim {
	c.listed = slices.Clone(listed)
	c.recorded = slices.Clone(recorded)
	return c
}

// suffix returns what ends this owner's keys, which is nothing unless it shares.
func (c *Claim) suffix() string {
	if c.shares() {
		return names.SharerSuffix(c.id)
	}
	return ""
}

func (c *Claim) hasOwner() bool      { return c.owner.Name != "" }
func (c *Claim) usesOurMarker() bool { return c.hasOwner() && c.policy.Marker.kind == ourMarker }
func (c *Claim) usesLabels() bool    { return c.policy.Marker.kind == callersLabels }
func (c *Claim) usesReference() bool { return c.hasOwner() && c.policy.Reference != NoReference }
func (c *Claim) shares() bool        { return c.policy.Reference == Shared }

// writesReferenceIn reports whether an object in the namespace gets an owner reference.
func (c *Claim) writesReferenceIn(namespace string) bool {
	return c.usesReference() && c.owner.visibleFrom(namespace)
}

// isOurs reports whether a marker names our owner, under any UID.
func (c *Claim) isOurs(m *marker) bool { return m.owner.sameAs(c.owner) }

// isOurController reports whether a marker names our controller, as it is or was called.
func (c *Claim) isOurController(m *marker) bool {
	return m.controller == c.policy.Name || slices.Contains(c.policy.FormerNames, m.controller)
}

func (c *Claim) writesMarker() bool   { return c.usesOurMarker() || c.usesLabels() }
func (c *Claim) claimsAnything() bool { return c.writesMarker() || c.usesReference() }
