package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/ownership"
)

// Member is a desired Service with settings of its own. Pass it beside the plain list of
// Services. If that has one of the same name, the member takes its place.
type Member struct {
	Service *corev1.Service
	// Scope and Recreate, if set, take the place of those in the Options. For the usual scope in
	// a set that has another, give Except with no fields.
	Scope    Scope
	Recreate RecreatePolicy
	// RecreateOnChange makes any change of the spec need a recreate, which the policy must allow.
	// Labels and annotations, and so anyone's bookkeeping, are still updated in place.
	RecreateOnChange bool
	// RecreateOn adds to that of the [MergeOptions], as for the annotations that a user gave this Service.
	RecreateOn []Field
	// CreateOnly takes a Service that exists as it is, whoever owns it: it is not judged, claimed or
	// compared, and desired is not validated. Without Steer, not even Err counts. One that your earlier
	// code made never gains svckit's marker, so to prune or tear it down, use [ownership.Labels].
	CreateOnly bool
	// Steer goes with CreateOnly, and names the fields that follow desired all the same, such as
	// the selector of a Service that a user made. It never causes a recreate, and the rest of
	// desired may be missing or invalid. If the member has a Scope, which must include those
	// fields, all of that is written whenever one of them differs, and at no other time.
	Steer []Field
	// Hold, if set, reports whether to keep the Service as it is: not created, changed, moved or
	// pruned. live is nil if there is none, and must not be edited.
	Hold func(live *corev1.Service) bool
	// Err is the error that kept the Service from being built. It is then kept as it is too, and
	// the error is reported for it alone. Service needs only its namespace and name.
	Err error

	// asGiven is the caller's Service, if Service has been replaced by one that follows the live pods.
	asGiven *corev1.Service
}

var membersPath = field.NewPath("members")

// joinMembers returns the set, in the order of desired and then of the other members.
func joinMembers(desired []*corev1.Service, members []Member) ([]Member, field.ErrorList) {
	set := make([]Member, len(desired), len(desired)+len(members))
	for i, svc := range desired {
		set[i].Service = svc
	}
	if len(members) == 0 {
		return set, nil
	}

	places := make(map[types.NamespacedName]int, len(desired))
	for i, svc := range desired {
		if svc != nil {
			places[shape.Key(svc)] = i
		}
	}
	var errs field.ErrorList
	for i, member := range members {
		if member.Service == nil {
			const detail = "a member needs at least its namespace and name, or it would be pruned"
			errs = append(errs, field.Required(membersPath.Index(i).Child("Service"), detail))
			continue
		}
		key := shape.Key(member.Service)
		if member.Err != nil {
			// The rest cannot be relied on, and must not clash with another member.
			member.Service = withoutSpec(member.Service)
			if key.Namespace == "" || key.Name == "" {
				errs = append(errs, apiserver.ValidateKey(key, membersPath.Index(i).Child("Service", "metadata"))...)
			}
		}
		if place, isListed := places[key]; isListed {
			set[place] = member
			delete(places, key) // A second member of this name is a clash.
		} else {
			set = append(set, member)
		}
	}
	return set, errs
}

func withoutSpec(svc *corev1.Service) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace: svc.Namespace, Name: svc.Name, OwnerReferences: svc.OwnerReferences,
	}}
}

// validateSet refuses a nil Service, and a clash of names or pins. The pins of a member for which
// mayBeHeld is true do not count, as it would stop the others.
func validateSet(set []Member, mayBeHeld func(*Member) bool) field.ErrorList {
	pathOf := func(i int) *field.Path { return desiredPath.Index(i) }
	var errs field.ErrorList
	services := servicesOf(set)
	for i, svc := range services {
		if svc == nil {
			errs = append(errs, field.Required(pathOf(i), "is nil"))
		} else if mayBeHeld(&set[i]) {
			services[i] = withoutSpec(svc)
		}
	}
	return append(errs, policy.Clashes(services, pathOf)...)
}

// mayStayAsItIs reports whether it takes the live Service to tell if the member's pins are ever sent.
func mayStayAsItIs(member *Member) bool { return member.Hold != nil || member.CreateOnly }

// validateUnheld checks the pins again, once the steps show which members stay as they are.
func (p *planner) validateUnheld(steps []Step) error {
	if !slices.ContainsFunc(p.set, func(member Member) bool { return mayStayAsItIs(&member) }) {
		return nil
	}
	stepOf := make(map[types.NamespacedName]*Step, len(steps))
	for i := range steps {
		stepOf[steps[i].Key] = &steps[i]
	}
	stays := func(member *Member) bool {
		step := stepOf[shape.Key(member.Service)]
		sendsPins := step.Service != nil && (step.Live == nil || member.steersPins())
		return step.IsHeld || member.CreateOnly && !sendsPins
	}
	return rules.AsError(validateSet(p.set, stays))
}

func servicesOf(set []Member) []*corev1.Service {
	services := make([]*corev1.Service, len(set))
	for i := range set {
		services[i] = set[i].Service
	}
	return services
}

// withSettingsOf returns the planner for one member.
func (p *planner) withSettingsOf(member *Member) *planner {
	if !member.Scope.isSet && member.Recreate == "" && !member.RecreateOnChange && len(member.RecreateOn) == 0 {
		return p
	}
	own := *p
	own.Recreate = cmp.Or(member.Recreate, p.Recreate)
	if member.Scope.isSet {
		own.Merge.Scope = member.Scope
		own.merger.Scope = member.Scope
	}
	own.merger.RecreateOn = slices.Concat(p.merger.RecreateOn, member.RecreateOn)
	if member.RecreateOnChange {
		for f := range rules.SpecFields {
			own.merger.RecreateOn = append(own.merger.RecreateOn, f.Field)
		}
	}
	return &own
}

// planMember returns the steps that a member would have if no other stood in its way: one
// step, and perhaps a wait or a refusal after it. live may be nil.
func (p *planner) planMember(member *Member, live *corev1.Service) []Step {
	p = p.withSettingsOf(member)
	isTakenAsItIs := member.CreateOnly && live != nil && live.DeletionTimestamp == nil
	err := p.validateMember(member)
	if needsDesired := !isTakenAsItIs || len(member.Steer) > 0; needsDesired {
		err = cmp.Or(member.Err, err)
	}
	if err != nil {
		return []Step{p.planInError(member, live, err)}
	}
	var steps []Step
	if isTakenAsItIs {
		steps = p.planUnclaimed(member, live)
	} else {
		steps = p.narrowedToChanges(member, live).planDesired(member.Service, live)
	}
	switch {
	case p.Owner.Terminating:
		return []Step{held(steps[0], "the owner is being deleted")}
	case member.Hold != nil && member.Hold(live):
		return []Step{held(steps[0], "held")}
	}
	return steps
}

// narrowedToChanges returns the planner for one Service, if the scope is [OnlyChanges].
func (p *planner) narrowedToChanges(member *Member, live *corev1.Service) *planner {
	if !p.merger.Scope.followsChanges {
		return p
	}
	own := *p
	own.merger.narrowToChanges(cmp.Or(member.asGiven, member.Service), live)
	return &own
}

func (p *planner) validateMember(member *Member) error {
	errs := append(member.Scope.validate(), policy.ValidateRecreate(member.Recreate, recreatePath)...)
	errs = append(errs, member.validateSteer()...)
	errs = append(errs, rules.ValidateFields(member.RecreateOn, "RecreateOn")...)
	if p.merger.Scope.followsChanges && p.shares() {
		errs = append(errs, field.Forbidden(field.NewPath("Scope"), "owners that share a Service cannot use OnlyChanges"))
	}
	// No reference reaches into another namespace, so only Teardown can delete the Service there.
	namespace := member.Service.Namespace
	if p.hasClaim && namespace != "" && !p.searches(namespace) {
		errs = append(errs, missingNamespace(namespace))
	}
	return rules.AsError(errs)
}

// planInError returns the step for a member that has an error. A conflict comes first, so that
// no one takes another owner's Service for ours, unless the member does not ask whose it is.
func (p *planner) planInError(member *Member, live *corev1.Service, err error) Step {
	key := shape.Key(member.Service)
	if live != nil && !member.CreateOnly {
		if _, conflict := p.claimed(member.Service, live); errors.As(conflict, new(*ownership.ConflictError)) {
			return refusalFor(key, live, errors.Join(conflict, err))
		}
	}
	step := Step{Action: Invalid, Key: key, Live: live.DeepCopy(), Reason: text.EventMessage(err.Error()), Err: err}
	step.IsHeld = true
	if !isAboutFields(err) {
		// An edit may not be needed to mend it, so it is worth a retry.
		step.Action = Blocked
		step.HasFailed = true
	}
	return step
}

// isAboutFields reports whether err says that something the caller or its user wrote is wrong.
func isAboutFields(err error) bool {
	var several utilerrors.Aggregate
	if errors.As(err, &several) {
		return !slices.ContainsFunc(several.Errors(), func(one error) bool { return !isAboutFields(one) })
	}
	return errors.As(err, new(*field.Error)) || apierrors.IsInvalid(err)
}

// held returns what is left of a member's first step when it must not be written.
func held(step Step, why string) Step {
	if step.Action != None && step.Action != Conflict {
		reason := fmt.Sprintf("%s, instead of %s: %s", why, step.Action, step.Reason)
		step = Step{Action: None, Key: step.Key, Live: step.Live, Reason: reason}
		step.IsBehind = true
	}
	step.IsHeld = true
	step.NeedsProof = false
	return step
}
