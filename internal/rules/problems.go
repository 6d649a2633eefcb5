package rules

import (
	"cmp"
	"fmt"
	"slices"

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
	// The copy keeps the caller's list off the heap when nothing is wrong.
	return field.ErrorList{field.NotSupported(path, string(value), slices.Clone(supported))}
}

// ChildOneOf is [OneOf] for a child of parent, which may be nil. It builds the path
// only for a problem: on a pass that finds none, paths were a fifth of the memory.
func ChildOneOf[T ~string](parent *field.Path, child string, value T, supported ...T) field.ErrorList {
	if slices.Contains(supported, value) {
		return nil
	}
	return OneOf(parent.Child(child), value, supported...)
}

// ChildInvalid is the same for [Invalid].
func ChildInvalid[T any](parent *field.Path, child string, value T, problems []string) field.ErrorList {
	if len(problems) == 0 {
		return nil
	}
	return Invalid(parent.Child(child), value, problems)
}

// InOrder sorts errors that were found by walking a map.
func InOrder(errs field.ErrorList) field.ErrorList {
	if len(errs) < 2 {
		return errs
	}
	// Printed in each comparison, one long value would be copied once for every other error.
	values := make(map[*field.Error]string, len(errs))
	for _, err := range errs {
		values[err] = fmt.Sprint(err.BadValue)
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(values[a], values[b]))
	})
	return errs
}
