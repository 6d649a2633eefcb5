package apply_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture/rollouttest"
)

// rollout is one random sequence of releases on a dataplane.
type rollout struct {
	*dataplane
	random  *rand.Rand
	current release
	// isAnnounced is true once a pass has said that the current release drops connections.
	isAnnounced bool
	history     []string
}

func (r *rollout) oldPods() []*pod {
	var old []*pod
	for i := range r.pods {
		p := &r.pods[i]
		template := labelSet{"app": "web"}
		maps.Copy(template, r.current.labels)
		if !p.isStopping && (!slices.Equal(p.ports, r.current.ports) || !maps.Equal(p.labels, template)) {
			old = append(old, p)
		}
	}
	return old
}

// pass makes passes until one does not crash.
func (r *rollout) pass() {
	for {
		if r.random.IntN(3) == 0 {
			r.crashAt = 1 + r.random.IntN(6)
		}
		result, err := r.reconcile(r.current.desired(len(r.oldPods()) > 0))
		for _, event := range result.Events() {
			r.history = append(r.history, "    "+event.Message)
			r.isAnnounced = r.isAnnounced || strings.Contains(event.Message, "drops connections")
		}
		if err == nil {
			r.requireNoBridge()
			r.catchUp()
			return
		}
		require.ErrorIs(r.t, err, errCrashed)
	}
}

// replacePods replaces that many of the old pods, one at a time.
func (r *rollout) replacePods(count int) {
	for range min(count, len(r.oldPods())) {
		r.startPod(r.current)
		r.pass()
		r.oldPods()[0].isStopping = true
		r.catchUp()
		r.pass()
	}
}

// A port that is served before an edit, and desired after it, has a backend after every write, and
// none that does not listen, unless a step announces the drop. After a rollout that was complete
// none does.
func TestNoEditDropsAConnectionUnannounced(t *testing.T) {
	const replicas = 2
	for seed := range uint64(150) {
		r := &rollout{dataplane: newDataplane(t), random: rand.New(rand.NewPCG(seed, 1))}
		wasComplete := true
		for i, next := range rollouttest.Sequence(seed, 6) {
			r.history = append(r.history, next.Edit)
			r.current, r.isAnnounced, r.watched, r.gaps = release{next.Ports, next.Labels, &next.Service}, false, nil, nil
			for _, number := range next.Numbers() {
				if r.serves(watchedPort{"web", number}) {
					r.watch("web", number)
				}
			}
			r.pass()
			if i == 0 {
				r.startPod(r.current)
				r.startPod(r.current)
			}
			// One rollout in four is paused, or overtaken by the next.
			if r.random.IntN(4) > 0 {
				r.replacePods(replicas)
			} else {
				r.replacePods(r.random.IntN(replicas))
			}

			story := strings.Join(r.history, "\n")
			require.False(t, r.isAnnounced && wasComplete, "seed %d: a needless drop:\n%s", seed, story)
			require.True(t, r.isAnnounced || len(r.gaps) == 0, "seed %d: %v:\n%s", seed, r.gaps, story)
			wasComplete = len(r.oldPods()) == 0
			for _, number := range next.Numbers() {
				require.True(t, !wasComplete || r.serves(watchedPort{"web", number}), "seed %d: %d:\n%s", seed, number, story)
			}
		}
	}
}
