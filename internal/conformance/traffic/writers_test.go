//go:build linux

package traffic

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// writer is a way to keep a Deployment's Services.
type writer string

const (
	// operator is the README's, with the rights of the example operator.
	operator writer = "operator"
	// clientGo is package apply over client-go, with the same rights.
	clientGo writer = "client-go"
	// plainUpdate has no svckit in it.
	plainUpdate writer = "plain"
)

// writers runs each scene's writer whenever its Deployment or one of its Services changes.
type writers struct {
	rig       *rig
	services  *controllerruntime.Services
	clientset *kubernetes.Clientset
	plain     client.Client
}

func (r *rig) startWriters(t *testing.T) {
	manifests := fixture.Must(os.ReadFile("../../../examples/operator/config/rbac.yaml"))
	for text := range strings.SplitSeq(string(manifests), "\n---\n") {
		require.NoError(
			t,
			r.client.Create(t.Context(), &unstructured.Unstructured{Object: fixture.YAML[map[string]any](text)}),
		)
	}
	config := r.pausing(1)
	config.Impersonate.UserName = "system:serviceaccount:svckit-system:svckit-operator"

	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	opts.Controller.MaxConcurrentReconciles = 100
	manager := fixture.Must(ctrl.NewManager(config, opts))
	w := &writers{
		rig:       r,
		services:  fixture.Must(controllerruntime.New(manager, controllerruntime.Options{Name: web, Plan: planOptions()})),
		clientset: kubernetes.NewForConfigOrDie(config),
		plain:     fixture.Must(client.New(r.pausing(1), client.Options{})),
	}
	require.NoError(t, ctrl.NewControllerManagedBy(manager).For(&appsv1.Deployment{}).Owns(&corev1.Service{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), w)))
	background(t, manager.Start)
}

// planOptions allow the recreates that a change of being headless needs.
func planOptions() plan.Options { return plan.Options{Prune: true, Recreate: plan.RecreateIfLossless} }

func (w *writers) Reconcile(ctx context.Context, d *appsv1.Deployment) (result ctrl.Result, err error) {
	s := w.rig.sceneIn(d.Namespace)
	if s == nil {
		return ctrl.Result{}, nil
	}
	s.mutex.Lock()
	a := s.stages[fixture.Must(strconv.Atoi(d.Annotations[stageAnnotation]))]
	s.mutex.Unlock()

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
		return result, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.lastPass = pass{version: d.ResourceVersion, wantsAnother: !result.IsZero()}
	return result, nil
}

func (w *writers) asOperator(ctx context.Context, d *appsv1.Deployment, a app) (ctrl.Result, error) {
	desired, err := w.services.Generate(d, servicegen.Options{Services: a.services})
	if err != nil {
		return w.services.Report(d, apply.Result{}, err)
	}
	return w.services.Reconcile(ctx, d, desired)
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
	c.Endpoints = apply.ClientGoEndpoints(w.clientset.DiscoveryV1().EndpointSlices)
	result, err := apply.Reconcile(ctx, c, desired, opts)
	after, err := result.Retry(err)
	return ctrl.Result{RequeueAfter: after}, err
}
