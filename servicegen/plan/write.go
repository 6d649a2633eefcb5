package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// WriteOptions adjust [Write].
type WriteOptions struct {
	// Recreate says when a change that no update can make is made all the same.
	Recreate RecreatePolicy
	// Loses describes what the body has given up already, as [Merged].Loses does.
	Loses []string
	// ServerVersion is as in [MergeOptions].
	ServerVersion *version.Version
}

// Write returns the steps that turn live into body, for those who build plans of
// their own. The body is complete, as one from [Merge] is: nothing is merged into
// it, and svckit's own keys count like any others. With a nil live the step is a create.
// Only an annotation that the cloud still needs for its cleanup stays as live has it.
//
//  1. If the two do not differ, the step is none.
//  2. If an update can make the change, the step is an update.
//  3. Otherwise the change needs a recreate, which the policy must allow, and
//     which live's annotation svckit/recreate must not note as having failed before.
//  4. If finalizers will hold up the delete, the steps are a delete and a wait, and
//     a later pass creates the Service. If not, the step is a recreate.
//
// Write knows no desired Service, so a note stands for the body that was refused, or for
// the values that were not kept. It stays until a recreate succeeds or someone removes it.
//
// The error is an *[InvalidError] for a body that the server would refuse, and a
// *[BlockedError] for a recreate that is not allowed. [Refusal] turns it into a step.
func Write(live, body *corev1.Service, opts WriteOptions) ([]Step, error) {
	errs := policy.ValidateRecreate(opts.Recreate, recreatePath)
	if body == nil {
		errs = append(errs, field.Required(field.NewPath("body"), ""))
	} else if ports := len(body.Spec.Ports); ports > policy.MaxPorts {
		errs = append(errs, field.TooMany(rules.PathOf(nil, FieldPorts), ports, policy.MaxPorts))
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	m, err := newMerger(MergeOptions{Record: NoRecord(), ServerVersion: opts.ServerVersion})
	if err != nil {
		return nil, err
	}
	body = body.DeepCopy()
	keepForCleanup(body, live)
	unpinned := &corev1.Service{ObjectMeta: body.ObjectMeta}
	merged, errs := m.assess(live, body, unpinned)
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	for _, loss := range opts.Loses {
		if !slices.Contains(merged.Loses, loss) {
			merged.Loses = append(merged.Loses, loss)
		}
	}
	g := goal{merger: m, desired: body, isBody: true}
	return g.steps(live, merged, opts.Recreate)
}

// assess is the first half of Write. It works out how body differs from live, whether
// that needs a recreate, and why the server would refuse it. For a recreate it edits
// body, which then has desired's finalizers and keeps desired's pins above all else.
func (m *merger) assess(live, body, desired *corev1.Service) (Merged, field.ErrorList) {
	merged := Merged{Service: body, Changes: diff(live, body)}
	if live == nil {
		return merged, m.server.ValidateCreate(body, nil)
	}
	if len(merged.Changes) == 0 {
		return Merged{}, nil
	}
	merged.Frozen = m.frozen(merged, live)
	merged.Warnings = m.clearedRangeWarnings(live, body)
	if len(merged.Frozen) == 0 {
		merged.Warnings = append(merged.Warnings, m.balancerWarnings(live, body)...)
		return merged, m.server.ValidateUpdate(body, live, nil)
	}
	merged.Loses = prepareRecreate(body, desired, live)
	merged.Changes = diff(live, body)
	return merged, m.server.ValidateCreate(body, nil)
}

// stepsFor is the second half of Write, for a body that m merged from desired.
func (m *merger) stepsFor(live, desired *corev1.Service, merged Merged, recreate RecreatePolicy) ([]Step, error) {
	g := goal{merger: *m, desired: desired}
	return g.steps(live, m.withoutStaleNote(live, desired, merged), recreate)
}

// goal is what a write is for. A step keeps it, to judge the server's answer by.
type goal struct {
	merger merger
	// desired is what the next pass will merge. If isBody is set, that is not known, and
	// the body stands in for it. A body also has allocations, and values that others set.
	desired *corev1.Service
	isBody  bool
	// isInterim marks a write that is not meant to reach desired yet.
	isInterim bool
	// frozen names the fields that a recreate is for.
	frozen []Field
}

// steps returns one step, or a delete and a wait.
func (g *goal) steps(live *corev1.Service, merged Merged, recreate RecreatePolicy) ([]Step, error) {
	if merged.Service == nil {
		return upToDate(live.DeepCopy()), nil
	}
	g.desired = g.desired.DeepCopy() // The step keeps it.
	g.frozen = merged.Frozen
	step := Step{
		Key:      shape.Key(merged.Service),
		Live:     live.DeepCopy(),
		Service:  merged.Service,
		Changes:  merged.Changes,
		Warnings: slices.Concat(merged.Warnings, g.merger.server.Warnings(merged.Service, nil)),
		Recreate: recreate,
		goal:     g,
	}
	step.Notes = g
	switch {
	case live == nil:
		step.Action = Create
		step.Reason = "does not exist"
	case len(merged.Frozen) == 0:
		step.Action = Update
		step.Reason = updateReason(live, merged)
	default:
		return g.recreateSteps(step, merged)
	}
	return []Step{step}, nil
}

// recreateSteps completes a step whose change no update can make.
func (g *goal) recreateSteps(step Step, merged Merged) ([]Step, error) {
	if err := step.Recreate.check(merged); err != nil {
		return nil, err
	}
	if err := g.merger.checkUndoneByCloud(step.Live, merged); err != nil {
		return nil, err
	}
	if err := g.checkNote(step.Live); err != nil {
		return nil, err
	}
	delete(step.Service.Annotations, noteAnnotation)
	successor, err := g.successor(step.Live, merged)
	if err != nil {
		return nil, err
	}
	step.Reason = recreateReason(merged)
	if len(step.Live.Finalizers) == 0 {
		step.Action = Recreate
		step.Reason += movedNodePorts(step.Live, step.Service) + recreateAnnouncement
		return []Step{step}, nil
	}
	deletion := Step{
		Action:   Delete,
		Key:      step.Key,
		Live:     step.Live,
		Reason:   step.Reason + recreateAnnouncement,
		Recreate: step.Recreate,
	}
	deletion.Successor = successor
	wait := deletion.waiting(policy.FinalizerPoll, "the Service can be created once its finalizers have run")
	return []Step{deletion, wait}, nil
}

// successor returns the body of the create that will follow the delete of live, or
// the reason to expect that it would be refused.
func (g *goal) successor(live *corev1.Service, merged Merged) (*corev1.Service, error) {
	body := merged.Service
	if len(live.Finalizers) > 0 && !g.isBody {
		// The pass that creates it will know only desired, which has to stand alone.
		later, err := g.merger.merge(g.desired, nil)
		if err != nil {
			return nil, err
		}
		body = later.Service
		if err := checkStaysClosed(live, body, g.merger.closedByOthers(live)); err != nil {
			return nil, err
		}
	}
	// Without a version, the server may have rules that live was stored before. It would
	// then refuse the old Service too, so not even an undo could save it.
	if g.merger.server == apiserver.Unknown {
		if errs := apiserver.ValidateStrictest(body, live); len(errs) > 0 {
			return nil, needsRecreate(live, merged.Frozen, "whose create may be refused: "+rules.AsError(errs).Error())
		}
	}
	return body, nil
}

func updateReason(live *corev1.Service, merged Merged) string {
	reason := "changes " + summarize(merged.Changes) + movedNodePorts(live, merged.Service)
	spec := &merged.Service.Spec
	if len(live.Spec.Selector) > 0 && len(spec.Selector) == 0 && !shape.IsExternalName(spec) {
		reason += "; without a selector, Kubernetes leaves the old pods in the Service's EndpointSlices and " +
			"Endpoints, marked ready, until backends of yours replace them"
	}
	return reason + announcement(dropsOf(live, merged.Service))
}

func recreateReason(merged Merged) string {
	reason := "changing " + joinFields(merged.Frozen) + " needs a recreate"
	if len(merged.Loses) > 0 {
		reason += ", which loses " + strings.Join(merged.Loses, "; ")
	}
	return reason
}
