package main

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

var errUnknownField = errors.New("unknown field")

// decoder turns parsed JSON into a T.
type decoder[T any] struct {
	// strict makes an unknown field a mistake.
	strict bool
}

// decode returns value as a T, and each of its mistakes with its path below root.
func (d decoder[T]) decode(value any, root *field.Path) (*T, field.ErrorList) {
	out := new(T)
	if d.unmarshal(value, out) == nil {
		return out, nil
	}
	return out, d.mistakes(value, root, false, func(whole any) any { return whole })
}

func (d decoder[T]) unmarshal(value any, out *T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	unknown, err := kjson.UnmarshalStrict(text, out, kjson.DisallowUnknownFields)
	if err == nil && d.strict && len(unknown) > 0 {
		return errUnknownField
	}
	return err
}

// mistakes narrows a failure down to the values that cause it, since the JSON decoder
// gives only the first, and without its index or key. It decodes each part of value
// by itself. alone returns the document that has nothing but its argument, at path.
func (d decoder[T]) mistakes(value any, path *field.Path, hasKeys bool, alone func(any) any) field.ErrorList {
	err := d.unmarshal(alone(value), new(T))
	if err == nil {
		return nil
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	var errs field.ErrorList
	switch {
	case isObject && d.unmarshal(alone(map[string]any{}), new(T)) == nil:
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if len(errs) >= maxProblems {
				break
			}
			at := path.Child(printable(name))
			if hasKeys {
				at = path.Key(printable(name))
			}
			isMap := name == "labels" || name == "annotations" || name == "selector"
			aloneInObject := func(v any) any { return alone(map[string]any{name: v}) }
			errs = append(errs, d.mistakes(object[name], at, isMap, aloneInObject)...)
		}
	case isList && d.unmarshal(alone([]any{}), new(T)) == nil:
		for i, item := range list {
			if len(errs) >= maxProblems {
				break
			}
			errs = append(errs, d.mistakes(item, path.Index(i), false, func(v any) any { return alone([]any{v}) })...)
		}
	case errors.Is(err, errUnknownField):
		errs = append(errs, field.Forbidden(path, err.Error()))
	case isObject || isList:
		errs = append(errs, field.TypeInvalid(path, field.OmitValueType{}, advice(err)))
	default:
		errs = append(errs, field.TypeInvalid(path, value, advice(err)))
	}
	return errs
}

// advice says what to write in place of a value that could not be decoded.
func advice(err error) string {
	var wrongType *json.UnmarshalTypeError
	if !errors.As(err, &wrongType) {
		return err.Error()
	}
	byKind := map[reflect.Kind]string{
		reflect.String: "must be a string: put it in quotes",
		reflect.Bool:   "must be true or false, without quotes",
		reflect.Int32:  "must be a whole number (int32), without quotes",
		reflect.Int64:  "must be a whole number (int64), without quotes",
		reflect.Slice:  "must be a list",
	}
	if text, found := byKind[wrongType.Type.Kind()]; found {
		return text
	}
	return "must be an object"
}
