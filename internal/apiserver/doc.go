// Package apiserver states, once, how kube-apiserver treats a Service. Both the
// planner and servicetest are built on it.
//
//	releases.txt      the supported versions
//	version.go        the rules that differ among them
//	defaults.go       what the server fills in, and what it drops
//	validate*.go      what it refuses
//	syntax.go         the syntax of names, keys and values
//	warnings.go       what it accepts with a warning
//	update.go         what an update inherits from the stored Service
//	frozen.go         what no update can change
//	nodeports.go      which ports may share a nodePort
//	status.go         all of these for the status
//	endpointslice.go  all of these for an EndpointSlice
//
// Functions here take no nil Service, and those that edit one say so.
//
// # Adding a rule that differs by version
//
//  1. Add a method to [Version] in version.go that says from which version the rule
//     holds, and so what it is for an [Unknown] version. The one exception is a whole
//     new spec field, which gets its version in its row of internal/rules/table.go.
//  2. Call it from the file above whose job the rule changes. If another package acts
//     on the rule, export the method for it.
//  3. Add a request that shows the rule to internal/fixture/probes.go, and run
//     "make record". That stores each real server's answer, and from then on
//     "go test ./..." holds this package to them. A rule of EndpointSlices has no
//     recorder: add a case to internal/fixture/slicetest, whose cases
//     "make conformance" sends to each real server.
//
// CONTRIBUTING.md says how to add a version.
package apiserver
