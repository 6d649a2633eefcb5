package servicetest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
)

// Options describe the cluster. The zero value is a dual-stack Kubernetes 1.34.
type Options struct {
	// ServerVersion selects the rules that differ by Kubernetes version.
	ServerVersion *version.Version
	// ServiceRanges has one range for each IP family, the primary one first. The
	// default is 10.96.0.0/16 and fd00:10:96::/112.
	ServiceRanges []netip.Prefix
	// FirstNodePort and LastNodePort default to 30000 and 32767.
	FirstNodePort, LastNodePort int32
	// Admit, if set, is a webhook: it may edit or refuse each Service that is
	// created or updated, in a dry run too. It must not call the Server.
	Admit func(svc *corev1.Service) error
	// Now is the clock for timestamps. The default is time.Now.
	Now func() time.Time
}

// Server stores Services in memory. It is an [apply.Client] and an
// [apply.EndpointsClient], and safe for concurrent use. The same requests always get the same
// answers. Like a real dry run, its own overlooks a cluster IP that is taken and a node
// port that is out of range. Unlike a real server, it stores an owner reference without a UID, so
// the owner in a test needs none.
//
// The methods of its [Spy] are for the code under test. Seed, Edit, Remove,
// Service and Services are for the test itself: they follow the same rules, but
// are not counted and meet no faults.
//
// It knows no owners, so its ConfirmOwner gives [errors.ErrUnsupported].
type Server struct {
	*Spy
	endpointsClient

	store  *store
	slices *sliceStore
}

// endpointsClient gives the embedded field a name other than that of the method EndpointsClient.
type endpointsClient = apply.EndpointsClient

// NewServer returns an empty Server.
func NewServer(opts Options) *Server {
	s := newStore(opts)
	spy, slices := NewSpy(s), newSliceStore(s)
	return &Server{Spy: spy, endpointsClient: spiedSlices{spy: spy, store: slices}, store: s, slices: slices}
}

// Patch applies a JSON merge patch. It is counted as a write.
func (s *Server) Patch(ctx context.Context, key types.NamespacedName, patch []byte) (*corev1.Service, error) {
	return s.write(ctx, Request{Patch, key}, func() (*corev1.Service, error) {
		return s.store.patch(ctx, key, patch, s.store.update)
	})
}

// DryRunPatch is [Server.Patch] as a dry run. It is recorded as [DryRunUpdate].
func (s *Server) DryRunPatch(ctx context.Context, key types.NamespacedName, patch []byte) (*corev1.Service, error) {
	s.read(Request{DryRunUpdate, key})
	return s.store.patch(ctx, key, patch, func(svc *corev1.Service) (*corev1.Service, error) {
		return s.store.dryRun(s.store.preparePut, svc)
	})
}

// PatchStatus is [Server.Patch] for the status subresource. It is recorded as [UpdateStatus].
func (s *Server) PatchStatus(ctx context.Context, key types.NamespacedName, patch []byte) (*corev1.Service, error) {
	return s.write(ctx, Request{UpdateStatus, key}, func() (*corev1.Service, error) {
		return s.store.patch(ctx, key, patch, s.store.updateStatus)
	})
}

// Seed creates Services. Unlike a create, it keeps the UID, timestamps and status
// that they come with.
func (s *Server) Seed(services ...*corev1.Service) error {
	for i, svc := range services {
		if err := s.store.seed(svc); err != nil {
			return fmt.Errorf("seed Service %d: %w", i, err)
		}
	}
	return nil
}

var errNoEdit = errors.New("no edit function was given")

// Edit changes a Service, status included, as another client would.
func (s *Server) Edit(key types.NamespacedName, edit func(*corev1.Service)) error {
	if edit == nil {
		return errNoEdit
	}
	ctx := context.Background()
	svc, err := s.store.Get(ctx, key)
	if err != nil {
		return err
	}
	before := svc.Status.DeepCopy()
	edit(svc)
	stored, err := s.store.Update(ctx, nil, svc)
	if err != nil || equal(before, &svc.Status) {
		return err
	}
	stored.Status = svc.Status
	_, err = s.store.UpdateStatus(ctx, nil, stored)
	return err
}

// Remove deletes a Service as another client would. One with finalizers stays
// until they are edited away.
func (s *Server) Remove(key types.NamespacedName) error {
	return s.store.Delete(context.Background(), key, metav1.Preconditions{})
}

// Service returns a copy of one Service, or nil if there is none.
func (s *Server) Service(key types.NamespacedName) *corev1.Service {
	svc, _ := s.store.Get(context.Background(), key) // The only error is NotFound.
	return svc
}

// Services returns a copy of every Service, sorted by namespace and name.
func (s *Server) Services() []*corev1.Service {
	// A list fails only with its context.
	all, _ := s.store.List(context.Background(), metav1.NamespaceAll, labels.Everything())
	return all
}

func keyOf(svc *corev1.Service) types.NamespacedName {
	if svc == nil {
		return types.NamespacedName{}
	}
	return shape.Key(svc)
}
