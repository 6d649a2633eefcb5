package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit"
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
// a key, that key of m. The two cluster IP fields stand for each other.
func Covers(f, m Field, key string) bool {
	whole, namedKey, hasKey := SplitKey(f)
	if hasKey {
		return whole == m && namedKey == key
	}
	isIP := func(f Field) bool { return f == ClusterIP || f == ClusterIPList }
	return f == m || isIP(f) && isIP(m)
}

// ValidateFields checks the fields that a caller lists in the named option. Besides
// those that [ValidateField] accepts, it accepts the extra ones.
func ValidateFields(fields []Field, option string, extra ...Field) field.ErrorList {
	var errs field.ErrorList
	for i, f := range fields {
		if !canBeNamed(f) && !slices.Contains(extra, f) {
			path := field.NewPath(option).Index(i)
			errs = append(errs, field.NotSupported(path, f, append(WholeFields(), extra...)))
		}
	}
	return errs
}

// ValidateField checks that a caller can name f in an option.
func ValidateField(f Field, path *field.Path) field.ErrorList {
	if canBeNamed(f) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, f, WholeFields())}
}

func canBeNamed(f Field) bool {
	m, key, hasKey := SplitKey(f)
	if m == Labels || m == Annotations || m == Selector {
		return !hasKey || key != ""
	}
	return Lookup(f) != nil
}

// PathOf returns the path of f below root.
func PathOf(root *field.Path, f Field) *field.Path {
	m, key, hasKey := SplitKey(f)
	parent, name, _ := strings.Cut(string(m), ".")
	if hasKey {
		return root.Child(parent, name).Key(key)
	}
	return root.Child(parent, name)
}
