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

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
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
	return func(svc *corev1.Service) { *svc = *fixture.Must(withClaim(claim, svc)) }
}

func with(fields string) edit { return func(svc *corev1.Service) { *svc = *fixture.Web(fields) } }

func restored(svc *corev1.Service) { svc.OwnerReferences = nil }
func copied(svc *corev1.Service)   { svc.Name = "copy" }
func newUID(o *ownership.Owner)    { o.UID = "second-life" }
func noUID(o *ownership.Owner)     { o.UID = "" }
func remote(o *ownership.Owner)    { o.Cluster = "hub" }

func moved(svc *corev1.Service) { svc.Namespace = "copy" }

func label(key, value string) edit { return func(svc *corev1.Service) { svc.Labels[key] = value } }

// collectedB removes the reference of the sharer b, as the garbage collector does once it is gone.
func collectedB(svc *corev1.Service) {
	isB := func(ref metav1.OwnerReference) bool { return ref.Name == "b" }
	svc.OwnerReferences = slices.DeleteFunc(svc.OwnerReferences, isB)
}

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

func TestNewClaimRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		owner  ownership.Owner
		policy Policy
		want   []string
	}{
		"an owner with only a name": {
			owner:  ownership.Owner{Name: "a"},
			policy: Policy{},
			want:   []string{"Owner.GVK"},
		},
		"an owner with only a UID": {
			owner:  ownership.Owner{UID: "a"},
			policy: Policy{},
			want:   []string{"Owner.Name", "Owner.GVK"},
		},
		"sharing without an owner": {
			owner:  ownership.Owner{},
			policy: Policy{Reference: ownership.Shared},
			want:   []string{"Owner"},
		},
		"labels that match anything": {
			owner:  ownership.Owner{},
			policy: Policy{Marker: ownership.Labels(nil)},
			want:   []string{"Policy.Marker"},
		},
		"a label value that is too long": {
			owner:  ownership.Owner{},
			policy: Policy{Marker: ownership.Labels(map[string]string{"a": fixture.LongName(64)})},
			want:   []string{"Policy.Marker"},
		},
		"a label of svckit's": {
			owner:  ownership.Owner{},
			policy: Policy{Marker: ownership.Labels(map[string]string{"svckit/owner": "a"})},
			want:   []string{"Policy.Marker[svckit/owner]"},
		},
		"unknown constants": {
			owner:  fixture.Owner("a"),
			policy: Policy{Reference: "x", Takeover: "x"},
			want:   []string{"Policy.Reference", "Policy.Takeover"},
		},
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
			if c.want == "" {
				assert.Error(t, err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, owner.GVK.String())
		})
	}
}

func TestOwnersOf(t *testing.T) {
	shared := Policy{Reference: ownership.Shared}
	for name, c := range map[string]struct {
		live []edit
		want []string
	}{
		"marker and reference are one owner": {
			live: []edit{by(claimOf("main", Policy{}))},
			want: []string{"shop/main"},
		},
		"a reference alone": {
			live: []edit{with(fixture.ControlledBy("main"))},
			want: []string{"shop/main"},
		},
		"another namespace": {
			live: []edit{by(claimOf("edge/main", Policy{}))},
			want: []string{"edge/main"},
		},
		"cluster scope": {
			live: []edit{by(claimOf("/main", Policy{}))},
			want: []string{"/main"},
		},
		"every sharer": {
			live: []edit{by(claimOf("a", shared)), by(claimOf("edge/a", shared, newUID))},
			want: []string{"shop/a", "edge/a"},
		},
		"not another kind": {
			live: []edit{with("ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p}]")},
		},
		"not a copied marker": {
			live: []edit{by(claimOf("edge/main", Policy{})), copied},
		},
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
					stamped, stampErr := withClaim(claim, svc)
					out = append(out, judgement, judgeErr, stamped, stampErr, claim.Release(svc))
				}
				return append(
					out,
					ownership.OwnersOf(svc, fixture.Owner("").GVK.GroupKind()),
					ownership.ForKind(svc, fixture.Owner("").GVK),
				)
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
		owner.Name = "x" + name
		owner.Cluster = cluster
		claim := fixture.Must(
			ownership.NewClaim(owner, Policy{Reference: ownership.NoReference, Marker: ownership.InSet(set)}),
		)
		svc := build(by(claim))
		owner.GVK.Version = ""
		require.Equal(t, []ownership.Owner{owner}, ownership.OwnersOf(svc, owner.GVK.GroupKind()))
		require.Equal(t, ownership.Ours, fixture.Must(claim.Judge(svc)).Verdict)
		require.Equal(t, []string{"svckit/claim"}, slices.Collect(maps.Keys(svc.Annotations)))
	})
}

// withClaim returns a stamped copy of svc.
func withClaim(claim ownership.Claim, svc *corev1.Service) (*corev1.Service, error) {
	svc = svc.DeepCopy()
	_, err := claim.StampInto(svc)
	return svc, err
}

// sharersKey returns the key under which a sharer keeps something.
func sharersKey(sharer ownership.Claim, base string) string {
	selector, _ := sharer.Selector()
	_, id, _ := strings.Cut(selector.String(), "=")
	return base + "." + id
}
