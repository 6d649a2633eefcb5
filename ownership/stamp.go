package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// StampInto puts the claim on an object of any kind, and reports whether that changed anything.
// It edits obj, so give it a copy of one from a cache.
//
// It replaces any marker but those of other sharers, so ask [Claim.Judge] before stamping a live
// object. Under [NoReference] it leaves a working reference to the owner alone, as that may be
// the caller's own. It fails, with an error that unwraps to a *[field.Error], if the claim rests
// on a reference that cannot be written. After an error, obj is as it was.
func (c Claim) StampInto(obj metav1.Object) (changed bool, err error) {
	if isNil(obj) {
		return false, rules.AsError(field.ErrorList{field.Required(field.NewPath("object"), "")})
	}
	meta := metadataOf(obj)
	if c.isIntact(&meta) {
		return false, nil
	}
	// The caller's labels cannot tell one sharer from another.
	markerSuffices := c.usesOurMarker() || c.usesLabels() && !c.shares()
	if c.usesReference() && !c.writesReferenceIn(meta.key.Namespace) && !markerSuffices {
		problem := fmt.Sprintf("cannot refer to %s, which is in another namespace or cluster: use svckit's marker", c.owner)
		return false, rules.AsError(field.ErrorList{field.Forbidden(rules.PathOf(nil, rules.OwnerReferences), problem)})
	}
	c.stampReference(&meta)
	c.stampMarker(&meta)
	meta.saveTo(obj)
	return meta.edited, nil
}

func (c *Claim) stampReference(meta *metadata) {
	namespace := meta.key.Namespace
	namesOwner := func(ref metav1.OwnerReference) bool { return c.owner.isNamedBy(ref, namespace) }
	namesOwnerByUID := func(ref metav1.OwnerReference) bool { return ref.UID != "" && namesOwner(ref) }
	switch {
	case c.owner.UID == "" && slices.ContainsFunc(meta.references, namesOwnerByUID):
		// We cannot tell a stale reference from a good one.
	case c.writesReferenceIn(namespace):
		meta.setReference(c.reference(), namesOwner)
	default:
		// The garbage collector deletes an object whose owner it cannot find.
		meta.removeReferences(func(ref metav1.OwnerReference) bool {
			isFound := ref.UID == c.owner.UID && c.owner.visibleFrom(namespace)
			return namesOwner(ref) && !isFound
		})
	}
}

// reference returns the owner reference that the policy asks for.
func (c *Claim) reference() metav1.OwnerReference {
	ref := metav1.OwnerReference{Name: c.owner.Name, UID: c.owner.UID}
	ref.APIVersion, ref.Kind = c.owner.GVK.ToAPIVersionAndKind()
	if !c.shares() {
		ref.Controller = ptr.To(true)
	}
	if c.policy.Reference == Controller {
		ref.BlockOwnerDeletion = ptr.To(true)
	}
	return ref
}

// stampMarker leaves meta with our marker, those of the sharers that remain, and no other.
func (c *Claim) stampMarker(meta *metadata) {
	ours := c.markerFor(meta.key)
	isWritten := false
	var sharers []string // The suffixes of their keys.
	for _, found := range c.markersOn(meta).valid {
		switch {
		case c.isOurs(&found) && found.moved:
			// Our id has changed along with our namespace, and a sharer's keys end in it.
			if found.suffix != "" {
				meta.replaceSuffix(found.suffix, names.SharerSuffix(c.id))
			}
		case c.isOurs(&found):
			// An owner without a UID must not erase the one that is stored.
			ours.owner.UID = cmp.Or(c.owner.UID, found.owner.UID)
			isWritten = isWritten || found == ours
		case c.shares() && found.suffix != "" && found.remains(meta.references):
			sharers = append(sharers, found.suffix)
		case found.suffix != "":
			// A sharer that has gone takes all its keys along.
			meta.removeKeys(func(key string) bool { return strings.HasSuffix(key, found.suffix) })
		}
	}
	meta.removeKeys(func(key string) bool {
		suffix, isMarker := markerSuffix(key)
		isOurs := c.usesOurMarker() && suffix == ours.suffix
		return isMarker && !isOurs && !slices.Contains(sharers, suffix)
	})

	if c.usesOurMarker() {
		meta.setLabel(labelKey+ours.suffix, c.id)
		if !isWritten {
			meta.setAnnotation(annotationKey+ours.suffix, ours.encode())
		}
	}
	for key, value := range c.policy.Marker.labels {
		meta.setLabel(key, value)
	}
}

// markerFor returns our marker for an object, as it reads once it is stored.
func (c *Claim) markerFor(object types.NamespacedName) marker {
	stored := c.owner
	stored.GVK.Version = ""
	stored.Terminating = false
	stored.Confirmed = false
	return marker{owner: stored, set: c.policy.Marker.set, controller: c.policy.Name, object: object, suffix: c.suffix()}
}

// Release returns a copy of svc without this owner's reference, marker and
// bookkeeping. The caller's own labels stay while other sharers remain. A
// Service that is not the owner's comes back unchanged.
//
// This is how to hand a Service over, as an orphaned one keeps its marker and is [Foreign] to any other
// owner. Make sure that the old owner no longer desires or prunes it, update it to what Release
// returns, and run the successor with [Adopt]. By hand, remove the label svckit/owner, the annotation
// svckit/claim and any owner reference that is left.
func (c Claim) Release(svc *corev1.Service) *corev1.Service {
	if svc == nil {
		return nil
	}
	released := svc.DeepCopy()
	meta := metadataOf(released)
	judgement := c.judge(&meta)
	if judgement.Verdict != Ours && judgement.Verdict != Reclaimable {
		return released
	}

	meta.removeReferences(func(ref metav1.OwnerReference) bool { return c.owner.isNamedBy(ref, svc.Namespace) })
	if c.hasOwner() {
		meta.removeKeys(func(key string) bool { return strings.HasSuffix(key, names.SharerSuffix(c.id)) })
	}
	if !judgement.Shared {
		meta.removeKeys(policy.IsBookkeeping)
		for key := range c.policy.Marker.labels {
			meta.removeLabel(key)
		}
	}
	meta.saveTo(released)
	return released
}
