package translate_test

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/keys"
)

func TestTheAnswerToOurWriteIsAgreed(t *testing.T) {
	const near = "trafficDistribution: PreferClose"
	setsTier := func(svc *corev1.Service) { svc.Labels = keys.Put(svc.Labels, "tier", "host") }
	stamps := func() func(*corev1.Service) {
		writes := 0
		return func(svc *corev1.Service) {
			writes++
			svc.Annotations = keys.Put(svc.Annotations, "stamp", strconv.Itoa(writes))
		}
	}
	answered := settles(steps{createTarget}, steps{updateTarget})
	var stories []story
	for name, opts := range map[string]options{"trusted": {}, "untrusted": {Untrusted: allowing(nil)}} {
		stories = append(stories, []story{
			{name + ": an old host drops a field", opts, []act{
				isOld(target), put(source, near), answered, restart, settles(), has(source, near),
				label(source, "a: x"), settles(steps{updateTarget}),
			}},
			{name + ": a webhook overrides a label", opts, []act{
				hostMutates(setsTier), put(source, "labels: {tier: a}"), answered, restart, settles(),
				has(source, "labels: {tier: a}"), has(target, "labels: {tier: host}"),
			}},
			{name + ": a webhook adds a label to an update", opts, []act{
				synced(""), hostMutates(setsTier), label(source, "a: x"),
				settles(steps{updateTarget}, steps{updateTarget}), has(source, "labels: {a: x}"),
			}},
			{name + ": a new value is tried again", opts, []act{
				hostMutates(setsTier), put(source, "labels: {tier: a}"), answered,
				webhook(target, nil), label(source, "tier: b"), settles(steps{updateTarget}), bothHave("labels: {tier: b}"),
			}},
			{name + ": a webhook stamps every write", opts, []act{
				hostMutates(stamps()), put(source, ""),
				settles(steps{createTarget}, steps{updateTarget}, steps{updateTarget}), restart, settles(),
				label(source, "a: x"), settles(steps{updateTarget}), has(source, "labels: {a: x}"),
			}},
			{name + ": the answer outlasts a failed write", opts, []act{
				isOld(target), put(source, near), passes(createTarget),
				fails(target, 1), stops("down", updateTarget), settles(steps{updateTarget}), has(source, near),
			}},
		}...)
	}
	tell(t, append(stories, []story{
		{"a caller that keeps the state keeps the answer", options{CallerKeepsState: true}, []act{
			isOld(target), put(source, near), settles(steps{createTarget}), has(source, near),
		}},
		{"a later edit of the target is still carried", options{}, []act{
			hostMutates(setsTier), put(source, "labels: {tier: a}"), answered,
			webhook(target, nil), label(target, "tier: b"), settles(updateBoth), bothHave("labels: {tier: b}"),
		}},
		{"a hook's value that the host undoes is sent once", options{TargetHook: func(svc *corev1.Service) error {
			svc.Labels = keys.Put(svc.Labels, "tier", "hook")
			return nil
		}}, []act{hostMutates(setsTier), put(source, ""), answered}},
		{"what the source's server drops stays on the target", options{}, []act{
			isOld(source), synced(""), spec(target, near),
			settles(steps{updateSource}, steps{updateTarget}), restart, settles(), has(target, near),
		}},
		{"it stays on a target that is being adopted", options{Adopt: true, Winner: target}, []act{
			isOld(source), put(source, ""), put(target, near),
			settles(steps{updateSource}, steps{updateTarget}), has(target, near),
		}},
	}...))
}

func TestAnAnswerThatDropsARestrictionIsARefusal(t *testing.T) {
	const ranges = "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]"
	for _, c := range []struct {
		name, source string
		drop         func(*corev1.Service)
		says         string
	}{
		{"the source ranges", ranges, func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = nil }, "spec.loadBalancerSourceRanges"},
		{"narrow ranges for wide ones", ranges, func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = []string{"0.0.0.0/0"} }, "who can reach it"},
		{
			"a cloud's annotation that we do not know", "type: LoadBalancer, annotations: {service.beta.kubernetes.io/x: y1}",
			func(svc *corev1.Service) { delete(svc.Annotations, "service.beta.kubernetes.io/x") }, "service.beta.kubernetes.io/x",
		},
		{"a tenant label of the selector", "", func(svc *corev1.Service) { delete(svc.Spec.Selector, "svckit/tenant") }, "spec.selector"},
		{"a tenant label of the target", "", func(svc *corev1.Service) { delete(svc.Labels, "svckit/tenant") }, "tenant's labels"},
	} {
		tell(t, []story{{c.name, options{}, []act{
			synced(c.source), hostMutates(c.drop), label(source, "a: x"),
			stops(c.says, updateTarget), stops(c.says, updateTarget), restart, rests(stops(c.says, updateTarget)),
			webhook(target, nil), passes(updateTarget), settlesSomehow,
			label(source, "a: null"), settles(steps{updateTarget}), bothHave(c.source), selects(target, "app: web, "+scope),
		}}})
	}
}
