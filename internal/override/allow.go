package override

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// addressFields returns the fields whose value nothing proves to be the user's own. A
// cluster IP or node port is not among them, as the server refuses one that is taken.
func addressFields() []rules.Field {
	return []rules.Field{rules.ExternalIPs, rules.LoadBalancerIP, rules.ExternalName}
}

// validateAllow refuses a field that is open anyway. Its author would take Allow for the
// list of all that users may set, and so believe the rest to be locked.
func validateAllow(allow []rules.Field) field.ErrorList {
	closed := append(addressFields(), rules.Selector, rules.Labels, rules.Annotations)
	var errs field.ErrorList
	for i, f := range allow {
		path := field.NewPath("Allow").Index(i)
		if whole, _, _ := rules.SplitKey(f); slices.Contains(closed, whole) {
			errs = append(errs, rules.ValidateField(f, path)...)
		} else {
			errs = append(errs, field.NotSupported(path, f, closed))
		}
	}
	return errs
}

// validateAllowed refuses the changes by which a user could reach or claim others'
// traffic, unless the author allows them. Locked values are the base's again by now.
func (e *Edit) validateAllowed() field.ErrorList {
	var errs field.ErrorList
	requireAllowed := func(changed, needed rules.Field) {
		if whole, key, _ := rules.SplitKey(needed); !covers(e.opts.Allow, whole, key) {
			const format = "%s, as it can reach or claim others' traffic, unless the controller has %q in OverrideOptions.Allow"
			errs = append(errs, e.forbidden(changed, fmt.Sprintf(format, mayNotBeOverridden, needed)))
		}
	}
	for _, key := range e.changedKeysThatReachOthers() {
		requireAllowed(key, key)
	}
	spec, was := &e.Service.Spec, &e.base.Spec
	for _, name := range addressFields() {
		// To give up an address takes nothing from anyone.
		if f := rules.Lookup(name); f.IsSet(spec) && !f.Equal(spec, was) {
			requireAllowed(name, name)
		}
	}
	if shape.IsExternalName(spec) && !shape.IsExternalName(was) {
		requireAllowed(rules.ServiceType, rules.ExternalName)
	}
	return errs
}

func (e *Edit) changedKeysThatReachOthers() []rules.Field {
	var changed []rules.Field
	for _, key := range keys.ChangedKeys(e.base.Labels, e.Service.Labels) {
		// A tracking label steers no traffic, and charts put it among every object's labels.
		if cloud.ReachesOtherTenants(key) && !policy.IsTrackingKey(key) {
			changed = append(changed, rules.KeyOf(rules.Labels, key))
		}
	}
	for _, key := range keys.ChangedKeys(e.base.Annotations, e.Service.Annotations) {
		if cloud.PinsAddress(key) {
			changed = append(changed, rules.KeyOf(rules.Annotations, key))
		}
	}
	for _, key := range keys.ChangedKeys(e.base.Spec.Selector, e.Service.Spec.Selector) {
		changed = append(changed, rules.KeyOf(rules.Selector, key))
	}
	return changed
}
