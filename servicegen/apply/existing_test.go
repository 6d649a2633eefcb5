package apply_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestCreateOnlyBesideAUsersService(t *testing.T) {
	selector := []plan.Field{plan.FieldSelector}
	withOwner := fixture.Web("selector: {app: next}")
	withOwner.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "main", UID: "u1"}}
	for _, c := range []struct {
		name         string
		member       apply.Member
		writes       []servicetest.Verb
		app, refusal string
	}{
		{name: "it is returned as it is", member: apply.Member{Service: fixture.Web("type: Typo"), CreateOnly: true}, app: "web"},
		{
			name:   "only its selector is steered",
			member: apply.Member{Service: fixture.Web("selector: {app: next}, labels: {a: b}"), CreateOnly: true, Steer: selector},
			writes: []servicetest.Verb{servicetest.Update}, app: "next",
		},
		{
			name:   "it gets none of desired's owner references",
			member: apply.Member{Service: withOwner, CreateOnly: true, Steer: selector},
			writes: []servicetest.Verb{servicetest.Update}, app: "next",
		},
		{name: "Steer alone", member: apply.Member{Service: fixture.Web(""), Steer: selector}, refusal: "needs CreateOnly"},
		{
			name: "it gets no backends",
			member: apply.Member{
				Service: fixture.Web("selector: null"), CreateOnly: true,
				Endpoints: endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress},
			},
			refusal: "with CreateOnly",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web("type: NodePort")))
			want := server.Service(fixture.Key("web"))

			result, err := apply.Reconcile(t.Context(), server, nil, options(), c.member)
			assert.Equal(t, c.writes, writeVerbs(server))
			if c.refusal != "" {
				assert.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			got := result.Service(fixture.Key("web"))
			require.NotNil(t, got)
			want.Spec.Selector["app"] = c.app
			want.ResourceVersion = got.ResourceVersion
			assert.Equal(t, want, got)

			server.Reset()
			fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), c.member))
			fixture.Must(apply.Reconcile(t.Context(), server, nil, options()))
			assert.Empty(t, server.Writes(), "it is settled, and is not pruned")
		})
	}
}

func TestCreateOnlyLeavesAnotherOwnersBackends(t *testing.T) {
	server, other := servicetest.NewServer(servicetest.Options{}), options()
	other.Owner = fixture.Owner("other")
	other.Ownership.Name = "other"
	fixture.Must(apply.Reconcile(t.Context(), server, nil, other, database("", "192.0.2.1")))
	server.Reset()

	member := apply.Member{Service: database("").Service, CreateOnly: true}
	fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member))
	assert.Empty(t, server.Writes())
	assert.Len(t, server.Slices(), 1)
}

// In each row a user has given web the node port that another member then pins.
func TestAUsersNodePortIsNotTakenForASibling(t *testing.T) {
	const pinned = "type: NodePort, ports: [{name: http, port: 80, nodePort: 30001}]"
	for _, c := range []struct {
		name   string
		holder apply.Member
	}{
		{"CreateOnly", apply.Member{Service: fixture.Web("type: NodePort"), CreateOnly: true}},
		{"OnlyChanges", apply.Member{Service: fixture.Web("type: NodePort"), Scope: plan.OnlyChanges()}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, opts := servicetest.NewServer(servicetest.Options{}), options()
			opts.Ownership.Takeover = ownership.Adopt
			require.NoError(t, server.Seed(fixture.Web(pinned)))
			fixture.Must(apply.Reconcile(t.Context(), server, nil, opts, c.holder))
			server.Reset()

			_, err := apply.Reconcile(t.Context(), server, fixture.Services("sibling: "+pinned), opts, c.holder)
			assert.ErrorContains(t, err, "30001")
			assert.Empty(t, server.Writes())
		})
	}
}

func TestCreateOnlyOwnsWhatItCreates(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(
		apply.Reconcile(t.Context(), server, nil, options(), apply.Member{Service: fixture.Web(""), CreateOnly: true}),
	)
	fixture.Must(apply.Reconcile(t.Context(), server, nil, options()))
	assert.Equal(t, []servicetest.Verb{servicetest.Create, servicetest.Delete}, writeVerbs(server))
}

func TestRecreateOnChange(t *testing.T) {
	for _, c := range []struct {
		name    string
		desired *corev1.Service
		writes  []servicetest.Verb
	}{
		{"no change", fixture.Web("annotations: {example.com/last-applied: x}"), nil},
		{"the operator's bookkeeping goes", fixture.Web(""), []servicetest.Verb{servicetest.Update}},
		{"the spec changes", fixture.Web("sessionAffinity: ClientIP"), []servicetest.Verb{servicetest.Delete, servicetest.Create}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "web: annotations: {example.com/last-applied: x}")
			server.Reset()
			for range 2 {
				fixture.Must(
					apply.Reconcile(t.Context(), server, nil, options(), apply.Member{Service: c.desired, RecreateOnChange: true}),
				)
			}
			assert.Equal(t, c.writes, writeVerbs(server))
		})
	}
}

// namespaceLister has the shape of client-go's.
type namespaceLister struct {
	cache     *servicetest.Server
	namespace string
}

func (l namespaceLister) Get(name string) (*corev1.Service, error) {
	return l.cache.Get(context.Background(), fixture.Key(l.namespace+"/"+name))
}

func (l namespaceLister) List(selector labels.Selector) ([]*corev1.Service, error) {
	return l.cache.List(context.Background(), l.namespace, selector)
}

func TestWithListerAsksNoServerOnAQuietPass(t *testing.T) {
	cache, server := serverWith(t, servicetest.Options{}, "web"), servicetest.NewServer(servicetest.Options{})
	client := apply.WithLister(
		funcsOf(server),
		func(namespace string) namespaceLister { return namespaceLister{cache, namespace} },
	)
	result := fixture.Must(apply.Reconcile(t.Context(), client, fixture.Services("web"), options()))
	assert.Equal(t, []apply.OutcomeState{apply.Unchanged}, statesOf(result))
	assert.Empty(t, server.Requests())
}
