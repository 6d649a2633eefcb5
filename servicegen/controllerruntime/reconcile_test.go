package controllerruntime_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/controllerruntime/servicefake"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// drain returns the type and reason of each Event recorded since its last call.
func drain(recorder *events.FakeRecorder) []string {
	var all []string
	for len(recorder.Events) > 0 {
		all = append(all, strings.Join(strings.Fields(<-recorder.Events)[:2], " "))
	}
	return all
}

func request(verb servicetest.Verb, name string) servicetest.Request {
	return servicetest.Request{Verb: verb, Key: client.ObjectKey{Namespace: "shop", Name: name}}
}

// Each row starts with the owner's Service "web" and someone else's "foreign".
func TestReconcile(t *testing.T) {
	web := func(edit func(*corev1.ServiceSpec)) *corev1.Service {
		svc := service("shop", "web")
		edit(&svc.Spec)
		return svc
	}
	nodePort := web(func(spec *corev1.ServiceSpec) { spec.Type = corev1.ServiceTypeNodePort })
	for _, c := range []struct {
		name    string
		patch   bool
		desired *corev1.Service
		fault   servicetest.Fault

		writes       []servicetest.Request
		events       []string
		requeueAfter time.Duration
		err          string
	}{
		{name: "no change writes and records nothing", desired: service("shop", "web")},
		{
			name:    "a change is an update",
			desired: nodePort,
			writes:  []servicetest.Request{request(servicetest.Update, "web")},
			events:  []string{"Normal ServiceUpdate"},
		},
		{
			name:    "with Patch, a change is a patch",
			patch:   true,
			desired: nodePort,
			writes:  []servicetest.Request{request(servicetest.Patch, "web")},
			events:  []string{"Normal ServiceUpdate"},
		},
		{
			name:    "a rename creates and then prunes",
			desired: service("shop", "new"),
			writes:  []servicetest.Request{request(servicetest.Create, "new"), request(servicetest.Delete, "web")},
			events:  []string{"Normal ServiceCreate", "Normal ServiceDelete"},
		},
		{
			name:    "a recreate that a dry run refuses deletes nothing",
			desired: web(func(spec *corev1.ServiceSpec) { spec.ClusterIP = "192.0.2.1" }),
			events:  []string{"Warning ServiceRecreateFailed"},
			err:     "192.0.2.1",
		},
		{
			name:         "a conflict holds the prune back, and is looked at again later",
			desired:      service("shop", "foreign"),
			events:       []string{"Warning ServiceConflict", "Normal ServiceWait"},
			requeueAfter: time.Minute,
		},
		{
			name:    "an invalid Service waits for an edit",
			desired: web(func(spec *corev1.ServiceSpec) { spec.Ports[0].Port = -1 }),
			events:  []string{"Warning ServiceInvalid"},
		},
		{
			name:    "a failed write is an error",
			desired: nodePort,
			fault:   servicetest.FailBefore(errors.New("down")),
			writes:  []servicetest.Request{request(servicetest.Update, "web")},
			events:  []string{"Warning ServiceUpdateFailed"},
			err:     "down",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster, server := newCluster(service("shop", "foreign"))
			recorder := events.NewFakeRecorder(10)
			services := controllerruntime.NewForClient(cluster, controllerruntime.Options{
				Name:     "web",
				Patch:    c.patch,
				Recorder: recorder,
				Plan:     plan.Options{Prune: true, Recreate: plan.RecreateAlways},
			})
			_, err := services.Reconcile(t.Context(), deployment(), []*corev1.Service{service("shop", "web")})
			require.NoError(t, err)
			require.Equal(t, []string{"Normal ServiceCreate"}, drain(recorder))
			server.Reset()
			server.Inject(1, c.fault)

			result, err := services.Reconcile(t.Context(), deployment(), []*corev1.Service{c.desired})

			if c.err == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.err)
			}
			assert.Equal(t, reconcile.Result{RequeueAfter: c.requeueAfter}, result)
			assert.Equal(t, fmt.Sprint(c.writes), fmt.Sprint(server.Writes()))
			assert.Equal(t, c.events, drain(recorder))
		})
	}
}

func TestReportTakesAnErrorFromBuildingDesired(t *testing.T) {
	problem := field.Invalid(field.NewPath("spec", "port"), "100%s", strings.Repeat("é", 2000))
	for _, c := range []struct {
		name                    string
		err                     error
		fails, terminal, warned bool
	}{
		{name: "a skipped workload is no error", err: fmt.Errorf("generate: %w", &servicegen.SkipError{})},
		{
			name:  "an InvalidError is not retried",
			err:   &servicegen.InvalidError{Errors: field.ErrorList{problem}},
			fails: true, terminal: true, warned: true,
		},
		{name: "a field error is not retried", err: problem, fails: true, terminal: true, warned: true},
		{name: "any other error is retried", err: errors.New("down"), fails: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster, _ := newCluster()
			recorder := events.NewFakeRecorder(1)
			services := controllerruntime.NewForClient(cluster, controllerruntime.Options{Recorder: recorder})

			result, err := services.Report(deployment(), apply.Result{}, c.err)

			assert.Zero(t, result)
			assert.Equal(t, c.fails, errors.Is(err, c.err))
			assert.Equal(t, c.fails, err != nil)
			assert.Equal(t, c.terminal, errors.Is(err, reconcile.TerminalError(nil)))
			require.Equal(t, c.warned, len(recorder.Events) == 1)
			if c.warned {
				note, isWarning := strings.CutPrefix(<-recorder.Events, "Warning ServiceInvalid ")
				assert.True(t, isWarning)
				assert.Contains(t, note, `spec.port: Invalid value: "100%s"`)
				assert.LessOrEqual(t, len(note), 1024)
				assert.True(t, utf8.ValidString(note))
			}
		})
	}
}

// Cache is a typed custom resource, whose TypeMeta clients leave empty.
type Cache struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              appsv1.DeploymentSpec `json:"spec"`
}

func (c *Cache) DeepCopyObject() runtime.Object {
	return &Cache{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy(), Spec: *c.Spec.DeepCopy()}
}

func TestACustomResourcesKindComesFromTheScheme(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	scheme.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &Cache{})
	server := servicetest.NewServer(servicetest.Options{})
	cluster := servicefake.Wrap(fake.NewClientBuilder().WithScheme(scheme).Build(), server)
	services := controllerruntime.NewForClient(cluster, controllerruntime.Options{})
	owner := &Cache{ObjectMeta: deployment().ObjectMeta, Spec: deployment().Spec}

	desired, err := services.Generate(owner, servicegen.Options{})
	require.NoError(t, err)
	_, err = services.Reconcile(t.Context(), owner, desired)
	require.NoError(t, err)

	ref := metav1.GetControllerOf(server.Services()[0])
	assert.Equal(t, "example.com/v1", ref.APIVersion)
	assert.Equal(t, "Cache", ref.Kind)
}

func TestABadOwnerIsRefusedBeforeAnyRequest(t *testing.T) {
	for _, c := range []struct {
		name  string
		owner client.Object
		opts  plan.Options
		want  string
	}{
		{name: "nil", want: "the owner is nil"},
		{name: "a nil pointer", owner: (*appsv1.Deployment)(nil), want: "the owner is nil"},
		{name: "a kind that the Scheme lacks", owner: &Cache{}, want: "find the owner's kind"},
		{
			name:  "a second one in the options",
			owner: deployment(),
			opts:  plan.Options{Owner: ownership.Owner{Name: "other"}},
			want:  "Options.Plan.Owner",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster, server := newCluster()
			services := controllerruntime.NewForClient(cluster, controllerruntime.Options{Plan: c.opts})
			_, err := services.Reconcile(t.Context(), c.owner, []*corev1.Service{service("shop", "web")})
			assert.ErrorContains(t, err, c.want)
			_, err = services.Teardown(t.Context(), c.owner)
			assert.ErrorContains(t, err, c.want)
			assert.Empty(t, server.Requests())
		})
	}
}
