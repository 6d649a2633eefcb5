//go:build linux

package traffic

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/svckit/svckit/internal/fixture/rollouttest"
)

var sequences = flag.Int("sequences", 50, "how many random sequences of edits to play")

// playSequences adds a test for each random sequence. In it, a port that is served before an edit
// and desired after it drops no connection, though passes crash.
func playSequences(t *testing.T, r *rig) {
	const edits = 2
	for seed := range uint64(*sequences) {
		w := []writer{operator, clientGo}[seed%2]
		t.Run(fmt.Sprintf("sequence %d/%s", seed, w), func(t *testing.T) {
			t.Parallel()
			s, random := r.newScene(t, w, forBridges), rand.New(rand.NewPCG(seed, 1))
			probes := map[int32]*probe{}
			for _, release := range rollouttest.Sequence(seed, 1+edits) {
				s.note("%s", release.Edit)
				for number, p := range probes {
					if !slices.Contains(release.Numbers(), number) {
						p.stop()
						delete(probes, number)
					}
				}
				s.writesUntilCrash.Store(random.Int64N(7))
				s.start(app{ports: release.Ports, labels: release.Labels, services: templates{release.Service}})
				s.finish()
				for _, number := range release.Numbers() {
					if probes[number] == nil {
						probes[number] = s.watch(web, uint16(number))
					}
				}
				s.settle()
			}
			for _, n := range r.nodes {
				count := s.total(n.mode)
				t.Logf("%s: %d of %d connections failed", n.mode, count.failed, count.tried)
				assert.Zero(t, count.failed, "%s: first at %s", n.mode, count.firstFailure)
			}
		})
	}
}
