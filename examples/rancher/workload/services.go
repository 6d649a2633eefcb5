// Package workload is the Service code of Rancher's workload controller, on svckit.
// ../README.md says how it differs from the original.
package workload

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/rancher"
)

// Reconcile gives a workload its Services. One that Rancher skips keeps what it has.
func Reconcile(ctx context.Context, client apply.Client, obj metav1.Object) (apply.Result, error) {
	w, err := servicegen.FromObject(obj)
	if err != nil {
		return apply.Result{}, err
	}
	desired, err := rancher.Generate(w, rancher.Options{})
	if errors.As(err, new(*servicegen.SkipError)) {
		return apply.Result{}, nil
	}
	if err != nil {
		return apply.Result{}, err
	}
	return apply.Reconcile(ctx, client, desired, rancher.PlanOptions(w))
}

// ShowEndpoints notes on a stored Service how to reach it from outside.
func ShowEndpoints(ctx context.Context, applier apply.Applier, svc *corev1.Service) (*corev1.Service, error) {
	value, changed := rancher.PublicEndpoints(svc, "")
	if !changed {
		return svc, nil
	}
	noted := svc.DeepCopy()
	metav1.SetMetaDataAnnotation(&noted.ObjectMeta, rancher.PublicEndpointsAnnotation, value)
	return applier.Update(ctx, svc, noted)
}
