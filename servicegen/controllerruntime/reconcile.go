package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/svckit/svckit/internal/detail"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// Reconcile makes the owner's Services what desired says, records an Event on the
// owner for each change or refusal, and returns what your own Reconcile should.
// It is [Services.Apply] followed by [Services.Report].
//
// A Service that has backends or settings of its own, or that you could not build, goes among
// the members. With pruning on, what the set lacks is deleted. So after an error that leaves you
// without even a Service's name, call [Services.Report] instead.
func (s *Services) Reconcile(
	ctx context.Context,
	owner client.Object,
	desired []*corev1.Service,
	members ...apply.Member,
) (reconcile.Result, error) {
	result, err := s.Apply(ctx, owner, desired, members...)
	return s.Report(owner, result, err)
}

// Apply is [apply.Reconcile] for the owner. Call it when you need the Result, for
// a condition or a Service's address, and then pass that to [Services.Report].
// With pruning on, desired must be all of the owner's Services, as for [Services.Reconcile].
//
// A pass that finds no change sends no request, and an ordinary create or update sends one. If a create
// is refused, the Service is read from the server, and the pass plans again if it is there. The read comes
// first if the cache is limited by labels or namespaces, if the Service pins a node port or an address,
// or if the pass has more to do than to create. A cache whose selector lets default/kubernetes through is
// taken to be unlimited, so each pass for a Service that it hides starts with a refused create.
func (s *Services) Apply(
	ctx context.Context,
	owner client.Object,
	desired []*corev1.Service,
	members ...apply.Member,
) (apply.Result, error) {
	opts, err := s.PlanOptions(owner)
	if err != nil {
		return apply.Result{}, err
	}
	if s.opts.APIReader != nil {
		opts.CacheShowsAll = func() bool { return s.cacheShowsAll(ctx) }
	}
	return apply.Reconcile(ctx, s.passClient(), desired, opts, members...)
}

// ApplySet is [Services.Apply] for the Services that a Set describes. It fills in the Set's Owner
// and ServerVersion, if they are nil. Pass what it returns to [Services.Report].
func (s *Services) ApplySet(ctx context.Context, owner client.Object, set servicegen.Set) (apply.Result, error) {
	if set.Owner == nil && !isNil(owner) {
		set.Owner = owner
	}
	set.ServerVersion = cmp.Or(set.ServerVersion, s.ServerVersion())
	members, err := set.Members()
	if err != nil {
		return apply.Result{}, err
	}
	return s.Apply(ctx, owner, nil, members...)
}

// Teardown deletes the owner's Services, as [apply.Teardown] does, and records the
// Events. Remove your finalizer once it returns a zero Result and no error.
func (s *Services) Teardown(ctx context.Context, owner client.Object) (reconcile.Result, error) {
	opts, err := s.PlanOptions(owner)
	if err != nil {
		return reconcile.Result{}, err
	}
	result, err := apply.Teardown(ctx, s.Client(), opts)
	return s.Report(owner, result, err)
}

// Report records the Events of a pass on the owner, and returns what your
// Reconcile should, as [apply.Result.Retry] decides it.
//
// It also takes an error from building the desired Services, with a zero Result.
// A [servicegen.SkipError] is then no error. A [servicegen.InvalidError] or a
// [field.Error] is a Warning and a [reconcile.TerminalError], since only an edit
// can mend it. Any other error is returned as it is.
func (s *Services) Report(owner client.Object, result apply.Result, err error) (reconcile.Result, error) {
	if len(result.Outcomes) == 0 {
		switch {
		case errors.As(err, new(*servicegen.SkipError)):
			return reconcile.Result{}, nil
		case errors.As(err, new(*servicegen.InvalidError)), errors.As(err, new(*field.Error)):
			s.record(owner, plan.Event{
				Type: corev1.EventTypeWarning, Reason: "ServiceInvalid", Message: err.Error(), Action: plan.Invalid,
			})
			return reconcile.Result{}, reconcile.TerminalError(err)
		}
	}
	for _, event := range result.Events() {
		s.record(owner, event)
	}
	after, failure := result.Retry(err)
	return reconcile.Result{RequeueAfter: after}, failure
}

// Generate returns the desired Services of a workload: it is [servicegen.FromKind]
// and [servicegen.Generate], for the server's version. Pass its error to
// [Services.Report].
func (s *Services) Generate(workload client.Object, opts servicegen.Options) ([]*corev1.Service, error) {
	kind, err := s.kindOf(workload)
	if err != nil {
		return nil, err
	}
	w, err := servicegen.FromKind(detail.Borrowed{Object: workload}, kind)
	if err != nil {
		return nil, err
	}
	if opts.ServerVersion == nil {
		opts.ServerVersion = s.ServerVersion()
	}
	return servicegen.Generate(w, opts)
}

// PlanOptions returns [Options].Plan with the name and the owner filled in, whose kind comes
// from the Scheme. With [Services.Client], it lets you make any call of package [apply],
// and vary the options from one owner to the next.
func (s *Services) PlanOptions(owner client.Object) (plan.Options, error) {
	opts := s.opts.Plan
	if opts.Owner != (ownership.Owner{}) {
		return plan.Options{}, errors.New("Options.Plan.Owner must be empty, as each call names its owner")
	}
	kind, err := s.kindOf(owner)
	if err != nil {
		return plan.Options{}, err
	}
	if name := opts.Ownership.Name; name != "" && s.opts.Name != "" && name != s.opts.Name {
		return plan.Options{}, errors.New("Options.Plan.Ownership.Name must be empty, as Options.Name is the controller's")
	}
	opts.Owner = ownership.ForKind(owner, kind)
	opts.OwnerAsRead = owner
	opts.Ownership.Name = cmp.Or(s.opts.Name, opts.Ownership.Name)
	return opts, nil
}

func (s *Services) kindOf(owner client.Object) (schema.GroupVersionKind, error) {
	if isNil(owner) {
		return schema.GroupVersionKind{}, errors.New("the owner is nil")
	}
	kind, err := s.client.GroupVersionKindFor(owner)
	if err != nil {
		return schema.GroupVersionKind{}, fmt.Errorf("find the owner's kind: %w", err)
	}
	return kind, nil
}

func isNil(obj client.Object) bool {
	value := reflect.ValueOf(obj)
	return obj == nil || value.Kind() == reflect.Pointer && value.IsNil()
}
