// Package mergepatch makes and applies JSON merge patches (RFC 7386) for Services.
package mergepatch

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/decode"
	"github.com/svckit/svckit/internal/text"
)

// Object is a parsed JSON object.
type Object = map[string]any

// Create returns the patch that turns from into to.
func Create(from, to *corev1.Service) ([]byte, error) {
	before, errBefore := runtime.DefaultUnstructuredConverter.ToUnstructured(from)
	after, errAfter := runtime.DefaultUnstructuredConverter.ToUnstructured(to)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	return json.Marshal(difference(before, after))
}

func difference(before, after Object) Object {
	patch := Object{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		nestedBefore, wasObject := before[key].(Object)
		nestedAfter, isObject := value.(Object)
		switch {
		case reflect.DeepEqual(before[key], value):
		case wasObject && isObject:
			patch[key] = difference(nestedBefore, nestedAfter)
		default:
			patch[key] = value
		}
	}
	return patch
}

// Apply returns a patched copy of svc. Mistakes in the patch, unknown fields
// among them, are reported below root.
func Apply(svc *corev1.Service, encoded []byte, root *field.Path) (*corev1.Service, field.ErrorList) {
	patch, errs := Parse(encoded, root)
	if len(errs) > 0 {
		return nil, errs
	}
	return Edit(svc, root, func(service Object) (Object, field.ErrorList) { return Merge(service, patch), nil })
}

// Parse reads the text of a patch.
func Parse(encoded []byte, root *field.Path) (Object, field.ErrorList) {
	var patch Object
	if err := utiljson.Unmarshal(encoded, &patch); err != nil {
		return nil, field.ErrorList{
			field.Invalid(PathOfPatch(root), field.OmitValueType{}, "must be a JSON object: "+err.Error()),
		}
	}
	return patch, nil
}

// FirstProblem calls check for value and all that is nested in it, in a fixed order,
// until one has a problem. An error spells out its whole path, which the user can make
// as long as the patch, so a list of them all would take memory in the square of that.
func FirstProblem(value any, path *field.Path, check func(any, *field.Path) *field.Error) *field.Error {
	if err := check(value, path); err != nil {
		return err
	}
	switch value := value.(type) {
	case Object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := FirstProblem(value[key], path.Child(text.Printable(key)), check); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range value {
			if err := FirstProblem(item, path.Index(i), check); err != nil {
				return err
			}
		}
	}
	return nil
}

// PathOfPatch returns the path for a problem with a patch as a whole.
func PathOfPatch(root *field.Path) *field.Path {
	if root == nil {
		return field.NewPath("Patch")
	}
	return root
}

// Edit gives edit a copy of svc as JSON, and decodes the result strictly.
func Edit(
	svc *corev1.Service,
	root *field.Path,
	edit func(Object) (Object, field.ErrorList),
) (*corev1.Service, field.ErrorList) {
	current, err := runtime.DefaultUnstructuredConverter.ToUnstructured(svc)
	if err != nil {
		return nil, field.ErrorList{field.InternalError(root, err)}
	}
	result, errs := edit(current)
	if len(errs) > 0 {
		return nil, errs
	}
	edited := &corev1.Service{}
	if errs := decode.Strict(result, edited, root); len(errs) > 0 {
		return nil, errs
	}
	return edited, nil
}

// Merge returns target with the patch merged into it. It edits target.
func Merge(target, patch Object) Object {
	if target == nil {
		target = Object{}
	}
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, key)
		case Object:
			nested, _ := target[key].(Object)
			target[key] = Merge(nested, value)
		default:
			target[key] = value
		}
	}
	return target
}
