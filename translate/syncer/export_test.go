package syncer

import "time"

// SetClock replaces time.Now.
func (s *Syncer) SetClock(now func() time.Time) { s.clock = now }

// SetClock replaces time.Now.
func (m *Mirrors) SetClock(now func() time.Time) { m.clock = now }
