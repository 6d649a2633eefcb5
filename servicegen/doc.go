// Package servicegen turns a workload and options into desired Services.
//
// A [Set] describes the Services of a custom resource, for its controller and its
// webhook, and [Advertise] says where clients reach one of them.
//
// [FromObject] reads a [Workload] from a Kubernetes object, and [Generate] makes
// its Services. [ApplyOverride] layers an end user's wishes over one of them.
// [Validate], [ValidateUpdate] and [Warnings] give the API server's verdict on any
// Service, and [Name] makes a valid name of any text. The plan and apply packages
// take it from there.
//
// The package is pure. It does no I/O, leaves its inputs alone, returns nothing
// that shares memory with them, gives equal output for equal input, and is safe
// for concurrent use.
package servicegen
