// Package tenantsync is a complete syncer of one tenant's Services into a host cluster.
package tenantsync

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/translate"
)

// Add has the manager of the tenant's cluster sync its Services into the host's namespace "tenant".
func Add(tenant ctrl.Manager, host *rest.Config) (*controllerruntime.Syncer, error) {
	scheme, err := translate.FlatScheme("red", "tenant")
	if err != nil {
		return nil, err
	}
	return controllerruntime.AddSyncer(tenant, host, controllerruntime.SyncOptions{
		Name:       "tenantsync",
		Namespaces: []string{"tenant"},
		Translate: translate.Options{Scheme: scheme, Untrusted: &translate.Untrusted{
			Types: []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeLoadBalancer},
		}},
	})
}
