//go:build linux

package traffic

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/translate/syncer"
)

// mirrorName is that of the mirror of a scene's Service, in the same namespace.
const mirrorName = "mirror"

var mirrorCases = []struct {
	name string
	play func(s *scene)
}{
	{name: "the source's pods roll", play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(mirrorName, 8080)
		s.change(app{ports: http8080, labels: map[string]string{"version": "2"}})
		s.rollOut()
	}},
	{name: "the source's port is renamed", play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Name: "http", Port: 8080})})
		s.watch(mirrorName, 8080)
		s.change(app{ports: http8080, services: listing(corev1.ServicePort{Name: "web", Port: 8080})})
		until(s.t, "the mirror has the new name", func() bool { return s.service(mirrorName).Spec.Ports[0].Name == "web" })
	}},
	{name: "the source's unnamed port is named", play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Port: 8080})})
		s.watch(mirrorName, 8080)
		s.change(app{ports: http8080, services: listing(corev1.ServicePort{Name: "web", Port: 8080})})
		until(s.t, "the mirror has the name", func() bool { return s.service(mirrorName).Spec.Ports[0].Name == "web" })
	}},
	// The probe stays with the first cluster IP.
	{name: "the source is recreated", play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(mirrorName, 8080)
		before := s.service(mirrorName)
		s.change(app{ports: http8080, services: templates{{Name: "elsewhere"}}})
		isMissed := func() bool { return metav1.HasAnnotation(s.service(mirrorName).ObjectMeta, "svckit/source-missing") }
		until(s.t, "the source is missed", isMissed)
		s.change(app{ports: http8080})
		until(s.t, "the source is back", func() bool { return !isMissed() })
		assert.Equal(s.t, before.Spec.ClusterIP, s.service(mirrorName).Spec.ClusterIP)
	}},
}

// playMirrorCases writes each source by plain updates, whose own gaps must not reach the mirror.
func playMirrorCases(t *testing.T, r *rig) {
	var namespaces sync.Map // Those of these cases.
	var opts ctrl.Options
	opts.Metrics.BindAddress = "0"
	opts.Controller.MaxConcurrentReconciles = len(mirrorCases)
	manager := fixture.Must(ctrl.NewManager(r.pausing(1), opts))
	mirrors := syncer.Mirrors{Endpoints: endpoints.Options{Manager: "mirror.example.com"}}
	require.NoError(
		t,
		controllerruntime.AddMirrors(manager, nil, mirrors, func(source *corev1.Service) []types.NamespacedName {
			if _, isOurs := namespaces.Load(source.Namespace); !isOurs || source.Name != web {
				return nil
			}
			return []types.NamespacedName{{Namespace: source.Namespace, Name: mirrorName}}
		}),
	)
	background(t, manager.Start)

	for _, c := range mirrorCases {
		t.Run("mirror/"+c.name, func(t *testing.T) {
			t.Parallel()
			s := r.newScene(t, plainUpdate, onServices)
			namespaces.Store(s.namespace, true)
			c.play(s)
			s.finish()
			for _, n := range r.nodes {
				count := s.total(n.mode)
				t.Logf("%s: %d of %d connections failed", n.mode, count.failed, count.tried)
				assert.Zero(t, count.failed, "%s: first at %s", n.mode, count.firstFailure)
			}
		})
	}
}
