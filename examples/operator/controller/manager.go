// Package controller is a controller-runtime operator that gives annotated
// workloads their Services.
package controller

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

const name = "svckit-operator"

// Options are how the operator treats its Services.
func Options() controllerruntime.Options {
	return controllerruntime.Options{
		Name: name,
		Plan: plan.Options{Prune: true, Recreate: plan.RecreateIfLossless},
	}
}

// NewManager returns a manager with a controller for each kind of workload.
func NewManager(config *rest.Config, opts ctrl.Options) (ctrl.Manager, error) {
	kinds := []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}}
	opts.LeaderElectionID = name
	opts.LeaderElectionReleaseOnCancel = true
	// Services keep their managedFields, which a recreate has to put back.
	opts.Cache.ByObject = map[client.Object]cache.ByObject{}
	for _, kind := range kinds {
		opts.Cache.ByObject[kind] = cache.ByObject{Transform: cache.TransformStripManagedFields()}
	}
	manager, err := ctrl.NewManager(config, opts)
	if err != nil {
		return nil, err
	}
	services, err := controllerruntime.New(manager, Options())
	if err != nil {
		return nil, err
	}

	// Changes of status bear on no Service.
	edited := builder.WithPredicates(
		predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}),
	)
	for _, kind := range kinds {
		reconciler := &Reconciler{Client: manager.GetClient(), Services: services, Kind: kind}
		err := ctrl.NewControllerManagedBy(manager).For(kind, edited).Owns(&corev1.Service{}).Complete(reconciler)
		if err != nil {
			return nil, err
		}
	}
	return manager, manager.AddHealthzCheck("ping", healthz.Ping)
}
