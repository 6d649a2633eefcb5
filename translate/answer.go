package translate

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// anyValue stands in a note for a value that the server changes on every write, such as a time.
const anyValue = 1

// Answer takes what the server stored for the plan's write, and returns the plan with a State that takes
// this for agreed: what a webhook or an older server drops, changes or adds is not sent again, and is no
// edit to carry to the other side. Given the answer to a dry run, the plan that it returns also stores
// that State, so that a crash cannot lose it.
//
// If differs is true, apply no later plan, and run another pass with the State. It is also true for
// a source that was created.
//
// The error says that the target's server has dropped a restriction: a source range, a cloud's
// annotation, the class, a key of the selector or the tenant's mark. That is never agreed. Every pass
// sends it again, so retry with backoff.
//
// If the server only widens the source ranges, and a running load balancer still ends up less open than
// it was, the Syncer sends the update before it fails the pass. A host may make a load balancer
// internet-facing if its source names no scheme.
func (p SidePlan) Answer(stored *corev1.Service) (answered SidePlan, differs bool, err error) {
	if p.options == nil || stored == nil || len(p.Plan.Steps) == 0 {
		return p, false, nil
	}
	step := p.Plan.Steps[0]
	if step.Service == nil || step.Action == plan.Status {
		return p, false, nil
	}
	kind := pick(p.Side, sourceAnswered, targetAnswered)
	if p.Side == Target {
		err = p.options.checkAnswer(step.Service, stored)
	}
	if err != nil {
		kind = targetLacks
	}

	answers := p.notesOf(kind, step, stored)
	answered = p
	answered.State.notes = p.State.notes.joined(answers)
	differs = !maps.Equal(answered.State.notes, p.State.notes)
	if sent, isStored := parseState(step.Service.Annotations[stateAnnotation]); isStored && differs && p.Side == Target {
		sent.notes = sent.notes.joined(answers)
		step.Service = step.Service.DeepCopy()
		p.options.storeState(step.Service, sent)
		answered.Plan = plan.Plan{Steps: []plan.Step{step}}
	}
	if step.Action != plan.Update {
		uid := sumUID(stored.UID)
		answered.State.notes = answered.State.notes.put(pick(p.Side, sourceCreated, targetCreated), "", digests{uid, uid})
		differs = differs || p.Side == Source // The target still has the saved source.
	}
	return answered, differs, err
}

// notesOf returns a note for each field that the server has stored otherwise than the step sent it.
func (p SidePlan) notesOf(kind noteKind, step plan.Step, stored *corev1.Service) notes {
	var answers notes
	answered := p.options.storedSums(p.Side, stored)
	for _, f := range p.overruled(step, answered) {
		sums, isReceived := p.received[f]
		if !isReceived {
			sums = p.State.entries[f]
		}
		sum := answered[f]
		last, wasAnswered := p.State.notes[note{targetAnswered, f}]
		if kind == targetAnswered && wasAnswered && last.target != sum {
			sum = anyValue
		}
		answers = answers.put(kind, f, sums.with(p.Side, sum))
	}
	return answers
}

// overruled returns the fields whose digests in the answer are not those of the step's body.
func (p SidePlan) overruled(step plan.Step, answered map[plan.Field]uint64) []plan.Field {
	sent := p.options.storedSums(p.Side, step.Service)
	var before map[plan.Field]uint64
	if step.Live != nil {
		before = p.options.storedSums(p.Side, step.Live)
	}
	var fields []plan.Field
	for f := range sets.KeySet(sent).Union(sets.KeySet(answered)) {
		isServersChoice := isAllocated(f) || f == plan.FieldIPFamilies || f == plan.FieldIPFamilyPolicy && sent[f] == 0
		// Elsewhere on the source, the answer could hide an edit that its user has just made.
		isOurWrite := p.Side == Target || sent[f] != before[f]
		if sent[f] != answered[f] && isOurWrite && !isServersChoice {
			fields = append(fields, f)
		}
	}
	return fields
}

// storedSums has a digest of each field and key that a Service on the side has, whether it travels or not.
func (o *Options) storedSums(side Side, svc *corev1.Service) map[plan.Field]uint64 {
	sums := map[plan.Field]uint64{}
	o.digest(side.other(), svc, svc, func(f plan.Field, sum uint64) {
		if whole, key, _ := rules.SplitKey(f); whole != plan.FieldAnnotations || !o.reserves(key) {
			sums[f] = sum
		}
	})
	return sums
}

// checkAnswer returns an error if a target as it is stored is more open, or less its tenant's, than as it was sent.
func (o *Options) checkAnswer(sent, stored *corev1.Service) error {
	var dropped []string
	if shape.IsLoadBalancer(&stored.Spec) {
		for _, f := range restrictionsOf(sent) {
			if !hasValue(stored, f) {
				dropped = append(dropped, text.Printable(string(f)))
			}
		}
	}
	if len(dropped) == 0 && keepsOut(sent, stored) {
		dropped = append(dropped, "the limit on who can reach it")
	}
	if len(stored.Spec.Selector) > 0 &&
		(len(sent.Spec.Selector) == 0 || !hasAll(stored.Spec.Selector, sent.Spec.Selector)) {
		dropped = append(dropped, string(plan.FieldSelector))
	}
	if source, isMarked := SourceOf(o.Scheme, sent); isMarked {
		// A dry run may have had another name.
		named := &metav1.ObjectMeta{
			Namespace:   sent.Namespace,
			Name:        sent.Name,
			Labels:      stored.Labels,
			Annotations: stored.Annotations,
		}
		_, keepsMark := SourceOf(o.Scheme, named)
		if !keepsMark || !hasAll(stored.Labels, o.Scheme.TenantLabels(source.Namespace)) {
			dropped = append(dropped, "the tenant's labels and mark")
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	reason := "the target's cluster does not keep " + strings.Join(dropped, ", ")
	return &plan.BlockedError{Service: shape.Key(sent), Reason: reason}
}

func hasAll(entries, wanted map[string]string) bool {
	for key, value := range wanted {
		if !hasEntry(entries, key, value) {
			return false
		}
	}
	return true
}

// recallAnswers edits past to take each answer for agreed that its side still shows. That side then keeps
// it, or is sent the restriction again, for as long as the other side has not changed.
func (p *pass) recallAnswers(past *history, now State) {
	answers := p.State.notes.answers()
	if len(answers) == 0 {
		return
	}
	past.agreed.entries = maps.Clone(past.agreed.entries)
	shown := map[Side]map[plan.Field]uint64{Source: p.storedSums(Source, p.Source), Target: p.storedSums(Target, p.Target)}
	for n, sums := range answers {
		side, f := Target, n.field
		if n.kind == sourceAnswered {
			side = Source
		}
		if sum := sums.on(side); sum != anyValue && sum != shown[side][f] {
			continue
		}
		past.excuse(side, f, now.entries[f].on(side))
		if sums.on(side.other()) != now.entries[f].on(side.other()) {
			continue
		}
		past.notes = past.notes.put(n.kind, f, sums)
		switch n.kind {
		case sourceAnswered:
			past.kept.onSource = with(past.kept.onSource, f)
		case targetAnswered:
			past.kept.onTarget = with(past.kept.onTarget, f)
		}
	}
}

// excuse edits the history so that a side's digest of a field is no edit.
func (h *history) excuse(side Side, f plan.Field, sum uint64) {
	if sums, isReceived := h.received[f]; isReceived {
		h.received[f] = sums.with(side, sum)
	}
	if h.agreed.isZero() {
		return
	}
	sums := h.agreed.entries[f].with(side, sum)
	if sums == (digests{}) {
		delete(h.agreed.entries, f)
	} else {
		h.agreed.entries[f] = sums
	}
}
