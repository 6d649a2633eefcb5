package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

func TestPure(t *testing.T) {
	t.Run("FromObject", func(t *testing.T) {
		for _, input := range []func() metav1.Object{
			func() metav1.Object { return nil },
			func() metav1.Object { return (*appsv1.Deployment)(nil) },
			func() metav1.Object { return &corev1.ReplicationController{} },
			func() metav1.Object { return object("batch/v1", "Job", "labels: {a: b}", "{"+podTemplate+"}") },
			func() metav1.Object {
				return &appsv1.Deployment{ObjectMeta: fixture.Web("labels: {a: b}, annotations: {c: d}").ObjectMeta, Spec: fixture.YAML[appsv1.DeploymentSpec](standard)}
			},
		} {
			assert.NoError(t, fixture.Impurity(input, func(obj metav1.Object) []any {
				w, err := servicegen.FromObject(obj)
				_, customErr := servicegen.FromKind(obj, fixture.Owner("").GVK)
				return []any{w, err, customErr}
			}))
		}
	})
	t.Run("Generate", func(t *testing.T) {
		type in struct {
			w    servicegen.Workload
			opts servicegen.Options
		}
		for _, input := range []func() in{
			func() in { return in{} },
			func() in {
				return in{workload("replicas: 2"), servicegen.Options{Services: templates{
					{PerPod: true, Labels: keys{"a": "b"}, ExtraSelector: keys{"c": "d"}},
					{Annotations: keys{"a": "b"}, Spec: spec("selector: {app: web}, externalIPs: [192.0.2.1], ports: [{port: 1, appProtocol: x}, {port: 2}]")},
				}}}
			},
		} {
			assert.NoError(t, fixture.Impurity(input, func(in in) []any {
				services, err := servicegen.Generate(in.w, in.opts)
				return []any{services, err}
			}))
		}
	})
	t.Run("Validate and ApplyOverride", func(t *testing.T) {
		for _, input := range []func() [2]*corev1.Service{
			func() [2]*corev1.Service { return [2]*corev1.Service{nil, {}} },
			func() [2]*corev1.Service {
				return [2]*corev1.Service{fixture.Web("labels: {'a a': b, 'c c': d, 'e e': f}, externalIPs: [x], clusterIP: a, clusterIPs: [b]"), {}}
			},
			func() [2]*corev1.Service {
				return [2]*corev1.Service{fixture.Web("labels: {a: b}, ports: [{port: 80, appProtocol: x}]"), fixture.Web("labels: {c: d}, ports: [{port: 80}, {port: 81, appProtocol: z}]")}
			},
		} {
			assert.NoError(t, fixture.Impurity(input, func(in [2]*corev1.Service) []any {
				svc, err := servicegen.ApplyOverride(
					in[0],
					servicegen.Override{Labels: in[1].Labels, Spec: in[1].Spec},
					servicegen.OverrideOptions{Allow: []servicegen.Field{"spec.selector", "spec.externalIPs"}},
				)
				return []any{svc, err, servicegen.Validate(in[0], servicegen.ValidateOptions{})}
			}))
		}
	})
}
