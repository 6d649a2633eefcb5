package syncer

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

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
	// Source is only read, and Target writes the mirrors. Within one cluster they are the same client.
	// Each may read from a cache, but must also be able to read past it, as one from [apply.ClientGo] is.
	Source, Target apply.Client
	// SourceSlices and TargetSlices default to the EndpointsClient of each.
	SourceSlices, TargetSlices apply.EndpointsClient

	// Options must name the source's cluster, if that is another one.
	Options translate.MirrorOptions
	// Endpoints is for the mirrors' slices. Its Manager is required, and also keeps
	// these mirrors apart from another controller's. WithSelector is always taken as set.
	// Allow is required too, but for a source with a selector in the mirrors' own cluster.
	Endpoints endpoints.Options
	// Namespaces is where mirrors may be, and so where old ones are looked for. The
	// default is every namespace.
	Namespaces []string
	// Recreate says whether a mirror is recreated when its source becomes headless, stops
	// being so, or changes its IP family. Empty means always, and "Never" blocks such a change.
	Recreate plan.RecreatePolicy

	// clock is for tests. Nil means time.Now.
	clock func() time.Time
}

// Reconcile gives a source a mirror at each of the places, and deletes its mirrors
// elsewhere. Call it when the source, its slices or a mirror changes.
// [ownership.OwnersOf], with the kind Service, finds a mirror's source.
//
//  1. It reads the source and its slices. If either read fails, nothing is written.
//  2. It reconciles the mirrors and their slices. A place that fails stops no other.
//  3. It deletes the mirrors elsewhere. Once the server itself says that the source is gone, the
//     others go too, after 30 seconds: a source that is recreated leaves them their cluster IPs.
//
// Only Services that record this source, cluster and manager are written or deleted. The slices
// of a deleted mirror are left to the garbage collector.
//
// While a port is renamed, the slices have both names. They stay as they are while Kubernetes has yet
// to make or update the source's own. A mirror whose recreate is blocked keeps only those backends that
// the source still has. One that was made without Options.Cluster is taken over in place.
func (m *Mirrors) Reconcile(
	ctx context.Context,
	source types.NamespacedName,
	at []types.NamespacedName,
) (apply.Result, error) {
	p := m.newPass(source, at)
	if err := p.validate(); err != nil {
		return apply.Result{}, err
	}

	// 1. Read the source.
	if err := p.read(ctx); err != nil {
		return apply.Result{}, err
	}

	// 2. The wanted mirrors.
	if p.source != nil {
		p.reconcile(ctx)
	}

	// 3. The other mirrors.
	p.prune(ctx)
	return p.result, policy.JoinErrors(p.errs)
}

// mirrorPass is one call of Reconcile.
type mirrorPass struct {
	// Mirrors is a copy, with its defaults filled in.
	Mirrors
	key types.NamespacedName
	at  []types.NamespacedName

	// source is nil if it is gone, or if there are no places.
	source   *corev1.Service
	backends []endpoints.Backend
	// isUnread is true if the source's slices do not show its backends yet.
	isUnread bool
	// existing has the source's mirrors, as the cache shows them.
	existing []*corev1.Service

	result apply.Result
	errs   []error
}

func (m *Mirrors) newPass(source types.NamespacedName, at []types.NamespacedName) *mirrorPass {
	p := &mirrorPass{Mirrors: *m, key: source, at: at}
	if p.SourceSlices == nil && p.Source != nil {
		p.SourceSlices = p.Source.EndpointsClient()
	}
	if p.TargetSlices == nil && p.Target != nil {
		p.TargetSlices = p.Target.EndpointsClient()
	}
	if p.Target != nil {
		p.Target = withSlices{p.Target, p.TargetSlices}
	}
	if len(p.Namespaces) == 0 {
		p.Namespaces = []string{metav1.NamespaceAll}
	}
	if p.clock == nil {
		p.clock = time.Now
	}
	return p
}

// withSlices is a client that has another way to slices.
type withSlices struct {
	apply.Client
	slices apply.EndpointsClient
}

func (c withSlices) EndpointsClient() apply.EndpointsClient { return c.slices }

func (p *mirrorPass) validate() error {
	errs := apiserver.ValidateKey(p.key, field.NewPath("source"))
	require := func(given bool, name, detail string) {
		if !given {
			errs = append(errs, field.Required(field.NewPath(name), detail))
		}
	}
	require(p.Source != nil && p.Source.Uncached() != nil, "Source", "a client that can read past its cache")
	require(p.SourceSlices != nil, "SourceSlices", "")
	require(p.Target != nil && p.Target.Uncached() != nil, "Target", "a client that can read past its cache")
	require(p.TargetSlices != nil, "TargetSlices", "")
	errs = append(errs, policy.ValidateManager(p.Endpoints.Manager, field.NewPath("Endpoints", "Manager"))...)
	errs = append(errs, policy.ValidateRecreate(p.Recreate, field.NewPath("Recreate"))...)
	if len(p.at) > policy.MaxServices {
		errs = append(errs, field.TooMany(field.NewPath("at"), len(p.at), policy.MaxServices))
	}
	return rules.AsError(errs)
}

func (p *mirrorPass) add(result apply.Result, err error) {
	p.result.Outcomes = append(p.result.Outcomes, result.Outcomes...)
	p.result.SkippedBackends = append(p.result.SkippedBackends, result.SkippedBackends...)
	p.result.Warnings = append(p.result.Warnings, result.Warnings...)
	p.result.RequeueAfter = policy.Sooner(p.result.RequeueAfter, result.RequeueAfter)
	if err != nil {
		p.errs = append(p.errs, err)
	}
}

func (p *mirrorPass) run(ctx context.Context, steps ...plan.Step) {
	p.add(apply.Run(ctx, p.Target, plan.Plan{Steps: steps}))
}

// claimOptions claims the mirrors for their source. It is named without its UID, so
// the claim is still exact when the source has been recreated, or is gone.
func (p *mirrorPass) claimOptions() plan.Options {
	return plan.Options{
		Owner: ownership.Owner{
			GVK:       corev1.SchemeGroupVersion.WithKind("Service"),
			Namespace: p.key.Namespace,
			Name:      p.key.Name,
			Cluster:   p.Options.Cluster,
		},
		Ownership:       ownership.Policy{Reference: ownership.NoReference, Marker: ownership.InSet(p.Endpoints.Manager)},
		PruneNamespaces: p.Namespaces,
		Recreate:        cmp.Or(p.Recreate, plan.RecreateAlways),
	}
}

func (p *mirrorPass) pruneOptions() plan.Options {
	opts := p.claimOptions()
	opts.Prune = true
	return opts
}
