// Package detail has what svckit's packages tell each other through a public type. Such a
// type embeds one of these under an unexported alias, so that it is no part of the API.
package detail

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit"
)

// Judgement says what keeps a reclaimable claim from being exact.
type Judgement struct {
	// LacksOnlyName is true for a claim that would be exact, if it named the controller.
	LacksOnlyName bool
	// IsOrphaned is true if the marker has the owner's very UID, and the reference is gone.
	// That is what deleting the owner with --cascade=orphan leaves.
	IsOrphaned bool
	// IsInherited is true if our controller marked this very object for another UID of the owner.
	IsInherited bool
	// NeedsOwnerUID is true if the object is foreign only because our owner was given without its UID.
	NeedsOwnerUID bool
}

// Options is what the controller-runtime module adds to the options of a plan.
type Options struct {
	// OwnerAsRead is the version of the owner that the desired Services were built from.
	OwnerAsRead metav1.Object
	// CacheShowsAll, if set, says that the client's Get asks only a cache, and leaves it to the pass to
	// ask the server for what that lacks. It reports whether the cache lacks a Service only by lagging.
	CacheShowsAll func() bool
}

// OwnerAsReadKey is the context key under which a client's ConfirmOwner gets that version.
type OwnerAsReadKey struct{}

// Borrowed wraps a workload for servicegen.FromKind, which then copies nothing of it. It is for a
// caller that only hands the result to Generate, which makes copies of its own.
type Borrowed struct{ metav1.Object }

// Step is what the runner of a plan needs to know of a step.
type Step struct {
	// Successor is the body of a write that a later pass is to send. It is set on a delete that
	// begins a recreate, on an eviction, and on a wait for another Service's node port or address.
	Successor *corev1.Service
	// Parking, if set, is the body of an update that has to come before the step's own. It keeps the
	// server from copying back the nodePorts that the step leaves out.
	Parking *corev1.Service
	// NeedsFreeNodePort takes its place for a lone unnamed port, which has to be pinned to another number.
	NeedsFreeNodePort bool
	// IsInRollout is set on a prune while the workload of a desired Service has old pods.
	IsInRollout bool
	// AsExposed is set on a prune. It is the live Service, without the ways in that others added.
	AsExposed *corev1.Service
	// Needs names the Services whose earlier steps free a node port or address that this one
	// claims. If one of those fails, this step is skipped.
	Needs []types.NamespacedName
	// Cleanup marks a step that relies on those before it to keep the traffic flowing.
	Cleanup bool
	// MakesWay marks a prune or an eviction that is only there to free a value for another
	// Service. It is undone if none takes the value.
	MakesWay bool
	// IsOptional marks a delete for which a missing right is a warning, and no failure.
	IsOptional bool
	// NeedsProof marks a step that a cache must not decide.
	NeedsProof bool

	// Adopts marks an update of a Service that is ours only once the update has landed.
	Adopts bool
	// IsUndesired marks a step for a Service that is not in the desired set.
	IsUndesired bool
	// LeavesBridge is true if the Service cannot have a bridge of ours, so that any is left alone.
	LeavesBridge bool
	// IsHeld is true if neither the Service nor its slices may be written.
	IsHeld bool
	// IsBehind marks a none step for a Service that is not as desired.
	IsBehind bool
	// HasFailed is true if the step's Err is no refusal, but a failure that may pass.
	HasFailed bool

	// Controller is the name that the write goes under, if the controller has one.
	Controller string
	// BackendsOf is the Service whose backends the step is about, if it is about any.
	BackendsOf types.NamespacedName
	// Preconditions go with the delete of a slice or an Endpoints object.
	Preconditions metav1.Preconditions

	// Notes is set on a write that was planned for a desired Service.
	Notes Notes
	// Later is set on a step that stands for others, which cannot be planned yet.
	Later Later
}

// Notes keep a later pass from destroying a Service again for a write that has failed.
type Notes interface {
	// PutRefusal edits svc to say that the server refused the write.
	PutRefusal(svc *corev1.Service, refusal error)
	// PutNotKept edits stored, the answer to a create, if one of the fields that the server did
	// not keep would make the next pass recreate it.
	PutNotKept(stored *corev1.Service, notKept []svckit.Field)
}

// Later is what a step needs to plan slices once their Service is stored. Only package apply
// makes and reads one.
type Later interface {
	// Manager returns the name under which the slices are published.
	Manager() string
}
