package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// How often a request that follows a delete is sent, while it fails for a reason that may pass.
// The pauses double, so the new Service is tried for 3 seconds, and the old one for 50.
const (
	createTries = 6
	undoTries   = 10
)

// firstPause is a variable so that tests need not wait.
var firstPause = 100 * time.Millisecond

// detachedTimeout bounds each request that follows a delete.
const detachedTimeout = 5 * time.Minute

// detach returns the context for such a request. It outlasts a cancel, as at a shutdown, because
// only this pass knows the addresses and node ports of the deleted Service. It has no deadline,
// or client-go's rate limiter would fail the request at once when its turn lies past that.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	timer := time.AfterFunc(detachedTimeout, cancel)
	return detached, func() {
		timer.Stop()
		cancel()
	}
}

// ending is what came of a create in the place of a Service that we deleted.
type ending int

const (
	created ending = iota
	// oldStillThere means that the delete did not land.
	oldStillThere
	// takenByAnother means that someone else has made a Service of that name.
	takenByAnother
	// nameInDoubt means that the name is taken, and we cannot see by whom.
	nameInDoubt
	// refused means that the name is still free.
	refused
)

// attempt is a create in the place of a Service that we deleted.
type attempt struct {
	ending ending
	stored *corev1.Service
	err    error
}

// createAgain creates body in the place of old, and outlasts errors that say nothing against it.
func (r *runner) createAgain(ctx context.Context, old, body *corev1.Service, tries int) attempt {
	var result attempt
	outlast(tries, func() error {
		result = r.createOnce(ctx, old, body)
		if result.ending != refused {
			return nil
		}
		return result.err
	})
	return result
}

// outlast calls send until that succeeds, fails for a reason that will not pass, or has had its tries.
func outlast(tries int, send func() error) {
	pause := firstPause
	for try := 1; ; try++ {
		err := send()
		if err == nil || isRefusal(err) || errors.Is(err, errors.ErrUnsupported) || try == tries {
			return
		}
		time.Sleep(pause) //nolint:forbidigo // The Service is down, and no later pass knows what it had.
		pause *= 2
	}
}

// createOnce sends the create. An error does not prove that it failed: its answer may have been
// lost, or client-go may have sent it twice. So then it looks.
func (r *runner) createOnce(ctx context.Context, old, body *corev1.Service) attempt {
	createCtx, cancel := detach(ctx)
	defer cancel()
	stored, err := r.client.Create(createCtx, body.DeepCopy())
	if err == nil {
		return attempt{ending: created, stored: cmp.Or(stored, body)}
	}
	found, _ := r.lookUp(ctx, shape.Key(body))
	switch {
	case found == nil && apierrors.IsAlreadyExists(err):
		return attempt{ending: nameInDoubt, err: err}
	case found == nil:
		return attempt{ending: refused, err: err}
	case found.UID == old.UID:
		return attempt{ending: oldStillThere, err: err}
	case hasMarksOf(found, body):
		return attempt{ending: created, stored: found}
	}
	return attempt{ending: takenByAnother, err: err}
}

// hasMarksOf reports whether svc has the owners and the bookkeeping of body. Anything else
// may differ even if svc was made from body, as a webhook may have edited it.
func hasMarksOf(svc, body *corev1.Service) bool {
	lacksOurs := func(have, want map[string]string) bool {
		return slices.ContainsFunc(keys.ChangedKeys(have, want), policy.IsBookkeeping)
	}
	lacksOwner := func(ref metav1.OwnerReference) bool { return !hasOwner(svc, ref.UID) }
	return !lacksOurs(svc.Labels, body.Labels) &&
		!lacksOurs(svc.Annotations, body.Annotations) &&
		!slices.ContainsFunc(body.OwnerReferences, lacksOwner)
}

// lookUp asks the server for a Service, which is nil if there is none. It reports false
// if it cannot tell. A cache will not do, as it has not seen the write that is in doubt.
func (r *runner) lookUp(ctx context.Context, key types.NamespacedName) (found *corev1.Service, known bool) {
	reader := r.client.Uncached()
	if reader == nil {
		return nil, false
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	svc, err := reader.Get(ctx, key)
	if err != nil {
		return nil, apierrors.IsNotFound(err)
	}
	return svc.DeepCopy(), true
}

// lookUpPatiently is lookUp for when a Service is down, so it tries as often as a create does.
func (r *runner) lookUpPatiently(ctx context.Context, key types.NamespacedName) (found *corev1.Service, known bool) {
	outlast(createTries, func() error {
		found, known = r.lookUp(ctx, key)
		if known || r.client.Uncached() == nil {
			return nil
		}
		return errors.New("no answer")
	})
	return found, known
}
