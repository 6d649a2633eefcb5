package servicetest

import (
	"maps"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/rules"
)

// IgnoreServerSet is a go-cmp option under which a Service equals what the server
// stores for it. It applies the defaults to both sides, and ignores the server's
// metadata, the status, and everything that can be allocated: addresses, IP
// families and node ports. Check pins apart.
func IgnoreServerSet() cmp.Option {
	return cmpopts.AcyclicTransformer("IgnoreServerSet", func(svc corev1.Service) corev1.Service {
		stated := rules.Defaulted(&svc)
		rules.ClearIdentity(stated)
		rules.ClearAllocations(&stated.Spec)
		rules.For(nil).DropUnkept(&stated.Spec)
		stated.Spec.IPFamilies, stated.Spec.IPFamilyPolicy = nil, rules.Ptr(rules.FamilyPolicy(&stated.Spec))
		normalize(stated)
		return *stated
	})
}

// IgnoreBookkeeping is a go-cmp option that ignores svckit's own labels and
// annotations, whose keys start with "svckit/".
func IgnoreBookkeeping() cmp.Option {
	return cmpopts.AcyclicTransformer("IgnoreBookkeeping", func(entries map[string]string) map[string]string {
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(key, _ string) bool { return rules.IsBookkeeping(key) })
		return rules.NilIfEmpty(entries)
	})
}
