package apply_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// In each row, "holder" starts with node port 30001 and cluster IP 10.96.0.7.
func TestAHolderLosesNothingForAWriteThatIsRefused(t *testing.T) {
	const create, update, remove = servicetest.Create, servicetest.Update, servicetest.Delete
	const outOfRange = 3144
	type services = []*corev1.Service
	with := func(svc *corev1.Service, edit func(*corev1.Service)) *corev1.Service {
		edit(svc)
		return svc
	}
	reserved := func(svc *corev1.Service) { svc.Labels = map[string]string{"reserved": "yes"} }
	takesAddress := func(svc *corev1.Service) { svc.Spec.ClusterIP = "10.96.0.7" }
	forOtherPods := func(svc *corev1.Service) { svc.Spec.Selector["app"] = "other" }
	for _, c := range []struct {
		name    string
		others  services
		desired services
		writes  []servicetest.Verb
	}{
		{
			name:    "it is not moved for a swap whose other half a webhook refuses",
			others:  services{pinned("other", 30002)},
			desired: services{pinned("holder", 30002), with(pinned("other", 30001), reserved)},
		},
		{
			name:    "it is not moved for a swap whose own half a webhook refuses",
			others:  services{pinned("other", 30002)},
			desired: services{with(pinned("holder", 30002), reserved), pinned("other", 30001)},
		},
		{
			name:    "it is not recreated for a newcomer that a webhook refuses",
			desired: services{pinned("holder", 0), with(with(pinned("new", 0), takesAddress), reserved)},
		},
		{
			name:    "it gets its node port back after what a dry run cannot see",
			desired: services{pinned("holder", 0), pinned("new", 30001, outOfRange)},
			writes:  []servicetest.Verb{update, update, create, update},
		},
		{
			name:    "it gets its address back",
			desired: services{pinned("holder", 0), with(pinned("new", outOfRange), takesAddress)},
			writes:  []servicetest.Verb{remove, create, create, remove, create},
		},
		{
			name:    "it is put back after its prune",
			desired: services{with(pinned("new", 30001, outOfRange), forOtherPods)},
			writes:  []servicetest.Verb{remove, create, create},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{Admit: func(svc *corev1.Service) error {
				if svc.Labels["reserved"] != "" {
					return errForbidden
				}
				return nil
			}})
			start := append(services{with(pinned("holder", 30001), takesAddress)}, c.others...)
			fixture.Must(apply.Reconcile(t.Context(), server, start, options()))
			before := server.Service(fixture.Key("holder"))
			server.Reset()

			for range 3 {
				_, err := apply.Reconcile(t.Context(), server, c.desired, options())
				require.Error(t, err)
				require.Equal(t, before.Spec, server.Service(fixture.Key("holder")).Spec)
			}
			assert.Equal(t, c.writes, writeVerbs(server), "what has failed is not tried again")

			fixture.Must(apply.Reconcile(t.Context(), server, start, options()))
			assert.NotContains(t, server.Service(fixture.Key("holder")).Annotations, noteKey)
		})
	}
}

func TestARecreateOutlastsAnErrorThatPasses(t *testing.T) {
	for name, passing := range map[string]error{
		"a race for the quota":   apierrors.NewConflict(corev1.Resource("resourcequotas"), "few", errors.New("modified")),
		"a quota that is behind": errQuota,
		"etcd is slow":           apierrors.NewInternalError(errors.New("etcdserver: request timed out")),
		"a webhook is down":      apierrors.NewInternalError(errors.New(`failed calling webhook "policy.example.com"`)),
		"the server throttles":   errThrottled,
		"the client throttles":   errors.New("client rate limiter Wait returned an error"),
	} {
		for _, failures := range []int{apply.CreateTries - 1, apply.CreateTries + 3} {
			t.Run(fmt.Sprintf("%s, %d times", name, failures), func(t *testing.T) {
				server := serverWith(t, servicetest.Options{}, balancer)
				before := shape.Allocations(&server.Service(webKey).Spec)
				for n := range failures {
					server.Inject(2+n, servicetest.FailBefore(passing))
				}

				_, err := apply.Reconcile(t.Context(), server, fixture.Services(withClass), options())
				assert.Equal(t, failures >= apply.CreateTries, errors.As(err, new(*apply.UndoneError)), "%v", err)
				assert.Len(t, server.Writes(), failures+2)

				fixture.Must(apply.Reconcile(t.Context(), server, fixture.Services(withClass), options()))
				assert.NotNil(t, server.Service(webKey).Spec.LoadBalancerClass, "nothing stays blocked")
				assert.Equal(t, before, shape.Allocations(&server.Service(webKey).Spec))
			})
		}
	}
}

// client-go's rate limiter fails a request at once if its turn lies past the deadline.
func TestTheCreateOfARecreateHasNoDeadline(t *testing.T) {
	server := serverWith(t, servicetest.Options{}, balancer)
	client := funcsOf(server)
	client.CreateFunc = func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
		if _, hasDeadline := ctx.Deadline(); hasDeadline {
			return nil, errors.New("rate: Wait(n=1) would exceed context deadline")
		}
		return server.Create(ctx, svc)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()

	fixture.Must(apply.Reconcile(ctx, client, fixture.Services(withClass), options()))

	assert.Equal(t, []servicetest.Verb{servicetest.Delete, servicetest.Create}, writeVerbs(server))
}

func TestARecreateSurvivesAPolicyForNewServices(t *testing.T) {
	const live = "web: type: LoadBalancer, ports: [{name: http, port: 80, nodePort: 31080}]"
	for _, c := range []struct {
		name, desired string
		refuses       func(*corev1.Service) bool
		writes        []servicetest.Verb
	}{
		{
			name:    "a node port that the dry run had to leave out comes back by an update",
			desired: live + ", loadBalancerClass: example.com/new",
			refuses: func(svc *corev1.Service) bool { return svc.Spec.Ports[0].NodePort == 31080 },
			writes: []servicetest.Verb{
				servicetest.Delete, servicetest.Create, servicetest.Create, servicetest.Create, servicetest.Update,
			},
		},
		{
			name:    "a Service that could not be put back is not deleted for a pin that may be refused",
			desired: live + ", loadBalancerClass: example.com/new, clusterIP: 10.96.0.9",
			refuses: func(svc *corev1.Service) bool { return svc.Spec.LoadBalancerClass == nil },
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			isInForce := false
			server := serverWith(t, servicetest.Options{Admit: func(svc *corev1.Service) error {
				if isInForce && svc.ResourceVersion == "" && c.refuses(svc) {
					return errForbidden
				}
				return nil
			}}, live)
			before := server.Service(webKey)
			isInForce = true

			_, err := apply.Reconcile(t.Context(), server, fixture.Services(c.desired), options())

			assert.ErrorIs(t, err, errForbidden)
			assert.Equal(t, c.writes, writeVerbs(server))
			assert.Equal(t, before.Spec, server.Service(webKey).Spec)
		})
	}
}

func TestAHolderThatIsPutBackHasItsBackendsAgain(t *testing.T) {
	newcomer := pinned("new", 3144) // Out of range, which a dry run cannot see.
	newcomer.Spec.ClusterIP = "10.96.0.7"
	for _, c := range []struct {
		name    string
		members []apply.Member
		// failing is the number of the write that fails once.
		failing int
	}{
		{name: "after its recreate", members: []apply.Member{database("", "192.0.2.1")}},
		{name: "after its prune"},
		{name: "after its prune, and a timeout of the slice's write", failing: 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, nil, named("shop"), database("clusterIP: 10.96.0.7", "192.0.2.1")))
			before := server.Service(dbKey)
			server.Reset()
			if c.failing > 0 {
				server.Inject(c.failing, servicetest.FailBefore(errTimeout))
			}

			_, err := apply.Reconcile(t.Context(), server, []*corev1.Service{newcomer}, named("shop"), c.members...)

			require.Error(t, err)
			after := server.Service(dbKey)
			require.NotEqual(t, before.UID, after.UID)
			assert.Equal(t, before.Spec, after.Spec)
			assert.Equal(t, []string{"192.0.2.1"}, slicetest.Addresses(server.Slices()))
			assert.Equal(t, after.UID, server.Slices()[0].OwnerReferences[0].UID)
		})
	}
}

func TestNothingIsPutBackForAWriteWhoseAnswerWasLost(t *testing.T) {
	const create, update, remove = servicetest.Create, servicetest.Update, servicetest.Delete
	const address = "clusterIP: 10.96.0.7"
	for _, c := range []struct {
		name    string
		holder  *corev1.Service
		desired []*corev1.Service
		// writes end with the one whose answer is lost.
		writes []servicetest.Verb
	}{
		{
			name: "a holder that was pruned", holder: pinned("holder", 30001),
			desired: []*corev1.Service{pinned("new", 30001)},
			writes:  []servicetest.Verb{remove, create},
		},
		{
			name: "one that was moved", holder: pinned("holder", 30001),
			desired: []*corev1.Service{pinned("holder", 0), pinned("new", 30001)},
			writes:  []servicetest.Verb{update, update, create},
		},
		{
			name: "one that was recreated", holder: fixture.Service("holder", address),
			desired: []*corev1.Service{fixture.Service("holder", ""), fixture.Service("new", address)},
			writes:  []servicetest.Verb{remove, create, create},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{c.holder}, options()))
			server.Reset()
			server.Inject(len(c.writes), servicetest.FailAfter(errTimeout))

			_, err := apply.Reconcile(t.Context(), server, c.desired, options())

			assert.ErrorIs(t, err, errTimeout)
			assert.Equal(t, c.writes, writeVerbs(server))
		})
	}
}

func TestAPruneThatMakesWayIsSentAgainIfItsAnswerIsInDoubt(t *testing.T) {
	for _, c := range []struct {
		name  string
		fault servicetest.Fault
	}{
		{name: "it has landed", fault: servicetest.FailAfter(errTimeout)},
		{name: "it may yet land", fault: servicetest.FailBefore(errTimeout)},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("holder", 30001)}, options()))
			server.Reset()
			server.Inject(1, c.fault)

			_, err := apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("new", 30001)}, options())

			assert.NoError(t, err)
			assert.Equal(t, []servicetest.Verb{servicetest.Delete, servicetest.Delete, servicetest.Create}, writeVerbs(server))
			assert.Equal(t, []string{"new"}, namesOn(server))
		})
	}
}

func TestANodePortIsGivenBackThoughThatUpdateIsThrottled(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("holder", 30001)}, options()))
	server.Reset()
	server.Inject(4, servicetest.FailBefore(errThrottled))

	_, err := apply.Reconcile(
		t.Context(),
		server,
		[]*corev1.Service{pinned("holder", 0), pinned("new", 30001, 3144)},
		options(),
	)

	require.Error(t, err)
	assert.Len(t, server.Writes(), 5)
	assert.EqualValues(t, 30001, server.Service(fixture.Key("holder")).Spec.Ports[0].NodePort)
}

func TestNothingIsPutBackForACreateThatMetItsOwnFirstTry(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{pinned("holder", 30001)}, options()))
	client := funcsOf(server)
	client.CreateFunc = func(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
		fixture.Must(server.Create(ctx, svc.DeepCopy()))
		return server.Create(ctx, svc)
	}

	_, err := apply.Reconcile(t.Context(), client, []*corev1.Service{pinned("new", 30001)}, options())

	assert.ErrorContains(t, err, "already allocated")
	assert.Equal(t, []string{"new"}, namesOn(server))
}
