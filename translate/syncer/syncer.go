// Package syncer runs whole passes of [translate.Sync] against a client for each side.
//
// Call [Syncer.Sync] with the key of a source whenever it or its target changes;
// [translate.SourceOf] gives that key for a target. Call [Syncer.Sweep] at the start, for
// what changed while you were not running, and [Syncer.Teardown] when the tenant leaves.
//
// Nothing here sleeps or logs. Return what [Result.Retry] says to your work queue.
package syncer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/translate"
)

// Syncer keeps the Services of one tenant in step with their targets. It is safe for
// concurrent use, and must not be copied after its first use.
type Syncer struct {
	// Source and Target may read from caches. Each must also be able to read past its
	// cache, as those from [apply.ClientGo] are.
	Source, Target apply.Client
	Options        translate.Options
	// States keeps the State of each pair. Nil keeps them in memory, which is enough unless
	// [translate.Options.CallerKeepsState] or DeleteSource must outlast a restart.
	States Store

	// clock is for tests. Nil means time.Now.
	clock  func() time.Time
	memory memoryStore
	// locks keep two passes over one pair apart, as when a sweep meets a worker.
	locks [64]sync.Mutex
}

// Sync runs one pass over a source and its target:
//
//  1. It reads both from the caches. If they agree, that is all, and no request was sent.
//  2. Otherwise it reads both from the servers and plans again. So no stale or missing
//     entry of a cache leads to a write, a delete, or a wait that would not end.
//  3. It applies the plans up to the first that fails, and keeps the State of the last
//     that was applied. Each write of the target is tried as a dry run, and not sent if the
//     server would drop a restriction. It plans again if a server stores something else than
//     was sent, or refuses an address or node port that would hold back all else.
//  4. It sends the source's status, whatever became of the rest.
//
// A source in a namespace that has no targets is left alone, and so is any tenant's target
// in the target's cluster. The Result is complete even with an error, which joins the refusals and the failures.
//
// A target can still be the source of one in another cluster, so tenants can nest. The Event
// ServiceNodePorts tells the source's user which node ports the target got. An allocation that the
// source's cluster refuses is an error in every pass, and holds back no edit. If the target's cluster
// refuses a node port that the user chose, that is reported once, and the target's port stands.
func (s *Syncer) Sync(ctx context.Context, source types.NamespacedName) (Result, error) {
	if err := s.validate(); err != nil {
		return Result{}, err
	}
	target, err := s.Options.Scheme.Target(source)
	if errors.As(err, new(*translate.NoTargetError)) {
		return Result{}, nil
	} else if err != nil {
		return Result{}, err
	}
	lock := &s.locks[names.Sum(source.Namespace, source.Name)%uint64(len(s.locks))]
	lock.Lock()
	defer lock.Unlock()

	state, err := s.store().Load(ctx, source)
	if err != nil {
		return Result{}, fmt.Errorf("load the sync state of %s: %w", source, err)
	}
	p := &pass{Syncer: s, source: source, target: target, state: state, result: s.newResult()}
	err = p.run(ctx)
	return p.result, err
}

func (s *Syncer) validate() error {
	var errs field.ErrorList
	for name, client := range map[string]apply.Client{"Source": s.Source, "Target": s.Target} {
		if client == nil || client.Uncached() == nil {
			errs = append(errs, field.Required(field.NewPath(name), "a client that can read past its cache"))
		}
	}
	if s.Options.Scheme == nil {
		errs = append(errs, field.Required(field.NewPath("Options", "Scheme"), ""))
	}
	return rules.AsError(rules.InOrder(errs))
}

func (s *Syncer) newResult() Result { return Result{isUntrusted: s.Options.Untrusted != nil} }

func (s *Syncer) client(side translate.Side) apply.Client {
	if side == translate.Source {
		return s.Source
	}
	return s.Target
}

func (s *Syncer) store() Store {
	if s.States == nil {
		return &s.memory
	}
	return s.States
}

func (s *Syncer) now() time.Time {
	if s.clock == nil {
		return time.Now()
	}
	return s.clock()
}

func getOrNil(ctx context.Context, reader apply.Reader, key types.NamespacedName) (*corev1.Service, error) {
	svc, err := reader.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get Service %s: %w", key, err)
	}
	return svc, nil
}
