// Package svckit is the tour of a library that Kubernetes controllers use to make
// Services and keep them right. It has no code of its own.
//
// svckit knows offline what the API server will default, refuse and freeze. So the
// hard part is pure functions from API types to plain data, and all I/O stays with
// the caller:
//
//	workload ─ servicegen.Generate ─▶ desired ─┐
//	                                           ├─ plan.Compute ─▶ Plan ─ apply.Run ─▶ your client
//	                                      live ─┘
//
// # A set of Services for one owner
//
// [github.com/svckit/svckit/servicegen] reads a workload and generates its
// desired Services, and lays an end user's override over them. Skip it if you build
// Services yourself.
//
// [github.com/svckit/svckit/servicegen/plan] compares them with the live
// ones. Its Merge handles one Service and states the rules; its Compute handles a
// set, and adds ownership, order and pruning.
//
// [github.com/svckit/svckit/servicegen/apply] reads and writes through
// interfaces that you provide. Its Reconcile is all of this in one call, as the
// example shows.
//
// # Parts that are useful alone
//
// [github.com/svckit/svckit/portdiff] compares and merges lists of ports.
// [github.com/svckit/svckit/ownership] stamps and judges claims, and finds a
// Service's owner for a watch handler.
// [github.com/svckit/svckit/servicegen/servicetest] is an in-memory API
// server for unit tests.
//
// # Across namespaces and clusters
//
// [github.com/svckit/svckit/translate] copies Services, syncs them in both
// directions and decides about their status.
// [github.com/svckit/svckit/translate/vcluster] and
// [github.com/svckit/svckit/servicegen/rancher] speak those systems' formats.
//
// # Promises
//
//   - Pure. Outside apply and servicetest there is no I/O, clock, randomness, logging
//     or mutable state. Inputs are never changed, no returned Service shares memory
//     with them, equal inputs give equal output, and nil does not panic.
//   - Accepted. What is planned, the server accepts, unless the cause cannot be known
//     offline: a taken port, a missing IP family, a quota, a webhook.
//   - Quiet. After a pass that succeeds and asks for no other, the next has no write,
//     unless the server dropped or reverted a value, which the outcome reports.
//   - Stable. The UID, addresses, families and node ports survive every edit that they can.
//   - Polite. What others set stays, and what others own is never written. Nothing is
//     deleted, recreated or adopted unless you opt in.
//   - Clear. Bad input gives all its problems at once, as field errors. Refusals are
//     typed errors. Zero options are the safe choice.
package svckit
