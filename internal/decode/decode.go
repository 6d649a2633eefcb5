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
	"github.com/svckit/svckit/internal/text"
)

// Strict decodes value, which came from JSON, into out. Unknown fields are mistakes.
func Strict[T any](value any, out *T, path *field.Path) field.ErrorList {
	if errs := mistakes(value, reflect.TypeFor[T](), path, true); len(errs) > 0 {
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
	if errs := mistakes(value, reflect.TypeFor[T](), path, false); len(errs) > 0 {
		return errs
	}
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
}

func roundTrip(value, out any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(encoded, out)
}

// mistakes compares value with a type. It stops once it has more than an error keeps.
func mistakes(value any, want reflect.Type, path *field.Path, isStrict bool) field.ErrorList {
	c := checker{isStrict: isStrict, fields: map[reflect.Type]map[string]reflect.Type{}}
	c.check(value, want, path)
	return c.errs
}

type checker struct {
	isStrict bool
	// fields has the fields of each struct type that was met, by their names in JSON.
	fields map[reflect.Type]map[string]reflect.Type
	errs   field.ErrorList
}

func (c *checker) isFull() bool { return len(c.errs) > rules.MaxErrors }

func (c *checker) check(value any, want reflect.Type, path *field.Path) {
	if value == nil || c.isFull() {
		return // A null leaves any type unset.
	}
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	decodesItself := reflect.PointerTo(want).Implements(reflect.TypeFor[json.Unmarshaler]())

	switch {
	case isObject && want.Kind() == reflect.Struct && !decodesItself:
		fields := c.fieldsOf(want)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if fieldType, known := fields[name]; known {
				c.check(object[name], fieldType, path.Child(name))
			} else if c.isStrict && !c.isFull() {
				c.errs = append(c.errs, field.Forbidden(path.Child(text.Printable(name)), "unknown field"))
			}
		}
	case isObject && want.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			c.check(object[key], want.Elem(), path.Key(text.Printable(key)))
		}
	case isList && want.Kind() == reflect.Slice:
		for i, item := range list {
			c.check(item, want.Elem(), path.Index(i))
		}
	default:
		if err := roundTrip(value, reflect.New(want).Interface()); err != nil {
			if isObject || isList {
				value = field.OmitValueType{}
			}
			c.errs = append(c.errs, field.TypeInvalid(path, value, expectation(want, decodesItself, err)))
		}
	}
}

func (c *checker) fieldsOf(structType reflect.Type) map[string]reflect.Type {
	if fields, isKnown := c.fields[structType]; isKnown {
		return fields
	}
	fields := map[string]reflect.Type{}
	for i := range structType.NumField() {
		f := structType.Field(i)
		if name := rules.JSONName(f); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, c.fieldsOf(f.Type))
		}
	}
	c.fields[structType] = fields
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
