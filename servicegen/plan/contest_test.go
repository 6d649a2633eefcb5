package plan_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/servicegen/plan"
)

const (
	ipA = ": clusterIP: 10.96.0.1"
	ipB = ": clusterIP: 10.96.0.2"
)

// pinning is a NodePort Service with one port, which is pinned unless number is 0.
func pinning(name string, number int) string {
	return fmt.Sprintf("%s: type: NodePort, ports: [{name: http, port: 80, nodePort: %d}]", name, number)
}

func twoPorts(name string, first, second int) string {
	const ports = "[{name: http, port: 80, nodePort: %d}, {name: admin, port: 81, nodePort: %d}]"
	return fmt.Sprintf("%s: type: NodePort, ports: "+ports, name, first, second)
}

// both is the Services "a" and "b" with these pins.
func both(a, b int) []string { return []string{pinning("a", a), pinning("b", b)} }

func TestContestedPins(t *testing.T) {
	always := recreating(plan.RecreateAlways)
	const balancer = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30002, " +
		"ports: [{port: 80, nodePort: 30001}]"
	tell(t, []story{
		{
			name: "a holder moves on first",
			passes: []pass{
				{desired: both(30001, 30002), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					desired: both(30002, 30003),
					held:    "b",
					want:    []planned{{plan.Blocked, "a"}, {plan.None, "b"}},
				},
				{
					desired: both(30002, 30003),
					want:    []planned{{plan.Update, "b"}, {plan.Update, "a"}},
					stored:  both(30002, 30003),
				},
			},
		},
		{
			name: "a prune that holds a pin goes first, and the others last",
			passes: []pass{
				{
					desired: []string{"another", pinning("old", 30001) + ", clusterIP: 10.96.0.1"},
					want:    []planned{{plan.Create, "another"}, {plan.Create, "old"}},
				},
				{
					desired: []string{"first", pinning("new", 30001), "ip" + ipA},
					want: []planned{
						{plan.Delete, "old"},
						{plan.Create, "first"},
						{plan.Create, "new"},
						{plan.Create, "ip"},
						{plan.Delete, "another"},
					},
				},
			},
		},
		{
			name: "a prune with a finalizer is waited for",
			passes: []pass{
				{desired: []string{"old: clusterIP: 10.96.0.7"}, want: []planned{{plan.Create, "old"}}},
				{
					first:   finalizers("old", "example.com/lb"),
					desired: []string{"new: clusterIP: 10.96.0.7"},
					want:    []planned{{plan.Delete, "old"}, {plan.Wait, "new"}},
				},
				{desired: []string{"new: clusterIP: 10.96.0.7"}, want: []planned{{plan.Wait, "new"}, {plan.None, "old"}}},
				{
					first:   finalizers("old"),
					desired: []string{"new: clusterIP: 10.96.0.7"},
					want:    []planned{{plan.Create, "new"}},
				},
			},
		},
		{
			name: "a prune with a finalizer hands over its node port first",
			passes: []pass{
				{desired: []string{pinning("old", 30001)}, want: []planned{{plan.Create, "old"}}},
				{
					first:   finalizers("old", "example.com/lb"),
					desired: []string{pinning("new", 30001)},
					want:    []planned{{plan.Update, "old"}, {plan.Wait, "old"}, {plan.Create, "new"}},
				},
				{desired: []string{pinning("new", 30001)}, want: []planned{{plan.None, "new"}, {plan.Delete, "old"}}},
			},
		},
		{
			name: "dropping a pin does not let go, so the holder is moved",
			passes: []pass{
				{desired: both(30001, 0), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					desired: both(0, 30001),
					held:    "b",
					want:    []planned{{plan.None, "a"}, {plan.None, "b"}},
				},
				{
					desired: both(0, 30001),
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.Update, "b"}},
				},
				{
					desired: both(0, 30001),
					want:    []planned{{plan.None, "a"}, {plan.None, "b"}},
					stored:  both(0, 30001),
				},
			},
		},
		{
			name: "a swap of nodePorts converges",
			passes: []pass{
				{desired: both(30001, 30002), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					desired: both(30002, 30001),
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.Update, "b"}},
				},
				{
					desired: both(30002, 30001),
					want:    []planned{{plan.Update, "a"}, {plan.None, "b"}},
					stored:  both(30002, 30001),
				},
			},
		},
		{
			name: "a ring of three converges",
			passes: []pass{
				{
					desired: append(both(30001, 30002), pinning("c", 30003)),
					want:    []planned{{plan.Create, "a"}, {plan.Create, "b"}, {plan.Create, "c"}},
				},
				{
					desired: append(both(30002, 30003), pinning("c", 30001)),
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.Update, "c"}, {plan.Update, "b"}},
				},
				{
					desired: append(both(30002, 30003), pinning("c", 30001)),
					want:    []planned{{plan.Update, "a"}, {plan.None, "b"}, {plan.None, "c"}},
				},
			},
		},
		{
			name: "a swap of addresses is blocked unless recreates are always allowed",
			passes: []pass{
				{desired: []string{"a" + ipA, "b" + ipB}, want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					desired: []string{"a" + ipB, "b" + ipA},
					opts:    recreating(plan.RecreateIfLossless),
					want:    []planned{{plan.Blocked, "a"}, {plan.Blocked, "b"}},
				},
				{
					desired: []string{"a" + ipB, "b" + ipA},
					opts:    always,
					want:    []planned{{plan.Recreate, "a"}, {plan.Wait, "a"}, {plan.Recreate, "b"}},
				},
				{
					desired: []string{"a" + ipB, "b" + ipA},
					opts:    always,
					want:    []planned{{plan.Recreate, "a"}, {plan.None, "b"}},
					stored:  []string{"a" + ipB, "b" + ipA},
				},
			},
		},
		{
			name: "a holder is evicted from its nodePort, and then frees its health check port itself",
			passes: []pass{
				{desired: []string{"a: " + balancer}, want: []planned{{plan.Create, "a"}}},
				{
					desired: []string{pinning("a", 0), "b: " + balancer},
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.Wait, "b"}},
				},
				{
					desired: []string{pinning("a", 0), "b: " + balancer},
					want:    []planned{{plan.Update, "a"}, {plan.Create, "b"}},
				},
			},
		},
		{
			name: "a prune does not go early for a Service that is held",
			passes: []pass{
				{desired: []string{pinning("old", 30001)}, want: []planned{{plan.Create, "old"}}},
				{
					desired: []string{pinning("new", 30001)},
					held:    "new",
					want:    []planned{{plan.None, "new"}, {plan.Wait, "old"}},
				},
				{
					first:   finalizers("old", "example.com/lb"),
					desired: []string{pinning("new", 30001)},
					held:    "old",
					want:    []planned{{plan.Blocked, "new"}, {plan.None, "old"}},
				},
			},
		},
		{
			name: "a Service with a finalizer is not deleted for a create that would be blocked",
			opts: always,
			passes: []pass{
				{desired: []string{"a" + ipA, "b" + ipB}, want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					first:   finalizers("a", "example.com/lb"),
					desired: []string{"a" + ipA, "b"},
					want:    []planned{{plan.None, "a"}, {plan.None, "b"}},
				},
				{
					first:   finalizers("b", "example.com/lb"),
					desired: []string{"a" + ipB, "b"},
					want:    []planned{{plan.Blocked, "a"}, {plan.None, "b"}},
				},
				{
					desired: []string{"a" + ipB, "b" + ipA},
					want:    []planned{{plan.Delete, "a"}, {plan.Wait, "a"}, {plan.Delete, "b"}, {plan.Wait, "b"}},
				},
			},
		},
		{
			name: "a port that could not get its name back is not renamed",
			opts: func(o *plan.Options) { o.Merge.RecreateOn = []plan.Field{plan.FieldPorts} },
			passes: []pass{
				{desired: []string{pinning("a", 30001)}, want: []planned{{plan.Create, "a"}}},
				{desired: both(0, 30001), want: []planned{{plan.None, "a"}, {plan.Blocked, "b"}}},
			},
		},
		{
			name: "a holder that is not ours blocks",
			seed: []string{pinning("a", 30001)},
			passes: []pass{
				{
					desired: both(0, 30001),
					want:    []planned{{plan.Conflict, "a"}, {plan.Blocked, "b"}},
					says:    "node port 30001 is held by shop/a",
				},
			},
		},
		{
			name: "a holder whose ports are not ours blocks",
			opts: scoped(plan.Only(plan.FieldSelector)),
			passes: []pass{
				{desired: []string{pinning("a", 30001)}, want: []planned{{plan.Create, "a"}}},
				{desired: both(0, 30001), want: []planned{{plan.None, "a"}, {plan.Blocked, "b"}}},
			},
		},
		{
			name: "a blocked claimant keeps what a third wants",
			passes: []pass{
				{desired: both(30001, 30002), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					first:   terminate("a"),
					desired: []string{pinning("b", 30001), pinning("c", 30002)},
					want:    []planned{{plan.Wait, "b"}, {plan.Wait, "c"}, {plan.None, "a"}},
				},
			},
		},
		{
			name: "a holder gets its own changes while its claimant is held",
			passes: []pass{
				{desired: []string{pinning("a", 30001)}, want: []planned{{plan.Create, "a"}}},
				{
					desired: []string{pinning("a", 0) + ", selector: {app: v2}", pinning("b", 30001)},
					held:    "b",
					want:    []planned{{plan.Update, "a"}, {plan.None, "b"}},
					stored:  []string{pinning("a", 30001) + ", selector: {app: v2}"},
				},
			},
		},
		{
			name: "a held holder is not evicted",
			passes: []pass{
				{desired: []string{pinning("a", 30001)}, want: []planned{{plan.Create, "a"}}},
				{
					desired: both(0, 30001),
					held:    "a",
					want:    []planned{{plan.None, "a"}, {plan.Blocked, "b"}},
					says:    "shop/a, which is held",
				},
				{
					desired:    both(0, 30001),
					createOnly: true,
					want:       []planned{{plan.None, "a"}, {plan.Blocked, "b"}},
				},
			},
		},
		{
			name: "a holder gives up nothing for a held claimant, and still makes way for another",
			passes: []pass{
				{desired: []string{twoPorts("a", 30001, 30002)}, want: []planned{{plan.Create, "a"}}},
				{
					desired: []string{twoPorts("a", 0, 0), pinning("b", 30001), pinning("c", 30002)},
					held:    "b",
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.None, "b"}, {plan.Create, "c"}},
				},
				{
					desired: []string{twoPorts("a", 0, 0), pinning("c", 30002)},
					want:    []planned{{plan.None, "a"}, {plan.None, "c"}},
					stored:  []string{twoPorts("a", 30001, 0), pinning("c", 30002)},
				},
			},
		},
		{
			name: "a prune goes last again when the Service that it made way for is held",
			passes: []pass{
				{
					desired: []string{pinning("a", 30001), pinning("old", 30002)},
					want:    []planned{{plan.Create, "a"}, {plan.Create, "old"}},
				},
				{
					desired: []string{pinning("a", 30002), "new"},
					held:    "a",
					want:    []planned{{plan.None, "a"}, {plan.Create, "new"}, {plan.Delete, "old"}},
				},
			},
		},
		{
			name: "a port that an earlier release moved gets its name back though the server refuses its own changes",
			passes: []pass{
				{desired: both(0, 30001), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					first:   editing("a", func(svc *corev1.Service) { svc.Spec.Ports[0].Name = "moving-30001-tcp-http" }),
					desired: []string{twoPorts("a", 30002, 8081), pinning("b", 30001)},
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}, {plan.None, "b"}},
				},
				{
					desired: []string{twoPorts("a", 30002, 8081), pinning("b", 30001)},
					want:    []planned{{plan.Update, "a"}, {plan.None, "b"}},
					fails:   true,
					stored:  both(0, 30001),
				},
			},
		},
		{
			name: "a port that an earlier release moved gets its name back though desired has become invalid",
			passes: []pass{
				{desired: both(0, 30001), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					first:   editing("a", func(svc *corev1.Service) { svc.Spec.Ports[0].Name = "moving-30001-tcp-http" }),
					desired: []string{"a: type: Bad, ports: [{port: 1}]", pinning("b", 30001)},
					want:    []planned{{plan.Update, "a"}, {plan.Invalid, "a"}, {plan.None, "b"}},
					stored:  both(0, 30001),
				},
			},
		},
		{
			name: "a moved port whose name says nothing more gets that of desired",
			seed: []string{"a: type: NodePort, ports: [{name: moving-30001-tcp, port: 80}]"},
			opts: adopt,
			passes: []pass{
				{
					desired: []string{pinning("a", 30002)},
					want:    []planned{{plan.Update, "a"}, {plan.Wait, "a"}},
					stored:  []string{pinning("a", 0)},
				},
			},
		},
		{
			name: "a port that desired calls moving keeps its name",
			passes: []pass{
				{
					desired: []string{"a: ports: [{name: moving-1-tcp-x, port: 80}]"},
					want:    []planned{{plan.Create, "a"}},
				},
				{
					desired: []string{"a: labels: {a: b}, ports: [{name: moving-1-tcp-x, port: 80}]"},
					want:    []planned{{plan.Update, "a"}},
				},
			},
		},
		{
			name: "a ring is broken at the Service that can be evicted",
			opts: recreating(plan.RecreateIfLossless),
			passes: []pass{
				{
					desired: []string{"a" + ipA, pinning("b", 30001) + ", clusterIP: 10.96.0.2"},
					want:    []planned{{plan.Create, "a"}, {plan.Create, "b"}},
				},
				{
					desired: []string{
						pinning("a", 30001) + ", clusterIP: 10.96.0.3",
						pinning("b", 30002) + ", clusterIP: 10.96.0.1",
					},
					want: []planned{{plan.Update, "b"}, {plan.Wait, "b"}, {plan.Recreate, "a"}},
				},
			},
		},
		{
			name: "no one is evicted for a claimant that has to wait",
			passes: []pass{
				{desired: both(30001, 30002), want: []planned{{plan.Create, "a"}, {plan.Create, "b"}}},
				{
					first:   terminate("b"),
					desired: []string{pinning("a", 0), twoPorts("c", 30001, 30002)},
					want:    []planned{{plan.None, "a"}, {plan.Wait, "c"}, {plan.None, "b"}},
				},
			},
		},
	})
}
