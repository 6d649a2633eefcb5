// Package svckit is the tour of a library that Kubernetes controllers use to make
// Services and keep them right. It defines the two types that all its packages share.
//
// svckit knows offline what the API server will default, refuse and freeze. So the
// hard part is pure functions from API types to plain data, and all I/O goes through
// your client:
//
//	workload ─ servicegen.Generate ─▶ desired ─┐
//	                                           ├─ plan.Compute ─▶ Plan ─ apply.Run ─▶ your client
//	                                      live ─┘
//
// # A set of Services for one owner
//
// [github.com/svckit/svckit/servicegen] reads a workload and generates its
// desired Services, and lays an end user's override over them. Skip it if you build
// Services yourself. [github.com/svckit/svckit/servicegen/strategic] takes
// overrides that are strategic merge patches.
//
// [github.com/svckit/svckit/servicegen/plan] compares them with the live
// ones. Its Merge handles one Service and states the rules; its Compute handles a
// set, and adds ownership, order and pruning.
//
// [github.com/svckit/svckit/servicegen/apply] reads and writes through
// interfaces that you provide. Its Reconcile is all of this in one call, as the
// example shows. A Member gives one Service of the set its own backends, scope, recreate
// policy, hold or error. With controller-runtime, use the module
// [github.com/svckit/svckit/servicegen/controllerruntime] instead.
//
// # Parts that are useful alone
//
// [github.com/svckit/svckit/servicegen/endpoints] plans the EndpointSlices of a
// Service that has no selector.
// [github.com/svckit/svckit/portdiff] compares and merges lists of ports.
// [github.com/svckit/svckit/ownership] stamps and judges claims, and finds a
// Service's owner for a watch handler.
// [github.com/svckit/svckit/servicegen/servicetest] is an in-memory API
// server for unit tests.
//
// # Across namespaces and clusters
//
// [github.com/svckit/svckit/translate] copies Services, plans their sync in both
// directions and decides about their status.
// [github.com/svckit/svckit/translate/syncer] runs those plans, and keeps mirrors.
// [github.com/svckit/svckit/translate/vcluster] and
// [github.com/svckit/svckit/servicegen/rancher] speak those systems' formats.
//
// # Promises
//
//  1. Pure. Outside apply, syncer, controllerruntime and servicetest there is no I/O,
//     clock, randomness, logging or mutable state. Inputs are never changed, except by
//     the functions whose names end in Into. No returned Service shares memory with
//     them, equal inputs give equal output, and nil does not panic.
//  2. Accepted. What is planned, the server accepts, unless the cause cannot be known
//     offline: a taken port, a missing IP family, a quota, a webhook.
//  3. Quiet. After a pass that succeeds and asks for no other, the next has no write,
//     unless the server dropped or reverted a value, which the outcome reports. While a cache
//     lags, it may send a write that the server refuses.
//  4. Stable. The UID, addresses, families and node ports survive every edit that they can.
//  5. Polite. What others set stays, and what others own is never written. With zero
//     options, plan and apply delete, recreate and overwrite no Service.
//  6. Clear. Bad input gives all its problems at once, as field errors. Refusals are
//     typed errors.
//  7. Kept. A Service that exists and is still desired is there after every pass, or
//     the pass's error says why it could not be put back. There are two exceptions. Under
//     RecreateAlways, a Service with finalizers is deleted in one pass and created in a
//     later one. And a process that is killed in the middle of a recreate leaves the
//     create to its next pass.
//  8. Sure. A cache never decides a delete, a takeover or the removal of a backend. A pass
//     that finds no change sends no request.
//  9. Unbroken. A port that is served before a change and desired after it has a ready backend
//     after every write, unless the step says that it drops connections, or a warning that a
//     right on EndpointSlices is missing. What old pods need is known only for a Service that
//     servicegen made from a workload. A change that closes something never waits.
//
// # What needs no option
//
// The shortest call is the safe one. Where svckit cannot know what is safe, it returns an error
// that names the choice, before it writes anything:
//
//   - A Service is written only if it shows your claim or your record, or if you adopt it.
//   - Two controllers of one owner leave each other's Services alone.
//   - An override cannot change the selector, claim an address or make the Service an
//     ExternalName, unless you allow it.
//   - A backend is published only in a network that you allow.
//   - A sync runs only once you have said whether its source is trusted.
package svckit
