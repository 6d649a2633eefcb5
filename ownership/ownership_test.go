package ownership_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
)

type (
	Policy = ownership.Policy
	edit   = func(*corev1.Service)
)

func claimOf(owner string, policy Policy, edits ...func(*ownership.Owner)) ownership.Claim {
	o := fixture.Owner(owner)
	for _, edit := range edits {
		edit(&o)
	}
	return fixture.Must(ownership.NewClaim(o, policy))
}

func by(claim ownership.Claim) edit {
	return func(svc *corev1.Service) { *svc = *fixture.Must(claim.Stamp(svc)) }
}

func with(fields string) edit { return func(svc *corev1.Service) { *svc = *fixture.Web(fields) } }

func restored(svc *corev1.Service) { svc.OwnerReferences = nil }
func copied(svc *corev1.Service)   { svc.Name = "copy" }
func newUID(o *ownership.Owner)    { o.UID = "second-life" }
func noUID(o *ownership.Owner)     { o.UID = "" }
func remote(o *ownership.Owner)    { o.Cluster = "hub" }

func markerText(text string) edit {
	return func(svc *corev1.Service) { svc.Annotations["svckit/claim"] = text }
}

func build(edits ...edit) *corev1.Service {
	svc := fixture.Web("")
	for _, edit := range edits {
		edit(svc)
	}
	return svc
}

func TestJudge(t *testing.T) {
	var (
		main, other      = claimOf("main", Policy{}), claimOf("other", Policy{})
		nobody           = ownership.Claim{}
		byReference      = claimOf("main", Policy{Marker: ownership.NoMarker()})
		byLabels         = fixture.Must(ownership.NewClaim(ownership.Owner{}, Policy{Marker: ownership.Labels(map[string]string{"gateway": "a", "by": "us"})}))
		sharerA, sharerB = claimOf("a", Policy{Reference: ownership.Shared}), claimOf("b", Policy{Reference: ownership.Shared})
		plainReference   = with("ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p}]")
	)
	for _, c := range []struct {
		name   string
		claim  ownership.Claim
		live   []edit
		want   ownership.Verdict
		holder string
	}{
		{"our own stamp", main, []edit{by(main)}, ownership.Ours, ""},
		{"another's stamp", main, []edit{by(other)}, ownership.Foreign, "Shop.example.com other"},
		{"another's marker alone", main, []edit{by(other), restored}, ownership.Foreign, "Shop.example.com shop/other"},
		{"another's plain reference", main, []edit{plainReference}, ownership.Foreign, "Pod p"},
		{"another's plain reference beside our claim", main, []edit{plainReference, by(main)}, ownership.Ours, ""},
		{"another controller beside our marker", main, []edit{with(fixture.ControlledBy("other")), by(claimOf("main", Policy{Reference: ownership.NoReference}))}, ownership.Foreign, "Shop.example.com other"},
		{"another of our sets", main, []edit{by(claimOf("main", Policy{Marker: ownership.InSet("pods")}))}, ownership.Foreign, `set "pods" of Shop.example.com shop/main`},
		{"our name in another cluster", main, []edit{by(claimOf("main", Policy{}, remote))}, ownership.Foreign, "Shop.example.com shop/main in cluster hub"},
		{"our name in another namespace", claimOf("edge/main", Policy{}, newUID), []edit{with(fixture.ControlledBy("main"))}, ownership.Foreign, "Shop.example.com main"},
		{"a marker of a newer release", main, []edit{by(main), markerText("v2;anything")}, ownership.Foreign, "an owner that uses a newer release of svckit"},
		{"the owner was recreated", claimOf("main", Policy{}, newUID), []edit{by(main)}, ownership.Reclaimable, ""},
		{"a backup was restored", main, []edit{by(main), restored}, ownership.Reclaimable, ""},
		{"an earlier release left only a reference", main, []edit{with(fixture.ControlledBy("main"))}, ownership.Reclaimable, ""},
		{"an unreadable marker beside our reference", main, []edit{by(main), markerText("junk")}, ownership.Reclaimable, ""},
		{"an unreadable marker alone", main, []edit{by(main), markerText("junk"), restored}, ownership.Unclaimed, ""},
		{"an owner without a UID cannot prove a stored claim", claimOf("main", Policy{}, noUID), []edit{by(main)}, ownership.Reclaimable, ""},
		{"an owner without a UID knows its own stamp", claimOf("main", Policy{}, noUID), []edit{by(claimOf("main", Policy{}, noUID))}, ownership.Ours, ""},
		{"hand-made", main, nil, ownership.Unclaimed, ""},
		{"a hand-made copy of ours", main, []edit{by(main), copied}, ownership.Unclaimed, ""},
		{"a reference is all that a claim without marker needs", byReference, []edit{with(fixture.ControlledBy("main"))}, ownership.Ours, ""},
		{"a reference is known by its UID", byReference, []edit{with("ownerReferences: [{apiVersion: old/v1, kind: shop, name: main, uid: main-uid, controller: true}]")}, ownership.Ours, ""},
		{"all our labels", byLabels, []edit{with("labels: {gateway: a, by: us, more: x}")}, ownership.Ours, ""},
		{"some of our labels", byLabels, []edit{with("labels: {by: us}")}, ownership.Unclaimed, ""},
		{"our label with another value", byLabels, []edit{with("labels: {gateway: b, by: us}")}, ownership.Foreign, "the owner labelled gateway=b"},
		{"no claim takes a bare Service by name", nobody, nil, ownership.Ours, ""},
		{"no claim yields to any reference", nobody, []edit{plainReference}, ownership.Foreign, "Pod p"},
		{"no claim yields to a marker", nobody, []edit{by(main), restored}, ownership.Foreign, "Shop.example.com shop/main"},
		{"a sharer may join another", sharerA, []edit{by(sharerB)}, ownership.Joinable, "Shop.example.com b"},
		{"a sharer among others", sharerA, []edit{by(sharerB), by(sharerA)}, ownership.Ours, "Shop.example.com b"},
		{"a sharer whose fellow was collected", sharerA, []edit{by(sharerA), by(sharerB), func(svc *corev1.Service) { svc.OwnerReferences = svc.OwnerReferences[:1] }}, ownership.Ours, ""},
		{"a sharer in another cluster has no reference and still counts", sharerA, []edit{by(sharerA), by(claimOf("b", Policy{Reference: ownership.Shared}, remote))}, ownership.Ours, "Shop.example.com shop/b in cluster hub"},
		{"a sharer cannot join one that has left", sharerA, []edit{by(sharerB), restored}, ownership.Unclaimed, ""},
		{"a sharer cannot join a stranger's plain reference", sharerA, []edit{plainReference}, ownership.Foreign, "Pod p"},
		{"a sharer's reference would have the Service collected under one that has none", sharerA, []edit{by(claimOf("edge/b", Policy{Reference: ownership.Shared}))}, ownership.Foreign, "Shop.example.com edge/b"},
		{"a sharer without a reference cannot join one that has", claimOf("edge/a", Policy{Reference: ownership.Shared}), []edit{by(sharerB)}, ownership.Foreign, "Shop.example.com b"},
		{"a translated copy is its source's", nobody, []edit{with("annotations: {svckit/source: 'v1;tenant=a;source=b/c;target=shop/web'}")}, ownership.Foreign, "the source of which it is a translated copy"},
		{"a sharer cannot join a controller", sharerA, []edit{by(main)}, ownership.Foreign, "Shop.example.com main"},
		{"a sharer cannot take a shared Service for itself", claimOf("a", Policy{}), []edit{by(sharerA), by(sharerB)}, ownership.Foreign, "Shop.example.com b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := build(c.live...)
			judgement, err := c.claim.Judge(live)
			assert.Equal(t, ownership.Judgement{Verdict: c.want, Holder: c.holder, Shared: c.holder != "" && c.want != ownership.Foreign}, judgement)
			if c.want == ownership.Foreign || c.want == ownership.Unclaimed {
				assert.ErrorAs(t, err, new(*ownership.ConflictError))
				assert.ErrorContains(t, err, c.holder)
				assert.Equal(t, live, c.claim.Release(live), "what is not ours is not released")
				return
			}
			require.NoError(t, err)
			stamped := fixture.Must(c.claim.Stamp(live))
			assert.Equal(t, stamped, fixture.Must(c.claim.Stamp(stamped)), "stamping is idempotent")
			assert.Empty(t, servicegen.Validate(stamped, servicegen.ValidateOptions{}))
		})
	}
}

func TestTakeover(t *testing.T) {
	main := claimOf("main", Policy{})
	lives := []*corev1.Service{build(by(main), restored), build(), build(by(claimOf("other", Policy{})))}
	for takeover, want := range map[ownership.Takeover][]bool{
		ownership.NoTakeover: {false, false, false},
		ownership.Reclaim:    {true, false, false},
		ownership.Adopt:      {true, true, false},
	} {
		var allowed []bool
		for _, live := range lives {
			_, err := claimOf("main", Policy{Takeover: takeover}).Judge(live)
			allowed = append(allowed, err == nil)
		}
		assert.Equal(t, want, allowed, "%q: reclaimable, unclaimed, foreign", takeover)
	}
}

func TestStampWritesOnlyReferencesThatTheCollectorFollows(t *testing.T) {
	const reference = "{apiVersion: example.com/v1, kind: Shop, name: main, uid: main-uid"
	for _, c := range []struct {
		name, live string
		claim      ownership.Claim
		want       string
	}{
		{"a controller blocks deletion", "", claimOf("main", Policy{}), reference + ", controller: true, blockOwnerDeletion: true}"},
		{"a cluster-scoped owner", "", claimOf("/main", Policy{}), reference + ", controller: true, blockOwnerDeletion: true}"},
		{"a sharer", "", claimOf("main", Policy{Reference: ownership.Shared}), reference + "}"},
		{"none by choice", "", claimOf("main", Policy{Reference: ownership.NoReference}), ""},
		{"none across namespaces", "", claimOf("edge/main", Policy{}), ""},
		{"none across clusters", "", claimOf("main", Policy{}, remote), ""},
		{"none without a UID", "", claimOf("main", Policy{}, noUID), ""},
		{"one across namespaces is removed", fixture.ControlledBy("main"), claimOf("edge/main", Policy{}), ""},
		{"a stale one is replaced", "ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: main, uid: old}]", claimOf("main", Policy{Reference: ownership.Shared}), reference + "}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			stamped := fixture.Must(c.claim.Stamp(fixture.Web(c.live)))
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
	_, err := claimOf("edge/main", Policy{Marker: ownership.NoMarker()}).Stamp(fixture.Web(""))
	assert.Equal(t, []string{"metadata.ownerReferences"}, fixture.InvalidPaths(err))
}

func TestSharersLeaveNothingBehind(t *testing.T) {
	a, b := claimOf("a", Policy{Reference: ownership.Shared}), claimOf("b", Policy{Reference: ownership.Shared})
	both := build(by(a), by(b), func(svc *corev1.Service) { svc.Annotations[b.Key("example.com/note")] = "x" })
	assert.Equal(t, build(by(a)), b.Release(both), "after a release")
	both.OwnerReferences = both.OwnerReferences[:1]
	assert.Equal(t, build(by(a)), fixture.Must(a.Stamp(both)), "after the collector removed the reference")
}

func TestNewClaimRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		owner  ownership.Owner
		policy Policy
		want   []string
	}{
		"an owner with only a name":      {ownership.Owner{Name: "a"}, Policy{}, []string{"Owner.GVK"}},
		"an owner with only a UID":       {ownership.Owner{UID: "a"}, Policy{}, []string{"Owner.Name", "Owner.GVK"}},
		"sharing without an owner":       {ownership.Owner{}, Policy{Reference: ownership.Shared}, []string{"Owner"}},
		"labels that match anything":     {ownership.Owner{}, Policy{Marker: ownership.Labels(nil)}, []string{"Policy.Marker"}},
		"a label value that is too long": {ownership.Owner{}, Policy{Marker: ownership.Labels(map[string]string{"a": fixture.LongName(64)})}, []string{"Policy.Marker"}},
		"a label of svckit's":            {ownership.Owner{}, Policy{Marker: ownership.Labels(map[string]string{"svckit/owner": "a"})}, []string{"Policy.Marker[svckit/owner]"}},
		"unknown constants":              {fixture.Owner("a"), Policy{Reference: "x", Takeover: "x"}, []string{"Policy.Reference", "Policy.Takeover"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ownership.NewClaim(c.owner, c.policy)
			assert.Equal(t, c.want, fixture.InvalidPaths(err))
		})
	}
}

func TestFor(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "a"}
	for name, c := range map[string]struct {
		obj  metav1.Object
		want string
	}{
		"a core kind":              {&corev1.Pod{ObjectMeta: meta}, "/v1, Kind=Pod"},
		"an apps kind":             {&appsv1.Deployment{ObjectMeta: meta}, "apps/v1, Kind=Deployment"},
		"a kind with a long group": {&rbacv1.Role{ObjectMeta: meta}, "rbac.authorization.k8s.io/v1, Kind=Role"},
		"a kind from TypeMeta":     {&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "x.io/v2", Kind: "X"}}, "x.io/v2, Kind=X"},
		"no kind":                  {&metav1.PartialObjectMetadata{}, ""},
		"nil":                      {nil, ""},
		"a nil pointer":            {(*corev1.Pod)(nil), ""},
	} {
		t.Run(name, func(t *testing.T) {
			owner, err := ownership.For(c.obj)
			if assert.Equal(t, c.want == "", err != nil) && err == nil {
				assert.Equal(t, c.want, owner.GVK.String())
			}
		})
	}
}

func TestOwnersOf(t *testing.T) {
	shared := Policy{Reference: ownership.Shared}
	for name, c := range map[string]struct {
		live []edit
		want []string
	}{
		"marker and reference are one owner": {[]edit{by(claimOf("main", Policy{}))}, []string{"shop/main"}},
		"a reference alone":                  {[]edit{with(fixture.ControlledBy("main"))}, []string{"shop/main"}},
		"another namespace":                  {[]edit{by(claimOf("edge/main", Policy{}))}, []string{"edge/main"}},
		"cluster scope":                      {[]edit{by(claimOf("/main", Policy{}))}, []string{"/main"}},
		"every sharer":                       {[]edit{by(claimOf("a", shared)), by(claimOf("edge/a", shared, newUID))}, []string{"shop/a", "edge/a"}},
		"not another kind":                   {[]edit{with("ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p}]")}, nil},
		"not a copied marker":                {[]edit{by(claimOf("edge/main", Policy{})), copied}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, owner := range ownership.OwnersOf(build(c.live...), fixture.Owner("").GVK.GroupKind()) {
				got = append(got, owner.Namespace+"/"+owner.Name)
			}
			assert.ElementsMatch(t, c.want, got)
		})
	}
}

func TestPure(t *testing.T) {
	shared := Policy{Reference: ownership.Shared}
	for name, input := range map[string]func() *corev1.Service{
		"nil":     func() *corev1.Service { return nil },
		"foreign": func() *corev1.Service { return build(by(claimOf("other", Policy{}))) },
		"shared": func() *corev1.Service {
			return build(by(claimOf("a", shared)), by(claimOf("b", shared)), by(claimOf("c", shared)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, fixture.Impurity(input, func(svc *corev1.Service) []any {
				var out []any
				for _, claim := range []ownership.Claim{{}, claimOf("a", shared)} {
					judgement, judgeErr := claim.Judge(svc)
					stamped, stampErr := claim.Stamp(svc)
					out = append(out, judgement, judgeErr, stamped, stampErr, claim.Release(svc))
				}
				return append(out, ownership.OwnersOf(svc, fixture.Owner("").GVK.GroupKind()), ownership.ForKind(svc, fixture.Owner("").GVK))
			}))
		})
	}
}

// Only the very text that Stamp writes may permit a delete.
func FuzzMarker(f *testing.F) {
	claim := claimOf("main", Policy{})
	genuine := build(by(claim)).Annotations["svckit/claim"]
	for _, seed := range []string{genuine, genuine + ";", "", "v1", "v2", "v01", "v1;name=%zz", strings.ReplaceAll(genuine, "main", "m%61in")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		judgement, _ := claim.Judge(build(by(claim), markerText(text)))
		require.Equal(t, text == genuine, judgement.Verdict == ownership.Ours)
	})
}

// An owner's text stays text, whatever delimiters it has.
func FuzzOwnerSurvivesTheMarker(f *testing.F) {
	f.Add("main", "", "")
	f.Add("a;uid=b", "hub;kind=X", "%\n=é\xff")
	f.Fuzz(func(t *testing.T, name, cluster, set string) {
		owner := fixture.Owner("main")
		owner.Name, owner.Cluster = "x"+name, cluster
		claim := fixture.Must(ownership.NewClaim(owner, Policy{Reference: ownership.NoReference, Marker: ownership.InSet(set)}))
		svc := build(by(claim))
		owner.GVK.Version = ""
		require.Equal(t, []ownership.Owner{owner}, ownership.OwnersOf(svc, owner.GVK.GroupKind()))
		require.Equal(t, ownership.Ours, fixture.Must(claim.Judge(svc)).Verdict)
		require.Equal(t, []string{"svckit/claim"}, slices.Collect(maps.Keys(svc.Annotations)))
	})
}
