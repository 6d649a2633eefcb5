package rules

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit"
)

// MaxErrors is how many problems an [InvalidError] keeps. A loop that collects them
// can stop once it has more.
const MaxErrors = 100

// InvalidError is bad input, with all of its problems.
type InvalidError = svckit.InvalidError

// AsError returns errs as an *InvalidError, or nil if there are none. Past
// [MaxErrors], one last problem stands for the rest.
func AsError(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	if len(errs) > MaxErrors {
		errs = append(slices.Clone(errs[:MaxErrors]), &field.Error{
			Type:     field.ErrorTypeTooMany,
			Field:    "problems",
			BadValue: field.OmitValueType{},
			Detail:   "the rest are left out",
		})
	}
	return &InvalidError{Errors: errs}
}

// ProblemsIn undoes [AsError]. Any other error is one problem.
func ProblemsIn(err error) field.ErrorList {
	if err == nil {
		return nil
	}
	var invalid *InvalidError
	if errors.As(err, &invalid) {
		return invalid.Errors
	}
	return field.ErrorList{field.InternalError(nil, err)}
}
