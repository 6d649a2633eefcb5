package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Mirrors keeps working replicas of Services in other namespaces, or in another
// cluster. See [translate.Mirror] for what a replica has. It is safe for concurrent use.
type Mirrors struct {
	// Source and SourceSlices are only read. Source may be a cache, but must also be able to
	// read past it, as a client from [apply.ClientGo] is. SourceSlices may be a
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

// Reconcile gives a source a mirror at each of the places, and deletes its mirrors
// elsewhere. Call it when the source, its slices or a mirror changes.
// [ownership.OwnersOf], with the kind Service, finds a mirror's source.
//
//  1. It reads the source and its slices. If either read fails, nothing is written.
//  2. It reconciles the mirrors and their slices, as one set. A source has none once the server
//     itself says that it is gone. Only Services that record this source, cluster and manager
//     are written or deleted. The slices of a deleted mirror are left to the garbage collector.
func (m *Mirrors) Reconcile(
	ctx context.Context,
	source types.NamespacedName,
	at []types.NamespacedName,
) (apply.Result, error) {
	if err := m.validate(source, at); err != nil {
		return apply.Result{}, err
	}

	// 1. The source.
	opts := m.Endpoints
	desired, backends, err := m.read(ctx, source, at, &opts)
	slicesUnread := errors.Is(err, translate.ErrSourceUnread)
	if err != nil && !slicesUnread {
		return apply.Result{}, err
	}

	// 2. The mirrors.
	members := make([]apply.Member, len(desired))
	for i, mirror := range desired {
		members[i] = apply.Member{Service: mirror, Backends: backends, Endpoints: opts}
		if members[i].Endpoints.Allow == nil {
			// There are no backends. This has the slices of an earlier release found all the same.
			members[i].Endpoints.Allow = endpoints.AnyAddress
		}
		if slicesUnread {
			members[i].Hold = func(live *corev1.Service) bool { return live != nil }
		}
	}
	result, err := apply.Reconcile(ctx, withSlices{m.Target, m.TargetSlices}, nil, m.planOptions(source), members...)
	if slicesUnread {
		result.RequeueAfter = policy.NextPass
	}
	return result, err
}

// withSlices is a client that has another way to slices.
type withSlices struct {
	apply.Client
	slices apply.EndpointsClient
}

func (c withSlices) EndpointsClient() apply.EndpointsClient { return c.slices }

func (m *Mirrors) validate(source types.NamespacedName, at []types.NamespacedName) error {
	errs := apiserver.ValidateKey(source, field.NewPath("source"))
	require := func(given bool, path *field.Path, detail string) {
		if !given {
			errs = append(errs, field.Required(path, detail))
		}
	}
	require(
		m.Source != nil && m.Source.Uncached() != nil,
		field.NewPath("Source"),
		"a client that can read past its cache",
	)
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
		source, err = getOrNil(ctx, m.Source.Uncached(), key)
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
	live, err := m.SourceSlices.ListSlices(ctx, key.Namespace, shape.SliceSelector(key.Name))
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
