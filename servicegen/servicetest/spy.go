package servicetest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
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
//
// It does not record ConfirmOwner, which asks for no Service, and only a [Server] records
// the requests for slices.
type Spy struct {
	apply.Client

	inner apply.Client

	mu       sync.Mutex
	requests []Request
	writes   int
	faults   map[int]Fault
}

// NewSpy wraps a client.
func NewSpy(client apply.Client) *Spy {
	s := &Spy{inner: client, faults: map[int]Fault{}}
	s.Client = spiedClient{Client: client, spy: s}
	return s
}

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
		if err := fault.before(ctx, s.inner, request.Key); err != nil {
			return nil, err
		}
	}
	stored, err := send()
	if err == nil && fault.after != nil {
		return nil, fault.after
	}
	return stored, err
}
