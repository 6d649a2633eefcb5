package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
)

// These are the steps that the comment on Claim.Release gives.
func TestHandingAServiceOver(t *testing.T) {
	orphan := editing("web", func(svc *corev1.Service) { svc.OwnerReferences = nil })
	release := editing("web", func(svc *corev1.Service) {
		*svc = *fixture.Must(ownership.NewClaim(fixture.Owner("main"), ownership.Policy{})).Release(svc)
	})
	unmark := editing("web", func(svc *corev1.Service) {
		delete(svc.Labels, "svckit/owner")
		delete(svc.Annotations, "svckit/claim")
	})
	successor := all(as("successor"), adopt)
	handOver := func(takeClaimOff event) []pass {
		return []pass{
			{desired: []string{"web" + ipA}, want: []planned{{plan.Create, "web"}}},
			{first: orphan, opts: successor, desired: []string{"web"}, want: []planned{{plan.Conflict, "web"}}},
			{
				first:      takeClaimOff,
				opts:       successor,
				desired:    []string{"web"},
				want:       []planned{{plan.Update, "web"}},
				stored:     []string{"web" + ipA},
				references: []string{"successor"},
			},
		}
	}
	tell(t, []story{
		{name: "a successor adopts an orphan that was released", passes: handOver(release)},
		{name: "a successor adopts an orphan whose marker was removed by hand", passes: handOver(unmark)},
	})
}
