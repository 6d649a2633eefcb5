package servicetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
)

// Verb is the kind of a [Request].
type Verb string

// The verbs.
const (
	Get          Verb = "get"
	List         Verb = "list"
	Create       Verb = "create"
	Update       Verb = "update"
	Patch        Verb = "patch"
	UpdateStatus Verb = "update-status"
	Delete       Verb = "delete"
)

// Request is one call that a [Spy] saw, whether or not it succeeded.
type Request struct {
	Verb Verb
	// Key has only a namespace for a list.
	Key types.NamespacedName
}

// String returns a form such as "create shop/web".
func (r Request) String() string { return fmt.Sprintf("%s %s", r.Verb, r.Key) }

// Spy passes requests on to a client, records them, and injects faults. Count
// requests and not resourceVersions: a needless update changes nothing, and yet
// costs a request.
type Spy struct {
	client apply.Client

	mu       sync.Mutex
	requests []Request
	writes   int
	faults   map[int]Fault
}

// NewSpy wraps a client.
func NewSpy(client apply.Client) *Spy { return &Spy{client: client, faults: map[int]Fault{}} }

// Requests returns the requests since the last [Spy.Reset], in order.
func (s *Spy) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Writes is [Spy.Requests] without the reads.
func (s *Spy) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return r.Verb == Get || r.Verb == List })
}

// Reset forgets the requests so far, and the faults that have not struck.
func (s *Spy) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
	clear(s.faults)
}

// Inject has the fault strike the nth write from now, where 1 is the next.
func (s *Spy) Inject(n int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[s.writes+n] = fault
}

// Get implements apply.Reader.
func (s *Spy) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	s.read(Request{Get, key})
	return s.client.Get(ctx, key)
}

// List implements apply.Reader.
func (s *Spy) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	s.read(Request{List, types.NamespacedName{Namespace: namespace}})
	return s.client.List(ctx, namespace, selector)
}

// Create implements apply.Applier.
func (s *Spy) Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{Create, keyOf(svc)}, func() (*corev1.Service, error) { return s.client.Create(ctx, svc) })
}

// Update implements apply.Applier. A [Server] takes merged as a PUT, and needs no live.
func (s *Spy) Update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{Update, keyOf(merged)}, func() (*corev1.Service, error) { return s.client.Update(ctx, live, merged) })
}

// UpdateStatus implements apply.StatusApplier.
func (s *Spy) UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{UpdateStatus, keyOf(merged)}, func() (*corev1.Service, error) {
		client, ok := s.client.(apply.StatusApplier)
		if !ok {
			return nil, fmt.Errorf("%w: the client is no StatusApplier", errors.ErrUnsupported)
		}
		return client.UpdateStatus(ctx, live, merged)
	})
}

// Delete implements apply.Applier.
func (s *Spy) Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	_, err := s.write(ctx, Request{Delete, key}, func() (*corev1.Service, error) { return nil, s.client.Delete(ctx, key, preconditions) })
	return err
}

func (s *Spy) read(request Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
}

func (s *Spy) write(ctx context.Context, request Request, send func() (*corev1.Service, error)) (*corev1.Service, error) {
	s.mu.Lock()
	s.requests = append(s.requests, request)
	s.writes++
	fault := s.faults[s.writes]
	s.mu.Unlock()

	if fault.before != nil {
		if err := fault.before(ctx, s.client, request.Key); err != nil {
			return nil, err
		}
	}
	stored, err := send()
	if err == nil && fault.after != nil {
		return nil, fault.after
	}
	return stored, err
}
