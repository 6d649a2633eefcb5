package ownership_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
)

func TestJudge(t *testing.T) {
	var (
		main           = claimOf("main", Policy{})
		other          = claimOf("other", Policy{})
		nobody         = ownership.Claim{}
		byReference    = claimOf("main", Policy{Marker: ownership.NoMarker()})
		gatewayA       = ownership.Labels(map[string]string{"gateway": "a", "by": "us"})
		byLabels       = fixture.Must(ownership.NewClaim(ownership.Owner{}, Policy{Marker: gatewayA}))
		mainByLabels   = claimOf("main", Policy{Marker: gatewayA})
		sharerA        = claimOf("a", Policy{Reference: ownership.Shared})
		sharerB        = claimOf("b", Policy{Reference: ownership.Shared})
		plainReference = with("ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p}]")
	)
	for _, c := range []struct {
		name   string
		claim  ownership.Claim
		live   []edit
		want   ownership.Verdict
		holder string
	}{
		{
			name:  "our own stamp",
			claim: main,
			live:  []edit{by(main)},
			want:  ownership.Ours,
		},
		{
			name:   "another's stamp",
			claim:  main,
			live:   []edit{by(other)},
			want:   ownership.Foreign,
			holder: "Shop.example.com other",
		},
		{
			name:   "another's marker alone",
			claim:  main,
			live:   []edit{by(other), restored},
			want:   ownership.Foreign,
			holder: "Shop.example.com shop/other",
		},
		{
			name:   "another's plain reference",
			claim:  main,
			live:   []edit{plainReference},
			want:   ownership.Foreign,
			holder: "Pod p",
		},
		{
			name:  "another's plain reference beside our claim",
			claim: main,
			live:  []edit{plainReference, by(main)},
			want:  ownership.Ours,
		},
		{
			name:   "another controller beside our marker",
			claim:  main,
			live:   []edit{with(fixture.ControlledBy("other")), by(claimOf("main", Policy{Reference: ownership.NoReference}))},
			want:   ownership.Foreign,
			holder: "Shop.example.com other",
		},
		{
			name:   "another of our sets",
			claim:  main,
			live:   []edit{by(claimOf("main", Policy{Marker: ownership.InSet("pods")}))},
			want:   ownership.Foreign,
			holder: `set "pods" of Shop.example.com shop/main`,
		},
		{
			name:   "our name in another cluster",
			claim:  main,
			live:   []edit{by(claimOf("main", Policy{}, remote))},
			want:   ownership.Foreign,
			holder: "Shop.example.com shop/main in cluster hub",
		},
		{
			name:   "our name in another namespace",
			claim:  claimOf("edge/main", Policy{}, newUID),
			live:   []edit{with(fixture.ControlledBy("main"))},
			want:   ownership.Foreign,
			holder: "Shop.example.com main",
		},
		{
			name:   "a marker of a newer release",
			claim:  main,
			live:   []edit{by(main), markerText("v2;anything")},
			want:   ownership.Foreign,
			holder: "an owner that uses a newer release of svckit",
		},
		{
			name:  "the owner was recreated",
			claim: claimOf("main", Policy{}, newUID),
			live:  []edit{by(main)},
			want:  ownership.Reclaimable,
		},
		{
			name:  "a backup was restored",
			claim: main,
			live:  []edit{by(main), restored},
			want:  ownership.Reclaimable,
		},
		{
			name:  "an earlier release left only a reference",
			claim: main,
			live:  []edit{with(fixture.ControlledBy("main"))},
			want:  ownership.Reclaimable,
		},
		{
			name:  "an unreadable marker beside our reference",
			claim: main,
			live:  []edit{by(main), markerText("junk")},
			want:  ownership.Reclaimable,
		},
		{
			name:  "an unreadable marker alone",
			claim: main,
			live:  []edit{by(main), markerText("junk"), restored},
			want:  ownership.Unclaimed,
		},
		{
			name:   "an owner without a UID has no claim to what its stored namesake has",
			claim:  claimOf("main", Policy{Takeover: ownership.Adopt}, noUID),
			live:   []edit{by(main)},
			want:   ownership.Foreign,
			holder: "the stored Shop.example.com shop/main, and the owner that was given has no UID",
		},
		{
			name:   "nor to what has only that one's marker",
			claim:  claimOf("main", Policy{Reference: ownership.NoReference}, noUID),
			live:   []edit{by(main), restored},
			want:   ownership.Foreign,
			holder: "the stored Shop.example.com shop/main, and the owner that was given has no UID",
		},
		{
			name:   "nor to what has only that one's reference",
			claim:  claimOf("main", Policy{Marker: ownership.NoMarker()}, noUID),
			live:   []edit{by(claimOf("main", Policy{Marker: ownership.NoMarker()}))},
			want:   ownership.Foreign,
			holder: "the stored Shop.example.com shop/main, and the owner that was given has no UID",
		},
		{
			name:  "an owner without a UID knows its own stamp",
			claim: claimOf("main", Policy{}, noUID),
			live:  []edit{by(claimOf("main", Policy{}, noUID))},
			want:  ownership.Ours,
		},
		{
			name:  "hand-made",
			claim: main,
			want:  ownership.Unclaimed,
		},
		{
			name:  "a hand-made copy of ours",
			claim: main,
			live:  []edit{by(main), copied},
			want:  ownership.Unclaimed,
		},
		{
			name:  "a reference is all that a claim without marker needs",
			claim: byReference,
			live:  []edit{with(fixture.ControlledBy("main"))},
			want:  ownership.Ours,
		},
		{
			name:  "a reference is known by its UID",
			claim: byReference,
			live:  []edit{with("ownerReferences: [{apiVersion: old/v1, kind: shop, name: main, uid: main-uid, controller: true}]")},
			want:  ownership.Ours,
		},
		{
			name:  "all our labels",
			claim: byLabels,
			live:  []edit{with("labels: {gateway: a, by: us, more: x}")},
			want:  ownership.Ours,
		},
		{
			name:  "some of our labels",
			claim: byLabels,
			live:  []edit{with("labels: {by: us}")},
			want:  ownership.Unclaimed,
		},
		{
			name:   "our label with another value",
			claim:  byLabels,
			live:   []edit{with("labels: {gateway: b, by: us}")},
			want:   ownership.Foreign,
			holder: "the owner labelled gateway=b",
		},
		{
			name:  "no claim takes a bare Service by name",
			claim: nobody,
			want:  ownership.Ours,
		},
		{
			name:   "no claim yields to any reference",
			claim:  nobody,
			live:   []edit{plainReference},
			want:   ownership.Foreign,
			holder: "Pod p",
		},
		{
			name:   "no claim yields to a marker",
			claim:  nobody,
			live:   []edit{by(main), restored},
			want:   ownership.Foreign,
			holder: "Shop.example.com shop/main",
		},
		{
			name:   "a sharer may join another",
			claim:  sharerA,
			live:   []edit{by(sharerB)},
			want:   ownership.Joinable,
			holder: "Shop.example.com b",
		},
		{
			name:   "a sharer among others",
			claim:  sharerA,
			live:   []edit{by(sharerB), by(sharerA)},
			want:   ownership.Ours,
			holder: "Shop.example.com b",
		},
		{
			name:  "a sharer whose fellow was collected",
			claim: sharerA,
			live:  []edit{by(sharerA), by(sharerB), collectedB},
			want:  ownership.Ours,
		},
		{
			name:   "a sharer in another cluster has no reference and still counts",
			claim:  sharerA,
			live:   []edit{by(sharerA), by(claimOf("b", Policy{Reference: ownership.Shared}, remote))},
			want:   ownership.Ours,
			holder: "Shop.example.com shop/b in cluster hub",
		},
		{
			name:  "a sharer cannot join one that has left",
			claim: sharerA,
			live:  []edit{by(sharerB), restored},
			want:  ownership.Unclaimed,
		},
		{
			name:   "a sharer cannot join a stranger's plain reference",
			claim:  sharerA,
			live:   []edit{plainReference},
			want:   ownership.Foreign,
			holder: "Pod p",
		},
		{
			name:   "a sharer's reference would have the Service collected under one that has none",
			claim:  sharerA,
			live:   []edit{by(claimOf("edge/b", Policy{Reference: ownership.Shared}))},
			want:   ownership.Foreign,
			holder: "Shop.example.com edge/b",
		},
		{
			name:   "a sharer without a reference cannot join one that has",
			claim:  claimOf("edge/a", Policy{Reference: ownership.Shared}),
			live:   []edit{by(sharerB)},
			want:   ownership.Foreign,
			holder: "Shop.example.com b",
		},
		{
			name:   "a translated copy is its source's",
			claim:  nobody,
			live:   []edit{with("annotations: {svckit/source: 'v1;tenant=a;source=b/c;target=shop/web'}")},
			want:   ownership.Foreign,
			holder: "the source of which it is a translated copy",
		},
		{
			name:  "a sharer that has gone does not keep us from turning controller",
			claim: claimOf("a", Policy{}),
			live:  []edit{by(sharerA), by(sharerB), collectedB},
			want:  ownership.Reclaimable,
		},
		{
			name:  "a sharer that has gone does not count for one that stops sharing beside a plain reference",
			claim: claimOf("a", Policy{}),
			live:  []edit{plainReference, by(sharerA), by(sharerB), collectedB},
			want:  ownership.Reclaimable,
		},
		{
			name:   "a restored sharer's marker keeps out an owner that never shared",
			claim:  main,
			live:   []edit{by(sharerB), restored},
			want:   ownership.Foreign,
			holder: "Shop.example.com shop/b",
		},
		{
			name:  "an edited label under our controller reference is ours to repair",
			claim: mainByLabels,
			live:  []edit{by(mainByLabels), label("gateway", "b")},
			want:  ownership.Reclaimable,
		},
		{
			name:   "an edited label under a controller with our name and another UID is another owner's",
			claim:  claimOf("main", Policy{Marker: gatewayA}, newUID),
			live:   []edit{by(mainByLabels), label("gateway", "b")},
			want:   ownership.Foreign,
			holder: "the owner labelled gateway=b",
		},
		{
			name:  "restored under another namespace with its owner",
			claim: claimOf("copy/main", Policy{}, newUID),
			live:  []edit{by(main), restored, moved},
			want:  ownership.Reclaimable,
		},
		{
			name:  "restored under another namespace with an owner that has no UID",
			claim: claimOf("copy/main", Policy{}, noUID),
			live:  []edit{by(claimOf("main", Policy{}, noUID)), moved},
			want:  ownership.Reclaimable,
		},
		{
			name:  "restored under another namespace with both its sharers",
			claim: claimOf("copy/a", Policy{Reference: ownership.Shared}, newUID),
			live:  []edit{by(sharerA), by(sharerB), restored, moved},
			want:  ownership.Reclaimable,
		},
		{
			name:   "restored under another namespace for another of our sets",
			claim:  claimOf("copy/main", Policy{Marker: ownership.InSet("pods")}),
			live:   []edit{by(main), restored, moved},
			want:   ownership.Foreign,
			holder: `set "" of Shop.example.com copy/main`,
		},
		{
			name:  "copied to a namespace without its owner",
			claim: main,
			live:  []edit{by(main), restored, moved},
			want:  ownership.Unclaimed,
		},
		{
			name:  "copied to another namespace and name",
			claim: claimOf("copy/main", Policy{}),
			live:  []edit{by(main), restored, moved, copied},
			want:  ownership.Unclaimed,
		},
		{
			name:  "copied to a namespace where the owner has another name",
			claim: claimOf("copy/other", Policy{}),
			live:  []edit{by(main), restored, moved},
			want:  ownership.Unclaimed,
		},
		{
			name:  "a reference that blocks deletion is exact for one that would not",
			claim: claimOf("main", Policy{Reference: ownership.NonBlocking}),
			live:  []edit{by(main)},
			want:  ownership.Ours,
		},
		{
			name:   "a sharer cannot join a controller",
			claim:  sharerA,
			live:   []edit{by(main)},
			want:   ownership.Foreign,
			holder: "Shop.example.com main",
		},
		{
			name:   "a sharer cannot take a shared Service for itself",
			claim:  claimOf("a", Policy{}),
			live:   []edit{by(sharerA), by(sharerB)},
			want:   ownership.Foreign,
			holder: "Shop.example.com b",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := build(c.live...)
			judgement, err := c.claim.Judge(live)
			isShared := c.holder != "" && c.want != ownership.Foreign
			assert.Equal(t, c.want, judgement.Verdict)
			assert.Equal(t, c.holder, judgement.Holder)
			assert.Equal(t, isShared, judgement.Shared)
			if c.want == ownership.Foreign || c.want == ownership.Unclaimed {
				assert.ErrorAs(t, err, new(*ownership.ConflictError))
				assert.ErrorContains(t, err, c.holder)
				assert.Equal(t, live, c.claim.Release(live), "what is not ours is not released")
				return
			}
			require.NoError(t, err)
			stamped := fixture.Must(withClaim(c.claim, live))
			assert.Equal(t, stamped, fixture.Must(withClaim(c.claim, stamped)), "stamping is idempotent")
			changed := fixture.Must(c.claim.StampInto(live.DeepCopy()))
			assert.Equal(t, !reflect.DeepEqual(live, stamped), changed, "StampInto says whether it changed anything")
			assert.Empty(t, servicegen.Validate(stamped, servicegen.ValidateOptions{}))
		})
	}
}

func TestTakeover(t *testing.T) {
	lives := map[ownership.Verdict]*corev1.Service{
		ownership.Reclaimable: build(by(claimOf("main", Policy{})), restored),
		ownership.Unclaimed:   build(),
		ownership.Foreign:     build(by(claimOf("other", Policy{}))),
	}
	for takeover, want := range map[ownership.Takeover][]ownership.Verdict{
		ownership.NoTakeover: nil,
		ownership.Reclaim:    {ownership.Reclaimable},
		"Reclaim":            {ownership.Reclaimable},
		ownership.Adopt:      {ownership.Reclaimable, ownership.Unclaimed},
	} {
		var writable []ownership.Verdict
		for verdict, live := range lives {
			if _, err := claimOf("main", Policy{Takeover: takeover}).Judge(live); err == nil {
				writable = append(writable, verdict)
			}
		}
		assert.ElementsMatch(t, want, writable, "takeover %q", takeover)
	}
}
