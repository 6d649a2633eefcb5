package apply_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

var (
	dbKey      = fixture.Key("db")
	anyAddress = endpoints.Options{Allow: endpoints.AnyAddress}
	errTypo    = field.Invalid(field.NewPath("spec", "override"), "tpye", "unknown field")
)

// named returns the usual options for a controller with a name.
func named(name string) plan.Options {
	opts := options()
	opts.Ownership.Name = name
	return opts
}

// database is a member with backends.
func database(fields string, addresses ...string) apply.Member {
	return apply.Member{
		Service:   fixture.Service("db", "selector: null, "+fields),
		Backends:  slicetest.At(addresses...),
		Endpoints: anyAddress,
	}
}

func always(*corev1.Service) bool { return true }

// Each row starts with the members "db", whose one backend is 192.0.2.1, and "web". Then "web"
// becomes a NodePort, and the row says what "db" becomes.
func TestAMemberStopsOnlyItself(t *testing.T) {
	const update, updateSlice = servicetest.Update, servicetest.UpdateSlice
	type verbs = []servicetest.Verb
	with := func(member apply.Member, edit func(*apply.Member)) apply.Member {
		edit(&member)
		return member
	}
	moved := database("type: NodePort", "192.0.2.2")
	for _, c := range []struct {
		name string
		db   apply.Member
		// writes are those that follow the update of "web".
		writes      verbs
		backends    []string
		reason      string
		isAsDesired bool
		isRetried   bool
	}{
		{
			name: "its slices follow its own write",
			db:   moved, writes: verbs{update, updateSlice},
			backends: []string{"192.0.2.2"}, reason: "Reconciled", isAsDesired: true,
		},
		{
			name: "its slices follow a recreate",
			db:   database("clusterIP: None", "192.0.2.2"), writes: verbs{servicetest.Delete, servicetest.Create, updateSlice},
			backends: []string{"192.0.2.2"}, reason: "Reconciled", isAsDesired: true,
		},
		{
			name:   "its own policy blocks that recreate, and its slices still follow",
			db:     with(database("clusterIP: None", "192.0.2.2"), func(m *apply.Member) { m.Recreate = plan.RecreateNever }),
			writes: verbs{updateSlice}, backends: []string{"192.0.2.2"}, reason: "Blocked",
		},
		{
			name:   "its own scope leaves its type",
			db:     with(moved, func(m *apply.Member) { m.Scope = plan.Only(plan.FieldPorts) }),
			writes: verbs{updateSlice}, backends: []string{"192.0.2.2"}, reason: "Reconciled", isAsDesired: true,
		},
		{
			name:     "a hold keeps it and its slices",
			db:       with(moved, func(m *apply.Member) { m.Hold = always }),
			backends: []string{"192.0.2.1"}, reason: "Held",
		},
		{
			name:     "a typo keeps it and its slices, and is not retried",
			db:       apply.Member{Service: fixture.Service("db", "ports: null"), Err: errTypo},
			backends: []string{"192.0.2.1"}, reason: "Invalid",
		},
		{
			name:     "any other error does the same, and is retried",
			db:       apply.Member{Service: fixture.Service("db", "ports: null"), Err: errTimeout},
			backends: []string{"192.0.2.1"}, reason: "Failed", isRetried: true,
		},
		{
			name:     "backends with no Allow are an error before its write",
			db:       with(moved, func(m *apply.Member) { m.Endpoints.Allow = nil }),
			backends: []string{"192.0.2.1"}, reason: "Invalid",
		},
		{
			name:     "a list of typos is not retried either",
			db:       apply.Member{Service: fixture.Service("db", ""), Err: field.ErrorList{errTypo, field.Required(nil, "")}.ToAggregate()},
			backends: []string{"192.0.2.1"}, reason: "Invalid",
		},
		{
			name:     "a hold that keeps back nothing leaves it as desired",
			db:       with(database("", "192.0.2.1"), func(m *apply.Member) { m.Hold = always }),
			backends: []string{"192.0.2.1"}, reason: "Reconciled", isAsDesired: true,
		},
		{
			name:     "a hold that keeps back only its backends shows",
			db:       with(database("", "192.0.2.2"), func(m *apply.Member) { m.Hold = always }),
			backends: []string{"192.0.2.1"}, reason: "Held",
		},
		{
			name:     "backends that are all bad are an error before its write",
			db:       database("type: NodePort", "db.example.com"),
			backends: []string{"192.0.2.1"}, reason: "Invalid",
		},
		{
			name: "an address that is no longer allowed goes, though its write does not",
			db: with(database("type: NodePort", "192.0.2.1"), func(m *apply.Member) {
				m.Endpoints.Allow = netip.MustParsePrefix("10.0.0.0/8").Contains
			}),
			writes: verbs{servicetest.DeleteSlice}, reason: "Invalid",
		},
		{
			name: "its slices follow while the Service is invalid",
			db:   database("sessionAffinity: Sticky", "192.0.2.2"), writes: verbs{updateSlice},
			backends: []string{"192.0.2.2"}, reason: "Invalid",
		},
		{
			name:     "its slices stay while the switch to a selector is invalid",
			db:       apply.Member{Service: fixture.Service("db", "sessionAffinity: Sticky")},
			backends: []string{"192.0.2.1"}, reason: "Invalid",
		},
		{
			name: "a bad backend shows in the condition",
			db:   database("", "192.0.2.2", "db.example.com"), writes: verbs{updateSlice},
			backends: []string{"192.0.2.2"}, reason: "Invalid", isAsDesired: true,
		},
		{
			name: "as a plain Service it loses its slices, and then its note",
			db:   apply.Member{Service: fixture.Service("db", "selector: null")}, writes: verbs{servicetest.DeleteSlice, update},
			reason: "Reconciled", isAsDesired: true,
		},
		{
			name:     "under another manager its old slices go once the new are there",
			db:       with(database("", "192.0.2.2"), func(m *apply.Member) { m.Endpoints.Manager = "renamed" }),
			writes:   verbs{servicetest.CreateSlice, servicetest.DeleteSlice, update},
			backends: []string{"192.0.2.2"}, reason: "Reconciled", isAsDesired: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services("web"), named("shop"), database("", "192.0.2.1")))
			require.Equal(t, verbs{servicetest.Create, servicetest.Create, servicetest.CreateSlice}, writeVerbs(server))
			server.Reset()
			desired := fixture.Services("web: type: NodePort")

			result, err := apply.Reconcile(t.Context(), server, desired, named("shop"), c.db)

			assert.Equal(t, append(verbs{update}, c.writes...), writeVerbs(server))
			assert.Equal(t, c.backends, slicetest.Addresses(server.Slices()))
			assert.Equal(t, c.reason, result.Condition(1, err).Reason)
			assert.Equal(t, server.Service(webKey), result.Service(webKey))
			assert.Equal(t, server.Service(dbKey), result.Existing(dbKey))
			assert.Equal(t, c.isAsDesired, result.Service(dbKey) != nil)
			_, failure := result.Retry(err)
			assert.Equal(t, c.isRetried, failure != nil)
			for _, slice := range server.Slices() {
				assert.True(t, metav1.IsControlledBy(slice, server.Service(dbKey)))
			}

			server.Reset()
			_, _ = apply.Reconcile(t.Context(), server, desired, named("shop"), c.db) // It has the same error.
			assert.Empty(t, server.Writes())
		})
	}
}

func TestSlicesStayWhileTheSwitchFromThemIsRefused(t *testing.T) {
	for name, fields := range map[string]string{
		"to a selector":       "",
		"to an external name": "type: ExternalName, externalName: db.example.com, selector: null",
	} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
			server.Reset()
			server.Inject(1, servicetest.FailBefore(errForbidden))

			_, err := apply.Reconcile(t.Context(), server, fixture.Services("db: "+fields), named("shop"))

			assert.ErrorIs(t, err, errForbidden)
			assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
			assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
		})
	}
}

func TestARecreatedServiceGetsItsSlicesInThatPass(t *testing.T) {
	for name, failure := range map[string]error{
		"though the garbage collector takes one meanwhile": apierrors.NewNotFound(discoveryv1.Resource("endpointslices"), "db"),
		"though a write is throttled":                      errThrottled,
	} {
		t.Run(name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
			server.Reset()
			server.Inject(3, servicetest.FailBefore(failure))

			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("clusterIP: None", "192.0.2.2")))

			assert.Len(t, server.Writes(), 4)
			assert.Equal(t, []string{"192.0.2.2"}, slicetest.Addresses(server.Slices()))
		})
	}
}

func TestSlicesThatAreTriedAgainReportASkippedBackendOnce(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("", "192.0.2.1")))
	server.Inject(3, servicetest.FailBefore(errThrottled))

	recreated := database("clusterIP: None", "192.0.2.2", "no address")
	result := fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), recreated))

	assert.Len(t, result.SkippedBackends, 1)
}

func TestAMemberThatIsNotWrittenCannotSpoilTheSet(t *testing.T) {
	elsewhere := fixture.Service("db", "")
	elsewhere.Namespace = "unlisted"
	for _, c := range []struct {
		name    string
		db      apply.Member
		created []string
	}{
		{name: "a held one with another's pin", db: apply.Member{Service: pinned("db", 30001), Hold: always}, created: []string{"web"}},
		{name: "one in error in another namespace", db: apply.Member{Service: elsewhere, Err: errTypo}, created: []string{"web"}},
		{
			name: "but the pin of one that is not held clashes",
			db:   apply.Member{Service: pinned("db", 30001), Hold: func(*corev1.Service) bool { return false }},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			_, _ = apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("web", 30001)}, options(), c.db)
			assert.ElementsMatch(t, c.created, namesOn(server))
			assert.Len(t, server.Writes(), len(c.created))
		})
	}
}

func TestMoveOutCoversMembers(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	opts, db := named("shop"), database("", "192.0.2.1")
	opts.Prune = false
	fixture.Must(apply.Reconcile(t.Context(), server, nil, opts, db))
	server.Reset()

	fixture.Must(apply.MoveOut(t.Context(), server, nil, opts, plan.MoveOutOptions{}, db))

	assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
	assert.Empty(t, server.Service(dbKey).Annotations)
	assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
}

func TestAMemberTakesThePlaceOfTheServiceOfItsName(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	desired := fixture.Services("a", "b", "c")
	held := apply.Member{Service: desired[1], Hold: always}

	result := fixture.Must(apply.Reconcile(t.Context(), server, desired, options(), held))
	assert.Equal(t, []apply.OutcomeState{apply.Applied, apply.Held, apply.Applied}, statesOf(result))

	_, err := apply.Reconcile(t.Context(), server, desired, options(), held, held, apply.Member{Err: errTypo})
	assert.Equal(t, []string{"members[2].Service", "desired[3].metadata.name"}, fixture.InvalidPaths(err))
}

func TestAServiceOfSomeoneElseIsNeverHandedOverOrGivenBackends(t *testing.T) {
	terminating := named("shop")
	terminating.Owner.Terminating = true
	for _, c := range []struct {
		name string
		opts plan.Options
		db   apply.Member
	}{
		{name: "to a plain member", opts: named("shop"), db: database("", "192.0.2.1")},
		{name: "to a held one", opts: named("shop"), db: apply.Member{Service: fixture.Service("db", ""), Hold: always}},
		{name: "to one in error", opts: named("shop"), db: apply.Member{Service: fixture.Service("db", ""), Err: errTypo}},
		{name: "to one in error with no owner", db: apply.Member{Service: fixture.Service("db", ""), Err: errTypo}},
		{name: "to an owner that is being deleted", opts: terminating, db: database("", "192.0.2.1")},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Service("db", "selector: null")))

			result, err := apply.Reconcile(t.Context(), server, nil, c.opts, c.db)

			assert.ErrorAs(t, err, new(*ownership.ConflictError))
			assert.Nil(t, result.Service(dbKey))
			assert.Nil(t, result.Existing(dbKey))
			assert.Empty(t, server.Writes())
		})
	}
}

func TestTheResultOffersNoTemporaryNodePort(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(
		apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("a", 30001), pinned("b", 30002)}, options()),
	)
	swapped := []*corev1.Service{pinned("a", 30002), pinned("b", 30001)}

	offered := map[bool]int{}
	for range 4 {
		result := fixture.Must(apply.Reconcile(t.Context(), server, swapped, options()))
		for _, want := range swapped {
			stored := result.Service(shape.Key(want))
			offered[stored != nil]++
			assert.NotNil(t, result.Existing(shape.Key(want)))
			if stored != nil {
				assert.Equal(t, want.Spec.Ports[0].NodePort, stored.Spec.Ports[0].NodePort)
			}
		}
	}
	assert.NotZero(t, offered[false])
	assert.Greater(t, offered[true], 4)
}

// pinned is a NodePort Service with a port for each pin.
func pinned(name string, nodePorts ...int32) *corev1.Service {
	svc := fixture.Service(name, "type: NodePort, ports: null")
	for i, nodePort := range nodePorts {
		port := corev1.ServicePort{Name: fmt.Sprint("p", i), Port: 80 + int32(i), NodePort: nodePort}
		svc.Spec.Ports = append(svc.Spec.Ports, port)
	}
	return svc
}

func TestBackendsAreNotPlannedFromAStaleCopyOfTheService(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	opts := endpoints.Options{Manager: "shop", Allow: endpoints.AnyAddress}
	backends := slicetest.At("192.0.2.1", "2001:db8::1")
	stored := func(fields string) *corev1.Service {
		svc, _, err := apply.ReconcileOne(
			t.Context(),
			server,
			fixture.Service("db", "selector: null, "+fields),
			plan.Options{},
		)
		require.NoError(t, err)
		return svc
	}
	stale := stored("")
	current := stored("ipFamilyPolicy: RequireDualStack, ports: [{name: sql, port: 80}]")
	fixture.Must(apply.ReconcileEndpoints(t.Context(), server, current, backends, opts))
	server.Reset()

	fixture.Must(apply.ReconcileEndpoints(t.Context(), server, stale, backends, opts))

	assert.Empty(t, server.Writes())
	assert.Len(t, server.Slices(), 2)
}

func TestAServiceWhoseAdoptionFailsGetsNoSlices(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	require.NoError(t, server.Seed(fixture.Service("db", "selector: null")))
	server.Inject(1, servicetest.FailBefore(errForbidden))
	opts := options()
	opts.Ownership = ownership.Policy{Name: "shop", Takeover: ownership.Adopt}

	result, err := apply.Reconcile(t.Context(), server, nil, opts, apply.Member{
		Service:   fixture.Service("db", "selector: null"),
		Backends:  []endpoints.Backend{{Address: "192.0.2.1"}},
		Endpoints: endpoints.Options{Allow: endpoints.AnyAddress},
	})

	require.ErrorIs(t, err, errForbidden)
	assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(server))
	assert.Nil(t, result.Existing(fixture.Key("db")))
}
