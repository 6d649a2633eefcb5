package translate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/plan"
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

func (o *Options) validateDirections() field.ErrorList {
	var errs field.ErrorList
	for f, direction := range o.Directions {
		path := field.NewPath("Directions").Key(string(f))
		whole, key, hasKey := rules.SplitKey(f)
		switch {
		case hasKey && whole == plan.FieldSelector, f == plan.FieldClusterIPs:
			errs = append(errs, field.Forbidden(path, "the selector travels whole, and clusterIPs with clusterIP"))
		case hasKey && isKey(f):
			errs = append(errs, validateKeyPattern(path, key)...)
		case f == plan.FieldLoadBalancerStatus:
			errs = append(errs, rules.OneOf(path, direction, ToSource, NeitherWay)...)
		case f != plan.FieldNodePorts:
			errs = append(errs, rules.ValidateField(f, path)...)
		}
		errs = append(errs, rules.OneOf(path, direction, BothWays, ToTarget, ToSource, NeitherWay)...)
	}
	return rules.InOrder(errs)
}

// validateKeyPattern refuses a pattern that no key can match, as a guard with it would stop nothing.
func validateKeyPattern(path *field.Path, pattern string) field.ErrorList {
	example, isPrefix := strings.CutSuffix(pattern, "*")
	if isPrefix {
		example += "a"
	}
	if len(validation.IsQualifiedName(strings.ToLower(example))) > 0 {
		return field.ErrorList{field.Invalid(path, pattern, `must be a key, or the start of one followed by "*"`)}
	}
	return nil
}

func matchesAnyKey(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return rules.MatchesKey(pattern, key) })
}

// direction returns the way that a field, or one key of it, travels.
func (o *Options) direction(f plan.Field) Direction {
	whole, key, _ := rules.SplitKey(f)
	if whole == plan.FieldLabels || whole == plan.FieldAnnotations {
		return o.keyDirection(whole, key)
	}
	direction, isSet := o.Directions[whole]
	switch {
	case direction == BothWays && o.Untrusted != nil && isAllocated(whole):
		return ToSource // It takes ToTarget to let a tenant choose a port of the nodes.
	case isSet:
		return direction
	case isAllocated(whole), whole == plan.FieldIPFamilies:
		return NeitherWay
	case whole == plan.FieldLoadBalancerClass, whole == plan.FieldIPFamilyPolicy:
		return ToTarget
	}
	return BothWays
}

// keyDirection is direction for one key of the labels or the annotations.
func (o *Options) keyDirection(whole plan.Field, key string) Direction {
	if direction, ok := o.namedKeyDirection(whole, key); ok {
		return direction
	}
	if o.staysOnItsSide(whole, key) {
		return NeitherWay
	}
	if direction, ok := o.Directions[whole]; ok {
		return direction
	}
	return BothWays
}

// namedKeyDirection returns the entry of Directions for the key, or else for its longest prefix.
func (o *Options) namedKeyDirection(whole plan.Field, key string) (Direction, bool) {
	var longest string
	var found Direction
	for f, direction := range o.Directions {
		named, pattern, _ := rules.SplitKey(f)
		if named != whole || !rules.MatchesKey(pattern, key) {
			continue
		}
		if pattern == key {
			return direction, true
		}
		if len(pattern) > len(longest) {
			longest = pattern
			found = direction
		}
	}
	return found, found != ""
}

// staysOnItsSide reports whether a key describes one Service, and would be a lie on its copy.
func (o *Options) staysOnItsSide(whole plan.Field, key string) bool {
	if whole == plan.FieldAnnotations && key == "field.cattle.io/publicEndpoints" {
		return true
	}
	return o.Scheme.KeepsBack(key)
}

// reaches reports whether a copy that is made for the side has the spec field.
func (o *Options) reaches(side Side, f plan.Field) bool {
	if f == plan.FieldType || f == plan.FieldPorts || f == plan.FieldExternalName {
		return true
	}
	direction := o.direction(f)
	if direction == BothWays && isAllocated(f) {
		return side == Source // A new target allocates its own.
	}
	return direction.leadsTo(side)
}

func (d Direction) leadsTo(side Side) bool {
	return d == BothWays || d == pick(side, ToSource, ToTarget)
}

// borrowsAllocations reports whether the source takes any of the target's allocations.
func (o *Options) borrowsAllocations() bool {
	return o.reaches(Source, plan.FieldClusterIP) ||
		o.reaches(Source, plan.FieldNodePorts) ||
		o.reaches(Source, plan.FieldHealthCheckNodePort)
}

// isAllocated reports whether the field holds values that only one Service can have.
func isAllocated(f plan.Field) bool {
	whole, _, _ := rules.SplitKey(f)
	return whole == plan.FieldClusterIP || whole == plan.FieldHealthCheckNodePort || whole == plan.FieldNodePorts
}

func isFamily(f plan.Field) bool { return f == plan.FieldIPFamilies || f == plan.FieldIPFamilyPolicy }

// isKey reports whether the field is one label or one annotation.
func isKey(f plan.Field) bool {
	whole, _, _ := rules.SplitKey(f)
	return whole == plan.FieldLabels || whole == plan.FieldAnnotations
}
