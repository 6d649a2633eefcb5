package plan_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// restoreInCopy moves shop/web to the namespace "copy", as a backup tool would.
func restoreInCopy(s *servicetest.Server) error {
	saved := s.Service(fixture.Key("web"))
	svc := fixture.Service("copy/web", "")
	svc.Labels = saved.Labels
	svc.Annotations = saved.Annotations
	return errors.Join(s.Remove(fixture.Key("web")), s.Seed(svc))
}

func TestAClaimChangesOverTime(t *testing.T) {
	tell(t, []story{
		{
			name: "NoReference removes the reference of an earlier pass",
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}, references: []string{"main"}},
				{
					opts:       noReference,
					desired:    []string{"web"},
					want:       []planned{{plan.Update, "web"}},
					references: []string{},
				},
				{opts: noReference, want: []planned{{plan.Delete, "web"}}},
			},
		},
		{
			name: "NoReference removes a reference that earlier code set",
			seed: []string{"web: " + fixture.ControlledBy("main")},
			opts: noReference,
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Update, "web"}}, references: []string{}},
			},
		},
		{
			name: "NoReference keeps a reference to the owner that desired lists",
			opts: noReference,
			passes: []pass{
				{desired: []string{"web: " + fixture.ControlledBy("main")}, want: []planned{{plan.Create, "web"}}},
				{
					desired:    []string{"web: type: NodePort, " + fixture.ControlledBy("main")},
					want:       []planned{{plan.Update, "web"}},
					references: []string{"main"},
				},
			},
		},
		{
			name: "blockOwnerDeletion is turned off by an update",
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}},
				{
					opts:    reference(ownership.NonBlocking),
					desired: []string{"web"},
					want:    []planned{{plan.Update, "web"}},
					says:    "=> Shop main (example.com/v1, uid main-uid, controller)\n",
				},
			},
		},
		{
			name: "a controller that desired lists can change, and go",
			opts: all(noReference, noPrune),
			passes: []pass{
				{
					desired: []string{"web: " + fixture.ControlledBy("parent")},
					want:    []planned{{plan.Create, "web"}},
				},
				{
					desired:    []string{"web: " + fixture.ControlledBy("other")},
					want:       []planned{{plan.Update, "web"}},
					references: []string{"other"},
				},
				{desired: []string{"web"}, want: []planned{{plan.Update, "web"}}, references: []string{}},
			},
		},
		{
			name: "a controller that desired dropped gives way to ours before a recreate",
			passes: []pass{
				{
					opts:    all(noReference, noPrune),
					desired: []string{"web: " + fixture.ControlledBy("parent")},
					want:    []planned{{plan.Create, "web"}},
				},
				{
					opts:       all(recreating(plan.RecreateAlways), confirmed),
					desired:    []string{"web: clusterIP: None"},
					want:       []planned{{plan.Update, "web"}, {plan.Wait, "web"}},
					references: []string{"main"},
				},
				{
					opts:    recreating(plan.RecreateAlways),
					desired: []string{"web: clusterIP: None"},
					want:    []planned{{plan.Recreate, "web"}},
				},
			},
		},
		{
			name: "a Service is pruned though desired gave it another controller",
			opts: noReference,
			passes: []pass{
				{
					opts:    noPrune,
					desired: []string{"web: " + fixture.ControlledBy("parent")},
					want:    []planned{{plan.Create, "web"}},
				},
				{want: []planned{{plan.Delete, "web"}}},
			},
		},
		{
			name: "with no claim a listed reference can go, but no other controller can take the Service",
			opts: noClaim,
			passes: []pass{
				{desired: []string{"web: " + fixture.ControlledBy("a")}, want: []planned{{plan.Create, "web"}}},
				{
					desired:    []string{"web: " + fixture.ControlledBy("b")},
					want:       []planned{{plan.Conflict, "web"}},
					references: []string{"a"},
				},
				{desired: []string{"web"}, want: []planned{{plan.Update, "web"}}, references: []string{}},
			},
		},
		{
			name: "with no claim, references that are wholly ours need no record",
			seed: []string{"web: " + fixture.ControlledBy("a")},
			opts: all(noClaim, adopt),
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Conflict, "web"}}},
				{
					opts:       scoped(plan.Exactly(plan.FieldOwnerReferences)),
					desired:    []string{"web"},
					want:       []planned{{plan.Update, "web"}},
					references: []string{},
				},
			},
		},
		{
			name: "another owner's record does not let us adopt what it controls",
			passes: []pass{
				{
					opts:    noClaim,
					desired: []string{"web: " + fixture.ControlledBy("other")},
					want:    []planned{{plan.Create, "web"}},
				},
				{opts: adopt, desired: []string{"web"}, want: []planned{{plan.Conflict, "web"}}},
			},
		},
		{
			name: "an edited label of the claim is repaired",
			opts: gatewayA,
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}},
				{
					first:   editing("web", func(svc *corev1.Service) { svc.Labels["gateway"] = "b" }),
					desired: []string{"web"},
					want:    []planned{{plan.Update, "web"}},
					stored:  []string{"web: labels: {gateway: a}"},
				},
			},
		},
		{
			name: "a Service that is restored under another namespace with its owner is reclaimed",
			passes: []pass{
				{desired: []string{"web: labels: {old: x}"}, want: []planned{{plan.Create, "web"}}},
				{
					first:   restoreInCopy,
					opts:    all(as("copy/main"), secondLife),
					desired: []string{"copy/web"},
					want:    []planned{{plan.Update, "web"}},
					says:    "reclaims",
					stored:  []string{"copy/web"},
				},
			},
		},
		{
			name: "a restored sharer keeps its record under another namespace",
			opts: shared,
			passes: []pass{
				{desired: []string{"web: labels: {old: x}"}, want: []planned{{plan.Create, "web"}}},
				{
					first:   restoreInCopy,
					opts:    all(as("copy/main"), secondLife),
					desired: []string{"copy/web"},
					want:    []planned{{plan.Update, "web"}},
					stored:  []string{"copy/web"},
				},
			},
		},
		{
			name: "the defaults can be spelt out",
			opts: all(reference("Controller"), takeover("Reclaim"), recreating("Never")),
			passes: []pass{
				{desired: []string{"web"}, want: []planned{{plan.Create, "web"}}, says: "controller, blocking"},
				{desired: []string{"web: clusterIP: None"}, want: []planned{{plan.Blocked, "web"}}},
			},
		},
	})
}
