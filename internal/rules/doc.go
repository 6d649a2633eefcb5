// Package rules has the table of a Service's fields, and the helpers that report
// problems with them.
package rules
