package servicetest

import (
	"maps"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// IgnoreServerSet is a go-cmp option under which a Service equals what the server
// stores for it. It applies the defaults to both sides, and ignores the server's
// metadata, the status, and everything that can be allocated: addresses, IP
// families and node ports. Check pins apart. On a generated Service, a container port's
// name equals its number, since a plan stores the one for the other.
func IgnoreServerSet() cmp.Option {
	return cmpopts.AcyclicTransformer("IgnoreServerSet", func(svc corev1.Service) corev1.Service {
		stated := apiserver.Defaulted(&svc)
		apiserver.ClearIdentity(stated)
		shape.ClearAllocations(&stated.Spec)
		apiserver.Unknown.DropUnkept(&stated.Spec)
		stated.Spec.IPFamilyPolicy = ptr.To(shape.FamilyPolicy(&stated.Spec))
		stated.Spec.IPFamilies = nil
		podtemplate.NumberTargets(stated)
		normalize(stated)
		return *stated
	})
}

// IgnoreBookkeeping is a go-cmp option that ignores svckit's own labels and
// annotations, whose keys start with "svckit/".
func IgnoreBookkeeping() cmp.Option {
	onlyOurs := func(entries map[string]string) bool { return len(withoutBookkeeping(entries)) == 0 }
	bothEmpty := func(a, b map[string]string) bool { return onlyOurs(a) && onlyOurs(b) }
	// An Ignore takes precedence over any other option. A transformer would clash with
	// cmpopts.EquateEmpty, which also applies to two empty maps.
	return cmp.Options{
		cmp.FilterValues(bothEmpty, cmp.Ignore()),
		cmpopts.AcyclicTransformer("IgnoreBookkeeping", withoutBookkeeping),
	}
}

func withoutBookkeeping(entries map[string]string) map[string]string {
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(key, _ string) bool { return policy.IsBookkeeping(key) })
	return entries
}
