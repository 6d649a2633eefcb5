package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/servicegen/plan"
)

// ForgeReceipt returns the receipt of a tenant that has learnt all about its target. It
// claims a value on the source and one on the target for each field, where "" is none.
func ForgeReceipt(target *corev1.Service, values map[plan.Field][2]string) string {
	sum := func(value string) uint64 {
		if value == "" {
			return 0
		}
		return names.Sum(value)
	}
	forged := receipt{}
	for f, value := range values {
		forged[f] = digests{source: sum(value[0]), target: sum(value[1])}
	}
	return forged.sealedFor(target, nil)
}

// ForgeAgreement returns a receipt which claims that the chosen fields are agreed as they are.
func ForgeAgreement(source, target *corev1.Service, opts Options, isChosen func() bool) string {
	seen, _ := opts.observe(source, target) // A source that is refused gets an empty receipt.
	forged := receipt{}
	for _, f := range slices.Sorted(maps.Keys(seen.now.entries)) {
		if isChosen() {
			forged[f] = seen.now.entries[f]
		}
	}
	return forged.sealedFor(target, nil)
}

// SyncTheLongWay is Sync without its short cut, for a pair that has both Services.
func SyncTheLongWay(pair Pair, opts Options) ([]SidePlan, error) {
	p, err := newPass(pair, &opts)
	if err != nil {
		return nil, err
	}
	seen, err := p.observe(p.Source, p.Target)
	if err != nil {
		return nil, err
	}
	past := p.recall(seen)
	return p.carry(p.decide(seen, past, false), seen, past)
}
