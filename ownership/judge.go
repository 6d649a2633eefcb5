package ownership

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

// Judge says whose a live Service is. A claim has two halves, an owner reference and
// a marker, and a Service may show all, part or none of each. The first of these rules
// that fits gives the verdict:
//
//  1. It is [Foreign] if someone holds it alone: another controller, the owner of a
//     marker that is not a sharer's, another of our own sets, a controller of another
//     name, or the source of which it is a translated copy.
//     One of our [Labels] with another value means another owner
//     too, unless the controller has our UID. So does a marker from a newer release,
//     and, if our owner has no UID, a reference or marker that names it with one.
//  2. If we do not share, it is Foreign while a sharer with svckit's marker remains. If
//     it shows nothing of our claim, any owner reference or past sharer makes it Foreign.
//  3. It is [Unclaimed] if its marker was copied from another Service, since its
//     references were then copied too. A Service that was restored under another
//     namespace, together with our owner, is no copy.
//  4. It is [Ours] if it shows each half that the policy writes, with our UID, and no
//     stale or unreadable form of either, such as one with another UID. With no claim at
//     all, any Service that gets this far is ours.
//  5. It is [Reclaimable] if it shows any part of our claim. That includes a marker with no
//     name and no set, if we have a name: any controller of the owner may have written it.
//  6. If others share it, it is [Joinable] where we can join them, and Foreign otherwise.
//  7. Anything else is Unclaimed.
//
// The error is a *[ConflictError] if the policy's [Takeover] does not let us write a
// Service with that verdict. The Judgement is valid either way. A nil Service is
// Unclaimed, with no error. The rules are the same for an object of any other kind.
func (c Claim) Judge(live metav1.Object) (Judgement, error) {
	if isNil(live) {
		return Judgement{Verdict: Unclaimed}, nil
	}
	meta := metadataOf(live)
	if c.isIntact(&meta) {
		return Judgement{Verdict: Ours}, nil
	}
	judgement := c.judge(&meta)
	if c.mayWrite(judgement) {
		return judgement, nil
	}
	conflict := &ConflictError{Service: meta.key, Judgement: judgement}
	if _, isService := live.(*corev1.Service); !isService {
		conflict.kind = cmp.Or(builtInKind(reflect.TypeOf(live)).Kind, "object")
	}
	return judgement, conflict
}

func (c *Claim) mayWrite(judgement Judgement) bool {
	switch judgement.Verdict {
	case Ours, Joinable:
		return true
	case Reclaimable:
		return c.policy.Takeover != NoTakeover || judgement.LacksOnlyName
	case Unclaimed:
		return c.policy.Takeover == Adopt
	}
	return false
}

// judge gives the verdict. The numbers are those of the rules in the comment on Judge.
func (c *Claim) judge(meta *metadata) Judgement {
	found := c.markersOn(meta)
	reference := c.traceOfReference(meta)
	mark := c.traceOfMarker(meta, found)
	isCopy := len(found.copied) > 0
	showsOurs := !isCopy && (reference != absent || mark != absent)
	foreign := c.foreignReferences(meta, showsOurs)

	// 1. Someone holds it alone.
	holder := cmp.Or(controllerAmong(foreign), c.otherMarker(meta, found), c.otherLabel(meta))
	if holder != "" {
		return Judgement{Verdict: Foreign, Holder: holder}
	}
	if namesake := c.storedNamesake(meta, found); namesake != "" {
		return Judgement{Verdict: Foreign, Holder: namesake, findings: findings{NeedsOwnerUID: true}}
	}

	// 2. Others share it, and we do not.
	others := c.otherSharers(foreign, meta.key.Namespace, found)
	sharer := cmp.Or(others.remaining, others.departed)
	if !c.shares() && sharer != "" && (others.markedRemains || !showsOurs) {
		return Judgement{Verdict: Foreign, Holder: sharer}
	}

	isExact := reference.satisfies(c.writesReferenceIn(meta.key.Namespace)) &&
		mark.satisfies(c.writesMarker()) && !found.unreadable
	var judgement Judgement
	switch {
	case isCopy: // 3. A hand-made copy.
		judgement.Verdict = Unclaimed
	case isExact && (showsOurs || !c.claimsAnything()) && !c.lacksName(found): // 4. Our exact claim.
		judgement.Verdict = Ours
	case showsOurs: // 5. Part of it.
		judgement.Verdict = Reclaimable
		judgement.findings = c.examine(meta, found, isExact)
	case others.canBeJoined: // 6. Sharers to join.
		judgement.Verdict = Joinable
	case others.remaining != "": // 6. Sharers to keep away from.
		return Judgement{Verdict: Foreign, Holder: others.remaining}
	default: // 7. No claim.
		judgement.Verdict = Unclaimed
	}
	if c.shares() && others.remaining != "" {
		judgement.Shared = true
		judgement.Holder = others.remaining
	}
	return judgement
}

// foreignReferences returns the references that are neither our owner's nor to be ignored.
func (c *Claim) foreignReferences(meta *metadata, showsOurs bool) []metav1.OwnerReference {
	trustsRecord := showsOurs || !c.claimsAnything()
	var foreign []metav1.OwnerReference
	for _, ref := range meta.references {
		id := shape.ReferenceID(ref)
		isCallers := slices.Contains(c.listed, id) || trustsRecord && slices.Contains(c.recorded, id)
		mayBeASharers := c.shares() && !isController(ref)
		if !c.isNamedBy(ref, meta) && (!isCallers || mayBeASharers) {
			foreign = append(foreign, ref)
		}
	}
	return foreign
}

// controllerAmong describes the controller among the references, if there is one.
func controllerAmong(refs []metav1.OwnerReference) string {
	if i := slices.IndexFunc(refs, isController); i >= 0 {
		return describe(refs[i])
	}
	return ""
}

// otherMarker describes whoever has marked the object as theirs alone, if that is not us.
func (c *Claim) otherMarker(meta *metadata, found markers) string {
	for _, m := range found.valid {
		switch {
		case c.isOurs(&m) && m.set != c.policy.Marker.set:
			return fmt.Sprintf("set %q of %s", m.set, m.owner)
		case c.isOurs(&m) && m.controller != "" && !c.isOurController(&m):
			return fmt.Sprintf("the controller %q, for %s", m.controller, m.owner)
		case !c.isOurs(&m) && m.suffix == "":
			return m.owner.String()
		}
	}
	switch {
	case found.newer:
		return "an owner that uses a newer release of svckit"
	case meta.isTranslated:
		return "the source of which it is a translated copy"
	}
	return ""
}

// otherLabel describes the owner that one of our labels stands for, if it has another value.
func (c *Claim) otherLabel(meta *metadata) string {
	isOurController := func(ref metav1.OwnerReference) bool {
		return isController(ref) && c.hasOwner() && c.owner.isExactlyNamedBy(ref, meta.key.Namespace)
	}
	if slices.ContainsFunc(meta.references, isOurController) {
		return "" // The UID is the better proof, so the label was only edited.
	}
	var differing []string
	for key, ours := range c.policy.Marker.labels {
		if value, present := meta.labels[key]; present && value != ours {
			differing = append(differing, key+"="+value)
		}
	}
	if len(differing) == 0 {
		return ""
	}
	return "the owner labelled " + text.Printable(slices.Min(differing))
}

// storedNamesake describes the owner that has our name and a UID, if ours has none. Ours was then
// built by hand, and nothing shows that the two are one.
func (c *Claim) storedNamesake(meta *metadata, found markers) string {
	if !c.hasOwner() || c.owner.UID != "" {
		return ""
	}
	isInReference := func(ref metav1.OwnerReference) bool { return ref.UID != "" && c.isNamedBy(ref, meta) }
	isInMarker := func(m marker) bool { return m.owner.UID != "" && c.isOurs(&m) }
	if !slices.ContainsFunc(meta.references, isInReference) && !slices.ContainsFunc(found.valid, isInMarker) {
		return ""
	}
	return fmt.Sprintf("the stored %s, and the owner that was given has no UID", c.owner)
}

// sharers is what an object shows of the other owners that do not hold it alone.
type sharers struct {
	// remaining describes one that still has a stake, and departed one that left only its marker.
	remaining, departed string
	// markedRemains is true if one remains that has svckit's marker.
	markedRemains bool
	// canBeJoined is true if one remains that shares on purpose, and that the garbage
	// collector sees just as it would see us. If it saw only one of us, it would delete
	// the object along with that one.
	canBeJoined bool
}

func (c *Claim) otherSharers(foreign []metav1.OwnerReference, namespace string, found markers) sharers {
	var others sharers
	weAreVisible := c.owner.visibleFrom(namespace)
	for _, m := range found.valid {
		switch {
		case c.isOurs(&m):
		case m.remains(foreign):
			others.remaining = m.owner.String()
			others.markedRemains = true
			others.canBeJoined = others.canBeJoined || m.owner.visibleFrom(namespace) == weAreVisible
		default:
			others.departed = m.owner.String()
		}
	}
	for _, ref := range foreign {
		others.remaining = describe(ref)
		// Without a marker, only its kind suggests that it shares on purpose.
		others.canBeJoined = others.canBeJoined || weAreVisible && c.owner.hasKindOf(ref)
	}
	return others
}

func (c *Claim) isNamedBy(ref metav1.OwnerReference, meta *metadata) bool {
	return c.hasOwner() && c.owner.isNamedBy(ref, meta.key.Namespace)
}

func isController(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }

// describe leaves out the namespace, which a reference does not give.
func describe(ref metav1.OwnerReference) string { return ownerIn(ref, "").String() }
