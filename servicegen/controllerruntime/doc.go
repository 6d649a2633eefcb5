// Package controllerruntime is svckit for controllers that are built on
// controller-runtime, from v0.22 on. It is a module of its own, so that svckit's
// other importers do not depend on controller-runtime.
//
// Call [New] once with your manager. In your Reconcile, return what
// [Services.Reconcile] returns. To unit test that code, see
// [github.com/svckit/svckit/servicegen/controllerruntime/servicefake].
//
// Reads come from the manager's cache, except where a stale answer would do harm:
//
//   - A Service that the cache lacks is looked for on the server, since the cache may lag or
//     filter by label. An ordinary create does that looking itself: see [Services.Apply].
//   - [Services.Teardown] lists on the server, so that it misses no new Service.
//   - Before a delete, a takeover or a write of slices, the server is asked for the Services,
//     the slices and the owner. If the owner has changed since you read it, the pass waits.
//   - After a recreate's write whose answer is in doubt, the server is asked what is there.
//
// Slices are read only for a Service that has backends, so a controller with none needs no
// right on them, and starts no informer for them. The first such read has the cache index them by
// their labels.
//
// If the cache filters by label, give your Services that label: a pass can tell that the cache hides
// them only while one of them is still desired. A namespace that the cache does not watch is read from
// the server, but is searched for prunes only if PruneNamespaces names it.
package controllerruntime
