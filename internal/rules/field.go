package rules

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Field names a part of a Service by its path: a spec field such as
// "spec.ports", a map such as "metadata.labels", or one key of a map such as
// "metadata.labels[app]".
type Field string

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
	LoadBalancerClass   Field = "spec.loadBalancerClass"
	SourceRangeList     Field = "spec.loadBalancerSourceRanges"
	LoadBalancerStatus  Field = "status.loadBalancer"
)

// KeyOf returns the Field of one key of the map m.
func KeyOf(m Field, key string) Field { return m + "[" + Field(key) + "]" }

// SplitKey undoes KeyOf. For any other Field it returns f and false.
func SplitKey(f Field) (m Field, key string, ok bool) {
	if strings.HasSuffix(string(f), "]") {
		if i := strings.IndexByte(string(f), '['); i >= 0 {
			return f[:i], string(f[i+1 : len(f)-1]), true
		}
	}
	return f, "", false
}

// Covers reports whether f, as a caller named it, includes the field m, or with
// a key, that key of m. The two cluster IP fields stand for each other.
func Covers(f, m Field, key string) bool {
	named, namedKey, hasKey := SplitKey(f)
	if hasKey {
		return named == m && namedKey == key
	}
	isIP := func(f Field) bool { return f == ClusterIP || f == ClusterIPList }
	return f == m || isIP(f) && isIP(m)
}

// ValidateFields checks the fields that a caller lists in the named option.
func ValidateFields(fields []Field, option string) field.ErrorList {
	var errs field.ErrorList
	for i, f := range fields {
		errs = append(errs, ValidateField(f, field.NewPath(option).Index(i))...)
	}
	return errs
}

// ValidateField checks that a caller can name f in an option.
func ValidateField(f Field, path *field.Path) field.ErrorList {
	m, key, hasKey := SplitKey(f)
	if m == Labels || m == Annotations || m == Selector {
		if !hasKey || key != "" {
			return nil
		}
	}
	known := []Field{Labels, Annotations}
	for spec := range SpecFields {
		if spec.Field == f {
			return nil
		}
		known = append(known, spec.Field)
	}
	return field.ErrorList{field.NotSupported(path, f, known)}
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
