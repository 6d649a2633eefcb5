// Package cloud knows what the components around a Service do with its labels,
// annotations and finalizers: load balancer controllers, meshes, DNS and proxies.
//
// The facts are the rows of table.go, and adding a key is one row. Each was read
// in the source that it names. No cloud was run.
//
// The table cannot be complete. A caller that must not miss a cloud's annotation
// asks [IsCloudKey], which goes by prefix.
package cloud
