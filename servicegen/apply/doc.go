// Package apply carries out plans through a client that the caller provides.
//
// [Reconcile] is all that most controllers need. It takes a plain list of Services, and a [Member]
// for each that has backends or settings of its own. It is [Plan] and [Run] in a row; call those
// yourself to look at the plan. [ReconcileOne] is the call for a single Service. [ClientGo] adapts
// client-go's typed client, the module servicegen/controllerruntime adapts controller-runtime's,
// and [Funcs] any other.
//
// Nothing here logs, and a failed step is left to the next pass. [Result.Retry] says whether and
// when to make one. Only a create that follows a delete of ours is tried again at once.
//
// # Rights
//
// The manual lists the usual ones. A controller that never prunes or recreates needs neither list nor
// delete. The owner is confirmed by a get of its kind, and so is any owner that a desired Service
// lists. Under the admission plugin OwnerReferencesPermissionEnforcement, changing the references of an
// existing Service needs delete, and a recreate needs update on the finalizers of every owner whose
// reference blocks deletion. Its dry run finds out if that is missing.
//
// # Allocations that the server leaks
//
// The server has a fault that no client can avoid. An update of node ports that arrives just after
// someone else's edit is refused as a conflict, but its allocations sometimes stand: the new port stays
// taken, and the old one can go to another Service. Writes that pin the new port then fail as "already
// allocated" until the server repairs itself, some minutes later. A pinned cluster IP can also stay
// taken for a minute, if its Service was deleted as soon as it was made. In both cases, keep retrying
// with backoff.
package apply
