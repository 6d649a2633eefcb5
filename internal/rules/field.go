package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/text"
)

// Field names a part of a Service by its path.
type Field = svckit.Field

// The fields that rules refer to by name.
const (
	Labels              Field = "metadata.labels"
	Annotations         Field = "metadata.annotations"
	OwnerReferences     Field = "metadata.ownerReferences"
	ServiceType         Field = "spec.type"
	Ports               Field = "spec.ports"
	Selector            Field = "spec.selector"
	ExternalName        Field = "spec.externalName"
	ClusterIP           Field = "spec.clusterIP"
	ClusterIPList       Field = "spec.clusterIPs"
	IPFamilies          Field = "spec.ipFamilies"
	IPFamilyPolicy      Field = "spec.ipFamilyPolicy"
	HealthCheckNodePort Field = "spec.healthCheckNodePort"
	TrafficDistribution Field = "spec.trafficDistribution"
	LoadBalancerClass   Field = "spec.loadBalancerClass"
	SourceRangeList     Field = "spec.loadBalancerSourceRanges"
	LoadBalancerStatus  Field = "status.loadBalancer"
	ExternalIPs         Field = "spec.externalIPs"
	LoadBalancerIP      Field = "spec.loadBalancerIP"
	TargetPorts         Field = "spec.ports.targetPort"
	NodePorts           Field = "spec.ports.nodePort"
)

// KeyOf returns the Field of one key of the map m.
func KeyOf(m Field, key string) Field { return m + "[" + Field(key) + "]" }

// SplitKey undoes KeyOf. For any other Field it returns f and false.
func SplitKey(f Field) (m Field, key string, ok bool) {
	opened, closes := strings.CutSuffix(string(f), "]")
	name, key, opens := strings.Cut(opened, "[")
	if !opens || !closes {
		return f, "", false
	}
	return Field(name), key, true
}

// Covers reports whether f, as a caller named it, includes the field m, or with
// a key, that key of m. A key in f is a pattern, as for [MatchesKey]. The two cluster
// IP fields stand for each other.
func Covers(f, m Field, key string) bool {
	whole, pattern, hasKey := SplitKey(f)
	if hasKey {
		return whole == m && key != "" && MatchesKey(pattern, key)
	}
	isIP := func(f Field) bool { return f == ClusterIP || f == ClusterIPList }
	return f == m || isIP(f) && isIP(m)
}

// MatchesKey reports whether the pattern is the key, or its start followed by "*".
func MatchesKey(pattern, key string) bool {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	return key == pattern || isPrefix && strings.HasPrefix(key, prefix)
}

// ValidateFields checks the fields that a caller lists in the named option. Besides
// those that [ValidateField] accepts, it accepts the extra ones.
func ValidateFields(fields []Field, option string, extra ...Field) field.ErrorList {
	var errs field.ErrorList
	for i, f := range fields {
		if !canBeNamed(f) && !slices.Contains(extra, f) {
			errs = append(errs, cannotBeNamed(f, field.NewPath(option).Index(i), extra))
		}
	}
	return errs
}

// ValidateField checks that a caller can name f in an option.
func ValidateField(f Field, path *field.Path) field.ErrorList {
	if canBeNamed(f) {
		return nil
	}
	return field.ErrorList{cannotBeNamed(f, path, nil)}
}

func canBeNamed(f Field) bool {
	if m, pattern, hasKey := SplitKey(f); isMap(m) {
		return !hasKey || CanMatchKey(m, pattern)
	}
	return Lookup(f) != nil
}

func cannotBeNamed(f Field, path *field.Path, extra []Field) *field.Error {
	if m, pattern, _ := SplitKey(f); isMap(m) {
		return field.Invalid(path, pattern, `must be a key, or the start of one followed by "*"`)
	}
	return field.NotSupported(path, f, append(WholeFields(), extra...))
}

func isMap(f Field) bool { return f == Labels || f == Annotations || f == Selector }

// CanMatchKey reports whether some valid key of the map m matches the pattern. A lock or
// an exception with any other pattern would do nothing.
func CanMatchKey(m Field, pattern string) bool {
	start, isPrefix := strings.CutSuffix(pattern, "*")
	if m == Annotations {
		start = strings.ToLower(start) // The server checks these in lower case.
	}
	isKeyWith := func(ending string) bool { return len(keys.Problems(start+ending)) == 0 }
	if !isPrefix {
		return isKeyWith("")
	}
	// A prefix may end in the name or in the domain, and either may be as long as it can be.
	return slices.ContainsFunc([]string{"a", "", "a/a", "/a"}, isKeyWith)
}

// PathOf returns the path of f below root. A key is quoted if need be, as it may be a user's.
func PathOf(root *field.Path, f Field) *field.Path {
	m, key, hasKey := SplitKey(f)
	parent, name, _ := strings.Cut(string(m), ".")
	if hasKey {
		return root.Child(parent, name).Key(text.Printable(key))
	}
	return root.Child(parent, name)
}
