// Package conformance holds svckit to a real etcd and kube-apiserver, and measures
// it beside the alternatives. Run it with "make conformance" and "make bench".
//
// It is a module of its own, so that importers of svckit do not get its
// dependencies, and so that the library is also built against the newest k8s.io/api.
package conformance
