package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// InvalidError is bad input, with all of its problems.
type InvalidError = svckit.InvalidError

// BlockedError reports a valid change that cannot be made as things stand.
type BlockedError struct {
	// Service is the one that cannot be changed.
	Service types.NamespacedName
	// Fields names what is at fault, where that is a field.
	Fields []Field
	// Reason says why, for people. Its wording may change.
	Reason string
}

// Error returns the reason.
func (e *BlockedError) Error() string { return e.Reason }

func needsRecreate(live *corev1.Service, frozen []Field, obstacle string) error {
	return &BlockedError{
		Service: shape.Key(live), Fields: frozen,
		Reason: fmt.Sprintf("changing %s needs a recreate, %s", joinFields(frozen), obstacle),
	}
}

func clashesWithLive(live *corev1.Service, errs field.ErrorList) error {
	blocked := &BlockedError{
		Service: shape.Key(live),
		Reason:  "clashes with a value that is not ours to change: " + rules.AsError(errs).Error(),
	}
	for _, err := range errs {
		blocked.Fields = append(blocked.Fields, Field(err.Field))
	}
	return blocked
}
