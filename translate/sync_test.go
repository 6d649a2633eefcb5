package translate_test

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

func TestEdits(t *testing.T) {
	tell(t, []story{
		{"edits of different keys cross both ways", options{}, []act{
			synced("labels: {gone: x}"),
			label(source, "s: x"), label(target, "t: x, gone: null"),
			settles(updateBoth), bothHave("labels: {s: x, t: x}"),
		}},
		{"the source wins a key by default", options{}, []act{
			synced(""),
			label(source, "a: s"), label(target, "a: t"),
			settles(steps{updateTarget}), bothHave("labels: {a: s}"),
		}},
		{"the target can be the winner", options{Winner: target}, []act{
			synced(""),
			label(source, "a: s"), label(target, "a: t"),
			settles(updateBoth), bothHave("labels: {a: t}"),
		}},
		{"the source wins the ports by default", options{}, []act{
			synced(""),
			spec(source, "ports: [{port: 81}]"), spec(target, "ports: [{port: 82}]"),
			settles(steps{updateTarget}), bothHave("ports: [{port: 81}]"),
		}},
		{"the target can win the ports", options{Winner: target}, []act{
			synced(""),
			spec(source, "ports: [{port: 81}]"), spec(target, "ports: [{port: 82}]"),
			settles(updateBoth), bothHave("ports: [{port: 82}]"),
		}},
		{"the side that changed the selector is not undone", options{}, []act{
			synced(""),
			spec(target, "selector: null"), settles(updateBoth), bothHave("selector: null"),
			spec(target, "selector: {app: web, "+scope+"}"), settles(updateBoth), selects(source, "app: web"),
		}},
		{"the tenant labels are put back in a selector", options{}, []act{
			synced(""), spec(target, "selector: {svckit/tenant: null, svckit/namespace: null}"), restart,
			settles(steps{updateTarget}), selects(target, "app: web, "+scope),
		}},
		{"they are put back though the pair is blocked", options{}, []act{
			synced(lb), spec(source, "type: NodePort"), spec(source, lb+", loadBalancerClass: a"),
			spec(target, "selector: {svckit/tenant: null}"),
			stops("needs a recreate", updateTarget, blockedTarget), selects(target, "app: web, "+scope),
		}},
		{"edits that are invalid together go the winner's way", options{}, []act{
			synced("clusterIP: None"),
			spec(source, "ports: null"),
			spec(target, "type: ExternalName, externalName: a"), spec(target, "type: ClusterIP, externalName: null"),
			label(target, "t: x"),
			stops("spec.clusterIP needs a recreate", blockedTarget),
			reconfigure("recreates are allowed", func(o *options) { o.RecreateTarget = plan.RecreateAlways }),
			settles(steps{updateSource, recreateTarget}), bothHave("clusterIP: None, ports: null, labels: {t: x}"),
		}},
		{"annotations with no room for the state are refused before any write", options{}, []act{
			synced(""),
			label(target, "t: x"), annotate(source, "a: "+strings.Repeat("x", 256<<10-100)),
			stops("metadata.annotations", blockedTarget),
		}},
	})
}

func TestCrashes(t *testing.T) {
	tell(t, []story{
		{"a restart loses no edit", options{}, []act{
			synced("annotations: {a: x}"), restart,
			annotate(source, "a: null"), spec(target, "externalIPs: [192.0.2.1]"),
			settles(updateBoth), bothHave("externalIPs: [192.0.2.1]"),
		}},
		{"a crash between the writes does not pass the target's edit off as the source's", options{}, []act{
			synced("labels: {a: one}"),
			label(target, "a: two"), fails(target, 1), stops("down", updateSource, updateTarget), restart,
			label(target, "a: three"), settles(updateBoth), bothHave("labels: {a: three}"),
		}},
		{"a crash between the writes does not undo a source that goes back", options{}, []act{
			synced("labels: {a: one}"),
			label(target, "a: two"), fails(target, 1), stops("down", updateSource, updateTarget), restart,
			label(source, "a: one"), settles(steps{updateTarget}), bothHave("labels: {a: one}"),
		}},
		{"a receipt lapses even when the state comes round again", options{}, []act{
			synced("labels: {a: one}"),
			label(target, "a: two"), settles(updateBoth),
			label(source, "a: one"), settles(steps{updateTarget}),
			label(target, "a: two"), settles(updateBoth), bothHave("labels: {a: two}"),
		}},
		{"a failed write of the source holds back the state", options{}, []act{
			synced(""),
			label(target, "t: x"), fails(source, 1), stops("down", updateSource),
			settles(updateBoth), bothHave("labels: {t: x}"),
		}},
		{"a caller that keeps the state needs no receipt", options{CallerKeepsState: true}, []act{
			synced("labels: {a: one}"),
			label(target, "a: two"), label(source, "b: x"), fails(target, 1), stops("down", updateSource, updateTarget),
			label(target, "a: three"), settles(updateBoth), bothHave("labels: {a: three, b: x}"),
			keeps(source), keeps(target, "svckit/source"),
		}},
		{"with an unreadable state the source's spec stands and keys are joined", options{}, []act{
			synced(""),
			label(target, "t: x"), spec(target, "externalIPs: [192.0.2.1]"),
			annotate(target, "svckit/agreed: junk"), restart,
			settles(updateBoth), bothHave("labels: {t: x}"),
		}},
		{"a newer state is never overwritten", options{}, []act{
			synced(""),
			annotate(target, "svckit/agreed: v2"), stops("newer release", conflictTarget),
			remove(source), after(time.Hour), settles(),
		}},
	})
}

func TestLaggingCaches(t *testing.T) {
	callerKeeps := options{CallerKeepsState: true}
	tell(t, []story{
		{"a source that predates our write is waited for", options{}, []act{
			synced("labels: {a: one}"), cacheStops(source),
			label(target, "a: two"), settles(updateBoth),
			passesStale(waitSource), passesStale(waitSource),
		}},
		{"with the caller's state, a stale source is waited for as long as it takes", callerKeeps, []act{
			synced("labels: {a: one}"), cacheStops(source),
			label(target, "a: two"), settles(steps{updateSource}),
			passesStale(waitSource), passesStale(waitSource), settles(), bothHave("labels: {a: two}"),
		}},
		{"with the caller's state, a stale target is waited for as long as it takes", callerKeeps, []act{
			synced("labels: {a: one}"), cacheStops(target),
			label(source, "a: two"), settles(steps{updateTarget}),
			passesStale(waitTarget), passesStale(waitTarget), settles(), bothHave("labels: {a: two}"),
		}},
		{"an edit survives a create that finds our own target in its place", callerKeeps, []act{
			cacheStops(target), put(source, "labels: {a: one}"), passes(createTarget),
			label(source, "a: two"), passesStale(createTarget), passesStale(createTarget),
			settles(steps{updateTarget}), bothHave("labels: {a: two}"),
		}},
	})
}

func TestAReplacedSource(t *testing.T) {
	const given = "annotations: {lb.example.com/id: x}, loadBalancerIP: 192.0.2.9"
	hostGives := patch(target, "metadata: {annotations: {lb.example.com/id: x}}, spec: {loadBalancerIP: 192.0.2.9}")
	tell(t, []story{
		{"a replace leaves what the target gave", options{}, []act{
			synced(lb), hostGives, settles(updateBoth),
			replace(lb), restart, settles(updateBoth), bothHave(lb + ", " + given),
		}},
		{"a delete and create leaves what the target gave", options{}, []act{
			synced(lb), hostGives, settles(updateBoth),
			remove(source), put(source, lb), settles(updateBoth), bothHave(lb + ", " + given),
		}},
		{"a replace leaves it with the caller's state too", options{CallerKeepsState: true}, []act{
			synced(lb), hostGives, settles(steps{updateSource}),
			replace(lb), settles(steps{updateSource}), bothHave(lb + ", " + given),
		}},
		{"a replace still removes what the source gave", options{}, []act{
			synced(lb + ", labels: {own: x}"), hostGives, settles(updateBoth),
			replace(lb), settles(updateBoth), bothHave(lb + ", " + given),
		}},
		{"a value that the source has changed since is the source's", options{}, []act{
			synced(""), label(target, "a: t"), settles(updateBoth),
			label(source, "a: s"), settles(steps{updateTarget}),
			replace(""), settles(steps{updateTarget}), bothHave(""),
		}},
		{"what a replace keeps is the user's from then on", options{}, []act{
			synced(""), label(target, "a: t"), settles(updateBoth),
			replace("labels: {a: t}"), settles(steps{updateTarget}),
			label(source, "a: null"), settles(steps{updateTarget}), bothHave(""),
		}},
		{"a restored source neither removes nor reverts what the target gave", options{}, []act{
			synced(""), annotate(target, "pool: a"), settles(updateBoth), backUp(source),
			annotate(target, "pool: b, id: x"), settles(updateBoth),
			restore(source), settles(updateBoth), bothHave("annotations: {pool: b, id: x}"),
		}},
		{"a restored source does not bring back what the target has dropped", options{}, []act{
			synced(""), annotate(target, "id: x"), settles(updateBoth), backUp(source),
			annotate(target, "id: null"), settles(updateBoth), restore(source), settles(updateBoth), bothHave(""),
		}},
		{"a plain edit can remove what the target gave", options{}, []act{
			synced(""), label(target, "a: t"), settles(updateBoth),
			label(source, "a: null"), settles(steps{updateTarget}), bothHave(""),
		}},
	})
}

func TestATargetThatIsMadeAgain(t *testing.T) {
	again := settles(steps{createTarget, waitSource}, updateBoth)
	tell(t, []story{
		{
			"what the old target added dies with it, even after a restart",
			options{},
			[]act{
				synced(
					lb,
				),
				annotate(target, "id: x"),
				settles(updateBoth),
				spec(target, "loadBalancerIP: 192.0.2.9"),
				settles(updateBoth),
				remove(target),
				restart,
				again,
				bothHave(lb),
			},
		},
		{"it dies with the caller's state too", options{CallerKeepsState: true}, []act{
			synced(lb), annotate(target, "id: x"), settles(steps{updateSource}),
			remove(target), settles(steps{createTarget, waitSource}, steps{updateSource}), bothHave(lb),
		}},
		{"the new target's own value takes its place", options{}, []act{
			synced(lb), annotate(target, "id: old"), settles(updateBoth), remove(target), passes(createTarget, waitSource),
			annotate(target, "id: new"), settles(updateBoth), bothHave("type: LoadBalancer, annotations: {id: new}"),
			remove(target), again, bothHave(lb),
		}},
		{"the source's own key stays, though the old target changed it", options{}, []act{
			synced("labels: {tier: a}"), label(target, "tier: b"), settles(updateBoth),
			remove(target), settles(steps{createTarget}), bothHave("labels: {tier: b}"),
		}},
		{
			"a value that the source has changed since is the source's",
			options{},
			[]act{
				synced(
					"",
				),
				annotate(target, "id: x"),
				settles(updateBoth),
				annotate(source, "id: mine"),
				settles(steps{updateTarget}),
				remove(target),
				restart,
				settles(steps{createTarget}),
				bothHave("annotations: {id: mine}"),
			},
		},
		{"what closed the old target closes the new one", options{}, []act{
			synced(lb), spec(target, "loadBalancerSourceRanges: [10.0.0.0/8]"), annotate(target, "lb.example.com/internal: x"),
			settles(updateBoth), remove(target), settles(steps{createTarget}),
			bothHave("type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8], annotations: {lb.example.com/internal: x}"),
		}},
		{"a cloud's annotation that an earlier release gave dies too", options{}, []act{
			synced(lb), annotate(target, "loadbalancer.openstack.org/load-balancer-id: x"), settles(updateBoth),
			asOfTheLastRelease, remove(target), again, bothHave(lb),
		}},
	})
}

func TestDirections(t *testing.T) {
	const local = lb + ", externalTrafficPolicy: Local"
	const tracked = "labels: {argocd.argoproj.io/instance: a, app.kubernetes.io/instance: a}, " +
		"annotations: {meta.helm.sh/release-name: a}"
	annotation := func(key string) plan.Field { return plan.FieldKey(plan.FieldAnnotations, key) }
	tell(t, []story{
		{"each side keeps its own health check port", options{}, []act{
			synced(local + ", healthCheckNodePort: 30100"),
			label(source, "a: x"), settles(steps{updateTarget}),
			has(source, local+", healthCheckNodePort: 30100, labels: {a: x}"),
			has(target, local+", healthCheckNodePort: 31502, labels: {a: x}"),
		}},
		{"a source's nodePort that the target's cluster has taken is no obstacle", options{}, []act{
			bystander(target, "type: NodePort, "+nodePort(30080)), synced("type: NodePort, " + nodePort(30080)),
			spec(source, lb), settles(steps{updateTarget}), has(target, lb+", "+nodePort(31501)),
			reconfigure("node ports go to the target", func(o *options) {
				o.Directions = directions{plan.FieldNodePorts: translate.ToTarget}
			}),
			stops("already allocated", updateTarget),
		}},
		{
			"the family policy crosses by option",
			options{Directions: directions{
				plan.FieldIPFamilyPolicy: translate.BothWays,
				plan.FieldIPFamilies:     translate.BothWays,
			}},
			[]act{
				synced("ipFamilies: [IPv6]"),
				spec(source, "ipFamilyPolicy: PreferDualStack"), settles(steps{updateTarget}),
				has(target, "ipFamilyPolicy: PreferDualStack, clusterIP: 'fd00:10:96::8101'"),
			},
		},
		{"a request for both families crosses by default, and can be taken back", options{}, []act{
			synced("ipFamilyPolicy: RequireDualStack"), hasFamilies(target, corev1.IPv4Protocol, corev1.IPv6Protocol),
			spec(source, "ipFamilyPolicy: SingleStack"), settles(steps{updateTarget}), hasFamilies(target, corev1.IPv4Protocol),
			spec(source, "ipFamilyPolicy: PreferDualStack"), settles(steps{updateTarget}),
			hasFamilies(target, corev1.IPv4Protocol, corev1.IPv6Protocol),
		}},
		{"a second family that the target's cluster added stays", options{}, []act{
			synced(""), spec(target, "ipFamilyPolicy: PreferDualStack"), settles(),
			hasFamilies(target, corev1.IPv4Protocol, corev1.IPv6Protocol), hasFamilies(source, corev1.IPv4Protocol),
		}},
		{"a class that a webhook gave the target stays there", options{}, []act{
			synced(""), spec(target, lb+", loadBalancerClass: a"),
			settles(updateBoth), has(source, lb), has(target, lb+", loadBalancerClass: a"),
		}},
		{
			"a field or key can be stopped",
			options{Directions: directions{
				plan.FieldExternalIPs: translate.NeitherWay,
				annotation("mine"):    translate.NeitherWay,
			}},
			[]act{
				synced("externalIPs: [192.0.2.1], externalTrafficPolicy: Local, annotations: {mine: x}"), has(target, ""),
				spec(source, "externalIPs: [192.0.2.2]"), settles(),
			},
		},
		{
			"a pattern covers its prefix, and the longest match wins",
			options{Directions: directions{
				annotation("lb.example.com/*"):      translate.NeitherWay,
				annotation("lb.example.com/tag-*"):  translate.BothWays,
				annotation("lb.example.com/tag-id"): translate.NeitherWay,
			}},
			[]act{
				synced("annotations: {lb.example.com/id: x, lb.example.com/tag-a: x, lb.example.com/tag-id: x, other: x}"),
				has(target, "annotations: {lb.example.com/tag-a: x, other: x}"),
			},
		},
		{"Rancher's annotation stays on its side", options{}, []act{
			synced(""), annotate(target, "field.cattle.io/publicEndpoints: '[]'"), settles(),
		}},
		{"a GitOps tool's tracking keys stay on their side", options{}, []act{
			synced(tracked), has(target, ""),
			label(target, "kustomize.toolkit.fluxcd.io/name: b"), settles(), has(source, tracked),
		}},
		{"a tracking key in a selector crosses", options{}, []act{
			synced("selector: {helm.sh/chart: a}"), selects(target, "helm.sh/chart: a, "+scope),
		}},
		{
			"a tracking key that crossed earlier causes no write",
			options{Directions: directions{annotation("meta.helm.sh/*"): translate.BothWays}},
			[]act{
				synced("annotations: {meta.helm.sh/release-name: a}"), bothHave("annotations: {meta.helm.sh/release-name: a}"),
				reconfigure("the defaults", func(o *options) { o.Directions = nil }), restart, settles(),
			},
		},
		{"families that start to travel cause no write if they are equal", options{}, []act{
			synced(""),
			reconfigure("families cross", func(o *options) {
				o.Directions = directions{plan.FieldIPFamilies: translate.BothWays, plan.FieldIPFamilyPolicy: translate.BothWays}
			}),
			settles(),
		}},
		{
			"a one-way field is enforced, and foreign keys stay",
			options{Directions: directions{plan.FieldLabels: translate.ToTarget, plan.FieldSelector: translate.ToTarget}},
			[]act{
				synced("labels: {a: x, b: x}"),
				label(source, "b: null"), label(target, "a: z, own: x"), spec(target, "selector: {svckit/tenant: null}"),
				settles(steps{updateTarget}),
				has(source, "labels: {a: x}"), has(target, "labels: {a: x, own: x}"), selects(target, "app: web, "+scope),
			},
		},
	})
}

func TestEveryFieldTravelsBothWays(t *testing.T) {
	var stories []story
	for f, change := range fixture.SpecEdits() {
		for _, side := range []translate.Side{source, target} {
			set := func(fields string) act {
				return edit(side, fields, func(svc *corev1.Service) {
					svc.Spec = fixture.Web(fields).Spec
					svc.Spec.IPFamilyPolicy = cmp.Or(svc.Spec.IPFamilyPolicy, ptr.To(corev1.IPFamilyPolicySingleStack))
					apiserver.ClearInapplicable(svc)
				})
			}
			stories = append(stories, story{
				name: string(f) + " from the " + string(side),
				opts: options{Directions: directions{f: translate.BothWays}},
				acts: []act{
					synced(change.From),
					set(change.To), settlesSomehow, bothHave(change.To),
					set(change.From), settlesSomehow, bothHave(change.From),
				},
			})
		}
	}
	tell(t, stories)
}

func TestHooks(t *testing.T) {
	const internal = "annotations: {lb.example.com/internal: 'true'}"
	const ranges = "loadBalancerSourceRanges: [10.0.0.0/8]"
	const annotatedRanges = "annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 10.0.0.0/8}"
	hook := func(change func(*corev1.Service)) options {
		return options{TargetHook: func(svc *corev1.Service) error {
			change(svc)
			return nil
		}}
	}
	derives := hook(func(svc *corev1.Service) { svc.Labels = keys.Put(svc.Labels, "from", svc.Labels["tier"]+"-hook") })
	restricts := hook(func(svc *corev1.Service) { svc.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} })
	hidesPublic := hook(func(svc *corev1.Service) {
		if shape.IsLoadBalancer(&svc.Spec) {
			delete(svc.Annotations, "public")
		}
	})
	internalOnly := options{TargetHook: makeInternal}
	// forge gives the source a receipt which says that a field is agreed as the two sides will have it.
	forge := func(f plan.Field, sourceValue, targetValue string) act {
		return act{"the tenant forges a receipt for " + string(f), func(w *world) {
			forged := translate.ForgeReceipt(w.live(target), map[plan.Field][2]string{f: {sourceValue, targetValue}})
			annotate(source, "svckit/received: '"+forged+"'").run(w)
		}}
	}
	annotation := func(key string) plan.Field { return plan.FieldKey(plan.FieldAnnotations, key) }
	shared := map[string]string{"a": "b"}

	tell(t, []story{
		{"what a hook derives follows the source and does not come back", derives, []act{
			synced("labels: {tier: a}"), label(source, "tier: b"), settles(steps{updateTarget}),
			has(source, "labels: {tier: b}"), has(target, "labels: {tier: b, from: b-hook}"),
		}},
		{"what a hook derives follows a value that the source takes from the target", derives, []act{
			synced("labels: {tier: a}"), label(target, "tier: b"), settles(updateBoth),
			has(source, "labels: {tier: b}"), has(target, "labels: {tier: b, from: b-hook}"),
		}},
		{"a hook's value returns when it applies again", restricts, []act{
			synced(lb),
			spec(source, "type: NodePort"), settles(steps{updateTarget}), has(target, "type: NodePort"),
			spec(source, lb), settles(steps{updateTarget}), has(target, lb+", "+ranges), has(source, lb),
		}},
		{"a hook's value holds when the source repeats it with a new type", restricts, []act{
			synced(""), spec(source, lb+", "+ranges), settles(steps{updateTarget}), has(target, lb+", "+ranges),
		}},
		{"a hook's annotation holds when the source repeats it with a new type", hook(func(svc *corev1.Service) {
			svc.Annotations = keys.Put(svc.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey, "10.0.0.0/8")
		}), []act{
			synced(""), patch(source, "spec: {"+lb+"}, metadata: {"+annotatedRanges+"}"),
			settles(steps{updateTarget}), has(target, lb+", "+annotatedRanges),
		}},
		{"a hook's value is put back on the target", restricts, []act{
			synced(lb), spec(target, "loadBalancerSourceRanges: [0.0.0.0/0]"),
			settles(steps{updateTarget}), has(target, lb+", "+ranges), has(source, lb),
		}},
		{"a hook's nodePort returns when it applies again", hook(func(svc *corev1.Service) {
			svc.Spec.Ports[0].NodePort = 30007
		}), []act{
			synced(""), spec(source, "type: NodePort"),
			settles(steps{updateTarget}), has(target, "type: NodePort, "+nodePort(30007)),
		}},
		{
			"a hook's value holds though its field does not travel",
			options{TargetHook: makeInternal, Directions: directions{plan.FieldAnnotations: translate.NeitherWay}},
			[]act{synced(""), spec(source, lb), settles(steps{updateTarget}), has(target, lb+", "+internal)},
		},
		{"a forged receipt does not shed a hook's value", internalOnly, []act{
			synced(""), spec(source, lb), forge(annotation("lb.example.com/internal"), "true", ""),
			settles(steps{updateTarget}), has(target, lb+", "+internal),
		}},
		{"a forged receipt does not shed a hook's value that the source has too", internalOnly, []act{
			synced(""), spec(source, lb), annotate(source, "lb.example.com/internal: 'true'"),
			forge(annotation("lb.example.com/internal"), "true", ""),
			settles(updateBoth), has(target, lb+", "+internal),
		}},
		{"a forged receipt does not keep what a hook removes", hidesPublic, []act{
			synced("annotations: {public: x}"), spec(source, lb), forge(annotation("public"), "", "x"),
			settles(steps{updateTarget}), has(target, lb),
		}},
		{"what a hook removes is left to the target's own controllers", hidesPublic, []act{
			synced(lb), annotate(target, "public: x"), settles(updateBoth), has(target, lb+", annotations: {public: x}"),
		}},
		{"a hook may change the type of a new target", hook(func(svc *corev1.Service) {
			svc.Spec.Type = corev1.ServiceTypeClusterIP
		}), []act{
			put(source, lb), settles(steps{createTarget}), has(source, lb), has(target, ""),
		}},
		{"a hook cannot change the name, the scope or the mark", hook(func(svc *corev1.Service) {
			svc.Name = "forged"
			svc.Labels = map[string]string{"svckit/tenant": "blue"}
			svc.Annotations = map[string]string{"svckit/source": "forged"}
			svc.Spec.Selector["svckit/tenant"] = "blue"
		}), []act{
			synced(""), has(target, ""), selects(target, "app: web, "+scope),
			{"the label is ours", func(w *world) { require.Equal(w, "red", w.live(target).Labels["svckit/tenant"]) }},
		}},
		{"a hook's own map is not written to", hook(func(svc *corev1.Service) { svc.Labels = shared }), []act{
			synced(""),
			{"the map is as it was", func(w *world) { require.Equal(w, map[string]string{"a": "b"}, shared) }},
		}},
		{
			"a hook can learn its source",
			options{Trusted: true, Scheme: flat("red"), TargetHook: func(svc *corev1.Service) error {
				from, _ := translate.SourceOf(flat("red"), svc)
				svc.Annotations = keys.Put(svc.Annotations, from.Namespace, "x")
				return nil
			}},
			[]act{synced(""), keeps(target, "shop", "svckit/agreed", "svckit/source")},
		},
		{"a failed hook stops the pass", options{}, []act{
			synced(""), label(source, "a: x"),
			reconfigure("a hook fails", func(o *options) {
				o.SourceHook = func(*corev1.Service) error { return errors.New("no") }
			}),
			stops("hook for the source: no"),
		}},
	})
}

// makeInternal is a product's rule that every load balancer on the host is internal.
func makeInternal(svc *corev1.Service) error {
	if shape.IsLoadBalancer(&svc.Spec) {
		svc.Annotations = keys.Put(svc.Annotations, "lb.example.com/internal", "true")
	}
	return nil
}
