package svckit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// Whoever may edit a Service may edit what we store on it. The input of these targets is
// one such edit: an annotation's key, a space, and its value.

func annotated(svc *corev1.Service, edit string) *corev1.Service {
	key, value, _ := strings.Cut(edit, " ")
	svc = svc.DeepCopy()
	metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value)
	return svc
}

// No annotation makes a plan delete a Service that is desired.
func FuzzAnnotationsOfAPlan(f *testing.F) {
	opts := plan.Options{Owner: fixture.Owner("main"), Prune: true}
	desired := fixture.Services("web: type: LoadBalancer, labels: {tier: gold}")
	stored := fixture.Must(plan.Compute(desired, nil, opts)).Steps[0].Service
	seeds := []string{
		"svckit/claim " + stored.Annotations["svckit/claim"] + "~;~",
		"svckit/claim v1;~name=%41#;~kind=~%0a~",
		"svckit/managed v1;annotations=~a,~;labels=tier;spec=~,~",
		"svckit/managed v1;labels=~1#,~tier;references=~%41#,~z",
		"svckit/recreate v1;0000000000000000;~\n~",
		corev1.AnnotationLoadBalancerSourceRangesKey + " ~,~",
	}
	fixture.FuzzInLinearMemory(f, 500, seeds, func(t *testing.T, edit string) {
		live := annotated(stored, edit)
		ownership.OwnersOf(live, opts.Owner.GVK.GroupKind())
		for _, step := range fixture.Must(plan.Compute(desired, []*corev1.Service{live}, opts)).Steps {
			require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
		}
	})
}

// No annotation, on either side, makes a sync delete one of a pair that is whole.
func FuzzAnnotationsOfASync(f *testing.F) {
	opts := translate.Options{Scheme: fixture.Must(translate.FlatScheme("red", "host")), Trusted: true}
	key, source := fixture.Key("web"), fixture.Web("type: LoadBalancer, labels: {a: b}")
	target := fixture.Must(translate.Sync(translate.Pair{Key: key, Source: source}, opts))[0].Plan.Steps[0].Service
	seeds := []string{
		"svckit/agreed " + target.Annotations["svckit/agreed"] + "~;~",
		"svckit/agreed v1;0;0;0~;metadata.labels[k#]=1:2~",
		"svckit/received v1;0;0;0~;metadata.labels[k#]=1~",
		"svckit/source " + target.Annotations["svckit/source"] + "~/~",
		`svckit/restore v1;{"metadata":{"namespace":"shop","name":"web"},"spec":{"ports":[~{},~{}]}}`,
		`svckit/restore v1;~{"a":~1~}~`,
		"example.com/reference shop/~web~",
		corev1.AnnotationLoadBalancerSourceRangesKey + " ~,~",
	}
	fixture.FuzzInLinearMemory(f, 2000, seeds, func(t *testing.T, edit string) {
		editedSource, editedTarget := annotated(source, edit), annotated(target, edit)
		for _, pair := range []translate.Pair{
			{Key: key, Source: editedSource, Target: target},
			{Key: key, Source: source, Target: editedTarget},
		} {
			planned, _ := translate.Sync(pair, opts) // A source that is refused has no plans.
			for _, p := range planned {
				for _, step := range p.Plan.Steps {
					require.NotContains(t, []plan.Action{plan.Delete, plan.Recreate}, step.Action)
				}
			}
		}

		// These are only measured. FuzzStoredAnnotations and FuzzReference check what they give.
		_, _ = translate.Sync(translate.Pair{Key: key, Target: editedTarget}, opts)
		_, _ = translate.SourceRanges(editedSource, "")
		_, value, _ := strings.Cut(edit, " ")
		_, _ = translate.ParseReference(value)
	})
}
