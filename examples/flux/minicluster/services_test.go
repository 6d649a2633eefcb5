package minicluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/examples/flux/minicluster"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func cluster(sidecar minicluster.Container) *minicluster.MiniCluster {
	return &minicluster.MiniCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "c", UID: "u"},
		Containers: []minicluster.Container{{Name: "flux", RunFlux: true}, sidecar},
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	for want, sidecar := range map[string]minicluster.Container{
		"Services[1].spec.ports[0].port": {Name: "a", Ports: []int32{65536}},
		"Services[1].metadata.name":      {Name: "a_b", Ports: []int32{1}},
	} {
		server := servicetest.NewServer(servicetest.Options{})
		_, err := minicluster.Reconcile(t.Context(), server, cluster(sidecar), false)
		assert.Contains(t, fixture.InvalidPaths(err), want)
		assert.Empty(t, server.Requests())
	}
}

func TestALaggingCacheIsNoFailureAndEveryServiceBlocksItsOwner(t *testing.T) {
	server := servicetest.NewServer(servicetest.Options{})
	lagging := apply.Funcs{GetFunc: servicetest.Cache().Get, CreateFunc: server.Create}
	for range 2 {
		_, err := minicluster.Reconcile(
			t.Context(),
			lagging,
			cluster(minicluster.Container{Name: "a", Ports: []int32{1}}),
			false,
		)
		require.NoError(t, err)
	}
	require.Len(t, server.Services(), 2)
	for _, svc := range server.Services() {
		assert.Equal(t, fixture.YAML[[]metav1.OwnerReference](
			"[{apiVersion: flux-framework.org/v1alpha2, kind: MiniCluster, name: c, uid: u, controller: true, blockOwnerDeletion: true}]",
		), svc.OwnerReferences)
	}
}
