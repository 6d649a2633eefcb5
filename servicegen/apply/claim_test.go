package apply_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestTwoControllersOfOneOwner(t *testing.T) {
	renamed := named("new")
	renamed.Ownership.FormerNames = []string{"old"}
	adopting := named("second")
	adopting.Ownership.Takeover = ownership.Adopt
	strict := named("first")
	strict.Ownership.Takeover = ownership.NoTakeover
	for _, c := range []struct {
		name string
		// first makes "a" and "b". Then second desires only "a".
		first, second plan.Options
		writes        []servicetest.Request
		events        []string
	}{
		{
			name: "another name is a conflict, and prunes nothing", first: named("first"), second: named("second"),
			events: []string{"ServiceConflict"},
		},
		{name: "so it is under Adopt", first: named("first"), second: adopting, events: []string{"ServiceConflict"}},
		{name: "so is no name", first: named("first"), second: named(""), events: []string{"ServiceConflict"}},
		{
			name: "a former name is ours", first: named("old"), second: renamed,
			writes: []servicetest.Request{request(servicetest.Update, "a"), request(servicetest.Delete, "b")},
			events: []string{"ServiceUpdate", "ServiceDelete"},
		},
		{
			name: "what has no name is taken over if it is desired, and else reported", first: named(""), second: named("first"),
			writes: []servicetest.Request{request(servicetest.Update, "a")},
			events: []string{"ServiceUpdate", "ServiceWarning"},
		},
		{
			name: "even if takeover is off", first: named(""), second: strict,
			writes: []servicetest.Request{request(servicetest.Update, "a")},
			events: []string{"ServiceUpdate", "ServiceWarning"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("a", "b"), c.first))
			server.Reset()

			result, _ := apply.Reconcile(t.Context(), server, fixture.Services("a"), c.second) // The Events tell.

			assert.ElementsMatch(t, c.writes, server.Writes())
			assert.Equal(t, c.events, reasonsOf(result))
		})
	}
}

func reasonsOf(result apply.Result) []string {
	var reasons []string
	for _, event := range result.Events() {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}

func TestWithNoClaimOnlyTheRecordShowsWhatIsOurs(t *testing.T) {
	for _, c := range []struct {
		name, live, desired string
		takeover            ownership.Takeover
		want                plan.Action
	}{
		{name: "one by hand that differs is a conflict", live: "selector: {app: theirs}", want: plan.Conflict},
		{name: "one by hand that is as desired gains the record", want: plan.Update},
		{name: "one from Helm does not", live: "annotations: {meta.helm.sh/release-name: shop}", want: plan.Conflict},
		{
			name: "a tracking key of our own is no sign of a tool", want: plan.Update,
			live: "labels: {app.kubernetes.io/managed-by: us}", desired: "labels: {app.kubernetes.io/managed-by: us}",
		},
		{name: "Adopt takes any", live: "selector: {app: theirs}", takeover: ownership.Adopt, want: plan.Update},
		{name: "one with the record is ours", live: "selector: {app: old}, annotations: {svckit/managed: v1}", want: plan.Update},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Web(c.live)))
			opts := plan.Options{Ownership: ownership.Policy{Takeover: c.takeover}}

			result, _ := apply.Reconcile(t.Context(), server, []*corev1.Service{fixture.Web(c.desired)}, opts)

			assert.Equal(t, c.want, result.Outcomes[0].Step.Action)
			assert.Equal(t, c.want == plan.Update, len(server.Writes()) == 1)
			assert.Equal(t, c.want == plan.Update, metav1.HasAnnotation(server.Service(webKey).ObjectMeta, "svckit/managed"))
		})
	}
}

func TestOptionsThatCouldHarmAreRefusedBeforeAnyWrite(t *testing.T) {
	workload := fixture.Owner("main")
	workload.GVK = appsv1.SchemeGroupVersion.WithKind("Deployment")
	seeded := plan.MergeOptions{Record: plan.Record{}.SeededFromManager("manager")}
	for _, c := range []struct {
		name    string
		opts    plan.Options
		desired string
		path    string
	}{
		{"pruning for a workload with no name", plan.Options{Owner: workload, Prune: true}, "web", "Ownership.Name"},
		{
			"pruning for a workload with no marker to hold the name",
			plan.Options{Owner: workload, Prune: true, Ownership: ownership.Policy{Name: "web", Marker: ownership.NoMarker()}},
			"web", "Ownership.Marker",
		},
		{"no claim and no record", plan.Options{Merge: plan.MergeOptions{Record: plan.NoRecord()}}, "web", "Ownership.Takeover"},
		{"a seed from a name that many programs have", plan.Options{Owner: workload, Merge: seeded}, "web", "Merge.Record"},
		{"a name that no field manager can have", named(fixture.LongName(129)), "web", "Ownership.Name"},
		{"a Service where Teardown would not look", plan.Options{Owner: workload}, "edge/web", "PruneNamespaces"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			_, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired), c.opts)
			assert.Equal(t, []string{c.path}, fixture.InvalidPaths(err))
			assert.Empty(t, server.Writes())
		})
	}
}

// Each row starts with an owner's Service, which has lost its reference.
func TestAnUndesiredServiceAfterAnOrphaningOrARestore(t *testing.T) {
	again := func(opts plan.Options) plan.Options {
		opts.Owner.UID = "again"
		return opts
	}
	strict := again(named("shop"))
	strict.Ownership.Takeover = ownership.NoTakeover
	for _, c := range []struct {
		name          string
		first, second plan.Options
		cannotConfirm bool
		isPruned      bool
	}{
		{name: "a confirmed owner prunes what an earlier one left", first: named("shop"), second: again(named("shop")), isPruned: true},
		{name: "one that cannot be confirmed reports it", first: named("shop"), second: again(named("shop")), cannotConfirm: true},
		{name: "so does one that may not take over", first: named("shop"), second: strict},
		{name: "so does one whose name the claim lacks", first: named(""), second: again(named("shop"))},
		{name: "so does the very owner that orphaned it", first: named("shop"), second: named("shop")},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web"), c.first))
			require.NoError(t, server.Edit(webKey, func(svc *corev1.Service) { svc.OwnerReferences = nil }))
			server.Reset()
			client := funcsOf(server)
			if !c.cannotConfirm {
				client.ConfirmOwnerFunc = ownerExists(true)
			}

			result := fixture.Must(apply.Reconcile(t.Context(), client, nil, c.second))

			assert.Equal(t, c.isPruned, server.Service(webKey) == nil)
			assert.Equal(t, c.isPruned, len(server.Writes()) == 1)
			assert.Equal(t, !c.isPruned, slices.Contains(reasonsOf(result), "ServiceWarning"))
		})
	}
}

func ownerExists(exists bool) func(context.Context, string, metav1.OwnerReference) (bool, error) {
	return func(context.Context, string, metav1.OwnerReference) (bool, error) { return exists, nil }
}

func TestTeardownOfAServiceWithNoName(t *testing.T) {
	for _, c := range []struct {
		name      string
		edit      func(*plan.Options)
		isDeleted bool
	}{
		{name: "is blocked, as another controller may have made it", edit: func(*plan.Options) {}},
		{name: "deletes it with its owner", edit: func(o *plan.Options) { o.Owner.Terminating = true }, isDeleted: true},
		{
			name: "deletes it if the controller once had no name", isDeleted: true,
			edit: func(o *plan.Options) { o.Ownership.FormerNames = []string{""} },
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := serverWith(t, servicetest.Options{}, "web")
			opts := named("shop")
			c.edit(&opts)

			_, err := apply.Teardown(t.Context(), server, opts)

			assert.Equal(t, !c.isDeleted, errors.As(err, new(*plan.BlockedError)))
			assert.Equal(t, c.isDeleted, len(server.Writes()) == 1)
			assert.Equal(t, c.isDeleted, server.Service(webKey) == nil)
		})
	}
}
