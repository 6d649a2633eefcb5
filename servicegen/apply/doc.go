// Package apply carries out plans through interfaces that the caller provides.
//
// [Reconcile] is all that most controllers need. It is only [Gather],
// plan.Compute and [Run] in a row; call [Plan] and Run yourself to look at the plan
// or to filter it. [ClientGo] adapts client-go's typed client, and [Funcs] any other.
//
// Nothing here retries, sleeps or logs. Return the error to your work queue, and
// come back after [Result].RequeueAfter.
package apply
