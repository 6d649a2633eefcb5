//go:build linux

package traffic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// betweenRounds is the pause between two connections of one probe.
	betweenRounds = 100 * time.Millisecond
	// maxRounds ends the clients' loop, after an hour or more, even if nothing else does.
	maxRounds = 36_000
	marker    = "marker"
)

// pacer runs the clients, and tells when the nodes have caught up.
//
// kube-proxy sees the writes of each kind in order. So once a new port of the marker Service
// answers, which takes a write of that Service and one of its slice, every earlier write
// is programmed too.
type pacer struct {
	rig     *rig
	service *corev1.Service
	slice   *discoveryv1.EndpointSlice
	// ended is closed when the loop has ended.
	ended chan struct{}

	mutex   sync.Mutex
	probes  []*probe
	waiting []chan struct{}
}

func startPacer(t *testing.T, r *rig) *pacer {
	const port = 80
	backend := r.hosts.start(t, marker, port)
	p := &pacer{
		rig:   r,
		ended: make(chan struct{}),
		service: &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: marker},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}},
		},
	}
	p.slice = sliceFor(p.service, backend.ip)
	p.slice.Ports[0].Port = new(int32(port))
	until(t, "the default namespace exists", func() bool { return r.client.Create(t.Context(), p.service) == nil })
	require.NoError(t, r.client.Create(t.Context(), p.slice))
	background(t, p.run)
	return p
}

// pause returns once both nodes have programmed all that was written before the call, and
// each probe has then been tried.
func (p *pacer) pause() error {
	done := make(chan struct{})
	p.mutex.Lock()
	p.waiting = append(p.waiting, done)
	p.mutex.Unlock()
	select {
	case <-done:
		return nil
	case <-p.ended:
		return errors.New("the clients have stopped")
	}
}

func (p *pacer) add(probe *probe) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.probes = append(p.probes, probe)
}

func (p *pacer) run(ctx context.Context) error {
	defer close(p.ended)
	var waiting []chan struct{}
	var markedAt time.Time
	for range maxRounds {
		if len(waiting) == 0 {
			waiting = p.takeWaiting()
			markedAt = time.Now()
			if len(waiting) > 0 {
				if err := p.moveMarker(context.WithoutCancel(ctx)); err != nil {
					return err
				}
			}
		}
		time.Sleep(betweenRounds)
		isProgrammed := len(waiting) > 0 && p.markerAnswers()
		p.tryProbes()
		switch {
		case ctx.Err() != nil:
			return nil
		case isProgrammed:
			for _, done := range waiting {
				close(done)
			}
			waiting = nil
		case time.Since(markedAt) > patience:
			return errors.New("kube-proxy does not program its node")
		}
	}
	return fmt.Errorf("the clients stopped after %d rounds", maxRounds)
}

func (p *pacer) takeWaiting() []chan struct{} {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	waiting := p.waiting
	p.waiting = nil
	return waiting
}

func (p *pacer) moveMarker(ctx context.Context) error {
	port := &p.service.Spec.Ports[0]
	port.Port++
	port.Name = fmt.Sprint("port-", port.Port)
	p.slice.Ports[0].Name = new(port.Name)
	return errors.Join(p.rig.client.Update(ctx, p.service), p.rig.client.Update(ctx, p.slice))
}

func (p *pacer) markerAnswers() bool {
	spec := &p.service.Spec
	address := netip.AddrPortFrom(netip.MustParseAddr(spec.ClusterIP), uint16(spec.Ports[0].Port))
	return !slices.ContainsFunc(p.rig.nodes, func(n node) bool { return n.ask(address, marker) != nil })
}

func (p *pacer) tryProbes() {
	p.mutex.Lock()
	p.probes = slices.DeleteFunc(p.probes, (*probe).stopped)
	probes := slices.Clone(p.probes)
	p.mutex.Unlock()

	var attempts sync.WaitGroup
	for _, probe := range probes {
		for _, n := range p.rig.nodes {
			attempts.Go(func() { probe.try(n) })
		}
	}
	attempts.Wait()
}

// routingPath matches the requests for what kube-proxy reads, and captures the namespace.
var routingPath = regexp.MustCompile(`/namespaces/([^/]+)/((?:services|endpointslices)\b.*)`)

// pausing returns a config whose every write of a Service or a slice waits for that many pauses.
func (r *rig) pausing(pauses int) *rest.Config {
	config := rest.CopyConfig(r.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			match := routingPath.FindStringSubmatch(request.URL.Path)
			if match == nil || request.Method == http.MethodGet || request.URL.Query().Has("dryRun") {
				return next.RoundTrip(request)
			}
			s := r.sceneIn(match[1])
			if s == nil {
				return next.RoundTrip(request)
			}
			if crashes(request.Context(), s) {
				return nil, errors.New("the pass has crashed")
			}
			s.writesBegun.Add(1)
			defer s.writesEnded.Add(1)
			for range pauses {
				if err := r.pacer.pause(); err != nil {
					return nil, err
				}
			}
			response, err := next.RoundTrip(request)
			if err == nil {
				s.note("%s %s: %s", request.Method, match[2], response.Status)
			}
			return response, err
		})
	})
	return config
}

// passKey is the key of a *mortalPass in the context of a writer's requests.
type passKey struct{}

// mortalPass is a pass that may crash. From then on none of its writes is sent.
type mortalPass struct {
	cancel     context.CancelFunc
	hasCrashed atomic.Bool
}

func crashes(ctx context.Context, s *scene) bool {
	p, isWriters := ctx.Value(passKey{}).(*mortalPass)
	if isWriters && !p.hasCrashed.Load() && s.writesUntilCrash.Add(-1) == 0 {
		p.hasCrashed.Store(true)
		p.cancel()
	}
	return isWriters && p.hasCrashed.Load()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
