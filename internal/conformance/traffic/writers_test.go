//go:build linux

package traffic

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// writer is a way to keep a Deployment's Services.
type writer string

const (
	// operator is the README's.
	operator writer = "operator"
	// clientGo is package apply over client-go.
	clientGo writer = "client-go"
	// plainUpdate has no svckit in it.
	plainUpdate writer = "plain"
)

// writers runs the writer of each scene that has these rights, whenever its Deployment or one of
// its Services changes.
type writers struct {
	rights    rights
	rig       *rig
	services  *controllerruntime.Services
	clientset *kubernetes.Clientset
	plain     client.Client
}

func (r *rig) startWriters(t *testing.T, granted rights) {
	config := r.pausing(1)
	config.Impersonate.UserName = r.userWith(t, granted)

	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	opts.Controller.MaxConcurrentReconciles = 100
	manager := fixture.Must(ctrl.NewManager(config, opts))
	w := &writers{
		rights:    granted,
		rig:       r,
		services:  fixture.Must(controllerruntime.New(manager, controllerruntime.Options{Name: web, Plan: planOptions()})),
		clientset: kubernetes.NewForConfigOrDie(config),
		plain:     fixture.Must(client.New(r.pausing(1), client.Options{})),
	}
	require.NoError(t, ctrl.NewControllerManagedBy(manager).Named(config.Impersonate.UserName).
		For(&appsv1.Deployment{}).Owns(&corev1.Service{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), w)))
	background(t, manager.Start)
}

// planOptions allow the recreates that a change of being headless needs.
func planOptions() plan.Options { return plan.Options{Prune: true, Recreate: plan.RecreateIfLossless} }

func (w *writers) Reconcile(ctx context.Context, d *appsv1.Deployment) (result ctrl.Result, err error) {
	s := w.rig.sceneIn(d.Namespace)
	if s == nil || s.rights != w.rights {
		return ctrl.Result{}, nil
	}
	s.mutex.Lock()
	a := s.stages[fixture.Must(strconv.Atoi(d.Annotations[stageAnnotation]))]
	s.mutex.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx = context.WithValue(ctx, passKey{}, &mortalPass{cancel: cancel})
	switch s.writer {
	case operator:
		result, err = w.asOperator(ctx, d, a)
	case clientGo:
		result, err = w.throughClientGo(ctx, d, a)
	case plainUpdate:
		err = writePlainly(ctx, w.plain, d, a)
	}
	if err != nil {
		s.note("the pass failed: %v", err)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.lastPass = pass{}
	if err == nil {
		s.lastPass = pass{version: d.ResourceVersion, wantsAnother: !result.IsZero()}
	}
	return result, err
}

func (w *writers) asOperator(ctx context.Context, d *appsv1.Deployment, a app) (ctrl.Result, error) {
	desired, err := w.services.Generate(d, servicegen.Options{Services: a.services})
	if err != nil {
		return w.services.Report(d, apply.Result{}, err)
	}
	return w.services.Reconcile(ctx, d, desired, a.members(desired)...)
}

func (w *writers) throughClientGo(ctx context.Context, d *appsv1.Deployment, a app) (ctrl.Result, error) {
	workload, err := servicegen.FromObject(d)
	if err != nil {
		return ctrl.Result{}, err
	}
	desired, err := servicegen.Generate(workload, servicegen.Options{Services: a.services})
	if err != nil {
		return ctrl.Result{}, err
	}
	opts := planOptions()
	opts.Owner = workload.Owner
	opts.Ownership.Name = web
	c := apply.ClientGo(w.clientset.CoreV1().Services)
	c.Endpoints = apply.WithLeftovers(
		apply.ClientGoEndpoints(w.clientset.DiscoveryV1().EndpointSlices),
		w.clientset.CoreV1().Endpoints,
	)
	result, err := apply.Reconcile(ctx, c, desired, opts, a.members(desired)...)
	after, err := result.Retry(err)
	return ctrl.Result{RequeueAfter: after}, err
}

// members gives the app's backend to each Service.
func (a app) members(desired []*corev1.Service) []apply.Member {
	if !a.backend.IsValid() {
		return nil
	}
	var members []apply.Member
	for _, svc := range desired {
		members = append(members, apply.Member{
			Service:   svc,
			Backends:  []endpoints.Backend{{Address: a.backend.String()}},
			Endpoints: endpoints.Options{Allow: podRange.Contains},
		})
	}
	return members
}
