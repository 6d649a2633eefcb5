// Package servicetest is an API server for Services that lives in a test.
//
// client-go's fake stores whatever it is given. A [Server] defaults, validates,
// allocates, versions and refuses as kube-apiserver does, so that a reconciler
// which never settles, loses a nodePort or sends a frozen field fails in a unit
// test. It counts requests and injects faults through a [Spy], which can wrap a
// real client too. [Install] puts it behind client-go's fake clientset.
//
// It stores EndpointSlices too, as an [apply.EndpointsClient].
//
// It has no namespaces to create, no controllers or garbage collector, no
// managedFields and no watches of its own.
//
// It gives no warnings, allocates in order where a real server picks at random, and has its own error
// messages.
//
// Unlike a real server, it takes an owner reference without a UID, since fake clients give owners none.
package servicetest
