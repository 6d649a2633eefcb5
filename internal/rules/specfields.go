package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Class says how a field is merged.
type Class int

const (
	// Owned fields always follow the desired Service.
	Owned Class = iota
	// Allocated fields are filled in by the server unless they are pinned.
	Allocated
	// Optional fields belong to whoever set them.
	Optional
	// Unknown fields are in the importer's k8s.io/api but not in this table.
	Unknown
)

// SpecField gives uniform access to one field of ServiceSpec. None of its
// functions applies defaults.
type SpecField struct {
	Field Field
	Class Class
	// Applies reports whether the field means anything on such a Service.
	Applies func(*Spec) bool
	IsSet   func(*Spec) bool
	// IsDefault reports whether a value that is set is what the server would choose.
	IsDefault func(*Spec) bool
	Equal     func(a, b *Spec) bool
	// Copy makes a deep copy.
	Copy func(dst, src *Spec)
	// Text prints a value that is set.
	Text func(*Spec) string
}

// Name returns the field's name in JSON.
func (f *SpecField) Name() string { return string(f.Field[len("spec."):]) }

// Clear edits s to leave the field unset.
func (f *SpecField) Clear(s *Spec) { f.Copy(s, &emptySpec) }

// SpecFields yields every field of ServiceSpec. A field comes after those that
// decide whether it applies.
func SpecFields(yield func(*SpecField) bool) {
	for i := range specFields {
		if !yield(&specFields[i]) {
			return
		}
	}
}

// Neither of these is written after initialisation.
var emptySpec Spec

var specFields = withUnknown([]SpecField{
	scalar(ServiceType, Owned, func(s *Spec) *corev1.ServiceType { return &s.Type }),
	portsField(),
	selectorField(),
	scalar(ExternalName, Owned, func(s *Spec) *string { return &s.ExternalName }),

	address(ClusterIP, Allocated, func(s *Spec) *string { return &s.ClusterIP }).when(HasFamilies),
	addresses(ClusterIPList, Allocated, func(s *Spec) *[]string { return &s.ClusterIPs }).when(HasFamilies),
	list(IPFamilies, Allocated, func(s *Spec) *[]corev1.IPFamily { return &s.IPFamilies }).when(HasFamilies),
	pointer(IPFamilyPolicy, func(s *Spec) **corev1.IPFamilyPolicy { return &s.IPFamilyPolicy }).when(HasFamilies).
		byDefault(func(s *Spec) bool { return *s.IPFamilyPolicy == defaultFamilyPolicy(s) }),

	addresses("spec.externalIPs", Optional, func(s *Spec) *[]string { return &s.ExternalIPs }),
	scalar("spec.externalTrafficPolicy", Optional, func(s *Spec) *corev1.ServiceExternalTrafficPolicy { return &s.ExternalTrafficPolicy }).
		when(IsExternallyAccessible).
		byDefault(func(s *Spec) bool { return s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyCluster }),
	scalar(HealthCheckNodePort, Allocated, func(s *Spec) *int32 { return &s.HealthCheckNodePort }).when(HasHealthCheck),
	pointer("spec.internalTrafficPolicy", func(s *Spec) **corev1.ServiceInternalTrafficPolicy { return &s.InternalTrafficPolicy }).
		when(HasFamilies).
		byDefault(func(s *Spec) bool { return *s.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyCluster }),
	pointer("spec.trafficDistribution", func(s *Spec) **string { return &s.TrafficDistribution }),
	scalar("spec.publishNotReadyAddresses", Optional, func(s *Spec) *bool { return &s.PublishNotReadyAddresses }),
	scalar("spec.sessionAffinity", Optional, func(s *Spec) *corev1.ServiceAffinity { return &s.SessionAffinity }).
		byDefault(func(s *Spec) bool { return s.SessionAffinity == corev1.ServiceAffinityNone }),
	affinityConfigField(),

	address("spec.loadBalancerIP", Optional, func(s *Spec) *string { return &s.LoadBalancerIP }),
	pointer(LoadBalancerClass, func(s *Spec) **string { return &s.LoadBalancerClass }).when(IsLoadBalancer),
	list(SourceRangeList, Optional, func(s *Spec) *[]string { return &s.LoadBalancerSourceRanges }).when(IsLoadBalancer),
	pointer("spec.allocateLoadBalancerNodePorts", func(s *Spec) **bool { return &s.AllocateLoadBalancerNodePorts }).
		when(IsLoadBalancer).
		byDefault(func(s *Spec) bool { return *s.AllocateLoadBalancerNodePorts }),
})

func always(*Spec) bool { return true }
func never(*Spec) bool  { return false }

func (f SpecField) when(applies func(*Spec) bool) SpecField {
	f.Applies = applies
	return f
}

func (f SpecField) byDefault(isDefault func(*Spec) bool) SpecField {
	f.IsDefault = isDefault
	return f
}

func scalar[T comparable](name Field, class Class, at func(*Spec) *T) SpecField {
	var unset T
	return SpecField{
		Field: name, Class: class, Applies: always, IsDefault: never,
		IsSet: func(s *Spec) bool { return *at(s) != unset },
		Equal: func(a, b *Spec) bool { return *at(a) == *at(b) },
		Copy:  func(dst, src *Spec) { *at(dst) = *at(src) },
		Text:  func(s *Spec) string { return fmt.Sprint(*at(s)) },
	}
}

func pointer[T comparable](name Field, at func(*Spec) **T) SpecField {
	f := scalar(name, Optional, at)
	f.Equal = func(a, b *Spec) bool { return SamePointee(*at(a), *at(b)) }
	f.Text = func(s *Spec) string { return fmt.Sprint(**at(s)) }
	f.Copy = func(dst, src *Spec) {
		if *at(dst) = *at(src); *at(src) != nil {
			*at(dst) = Ptr(**at(src))
		}
	}
	return f
}

func list[T comparable](name Field, class Class, at func(*Spec) *[]T) SpecField {
	return SpecField{
		Field: name, Class: class, Applies: always, IsDefault: never,
		IsSet: func(s *Spec) bool { return len(*at(s)) > 0 },
		Equal: func(a, b *Spec) bool { return slices.Equal(*at(a), *at(b)) },
		Copy:  func(dst, src *Spec) { *at(dst) = slices.Clone(*at(src)) },
		Text:  func(s *Spec) string { return fmt.Sprint(*at(s)) },
	}
}

func address(name Field, class Class, at func(*Spec) *string) SpecField {
	f := scalar(name, class, at)
	f.Equal = func(a, b *Spec) bool { return SameIP(*at(a), *at(b)) }
	return f
}

func addresses(name Field, class Class, at func(*Spec) *[]string) SpecField {
	f := list(name, class, at)
	f.Equal = func(a, b *Spec) bool { return slices.EqualFunc(*at(a), *at(b), SameIP) }
	return f
}

func portsField() SpecField {
	f := list(Ports, Owned, func(s *Spec) *[]corev1.ServicePort { return &s.Ports })
	f.Equal = func(a, b *Spec) bool { return len(a.Ports)+len(b.Ports) == 0 || reflect.DeepEqual(a.Ports, b.Ports) }
	f.Copy = func(dst, src *Spec) { dst.Ports = ClonePorts(src.Ports) }
	return f
}

func selectorField() SpecField {
	return SpecField{
		Field: Selector, Class: Owned, Applies: always, IsDefault: never,
		IsSet: func(s *Spec) bool { return len(s.Selector) > 0 },
		Equal: func(a, b *Spec) bool { return maps.Equal(a.Selector, b.Selector) },
		Copy:  func(dst, src *Spec) { dst.Selector = maps.Clone(src.Selector) },
		Text:  func(s *Spec) string { return labels.Set(s.Selector).String() },
	}
}

func affinityConfigField() SpecField {
	return SpecField{
		Field: "spec.sessionAffinityConfig", Class: Optional, Applies: HasAffinity,
		IsSet:     func(s *Spec) bool { return affinityTimeout(s) != nil },
		IsDefault: func(s *Spec) bool { return *affinityTimeout(s) == corev1.DefaultClientIPServiceAffinitySeconds },
		Equal:     func(a, b *Spec) bool { return SamePointee(affinityTimeout(a), affinityTimeout(b)) },
		Copy:      func(dst, src *Spec) { setAffinityTimeout(dst, affinityTimeout(src)) },
		Text:      func(s *Spec) string { return fmt.Sprintf("%ds", *affinityTimeout(s)) },
	}
}

// withUnknown adds the fields that a newer k8s.io/api has, reached by reflection.
func withUnknown(known []SpecField) []SpecField {
	specType := reflect.TypeFor[Spec]()
	for i := range specType.NumField() {
		name := JSONName(specType.Field(i))
		if slices.ContainsFunc(known, func(f SpecField) bool { return f.Name() == name }) {
			continue
		}
		at := func(s *Spec) reflect.Value { return reflect.ValueOf(s).Elem().Field(i) }
		known = append(known, SpecField{
			Field: Field("spec." + name), Class: Unknown, Applies: always, IsDefault: never,
			IsSet: func(s *Spec) bool { return !at(s).IsZero() },
			Equal: func(a, b *Spec) bool { return reflect.DeepEqual(at(a).Interface(), at(b).Interface()) },
			Copy:  func(dst, src *Spec) { at(dst).Set(at(src.DeepCopy())) },
			Text: func(s *Spec) string {
				text, _ := json.Marshal(at(s).Interface()) // API types always encode.
				return string(text)
			},
		})
	}
	return known
}

// SamePointee reports whether a and b are both nil or point to equal values.
func SamePointee[T comparable](a, b *T) bool {
	return a == b || a != nil && b != nil && *a == *b
}

// ClonePorts returns a deep copy, which is nil if there are no ports.
func ClonePorts(ports []corev1.ServicePort) []corev1.ServicePort {
	if len(ports) == 0 {
		return nil
	}
	clone := make([]corev1.ServicePort, len(ports))
	for i := range ports {
		ports[i].DeepCopyInto(&clone[i])
	}
	return clone
}

// JSONName returns the name of a field of an API type, or "" for an inline one.
func JSONName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}
