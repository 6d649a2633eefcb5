package ownership_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/ownership"
)

// Each Service is stamped by one claim, and then given parts of what another would write.
func TestIsIntactAgreesWithJudgeAndStamp(t *testing.T) {
	claims := []ownership.Claim{
		claimOf("main", Policy{}),
		claimOf("main", Policy{Name: "web"}),
		claimOf("main", Policy{}, newUID),
		claimOf("main", Policy{}, noUID),
		claimOf("main", Policy{Reference: ownership.NonBlocking}),
		claimOf("main", Policy{Reference: ownership.NoReference}),
		claimOf("main", Policy{Reference: ownership.Shared}),
		claimOf("main", Policy{Marker: ownership.InSet("pods")}),
		claimOf("main", Policy{Marker: ownership.NoMarker()}),
		claimOf("other", Policy{}),
		claimOf("other", Policy{Reference: ownership.Shared}),
		claimOf("edge/main", Policy{}),
	}
	roll := rand.New(rand.NewPCG(1, 1)).IntN
	mixIn := func(to, from map[string]string) map[string]string {
		for _, key := range slices.Sorted(maps.Keys(from)) {
			switch roll(8) {
			case 0:
				to = keys.Put(to, key, from[key])
			case 1:
				delete(to, key)
			}
		}
		return to
	}
	intact := 0
	for range 5000 {
		claim := fixture.Pick(roll, claims...)
		svc := fixture.Must(withClaim(fixture.Pick(roll, claim, fixture.Pick(roll, claims...)), fixture.Web("")))
		other := fixture.Must(
			withClaim(fixture.Pick(roll, claims...), fixture.Service(fixture.Pick(roll, "web", "copy"), "")),
		)
		other.Annotations = keys.Put(other.Annotations, "svckit/source", "v1;tenant=red;source=a/b;target=shop/web")
		svc.Labels = mixIn(svc.Labels, other.Labels)
		svc.Annotations = mixIn(svc.Annotations, other.Annotations)
		both := slices.Concat(svc.OwnerReferences, other.OwnerReferences)
		svc.OwnerReferences = fixture.Pick(roll, svc.OwnerReferences, svc.OwnerReferences, other.OwnerReferences, both)

		if claim.IsIntact(svc) {
			intact++
			judgement, changed := claim.TheLongWay(svc)
			require.Equal(t, ownership.Judgement{Verdict: ownership.Ours}, judgement, "%v", svc)
			require.False(t, changed, "%v", svc)
		}
	}
	require.Greater(t, intact, 100)
}
