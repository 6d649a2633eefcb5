package apply_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestOwning(t *testing.T) {
	adopt := func(o *plan.Options) { o.Ownership.Takeover = ownership.Adopt }
	secondLife := func(o *plan.Options) { o.Owner.UID = "second-life" }
	terminating := func(o *plan.Options) { o.Owner.Terminating = true }
	restore := edit("web", func(svc *corev1.Service) { svc.OwnerReferences = nil })
	as := func(owner string) option { return func(o *plan.Options) { o.Owner = fixture.Owner(owner) } }
	inSet := func(set string) option { return func(o *plan.Options) { o.Ownership.Marker = ownership.InSet(set) } }
	shared := func(o *plan.Options) { o.Ownership.Reference = ownership.Shared }
	copyWeb := func(s *servicetest.Server) error {
		svc := fixture.Service("copy", "")
		original := s.Service(fixture.Key("web"))
		svc.Labels, svc.Annotations, svc.OwnerReferences = original.Labels, original.Annotations, original.OwnerReferences
		return s.Seed(svc)
	}
	const old = "web: type: LoadBalancer, externalTrafficPolicy: Local, clusterIP: 10.96.0.7, healthCheckNodePort: 31002, labels: {old: key}, " +
		"ports: [{name: b, port: 2, nodePort: 31001}, {name: a, port: 1, nodePort: 31000}]"
	const oldDesired = "web: type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 1}, {name: b, port: 2}]"
	const peers = "peers: clusterIP: None"

	tell(t, []story{
		{name: "another's Service is never written, and the rest proceeds", seed: list{"search: " + fixture.ControlledBy("other")}, opts: adopt, passes: []pass{
			{desired: list{"search: type: NodePort", "web"}, steps: "conflict search, create web", says: "Shop.example.com other"},
			{steps: "delete web", stored: list{"search"}},
		}},
		{name: "a hand-made Service is adopted only by choice", seed: list{old}, passes: []pass{
			{desired: list{oldDesired}, steps: "conflict web"},
			{steps: ""},
			{desired: list{oldDesired}, opts: adopt, steps: "update web", stored: list{old}},
		}},
		{name: "an earlier release's Service is taken over as it is", seed: list{old + ", " + fixture.ControlledBy("main")}, passes: []pass{
			{steps: "", stored: list{old}},
			{desired: list{oldDesired}, steps: "update web", says: "changes metadata.ownerReferences\n", stored: list{old}},
		}},
		{name: "the claim lands before a recreate", seed: list{"web"}, opts: func(o *plan.Options) { adopt(o); o.Recreate = plan.RecreateAlways }, passes: []pass{
			{desired: list{"web: clusterIP: None"}, steps: "update web, wait web", stored: list{"web"}},
			{desired: list{"web: clusterIP: None"}, steps: "recreate web"},
		}},
		{name: "a restored backup is reclaimed, never pruned", passes: []pass{
			{desired: list{"web: clusterIP: 10.96.0.7"}, steps: "create web"},
			{first: restore, opts: secondLife, steps: "none web"},
			{opts: secondLife, desired: list{"web"}, steps: "update web", says: "reclaims", stored: list{"web: clusterIP: 10.96.0.7"}},
		}},
		{name: "a recreated owner replaces the reference, unless told not to", passes: []pass{
			{desired: list{"web"}, steps: "create web"},
			{opts: func(o *plan.Options) { secondLife(o); o.Ownership.Takeover = ownership.NoTakeover }, desired: list{"web"}, steps: "conflict web"},
			{opts: secondLife, desired: list{"web"}, steps: "update web", says: "=> Shop main (example.com/v1, uid second-life, controller, blocking)\n"},
		}},
		{name: "an owner without a UID leaves a stored claim alone", passes: []pass{
			{desired: list{"web"}, steps: "create web"},
			{opts: func(o *plan.Options) { o.Owner.UID = "" }, desired: list{"web"}, steps: "none web"},
			{opts: func(o *plan.Options) { o.Owner.UID, o.Recreate = "", plan.RecreateAlways }, desired: list{"web: clusterIP: None"}, steps: "blocked web"},
		}},
		{name: "a hand-made copy of ours is not ours", passes: []pass{
			{desired: list{"web"}, steps: "create web"},
			{first: copyWeb, desired: list{"web", "copy"}, steps: "none web, conflict copy"},
			{steps: "delete web", stored: list{"copy"}},
		}},
		{name: "two sets of one owner keep apart", passes: []pass{
			{opts: inSet("a"), desired: list{"a"}, steps: "create a"},
			{opts: inSet("b"), desired: list{"b"}, steps: "create b"},
			{opts: inSet("b"), desired: list{"a", "b"}, steps: "conflict a, none b", says: `set "a"`},
			{opts: inSet("a"), steps: "delete a", stored: list{"b"}},
		}},
		{name: "a terminating owner gets no write", seed: list{"stray"}, passes: []pass{
			{desired: list{"web", "old"}, steps: "create web, create old"},
			{opts: func(o *plan.Options) { terminating(o); adopt(o) }, first: restore, desired: list{"web: type: NodePort", "new", "stray"}, steps: "none web, none new, none stray"},
		}},
		{name: "an owner in another namespace prunes where it is told", opts: func(o *plan.Options) { as("control/main")(o); o.PruneNamespaces = list{"edge"} }, passes: []pass{
			{desired: list{"edge/a", "edge/b"}, steps: "create a, create b"},
			{desired: list{"edge/a"}, steps: "none a, delete b"},
			{opts: func(o *plan.Options) { o.PruneNamespaces = list{"shop"} }, steps: ""},
			{steps: "delete a"},
		}},
		{name: "a cluster-scoped owner prunes everywhere", opts: as("/main"), passes: []pass{
			{desired: list{"edge/a", "shop/b"}, steps: "create a, create b"},
			{steps: "delete a, delete b"},
		}},
		{name: "the caller's labels are a claim", seed: list{"old: labels: {gateway: a}", "theirs: labels: {gateway: b}", "edge/far: labels: {gateway: a}"},
			opts: func(o *plan.Options) {
				o.Owner, o.Ownership.Marker = ownership.Owner{}, ownership.Labels(map[string]string{"gateway": "a"})
			}, passes: []pass{
				{desired: list{"web: labels: {gateway: forged}"}, steps: "create web, delete old", stored: list{"edge/far: labels: {gateway: a}", "theirs: labels: {gateway: b}", "web: labels: {gateway: a}"}},
			}},
		{name: "with no claim a Service is ours by name", seed: list{"web", "owned: " + fixture.ControlledBy("other")}, opts: func(o *plan.Options) { *o = plan.Options{} }, passes: []pass{
			{desired: list{"web: type: NodePort", "owned"}, steps: "update web, conflict owned"},
			{desired: list{"owned: " + fixture.ControlledBy("other")}, steps: "none owned"},
		}},
		{name: "sharers do not fight, and the last one deletes", opts: shared, passes: []pass{
			{opts: as("a"), desired: list{peers + ", labels: {a: x, both: x}"}, steps: "create peers"},
			{opts: as("b"), desired: list{peers + ", labels: {b: x, both: x}"}, steps: "update peers", says: "joins"},
			{opts: as("a"), desired: list{peers + ", labels: {a: x, both: x}"}, steps: "none peers"},
			{opts: as("b"), desired: list{peers + ", labels: {b: x, both: x}, ports: [{port: 1}]"}, steps: "conflict peers", says: "shared with Shop.example.com a, so we cannot change spec.ports"},
			{opts: as("b"), desired: list{peers + ", labels: {b: x, both: z}"}, steps: "conflict peers"},
			{opts: as("b"), desired: list{peers + ", labels: {b: x}"}, steps: "update peers", stored: list{peers + ", labels: {a: x, b: x, both: x}"}},
			{opts: as("a"), steps: "update peers", says: "left to"},
			{opts: as("b"), desired: list{peers + ", ports: [{port: 1}]"}, steps: "update peers"},
			{opts: as("b"), steps: "delete peers"},
		}},
		{name: "a sharer's reference in desired does not hide that sharer", opts: shared, passes: []pass{
			{opts: as("a"), desired: list{peers}, steps: "create peers"},
			{opts: as("b"), desired: list{peers}, steps: "update peers"},
			{opts: as("b"), desired: list{peers + ", ports: [{port: 1}], ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: a, uid: a-uid}]"}, steps: "conflict peers"},
		}},
		{name: "the record moves along when an owner starts or stops sharing", passes: []pass{
			{desired: list{"web: labels: {a: x, b: x}"}, steps: "create web"},
			{opts: shared, desired: list{"web: labels: {a: x}"}, steps: "update web", stored: list{"web: labels: {a: x}"}},
			{desired: list{"web"}, steps: "update web", stored: list{"web"}},
		}},
		{name: "a pod's Service is held until the pod has gone", seed: list{"db-9: labels: {app: db}"}, passes: []pass{
			{desired: list{"db-0", "db-1", "db-2"}, steps: "create db-0, create db-1, create db-2"},
			{desired: list{"db-0", "db-1"}, filter: func(p plan.Plan) plan.Plan { return p.Hold(fixture.Key("db-2")) }, steps: "none db-0, none db-1, none db-2"},
			{desired: list{"db-0", "db-1"}, steps: "none db-0, none db-1, delete db-2", stored: list{"db-0", "db-1", "db-9: labels: {app: db}"}},
		}},
		{name: "create-only still reports a conflict", seed: list{"theirs"}, passes: []pass{
			{desired: list{"a", "b", "old"}, steps: "create a, create b, create old"},
			{desired: list{"a: type: NodePort", "b: clusterIP: None", "new", "theirs"}, filter: plan.Plan.CreateOnly, steps: "none a, none b, create new, conflict theirs, none old"},
		}},
		{name: "a refusal holds back the prunes", passes: []pass{
			{desired: list{"old", "web"}, steps: "create old, create web"},
			{desired: list{"web: type: Bad", "new"}, steps: "invalid web, create new, blocked old", stored: list{"new", "old", "web"}},
		}},
		{name: "a Service with no name or namespace stops only itself", passes: []pass{
			{desired: list{"shop/", "/a", "shop/b/c", "web"}, steps: "invalid , invalid a, invalid b/c, create web"},
		}},
	})
}

func TestOrder(t *testing.T) {
	always := recreate(plan.RecreateAlways)
	both := func(a, b int) list { return list{nodePort("a", a), nodePort("b", b)} }
	hold := func(name string) func(plan.Plan) plan.Plan {
		return func(p plan.Plan) plan.Plan { return p.Hold(fixture.Key(name)) }
	}
	const balancer = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30002, ports: [{port: 80, nodePort: 30001}]"
	const ipA, ipB = ": clusterIP: 10.96.0.1", ": clusterIP: 10.96.0.2"
	tell(t, []story{
		{name: "a holder moves on first", passes: []pass{
			{desired: both(30001, 30002), steps: "create a, create b"},
			{desired: both(30002, 30003), filter: hold("b"), steps: "none b, blocked a"},
			{desired: both(30002, 30003), steps: "update b, update a", stored: both(30002, 30003)},
		}},
		{name: "a prune that holds a pin goes first, and the others last", passes: []pass{
			{desired: list{"another", nodePort("old", 30001) + ", clusterIP: 10.96.0.1"}, steps: "create another, create old"},
			{desired: list{"first", nodePort("new", 30001), "ip" + ipA}, steps: "delete old, create first, create new, create ip, delete another"},
		}},
		{name: "a prune with a finalizer is waited for", passes: []pass{
			{desired: list{nodePort("old", 30001)}, steps: "create old"},
			{first: finalizers("old", "example.com/lb"), desired: list{nodePort("new", 30001)}, steps: "delete old, wait new"},
			{desired: list{nodePort("new", 30001)}, steps: "wait new, none old"},
			{first: finalizers("old"), desired: list{nodePort("new", 30001)}, steps: "create new"},
		}},
		{name: "dropping a pin does not let go, so the holder is moved", passes: []pass{
			{desired: both(30001, 0), steps: "create a, create b"},
			{desired: both(0, 30001), filter: hold("b"), steps: "none a, wait a, none b"},
			{desired: both(0, 30001), steps: "update a, wait a, update b"},
			{desired: both(0, 30001), steps: "update a, none b", stored: both(0, 30001)},
		}},
		{name: "a swap of nodePorts converges", passes: []pass{
			{desired: both(30001, 30002), steps: "create a, create b"},
			{desired: both(30002, 30001), steps: "update a, wait a, update b"},
			{desired: both(30002, 30001), steps: "update a, none b", stored: both(30002, 30001)},
		}},
		{name: "a ring of three converges", passes: []pass{
			{desired: append(both(30001, 30002), nodePort("c", 30003)), steps: "create a, create b, create c"},
			{desired: append(both(30002, 30003), nodePort("c", 30001)), steps: "update a, wait a, update c, update b"},
			{desired: append(both(30002, 30003), nodePort("c", 30001)), steps: "update a, none b, none c"},
		}},
		{name: "a swap of addresses is blocked unless recreates are always allowed", passes: []pass{
			{desired: list{"a" + ipA, "b" + ipB}, steps: "create a, create b"},
			{desired: list{"a" + ipB, "b" + ipA}, opts: recreate(plan.RecreateIfLossless), steps: "blocked a, blocked b"},
			{desired: list{"a" + ipB, "b" + ipA}, opts: always, steps: "recreate a, wait a, recreate b"},
			{desired: list{"a" + ipB, "b" + ipA}, opts: always, steps: "recreate a, none b", stored: list{"a" + ipB, "b" + ipA}},
		}},
		{name: "a holder that frees its health check port first is waited for", passes: []pass{
			{desired: list{"a: " + balancer}, steps: "create a"},
			{desired: list{nodePort("a", 0), "b: " + balancer}, steps: "update a, wait b"},
			{desired: list{nodePort("a", 0), "b: " + balancer}, steps: "update a, wait a, create b"},
			{desired: list{nodePort("a", 0), "b: " + balancer}, steps: "update a, none b"},
		}},
		{name: "a prune does not go early for a Service that is held", passes: []pass{
			{desired: list{nodePort("old", 30001)}, steps: "create old"},
			{desired: list{nodePort("new", 30001)}, filter: hold("new"), steps: "none old, none new"},
			{first: finalizers("old", "example.com/lb"), desired: list{nodePort("new", 30001)}, filter: hold("old"), steps: "none old, blocked new"},
		}},
		{name: "a Service with a finalizer is not deleted for a create that would be blocked", opts: always, passes: []pass{
			{desired: list{"a" + ipA, "b" + ipB}, steps: "create a, create b"},
			{first: finalizers("a", "example.com/lb"), desired: list{"a" + ipA, "b"}, steps: "none a, none b"},
			{first: finalizers("b", "example.com/lb"), desired: list{"a" + ipB, "b"}, steps: "blocked a, none b"},
			{desired: list{"a" + ipB, "b" + ipA}, steps: "delete a, wait a, delete b, wait b"},
		}},
		{name: "a port that could not get its name back is not renamed", opts: func(o *plan.Options) { o.Merge.RecreateOn = []plan.Field{plan.FieldPorts} }, passes: []pass{
			{desired: list{nodePort("a", 30001)}, steps: "create a"},
			{desired: both(0, 30001), steps: "none a, blocked b"},
		}},
		{name: "a holder that is not ours blocks", seed: list{nodePort("a", 30001)}, passes: []pass{
			{desired: both(0, 30001), steps: "conflict a, blocked b", says: "node port 30001 is held by shop/a"},
		}},
		{name: "a holder whose ports are not ours blocks", opts: scope(plan.Only(plan.FieldSelector)), passes: []pass{
			{desired: list{nodePort("a", 30001)}, steps: "create a"},
			{desired: both(0, 30001), steps: "none a, blocked b"},
		}},
		{name: "a blocked claimant keeps what a third wants", passes: []pass{
			{desired: both(30001, 30002), steps: "create a, create b"},
			{first: func(s *servicetest.Server) error {
				return errors.Join(finalizers("a", "example.com/x")(s), s.Remove(fixture.Key("a")))
			},
				desired: list{nodePort("b", 30001), nodePort("c", 30002)}, steps: "wait b, wait c, none a"},
		}},
	})
}
