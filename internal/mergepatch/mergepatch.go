// Package mergepatch makes and applies JSON merge patches (RFC 7386) for Services.
package mergepatch

import (
	"encoding/json"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/decode"
)

type object = map[string]any

// Create returns the patch that turns from into to.
func Create(from, to *corev1.Service) ([]byte, error) {
	before, errBefore := runtime.DefaultUnstructuredConverter.ToUnstructured(from)
	after, errAfter := runtime.DefaultUnstructuredConverter.ToUnstructured(to)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	return json.Marshal(difference(before, after))
}

func difference(before, after object) object {
	patch := object{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		nestedBefore, wasObject := before[key].(object)
		nestedAfter, isObject := value.(object)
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
// among them, are reported below path.
func Apply(svc *corev1.Service, patch []byte, path *field.Path) (*corev1.Service, field.ErrorList) {
	var changes object
	if err := utiljson.Unmarshal(patch, &changes); err != nil {
		return nil, field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be a JSON object: "+err.Error())}
	}
	current, err := runtime.DefaultUnstructuredConverter.ToUnstructured(svc)
	if err != nil {
		return nil, field.ErrorList{field.InternalError(path, err)}
	}
	patched := &corev1.Service{}
	if errs := decode.Strict(merge(current, changes), patched, path); len(errs) > 0 {
		return nil, errs
	}
	return patched, nil
}

func merge(target, patch object) object {
	if target == nil {
		target = object{}
	}
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, key)
		case object:
			nested, _ := target[key].(object)
			target[key] = merge(nested, value)
		default:
			target[key] = value
		}
	}
	return target
}
