package policy

import "time"

// How long a wait step asks for.
const (
	// NextPass leaves a cache time to catch up with a write.
	NextPass = time.Second
	// FinalizerPoll is how often to look for the end of a deletion.
	FinalizerPoll = 5 * time.Second
	// RolloutPoll is how often to look for the end of a rollout.
	RolloutPoll = 5 * time.Second
	// RefusalPoll is how often to look again at a conflict or a block. It lasts until someone
	// else acts, which the caller's watches may not see.
	RefusalPoll = time.Minute
)

// Sooner returns the shorter of two waits, where zero is no wait at all.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}
