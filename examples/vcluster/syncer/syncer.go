// Package syncer is vcluster's Service syncer, on svckit.
package syncer

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/vcluster"
)

// Syncer keeps the Services of one virtual cluster in step with their host.
type Syncer struct {
	Virtual, Host apply.Client
	Scheme        *vcluster.Scheme
	// Record raises an Event on a virtual Service.
	Record func(types.NamespacedName, plan.Event)
}

// Reconcile runs one pass over a virtual Service, and returns when to run the next.
func (s *Syncer) Reconcile(ctx context.Context, key types.NamespacedName) (requeueAfter time.Duration, err error) {
	hostKey, err := s.Scheme.Target(key)
	if err != nil {
		return 0, err
	}
	virtual, virtualErr := getOrNil(ctx, s.Virtual, key)
	host, hostErr := getOrNil(ctx, s.Host, hostKey)
	if err := errors.Join(virtualErr, hostErr); err != nil {
		return 0, err
	}
	plans, err := translate.Sync(translate.Pair{Key: key, Source: virtual, Target: host, Now: time.Now()}, s.Scheme.Options())
	clients := map[translate.Side]apply.Client{translate.Source: s.Virtual, translate.Target: s.Host}
	for i := 0; i < len(plans) && err == nil; i++ {
		var result apply.Result
		result, err = apply.Run(ctx, clients[plans[i].Side], plans[i].Plan)
		requeueAfter = max(requeueAfter, result.RequeueAfter)
	}
	if err != nil {
		s.Record(key, plan.Event{Type: corev1.EventTypeWarning, Reason: "SyncError", Message: err.Error()})
	}
	return requeueAfter, err
}

func getOrNil(ctx context.Context, reader apply.Reader, key types.NamespacedName) (*corev1.Service, error) {
	svc, err := reader.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return svc, err
}
