package plan

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
)

var steerPath = field.NewPath("Steer")

// validateSteer refuses the settings under which a steered field would never be written.
func (m *Member) validateSteer() field.ErrorList {
	errs := rules.ValidateFields(m.Steer, "Steer")
	switch {
	case len(m.Steer) == 0:
	case !m.CreateOnly:
		errs = append(errs, field.Forbidden(steerPath, "needs CreateOnly"))
	case m.Scope.followsChanges:
		errs = append(errs, field.Forbidden(steerPath, "cannot go with OnlyChanges, which would mark the Service"))
	}
	for i, steered := range m.Steer {
		if f, key, _ := rules.SplitKey(steered); !m.Scope.manages(f, key) {
			errs = append(errs, field.Invalid(steerPath.Index(i), steered, "must be in the member's Scope"))
		}
	}
	return errs
}

// steeredScope returns what an update of a member that is CreateOnly can write.
func (m *Member) steeredScope() Scope {
	if m.Scope.isSet && len(m.Steer) > 0 {
		return m.Scope
	}
	return Only(m.Steer...)
}

// steersPins reports whether an update of a member that is CreateOnly can take a node port or an address.
func (m *Member) steersPins() bool {
	scope := m.steeredScope()
	for f := range rules.SpecFields {
		if (f.Field == FieldPorts || f.Class == rules.Allocated) && scope.manages(f.Field, "") {
			return true
		}
	}
	return false
}

// leaveOthersBridge edits the steps of a member that only uses someone else's Service, and renames
// no port of it. Its owner may be in the middle of a rename.
func (p *planner) leaveOthersBridge(steps []Step, member *Member) {
	live := steps[0].Live
	if !member.CreateOnly || live == nil {
		return
	}
	if scope := member.steeredScope(); scope.manages(FieldPorts, "") {
		return
	}
	if judgement, _ := p.judge(member.Service.OwnerReferences, live); judgement.Verdict == ownership.Ours &&
		!p.lacksRecord(live) {
		return
	}
	for i := range steps {
		steps[i].LeavesBridge = true
	}
}

// planUnclaimed returns the step for an existing Service of a member that is CreateOnly.
func (p *planner) planUnclaimed(member *Member, live *corev1.Service) []Step {
	if len(member.Steer) == 0 {
		return upToDate(live.DeepCopy())
	}
	steps := p.planSteering(Only(member.Steer...).Except(member.Scope.except...), member.Service, live)
	if steps[0].Action != None && member.Scope.isSet {
		return p.planSteering(member.Scope, member.Service, live)
	}
	return steps
}

// planSteering returns the update of the fields in scope. It leaves no claim and no record.
func (p *planner) planSteering(scope Scope, desired, live *corev1.Service) []Step {
	steering := merger{
		MergeOptions: MergeOptions{
			Scope: scope.Except(FieldOwnerReferences), Record: NoRecord(), ServerVersion: p.Merge.ServerVersion,
		},
		server: p.merger.server,
	}
	steps, err := steering.steer(desired, live)
	if err != nil {
		return []Step{refusalFor(shape.Key(live), live, err)}
	}
	return steps
}

func (m *merger) steer(desired, live *corev1.Service) ([]Step, error) {
	if errs := validateSize(desired); len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	desired = m.partInScope(desired, live)
	merged, err := m.merge(desired, live)
	if err != nil {
		return nil, err
	}
	return m.stepsFor(live, desired, merged, RecreateNever)
}

// partInScope returns a whole Service that has only the fields in scope from desired, and the rest
// of its spec from live. A merge validates all that it is given, and desired may lack the rest.
// It has no owner references, as the Service would then be deleted with our owner.
func (m *merger) partInScope(desired, live *corev1.Service) *corev1.Service {
	part := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace:   live.Namespace,
		Name:        live.Name,
		Labels:      m.overlayKeys(FieldLabels, desired.Labels, nil, ""),
		Annotations: m.overlayKeys(FieldAnnotations, desired.Annotations, nil, ""),
	}}
	s := &part.Spec
	steersType := m.Scope.manages(FieldType, "")
	for f := range rules.SpecFields {
		isInScope := m.Scope.manages(f.Field, "")
		switch {
		case f.Field == FieldSelector:
			s.Selector = m.overlaySelector(desired.Spec.Selector, maps.Clone(live.Spec.Selector))
		case isInScope && (steersType || f.Applies(s)):
			f.Copy(s, &desired.Spec)
		case !isInScope && f.Applies(s):
			f.Copy(s, &live.Spec)
		}
	}
	// A new type may need a field that the old one did without.
	for f := range rules.SpecFields {
		if steersType && f.IsRequired(s) && !f.IsSet(s) {
			f.Copy(s, &desired.Spec)
		}
	}
	return part
}
