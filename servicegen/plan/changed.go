package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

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
	// underWay stands for the digest of a field whose change has not been seen to arrive.
	underWay = "?"
)

// digests has a digest of each label, annotation and spec field that a desired Service sets.
type digests map[Field]string

// narrowToChanges edits a merger whose scope is [OnlyChanges] to be that for one Service. live may be nil.
// desired is as the caller gave it: one that was adapted to live would change with a hand edit.
//
//  1. Compare desired with the digests on live. With none there, nothing has changed.
//  2. Make the changed fields the scope.
//  3. Note a changed field as under way until live has it. A write may be one of several, or fail
//     halfway, and desired may change back meanwhile.
func (m *merger) narrowToChanges(desired, live *corev1.Service) {
	if !m.Scope.followsChanges || desired == nil || len(validateSize(desired)) > 0 {
		return
	}
	next := m.digestsOf(desired)

	// 1. Find the changes.
	var changed []Field
	if live == nil {
		changed = next.changedFrom(nil)
	} else if last, isReadable := parseDigests(live.Annotations[appliedAnnotation]); isReadable {
		changed = next.changedFrom(last)
		if slices.Contains(changed, FieldType) {
			changed = append(changed, m.neededByNewType(desired, live)...)
		}
	}

	// 2. Narrow the scope.
	m.Scope = Scope{
		isSet: true, isLimited: true, except: m.Scope.except,
		only: append(slices.Clone(changed), FieldOwnerReferences), exact: changed,
	}

	// 3. Note the digests.
	if live != nil && policy.FormatVersion(live.Annotations[appliedAnnotation]) > appliedVersion {
		return
	}
	if len(changed) > 0 && (live == nil || !m.hasArrived(desired, live)) {
		for _, f := range changed {
			next[f] = underWay
		}
	}
	m.applied = next.String()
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

// hasArrived reports whether a merge would change nothing but bookkeeping.
func (m *merger) hasArrived(desired, live *corev1.Service) bool {
	merged, err := m.merge(podtemplate.KeepNumbers(desired, live), live)
	return err == nil && !slices.ContainsFunc(merged.Changes, func(change Change) bool {
		f, key, _ := rules.SplitKey(change.Field)
		return !m.reserves(f, key)
	})
}

// writeApplied edits body to carry the digests, if the scope keeps any.
func (m *merger) writeApplied(body *corev1.Service) {
	if m.applied != "" {
		body.Annotations = keys.Put(body.Annotations, appliedAnnotation, m.applied)
	}
}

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
		if f.IsSet(&desired.Spec) {
			var alone corev1.ServiceSpec
			f.Copy(&alone, &desired.Spec)
			encoded, _ := json.Marshal(alone) // A spec always encodes.
			if f.Field == FieldPorts {
				encoded = append(encoded, numbersBehindTargets(desired)...)
			}
			add(f.Field, string(encoded))
		}
	}
	return all
}

// numbersBehindTargets lists the container ports for which Generate wrote a name. A live Service may
// have the number instead, so a new number is a change of the ports.
func numbersBehindTargets(desired *corev1.Service) string {
	note, isNoted := podtemplate.Read(desired)
	if !isNoted {
		return ""
	}
	var numbers strings.Builder
	for i := range desired.Spec.Ports {
		if number, isGenerated := note.NumberBehind(&desired.Spec.Ports[i]); isGenerated {
			numbers.WriteString("," + number.String())
		}
	}
	return numbers.String()
}

// changedFrom returns the fields that were added, changed or dropped, in order.
func (d digests) changedFrom(last digests) []Field {
	either := maps.Clone(d)
	maps.Copy(either, last)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(f Field) bool { return d[f] == last[f] })
}

// String returns the stored form.
func (d digests) String() string {
	parts := []string{"v1"}
	for _, f := range slices.Sorted(maps.Keys(d)) {
		parts = append(parts, string(f)+"="+d[f])
	}
	return strings.Join(parts, ";")
}

func parseDigests(stored string) (parsed digests, isReadable bool) {
	parts := strings.Split(stored, ";")
	parsed = digests{}
	for _, part := range parts[1:] {
		f, digest, isPair := strings.Cut(part, "=")
		if !isPair || !canHaveDigest(Field(f)) {
			return nil, false
		}
		parsed[Field(f)] = digest
	}
	return parsed, parts[0] == "v1"
}

// canHaveDigest reports whether f is one spec field or one key. A stored field becomes part of
// the scope, where a whole map or a prefix would remove what others have set.
func canHaveDigest(f Field) bool {
	if whole, key, hasKey := rules.SplitKey(f); hasKey {
		return (whole == FieldLabels || whole == FieldAnnotations) && !strings.HasSuffix(key, "*")
	}
	return rules.Lookup(f) != nil
}
