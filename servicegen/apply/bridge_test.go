package apply_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func webWithPorts(ports ...corev1.ServicePort) []*corev1.Service {
	svc := fixture.Web("")
	svc.Spec.Ports = ports
	return []*corev1.Service{svc}
}

var (
	namedHTTP = corev1.ServicePort{Name: "http", Port: 8080}
	namedWeb  = corev1.ServicePort{Name: "web", Port: 8080}
)

// serving returns a dataplane on which one pod serves the port 8080 of the Services, which is watched.
func serving(t *testing.T, services []*corev1.Service, members ...apply.Member) *dataplane {
	d := newDataplane(t)
	fixture.Must(d.reconcile(services, members...))
	d.startPod(release{ports: containerPorts{http8080, metrics9100}})
	for _, svc := range d.Services() {
		d.watch(svc.Name, 8080)
	}
	d.Reset()
	return d
}

func TestAPortIsRenamedWithoutAGap(t *testing.T) {
	const bridged = 6 // A trial delete, the note, the bridge, the update, and the removal of bridge and note.
	metrics := corev1.ServicePort{Name: "metrics", Port: 9100}
	for _, c := range []struct {
		name     string
		from, to []*corev1.Service
		writes   int
	}{
		{"a new name", webWithPorts(namedHTTP), webWithPorts(namedWeb), bridged},
		{"a first name", webWithPorts(corev1.ServicePort{Port: 8080}), webWithPorts(namedHTTP, metrics), bridged},
		{
			"the old name goes to a new port",
			webWithPorts(namedHTTP), webWithPorts(namedWeb, corev1.ServicePort{Name: "http", Port: 9100}), bridged,
		},
		{"another port needs no bridge", webWithPorts(namedHTTP), webWithPorts(namedHTTP, metrics), 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := serving(t, c.from)
			d.lag = 1
			result := fixture.Must(d.reconcile(c.to))
			assert.Empty(t, d.gaps)
			assert.Empty(t, result.Warnings)
			assert.Equal(t, c.writes, d.writesInPass)
			assert.Equal(t, d.Service(fixture.Key("web")), result.Service(fixture.Key("web")))
			d.requireNoBridge()
		})
	}
}

func TestThePassAfterACrashFindsTheBridge(t *testing.T) {
	for crashAt := 1; crashAt <= 6; crashAt++ {
		t.Run(fmt.Sprint("at write ", crashAt), func(t *testing.T) {
			d := serving(t, webWithPorts(namedHTTP))
			d.crashAt = crashAt
			_, err := d.reconcile(webWithPorts(namedWeb))
			require.ErrorIs(t, err, errCrashed)

			fixture.Must(d.reconcile(webWithPorts(namedWeb)))
			assert.Empty(t, d.gaps)
			assert.Equal(t, []string{"web:8080>8080"}, routes(d.Service(fixture.Key("web"))))
			d.requireNoBridge()
		})
	}
}

// refusing is a client for slices that lacks one right.
type refusing struct {
	apply.EndpointsClient
	verb string
}

func (r refusing) ListSlicesUncached(
	ctx context.Context,
	namespace string,
	selector labels.Selector,
) ([]*discoveryv1.EndpointSlice, error) {
	if r.verb == "list" {
		return nil, errForbidden
	}
	return r.EndpointsClient.ListSlicesUncached(ctx, namespace, selector)
}

func (r refusing) CreateSlice(
	ctx context.Context,
	slice *discoveryv1.EndpointSlice,
) (*discoveryv1.EndpointSlice, error) {
	if r.verb == "create" {
		return nil, errForbidden
	}
	return r.EndpointsClient.CreateSlice(ctx, slice)
}

func (r refusing) DeleteSlice(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	if r.verb == "delete" {
		return errForbidden
	}
	return r.EndpointsClient.DeleteSlice(ctx, key, preconditions)
}

func TestWithoutARightOnSlicesThePortIsRenamedAllTheSame(t *testing.T) {
	for _, verb := range []string{"list", "create", "delete", "any"} {
		t.Run(verb, func(t *testing.T) {
			d := serving(t, webWithPorts(namedHTTP))
			client := funcsOf(d.Server)
			client.Endpoints = refusing{d.Server, verb}
			if verb == "any" {
				client.Endpoints = nil
			}
			result := fixture.Must(apply.Reconcile(t.Context(), client, webWithPorts(namedWeb), options()))
			assert.Equal(t, []string{"web:8080>8080"}, routes(d.Service(fixture.Key("web"))))
			events := result.Events()
			assert.Contains(t, events[len(events)-1].Message, "list, create and delete on endpointslices")
			d.requireNoBridge()
		})
	}
}

func TestABridgeGoesThoughTheSlicesNeverFollow(t *testing.T) {
	d := serving(t, webWithPorts(namedHTTP))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := funcsOf(d.Server) // It has no controller.
	client.UpdateFunc = func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
		if merged.Spec.Ports[0].Name == "web" {
			defer cancel() // This ends the wait, as its deadline would.
		}
		return d.Server.Update(ctx, live, merged)
	}
	fixture.Must(apply.Reconcile(ctx, client, webWithPorts(namedWeb), options()))
	assert.Contains(t, writeVerbs(d.Server), servicetest.CreateSlice)
	d.requireNoBridge()
}

func TestThereIsNoBridgeWhileTheSelectorMoves(t *testing.T) {
	d := serving(t, webWithPorts(namedHTTP))
	desired := webWithPorts(namedWeb)
	desired[0].Spec.Selector = labelSet{"app": "other"}
	fixture.Must(d.reconcile(desired))
	assert.Equal(t, []servicetest.Verb{servicetest.Update}, writeVerbs(d.Server))
}

func TestASwapOfNodePortsLeavesTheClusterIPsServed(t *testing.T) {
	for _, portName := range []string{"http", ""} {
		pinning := func(blue, green int32) []*corev1.Service {
			services := fixture.Services("blue: type: NodePort", "green: type: NodePort")
			services[0].Spec.Ports = []corev1.ServicePort{{Name: portName, Port: 8080, NodePort: blue}}
			services[1].Spec.Ports = []corev1.ServicePort{{Name: portName, Port: 8080, NodePort: green}}
			return services
		}
		for crashAt := range 14 {
			t.Run(fmt.Sprintf("the port %q, with a crash at write %d", portName, crashAt), func(t *testing.T) {
				d := serving(t, pinning(30001, 30002))
				d.crashAt = crashAt
				if _, err := d.reconcile(pinning(30002, 30001)); err != nil {
					require.ErrorIs(t, err, errCrashed)
				}
				for range 3 {
					fixture.Must(d.reconcile(pinning(30002, 30001)))
					d.catchUp()
				}
				assert.Empty(t, d.gaps)
				for i, svc := range d.Services() {
					assert.Equal(t, []string{portName + ":8080>8080"}, routes(svc))
					assert.EqualValues(t, 30002-i, svc.Spec.Ports[0].NodePort)
				}
				d.requireNoBridge()
			})
		}
	}
}

// Each write of the note wakes the controller, so a bridge for a rename that never lands would be
// built again without end.
func TestThereIsNoBridgeForARenameThatDoesNotLand(t *testing.T) {
	for _, c := range []struct {
		name  string
		admit func(*corev1.Service) error
		err   error
	}{
		{name: "a webhook refuses it", err: errForbidden, admit: func(svc *corev1.Service) error {
			if svc.Spec.Ports[0].Name == "web" {
				return errForbidden
			}
			return nil
		}},
		{name: "a webhook undoes it", admit: func(svc *corev1.Service) error {
			svc.Spec.Ports[0].Name = "http"
			return nil
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := &dataplane{Server: servicetest.NewServer(servicetest.Options{Admit: c.admit}), t: t}
			fixture.Must(d.reconcile(webWithPorts(namedHTTP)))
			d.startPod(release{ports: containerPorts{http8080}})
			before := d.Service(fixture.Key("web"))
			d.Reset()

			_, err := d.reconcile(webWithPorts(namedWeb))
			require.Equal(t, c.err != nil, err != nil, err)
			assert.NotContains(t, writeVerbs(d.Server), servicetest.CreateSlice)
			assert.Equal(t, before.ResourceVersion, d.Service(fixture.Key("web")).ResourceVersion)
		})
	}
}

func TestNoStepWaitsForABridge(t *testing.T) {
	d := serving(
		t,
		fixture.Services("a: ports: [{name: http, port: 8080}]", "b: type: NodePort, ports: [{name: http, port: 8080}]"),
	)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := funcsOf(d.Server) // It has no controller, so the slices never follow.
	client.UpdateFunc = func(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
		if merged.Name == "b" {
			assert.Len(t, d.Slices(), 3, "the bridge of a still stands")
			defer cancel()
		}
		return d.Server.Update(ctx, live, merged)
	}
	desired := fixture.Services("a: ports: [{name: web, port: 8080}]", "b: ports: [{name: http, port: 8080}]")
	fixture.Must(apply.Reconcile(ctx, client, desired, options()))
	assert.Equal(t, corev1.ServiceTypeClusterIP, d.Service(fixture.Key("b")).Spec.Type)
	d.requireNoBridge()
}

func TestSeveralServicesAreRenamedInOnePass(t *testing.T) {
	named := func(name string) []*corev1.Service {
		services := fixture.Services("a", "b", "c")
		for _, svc := range services {
			svc.Spec.Ports = []corev1.ServicePort{{Name: name, Port: 8080}}
		}
		return services
	}
	for lag := range 3 {
		d := serving(t, named("http"))
		d.lag = lag
		result := fixture.Must(d.reconcile(named("web")))
		assert.Empty(t, d.gaps)
		assert.Equal(t, d.Service(fixture.Key("a")), result.Service(fixture.Key("a")))
		d.requireNoBridge()
	}
}

func TestALoneUnnamedPortGetsNoNameToLeaveItsNodePort(t *testing.T) {
	for _, c := range []struct {
		name  string
		first int32
		// size is that of the range. The two Services have its first numbers, and a third has those up to taken.
		size, taken int32
		err         string
	}{
		{name: "the usual range", first: 30000, size: 2768, taken: 2},
		{name: "another range", first: 20000, size: 1000, taken: 2},
		{name: "one number is free", first: 31000, size: 40, taken: 39},
		{name: "none is", first: 31000, size: 40, taken: 40, err: "find a free node port"},
	} {
		t.Run(c.name, func(t *testing.T) {
			pinning := func(blue, green int32) []*corev1.Service {
				services := fixture.Services("blue: type: NodePort", "green: type: NodePort")
				services[0].Spec.Ports = []corev1.ServicePort{{Port: 80, NodePort: blue}}
				services[1].Spec.Ports = []corev1.ServicePort{{Port: 80, NodePort: green}}
				return services
			}
			server := servicetest.NewServer(servicetest.Options{
				FirstNodePort: c.first, LastNodePort: c.first + c.size - 1,
				Admit: func(svc *corev1.Service) error {
					assert.Empty(t, svc.Spec.Ports[0].Name)
					return nil
				},
			})
			for number := c.first + 2; number < c.first+c.taken; number++ {
				other := pinning(number, 0)[0]
				other.Name = fmt.Sprint("other-", number)
				fixture.Must(server.Create(t.Context(), other))
			}
			fixture.Must(apply.Reconcile(t.Context(), server, pinning(c.first, c.first+1), options()))

			swapped := pinning(c.first+1, c.first)
			_, err := apply.Reconcile(t.Context(), server, swapped, options())
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				assert.Equal(t, c.first, server.Service(fixture.Key("blue")).Spec.Ports[0].NodePort)
				return
			}
			require.NoError(t, err)
			fixture.Must(apply.Reconcile(t.Context(), server, swapped, options()))
			assert.Equal(t, c.first+1, server.Service(fixture.Key("blue")).Spec.Ports[0].NodePort)
			assert.Equal(t, c.first, server.Service(fixture.Key("green")).Spec.Ports[0].NodePort)
		})
	}
}

func TestABridgeGoesThoughThePruneOfItsServiceWaits(t *testing.T) {
	d := serving(t, webWithPorts(namedHTTP))
	d.crashAt = 5
	_, err := d.reconcile(webWithPorts(namedWeb))
	require.ErrorIs(t, err, errCrashed)

	fixture.Must(d.reconcile(fixture.Services("next: selector: {app: web, tier: front}, ports: [{port: 8080}]")))
	assert.Equal(t, []string{"next", "web"}, namesOn(d.Server))
	d.requireNoBridge()
}

func TestAMemberThatIsCreateOnlyRemovesOnlyABridgeThatMayBeItsOwn(t *testing.T) {
	stranger := options()
	stranger.Owner = fixture.Owner("other")
	for _, c := range []struct {
		name      string
		opts      plan.Options
		steer     []plan.Field
		isRemoved bool
	}{
		{name: "another owner's stays", opts: stranger},
		{name: "it stays if only the selector is steered", opts: stranger, steer: []plan.Field{plan.FieldSelector}},
		{name: "it goes if the ports are steered", opts: stranger, steer: []plan.Field{plan.FieldPorts}, isRemoved: true},
		{name: "our own goes", opts: options(), isRemoved: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := serving(t, webWithPorts(namedHTTP))
			d.crashAt = 4 // The bridge stands, and the port is yet to be renamed.
			_, err := d.reconcile(webWithPorts(namedWeb))
			require.ErrorIs(t, err, errCrashed)
			require.Contains(t, d.Service(webKey).Annotations, "svckit/bridge")
			d.Reset()

			member := apply.Member{Service: webWithPorts(d.Service(webKey).Spec.Ports...)[0], CreateOnly: true, Steer: c.steer}
			fixture.Must(apply.Reconcile(t.Context(), d.Server, nil, c.opts, member))

			if c.isRemoved {
				d.requireNoBridge()
			} else {
				assert.Empty(t, d.Writes())
			}
		})
	}
}
