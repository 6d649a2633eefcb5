package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/ownership"
)

// MergeOptions adjust [Merge]. The zero value is the safe choice.
type MergeOptions struct {
	// Scope narrows or widens the fields that are ours to change.
	Scope Scope
	// Record renames the annotation that lists what we set, turns it off, or starts it
	// from what earlier code set.
	Record Record
	// RecreateOn names fields that need a recreate when they change, besides
	// those that the server freezes. If your cloud reads an annotation only once,
	// and svckit does not know that, name it with FieldKey(FieldAnnotations, ...).
	RecreateOn []Field
	// ReleaseNodePorts lets go of a LoadBalancer's unpinned nodePorts while its
	// allocateLoadBalancerNodePorts is false. Kubernetes 1.29 cannot do that.
	ReleaseNodePorts bool
	// ServerVersion selects the rules that differ by Kubernetes version. Nil refuses
	// only what every supported version refuses, but a recreate must then pass the rules of all.
	//
	// With too new a version, a value that the server drops is sent on every pass. With too old a one, a
	// field that it lacks counts as unset in desired. A value that the version refuses is no error while
	// live has it and nothing has to be written.
	ServerVersion *version.Version
}

// Merged is the result of [Merge].
type Merged struct {
	// Service is the body to send, or nil if live already is as desired.
	Service *corev1.Service
	// Changes lists how Service differs from live.
	Changes []Change
	// Frozen names the changed fields that no update can change. If there are
	// any, Service is the body for a create that follows a delete.
	Frozen []Field
	// Loses describes what that recreate would lose, though desired does not ask
	// for the loss.
	Loses []string
	// Warnings name what the write does to the Service's load balancer, or fails to do, and the
	// stale values of desired that were left out.
	Warnings []string
}

// Merge lays desired over live and returns the smallest write that the server
// will accept. With a nil live it returns the body for a create.
//
// Both are compared after the server's defaults. Then:
//
//  1. The type, being headless or not, the ports, the selector and externalName
//     are made to match. The order of ports is no difference, and nor is the selector key
//     that Argo Rollouts adds while it steers the Service.
//  2. A cluster IP, IP family, nodePort or healthCheckNodePort that desired pins
//     is enforced. Otherwise live's is kept wherever it still fits.
//  3. Any other spec field, label, annotation or owner reference is enforced if
//     desired sets it. If not, it is reset when the [Record] shows that we set it
//     earlier, and left alone otherwise.
//  4. Whatever the new type forbids is cleared, whoever set it. If an earlier type left such a
//     value in desired, it is left out with a warning, but source ranges are an error.
//  5. Finalizers and status are live's.
//
// A [Scope] narrows or widens the first three rules.
//
// A Service from servicegen.Generate gets its targets, and keeps what its old pods need, as under
// [Compute]. But Merge cannot ask for another pass, so call it again when the workload's status
// changes. For the same reason it holds no target that the new pods lack. It writes no slices, so
// a port that is renamed has no backends for a moment.
//
// Some annotations of a LoadBalancer have rules of their own, which docs/connections.md has. One
// that its cloud reads only once is frozen, and one that tells the cloud what to delete stays
// after a change of type until the cloud's finalizer has gone.
//
// Nil and empty are equal, as are two spellings of one IP. Keys that start with
// "svckit/" are bookkeeping: desired's are ignored and live's are kept. Unless the record is off,
// svckit/pods and the label svckit/resync are written as Compute writes them. The body has
// the server's defaults only if live has them, so one for a fake client gains none.
// Merge does not ask who owns live; [Compute] and the ownership package do.
// [MergeInto] edits live in place instead.
//
// The error is an *[InvalidError] for a desired Service or options that are not
// valid, and a *[BlockedError] if desired clashes with something of live's that
// is not ours to clear.
//
// When nothing has changed Merge normally allocates nothing. It does for ports in
// another order than live's, for a generated Service, and if desired sets a value out of scope that live does
// not have.
//
// # Ports
//
// A port's identity is its number and protocol. A nodePort follows the port's name first and its
// identity second, and is never duplicated. Dropping a pin keeps the number. A nodePort on a new
// ExternalName Service is invalid, though the server takes it, because deleting that Service would free
// another's port.
//
// # IP families
//
// An unset ipFamilyPolicy keeps live's. The default of a create is sent instead if we set the policy
// earlier, or if it is too narrow for the desired families.
//
// The server gives a headless Service without a selector RequireDualStack and both families, even on a
// single-stack cluster, which refuses those for any other Service. When it gains a selector or an
// address, that policy is replaced by the default, even out of scope, unless desired asks for it. The
// families are left to the server, unless desired pins one or requires both. A single-stack cluster
// still refuses one pinned family together with a change to PreferDualStack: ask for SingleStack, or
// drop the pin.
//
// # Newer fields
//
// A field of ServiceSpec that your k8s.io/api has and svckit does not know is merged, recorded and
// reset like any optional one. [Everything] keeps a value there that we did not set, as it may be the
// server's default. Such a field of ServicePort is enforced where desired sets it, and otherwise kept.
// An update loses a field that your k8s.io/api lacks. A patch keeps it, unless it is inside a list of
// ports that changes.
func Merge(desired, live *corev1.Service, opts MergeOptions) (Merged, error) {
	m, err := newMerger(opts)
	if err != nil {
		return Merged{}, rules.AsError(m.allProblems(desired, live))
	}
	m.narrowToChanges(desired, live)
	desired = m.followAlone(desired, live)
	if desired != nil && live != nil && (podtemplate.IsPortless(desired) || m.settled(desired, live)) {
		return Merged{}, nil
	}
	merged, err := m.merge(desired, live)
	if err == nil {
		merged.Warnings = append(merged.Warnings, m.staleWarnings(desired, live)...)
	}
	return merged, err
}

// merger holds checked options.
type merger struct {
	MergeOptions
	server apiserver.Version
	// recordKey is empty if no record is kept.
	recordKey string
	// alwaysRecords is true if there is no claim, so that only the record shows what is ours.
	alwaysRecords bool
	// storedName is the value of svckit/controller to store beside that record, if any.
	storedName string
	// notedForSet has the note prefix of each Service in the desired set, if any live one has a note.
	notedForSet sets.Set[string]
	// notesPods is true if the note of the pods that desired has is stored.
	notesPods bool
	// changes is set once the scope OnlyChanges has been narrowed for one Service.
	changes *changeSet
	// shared is true while another owner shares the Service.
	shared bool
	// claim, if set, is stamped on a body before it is checked.
	claim *ownership.Claim
}

// newMerger checks the options. If it fails, the merger is good only for allProblems.
func newMerger(opts MergeOptions) (merger, error) {
	m := merger{
		MergeOptions: opts,
		server:       apiserver.VersionOf(opts.ServerVersion),
		recordKey:    opts.Record.annotation(),
	}
	return m, rules.AsError(m.validateOptions())
}

func (m *merger) validateOptions() field.ErrorList {
	return slices.Concat(m.Scope.validate(), rules.ValidateFields(m.RecreateOn, "RecreateOn"), m.Record.validate())
}

// allProblems returns what is wrong with the options and with desired.
func (m *merger) allProblems(desired, live *corev1.Service) field.ErrorList {
	_, problems := m.validateDesired(desired, live)
	return append(m.validateOptions(), problems...)
}

// merge is the whole of Merge, which settled only cuts short.
func (m *merger) merge(desired, live *corev1.Service) (Merged, error) {
	return m.mergeOnto(desired, live, live)
}

// mergeOnto lays desired over base, which is live or a copy of it with other
// bookkeeping, and returns the write that turns live into the result.
func (m *merger) mergeOnto(desired, base, live *corev1.Service) (Merged, error) {
	given := desired
	desired, problems := m.validateDesired(desired, live)
	if len(problems) > 0 && (desired == nil || live == nil || !m.hasAllProblems(live, problems)) {
		return Merged{}, rules.AsError(problems)
	}
	if live == nil {
		m.writePodsNote(desired, given)
		return m.mergeForCreate(desired)
	}

	body := m.overlay(desired, base)
	kept := keepForCleanup(body, live)
	m.writeRecord(body, m.withKept(desired, base, kept), base)
	m.writePodsNote(body, given)
	m.writeApplied(body)
	if m.claim != nil || m.recordKey != "" { // Otherwise we leave no mark at all.
		resyncSlices(body, base)
	}
	if err := m.stamp(body); err != nil {
		return Merged{}, err
	}
	merged, errs := m.assess(live, body, desired)
	switch {
	case merged.Service == nil, m.onlyListsMoreReferences(merged, live):
		// Any problems are ones that live has too. The server stores it, so our idea
		// of its version is wrong, and that does not matter until there is a write.
		return Merged{}, nil
	case len(problems) > 0:
		return Merged{}, rules.AsError(problems)
	case len(errs) == 0:
		return merged, nil
	}
	// Something of live's is to blame only if desired could stand alone.
	if _, err := m.mergeForCreate(desired); err != nil {
		return Merged{}, err
	}
	return Merged{}, clashesWithLive(live, errs)
}

func (m *merger) mergeForCreate(desired *corev1.Service) (Merged, error) {
	body := desired.DeepCopy()
	m.writeRecord(body, desired, &corev1.Service{})
	m.writeApplied(body)
	if err := m.stamp(body); err != nil {
		return Merged{}, err
	}
	// This validates again, as the bookkeeping can push the annotations past their limit.
	merged, errs := m.assess(nil, body, desired)
	if len(errs) > 0 {
		return Merged{}, rules.AsError(errs)
	}
	return merged, nil
}

// stamp edits body to carry the claim, if there is one.
func (m *merger) stamp(body *corev1.Service) error {
	if m.claim == nil {
		return nil
	}
	m.stampName(body)
	_, err := m.claim.StampInto(body)
	return err
}
