package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Invalid turns the messages of a syntax check into field errors.
func Invalid[T any](path *field.Path, value T, problems []string) field.ErrorList {
	var errs field.ErrorList
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// OneOf checks that value is among the supported ones.
func OneOf[T ~string](path *field.Path, value T, supported ...T) field.ErrorList {
	if slices.Contains(supported, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), supported)}
}

// InvalidError is bad input, with all of its problems.
type InvalidError struct {
	Errors field.ErrorList
}

// AsError returns errs as an *InvalidError, or nil if there are none.
func AsError(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return &InvalidError{Errors: errs}
}

// Error lists the problems on one line.
func (e *InvalidError) Error() string {
	problems := make([]string, len(e.Errors))
	for i, err := range e.Errors {
		problems[i] = err.Error()
	}
	return strings.Join(problems, "; ")
}

// Unwrap returns each problem as a *field.Error.
func (e *InvalidError) Unwrap() []error {
	problems := make([]error, len(e.Errors))
	for i, err := range e.Errors {
		problems[i] = err
	}
	return problems
}
