// Package override holds what every way to apply an end user's override has in
// common: the limits, the author's locks, a change of type, and validation.
//
// A caller starts an [Edit] with [Begin], merges the user's spec and patch into it
// in its own way, and ends with [Edit.Finish].
package override

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/decode"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

const (
	// maxPatchBytes is what the API server takes in one request.
	maxPatchBytes = 3 << 20
	// maxEntries bounds each list and map of an override, and so the errors that it can draw.
	// No part of a Service has a use for more entries than its ports.
	maxEntries = policy.MaxPorts
)

// Changes has the fields of servicegen.Override.
type Changes struct {
	Labels, Annotations map[string]string
	Spec                corev1.ServiceSpec
	Patch               []byte
}

// Options has the fields of servicegen.OverrideOptions that do not depend on how
// the changes are merged.
type Options struct {
	Allow          []rules.Field
	Reject, Ignore []rules.Field
	Live           *corev1.Service
	Path           *field.Path
	ServerVersion  *version.Version
	// MayExist lets stale values pass without a Live, for a plan to judge.
	MayExist bool
	// InheritsNoTarget leaves a user's port without a target as it is.
	InheritsNoTarget bool
}

// Edit is a Service that is being overridden.
type Edit struct {
	// Service is the result so far. It shares no memory with the inputs.
	Service *corev1.Service

	base *corev1.Service
	opts Options
	// stated has what the user wrote: their Changes, and each patch read as a Service.
	stated []*corev1.Service
	// listedAt maps a place in mergedPorts to that port's place in the user's list.
	mergedPorts []corev1.ServicePort
	listedAt    map[int]int
	// targetsUnset has the numbers of the ports whose targetPort a patch sets to null.
	targetsUnset sets.Set[int32]
	// patchErrs says why a patch could not be applied.
	patchErrs field.ErrorList
}

// Begin checks the arguments, and returns an Edit of base that has the user's labels
// and annotations. It copies nothing if the input is past a limit.
func Begin(base *corev1.Service, changes Changes, opts Options) (*Edit, field.ErrorList) {
	errs := validateArguments(base, &changes, &opts)
	if len(errs) > 0 {
		return nil, errs
	}
	svc := base.DeepCopy()
	for key, value := range changes.Labels {
		svc.Labels = keys.Put(svc.Labels, key, value)
	}
	for key, value := range changes.Annotations {
		svc.Annotations = keys.Put(svc.Annotations, key, value)
	}
	if changes.Spec.ClusterIP != "" {
		svc.Spec.ClusterIPs = nil // The list would still start with the old address.
	}
	stated := &corev1.Service{Spec: changes.Spec}
	stated.Annotations = changes.Annotations
	return &Edit{
		Service:      svc,
		base:         base,
		opts:         opts,
		stated:       []*corev1.Service{stated},
		mergedPorts:  base.Spec.Ports,
		targetsUnset: sets.New[int32](),
	}, nil
}

func validateArguments(base *corev1.Service, changes *Changes, opts *Options) field.ErrorList {
	errs := slices.Concat(
		validateAllow(opts.Allow),
		rules.ValidateFields(opts.Reject, "Reject", rules.TargetPorts, rules.NodePorts),
		rules.ValidateFields(opts.Ignore, "Ignore", rules.TargetPorts, rules.NodePorts),
	)
	if base == nil {
		return append(errs, field.Required(field.NewPath("service"), ""))
	}
	if opts.Live != nil && opts.Live.Name != base.Name {
		path := field.NewPath("Live", "metadata", "name")
		errs = append(errs, field.Invalid(path, opts.Live.Name, "must be the name of the Service"))
	}
	if len(changes.Patch) > maxPatchBytes {
		errs = append(errs, field.TooLong(mergepatch.PathOfPatch(opts.Path), "", maxPatchBytes))
	}
	for _, part := range []struct {
		field rules.Field
		count int
	}{
		{rules.Labels, len(changes.Labels)},
		{rules.Annotations, len(changes.Annotations)},
		{rules.Ports, max(len(base.Spec.Ports), len(changes.Spec.Ports))},
		{rules.Selector, len(changes.Spec.Selector)},
		{rules.ClusterIPList, len(changes.Spec.ClusterIPs)},
		{rules.IPFamilies, len(changes.Spec.IPFamilies)},
		{rules.ExternalIPs, len(changes.Spec.ExternalIPs)},
		{rules.SourceRangeList, len(changes.Spec.LoadBalancerSourceRanges)},
	} {
		if part.count > maxEntries {
			errs = append(errs, field.TooMany(rules.PathOf(opts.Path, part.field), part.count, maxEntries))
		}
	}
	return errs
}

func validatePortCount(count int, root *field.Path) field.ErrorList {
	if count > policy.MaxPorts {
		return field.ErrorList{field.TooMany(rules.PathOf(root, rules.Ports), count, policy.MaxPorts)}
	}
	return nil
}

// ListedAt says that the ports which the Service has now were merged from the
// user's list. It maps each one's place in the Service to its place in that list.
func (e *Edit) ListedAt(places map[int]int) {
	e.mergedPorts = shape.ClonePorts(e.Service.Spec.Ports)
	e.listedAt = places
}

// MergeFunc returns a Service with a patch merged into it. It may edit both arguments.
type MergeFunc func(service, patch mergepatch.Object) (mergepatch.Object, field.ErrorList)

// Patch applies the text of a patch, if there is any, and reports whether it did.
// [Edit.Finish] reports its mistakes.
func (e *Edit) Patch(text []byte, merge MergeFunc) bool {
	if len(text) == 0 {
		return false
	}
	errs := e.patch(text, merge)
	e.patchErrs = append(e.patchErrs, errs...)
	return len(errs) == 0
}

func (e *Edit) patch(text []byte, merge MergeFunc) field.ErrorList {
	patch, errs := mergepatch.Parse(text, e.opts.Path)
	if len(errs) > 0 {
		return errs
	}
	if err := mergepatch.FirstProblem(patch, e.opts.Path, sizeProblem); err != nil {
		return field.ErrorList{err}
	}
	// A value of the wrong type is reported below, along with any unknown field.
	stated := &corev1.Service{}
	_ = decode.Lenient(patch, stated, e.opts.Path)
	e.noteUnsetTargets(patch)

	withPatch := func(service mergepatch.Object) (mergepatch.Object, field.ErrorList) { return merge(service, patch) }
	patched, errs := mergepatch.Edit(e.Service, e.opts.Path, withPatch)
	if len(errs) > 0 {
		return errs
	}
	patched.TypeMeta = e.base.TypeMeta
	e.Service = patched
	e.stated = append(e.stated, stated)
	return nil
}

func sizeProblem(value any, path *field.Path) *field.Error {
	object, _ := value.(mergepatch.Object)
	list, _ := value.([]any)
	if count := len(object) + len(list); count > maxEntries {
		return field.TooMany(mergepatch.PathOfPatch(path), count, maxEntries)
	}
	return nil
}

// Finish returns the overridden Service, or an *[rules.InvalidError].
//
//  1. Give a port that took one of the base's names, and names no target, that port's.
//  2. Put back what is locked, and refuse a change of what is rejected or not allowed.
//  3. Drop what the base had and the user's type forbids.
//  4. Refuse a result in which a locked value is gone or has no effect.
//  5. Validate the result.
func (e *Edit) Finish() (*corev1.Service, error) {
	portsAreAsMerged := !e.isLocked(rules.Ports, "") && equality.Semantic.DeepEqual(e.Service.Spec.Ports, e.mergedPorts)
	ours := indexPorts(e.base.Spec.Ports)

	// 1. Targets follow names.
	if !e.opts.InheritsNoTarget {
		e.inheritTargets(ours)
	}

	// 2. Enforce the locks.
	errs := slices.Concat(e.patchErrs, e.restoreIdentity(), e.restoreLockedKeys(), e.restoreLockedFields())
	errs = append(errs, e.validateAllowed()...)
	if len(e.patchErrs) > 0 {
		// The rest would find fault with what the patch may have been meant to mend.
		return nil, rules.AsError(errs)
	}
	problems := slices.Concat(e.restoreLockedTargets(ours), e.restoreLockedNodePorts(ours))

	// 3. Follow the type.
	withLocks := e.Service.DeepCopy()
	e.dropOutdated()

	// 4. Close the ways round.
	errs = slices.Concat(errs, e.validateLocksHold(withLocks), e.validatePinsKept())

	// 5. Validate the result.
	problems = append(problems, podtemplate.Excuse(e.Service, e.validate(), e.opts.Path)...)
	if portsAreAsMerged {
		e.pointAtUsersPorts(problems)
	}
	errs = append(errs, problems...)
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	e.noteUsersTargets()
	return e.Service, nil
}

func (e *Edit) validate() field.ErrorList {
	if errs := validatePortCount(len(e.Service.Spec.Ports), e.opts.Path); len(errs) > 0 {
		return errs
	}
	server := apiserver.VersionOf(e.opts.ServerVersion)
	svc := e.Service
	// Stale values stay in the result, so that a plan warns of them.
	switch live := e.opts.Live; {
	case live != nil:
		svc, _ = apiserver.WithoutStale(svc, live)
		return append(server.ValidateUpdate(svc, live, e.opts.Path), policy.HarmfulValues(svc, e.opts.Path)...)
	case e.opts.MayExist:
		svc, _ = apiserver.WithoutStale(svc, svc)
	}
	return append(server.ValidateCreate(svc, e.opts.Path), policy.HarmfulValues(svc, e.opts.Path)...)
}

// pointAtUsersPorts edits errors about the merged list, which the user never sees, to
// give each port's place in their own list, or else its number and protocol.
func (e *Edit) pointAtUsersPorts(errs field.ErrorList) {
	list := rules.PathOf(e.opts.Path, rules.Ports).String() + "["
	for _, err := range errs {
		rest, inList := strings.CutPrefix(err.Field, list)
		digits, below, _ := strings.Cut(rest, "]")
		i, notIndex := strconv.Atoi(digits)
		if !inList || notIndex != nil {
			continue
		}
		place := shape.IDOf(&e.mergedPorts[i]).String()
		if index, isListed := e.listedAt[i]; isListed {
			place = strconv.Itoa(index)
		}
		err.Field = list + place + "]" + below
	}
}
