package servicetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
)

// store answers requests. What it holds is never edited, only replaced.
type store struct {
	server apiserver.Version
	admit  func(*corev1.Service) error
	now    func() time.Time

	mu       sync.Mutex
	services map[types.NamespacedName]*corev1.Service
	pool     *pool
	revision int
	// observers are told of each change. For a removal, stored is nil.
	observers []func(key types.NamespacedName, stored *corev1.Service)
}

func newStore(opts Options) *store {
	s := &store{
		server:   cmp.Or(apiserver.VersionOf(opts.ServerVersion), apiserver.DefaultVersion),
		admit:    opts.Admit,
		now:      opts.Now,
		services: map[types.NamespacedName]*corev1.Service{},
		pool:     newPool(opts),
	}
	if s.admit == nil {
		s.admit = func(*corev1.Service) error { return nil }
	}
	if s.now == nil {
		s.now = time.Now
	}
	return s
}

// locked runs one request.
func (s *store) locked(ctx context.Context, request func() (*corev1.Service, error)) (*corev1.Service, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := request()
	return svc.DeepCopy(), err
}

func (s *store) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	return s.locked(ctx, func() (*corev1.Service, error) { return s.find(key) })
}

func (s *store) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	var list []*corev1.Service
	_, err := s.locked(ctx, func() (*corev1.Service, error) {
		for _, svc := range s.services {
			if matches(svc, namespace, selector) {
				list = append(list, svc.DeepCopy())
			}
		}
		return nil, nil
	})
	slices.SortFunc(list, compareKeys)
	return list, err
}

func (s *store) Create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	return s.locked(ctx, func() (*corev1.Service, error) {
		created, err := s.prepareCreate(svc)
		if err == nil && svc.ResourceVersion != "" {
			err = apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
		}
		if err != nil {
			return nil, err
		}
		return s.commit(created), nil
	})
}

func (s *store) DryRunCreate(ctx context.Context, svc *corev1.Service) error {
	answer, err := s.locked(ctx, func() (*corev1.Service, error) { return s.dryRun(s.prepareCreate, svc) })
	if err == nil {
		*svc = *answer
	}
	return err
}

func (s *store) DryRunUpdate(ctx context.Context, _, svc *corev1.Service) error {
	answer, err := s.locked(ctx, func() (*corev1.Service, error) { return s.dryRun(s.preparePut, svc) })
	if err == nil {
		*svc = *answer
	}
	return err
}

// dryRun prepares a write with a pool that it then throws away.
func (s *store) dryRun(
	prepare func(*corev1.Service) (*corev1.Service, error),
	svc *corev1.Service,
) (*corev1.Service, error) {
	actual := s.pool
	defer func() { s.pool = actual }()
	s.pool = actual.forDryRun()
	return prepare(svc)
}

// ConfirmOwner cannot tell, as the store knows no owners.
func (*store) ConfirmOwner(context.Context, string, metav1.OwnerReference) (bool, error) {
	return false, errors.ErrUnsupported
}

// EndpointsClient returns nil. The Server has the slices.
func (*store) EndpointsClient() apply.EndpointsClient { return nil }

// Uncached returns the store itself, which has no cache.
func (s *store) Uncached() apply.Reader { return s }

func (s *store) seed(svc *corev1.Service) error {
	_, err := s.locked(context.Background(), func() (*corev1.Service, error) {
		seeded, err := s.prepareCreate(svc)
		if err != nil {
			return nil, err
		}
		seeded.UID = cmp.Or(svc.UID, seeded.UID)
		seeded.CreationTimestamp = cmp.Or(svc.CreationTimestamp, seeded.CreationTimestamp)
		seeded.DeletionTimestamp = svc.DeletionTimestamp.DeepCopy()
		if err := s.setStatus(seeded, svc); err != nil {
			return nil, err
		}
		return s.commit(seeded), nil
	})
	return err
}

func (s *store) Update(ctx context.Context, _, svc *corev1.Service) (*corev1.Service, error) {
	return s.locked(ctx, func() (*corev1.Service, error) { return s.update(svc) })
}

// patch applies a JSON merge patch, and hands the result to put.
func (s *store) patch(
	ctx context.Context,
	key types.NamespacedName,
	patch []byte,
	put func(*corev1.Service) (*corev1.Service, error),
) (*corev1.Service, error) {
	return s.locked(ctx, func() (*corev1.Service, error) {
		old, err := s.find(key)
		if err != nil {
			return nil, err
		}
		patched, errs := mergepatch.Apply(old, patch, field.NewPath("patch"))
		if len(errs) > 0 {
			return nil, invalid(old, errs...)
		}
		if shape.Key(patched) != key {
			return nil, apierrors.NewBadRequest("a patch cannot change the name or namespace")
		}
		return put(patched)
	})
}

func (s *store) update(svc *corev1.Service) (*corev1.Service, error) {
	updated, err := s.preparePut(svc)
	if err != nil {
		return nil, err
	}
	return s.commit(updated), nil
}

func (s *store) preparePut(svc *corev1.Service) (*corev1.Service, error) {
	old := s.services[keyOf(svc)]
	var err error
	switch {
	case svc == nil || old == nil && svc.UID == "":
		// Without a UID, a PUT brings a deleted Service back.
		svc, err = s.prepareCreate(svc)
	case old == nil:
		err = conflict(svc.Name, "the UID in the precondition matches no object")
	default:
		err = checkPreconditions(old, svc.UID, svc.ResourceVersion)
		if err == nil {
			svc, err = s.prepareUpdate(svc, old)
		}
	}
	return svc, err
}

func (s *store) UpdateStatus(ctx context.Context, _, svc *corev1.Service) (*corev1.Service, error) {
	return s.locked(ctx, func() (*corev1.Service, error) { return s.updateStatus(svc) })
}

func (s *store) updateStatus(svc *corev1.Service) (*corev1.Service, error) {
	old, err := s.find(keyOf(svc))
	if err != nil {
		return nil, err
	}
	if err := checkPreconditions(old, svc.UID, svc.ResourceVersion); err != nil {
		return nil, err
	}
	// The subresource ignores the spec, but not the metadata.
	sent := svc.DeepCopy()
	updated := old.DeepCopy()
	updated.Labels = sent.Labels
	updated.Annotations = sent.Annotations
	updated.Finalizers = sent.Finalizers
	updated.OwnerReferences = sent.OwnerReferences
	if errs := s.server.ValidateMetadataUpdate(updated, old); len(errs) > 0 {
		return nil, invalid(updated, errs...)
	}
	if err := s.setStatus(updated, sent); err != nil {
		return nil, err
	}
	return s.commit(updated), nil
}

func (s *store) setStatus(svc, from *corev1.Service) error {
	status := from.Status.DeepCopy()
	s.server.DefaultStatus(&status.LoadBalancer)
	if errs := s.server.ValidateStatus(&status.LoadBalancer, svc); len(errs) > 0 {
		return invalid(svc, errs...)
	}
	svc.Status = *status
	return nil
}

func (s *store) Delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	_, err := s.locked(ctx, func() (*corev1.Service, error) {
		old, err := s.find(key)
		if err != nil {
			return nil, err
		}
		err = checkPreconditions(old, ptr.Deref(preconditions.UID, ""), ptr.Deref(preconditions.ResourceVersion, ""))
		if err != nil || old.DeletionTimestamp != nil {
			return nil, err
		}
		terminating := old.DeepCopy()
		terminating.DeletionTimestamp = ptr.To(s.timestamp())
		terminating.DeletionGracePeriodSeconds = ptr.To[int64](0)
		return s.commit(terminating), nil
	})
	return err
}

// observe tells the observer of each Service that is stored now, and of each later change.
func (s *store) observe(observer func(key types.NamespacedName, stored *corev1.Service)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, svc := range s.services {
		observer(key, svc)
	}
	s.observers = append(s.observers, observer)
}

// commit stores svc, or removes it if its deletion is complete.
func (s *store) commit(svc *corev1.Service) *corev1.Service {
	key := shape.Key(svc)
	old := s.services[key]
	normalize(svc)
	if old != nil && equal(old, svc) {
		return old
	}
	s.revision++
	svc.ResourceVersion = strconv.Itoa(s.revision)
	s.pool.release(old)
	stored := svc
	if svc.DeletionTimestamp != nil && len(svc.Finalizers) == 0 {
		stored = nil
		delete(s.services, key)
	} else {
		s.pool.hold(svc)
		s.services[key] = svc
	}
	for _, observe := range s.observers {
		observe(key, stored)
	}
	return svc
}

// normalize edits svc to be as a typed client would decode it.
func normalize(svc *corev1.Service) {
	svc.TypeMeta = metav1.TypeMeta{}
	svc.Labels = keys.NilIfEmpty(svc.Labels)
	svc.Annotations = keys.NilIfEmpty(svc.Annotations)
	if len(svc.Finalizers) == 0 {
		svc.Finalizers = nil
	}
	if len(svc.OwnerReferences) == 0 {
		svc.OwnerReferences = nil
	}
	for f := range rules.SpecFields {
		if !f.IsSet(&svc.Spec) {
			f.Clear(&svc.Spec)
		}
	}
}

func (s *store) find(key types.NamespacedName) (*corev1.Service, error) {
	if svc := s.services[key]; svc != nil {
		return svc, nil
	}
	return nil, notFound(key)
}

func (s *store) timestamp() metav1.Time { return metav1.NewTime(s.now().Truncate(time.Second)) }

func checkPreconditions(old *corev1.Service, uid types.UID, resourceVersion string) error {
	switch {
	case uid != "" && uid != old.UID:
		return conflict(old.Name, fmt.Sprintf("the UID in the precondition (%s) is not the object's (%s)", uid, old.UID))
	case resourceVersion != "" && resourceVersion != old.ResourceVersion:
		return conflict(old.Name, "the object has been modified")
	}
	return nil
}

func compareKeys(a, b *corev1.Service) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func matches(svc *corev1.Service, namespace string, selector labels.Selector) bool {
	return (namespace == metav1.NamespaceAll || namespace == svc.Namespace) &&
		(selector == nil || selector.Matches(labels.Set(svc.Labels)))
}

func equal[T any](a, b *T) bool { return equality.Semantic.DeepEqual(a, b) }

func notFound(key types.NamespacedName) error {
	return apierrors.NewNotFound(corev1.Resource("services"), key.Name)
}

func conflict(name, why string) error {
	return apierrors.NewConflict(corev1.Resource("services"), name, errors.New(why))
}

func invalid(svc *corev1.Service, errs ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, svc.Name, errs)
}
