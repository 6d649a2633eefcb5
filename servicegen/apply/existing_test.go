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
		{name: "even if it could not be built", member: apply.Member{Service: fixture.Web(""), CreateOnly: true, Err: errTypo}, app: "web"},
		{
			name:    "but it is not steered by one that could not",
			member:  apply.Member{Service: fixture.Web(""), CreateOnly: true, Steer: selector, Err: errTypo},
			refusal: "tpye",
		},
		{
			name:   "what is not steered may be missing",
			member: apply.Member{Service: fixture.Web("selector: {app: next}, ports: null"), CreateOnly: true, Steer: selector},
			writes: []servicetest.Verb{servicetest.Update}, app: "next",
		},
		{
			name: "or invalid",
			member: apply.Member{
				Service:    fixture.Web("selector: {app: next}, type: Typo, labels: {a: 'b c'}, ports: [{port: 80}, {port: 80}]"),
				CreateOnly: true, Steer: selector,
			},
			writes: []servicetest.Verb{servicetest.Update}, app: "next",
		},
		{
			name:    "what is steered may not",
			member:  apply.Member{Service: fixture.Web("selector: {app: 'b c'}"), CreateOnly: true, Steer: selector},
			refusal: "spec.selector",
		},
		{
			name:    "Steer outside the scope",
			member:  apply.Member{Service: fixture.Web(""), CreateOnly: true, Steer: selector, Scope: plan.Only(plan.FieldPorts)},
			refusal: "must be in the member's Scope",
		},
		{
			name:    "Steer with OnlyChanges",
			member:  apply.Member{Service: fixture.Web(""), CreateOnly: true, Steer: selector, Scope: plan.OnlyChanges()},
			refusal: "cannot go with OnlyChanges",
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

func TestWhatASteeredServiceIsGiven(t *testing.T) {
	const closed = "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]"
	app := plan.FieldKey(plan.FieldSelector, "app")
	wholeSpec := plan.Everything().Except(plan.FieldLabels, plan.FieldAnnotations)
	for _, c := range []struct {
		name, live, desired string
		steer               plan.Field
		scope               plan.Scope
		// changed are the fields of the one update. With none, nothing is written.
		changed []plan.Field
	}{
		{
			name: "source ranges, though desired names no type",
			live: closed, desired: "loadBalancerSourceRanges: [10.1.0.0/16]", steer: plan.FieldLoadBalancerSourceRanges,
			changed: []plan.Field{plan.FieldLoadBalancerSourceRanges},
		},
		{name: "no source ranges on a type that has none", desired: closed, steer: plan.FieldLoadBalancerSourceRanges},
		{
			name:    "a type, with the name that it needs",
			desired: "type: ExternalName, externalName: db.example.com", steer: plan.FieldType,
			changed: []plan.Field{plan.FieldType, plan.FieldExternalName},
		},
		{
			name: "a type that sheds what the old one had",
			live: closed, steer: plan.FieldType,
			changed: []plan.Field{plan.FieldType, plan.FieldLoadBalancerSourceRanges},
		},
		{
			name: "a selector, on a Service without ports",
			live: "clusterIP: None, ports: null", desired: "selector: {app: next}, ports: [{port: -1}]", steer: app,
			changed: []plan.Field{app},
		},
		{
			name: "nothing of its scope while the steered key is right",
			live: "type: NodePort, selector: {app: web, zone: a}", desired: "ports: [{port: -1}]", steer: app, scope: wholeSpec,
		},
		{
			name: "all of its scope once that key moves",
			live: "sessionAffinity: ClientIP", desired: "selector: {app: next}, type: NodePort", steer: app, scope: wholeSpec,
			changed: []plan.Field{app, plan.FieldType, plan.FieldSessionAffinity},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web(c.live)))
			member := apply.Member{
				Service:    fixture.Web(c.desired),
				CreateOnly: true,
				Steer:      []plan.Field{c.steer},
				Scope:      c.scope,
			}

			result := fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member))
			fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member))

			var changed []plan.Field
			for _, change := range result.Outcomes[0].Step.Changes {
				changed = append(changed, change.Field)
			}
			assert.Subset(t, changed, c.changed)
			assert.Len(t, server.Writes(), min(1, len(c.changed)))
			assert.Empty(t, server.Service(webKey).Annotations)
			assert.Empty(t, server.Service(webKey).OwnerReferences)
		})
	}
}

func TestThePinsOfACreateOnlyMemberClashOnlyIfTheyAreSent(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	desired := []*corev1.Service{pinned("web", 30001)}
	db := apply.Member{Service: pinned("db", 30001), CreateOnly: true}

	_, err := apply.Reconcile(t.Context(), server, desired, options(), db)
	require.ErrorContains(t, err, "is also pinned by")
	assert.Empty(t, server.Writes())

	require.NoError(t, server.Seed(pinned("db", 30002)))
	steered := db
	steered.Steer = []plan.Field{plan.FieldPorts}
	_, err = apply.Reconcile(t.Context(), server, desired, options(), steered)
	require.ErrorContains(t, err, "is also pinned by")

	fixture.Must(apply.Reconcile(t.Context(), server, desired, options(), db))
	assert.Equal(t, []servicetest.Verb{servicetest.Create}, writeVerbs(server))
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
		{
			"an annotation that the member names changes", fixture.Web("annotations: {example.com/pool: b}"),
			[]servicetest.Verb{servicetest.Delete, servicetest.Create},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "web: annotations: {example.com/last-applied: x}")
			server.Reset()
			member := apply.Member{
				Service: c.desired, RecreateOnChange: true,
				RecreateOn: []plan.Field{plan.FieldKey(plan.FieldAnnotations, "example.com/pool")},
			}
			for range 2 {
				fixture.Must(apply.Reconcile(t.Context(), server, nil, options(), member))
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
