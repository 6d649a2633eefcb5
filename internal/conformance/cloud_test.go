package conformance

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configs "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/cloudtest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

func TestBesideALoadBalancerController(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T) apply.Client { return collected.use(t).services() })
}

func TestMoveOutAfterARecreateLeavesOthersKeys(t *testing.T) {
	c, web := collected.use(t), fixture.Key("web")
	typed := c.clientset.CoreV1().Services
	operator := apply.ClientGo(apply.WithFieldManager(typed, "operator"))
	opts := plan.Options{Recreate: plan.RecreateIfLossless}
	reconcile(t, operator, fixture.Services("web"), opts)
	edit(t, apply.ClientGo(apply.WithFieldManager(typed, "admin")), web, cloudtest.Annotated("example.com/dns", "a"))
	headless := fixture.Web("clusterIP: None")
	headless.Labels = map[string]string{"added": "by-the-recreate"}
	desired := []*corev1.Service{headless}
	require.Equal(t, []plan.Action{plan.Recreate}, actions(reconcile(t, operator, desired, opts)))

	fixture.Must(apply.MoveOut(t.Context(), operator, desired, opts, plan.MoveOutOptions{ApplyManager: "operator"}))
	spec := configs.ServiceSpec().WithClusterIP("None").WithPorts(configs.ServicePort().WithName("http").WithPort(80))
	applied := fixture.Must(typed(web.Namespace).Apply(t.Context(),
		configs.Service(web.Name, web.Namespace).WithSpec(spec), metav1.ApplyOptions{FieldManager: "operator"}))

	require.Equal(t, map[string]string{"example.com/dns": "a"}, applied.Annotations)
	require.Empty(t, applied.Labels, "what was ours is the old code's to remove")
}
