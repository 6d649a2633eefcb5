package controllerruntime

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/servicegen/apply"
)

// Client returns the client that the other methods use, for calls of package
// [apply] that you make yourself.
func (s *Services) Client() apply.Funcs { return s.clientOver(s.cache()) }

// borrowingClient is Client for our own passes, which edit nothing that they read and copy what
// they return. So the cache need not copy too.
func (s *Services) borrowingClient() apply.Funcs { return s.clientOver(s.borrowedCache()) }

func (s *Services) borrowedCache() cacheReader {
	cache := s.cache()
	cache.lends = s.mayBorrow
	return cache
}

// newPassClient is borrowingClient for [Services.Apply], whose pass decides for itself whether to ask
// the server for a Service that the cache lacks.
func (s *Services) newPassClient() apply.Client {
	funcs := s.borrowingClient()
	funcs.GetFunc = reader{from: s.borrowedCache()}.Get
	return funcs
}

func (s *Services) clientOver(from cacheReader) apply.Funcs {
	cache := reader{from: from, index: s.index}
	funcs := apply.Funcs{
		GetFunc:          cache.Get,
		ListFunc:         cache.List,
		CreateFunc:       s.create,
		DryRunCreateFunc: s.dryRunCreate,
		UpdateFunc:       s.update,
		DryRunUpdateFunc: s.dryRunUpdate,
		UpdateStatusFunc: s.updateStatus,
		DeleteFunc:       s.delete,
		UncachedReader:   reader{from: s.server()},
		Endpoints:        s.endpointsClientOver(from),
	}
	if s.store != nil {
		funcs.ListFunc = s.store.lister(cache, from.lends)
	}
	if s.opts.APIReader != nil {
		funcs.GetFunc = s.evenIfHidden(cache)
		funcs.ConfirmOwnerFunc = s.confirmOwner
	}
	return funcs
}

// server returns what is taken for the truth.
func (s *Services) server() client.Reader {
	if s.opts.APIReader != nil {
		return s.opts.APIReader
	}
	return s.client
}

// reader makes an apply.Reader of controller-runtime's.
type reader struct {
	from  client.Reader
	index labelIndex
}

func (r reader) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	svc := &corev1.Service{}
	return stored(svc, r.from.Get(ctx, key, svc))
}

func (r reader) List(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
	if selectsNothing(selector) {
		return nil, nil
	}
	var list corev1.ServiceList
	err := r.from.List(ctx, &list, &client.ListOptions{
		Namespace: namespace, LabelSelector: selector, FieldSelector: r.index.candidatesFor(selector),
	})
	if err != nil {
		return nil, err
	}
	services := make([]*corev1.Service, len(list.Items))
	for i := range list.Items {
		services[i] = &list.Items[i]
	}
	return services, nil
}

// evenIfHidden returns a Get that asks the server for what the cache lacks. Without that, a
// Service that the cache filters out would meet a failing create on every pass.
func (s *Services) evenIfHidden(cache reader) func(context.Context, types.NamespacedName) (*corev1.Service, error) {
	return func(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
		svc, err := cache.Get(ctx, key)
		if apierrors.IsNotFound(err) {
			return reader{from: s.opts.APIReader}.Get(ctx, key)
		}
		return svc, err
	}
}

func (s *Services) create(ctx context.Context, svc *corev1.Service) (*corev1.Service, error) {
	return s.write(ctx, svc, func() error { return s.client.Create(ctx, svc) })
}

func (s *Services) dryRunCreate(ctx context.Context, svc *corev1.Service) error {
	return s.client.Create(ctx, svc, client.DryRunAll, untracked{})
}

func (s *Services) update(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	if s.opts.Patch {
		return s.write(ctx, merged, func() error { return s.client.Patch(ctx, merged, lockedPatchFrom(live)) })
	}
	return s.write(ctx, merged, func() error { return s.client.Update(ctx, merged) })
}

// write returns what the server stores after send has written svc. A client with hooks may send a copy
// in its place, and svc then never gets the answer, with its UID and addresses. So the server is asked.
func (s *Services) write(ctx context.Context, svc *corev1.Service, send func() error) (*corev1.Service, error) {
	sentVersion := svc.ResourceVersion
	if err := send(); err != nil {
		return nil, err
	}
	if svc.ResourceVersion != sentVersion {
		return svc, nil
	}
	// The write has landed, so a failure to read is not reported as its own.
	found, _ := reader{from: s.server()}.Get(ctx, client.ObjectKeyFromObject(svc))
	if found == nil || found.ResourceVersion == sentVersion {
		return svc, nil
	}
	return found, nil
}

func (s *Services) dryRunUpdate(ctx context.Context, live, merged *corev1.Service) error {
	if s.opts.Patch {
		return s.client.Patch(ctx, merged, lockedPatchFrom(live), client.DryRunAll, untracked{})
	}
	return s.client.Update(ctx, merged, client.DryRunAll, untracked{})
}

func (s *Services) updateStatus(ctx context.Context, live, merged *corev1.Service) (*corev1.Service, error) {
	if s.opts.Patch {
		return stored(merged, s.client.Status().Patch(ctx, merged, lockedPatchFrom(live)))
	}
	return stored(merged, s.client.Status().Update(ctx, merged))
}

func lockedPatchFrom(live *corev1.Service) client.Patch {
	return client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{})
}

// delete passes the whole Service, since a client of the author's may have hooks that look at it.
func (s *Services) delete(ctx context.Context, key types.NamespacedName, preconditions metav1.Preconditions) error {
	isTheOne := func(svc *corev1.Service) bool {
		return svc != nil && (preconditions.ResourceVersion == nil || *preconditions.ResourceVersion == svc.ResourceVersion)
	}
	svc, _ := reader{from: s.cache()}.Get(ctx, key) // After an error, the server is asked.
	if !isTheOne(svc) {
		var err error
		svc, err = reader{from: s.server()}.Get(ctx, key)
		if err != nil {
			return err
		}
	}
	return s.client.Delete(ctx, svc, client.Preconditions(preconditions))
}

// stored returns the Service that a request decoded its answer into, unless it failed.
func stored(svc *corev1.Service, err error) (*corev1.Service, error) {
	if err != nil {
		return nil, err
	}
	return svc, nil
}
