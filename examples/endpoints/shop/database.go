// Package shop is the Service code of an operator whose database runs outside the cluster.
package shop

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate/syncer"
)

const manager = "shop.example.com"

// databaseNetwork is where the addresses that users name have to be.
var databaseNetwork = netip.MustParsePrefix("192.0.2.0/24")

// Cluster has the client.
type Cluster struct {
	Services apply.Client
}

// PublishDatabase makes the Service shop/db lead to the addresses.
func (c Cluster) PublishDatabase(ctx context.Context, addresses []string) ([]plan.Event, error) {
	desired := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "sql", Port: 5432}}},
	}

	var backends []endpoints.Backend
	for _, address := range addresses {
		backends = append(backends, endpoints.Backend{Address: address})
	}
	opts := plan.Options{Ownership: ownership.Policy{Name: manager}}
	result, err := apply.Reconcile(ctx, c.Services, nil, opts, apply.Member{
		Service:   desired,
		Backends:  backends,
		Endpoints: endpoints.Options{Allow: databaseNetwork.Contains},
	})
	return result.Events(), err
}

// MirrorDatabase makes edge/db lead to wherever shop/db does.
func (c Cluster) MirrorDatabase(ctx context.Context) ([]plan.Event, error) {
	mirrors := syncer.Mirrors{
		Source: c.Services, SourceSlices: c.Services.EndpointsClient(),
		Target: c.Services, TargetSlices: c.Services.EndpointsClient(),
		Endpoints: endpoints.Options{Manager: manager, Allow: databaseNetwork.Contains},
	}
	source := types.NamespacedName{Namespace: "shop", Name: "db"}
	result, err := mirrors.Reconcile(ctx, source, []types.NamespacedName{{Namespace: "edge", Name: "db"}})
	return result.Events(), err
}
