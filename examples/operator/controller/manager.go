// Package controller is a controller-runtime operator that gives annotated
// workloads their Services.
package controller

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const name = "svckit-operator"

// NewManager returns a manager with a controller for each kind of workload.
func NewManager(config *rest.Config, opts ctrl.Options) (ctrl.Manager, error) {
	serverVersion, err := discoverVersion(config)
	if err != nil {
		return nil, fmt.Errorf("ask the API server for its version: %w", err)
	}
	opts.LeaderElectionID, opts.LeaderElectionReleaseOnCancel = name, true
	opts.Cache.DefaultTransform = cache.TransformStripManagedFields()
	manager, err := ctrl.NewManager(config, opts)
	if err != nil {
		return nil, err
	}
	// Changes of status bear on no Service.
	edited := builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}} {
		reconciler := &Reconciler{Client: manager.GetClient(), Events: manager.GetEventRecorder(name), Kind: kind, ServerVersion: serverVersion}
		if err := ctrl.NewControllerManagedBy(manager).For(kind, edited).Owns(&corev1.Service{}).Complete(reconciler); err != nil {
			return nil, err
		}
	}
	return manager, manager.AddHealthzCheck("ping", healthz.Ping)
}

func discoverVersion(config *rest.Config) (*version.Version, error) {
	c, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	info, err := c.ServerVersion()
	if err != nil {
		return nil, err
	}
	return version.ParseGeneric(info.GitVersion)
}
