package translate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
)

// Side is one of the two Services of a pair, and the cluster that it is in.
type Side string

// The sides.
const (
	Source Side = "source"
	Target Side = "target"
)

func (s Side) other() Side { return pick(s, Target, Source) }

func pick[T any](side Side, forSource, forTarget T) T {
	if side == Source {
		return forSource
	}
	return forTarget
}

// Options adjust [Copy], [CopyBack] and [Sync]. Scheme is required, and so is one of
// Untrusted and Trusted.
type Options struct {
	Scheme Scheme
	// Untrusted is the preset for tenants that you do not trust. It wins over Trusted.
	Untrusted *Untrusted
	// Trusted lets a source claim any external address, and set any label or annotation on its target.
	Trusted bool

	// Directions overrides the default for a field, for all labels or annotations,
	// or for one key of them, as the source spells it. A key that ends in "*" stands
	// for every key with that prefix, and the longest match wins. The default is
	// [BothWays], with these exceptions:
	//
	//   - NeitherWay for what each cluster allocates: [plan.FieldClusterIP], [plan.FieldIPFamilies],
	//     [plan.FieldHealthCheckNodePort] and [plan.FieldNodePorts]. Being headless travels with
	//     [plan.FieldType].
	//   - ToTarget for [plan.FieldIPFamilyPolicy], while it asks for both families.
	//   - NeitherWay for Rancher's annotation field.cattle.io/publicEndpoints. Under this
	//     package's schemes, also for the keys by which kubectl, Helm and GitOps tools
	//     track an object. Only an entry for the key or its prefix overrides these.
	//   - ToTarget for [plan.FieldLoadBalancerClass], which webhooks often set on the target.
	//   - ToSource for [plan.FieldLoadBalancerStatus], which can only be turned off.
	//
	// A new Service always gets the other's type, ports and externalName.
	Directions map[plan.Field]Direction
	// Winner is the side whose edit stands when both changed one field or key. The
	// default is [Source].
	Winner Side
	// TargetHook and SourceHook edit a fresh copy that is on its way to that side.
	// They run on every pass and must be deterministic. They cannot change the
	// name, the tenant labels or the bookkeeping. An error stops the pass before any write.
	//
	// What TargetHook sets is enforced on the target in every pass, whatever
	// Directions says and whoever has changed it since. [SourceOf] gives the source of its copy.
	//
	// What it removes does not cross, but the target's own controllers can still set it.
	TargetHook, SourceHook func(*corev1.Service) error
	// Ignore, if set, reports the pairs to leave alone. Either Service may be nil. Under
	// Untrusted, a sweep or teardown passes no source, so that a tenant cannot keep a target.
	// It must not edit them, as they may be a cache's own.
	Ignore func(source, target *corev1.Service) bool

	// TranslateExternalName turns an externalName such as db.shop.svc.cluster.local
	// into the name of that Service's target. Untrusted implies it.
	TranslateExternalName bool
	// ClusterDomain is the DNS domain of the target's cluster. Empty means "cluster.local".
	ClusterDomain string

	// RecreateTarget says when the target is recreated for a change that no update
	// can make. Otherwise the pair is blocked. The empty policy still replaces the target of a source
	// that was deleted and made again, and [plan.RecreateNever] does not.
	RecreateTarget plan.RecreatePolicy
	// RecreateSource is the same for the source. Borrowing the target's address
	// takes [plan.RecreateAlways] here, [ToSource] for [plan.FieldClusterIP], and a source
	// cluster whose Service range includes the target's.
	//
	// Let the two family fields travel [BothWays] then, or the address may be of another family than the
	// user asked for. The source is saved on the target, in svckit/restore, while it is recreated. So one
	// with about 128 KiB of annotations cannot be recreated or imported. If the process is killed before
	// it has removed the saved source, a source that is then deleted comes back once, and if its namespace
	// is deleted every pass fails until the annotation is removed. A source that always has a finalizer is
	// created in a later pass, where a taken address cannot be undone: it comes back with another, and the
	// borrowing is tried again.
	RecreateSource plan.RecreatePolicy
	// DeleteSource has a deleted target delete its source, instead of being made
	// again, unless the source has changed since. It needs [Pair.State], as only that
	// can show that there was a target and that we did not delete it ourselves.
	DeleteSource bool
	// Import creates the source of a target that never had one, instead of
	// deleting it, and also of a Service that has no mark or owner at all.
	Import bool
	// Adopt makes a Service that has no mark or owner the target of an existing source,
	// if it has the target's name. Use it while you move from another syncer. With a
	// scheme that keeps names, a tenant can adopt any such Service by choosing its name.
	Adopt bool
	// AssumeAgreed takes a pair that has no [State] to agree as it stands, so that only
	// later edits are carried. Without it the winner's spec is carried at once.
	//
	// Under Trusted, a value that a hook sets, that the source has already and that the target lacks is
	// then taken as agreed too, until the source changes that field.
	AssumeAgreed bool
	// Grace is how long after its creation a target waits for a source that it has not
	// been seen with, as when it was made first or restored from a backup. Zero means ten
	// minutes, or no wait before an import. A negative value means no wait.
	Grace time.Duration

	// CallerKeepsState stores no [State] on the target.
	CallerKeepsState bool
}

func (o *Options) validate() error {
	var errs field.ErrorList
	if o.Scheme == nil {
		errs = append(errs, field.Required(field.NewPath("Scheme"), ""))
	}
	errs = append(errs, o.validateDirections()...)
	if o.Untrusted != nil {
		errs = append(errs, o.validateUntrusted()...)
	} else if !o.Trusted {
		const choice = "set Untrusted to limit what a source can ask for, or Trusted to let all of it cross"
		errs = append(errs, field.Required(field.NewPath("Untrusted"), choice))
	}
	if o.Winner != "" {
		errs = append(errs, rules.OneOf(field.NewPath("Winner"), o.Winner, Source, Target)...)
	}
	if o.ClusterDomain != "" {
		problems := validation.IsDNS1123Subdomain(o.ClusterDomain)
		errs = append(errs, rules.Invalid(field.NewPath("ClusterDomain"), o.ClusterDomain, problems)...)
	}
	errs = append(errs, policy.ValidateRecreate(o.RecreateSource, field.NewPath("RecreateSource"))...)
	errs = append(errs, policy.ValidateRecreate(o.RecreateTarget, field.NewPath("RecreateTarget"))...)
	return rules.AsError(errs)
}

func (o *Options) winner() Side {
	if o.Winner == Target {
		return Target
	}
	return Source
}

// defaultGrace leaves time to restore a second cluster after the first.
const defaultGrace = 10 * time.Minute
