package translate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

const aFinalizer = "[example.com/a]"

var targetMadeFirst = act{"the target is made before its source", func(w *world) {
	copied := fixture.Must(translate.Copy(fixture.Web("labels: {a: x}"), w.Options))
	require.NoError(w, w.servers[target].Seed(copied))
}}

func TestDeletions(t *testing.T) {
	overridesClass := webhook(target, func(svc *corev1.Service) error {
		svc.Spec.LoadBalancerClass = ptr.To("host")
		return nil
	})
	deletesSource := options{DeleteSource: true, RecreateTarget: plan.RecreateAlways}
	tell(t, []story{
		{"nothing gives nothing", options{}, []act{settles()}},
		{"a deleted source deletes its target, even after a restart", options{Import: true}, []act{
			synced(""), remove(source), restart, after(time.Hour), settles(steps{deleteTarget}), isGone(target),
		}},
		{"a terminating source deletes its target", options{}, []act{
			synced(""), finalizers(source, aFinalizer), remove(source), settles(steps{deleteTarget}),
		}},
		{"a deleted target is made again", options{}, []act{
			synced("labels: {a: x}"), remove(target), settles(steps{createTarget}), bothHave("labels: {a: x}"),
		}},
		{"a terminating target is waited for", options{}, []act{
			synced(""), finalizers(target, aFinalizer), remove(target), passes(waitTarget),
		}},
		{"by option a deleted target deletes its source", deletesSource, []act{
			synced(""), remove(target), settles(steps{deleteSource}), isGone(source),
		}},
		{"a source is not deleted without proof that it had a target", deletesSource, []act{
			synced(""), remove(target), restart, settles(steps{createTarget}),
		}},
		{"a new source of the same name is not deleted", deletesSource, []act{
			synced(""), remove(target), remove(source), put(source, ""), settles(steps{createTarget}),
		}},
		{"a source is not deleted when our recreate of its target fails halfway", deletesSource, []act{
			synced(""), spec(source, "type: ExternalName, externalName: a"),
			spec(source, "type: ClusterIP, externalName: null, clusterIP: None"),
			refuses(target, 2, 3), stops("down", recreateTarget),
			settles(steps{createTarget}), bothHave("clusterIP: None"),
		}},
		{"a source is not deleted when we delete its target to undo a drift", deletesSource, []act{
			synced(lb + ", loadBalancerClass: a"),
			spec(target, "type: NodePort"), spec(target, lb+", loadBalancerClass: b"), finalizers(target, aFinalizer),
			passes(deleteTarget, waitTarget), passes(waitTarget),
			finalizers(target, "null"), settles(steps{createTarget}),
		}},
		{
			"a source is not deleted when its create only met a stranger that the cache hid",
			deletesSource,
			[]act{
				put(source, ""),
				{
					"a stranger takes the name",
					func(w *world) { w.servers[target].Inject(1, servicetest.SwapFirst(fixture.Web(""))) },
				},
				passes(createTarget),
				remove(target),
				settles(steps{createTarget}),
			},
		},
		{"a source that is made again as headless gets a new target", options{}, []act{
			synced("type: LoadBalancer"), remove(source), put(source, "clusterIP: None"),
			settles(steps{deleteTarget, waitTarget}, steps{createTarget}), bothHave("clusterIP: None"),
		}},
		{"its target is recreated in one pass where that is allowed", options{RecreateTarget: plan.RecreateIfLossless}, []act{
			synced(""), remove(source), put(source, "clusterIP: None"),
			settles(steps{recreateTarget}), bothHave("clusterIP: None"),
		}},
		{"its target stays if the policy says never", options{RecreateTarget: plan.RecreateNever}, []act{
			synced(""), remove(source), put(source, "clusterIP: None"), rests(stops("needs a recreate", blockedTarget)),
		}},
		{"a source that is made again as it was keeps its target", options{}, []act{
			synced(""), remove(source), put(source, ""), settles(steps{updateTarget}),
		}},
		{"a source that becomes headless by edits is blocked", options{}, []act{
			synced(""), spec(source, "type: ExternalName, externalName: a"),
			spec(source, "type: ClusterIP, externalName: null, clusterIP: None"), stops("needs a recreate", blockedTarget),
		}},
		{"a recreate that a webhook defeats is not repeated", options{RecreateTarget: plan.RecreateAlways}, []act{
			overridesClass, synced(lb), remove(source), put(source, lb+", loadBalancerClass: tenant"),
			settles(steps{recreateTarget}, steps{updateTarget}),
		}},
		{"a create that a webhook defeats leads to no recreate", options{RecreateTarget: plan.RecreateAlways}, []act{
			overridesClass, put(source, lb+", loadBalancerClass: tenant"), settles(steps{createTarget}, steps{updateTarget}),
		}},
		{"an ignored pair is left alone", options{Ignore: func(s, _ *corev1.Service) bool { return s != nil }}, []act{
			put(source, ""), settles(),
		}},
		{"a target cannot be a source", options{Trusted: true, Scheme: flat("red")}, []act{
			synced(""),
			{"the target turns up as a source, as within one cluster", func(w *world) {
				require.NoError(w, w.servers[source].Seed(w.live(target)))
				w.Key = w.KeyOn(target)
			}},
			stops("is the target of shop/web", invalidSource),
		}},
	})
}

func TestGrace(t *testing.T) {
	grace := options{Grace: time.Minute}
	restoreTarget := act{"the target is restored from a backup", func(w *world) {
		saved := w.live(target)
		remove(target).run(w)
		saved.UID = "restored"
		saved.ResourceVersion = ""
		require.NoError(w, w.servers[target].Seed(saved))
	}}
	tell(t, []story{
		{"a target that was made first is deleted when its grace is over", grace, []act{
			targetMadeFirst, after(59 * time.Second), passes(waitTarget), after(time.Second), settles(steps{deleteTarget}),
		}},
		{"a target that was made first is joined by its source", grace, []act{
			targetMadeFirst, put(source, "labels: {a: x}"), settles(steps{updateTarget}),
		}},
		{"a target that is restored before its source waits for it", grace, []act{
			synced(""), label(source, "a: x"), settles(steps{updateTarget}),
			restoreTarget, remove(source), passes(waitTarget),
			put(source, "labels: {a: x}"), settles(steps{updateTarget}),
		}},
		{"a restored target waits ten minutes by default", options{}, []act{
			synced(""), restoreTarget, remove(source), restart,
			after(9 * time.Minute), passes(waitTarget), after(time.Minute), settles(steps{deleteTarget}),
		}},
		{"a negative grace is none", options{Grace: -1}, []act{targetMadeFirst, settles(steps{deleteTarget})}},
		{"the default grace asks for the time when it needs it", options{}, []act{
			{"the caller gives no time", func(w *world) { w.Now = time.Time{} }},
			synced(""), restoreTarget, remove(source), stops("Now: Required"),
		}},
		{"a target that we have just created gets no grace", options{}, []act{
			put(source, ""), passes(createTarget), remove(source), settles(steps{deleteTarget}),
		}},
		{"a target that the caller saw with its source gets no grace", grace, []act{
			synced(""), remove(source), settles(steps{deleteTarget}),
		}},
		{"a target whose own state shows it with its source gets no grace", grace, []act{
			synced(""), label(source, "a: x"), settles(steps{updateTarget}),
			remove(source), restart, settles(steps{deleteTarget}),
		}},
	})
}

func TestImportAndAdoption(t *testing.T) {
	imports := options{Import: true}
	adopts := options{Adopt: true}
	importing := steps{updateTarget, createSource}
	restoring := steps{createSource}
	tell(t, []story{
		{"an unmarked Service is a conflict", options{}, []act{
			put(target, ""), put(source, ""), stops("without our claim", conflictTarget),
		}},
		{"a conflict ends with its source", options{}, []act{
			put(target, ""), put(source, ""), remove(source), settles(),
		}},
		{"a target that was made first is imported", imports, []act{
			targetMadeFirst, settles(importing, steps{updateTarget}), bothHave("labels: {a: x}"),
		}},
		{"an imported Service still selects its pods", imports, []act{
			put(target, "labels: {a: x}"), settles(importing, steps{updateTarget}),
			bothHave("labels: {a: x}"), selects(target, "app: web"), keeps(target, "svckit/agreed", "svckit/source"),
		}},
		{"an import that stops halfway leaves no orphan to delete", imports, []act{
			put(target, ""), fails(source, 1), stops("down", updateTarget, createSource),
			reconfigure("no more imports", func(o *options) { o.Import = false }),
			settles(restoring, steps{updateTarget}),
		}},
		{"an edit of the target while its import waits is kept", imports, []act{
			webhook(source, refuseAll), put(target, ""), stops("down", updateTarget, createSource),
			spec(target, "ports: [{name: http, port: 443}]"), restart, webhook(source, nil),
			settles(restoring, updateBoth), bothHave("ports: [{name: http, port: 443}]"),
		}},
		{
			"an import that would be invalid marks nothing",
			options{Import: true, SourceHook: func(svc *corev1.Service) error {
				svc.Spec.Ports = nil
				return nil
			}},
			[]act{put(target, ""), stops("spec.ports", invalidSource)},
		},
		{"a Service with an owner is not imported", imports, []act{
			put(target, fixture.ControlledBy("other")), settles(), isGone(source),
		}},
		{"a source cannot take an unmarked Service by import", imports, []act{
			put(target, ""), put(source, ""), stops("without our claim", conflictTarget),
		}},
		{"an adopted Service keeps its address and its pods", adopts, []act{
			put(target, "clusterIP: 10.96.200.1, labels: {t: x}"), put(source, "ports: [{port: 81}]"), settles(updateBoth),
			has(target, "clusterIP: 10.96.200.1, labels: {t: x}, ports: [{port: 81}]"), selects(target, "app: web"),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"a Service with an owner is not adopted", adopts, []act{
			put(target, fixture.ControlledBy("other")), put(source, ""), stops("other", conflictTarget),
		}},
		{"another tenant's target is not adopted", adopts, []act{
			synced(""),
			reconfigure("another tenant", func(o *options) { o.Scheme = fixture.Must(translate.OneToOneScheme("blue", "")) }),
			stops("of tenant red", conflictTarget),
		}},
		{"without a source nothing is adopted, and so nothing deleted", adopts, []act{
			put(target, ""), settles(),
		}},
		{
			"a pair that is taken over keeps its differences and carries later edits",
			options{Adopt: true, AssumeAgreed: true},
			[]act{
				put(source, lb+", loadBalancerClass: a"), put(target, lb+", loadBalancerSourceRanges: [10.0.0.0/8]"),
				settles(steps{updateTarget}),
				label(source, "a: x"), settles(steps{updateTarget}),
				has(target, lb+", loadBalancerSourceRanges: [10.0.0.0/8], labels: {a: x}"),
			},
		},
	})
}

func TestBorrowedAllocations(t *testing.T) {
	const address = "clusterIP: 10.96.129.1"
	addresses := options{
		Directions:     directions{plan.FieldClusterIP: translate.ToSource},
		RecreateSource: plan.RecreateAlways,
	}
	nodePorts := options{Directions: directions{plan.FieldNodePorts: translate.BothWays}}
	everything := options{
		Directions:     directions{plan.FieldClusterIP: translate.ToSource, plan.FieldNodePorts: translate.BothWays},
		RecreateSource: plan.RecreateAlways,
	}
	creating := steps{createTarget, waitSource}
	carrying := steps{updateTarget, waitSource}
	takingAddress := steps{updateTarget, recreateSource}
	takingPorts := steps{updateTarget, updateSource, waitTarget}
	restoring := steps{createSource}
	recording := steps{updateTarget}

	tell(t, []story{
		{"the source is recreated with the target's address", addresses, []act{
			put(source, "labels: {a: x}, type: NodePort, "+nodePort(30001)), settles(creating, takingAddress, recording),
			has(source, address+", labels: {a: x}, type: NodePort, "+nodePort(30001)),
		}},
		{"the node ports follow the address by update", everything, []act{
			put(source, "type: NodePort"), settles(creating, takingAddress, takingPorts, recording),
			bothHave(address + ", type: NodePort, " + nodePort(31501)),
		}},
		{"a node port that the source's cluster refuses loses nothing and holds back no edit", everything, []act{
			bystander(source, "type: NodePort, "+nodePort(31501)), put(source, "type: NodePort, "+nodePort(30001)),
			passes(creating...), passes(takingAddress...), stops("already allocated", updateTarget, updateSource),
			has(source, address+", type: NodePort, "+nodePort(30001)),
			label(source, "a: x"), passes(carrying...), has(target, "type: NodePort, labels: {a: x}"),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"an address that is taken in the source's cluster is tried once", addresses, []act{
			bystander(source, address), put(source, "clusterIP: 10.96.0.7"), passes(creating...),
			stops("already allocated", updateTarget, recreateSource), has(source, "clusterIP: 10.96.0.7"),
			stops("failed before", updateTarget, blockedSource), stops("failed before", blockedSource),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"the source is recreated only by option", options{Directions: addresses.Directions}, []act{
			put(source, ""), passes(creating...), stops("needs a recreate", updateTarget, blockedSource),
		}},
		{"a crash inside the recreate loses neither side", addresses, []act{
			put(source, "annotations: {field.cattle.io/publicEndpoints: x}"), passes(creating...),
			refuses(source, 2, 3), stops("down", updateTarget, recreateSource), isGone(source), restart,
			settles(restoring, takingAddress, recording),
			has(source, address+", annotations: {field.cattle.io/publicEndpoints: x}"),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"a saved source that its user deletes stays deleted", addresses, []act{
			put(source, ""), passes(creating...), passes(takingAddress...),
			remove(source), settles(steps{deleteTarget}), isGone(source),
		}},
		{"a source that was saved in vain is dropped by a pass that carries an edit", addresses, []act{
			bystander(source, address), put(source, ""), passes(creating...), stops("already allocated", takingAddress...),
			label(source, "a: x"), passesUncached(carrying...), remove(source), settles(steps{deleteTarget}),
		}},
		{"it is dropped by a pass that is refused", addresses, []act{
			bystander(source, address), put(source, ""), passes(creating...), stops("already allocated", takingAddress...),
			usePreset(&translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeExternalName}}),
			passesUncached(updateTarget, invalidSource), remove(source), settles(steps{deleteTarget}),
		}},
		{"a finalizer only delays the recreate", addresses, []act{
			put(source, "finalizers: "+aFinalizer), passes(creating...),
			passes(updateTarget, deleteSource, waitSource, waitTarget), passes(waitSource),
			finalizers(source, "null"), settles(restoring, recording), bothHave(address),
		}},
		{"an end to borrowing restores a source whose address is refused", addresses, []act{
			bystander(source, address), put(source, "finalizers: "+aFinalizer), passes(creating...),
			passes(updateTarget, deleteSource, waitSource, waitTarget),
			finalizers(source, "null"), stops("already allocated", createSource),
			reconfigure("no borrowing", func(o *options) { o.Directions = nil }), settles(restoring, recording), bothHave(""),
		}},
		{"annotations that leave no room for the saved source stop only the borrowing", addresses, []act{
			put(source, ""), annotate(source, "big: "+strings.Repeat("x", 130<<10)), passes(creating...),
			stops("metadata.annotations", updateTarget, invalidTarget),
			label(source, "a: x"), passes(carrying...),
		}},
		{"an unreadable saved source deletes nothing", addresses, []act{
			synced(""), annotate(target, "svckit/restore: junk"), remove(source), stops("cannot read", blockedSource),
		}},
		{"a change to ExternalName and back goes through", addresses, []act{
			synced(""),
			spec(source, "type: ExternalName, externalName: db.example.com"), settles(carrying),
			bothHave("type: ExternalName, externalName: db.example.com"),
			spec(source, "type: ClusterIP, externalName: null"), settles(carrying, takingAddress, recording),
			bothHave("clusterIP: 10.96.129.2"),
		}},
		{"a headless pair has no address to borrow", addresses, []act{
			put(source, "clusterIP: None"), settles(creating), bothHave("clusterIP: None"),
		}},
		{"a port edit keeps the nodePort that the target changed", nodePorts, []act{
			synced("type: NodePort"),
			spec(target, nodePort(31000)), spec(source, "ports: [{name: http, port: 81}]"),
			settles(carrying, steps{updateSource, waitTarget}, recording),
			bothHave("type: NodePort, ports: [{name: http, port: 81, nodePort: 31000}]"),
		}},
		{"a nodePort that the user changes goes to the target", nodePorts, []act{
			synced("type: NodePort"), spec(source, nodePort(30001)),
			settles(carrying), bothHave("type: NodePort, " + nodePort(30001)),
		}},
		{"the nodePort of a source that was made again is not the user's choice", nodePorts, []act{
			synced("type: NodePort"), remove(source), put(source, "type: NodePort"),
			settles(takingPorts, recording), bothHave("type: NodePort, " + nodePort(31501)),
		}},
	})
}
