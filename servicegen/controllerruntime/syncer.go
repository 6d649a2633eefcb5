package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// SyncOptions adjust [AddSyncer].
type SyncOptions struct {
	// Name is the controller's, as in [Options]. Each syncer of one process needs its own.
	Name string
	// Translate has the scheme, and says how far the sources are trusted.
	Translate translate.Options
	// Namespaces is where the targets are, and so where you need rights. The default is every namespace.
	Namespaces []string
}

// Syncer is the controller that [AddSyncer] has added.
type Syncer struct {
	pairs      *syncer.Syncer
	sources    *Services
	namespaces []string
	// swept is closed after the first sweep.
	swept chan struct{}

	// mutex is held for reading during a pass, so that a teardown can wait for the last one.
	mutex      sync.RWMutex
	isTornDown bool
}

// AddSyncer adds a controller that syncs the Services of the manager's cluster, but for default/kubernetes,
// into the host cluster. A nil host means the manager's own. It watches both sides, records Events on the
// sources, retries, and sweeps at the start and every ten minutes. docs/sync.md lists the rights
// that it needs.
func AddSyncer(mgr manager.Manager, host *rest.Config, opts SyncOptions) (*Syncer, error) {
	// A pair with no Services has the options checked now, and not in every pass.
	empty := translate.Pair{Key: types.NamespacedName{Namespace: "any", Name: "any"}, Now: time.Unix(1, 0)}
	if _, err := translate.Sync(empty, opts.Translate); errors.As(err, new(*plan.InvalidError)) {
		return nil, fmt.Errorf("invalid SyncOptions.Translate: %w", err)
	}
	sources, err := New(mgr, Options{Name: opts.Name})
	if err != nil {
		return nil, err
	}
	scheme := opts.Translate.Scheme
	targets, err := addTargetCluster(
		mgr,
		host,
		opts.Name,
		opts.Namespaces,
		labels.SelectorFromSet(scheme.TenantLabels("")),
	)
	if err != nil {
		return nil, err
	}
	s := &Syncer{
		pairs: &syncer.Syncer{
			Source:  sources.borrowingClient(),
			Target:  targets.client,
			Options: opts.Translate,
		},
		sources:    sources,
		namespaces: slices.Clone(opts.Namespaces),
		swept:      make(chan struct{}),
	}
	if len(s.namespaces) == 0 {
		s.namespaces = []string{metav1.NamespaceAll}
	}

	toSource := handler.TypedEnqueueRequestsFromMapFunc(
		func(_ context.Context, target *corev1.Service) []reconcile.Request {
			if key, ok := translate.SourceOf(scheme, target); ok {
				return []reconcile.Request{{NamespacedName: key}}
			}
			return nil
		},
	)
	err = builder.ControllerManagedBy(mgr).Named(opts.Name).
		For(&corev1.Service{}).
		WatchesRawSource(source.Kind(targets.cache, &corev1.Service{}, toSource)).
		Complete(reconcile.Func(s.sync))
	if err == nil {
		err = mgr.Add(manager.RunnableFunc(s.keepSweeping))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Syncer) sync(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if isAPIServer(request.NamespacedName) {
		return reconcile.Result{}, nil
	}
	if s.pairs.Options.DeleteSource {
		// After a change of scheme, a pass before the sweep would take the new target for a deleted one.
		select {
		case <-s.swept:
		case <-ctx.Done():
			return reconcile.Result{}, ctx.Err()
		}
	}
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if s.isTornDown {
		return reconcile.Result{}, nil
	}
	result, err := s.pairs.Sync(ctx, request.NamespacedName)
	for _, event := range result.Events() {
		s.sources.record(result.SourceService, event)
	}
	after, failure := result.Retry(err)
	return reconcile.Result{RequeueAfter: after}, failure
}

// keepSweeping runs for as long as the manager is the leader.
func (s *Syncer) keepSweeping(ctx context.Context) error {
	endFirstSweep := sync.OnceFunc(func() { close(s.swept) })
	for {
		after, hasListed := s.sweep(ctx)
		if hasListed {
			endFirstSweep()
		}
		if !sleep(ctx, after) {
			return nil
		}
	}
}

// sweep returns when to sweep again, and whether it got as far as the targets.
func (s *Syncer) sweep(ctx context.Context) (after time.Duration, hasListed bool) {
	const afterFailure = time.Minute
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	after, hasListed = sweepInterval, true
	if s.isTornDown {
		return after, hasListed
	}
	logger := log.FromContext(ctx).WithValues("controller", s.sources.opts.Name)
	for _, namespace := range s.namespaces {
		result, err := s.pairs.Sweep(ctx, namespace)
		for _, event := range result.Result.Events() {
			logger.Info(event.Message, "reason", event.Reason)
		}
		// A refused pair has its own retries, so only a wait or a failure brings the next sweep forward.
		if _, failure := result.Retry(err); failure != nil && ctx.Err() == nil {
			logger.Error(failure, "Could not sweep every target")
			after = min(after, afterFailure)
			hasListed = hasListed && len(result.Outcomes) > 0
		}
		if result.RequeueAfter > 0 {
			after = min(after, result.RequeueAfter)
		}
	}
	return after, hasListed
}

// Teardown stops syncing for good, deletes the tenant's targets, and waits until their finalizers have run
// or ctx ends. The sources stay, without the addresses of their load balancers. It needs no running
// manager. After an error, call it again. The targets go even if the sources' cluster cannot be
// reached, and the error then says which sources keep their old addresses.
func (s *Syncer) Teardown(ctx context.Context) error {
	s.mutex.Lock()
	s.isTornDown = true
	s.mutex.Unlock()
	for {
		var errs []error
		var after time.Duration
		for _, namespace := range s.namespaces {
			result, err := s.pairs.Teardown(ctx, namespace)
			errs = append(errs, err)
			after = max(after, result.RequeueAfter)
		}
		if err := errors.Join(errs...); err != nil || after == 0 {
			return err
		}
		if !sleep(ctx, after) {
			return ctx.Err()
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
