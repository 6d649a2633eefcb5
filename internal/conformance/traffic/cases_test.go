//go:build linux

package traffic

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/servicegen"
)

var repeat = flag.Int("repeat", 1, "how often to run each case")

type (
	containerPorts = []corev1.ContainerPort
	servicePorts   = []corev1.ServicePort
	templates      = []servicegen.Template
)

var (
	http8080 = containerPorts{{Name: "http", ContainerPort: 8080}}
	http9090 = containerPorts{{Name: "http", ContainerPort: 9090}}
	web8080  = containerPorts{{Name: "web", ContainerPort: 8080}}
)

// listing returns one Service with ports that its author lists.
func listing(ports ...corev1.ServicePort) templates {
	return templates{{Spec: corev1.ServiceSpec{Ports: ports}}}
}

// selectorless is listing for a Service without a selector.
func selectorless(ports ...corev1.ServicePort) templates {
	return templates{{NoSelector: true, Spec: corev1.ServiceSpec{Ports: ports}}}
}

// Through svckit no case may drop a connection. Through a plain update each must, unless it is
// harmless: that is the proof that the case can fail.
var cases = []struct {
	name string
	// harmless marks a change that a plain update makes without a loss too.
	harmless bool
	needs    rights
	play     func(s *scene)
}{
	{name: "pods roll", harmless: true, play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		s.change(app{ports: http8080, labels: map[string]string{"version": "2"}})
		s.rollOut()
	}},
	{name: "the type changes", harmless: true, play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		s.change(app{ports: http8080, services: templates{{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}}}})
	}},
	{name: "a container port is renumbered", play: func(s *scene) {
		s.start(app{ports: http8080})
		old := s.watch(web, 8080)
		s.change(app{ports: http9090})
		s.replaceOnePod()
		old.stop() // The port goes with the last old pod.
		s.rollOut()
		s.watch(web, 9090)
	}},
	{name: "a container port is renumbered behind a fixed port", play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Port: 80, TargetPort: intstr.FromInt32(8080)})})
		s.watch(web, 80)
		s.change(app{ports: http9090, services: listing(corev1.ServicePort{Port: 80, TargetPort: intstr.FromInt32(9090)})})
		s.rollOut()
	}},
	{name: "a paused template changes its port", play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		s.change(app{ports: http9090, paused: true})
	}},
	{name: "a paused template loses its only port", play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		s.change(app{paused: true})
	}},
	{name: "the selector narrows with the template", play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		narrow := map[string]string{"app": web, "tier": "front"}
		s.change(app{ports: http8080, labels: narrow, services: templates{{Spec: corev1.ServiceSpec{Selector: narrow}}}})
		s.rollOut()
	}},
	{name: "a container port is renamed behind a fixed port", play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Port: 80, TargetPort: intstr.FromString("http")})})
		s.watch(web, 80)
		s.change(app{ports: web8080, services: listing(corev1.ServicePort{Port: 80, TargetPort: intstr.FromString("web")})})
		s.rollOut()
	}},
	{name: "a container port is renamed", needs: forBridges, play: func(s *scene) {
		s.start(app{ports: http8080})
		s.watch(web, 8080)
		s.change(app{ports: web8080})
		s.rollOut()
	}},
	{name: "from a selector to addresses", needs: forLeftovers, play: func(s *scene) {
		port := corev1.ServicePort{Name: "http", Port: 8080}
		s.start(app{ports: http8080, services: listing(port)})
		s.watch(web, 8080)
		s.change(app{ports: http8080, services: selectorless(port), backend: s.outsideHost(8080)})
		s.finish()
		if s.writer != plainUpdate {
			until(s.t, "the leftovers are gone", func() bool { return len(s.slices()) == 1 })
			s.settle()
		}
		s.killPods()
		s.linger()
	}},
	{name: "from addresses to a selector", needs: forBackends, play: func(s *scene) {
		port := corev1.ServicePort{Name: "http", Port: 8080}
		s.start(app{noPods: true, services: selectorless(port), backend: s.outsideHost(8080)})
		s.watch(web, 8080)
		s.change(app{ports: http8080, services: listing(port)})
		s.rollOut()
	}},
	{name: "headless, then ExternalName, then a cluster IP", play: func(s *scene) {
		s.start(app{ports: http8080, services: templates{{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}}})
		s.change(app{ports: http8080, services: templates{{
			Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "web.example.com"},
		}}})
		s.change(app{ports: http8080})
		s.finish()
		if s.writer != plainUpdate {
			s.awaitAnswer(web, 8080) // Until now it had no cluster IP, so only the end can be judged.
		}
		s.watchNames(8080, web)
	}},
	{name: "a port is renamed", needs: forBridges, play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Name: "http", Port: 8080})})
		s.watch(web, 8080)
		s.change(app{ports: http8080, services: listing(corev1.ServicePort{Name: "web", Port: 8080})})
	}},
	{name: "a lone unnamed port gets a neighbour", needs: forBridges, play: func(s *scene) {
		s.start(app{ports: http8080, services: listing(corev1.ServicePort{Port: 8080})})
		s.watch(web, 8080)
		s.change(app{ports: http8080, services: listing(
			corev1.ServicePort{Name: "port-8080", Port: 8080}, corev1.ServicePort{Name: "metrics", Port: 9090},
		)})
	}},
	{name: "two Services swap node ports", play: func(s *scene) { swapNodePorts(s, "http") }},
	{name: "two Services swap the node ports of unnamed ports", play: func(s *scene) { swapNodePorts(s, "") }},
	{name: "a port without a selector is renamed", needs: forBackends, play: func(s *scene) {
		backend := s.outsideHost(8080)
		s.start(app{noPods: true, services: selectorless(corev1.ServicePort{Name: "http", Port: 8080}), backend: backend})
		s.watch(web, 8080)
		s.change(app{noPods: true, services: selectorless(corev1.ServicePort{Name: "web", Port: 8080}), backend: backend})
	}},
	{name: "the Service is renamed", needs: forBridges, play: func(s *scene) {
		s.start(app{ports: http8080, services: templates{{Name: "old"}}})
		s.awaitAnswer("old", 8080)
		s.watchNames(8080, "old", "new")
		s.change(app{ports: http8080, services: templates{{Name: "new"}}})
		until(s.t, "the old one is pruned", func() bool { return s.service("old") == nil })
	}},
}

func swapNodePorts(s *scene, portName string) {
	pinning := func(name string, nodePort int32) servicegen.Template {
		return servicegen.Template{Name: name, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeNodePort, Ports: servicePorts{{Name: portName, Port: 8080, NodePort: nodePort}},
		}}
	}
	first, second := freeNodePort(), freeNodePort()
	s.start(app{ports: http8080, services: templates{pinning("blue", first), pinning("green", second)}})
	s.watch("blue", 8080)
	s.watch("green", 8080)
	s.change(app{ports: http8080, services: templates{pinning("blue", second), pinning("green", first)}})
	until(s.t, "they have swapped", func() bool {
		blue, green := s.service("blue"), s.service("green")
		return blue != nil && green != nil &&
			blue.Spec.Ports[0].NodePort == second && green.Spec.Ports[0].NodePort == first
	})
}

func TestConnections(t *testing.T) {
	r := startRig(t)
	playMirrorCases(t, r)
	playSequences(t, r)
	for range *repeat {
		for _, c := range cases {
			for _, w := range []writer{operator, clientGo, plainUpdate} {
				t.Run(c.name+"/"+string(w), func(t *testing.T) {
					t.Parallel()
					s := r.newScene(t, w, c.needs)
					c.play(s)
					s.finish()
					for _, n := range r.nodes {
						count := s.total(n.mode)
						t.Logf("%s: %d of %d connections failed", n.mode, count.failed, count.tried)
						if w == plainUpdate && !c.harmless {
							assert.Positive(t, count.failed, "%s: the case cannot fail", n.mode)
						} else {
							assert.Zero(t, count.failed, "%s: first at %s", n.mode, count.firstFailure)
						}
					}
				})
			}
		}
	}
}
