package ownership_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
)

func TestStampWritesOnlyReferencesThatTheCollectorFollows(t *testing.T) {
	const reference = "{apiVersion: example.com/v1, kind: Shop, name: main, uid: main-uid"
	for _, c := range []struct {
		name, live string
		claim      ownership.Claim
		want       string
	}{
		{
			name:  "a controller blocks deletion",
			claim: claimOf("main", Policy{}),
			want:  reference + ", controller: true, blockOwnerDeletion: true}",
		},
		{
			name:  "a cluster-scoped owner",
			claim: claimOf("/main", Policy{}),
			want:  reference + ", controller: true, blockOwnerDeletion: true}",
		},
		{
			name:  "a controller that does not block deletion",
			claim: claimOf("main", Policy{Reference: ownership.NonBlocking}),
			want:  reference + ", controller: true}",
		},
		{
			name:  "the defaults spelt out",
			claim: claimOf("main", Policy{Reference: "Controller", Takeover: "Reclaim"}),
			want:  reference + ", controller: true, blockOwnerDeletion: true}",
		},
		{
			name:  "a sharer",
			claim: claimOf("main", Policy{Reference: ownership.Shared}),
			want:  reference + "}",
		},
		{
			name:  "none by choice",
			claim: claimOf("main", Policy{Reference: ownership.NoReference}),
		},
		{
			name:  "none across namespaces",
			claim: claimOf("edge/main", Policy{}),
		},
		{
			name:  "none across clusters",
			claim: claimOf("main", Policy{}, remote),
		},
		{
			name:  "one without a UID, which only a fake stores",
			claim: claimOf("main", Policy{}, noUID),
			want:  "{apiVersion: example.com/v1, kind: Shop, name: main, controller: true, blockOwnerDeletion: true}",
		},
		{
			name:  "one across namespaces is removed",
			live:  fixture.ControlledBy("main"),
			claim: claimOf("edge/main", Policy{}),
		},
		{
			name:  "a stale one is replaced",
			live:  "ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: main, uid: old}]",
			claim: claimOf("main", Policy{Reference: ownership.Shared}),
			want:  reference + "}",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			stamped := fixture.Must(withClaim(c.claim, fixture.Web(c.live)))
			assert.ElementsMatch(t, fixture.YAML[[]metav1.OwnerReference]("["+c.want+"]"), stamped.OwnerReferences)
			assert.Equal(t, ownership.Ours, fixture.Must(c.claim.Judge(stamped)).Verdict)
			selector, _ := c.claim.Selector()
			assert.True(t, selector.Matches(labels.Set(stamped.Labels)))
			assert.False(t, selector.Matches(labels.Set(build(by(claimOf("other", Policy{}))).Labels)))
			assert.Equal(t, fixture.Web(""), c.claim.Release(stamped))
		})
	}
}

func TestStampFailsIfNothingWouldMarkTheService(t *testing.T) {
	_, err := withClaim(claimOf("edge/main", Policy{Marker: ownership.NoMarker()}), fixture.Web(""))
	assert.Equal(t, []string{"metadata.ownerReferences"}, fixture.InvalidPaths(err))
}

func TestSharersLeaveNothingBehind(t *testing.T) {
	a := claimOf("a", Policy{Reference: ownership.Shared})
	b := claimOf("b", Policy{Reference: ownership.Shared})
	both := build(by(a), by(b), func(svc *corev1.Service) { svc.Annotations[sharersKey(b, "example.com/note")] = "x" })
	assert.Equal(t, build(by(a)), b.Release(both), "after a release")
	collectedB(both)
	assert.Equal(t, build(by(a)), fixture.Must(withClaim(a, both)), "after the collector removed the reference")
}

func TestARestoredSharerKeepsItsKeysUnderAnotherNamespace(t *testing.T) {
	const note = "example.com/note"
	before := claimOf("a", Policy{Reference: ownership.Shared})
	after := claimOf("copy/a", Policy{Reference: ownership.Shared}, newUID)
	saved := build(by(before))
	saved.Annotations[sharersKey(before, note)] = "x"
	restored(saved)
	saved.Namespace = "copy"

	want := build(moved, by(after))
	want.Annotations[sharersKey(after, note)] = "x"
	assert.Equal(t, want, fixture.Must(withClaim(after, saved)))
}

// An unstructured object hands out copies of its maps and references.
func TestAnyObjectCanBeStampedAndJudged(t *testing.T) {
	claim := claimOf("main", Policy{})
	obj := &unstructured.Unstructured{}
	obj.SetNamespace(fixture.Namespace)
	obj.SetName("web")
	_, err := claim.Judge(obj)
	assert.EqualError(t, err, "the object exists without our claim, and Takeover is not Adopt")

	assert.True(t, fixture.Must(claim.StampInto(obj)))
	assert.False(t, fixture.Must(claim.StampInto(obj)))
	assert.Equal(t, ownership.Ours, fixture.Must(claim.Judge(obj)).Verdict)
	assert.Equal(t, build(by(claim)).Annotations, obj.GetAnnotations())

	_, err = claim.StampInto((*corev1.ConfigMap)(nil))
	assert.Equal(t, []string{"object"}, fixture.InvalidPaths(err))
}
