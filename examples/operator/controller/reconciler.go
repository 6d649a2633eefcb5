package controller

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// retryRefusal is how often to look again at a conflict, since no watch of ours
// sees another's Service go.
const retryRefusal = time.Minute

var steps = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "svckit_steps_total", Help: "Steps of Service plans, by what they were to do and how they ended.",
}, []string{"action", "state"})

// Reconciler serves one kind of workload.
type Reconciler struct {
	Client client.Client
	Events events.EventRecorder
	// Kind is an empty object of that kind.
	Kind          client.Object
	ServerVersion *version.Version
}

// Reconcile gives one workload the Services that its annotations ask for.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj := r.Kind.DeepCopyObject().(client.Object)
	if err := r.Client.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector does the rest.
	}
	var desired []*corev1.Service
	w, err := servicegen.FromObject(obj)
	if err == nil {
		desired, err = desiredServices(w, r.ServerVersion)
	}
	if err != nil {
		// Only an edit can mend this. Until then the Services stay as they are.
		if !errors.As(err, new(*servicegen.SkipError)) {
			r.Events.Eventf(obj, nil, corev1.EventTypeWarning, "ServiceInvalid", string(plan.Invalid), "%.1000s", err)
		}
		return ctrl.Result{}, nil
	}

	result, err := apply.Reconcile(ctx, Services(r.Client), desired, plan.Options{
		Owner: w.Owner, Prune: true, Recreate: plan.RecreateIfLossless, Merge: plan.MergeOptions{ServerVersion: r.ServerVersion},
	})
	failed := len(result.Outcomes) == 0
	for _, outcome := range result.Outcomes {
		r.report(obj, outcome)
		failed = failed || outcome.Err != nil && outcome.State != apply.Refused
	}
	switch {
	case err != nil && failed:
		return ctrl.Result{}, err
	case err != nil && result.RequeueAfter == 0:
		return ctrl.Result{RequeueAfter: retryRefusal}, nil
	}
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, nil
}

func (r *Reconciler) report(obj client.Object, outcome apply.Outcome) {
	steps.WithLabelValues(string(outcome.Step.Action), string(outcome.State)).Inc()
	if outcome.State == apply.Unchanged {
		return
	}
	// Naming the Service keeps the recorder from folding two Services' events into one.
	related := &corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: outcome.Step.Key.Namespace, Name: outcome.Step.Key.Name}
	event := outcome.Event()
	r.Events.Eventf(obj, related, event.Type, event.Reason, string(outcome.Step.Action), "%s", event.Message)
}
