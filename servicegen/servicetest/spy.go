package servicetest

import (
	"context"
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
	// A dry run stores nothing, so it is no write.
	DryRunCreate Verb = "dry-run-create"
	DryRunUpdate Verb = "dry-run-update"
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

// Writes is [Spy.Requests] without the reads and the dry runs.
func (s *Spy) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool {
		return r.Verb == Get || r.Verb == List || r.Verb == DryRunCreate || r.Verb == DryRunUpdate
	})
}

// Reset forgets the requests so far, and the faults that have not struck.
func (s *Spy) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
	clear(s.faults)
}

// Inject has the fault strike the nth write from now, where 1 is the next.
//
// A dry run is no write, so the delete of a recreate is the first, its create the second and its undo
// the third. That create is sent again after any error but a refusal, such as Forbidden.
func (s *Spy) Inject(n int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[s.writes+n] = fault
}

// Get implements [apply.Reader].
func (s *Spy) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	return spiedReader{s, s.client}.Get(ctx, key)
}

// List implements [apply.Reader].
func (s *Spy) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	return spiedReader{s, s.client}.List(ctx, namespace, selector)
}

// Uncached implements [apply.Client]. Its reads are recorded too.
func (s *Spy) Uncached() apply.Reader {
	if s.client.Uncached() == nil {
		return nil
	}
	return spiedReader{s, s.client.Uncached()}
}

type spiedReader struct {
	spy    *Spy
	reader apply.Reader
}

func (r spiedReader) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	r.spy.read(Request{Get, key})
	return r.reader.Get(ctx, key)
}

func (r spiedReader) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	r.spy.read(Request{List, types.NamespacedName{Namespace: namespace}})
	return r.reader.List(ctx, namespace, selector)
}

// DryRunCreate implements [apply.Client]. No injected fault strikes a dry run.
func (s *Spy) DryRunCreate(ctx context.Context, svc *corev1.Service) error {
	s.read(Request{DryRunCreate, keyOf(svc)})
	return s.client.DryRunCreate(ctx, svc)
}

// DryRunUpdate implements [apply.Client].
func (s *Spy) DryRunUpdate(ctx context.Context, live, merged *corev1.Service) error {
	s.read(Request{DryRunUpdate, keyOf(merged)})
	return s.client.DryRunUpdate(ctx, live, merged)
}

// ConfirmOwner implements [apply.Client]. It is not recorded, as it asks for no
// Service. A [Server] knows no owners, and returns [errors.ErrUnsupported].
func (s *Spy) ConfirmOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
	return s.client.ConfirmOwner(ctx, namespace, ref)
}

// EndpointsClient implements [apply.Client]. Only a [Server] records the requests for slices.
func (s *Spy) EndpointsClient() apply.EndpointsClient { return s.client.EndpointsClient() }

// Create implements [apply.Applier].
func (s *Spy) Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{Create, keyOf(svc)}, func() (*corev1.Service, error) { return s.client.Create(ctx, svc) })
}

// Update implements [apply.Applier]. A [Server] takes merged as a PUT, and needs no live.
func (s *Spy) Update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{Update, keyOf(merged)}, func() (*corev1.Service, error) {
		return s.client.Update(ctx, live, merged)
	})
}

// UpdateStatus implements [apply.Client].
func (s *Spy) UpdateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, Request{UpdateStatus, keyOf(merged)}, func() (*corev1.Service, error) {
		return s.client.UpdateStatus(ctx, live, merged)
	})
}

// Delete implements [apply.Applier].
func (s *Spy) Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	_, err := s.write(ctx, Request{Delete, key}, func() (*corev1.Service, error) {
		return nil, s.client.Delete(ctx, key, preconditions)
	})
	return err
}

func (s *Spy) read(request Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
}

func (s *Spy) write(
	ctx context.Context,
	request Request,
	send func() (*corev1.Service, error),
) (*corev1.Service, error) {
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
