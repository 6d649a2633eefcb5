//go:build linux

package traffic

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/servicegen"
)

const (
	// web names each scene's Deployment, and so its usual Service.
	web      = "web"
	replicas = 2
	// stageAnnotation is on the Deployment, and is the index of its app in the scene.
	stageAnnotation = "example.com/stage"
	clock           = "15:04:05.000"
)

// app is what an author wants at one time: a Deployment, and Services for it.
type app struct {
	ports []corev1.ContainerPort
	// labels are those of the pod template, besides app=web.
	labels map[string]string
	paused bool
	// noPods scales the Deployment to zero.
	noPods bool
	// services is nil for the Deployment's usual Service.
	services []servicegen.Template
	// backend, if set, is the address behind the Services that have no selector.
	backend netip.Addr
}

// scene is one run of a case, by one writer, in a namespace of its own.
type scene struct {
	*rig
	t         *testing.T
	namespace string
	writer    writer
	rights    rights
	probes    []*probe
	// pods has the host of each pod that runs.
	pods map[string]*host

	writesBegun, writesEnded atomic.Int64
	// writesUntilCrash, if positive, counts down to the write at which the writer's pass crashes.
	writesUntilCrash atomic.Int64

	mutex    sync.Mutex
	stages   []app
	lastPass pass
	history  []string
}

// pass is how a writer's pass ended.
type pass struct {
	// version is the resourceVersion of the Deployment that it saw.
	version      string
	wantsAnother bool
}

var sceneCount atomic.Int32

func (r *rig) newScene(t *testing.T, w writer, granted rights) *scene {
	s := &scene{
		rig: r, t: t, namespace: fmt.Sprint("scene-", sceneCount.Add(1)),
		writer: w, rights: granted, pods: map[string]*host{},
	}
	require.NoError(t, r.client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	r.scenes.Store(s.namespace, s)
	t.Cleanup(func() {
		r.scenes.Delete(s.namespace)
		for _, p := range s.probes {
			p.stop()
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if t.Failed() {
			t.Log("what happened:\n" + strings.Join(s.history, "\n"))
		}
	})
	return s
}

// sceneIn returns nil for a namespace whose case is over.
func (r *rig) sceneIn(namespace string) *scene {
	found, _ := r.scenes.Load(namespace)
	s, _ := found.(*scene)
	return s
}

// note adds a line to what a failed case prints.
func (s *scene) note(format string, args ...any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.history = append(s.history, time.Now().Format(clock)+" "+fmt.Sprintf(format, args...))
}

func (s *scene) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: s.namespace, Name: name}
}

// start makes the app, and runs its pods.
func (s *scene) start(a app) {
	s.change(a)
	s.rollOut()
}

// change edits the Deployment, and waits for the writer to answer. It starts no pod.
func (s *scene) change(a app) {
	s.mutex.Lock()
	stage := len(s.stages)
	s.stages = append(s.stages, a)
	s.mutex.Unlock()
	s.note("stage %d", stage)

	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: web}}
	require.NoError(s.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		_, err := controllerutil.CreateOrUpdate(s.t.Context(), s.client, d, func() error {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, stageAnnotation, strconv.Itoa(stage))
			d.Spec = a.deploymentSpec()
			return nil
		})
		return err
	}))
	until(
		s.t,
		"the Deployment is observed",
		func() bool { return s.deployment().Status.ObservedGeneration >= d.Generation },
	)
	s.settle()
}

func (a app) deploymentSpec() appsv1.DeploymentSpec {
	labels := map[string]string{"app": web}
	maps.Copy(labels, a.labels)
	spec := appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)),
		Paused:   a.paused,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": web}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeName:   nodeName,
				Containers: []corev1.Container{{Name: "app", Image: "example.com/app", Ports: slices.Clone(a.ports)}},
			},
		},
	}
	if a.noPods {
		*spec.Replicas = 0
	}
	return spec
}

// deployment is empty until the cache has it.
func (s *scene) deployment() *appsv1.Deployment {
	var d appsv1.Deployment
	_ = s.cache.Get(s.t.Context(), s.key(web), &d)
	return &d
}

func (s *scene) latestPass() pass {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lastPass
}

// settle waits until the writer has seen the Deployment as it is, Kubernetes' slices are
// up to date, and no one has written for a whole pause.
func (s *scene) settle() {
	until(s.t, "the writes end", func() bool {
		if s.latestPass().version != s.deployment().ResourceVersion || !s.slicesAreCurrent() {
			return false
		}
		ended := s.writesEnded.Load()
		require.NoError(s.t, s.pacer.pause())
		return s.writesBegun.Load() == ended && s.slicesAreCurrent()
	})
}

// finish waits until the writer has nothing left to do, which is never during a pause.
func (s *scene) finish() {
	until(s.t, "the writer asks for no further pass", func() bool {
		return !s.latestPass().wantsAnother || s.deployment().Spec.Paused
	})
	s.settle()
}

// linger gives the clients enough connections to meet each backend, since kube-proxy picks at random.
func (s *scene) linger() {
	for range 20 {
		s.pacer.tryProbes()
	}
}

// service returns nil if there is none.
func (s *scene) service(name string) *corev1.Service {
	var svc corev1.Service
	if s.cache.Get(s.t.Context(), s.key(name), &svc) != nil {
		return nil
	}
	return &svc
}

// clusterAddress returns the Service's cluster IP with the port, or nothing if it has none.
func (s *scene) clusterAddress(name string, port uint16) []netip.AddrPort {
	if svc := s.service(name); svc != nil {
		if ip, err := netip.ParseAddr(svc.Spec.ClusterIP); err == nil {
			return []netip.AddrPort{netip.AddrPortFrom(ip, port)}
		}
	}
	return nil
}

// watch waits for a port of the Service to answer at its present cluster IP, and counts the
// connections to it from then on.
func (s *scene) watch(name string, port uint16) *probe {
	addresses := s.awaitAnswer(name, port)
	return s.addProbe(fmt.Sprintf("%s:%d", name, port), func() []netip.AddrPort { return addresses })
}

func (s *scene) awaitAnswer(name string, port uint16) (addresses []netip.AddrPort) {
	until(s.t, fmt.Sprintf("%s:%d answers", name, port), func() bool {
		addresses = s.clusterAddress(name, port)
		return len(addresses) > 0 &&
			!slices.ContainsFunc(s.nodes, func(n node) bool { return n.ask(addresses[0], s.namespace) != nil })
	})
	return addresses
}

// watchNames counts from now on, for a client that looks the Services up for each
// connection and is content with any of them.
func (s *scene) watchNames(port uint16, names ...string) {
	s.addProbe(fmt.Sprintf("%v:%d", names, port), func() (addresses []netip.AddrPort) {
		for _, name := range names {
			addresses = append(addresses, s.clusterAddress(name, port)...)
		}
		return addresses
	})
}

func (s *scene) addProbe(name string, addresses func() []netip.AddrPort) *probe {
	p := &probe{name: name, addresses: addresses, answer: s.namespace, tallies: map[string]tally{}}
	s.probes = append(s.probes, p)
	s.pacer.add(p)
	return p
}

// total ends the count, and returns it for one mode.
func (s *scene) total(mode string) (sum tally) {
	for _, p := range s.probes {
		p.stop()
		count := p.tallies[mode]
		require.Positive(s.t, count.tried, "%s was never tried", p.name)
		sum.tried += count.tried
		sum.failed += count.failed
		if sum.firstFailure == "" {
			sum.firstFailure = count.firstFailure
		}
	}
	return sum
}

// outsideHost starts a backend that is no pod.
func (s *scene) outsideHost(ports ...int32) netip.Addr {
	return s.hosts.start(s.t, s.namespace, ports...).ip
}

// The range is not the usual one, so a writer that needs a free number has to learn it.
const firstNodePort, lastNodePort = 20000, 24999

var nodePortCount atomic.Int32

// freeNodePort returns a number from the bottom of the range, which the server allocates last.
// That is 128 numbers, which is enough for ten repeats.
func freeNodePort() int32 { return firstNodePort + nodePortCount.Add(1) }
