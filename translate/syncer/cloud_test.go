package syncer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/cloudtest"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

func TestATargetKeepsItsKindOnlyUntilTheCloudHasCleanedUp(t *testing.T) {
	tenant, host := servicetest.NewServer(servicetest.Options{}), servicetest.NewServer(servicetest.Options{})
	scheme := fixture.Must(translate.OneToOneScheme("blue", "blue-"))
	services := &syncer.Syncer{Source: tenant, Target: host, Options: translate.Options{Scheme: scheme, Trusted: true}}
	cloud, web := &cloudtest.Controller{Client: host, Delay: 3}, fixture.Key("web")
	settle := func() {
		for range 10 {
			fixture.Must(services.Sync(t.Context(), web))
			require.NoError(t, cloud.Round(t.Context()))
		}
	}
	require.NoError(t, tenant.Seed(cloudtest.Web(cloudtest.Annotated(cloudtest.KindKey, "nlb"))))
	settle()
	require.Len(t, cloud.Balancers, 1)

	require.NoError(t, tenant.Edit(web, func(svc *corev1.Service) {
		cloudtest.ClusterIP(svc)
		delete(svc.Annotations, cloudtest.KindKey)
	}))
	host.Reset()
	settle()

	assert.Empty(t, cloud.Balancers)
	assert.Len(t, host.Writes(), 3, "the type, the cloud's finalizer, and the annotation")
	assert.NotContains(t, tenant.Service(web).Annotations, cloudtest.KindKey)
	assert.NotContains(t, host.Services()[0].Annotations, cloudtest.KindKey)
}
