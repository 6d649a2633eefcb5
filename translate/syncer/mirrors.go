package syncer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Mirrors keeps working replicas of Services in other namespaces, or in another
// cluster. See [translate.Mirror] for what a replica has. It is safe for concurrent use.
type Mirrors struct {
	// Source and SourceSlices are only read. Source may be a cache, but must also be an
	// [apply.UncachedReader], as a client from [apply.ClientGo] is. SourceSlices may be a
	// cache that has synced and does not filter: if a source without a selector has no
	// slices there, its mirrors lose their backends.
	Source       apply.Client
	SourceSlices apply.EndpointsClient
	// Target and TargetSlices write the mirrors. Within one cluster they are the same two clients.
	Target       apply.Client
	TargetSlices apply.EndpointsClient

	// Options names the source's cluster, if that is another one.
	Options translate.MirrorOptions
	// Endpoints is for the mirrors' slices. Its Manager is required, and also keeps
	// these mirrors apart from another controller's. WithSelector is always taken as set.
	// Allow is required too, but for a source with a selector in the mirrors' own cluster.
	Endpoints endpoints.Options
	// Namespaces is where mirrors may be, and so where old ones are looked for. The
	// default is every namespace.
	Namespaces []string
	// Recreate says whether a mirror is recreated when its source becomes headless, stops
	// being so, or changes its IP family. Otherwise that change is blocked.
	Recreate plan.RecreatePolicy
	// TargetVersion selects the rules that differ by Kubernetes version. Nil refuses
	// only what every supported version refuses.
	TargetVersion *version.Version
}

// MirrorResult is what became of one source's mirrors.
type MirrorResult struct {
	// Result is for the Services. Its RequeueAfter, and so its Retry, cover the slices too.
	apply.Result
	// Endpoints has the result for each mirror whose slices were reconciled.
	Endpoints map[types.NamespacedName]apply.EndpointsResult
}

// Events returns the Events of the Services, and then those of their slices.
func (r MirrorResult) Events() []plan.Event {
	events := r.Result.Events()
	byName := func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(r.Endpoints), byName) {
		events = append(events, r.Endpoints[key].Events()...)
	}
	return events
}

// Reconcile gives a source a mirror at each of the places, and deletes its mirrors
// elsewhere. Call it when the source, its slices or a mirror changes.
// [ownership.OwnersOf], with the kind Service, finds a mirror's source.
//
//  1. It reads the source and its slices. If either read fails, nothing is written.
//  2. It reconciles the mirror Services. A source has none once the server itself
//     says that it is gone. Only Services that record this source, cluster and manager
//     are written or deleted.
//  3. It reconciles the slices of each mirror. Those of a deleted mirror are left to
//     the garbage collector.
func (m *Mirrors) Reconcile(
	ctx context.Context,
	source types.NamespacedName,
	at []types.NamespacedName,
) (MirrorResult, error) {
	if err := m.validate(source, at); err != nil {
		return MirrorResult{}, err
	}

	// 1.
	opts := m.Endpoints
	desired, backends, err := m.read(ctx, source, at, &opts)
	slicesUnread := errors.Is(err, translate.ErrSourceUnread)
	if err != nil && !slicesUnread {
		return MirrorResult{}, err
	}

	// 2.
	services, err := apply.Reconcile(ctx, m.Target, desired, m.planOptions(source))
	result := MirrorResult{Result: services, Endpoints: map[types.NamespacedName]apply.EndpointsResult{}}
	if slicesUnread {
		result.RequeueAfter = policy.NextPass
		return result, err
	}

	// 3.
	var sliceErrs []error
	opts.WithSelector = true // Someone may add one, and the source's dead pods must still go.
	wanted := sets.New(at...)
	for _, outcome := range services.Outcomes {
		mirror, key := standing(outcome), outcome.Step.Key
		if mirror == nil || !wanted.Has(key) {
			continue
		}
		published, err := apply.ReconcileEndpoints(ctx, m.TargetSlices, mirror, backends, opts)
		result.Endpoints[key] = published
		if published.RequeueAfter > 0 {
			result.RequeueAfter = policy.NextPass // No wait is shorter.
		}
		if err != nil {
			sliceErrs = append(sliceErrs, fmt.Errorf("the slices of mirror %s: %w", key, err))
		}
	}
	return result, errors.Join(err, policy.JoinErrors(sliceErrs))
}

// standing returns the mirror that is in place after a step, or nil. One whose own
// change was blocked or failed still carries traffic, so its slices have to follow the source.
func standing(outcome apply.Outcome) *corev1.Service {
	var undone *apply.UndoneError
	switch {
	case errors.As(outcome.Err, &undone):
		return undone.Restored
	case errors.As(outcome.Err, new(*apply.RecreateError)):
		return nil
	case outcome.Step.Action == plan.Blocked, outcome.State == apply.Failed:
		return outcome.Step.Live
	}
	return outcome.Stored
}

func (m *Mirrors) validate(source types.NamespacedName, at []types.NamespacedName) error {
	errs := apiserver.ValidateKey(source, field.NewPath("source"))
	require := func(given bool, path *field.Path, detail string) {
		if !given {
			errs = append(errs, field.Required(path, detail))
		}
	}
	require(uncached(m.Source) != nil, field.NewPath("Source"), "a client that is also an apply.UncachedReader")
	require(m.SourceSlices != nil, field.NewPath("SourceSlices"), "")
	require(m.Target != nil, field.NewPath("Target"), "")
	require(m.TargetSlices != nil, field.NewPath("TargetSlices"), "")
	errs = append(errs, policy.ValidateManager(m.Endpoints.Manager, field.NewPath("Endpoints", "Manager"))...)
	if len(at) > policy.MaxServices {
		errs = append(errs, field.TooMany(field.NewPath("at"), len(at), policy.MaxServices))
	}
	return rules.AsError(errs)
}

// read returns the desired mirrors and their backends. It returns the mirrors along
// with [translate.ErrSourceUnread] too. It gives opts an Allow if this source needs none.
func (m *Mirrors) read(
	ctx context.Context, key types.NamespacedName, at []types.NamespacedName, opts *endpoints.Options,
) ([]*corev1.Service, []endpoints.Backend, error) {
	if len(at) == 0 {
		return nil, nil, nil
	}
	source, err := getOrNil(ctx, m.Source, key)
	if source == nil && err == nil {
		// A cache that is still filling, or that filters, also says that it is missing.
		source, err = getOrNil(ctx, uncached(m.Source), key)
	}
	if source == nil {
		return nil, nil, err
	}

	// Each mirror gets a copy of the ports, so count them before any is made.
	portsOnly := &corev1.Service{Spec: corev1.ServiceSpec{Ports: source.Spec.Ports}}
	tooLarge := policy.ValidateSetSize(slices.Repeat([]*corev1.Service{portsOnly}, len(at)), field.NewPath("at"))
	if len(tooLarge) > 0 {
		return nil, nil, rules.AsError(tooLarge)
	}
	desired := make([]*corev1.Service, len(at))
	for i, place := range at {
		desired[i], err = translate.Mirror(source, place, m.Options)
		if err != nil {
			return nil, nil, err
		}
	}
	selector := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: key.Name})
	live, err := m.SourceSlices.ListSlices(ctx, key.Namespace, selector)
	if err != nil {
		return nil, nil, fmt.Errorf("list the EndpointSlices of Service %s: %w", key, err)
	}
	backends, err := translate.MirrorBackends(source, live, m.Options)
	if len(backends) > 0 && opts.Allow == nil {
		// Only the pods of our own cluster have addresses that no one could choose.
		if len(source.Spec.Selector) == 0 || m.Options.Cluster != "" {
			required := field.Required(field.NewPath("Endpoints", "Allow"), policy.AllowRequired)
			return nil, nil, rules.AsError(field.ErrorList{required})
		}
		opts.Allow = endpoints.AnyAddress
	}
	return desired, backends, err
}

// planOptions claims the mirrors for their source. It is named without its UID, so
// the claim is still exact when the source has been recreated, or is gone.
func (m *Mirrors) planOptions(source types.NamespacedName) plan.Options {
	namespaces := m.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	return plan.Options{
		Owner: ownership.Owner{
			GVK:       corev1.SchemeGroupVersion.WithKind("Service"),
			Namespace: source.Namespace,
			Name:      source.Name,
			Cluster:   m.Options.Cluster,
		},
		Ownership:       ownership.Policy{Reference: ownership.NoReference, Marker: ownership.InSet(m.Endpoints.Manager)},
		Prune:           true,
		PruneNamespaces: namespaces,
		Recreate:        m.Recreate,
		Merge:           plan.MergeOptions{ServerVersion: m.TargetVersion},
	}
}
