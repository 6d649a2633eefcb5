// Package ownership decides who a Service belongs to.
//
// A [Claim] joins an [Owner] with a [Policy], which makes two independent
// choices: what owner reference to write, and what marker. The claim then stamps
// Services, judges live ones and releases them. [OwnersOf] is the way back, for
// watch handlers.
//
// The plan package does all of this for you; use this one directly to list an
// owner's Services, or beside plan.Merge in a loop of your own.
//
// The package is pure: it leaves its inputs alone, returns nothing that shares
// memory with them, and is safe for concurrent use.
package ownership
