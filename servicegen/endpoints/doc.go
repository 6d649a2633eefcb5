// Package endpoints plans the EndpointSlices of a Service that has no selector.
//
// [Compute] takes the stored Service, a list of [Backend] values and the live slices,
// and returns a [plan.Plan]. Most controllers only give an apply.Member its
// backends. Backends can be plain addresses, or come from [FromPods] or
// [FromSlices].
//
// An address that is published and still wanted is never missing between two writes,
// even if a write fails or the slices came from a stale cache. The order of the
// backends does not matter, and a second pass writes nothing.
//
// Whoever can name a backend can send the Service's traffic anywhere that the cluster
// reaches. So [Options].Allow has to say which addresses may be published.
//
// The package is pure. It does no I/O, leaves its inputs alone, returns nothing that
// shares memory with them, gives equal output for equal input, and is safe for
// concurrent use.
package endpoints
