package translate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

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

// Direction says which way a field travels.
type Direction string

// The directions.
const (
	// BothWays carries whichever side changed. For an address or a node port, the
	// target's stands until the source changes one that it had, so the two clusters
	// need the same ranges.
	BothWays Direction = "BothWays"
	// ToTarget and ToSource enforce what one side has. A key or optional field that
	// it never had is left alone on the other.
	ToTarget Direction = "ToTarget"
	ToSource Direction = "ToSource"
	// NeitherWay leaves each side its own.
	NeitherWay Direction = "NeitherWay"
)

// FieldNodePorts names the nodePort of every port, in [Options].Directions.
const FieldNodePorts plan.Field = "spec.ports.nodePort"

// Options adjust [Copy], [CopyBack] and [Sync]. Only Scheme is required.
type Options struct {
	Scheme Scheme

	// Directions overrides the default for a field, for all labels or annotations,
	// or for one key of them, as the source spells it. The default is [BothWays],
	// with these exceptions:
	//
	//   - NeitherWay for what each cluster allocates: plan.FieldClusterIP, plan.FieldIPFamilies,
	//     plan.FieldIPFamilyPolicy, plan.FieldHealthCheckNodePort and [FieldNodePorts]. Being
	//     headless travels with plan.FieldType.
	//   - NeitherWay for Rancher's annotation field.cattle.io/publicEndpoints.
	//   - ToTarget for plan.FieldLoadBalancerClass, which webhooks often set on the target.
	//   - ToSource for plan.FieldLoadBalancerStatus, which can only be turned off.
	//
	// A new Service always gets the other's type, ports and externalName.
	Directions map[plan.Field]Direction
	// Winner is the side whose edit stands when both changed one field or key. The
	// default is [Source].
	Winner Side
	// TargetHook and SourceHook edit a fresh copy that is on its way to that side.
	// They run on every pass and must be deterministic. They cannot change the
	// name, the scope or the bookkeeping. An error stops the pass before any write.
	TargetHook, SourceHook func(*corev1.Service) error
	// Ignore, if set, reports the pairs to leave alone. Either Service may be nil.
	Ignore func(source, target *corev1.Service) bool

	// RecreateTarget says when the target is recreated for a change that no update
	// can make. Otherwise the pair is blocked.
	RecreateTarget plan.RecreatePolicy
	// RecreateSource is the same for the source. Mirroring the target's address
	// takes plan.RecreateAlways here, [ToSource] for plan.FieldClusterIP, and a source
	// cluster whose Service range includes the target's.
	RecreateSource plan.RecreatePolicy
	// DeleteSource has a deleted target delete its source, instead of being made
	// again, unless the source has changed since. It needs [Pair].State, as only that
	// can show that there was a target and that we did not delete it ourselves.
	DeleteSource bool
	// Import creates the source of a target that never had one, instead of
	// deleting it, and also of a Service that has no mark or owner at all.
	Import bool
	// Grace is how long a target that was made first waits for its source.
	Grace time.Duration

	// CallerKeepsState stores no [State] on the target.
	CallerKeepsState bool
	// SourceVersion and TargetVersion select the rules that differ from 1.29 to
	// 1.37. Nil means 1.34. Set them for servers before 1.31, or the
	// trafficDistribution that one of them drops is taken for an edit.
	SourceVersion, TargetVersion *version.Version
}

func (o *Options) validate() error {
	var errs field.ErrorList
	for f := range o.Directions {
		path := field.NewPath("Directions").Key(string(f))
		if m, _, hasKey := rules.SplitKey(f); hasKey && m == plan.FieldSelector || f == plan.FieldClusterIPs {
			errs = append(errs, field.Forbidden(path, "the selector travels whole, and clusterIPs with clusterIP"))
		} else if f == plan.FieldLoadBalancerStatus {
			errs = append(errs, rules.OneOf(path, o.Directions[f], ToSource, NeitherWay)...)
		} else if f != FieldNodePorts {
			errs = append(errs, rules.ValidateField(f, path)...)
		}
		errs = append(errs, rules.OneOf(path, o.Directions[f], BothWays, ToTarget, ToSource, NeitherWay)...)
	}
	if errs = rules.InOrder(errs); o.Scheme == nil {
		errs = append(field.ErrorList{field.Required(field.NewPath("Scheme"), "")}, errs...)
	}
	if o.Winner != "" {
		errs = append(errs, rules.ChildOneOf(nil, "Winner", o.Winner, Source, Target)...)
	}
	errs = append(errs, validateRecreate("RecreateSource", o.RecreateSource)...)
	return rules.AsError(append(errs, validateRecreate("RecreateTarget", o.RecreateTarget)...))
}

func validateRecreate(option string, policy plan.RecreatePolicy) field.ErrorList {
	return rules.ChildOneOf(nil, option, policy, plan.RecreateNever, plan.RecreateIfLossless, plan.RecreateAlways)
}

func (o *Options) direction(f plan.Field) Direction {
	m, key, _ := rules.SplitKey(f)
	return o.directionOf(m, key)
}

// directionOf is direction for a field m, or with a key, that key of it.
func (o *Options) directionOf(m plan.Field, key string) Direction {
	if key != "" && len(o.Directions) > 0 {
		if direction, ok := o.Directions[plan.FieldKey(m, key)]; ok {
			return direction
		}
	}
	if m == plan.FieldAnnotations && key == "field.cattle.io/publicEndpoints" {
		return NeitherWay
	}
	if direction, ok := o.Directions[m]; ok {
		return direction
	}
	switch m {
	case plan.FieldClusterIP, plan.FieldIPFamilies, plan.FieldIPFamilyPolicy, plan.FieldHealthCheckNodePort, FieldNodePorts:
		return NeitherWay
	case plan.FieldLoadBalancerClass:
		return ToTarget
	}
	return BothWays
}

// reaches reports whether a copy that is made for the side has the field.
func (o *Options) reaches(side Side, f plan.Field) bool { return o.keyReaches(side, f, "") }

// keyReaches is reaches for a field m, or with a key, that key of it.
func (o *Options) keyReaches(side Side, m plan.Field, key string) bool {
	switch direction := o.directionOf(m, key); {
	case m == plan.FieldType || m == plan.FieldPorts || m == plan.FieldExternalName:
		return true
	case direction == BothWays:
		return side == Source || !isAllocated(m)
	default:
		return direction == side.inbound()
	}
}

// isAllocated reports whether the field holds values that only one Service can have.
func isAllocated(f plan.Field) bool {
	m, _, _ := rules.SplitKey(f)
	return m == plan.FieldClusterIP || m == plan.FieldHealthCheckNodePort || m == FieldNodePorts
}

func (o *Options) winner() Side {
	if o.Winner == Target {
		return Target
	}
	return Source
}

func (s Side) other() Side { return pick(s, Target, Source) }

func (s Side) inbound() Direction { return pick(s, ToSource, ToTarget) }

func pick[T any](side Side, forSource, forTarget T) T {
	if side == Source {
		return forSource
	}
	return forTarget
}
