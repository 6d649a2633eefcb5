package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// The stored format is described in docs/formats.md.
const (
	appliedAnnotation = policy.KeyPrefix + "applied"
	appliedVersion    = 1
	// underWay stands for the digest of a field whose change has been made only in part.
	underWay = "?"
)

// digests has a digest of each label, annotation and spec field that a desired Service sets.
type digests map[Field]string

// changeSet is what has changed in one desired Service under [OnlyChanges].
type changeSet struct {
	// desired is as the caller gave it: one that was adapted to live would change with a hand edit.
	desired    *corev1.Service
	last, next digests
	fields     []Field
	// stored is the stored form of next. It is empty if live has that of a newer release, which stays.
	stored string
}

// narrowToChanges edits a merger whose scope is [OnlyChanges] to be that for one Service. live may be nil.
func (m *merger) narrowToChanges(desired, live *corev1.Service) {
	if !m.Scope.followsChanges || desired == nil || len(validateSize(desired)) > 0 {
		return
	}
	c := &changeSet{desired: desired, next: m.digestsOf(desired)}
	if live == nil {
		c.fields = c.next.changedFrom(nil)
	} else if c.last = m.lastDigests(desired, live); c.last != nil {
		c.fields = c.next.changedFrom(c.last)
		if slices.Contains(c.fields, FieldType) {
			c.fields = append(c.fields, m.neededByNewType(desired, live)...)
		}
	}
	if live == nil || !hasNewerDigests(live) {
		c.stored = c.next.String()
	}
	m.changes = c
	m.Scope = Scope{
		isSet: true, isLimited: true, except: m.Scope.except,
		only: slices.Concat(m.Scope.only, []Field{FieldOwnerReferences}),
	}
	m.addToScope(c.fields...)

	// The digests know a generated target only by its number, and not by the name that we gave it.
	if live != nil && !slices.Contains(c.fields, FieldPorts) &&
		podtemplate.HasOutdatedName(desired, live, m.writer()) {
		c.fields = append(c.fields, FieldPorts)
		m.addToScope(FieldPorts)
	}
}

// addToScope makes changed fields wholly ours.
func (m *merger) addToScope(changed ...Field) {
	m.Scope.only = append(m.Scope.only, changed...)
	m.Scope.exact = append(m.Scope.exact, changed...)
}

// lastDigests returns those of what was last applied to live, or nil if that is not known.
func (m *merger) lastDigests(desired, live *corev1.Service) digests {
	if stored, hasAny := live.Annotations[appliedAnnotation]; hasAny || m.Scope.lastApplied == nil {
		return parseDigests(stored)
	}
	last := m.Scope.lastApplied(live)
	if last == nil || len(validateSize(last)) > 0 {
		return nil
	}
	// A note that says nothing of the selector is no reason to drop a key that was added by hand.
	selector := desired.Spec.Selector
	if len(last.Spec.Selector) == 0 && labels.ValidatedSetSelector(selector).Matches(labels.Set(live.Spec.Selector)) {
		last = last.DeepCopy()
		last.Spec.Selector = selector
	}
	return m.digestsOf(last)
}

func hasNewerDigests(svc *corev1.Service) bool {
	return policy.FormatVersion(svc.Annotations[appliedAnnotation]) > appliedVersion
}

// withoutNarrowing returns the merger for all of desired, and not only for what has changed.
func (m *merger) withoutNarrowing() *merger {
	if m.changes == nil {
		return m
	}
	whole := *m
	whole.Scope = Except(m.Scope.except...)
	whole.changes = nil
	return &whole
}

// neededByNewType returns the fields that follow a change of type, though they may not have changed.
// Those are the ones that live's type could not hold, and the annotations without which a new load
// balancer may be more open than desired.
func (m *merger) neededByNewType(desired, live *corev1.Service) []Field {
	var needed []Field
	for f := range rules.SpecFields {
		if f.IsSet(&desired.Spec) && f.Applies(&desired.Spec) && !f.Applies(&live.Spec) {
			needed = append(needed, f.Field)
		}
	}
	isPinned := func(port corev1.ServicePort) bool { return port.NodePort != 0 }
	if shape.HasNodePorts(&desired.Spec) && !shape.HasNodePorts(&live.Spec) &&
		slices.ContainsFunc(desired.Spec.Ports, isPinned) {
		needed = append(needed, FieldPorts)
	}
	if !shape.IsLoadBalancer(&desired.Spec) || shape.IsLoadBalancer(&live.Spec) {
		return needed
	}
	for key, value := range desired.Annotations {
		stored, isStored := live.Annotations[key]
		wouldStayOpen := cloud.Closes(key, value) && !cloud.Closes(key, stored)
		if !m.isBookkeeping(key) && (!isStored || wouldStayOpen) {
			needed = append(needed, FieldKey(FieldAnnotations, key))
		}
	}
	return needed
}

// appliedSettled reports whether live has the digests of desired, if the scope keeps any.
func (m *merger) appliedSettled(live *corev1.Service) bool {
	return m.changes == nil || m.changes.stored == "" || m.changes.stored == live.Annotations[appliedAnnotation]
}

// writeApplied edits body to carry the digests, if the scope keeps any. If body falls short of a
// change, as during a rollout, the changed fields are noted as under way. They then stay in scope,
// even if desired changes back meanwhile.
func (m *merger) writeApplied(body *corev1.Service) {
	c := m.changes
	if c == nil || c.stored == "" {
		return
	}
	stored := c.stored
	if len(c.fields) > 0 && !m.hasArrived(body) {
		stored = c.next.withUnderWay(c.fields).String()
	}
	body.Annotations = keys.Put(body.Annotations, appliedAnnotation, stored)
}

// hasArrived reports whether body has all that has changed in desired.
func (m *merger) hasArrived(body *corev1.Service) bool {
	desired, _ := m.validateDesired(podtemplate.WithTargetNames(m.changes.desired, body, m.writer()), body)
	if desired == nil {
		return false
	}
	isMissing := func(change Change) bool { return change.Field != FieldOwnerReferences }
	return !slices.ContainsFunc(diff(body, m.overlay(desired, body)), isMissing)
}

// noteUnderWay edits body, which is only a stage on the way from live to desired, to note the changed
// fields that it touches as under way. If desired changes back, they are then put back too.
func (m *merger) noteUnderWay(body, desired, live *corev1.Service) {
	last := parseDigests(live.Annotations[appliedAnnotation])
	if last == nil && m.changes != nil {
		last = m.changes.last
	}
	if last == nil {
		return
	}
	isUntouched := func(f Field) bool {
		row := rules.Lookup(f)
		return row == nil || row.Equal(&body.Spec, &live.Spec)
	}
	if touched := slices.DeleteFunc(m.digestsOf(desired).changedFrom(last), isUntouched); len(touched) > 0 {
		body.Annotations = keys.Put(body.Annotations, appliedAnnotation, last.withUnderWay(touched).String())
	}
}

// digestsOf leaves out the server's defaults, so that to spell one out is no change.
func (m *merger) digestsOf(desired *corev1.Service) digests {
	all := digests{}
	add := func(f Field, value string) { all[f] = strconv.FormatUint(names.Sum(value), 16) }
	for f, entries := range map[Field]map[string]string{FieldLabels: desired.Labels, FieldAnnotations: desired.Annotations} {
		for key, value := range entries {
			if !m.reserves(f, key) {
				add(FieldKey(f, key), value)
			}
		}
	}
	for f := range rules.SpecFields {
		if f.IsSet(&desired.Spec) && !f.IsDefault(&desired.Spec) {
			var alone corev1.ServiceSpec
			f.Copy(&alone, &desired.Spec)
			dropPortDefaults(alone.Ports)
			encoded, _ := json.Marshal(alone) // A spec always encodes.
			add(f.Field, string(encoded))
		}
	}
	return all
}

// dropPortDefaults edits ports to lose the values that the server would fill in.
func dropPortDefaults(ports []corev1.ServicePort) {
	for i := range ports {
		port := &ports[i]
		if port.Protocol == shape.Protocol("") {
			port.Protocol = ""
		}
		if shape.TargetPort(port) == intstr.FromInt32(port.Port) {
			port.TargetPort = intstr.IntOrString{}
		}
	}
}

// changedFrom returns the fields that were added, changed or dropped, in order.
func (d digests) changedFrom(last digests) []Field {
	either := maps.Clone(d)
	maps.Copy(either, last)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(f Field) bool { return d[f] == last[f] })
}

// withUnderWay returns a copy in which the fields match no desired value.
func (d digests) withUnderWay(fields []Field) digests {
	marked := maps.Clone(d)
	for _, f := range fields {
		marked[f] = underWay
	}
	return marked
}

// String returns the stored form.
func (d digests) String() string {
	parts := []string{"v1"}
	for _, f := range slices.Sorted(maps.Keys(d)) {
		parts = append(parts, string(f)+"="+d[f])
	}
	return strings.Join(parts, ";")
}

// parseDigests returns nil if the text is unreadable.
func parseDigests(stored string) digests {
	parts := strings.Split(stored, ";")
	if parts[0] != "v1" {
		return nil
	}
	parsed := digests{}
	for _, part := range parts[1:] {
		f, digest, isPair := strings.Cut(part, "=")
		if !isPair || !canHaveDigest(Field(f)) {
			return nil
		}
		parsed[Field(f)] = digest
	}
	return parsed
}

// canHaveDigest reports whether f is one spec field or one key. A stored field becomes part of
// the scope, where a whole map or a prefix would remove what others have set.
func canHaveDigest(f Field) bool {
	if whole, key, hasKey := rules.SplitKey(f); hasKey {
		return (whole == FieldLabels || whole == FieldAnnotations) && !strings.HasSuffix(key, "*")
	}
	return rules.Lookup(f) != nil
}
