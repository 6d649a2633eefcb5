package apply

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// UndoneError reports a recreate whose create failed, and whose old Service was put back.
// If the server refused the new one, later passes are blocked, until the desired Service
// changes or someone removes the annotation "svckit/recreate".
type UndoneError struct {
	// Restored is the old Service as it is stored now. It has a new UID and no status.
	Restored *corev1.Service
	// Err is the error of the create.
	Err error

	// lost has the addresses and node ports that could not be had again.
	lost []shape.Allocation
}

// Error says why the create failed, and what the old Service lost, if anything.
func (e *UndoneError) Error() string {
	without := ""
	if len(e.lost) > 0 {
		without = " without " + firstFew(e.lost, ", ", shape.Allocation.String)
	}
	return fmt.Sprintf("the old Service was put back%s, because the create failed: %v", without, e.Err)
}

// Unwrap returns the error of the create.
func (e *UndoneError) Unwrap() error { return e.Err }

// RecreateError reports a recreate that deleted a Service, or may have, and then could
// neither create the new one nor put the old one back. The next pass creates it afresh.
type RecreateError struct {
	// Lost is the body of the failed create. It has the allocations, and the values
	// set by others, that the next pass will not know of.
	Lost *corev1.Service
	// Err is the error of the create.
	Err error
	// undoErr is why the old Service could not be put back.
	undoErr error
}

// Error gives both causes, and what was lost.
func (e *RecreateError) Error() string {
	lost := "whatever others had set on it"
	if e.Lost != nil {
		if allocations := shape.Allocations(&e.Lost.Spec); len(allocations) > 0 {
			lost += ", " + firstFew(allocations, ", ", shape.Allocation.String)
		}
	}
	const format = "not created again after its delete (%v), nor put back (%v), which loses %s"
	return fmt.Sprintf(format, e.Err, e.undoErr, lost)
}

// Unwrap returns the error of the create.
func (e *RecreateError) Unwrap() error { return e.Err }

// PendingError is how [ReconcileOne] says that it has no Service to return yet, though
// nothing failed. For example, finalizers may be holding up the old one.
type PendingError struct {
	// Service is the one that was desired.
	Service types.NamespacedName
	// Reason says why, for people. Its wording may change.
	Reason string
	// RequeueAfter is when to call again. It is zero if that is of no use, because the
	// owner or the namespace is being deleted.
	RequeueAfter time.Duration
}

// Error returns the reason.
func (e *PendingError) Error() string { return e.Reason }

// errNameTaken marks a recreate that found a Service under its name, and cannot tell whose.
var errNameTaken = errors.New("a Service of that name exists again, and the next pass will see whose it is")

var errTakenByAnother = errors.New("someone else has taken its name")

func nameTaken(err error) error { return fmt.Errorf("%w: %w", errNameTaken, err) }

// stepError is one step's share of the error of [Run].
type stepError struct {
	action plan.Action
	kind   plan.Kind
	key    types.NamespacedName
	// refused is true if the plan refused the step, and false if a request failed.
	refused bool
	err     error
}

func (e *stepError) Error() string {
	subject := strings.TrimSpace(string(e.kind) + " " + text.Printable(e.key.String()))
	return fmt.Sprintf("%s %s: %v", e.action, subject, e.err)
}

func (e *stepError) Unwrap() error { return e.err }

// firstFew joins the texts of the first ten items, and counts the rest.
func firstFew[T any](items []T, separator string, format func(T) string) string {
	const most = 10
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, format(item))
	}
	if len(items) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(texts, separator)
}

// meetsAnother reports whether a create found its name or one of its pins taken.
// The server checks the pins first, and gives no machine-readable cause for them.
func meetsAnother(err error) bool {
	if apierrors.IsInvalid(err) || apierrors.IsInternalError(err) {
		return strings.Contains(err.Error(), "already allocated")
	}
	return apierrors.IsAlreadyExists(err)
}

// exceedsQuota reports whether a ResourceQuota refused a create. That has no
// machine-readable cause either.
func exceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

func inTerminatingNamespace(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// isClientError reports whether the server answered with a code from 400 to 499.
func isClientError(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError
}

// isRefusal reports whether err is the server's verdict on the request itself, which it would
// give again. A timeout, throttling, a lost race and a quota say nothing against the request.
func isRefusal(err error) bool {
	if !errors.As(err, new(apierrors.APIStatus)) {
		return false
	}
	message := err.Error()
	_, asksForDelay := apierrors.SuggestsClientDelay(err)
	switch {
	case asksForDelay, exceedsQuota(err), strings.Contains(message, "status unknown for quota"):
		return false
	case strings.Contains(message, "denied the request"): // A webhook chooses its own code.
		return true
	case apierrors.IsInternalError(err): // The server refuses a health check port with a 500.
		return strings.Contains(message, "failed to allocate") && !strings.Contains(message, "is full")
	}
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err)
}
