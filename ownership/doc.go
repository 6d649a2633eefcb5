// Package ownership decides who a Service, or any other object, belongs to.
//
// A [Claim] joins an [Owner] with a [Policy], which makes two independent
// choices: what owner reference to write, and what marker. [Claim.StampInto] puts the
// claim on a Service, and [Claim.Release] takes it off. [Claim.Judge] says whose a
// live Service is, and its comment states the rules. [OwnersOf] leads from a Service
// back to its owners, for watch handlers.
//
// The plan package does all of this for you. Use this one directly to list an
// owner's Services, or beside plan.Merge in a loop of your own. Judge and StampInto
// also take objects of other kinds than Service.
//
// The package is pure, and safe for concurrent use. Only StampInto edits its
// argument, and no result shares memory with an input.
package ownership
