package plan

import (
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// The stored format is described in docs/formats.md.
const (
	defaultRecordKey = policy.KeyPrefix + "managed"
	recordVersion    = 1
	recordHead       = "v1"
)

// record names what we set on a Service. The lists stay as text, so that checking a
// record allocates nothing.
type record struct {
	annotations, labels, references, spec nameList
}

// nameList is a sorted, comma-separated list of names.
type nameList string

func listOf(names []string) nameList {
	slices.Sort(names)
	return nameList(strings.Join(slices.Compact(names), ","))
}

// referenceName is what a record calls an owner reference. A UID can be any text.
func referenceName(ref metav1.OwnerReference) string {
	return url.QueryEscape(string(shape.ReferenceID(ref)))
}

// uids undoes referenceName for each name.
func (l nameList) uids() []types.UID {
	var uids []types.UID
	for name := range l.all {
		if uid, err := url.QueryUnescape(name); err == nil {
			uids = append(uids, types.UID(uid))
		}
	}
	return uids
}

// all yields each name.
func (l nameList) all(yield func(string) bool) {
	rest := string(l)
	for rest != "" {
		name, after, _ := strings.Cut(rest, ",")
		if !yield(name) {
			return
		}
		rest = after
	}
}

func (l nameList) has(name string) bool {
	for listed := range l.all {
		if listed == name {
			return true
		}
	}
	return false
}

// where returns the names that keep accepts.
func (l nameList) where(keep func(name string) bool) []string {
	var names []string
	for name := range l.all {
		if keep(name) {
			names = append(names, name)
		}
	}
	return names
}

func (l nameList) without(other nameList) nameList {
	others := sets.New(slices.Collect(other.all)...)
	return listOf(l.where(func(name string) bool { return !others.Has(name) }))
}

// wellFormed reports whether the list has names, all in order and none of them empty.
func (l nameList) wellFormed() bool {
	previous := ""
	for name := range l.all {
		if name <= previous {
			return false
		}
		previous = name
	}
	return l != "" && !strings.HasSuffix(string(l), ",")
}

func (r record) isEmpty() bool { return r == record{} }

func (r record) without(other record) record {
	return record{
		annotations: r.annotations.without(other.annotations),
		labels:      r.labels.without(other.labels),
		references:  r.references.without(other.references),
		spec:        r.spec.without(other.spec),
	}
}

// String returns the stored form.
func (r record) String() string {
	section := func(name string, list nameList) string {
		if list == "" {
			return ""
		}
		return ";" + name + "=" + string(list)
	}
	return recordHead +
		section("annotations", r.annotations) +
		section("labels", r.labels) +
		section("references", r.references) +
		section("spec", r.spec)
}

// parseRecord accepts only what String writes. Anything else lists nothing.
func parseRecord(stored string) (record, bool) {
	rest, isOurVersion := strings.CutPrefix(stored, recordHead)
	var r record
	r.annotations, rest = cutSection(rest, ";annotations=")
	r.labels, rest = cutSection(rest, ";labels=")
	r.references, rest = cutSection(rest, ";references=")
	r.spec, rest = cutSection(rest, ";spec=")
	if !isOurVersion || rest != "" {
		return record{}, false
	}
	return r, true
}

// cutSection takes a well-formed section with the given head off the front of stored.
// If there is none, it takes nothing.
func cutSection(stored, head string) (list nameList, rest string) {
	section, found := strings.CutPrefix(stored, head)
	if !found {
		return "", stored
	}
	names, _, _ := strings.Cut(section, ";")
	if !nameList(names).wellFormed() {
		return "", stored
	}
	return nameList(names), section[len(names):]
}
