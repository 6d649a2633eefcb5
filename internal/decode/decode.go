// Package decode turns parsed JSON into API types, and reports each mistake as a
// field error with its full path, which encoding/json does not.
package decode

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

// Strict decodes value, which came from JSON, into out. Unknown fields are mistakes.
func Strict[T any](value any, out *T, path *field.Path) field.ErrorList {
	if errs := (checker{strict: true}).check(value, reflect.TypeFor[T](), path); len(errs) > 0 {
		return errs
	}
	return Lenient(value, out, path)
}

// Lenient is Strict, but ignores unknown fields.
func Lenient[T any](value any, out *T, path *field.Path) field.ErrorList {
	err := roundTrip(value, out)
	if err == nil {
		return nil
	}
	if errs := (checker{}).check(value, reflect.TypeFor[T](), path); len(errs) > 0 {
		return errs
	}
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
}

func roundTrip(value, out any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(text, out)
}

type checker struct{ strict bool }

func (c checker) check(value any, want reflect.Type, path *field.Path) field.ErrorList {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	decodesItself := reflect.PointerTo(want).Implements(reflect.TypeFor[json.Unmarshaler]())

	var errs field.ErrorList
	switch {
	case isObject && want.Kind() == reflect.Struct && !decodesItself:
		fields := fieldsOf(want)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if fieldType, known := fields[name]; known {
				errs = append(errs, c.check(object[name], fieldType, path.Child(name))...)
			} else if c.strict {
				errs = append(errs, field.Forbidden(path.Child(name), "unknown field"))
			}
		}
	case isObject && want.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			errs = append(errs, c.check(object[key], want.Elem(), path.Key(key))...)
		}
	case isList && want.Kind() == reflect.Slice:
		for i, item := range list {
			errs = append(errs, c.check(item, want.Elem(), path.Index(i))...)
		}
	default:
		if err := roundTrip(value, reflect.New(want).Interface()); err != nil {
			if isObject || isList {
				value = field.OmitValueType{}
			}
			errs = append(errs, field.TypeInvalid(path, value, expectation(want, decodesItself, err)))
		}
	}
	return errs
}

func fieldsOf(structType reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for i := range structType.NumField() {
		f := structType.Field(i)
		if name := rules.JSONName(f); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	return fields
}

func expectation(want reflect.Type, decodesItself bool, err error) string {
	switch kind := want.Kind(); {
	case decodesItself:
		return fmt.Sprintf("is not a valid %s: %v", want.Name(), err)
	case kind == reflect.String:
		return "must be a string: put it in quotes"
	case kind == reflect.Bool:
		return "must be true or false, without quotes"
	case kind == reflect.Slice:
		return "must be a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "must be an object"
	}
	return fmt.Sprintf("must be a whole number (%s), without quotes", want.Kind())
}
