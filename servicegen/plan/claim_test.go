package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func as(owner string) option { return func(o *plan.Options) { o.Owner = fixture.Owner(owner) } }
func inSet(set string) option {
	return func(o *plan.Options) { o.Ownership.Marker = ownership.InSet(set) }
}
func reference(r ownership.Reference) option {
	return func(o *plan.Options) { o.Ownership.Reference = r }
}
func takeover(t ownership.Takeover) option { return func(o *plan.Options) { o.Ownership.Takeover = t } }
func pruneIn(namespace string) option {
	return func(o *plan.Options) { o.PruneNamespaces = []string{namespace} }
}

func adopt(o *plan.Options)       { o.Ownership.Takeover = ownership.Adopt }
func shared(o *plan.Options)      { o.Ownership.Reference = ownership.Shared }
func noReference(o *plan.Options) { o.Ownership.Reference = ownership.NoReference }
func gatewayA(o *plan.Options) {
	o.Ownership.Marker = ownership.Labels(map[string]string{"gateway": "a"})
}
func secondLife(o *plan.Options)  { o.Owner.UID = "second-life" }
func terminating(o *plan.Options) { o.Owner.Terminating = true }
func noUID(o *plan.Options)       { o.Owner.UID = "" }
func noOwner(o *plan.Options)     { o.Owner = ownership.Owner{} }
func noPrune(o *plan.Options)     { o.Prune = false }
func noClaim(o *plan.Options)     { *o = plan.Options{} }

func TestOwning(t *testing.T) {
	restore := editing("web", func(svc *corev1.Service) { svc.OwnerReferences = nil })
	copyWeb := func(s *servicetest.Server) error {
		original := s.Service(fixture.Key("web"))
		svc := fixture.Service("copy", "")
		svc.Labels = original.Labels
		svc.Annotations = original.Annotations
		svc.OwnerReferences = original.OwnerReferences
		return s.Seed(svc)
	}
	const (
		old = "web: type: LoadBalancer, externalTrafficPolicy: Local, clusterIP: 10.96.0.7, healthCheckNodePort: 31002, " +
			"labels: {old: key}, ports: [{name: b, port: 2, nodePort: 31001}, {name: a, port: 1, nodePort: 31000}]"
		oldDesired = "web: type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 1}, {name: b, port: 2}]"
	)
	tell(t, []story{
		{
			name: "another's Service is never written, and the rest proceeds",
			seed: []string{"search: " + fixture.ControlledBy("other")},
			opts: adopt,
			passes: []pass{
				{
					desired: []string{"search: type: NodePort", "web"},
					want:    []planned{{plan.Conflict, "search"}, {plan.Create, "web"}},
					says:    "Shop.example.com other",
				},
				{want: []planned{{plan.Delete, "web"}}, stored: []string{"search"}},
			},
		},
		{
			name: "a hand-made Service is adopted only by choice",
			seed: []string{old},
			passes: []pass{
				{desired: []string{oldDesired}, want: []planned{{plan.Conflict, "web"}}},
				{want: nil},
				{
					desired: []string{oldDesired},
					opts:    adopt,
					want:    []planned{{plan.Update, "web"}},
					stored:  []string{old},
				},
			},
		},
		{
			name: "an earlier release's Service is taken over as it is",
			seed: []string{old + ", " + fixture.ControlledBy("main")},
			passes: []pass{
				{want: nil, stored: []string{old}},
				{
					desired: []string{oldDesired},
					want:    []planned{{plan.Update, "web"}},
					says:    "changes metadata.ownerReferences\n",
					stored:  []string{old},
				},
			},
		},
		{
			name: "the claim lands before a recreate",
			seed: []string{"web"},
			opts: all(adopt, recreating(plan.RecreateAlways)),
			passes: []pass{
				{
					desired: []string{"web: clusterIP: None"},
					want:    []planned{{plan.Update, "web"}, {plan.Wait, "web"}},
					stored:  []string{"web"},
				},
				{desired: []string{"web: clusterIP: None"}, want: []planned{{plan.Recreate, "web"}}},
			},
		},
		{
			name: "a restored backup is reclaimed, never pruned",
			passes: []pass{
				{desired: []string{"web: clusterIP: 10.96.0.7"}, want: []planned{{plan.Create, "web"}}},
				{first: restore, opts: secondLife, want: []planned{{plan.None, "web"}}},
				{
					opts:    secondLife,
					desired: []string{"web"},
					want:    []planned{{plan.Update, "web"}},
					says:    "reclaims",
					stored:  []string{"web: clusterIP: 10.96.0.7"},
				},
			},
		},
		{
			name: "a recreated owner replaces the reference, unless told not to",
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}},
				{
					opts:    all(secondLife, takeover(ownership.NoTakeover)),
					desired: []string{"web"},
					want:    []planned{{plan.Conflict, "web"}},
				},
				{
					opts:    secondLife,
					desired: []string{"web"},
					want:    []planned{{plan.Update, "web"}},
					says:    "=> Shop main (example.com/v1, uid second-life, controller, blocking)\n",
				},
			},
		},
		{
			name: "an owner without a UID leaves a stored claim alone",
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}},
				{opts: noUID, desired: []string{"web"}, want: []planned{{plan.Conflict, "web"}}},
				{opts: noUID, stored: []string{"web"}},
				{
					opts:    all(noUID, recreating(plan.RecreateAlways)),
					desired: []string{"web: clusterIP: None"},
					want:    []planned{{plan.Conflict, "web"}},
				},
			},
		},
		{
			name: "a hand-made copy of ours is not ours",
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}},
				{
					first:   copyWeb,
					desired: []string{"web", "copy"},
					want:    []planned{{plan.None, "web"}, {plan.Conflict, "copy"}},
				},
				{want: []planned{{plan.Delete, "web"}}, stored: []string{"copy"}},
			},
		},
		{
			name: "two sets of one owner keep apart",
			passes: []pass{
				{opts: inSet("a"), desired: []string{"a"}, want: []planned{{plan.Create, "a"}}},
				{opts: inSet("b"), desired: []string{"b"}, want: []planned{{plan.Create, "b"}}},
				{
					opts:    inSet("b"),
					desired: []string{"a", "b"},
					want:    []planned{{plan.Conflict, "a"}, {plan.None, "b"}},
					says:    `set "a"`,
				},
				{opts: inSet("a"), want: []planned{{plan.Delete, "a"}}, stored: []string{"b"}},
			},
		},
		{
			name: "a terminating owner gets no write",
			seed: []string{"stray"},
			passes: []pass{
				{desired: []string{"web", "old"}, want: []planned{{plan.Create, "web"}, {plan.Create, "old"}}},
				{
					opts:    all(terminating, adopt),
					first:   restore,
					desired: []string{"web: type: NodePort", "new", "stray"},
					want:    []planned{{plan.None, "web"}, {plan.None, "new"}, {plan.None, "stray"}},
				},
			},
		},
		{
			name: "an owner in another namespace prunes where it is told",
			opts: all(as("control/main"), pruneIn("edge")),
			passes: []pass{
				{desired: []string{"edge/a", "edge/b"}, want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{desired: []string{"edge/a"}, want: []planned{{plan.None, "a"}, {plan.Delete, "b"}}},
				{opts: pruneIn("shop"), want: nil},
				{want: []planned{{plan.Delete, "a"}}},
			},
		},
		{
			name: "a cluster-scoped owner prunes everywhere",
			opts: as("/main"),
			passes: []pass{
				{desired: []string{"edge/a", "shop/b"}, want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{want: []planned{{plan.Delete, "a"}, {plan.Delete, "b"}}},
			},
		},
		{
			name: "the caller's labels are a claim",
			seed: []string{"old: labels: {gateway: a}", "theirs: labels: {gateway: b}", "edge/far: labels: {gateway: a}"},
			opts: all(noOwner, gatewayA),
			passes: []pass{
				{
					desired: []string{"web: labels: {gateway: forged}"},
					want:    []planned{{plan.Create, "web"}, {plan.Delete, "old"}},
					stored: []string{
						"edge/far: labels: {gateway: a}",
						"theirs: labels: {gateway: b}",
						"web: labels: {gateway: a}",
					},
				},
			},
		},
		{
			name: "with no claim, Adopt takes a Service by its name",
			seed: []string{"web", "owned: " + fixture.ControlledBy("other")},
			opts: all(noClaim, adopt),
			passes: []pass{
				{
					desired: []string{"web: type: NodePort", "owned"},
					want:    []planned{{plan.Update, "web"}, {plan.Conflict, "owned"}},
				},
				{
					desired: []string{"owned: " + fixture.ControlledBy("other")},
					want:    []planned{{plan.Update, "owned"}},
					says:    "changes metadata.annotations[svckit/managed]",
				},
			},
		},
	})
}
