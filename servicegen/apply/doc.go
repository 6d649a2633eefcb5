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
package apply
