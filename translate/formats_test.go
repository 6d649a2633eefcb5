package translate_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
)

// The sample is a pair as a release stored it. Never edit it, or what is expected of it:
// clusters have the same. Its target gave the source the annotation lb.example.com/id,
// and a pass then stopped between its two writes of the label tier=silver.
func TestAStoredStateThatNotesItsTarget(t *testing.T) {
	const given = lb + ", annotations: {lb.example.com/id: x}"
	load := act{"the stored pair is loaded", func(w *world) {
		var stored struct{ Source, Target *corev1.Service }
		require.NoError(w, json.Unmarshal(fixture.Must(os.ReadFile("../testdata/formats/v2/synced.json")), &stored))
		// Without another write first, the source would get the resourceVersion that was overwritten.
		bystander(source, "clusterIP: None").run(w)
		stored.Source.ResourceVersion = ""
		stored.Target.ResourceVersion = ""
		require.NoError(w, w.servers[source].Seed(stored.Source))
		require.NoError(w, w.servers[target].Seed(stored.Target))
	}}
	opts := options{Trusted: true, Scheme: flat("red"), Grace: time.Hour}
	tell(t, []story{
		{"the receipt keeps the source from winning", opts, []act{
			load, label(target, "tier: bronze"), settles(updateBoth), has(source, given+", labels: {tier: bronze}"),
		}},
		{"what the target gave survives a replace", opts, []act{
			load, replace(lb + ", labels: {tier: silver}"), settles(updateBoth), has(source, given+", labels: {tier: silver}"),
		}},
		{"the target is known to have had its source", opts, []act{
			load, remove(source), settles(steps{deleteTarget}),
		}},
	})
}
