// Package traffic counts the connections that a change of a Service drops, behind the
// real kube-proxy. Run it with "make traffic", which needs Linux and root.
//
// The test runs in a network namespace of its own, and makes four more. None has a link
// to the machine's network or a name, so all are gone once the test's processes are:
//
//	client ── node, with kube-proxy in iptables mode ──┐
//	                                                   ├── the test, the control plane, the pods
//	client ── node, with kube-proxy in nftables mode ──┘
//
// Kubernetes' own controllers roll the Deployments out and write the slices. There is no
// kubelet: a pod is a listener that a case starts and stops. No write of a Service or a
// slice goes through until both nodes have programmed all earlier ones and both clients
// have tried the result, so a gap is seen however short it would have been.
//
// To add a case, add a row to cases_test.go.
// sequences_test.go plays random edits with crashes besides.
package traffic
