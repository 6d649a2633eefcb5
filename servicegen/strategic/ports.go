package strategic

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/decode"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// identifyPorts edits the spec of a patch to have a PortID in place of each port's
// number. stated has the same ports, decoded. It returns the place in the patch of
// each port that is edited or added.
func (m *merger) identifyPorts(
	patchSpec mergepatch.Object,
	stated []corev1.ServicePort,
) (map[shape.PortID]int, field.ErrorList) {
	var errs field.ErrorList
	entries := entriesOf(patchSpec, portsKey)
	listed := map[shape.PortID]int{}
	matcher := newMatcher(m.ports, stated)
	for i, entry := range entries {
		port := &stated[i]
		path := rules.PathOf(m.root, rules.Ports).Index(i)
		switch directive := entry[directiveKey]; {
		case directive == "delete" && port.Port != 0:
			candidates := matcher.candidatesFor(port)
			if len(candidates) > 1 {
				const problem = "the Service has this number with several protocols: say which to delete"
				errs = append(errs, field.Required(path.Child("protocol"), problem))
			}
			entry["port"] = candidates[0]
		case directive != nil && directive != "delete":
			// It is about the whole list.
		case port.Port == 0:
			errs = append(errs, field.Required(path.Child("port"), "a strategic merge patch finds a port by its number"))
		default:
			id := matcher.match(port)
			if _, isRepeat := listed[id]; isRepeat {
				errs = append(errs, field.Duplicate(path, id.String()))
			}
			listed[id] = i
			entry["port"] = id
		}
	}

	// The order may also name the ports that the patch adds.
	var order []corev1.ServicePort
	errs = append(errs, decode.Strict(patchSpec[portOrderKey], &order, m.root.Child("spec", portOrderKey))...)
	if len(errs) > 0 {
		return nil, errs
	}
	matcher = newMatcher(slices.Concat(m.ports, stated), order)
	for i, entry := range entriesOf(patchSpec, portOrderKey) {
		entry["port"] = matcher.match(&order[i])
	}
	return listed, nil
}

// matcher finds the ports that the entries of one list in a patch stand for.
type matcher struct {
	byNumber map[int32][]shape.PortID
	byName   map[namedNumber]shape.PortID
	// taken has the ports that another entry stands for.
	taken sets.Set[shape.PortID]
}

type namedNumber struct {
	name   string
	number int32
}

func newMatcher(existing, entries []corev1.ServicePort) matcher {
	m := matcher{
		byNumber: map[int32][]shape.PortID{},
		byName:   map[namedNumber]shape.PortID{},
		taken:    sets.New[shape.PortID](),
	}
	for i := range existing {
		port := &existing[i]
		m.byNumber[port.Port] = append(m.byNumber[port.Port], shape.IDOf(port))
		named := namedNumber{port.Name, port.Port}
		if _, isRepeat := m.byName[named]; port.Name != "" && !isRepeat {
			m.byName[named] = shape.IDOf(port)
		}
	}
	for i := range entries {
		if entries[i].Protocol != "" {
			m.taken.Insert(shape.IDOf(&entries[i]))
		}
	}
	return m
}

// match returns the first candidate that is not taken, or else the entry's own identity.
func (m matcher) match(entry *corev1.ServicePort) shape.PortID {
	for _, id := range m.candidatesFor(entry) {
		if !m.taken.Has(id) {
			m.taken.Insert(id)
			return id
		}
	}
	return shape.IDOf(entry)
}

// candidatesFor returns the ports that an entry of a patch could mean, which are at
// least one. A protocol or a name settles it.
func (m matcher) candidatesFor(entry *corev1.ServicePort) []shape.PortID {
	candidates := m.byNumber[entry.Port]
	if entry.Protocol != "" || len(candidates) == 0 {
		return []shape.PortID{shape.IDOf(entry)}
	}
	if id, found := m.byName[namedNumber{entry.Name, entry.Port}]; found {
		return []shape.PortID{id}
	}
	return candidates
}
