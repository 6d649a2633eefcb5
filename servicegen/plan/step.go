package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/portdiff"
)

// Action is what a [Step] does.
type Action string

// The actions.
const (
	// None leaves the Service as it is.
	None Action = "none"
	// Create makes a Service that does not exist.
	Create Action = "create"
	// Update changes a Service in place.
	Update Action = "update"
	// Recreate is a delete followed at once by a create.
	Recreate Action = "recreate"
	// Delete prunes a Service, or begins a recreate that finalizers will hold up.
	Delete Action = "delete"
	// Status writes the status subresource.
	Status Action = "status"
	// Wait asks for another pass after Step.Wait.
	Wait Action = "wait"
	// Blocked is a valid change that cannot be made as things stand.
	Blocked Action = "blocked"
	// Conflict is a Service that is not ours to write.
	Conflict Action = "conflict"
	// Invalid is a desired Service that the server would refuse.
	Invalid Action = "invalid"
)

// Writes reports whether the action sends a request.
func (a Action) Writes() bool {
	return a == Create || a == Update || a == Recreate || a == Delete || a == Status
}

// Kind is the kind of object that a [Step] is about.
type Kind string

// The kinds. The zero Kind is a Service.
const (
	KindEndpointSlice Kind = "EndpointSlice"
	// KindEndpoints is the older Endpoints object, which is only ever deleted.
	KindEndpoints Kind = "Endpoints"
)

// Step is one thing to do, or not to do, to one object.
type Step struct {
	Action Action
	// Kind is empty for a Service.
	Kind Kind
	Key  types.NamespacedName
	// Reason says why, for people. Its wording may change.
	Reason  string
	Changes []Change

	// Service is the exact body to send for a create, update, recreate or status of a Service. Only
	// an update that moves a Service off a node port takes two requests, which apply.Run sends.
	Service *corev1.Service
	// Live is the Service as it was read, or nil if there was none.
	Live *corev1.Service
	// Slice is the exact body to send for a create or update of an EndpointSlice. It is nil
	// in the one step that stands for all the slices of a Service that is written first.
	Slice *discoveryv1.EndpointSlice
	// Wait is how long a wait step asks for.
	Wait time.Duration
	// Err is set on a refusal: a *[BlockedError], an *ownership.ConflictError, an
	// *[InvalidError], or the error that a [Member] came with.
	Err error

	// Warnings name what may surprise, such as those that the server is expected to give.
	Warnings []string
	// Recreate is the policy under which a write was planned.
	Recreate RecreatePolicy

	forRunner
	// goal is set on the steps that [Write] makes, if they have a Service.
	goal *goal
}

type forRunner = detail.Step

// String returns the step as one line.
func (s Step) String() string {
	subject := printable(s.Key)
	switch {
	case s.Kind != "" && s.Key.Name == "":
		subject = string(s.Kind)
	case s.Kind != "":
		subject = string(s.Kind) + " " + subject
	}
	return fmt.Sprintf("%s %s: %s", s.Action, subject, s.Reason)
}

// isDestructive reports whether the step deletes something, gives up an address or a node port, or
// gives a Service to the garbage collector if an owner is gone.
func (s Step) isDestructive() bool {
	if s.Action == Delete || s.Action == Recreate || s.Cleanup || s.MakesWay {
		return true
	}
	if s.Action != Update {
		return false
	}
	live, next := &s.Live.Spec, &s.Service.Spec
	isNew := func(ref metav1.OwnerReference) bool { return indexOfReference(s.Live.OwnerReferences, ref) < 0 }
	return slices.ContainsFunc(s.Service.OwnerReferences, isNew) ||
		shape.IsLoadBalancer(live) && !shape.IsLoadBalancer(next) ||
		!sets.New(shape.Allocations(next)...).HasAll(shape.Allocations(live)...)
}

// Event holds the arguments for an event recorder.
type Event struct {
	// Type is "Normal" or "Warning".
	Type string
	// Reason is one word, such as "ServiceUpdate".
	Reason string
	// Message is one line of at most 1,024 bytes.
	Message string
	// Action is that of the step.
	Action Action
	// Related is the object that the step is about, or is empty if there is none.
	Related corev1.ObjectReference
}

// NotKept returns how stored, the server's answer to the step, falls short: the step's
// changes that it does not show, and whatever was added that the next pass will undo.
// From is what was sent and To what was stored.
func (s Step) NotKept(stored *corev1.Service) []Change {
	if s.Service == nil || stored == nil || s.Action == Status {
		return nil
	}
	sent := s.Service.DeepCopy()
	if shape.AllocatesNodePorts(&sent.Spec) {
		sent.Spec.Ports = portdiff.Merge(sent.Spec.Ports, stored.Spec.Ports)
	}
	matters := sets.New[Field]()
	for _, change := range s.Changes {
		matters.Insert(change.Field)
	}
	// The server completes these, so a difference alone says nothing.
	for f := range rules.SpecFields {
		if f.Class == rules.Allocated {
			matters.Delete(f.Field)
		}
	}
	// The body of an update repeats all that others set, which they are free to change.
	if s.goal != nil && (!s.goal.isBody || s.Action != Update) {
		for _, change := range s.goal.nextMerge(stored).Changes {
			matters.Insert(change.Field)
		}
	}
	return slices.DeleteFunc(diff(sent, stored), func(c Change) bool { return !matters.Has(c.Field) })
}

// markInterim says that the step only makes way for another, and so is not meant to
// reach its own desired Service yet.
func (s *Step) markInterim() {
	if s.goal != nil {
		s.goal.isInterim = true
	}
}

// nextMerge returns what the next pass will make of stored, or nothing if that is not known.
func (g *goal) nextMerge(stored *corev1.Service) Merged {
	if g.isInterim {
		return Merged{}
	}
	m := g.merger
	next, _ := m.merge(g.desired, stored) // The next pass will report the error itself.
	return next
}

// Refusal returns the blocked, conflict or invalid step that an error of [Merge]
// or of ownership.Claim stands for, for those who build plans of their own.
func Refusal(key types.NamespacedName, err error) Step {
	step := Step{Action: Invalid, Key: key, Reason: fmt.Sprint(err), Err: err}
	if errors.As(err, new(*BlockedError)) {
		step.Action = Blocked
	} else if errors.As(err, new(*ownership.ConflictError)) {
		step.Action = Conflict
	}
	return step
}

// waiting returns a wait step for the same Service.
func (s Step) waiting(duration time.Duration, reason string) Step {
	wait := Step{Action: Wait, Key: s.Key, Live: s.Live.DeepCopy(), Wait: duration, Reason: reason}
	wait.IsUndesired = s.IsUndesired
	return wait
}

// blocked returns a blocked step for the same Service.
func (s Step) blocked(reason string) Step {
	return refusalFor(s.Key, s.Live, &BlockedError{Service: s.Key, Reason: reason})
}
