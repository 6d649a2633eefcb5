package strategic

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/decode"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

const (
	// maxListLength bounds the time of a merge, which is quadratic in the length of a list.
	maxListLength = 1000

	portsKey     = "ports"
	portOrderKey = "$setElementOrder/ports"
	directiveKey = "$patch"
)

// merger merges one patch.
type merger struct {
	root *field.Path
	// ports are the Service's, before the patch.
	ports []corev1.ServicePort
	// listedAt maps a place in the merged ports to that port's place in the patch. It
	// stays nil if the patch says nothing about ports.
	listedAt map[int]int
}

// merge is an override.MergeFunc.
//
//  1. Check the patch by itself, so that errors give places in the user's own lists.
//  2. Replace each port's number, which is strategicpatch's merge key, by its number
//     and protocol, in the Service and in the patch.
//  3. Merge.
//  4. Put the numbers back.
func (m *merger) merge(service, patch mergepatch.Object) (mergepatch.Object, field.ErrorList) {
	// 1. Check the patch.
	if err := mergepatch.FirstProblem(patch, m.root, listProblem); err != nil {
		return nil, field.ErrorList{err}
	}
	var stated corev1.Service
	if errs := decode.Strict(withoutDirectives(patch), &stated, m.root); len(errs) > 0 {
		return nil, errs
	}
	patchSpec := specOf(patch)
	if patchSpec[portsKey] == nil && patchSpec[portOrderKey] == nil {
		return m.strategicMerge(service, patch)
	}
	if len(m.ports) > maxListLength {
		return nil, field.ErrorList{field.TooMany(rules.PathOf(m.root, rules.Ports), len(m.ports), maxListLength)}
	}

	// 2. Key ports by protocol.
	for i, port := range entriesOf(specOf(service), portsKey) {
		port["port"] = shape.IDOf(&m.ports[i])
	}
	listed, errs := m.identifyPorts(patchSpec, stated.Spec.Ports)
	if len(errs) > 0 {
		return nil, errs
	}

	// 3. Merge the patch.
	merged, errs := m.strategicMerge(service, patch)
	if len(errs) > 0 {
		return nil, errs
	}

	// 4. Restore the numbers.
	m.listedAt = map[int]int{}
	for i, port := range entriesOf(specOf(merged), portsKey) {
		id, _ := port["port"].(shape.PortID)
		port["port"] = id.Number
		if index, isListed := listed[id]; isListed {
			m.listedAt[i] = index
		}
	}
	return merged, nil
}

func (m *merger) strategicMerge(service, patch mergepatch.Object) (merged mergepatch.Object, errs field.ErrorList) {
	refusal := func(cause any) field.ErrorList {
		return field.ErrorList{field.Invalid(mergepatch.PathOfPatch(m.root), field.OmitValueType{},
			"is not a valid strategic merge patch: "+text.Printable(fmt.Sprint(cause)))}
	}
	// strategicpatch panics on some malformed directives, and end users write these.
	defer func() {
		if cause := recover(); cause != nil {
			merged, errs = nil, refusal(cause)
		}
	}()
	merged, err := strategicpatch.StrategicMergeMapPatch(service, patch, corev1.Service{})
	if err != nil {
		return nil, refusal(err)
	}
	return merged, nil
}

// listProblem refuses a list that is too long or has a null.
func listProblem(value any, path *field.Path) *field.Error {
	list, _ := value.([]any)
	if len(list) > maxListLength {
		return field.TooMany(path, len(list), maxListLength)
	}
	if i := slices.Index(list, nil); i >= 0 {
		return field.Required(path.Index(i), "a list cannot have a null")
	}
	return nil
}

// withoutDirectives returns a copy of a patch that has only the fields of a Service.
func withoutDirectives(value any) any {
	switch value := value.(type) {
	case mergepatch.Object:
		fields := mergepatch.Object{}
		for key, nested := range value {
			if !isDirective(key) {
				fields[key] = withoutDirectives(nested)
			}
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutDirectives(item)
		}
		return items
	}
	return value
}

func isDirective(key string) bool {
	name, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{directiveKey, "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"}, name)
}

func specOf(service mergepatch.Object) mergepatch.Object {
	spec, _ := service["spec"].(mergepatch.Object)
	return spec
}

// entriesOf returns the objects in a list. Editing them edits the list.
func entriesOf(parent mergepatch.Object, key string) []mergepatch.Object {
	list, _ := parent[key].([]any)
	entries := make([]mergepatch.Object, len(list))
	for i, item := range list {
		entries[i], _ = item.(mergepatch.Object)
	}
	return entries
}
