package servicegen_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen"
)

// An override with an empty map says nothing either, but takes the long way.
func TestTheShortCutForAnEmptyOverrideGivesWhatTheLongWayDoes(t *testing.T) {
	roll := rand.New(rand.NewPCG(1, 1)).IntN
	w := servicegen.Workload{
		Namespace: fixture.Namespace, Name: "web",
		Containers: []servicegen.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}},
	}
	valid := 0
	for range fixture.Cases(2000) {
		like := fixture.RandomService(roll, "web")
		if roll(3) == 0 {
			fixture.RandomDamage(roll, like)
		}
		generate := func(override servicegen.Override) ([]*corev1.Service, error) {
			template := servicegen.Template{
				Labels: like.Labels, Annotations: like.Annotations, Spec: like.Spec, NoSelector: len(like.Spec.Selector) == 0,
				Override: &override,
			}
			return servicegen.Generate(w, servicegen.Options{Services: []servicegen.Template{template}})
		}

		got, gotErr := generate(servicegen.Override{})
		want, wantErr := generate(servicegen.Override{Labels: map[string]string{}})

		require.Equal(t, wantErr, gotErr)
		require.Equal(t, want, got)
		valid += len(got)
	}
	require.Positive(t, valid)
}
