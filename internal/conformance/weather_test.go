package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
)

// These stand between the controllers of a stormSequence and the server.

// weather is what happens to the requests of one pass. The zero weather is fair.
type weather struct {
	// errorsLeft is how many more requests may fail. Each create that fails after a delete costs
	// a real pause, so it is small.
	errorsLeft int
	// isThrottled is true once the rate limiter is busy. isThrottledByDelete has that begin with
	// the first delete of a Service.
	isThrottled, isThrottledByDelete bool
	// roll is not rapid's, whose draws must not depend on how many requests there are.
	roll fixture.Dice

	// writes counts the requests that may have changed something.
	writes int
	// spoiledSlices is true once a request has failed without which no slice can be written.
	spoiledSlices bool
}

func randomWeather(roll fixture.Dice) weather {
	w := weather{roll: rand.New(rand.NewPCG(uint64(roll(1<<30)), 0)).IntN}
	switch roll(8) {
	case 0, 1, 2, 3:
		w.errorsLeft = 1 + roll(3)
	case 4:
		w.isThrottled = roll(4) == 0
	}
	w.isThrottledByDelete = roll(4) == 0
	return w
}

// requestKind is what a request is for.
type requestKind string

const (
	aRead       requestKind = "a read"
	aDryRun     requestKind = "a dry run"
	aCreate     requestKind = "a create"
	anUpdate    requestKind = "an update"
	aDelete     requestKind = "a delete"
	aSliceWrite requestKind = "a write of a slice"
)

func kindOf(request *http.Request) requestKind {
	switch {
	case request.Method == http.MethodGet:
		return aRead
	case request.URL.Query().Has("dryRun"):
		return aDryRun
	case strings.Contains(request.URL.Path, "/endpointslices"):
		return aSliceWrite
	case request.Method == http.MethodPost:
		return aCreate
	case request.Method == http.MethodDelete:
		return aDelete
	}
	return anUpdate
}

func sawError(kind requestKind, hasLanded bool) sight {
	if hasLanded {
		return sight(kind + " whose answer was lost")
	}
	return sight(kind + " that failed before it landed")
}

// link is the controllers' transport and rate limiter.
type link struct {
	weather
	// RateLimiter is what client-go gets for all but Wait.
	flowcontrol.RateLimiter
	next http.RoundTripper

	seen map[sight]int
	logf func(format string, args ...any)
	// afterWrite is called once a write has reached the server.
	afterWrite func(requestKind)
}

// connect returns a client whose requests go through l.
func (l *link) connect(c *cluster) client.Client {
	l.RateLimiter = flowcontrol.NewFakeAlwaysRateLimiter()
	config := rest.CopyConfig(c.config)
	config.RateLimiter = l
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		l.next = next
		return l
	})
	return fixture.Must(client.New(config, client.Options{Mapper: c.client.RESTMapper()}))
}

// Wait asks a real limiter of client-go's that others have emptied. That stands for a queue which is
// longer than any deadline, so a request that has one fails at once. Any other waits, but briefly.
func (l *link) Wait(ctx context.Context) error {
	if !l.isThrottled {
		return nil
	}
	perSecond, seen := float32(100), sawWaitForLimiter
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		perSecond, seen = 1.0/3600, sawRefusalByLimiter
		l.spoiledSlices = true
	}
	l.seen[seen]++
	limiter := flowcontrol.NewTokenBucketRateLimiter(perSecond, 1)
	limiter.Accept()
	return limiter.Wait(ctx)
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	kind := kindOf(request)
	// Reads and dry runs come first, and would leave few writes to fail.
	oneIn := 2
	switch kind {
	case aRead:
		oneIn = 16
	case aDryRun:
		oneIn = 4
	}
	if l.errorsLeft == 0 || l.roll(oneIn) > 0 {
		return l.send(request, kind)
	}

	l.errorsLeft--
	l.spoiledSlices = l.spoiledSlices || kind == aSliceWrite || kind == aRead
	hasLanded := l.roll(2) == 0
	l.seen[sawError(kind, hasLanded)]++
	l.logf("%s: %s %s", sawError(kind, hasLanded), request.Method, request.URL.Path)
	if !hasLanded {
		return failWith(fixture.Pick(l.roll, append(doubtfulErrors(), turnedAwayErrors()...)...))
	}
	response, err := l.send(request, kind)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response, err = failWith(fixture.Pick(l.roll, doubtfulErrors()...))
	if err == nil && l.roll(3) == 0 {
		l.logf("client-go is told to send it again")
		response.Header.Set("Retry-After", "0")
	}
	return response, err
}

func (l *link) send(request *http.Request, kind requestKind) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if kind != aRead && kind != aDryRun {
		l.writes++
		l.afterWrite(kind)
	}
	if kind == aDelete && l.isThrottledByDelete {
		l.isThrottled = true
	}
	return response, err
}

// doubtfulErrors may come whether or not the request has landed.
func doubtfulErrors() []error {
	return []error{
		errors.New("the connection broke"),
		apierrors.NewTimeoutError("request did not complete within requested timeout", 0),
		apierrors.NewInternalError(errors.New("etcdserver: request timed out")),
	}
}

// turnedAwayErrors come only for a request that has not.
func turnedAwayErrors() []error {
	return []error{
		apierrors.NewTooManyRequests("too many requests, please try again later", 0),
		apierrors.NewServiceUnavailable("the server is shutting down"),
		apierrors.NewInternalError(errors.New(`failed calling webhook "policy.example.com": context deadline exceeded`)),
		apierrors.NewConflict(corev1.Resource("resourcequotas"), "quota", errors.New("the object has been modified")),
	}
}

// failWith returns err as a transport does: as the server's answer, if it is one.
func failWith(err error) (*http.Response, error) {
	var answer *apierrors.StatusError
	if !errors.As(err, &answer) {
		return nil, err
	}
	status := answer.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &http.Response{
		StatusCode: int(status.Code),
		Header:     http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body:       io.NopCloser(bytes.NewReader(fixture.Must(json.Marshal(status)))),
	}, nil
}

// frozenCache is a manager's client whose cache stands still for one pass.
type frozenCache struct {
	client.Client
	services snapshot
	slices   []*discoveryv1.EndpointSlice
}

func (c frozenCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	svc, err := c.services.Get(ctx, key)
	if err == nil {
		svc.DeepCopyInto(obj.(*corev1.Service))
	}
	return err
}

func (c frozenCache) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	selector := (&client.ListOptions{}).ApplyOptions(opts).LabelSelector
	switch list := list.(type) {
	case *corev1.ServiceList:
		for _, svc := range c.services {
			if selector.Matches(labels.Set(svc.Labels)) {
				list.Items = append(list.Items, *svc.DeepCopy())
			}
		}
	case *discoveryv1.EndpointSliceList:
		for _, slice := range c.slices {
			if selector.Matches(labels.Set(slice.Labels)) {
				list.Items = append(list.Items, *slice.DeepCopy())
			}
		}
	default:
		return fmt.Errorf("the cache has no %T", list)
	}
	return nil
}
