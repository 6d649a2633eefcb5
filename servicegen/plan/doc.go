// Package plan works out the smallest safe change from live Services to desired
// ones, as plain data.
//
// [Merge] does it for one Service, and its comment states the rules. [MergeInto]
// is the same for a CreateOrUpdate callback. [Compute] does it for a set, adding
// ownership, order and pruning, and returns a [Plan] for the apply package.
// A [Member] gives one Service of the set its own settings. A [Planner] says what to read,
// [Teardown] is the plan for a finalizer, and [Write] turns a body of your own into steps.
//
// The package is pure. It does no I/O, edits no input but MergeInto's live, returns no
// Service that shares memory with them, gives equal output for equal input, and
// is safe for concurrent use.
package plan
