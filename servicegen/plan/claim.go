package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

// claimedService is a desired Service that exists, and that ownership lets us write.
type claimedService struct {
	desired, live *corev1.Service
	judgement     ownership.Judgement
	// stamped is a copy of live that carries the claim as the options now have it.
	stamped *corev1.Service
	// isRestamped is true if that makes it differ from live.
	isRestamped bool
	// staysOrphaned is true if it lacks our reference, and the owner may be gone.
	staysOrphaned bool
	merger        merger
}

// claimed judges and stamps a live Service. The error is a conflict, or says that the
// claim cannot be written.
func (p *planner) claimed(desired, live *corev1.Service) (claimedService, error) {
	judgement, err := p.judge(desired.OwnerReferences, live)
	if err != nil {
		return claimedService{}, err
	}
	if judgement.Verdict == ownership.Ours && p.lacksRecord(live) {
		judgement.Verdict = ownership.Unclaimed
		if p.Ownership.Takeover != ownership.Adopt && !p.isAlreadyAsDesired(desired, live) {
			return claimedService{}, &ownership.ConflictError{Service: shape.Key(live), Judgement: judgement}
		}
	}
	own := claimedService{
		desired:   desired,
		live:      live,
		judgement: judgement,
		stamped:   live.DeepCopy(),
		merger:    p.merger,
	}
	own.merger.shared = judgement.Shared
	own.isRestamped, err = p.claim.StampInto(own.stamped)
	if err != nil {
		return claimedService{}, err
	}

	if p.merger.stampName(own.stamped) {
		own.isRestamped = true
	}

	// Stamping keeps a reference that the caller may have set. Only we know whether it did.
	if p.Ownership.Reference == ownership.NoReference {
		isUnwanted := func(ref metav1.OwnerReference) bool {
			return p.isOwners(ref) && indexOfReference(desired.OwnerReferences, ref) < 0
		}
		if slices.ContainsFunc(own.stamped.OwnerReferences, isUnwanted) {
			own.stamped.OwnerReferences = slices.DeleteFunc(own.stamped.OwnerReferences, isUnwanted)
			own.isRestamped = true
		}
	}
	if judgement.IsOrphaned && !p.Owner.Confirmed {
		p.keepOrphaned(&own)
	}
	if own.isRestamped {
		p.moveRecord(own.stamped, judgement.Verdict)
	}
	return own, nil
}

// lacksRecord reports whether, with no claim to go by, nothing shows that we wrote the Service.
func (p *planner) lacksRecord(live *corev1.Service) bool {
	return !p.hasClaim && p.merger.recordKey != "" && !metav1.HasAnnotation(live.ObjectMeta, p.merger.recordKey)
}

// isAlreadyAsDesired reports whether to take the Service would change nothing but bookkeeping,
// and take it from no tool.
func (p *planner) isAlreadyAsDesired(desired, live *corev1.Service) bool {
	if isTrackedBy(live.Labels, desired.Labels) || isTrackedBy(live.Annotations, desired.Annotations) {
		return false
	}
	merged, err := p.merger.withoutNarrowing().merge(desired, live)
	isBookkeeping := func(change Change) bool {
		f, key, _ := rules.SplitKey(change.Field)
		return p.merger.reserves(f, key)
	}
	return err == nil && len(slices.DeleteFunc(merged.Changes, isBookkeeping)) == 0
}

// isTrackedBy reports whether live has a tool's tracking key that is not one of desired's own.
func isTrackedBy(live, desired map[string]string) bool {
	return hasExtraKey(live, desired, policy.IsTrackingKey)
}

const orphanWarning = "it was orphaned, and gets its owner reference back only once the server " +
	"confirms the owner (see apply.Funcs.ConfirmOwnerFunc)"

// keepOrphaned edits own to get no reference to the owner. Our copy of that may be stale, and
// the garbage collector would then delete the Service.
func (p *planner) keepOrphaned(own *claimedService) {
	own.staysOrphaned = true
	own.merger.claim = nil
	own.desired = own.desired.DeepCopy()
	own.desired.OwnerReferences = slices.DeleteFunc(own.desired.OwnerReferences, p.isOwners)
	own.stamped.OwnerReferences = own.live.DeepCopy().OwnerReferences
	own.isRestamped = !maps.Equal(own.stamped.Labels, own.live.Labels) ||
		!maps.Equal(own.stamped.Annotations, own.live.Annotations)
}

func (p *planner) isOwners(ref metav1.OwnerReference) bool {
	if p.Owner.UID != "" {
		return ref.UID == p.Owner.UID
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	return ref.UID == "" && ref.Name == p.Owner.Name && kind == p.Owner.GVK.GroupKind()
}

// judge says whose a Service is. Where no claim tells, the name beside its record does.
func (p *planner) judge(listed []metav1.OwnerReference, live *corev1.Service) (ownership.Judgement, error) {
	judgement, err := p.judgeClaim(listed, live)
	if holder := p.otherController(live); holder != "" && (!p.hasClaim || judgement.Verdict == ownership.Unclaimed) {
		judgement = ownership.Judgement{Verdict: ownership.Foreign, Holder: holder}
		return judgement, &ownership.ConflictError{Service: shape.Key(live), Judgement: judgement}
	}
	return judgement, err
}

// judgeClaim is the claim's Judge, which is told of the owner references that the caller itself asks
// for. Those are the listed ones, and the ones that an earlier desired Service listed.
func (p *planner) judgeClaim(listed []metav1.OwnerReference, live *corev1.Service) (ownership.Judgement, error) {
	if !slices.ContainsFunc(live.OwnerReferences, func(ref metav1.OwnerReference) bool { return !p.isOwners(ref) }) {
		return p.claim.Judge(live)
	}
	return p.claim.Ignoring(uidsOf(listed), p.recordedReferences(listed, live)).Judge(live)
}

func uidsOf(refs []metav1.OwnerReference) []types.UID {
	uids := make([]types.UID, len(refs))
	for i, ref := range refs {
		uids[i] = shape.ReferenceID(ref)
	}
	return uids
}

// recordedReferences returns the UIDs of the references that are ours to remove.
func (p *planner) recordedReferences(listed []metav1.OwnerReference, live *corev1.Service) []types.UID {
	recorded := p.merger.recordedReferences(live)
	if p.hasClaim {
		return recorded
	}
	// With no claim, two owners that want one name differ only in the controller that they
	// list, and neither may take the Service from the other.
	var removable []types.UID
	for _, ref := range live.OwnerReferences {
		isOurs := p.Merge.Scope.enforcesReferences() || slices.Contains(recorded, shape.ReferenceID(ref))
		if isOurs && !hasRivalController(listed, ref) {
			removable = append(removable, shape.ReferenceID(ref))
		}
	}
	return removable
}

// hasRivalController reports whether ref is a controller, and refs name another. One of
// the same kind and name is no other: it was only created again.
func hasRivalController(refs []metav1.OwnerReference, ref metav1.OwnerReference) bool {
	return isController(ref) && slices.ContainsFunc(refs, func(rival metav1.OwnerReference) bool {
		return isController(rival) && (rival.Kind != ref.Kind || rival.Name != ref.Name)
	})
}

func isController(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }

// moveRecord edits svc to have our record under today's key. A sharer's key is not that
// of a sole owner, so the record has to move when the owner starts or stops sharing.
func (p *planner) moveRecord(svc *corev1.Service, verdict ownership.Verdict) {
	key := p.merger.recordKey
	if key == "" {
		return
	}
	former := p.Merge.Record.annotation()
	if !p.shares() {
		former += p.sharerSuffix()
	} else if verdict != ownership.Reclaimable {
		return // The Service was not ours alone, so that record is someone else's.
	}
	record := svc.Annotations[former]
	if _, readable := parseRecord(record); !readable {
		return
	}
	delete(svc.Annotations, former)
	if svc.Annotations[key] == "" {
		svc.Annotations[key] = record
	}
}

// checkSharing returns a conflict if another owner shares the Service and merged does more
// than a sharer may. It may keep up its claim, add missing keys, and take back what only it set.
func (s *claimedService) checkSharing(merged Merged) error {
	if !s.judgement.Shared {
		return nil
	}
	takesBack := s.merger.takesBack(s.stamped, merged.Service)
	isAllowed := func(change Change) bool {
		whole, key, _ := rules.SplitKey(change.Field)
		isKey := whole == FieldLabels || whole == FieldAnnotations
		switch {
		case slices.Contains(merged.Frozen, change.Field):
			return false
		case whole == FieldOwnerReferences, isKey && (change.From == "" || s.merger.reserves(whole, key)):
			return true
		}
		return takesBack(change)
	}
	others := slices.DeleteFunc(slices.Clone(merged.Changes), isAllowed)
	if len(others) == 0 {
		return nil
	}
	conflict := &ownership.ConflictError{Service: shape.Key(s.live), Judgement: s.judgement}
	return fmt.Errorf("%w, so we cannot change %s", conflict, summarize(others))
}

// claimBeforeRecreate returns an update that only stamps the claim, and a wait. Only an
// exact claim permits a delete, so the recreate is left to the next pass.
func (s *claimedService) claimBeforeRecreate(recreate Merged) ([]Step, error) {
	if !s.isRestamped && s.judgement.Verdict != ownership.Unclaimed {
		const why = "but without the owner's reference we cannot prove that the Service is ours"
		return nil, needsRecreate(s.live, recreate.Frozen, why)
	}
	body := s.stamped.DeepCopy()
	// A controller that desired has dropped must go now, as there can be only one.
	body.OwnerReferences = recreate.Service.OwnerReferences
	if s.merger.alwaysRecords {
		s.merger.writeRecord(body, s.desired, s.stamped)
	}
	update, err := s.interimWrite(body, nil, RecreateNever)
	if err != nil {
		return nil, err
	}
	return []Step{update, update.waiting(policy.NextPass, recreateReason(recreate))}, nil
}

// interimWrite is [Write] for a body that is only a stage on the way to desired. It returns
// the first step. recreateOn takes the place of the caller's MergeOptions.RecreateOn.
func (s *claimedService) interimWrite(body *corev1.Service, recreateOn []Field, recreate RecreatePolicy) (Step, error) {
	m := s.merger
	m.RecreateOn = recreateOn
	m.noteUnderWay(body, s.desired, s.live)
	unpinned := &corev1.Service{ObjectMeta: body.ObjectMeta}
	merged, errs := m.assess(s.live, body, unpinned)
	if len(errs) > 0 {
		return Step{}, rules.AsError(errs)
	}
	steps, err := s.merger.stepsFor(s.live, s.desired, merged, recreate)
	if err != nil {
		return Step{}, err
	}
	steps[0].markInterim()
	return steps[0], nil
}
