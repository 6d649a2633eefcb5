// Package translate carries Services across namespaces and clusters.
//
// A source is the Service that its user edits. A target is its copy, which carries
// the traffic. A [Scheme] names the target and keeps tenants apart, and [Untrusted]
// limits what a tenant can ask for. [Copy] and [CopyBack] translate one Service, and
// [Sync] keeps a pair in step in both directions. A [Cluster] decides
// about a load balancer's address, and [Alias] reaches a Service from another
// namespace without a copy.
//
// The package is pure. It does no I/O and reads no clock, leaves its inputs alone,
// returns no Service that shares memory with them, gives equal output for equal
// input, and is safe for concurrent use. To run whole passes against two clients, use
// [github.com/svckit/svckit/translate/syncer].
package translate
