package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// Copy returns the target to create for a source: renamed, tied to its tenant and marked,
// with the fields that [Options.Directions] lets through. The server's metadata, owner
// references, finalizers and status stay behind.
//
// [Sync] does this for you. Call it yourself to make a target before its source.
func Copy(source *corev1.Service, opts Options) (*corev1.Service, error) {
	if err := validateCopy(source, "source", &opts); err != nil {
		return nil, err
	}
	key, err := opts.Scheme.Target(shape.Key(source))
	if err != nil {
		return nil, err
	}
	target, err := opts.newTarget(source, key)
	return target, withoutSide(err)
}

// CopyBack undoes [Copy]: it returns the source to create for a marked target.
func CopyBack(target *corev1.Service, opts Options) (*corev1.Service, error) {
	if err := validateCopy(target, "target", &opts); err != nil {
		return nil, err
	}
	key, err := opts.Scheme.Source(target)
	if err != nil {
		return nil, conflict(target, err)
	}
	return opts.newSource(target, key)
}

func validateCopy(svc *corev1.Service, name string, opts *Options) error {
	if svc == nil {
		return rules.AsError(field.ErrorList{field.Required(field.NewPath(name), "")})
	}
	if errs := apiserver.ValidateKey(shape.Key(svc), field.NewPath("metadata")); len(errs) > 0 {
		return rules.AsError(errs)
	}
	return cmp.Or(validateSize(svc), opts.validate())
}

// validateSize refuses a Service that is past the limit, before memory is spent on copies of it.
func validateSize(svc *corev1.Service) error {
	if svc == nil || len(svc.Spec.Ports) <= policy.MaxPorts {
		return nil
	}
	tooMany := field.TooMany(rules.PathOf(nil, plan.FieldPorts), len(svc.Spec.Ports), policy.MaxPorts)
	return rules.AsError(field.ErrorList{tooMany})
}

// newTarget returns the body for the create of a target.
func (o *Options) newTarget(source *corev1.Service, key types.NamespacedName) (*corev1.Service, error) {
	copied, err := o.copyForTarget(source, key, nil)
	if err := cmp.Or(err, copied.refusal()); err != nil {
		return nil, err
	}
	target := copied.service
	apiserver.ClearInapplicable(target) // A hook may have changed the type.
	tenant := o.Scheme.TenantLabels(source.Namespace)
	target.Labels = withTenant(target.Labels, tenant)
	target.Spec.Selector = tenantSelector(target.Spec.Selector, tenant)
	o.Scheme.Mark(target, source, true)
	return target, nil
}

// newSource returns the body for the create of a source.
func (o *Options) newSource(target *corev1.Service, key types.NamespacedName) (*corev1.Service, error) {
	source, err := o.copyForSource(target, key)
	if err != nil {
		return nil, err
	}
	apiserver.ClearInapplicable(source) // A hook may have changed the type.
	return source, nil
}

// copyForSource returns what the target says that its source should be.
func (o *Options) copyForSource(target *corev1.Service, key types.NamespacedName) (*corev1.Service, error) {
	return o.runHook(Source, o.SourceHook, o.plainCopy(Source, key, target))
}

// targetCopy is what a source says that its target should be, without tenant labels or mark.
type targetCopy struct {
	service *corev1.Service
	// imposed lists the fields in which that is our choice and not the source's.
	imposed []plan.Field
	// problems are the reasons for which the source is refused. Nothing may then be made from the copy.
	problems field.ErrorList
}

func (c targetCopy) refusal() error { return refuseSource(c.problems) }

// copyForTarget is given the target that is running, or nil. The error is from a hook or the Scheme.
func (o *Options) copyForTarget(
	source *corev1.Service, key types.NamespacedName, running *corev1.Service,
) (targetCopy, error) {
	plain := o.plainCopy(Target, key, source)
	copied := targetCopy{service: plain, problems: o.checkSource(source)}
	translatesName := o.Untrusted != nil || o.TranslateExternalName
	if !translatesName && o.TargetHook == nil {
		return copied, nil
	}

	svc := plain.DeepCopy()
	var lost []plan.Field
	if o.Untrusted != nil {
		copied.problems = append(copied.problems, o.Untrusted.check(source, key)...)
		o.withhold(svc)
		lost = o.lostRestrictions(source, svc)
		lost = keepRunningRestrictions(svc, plain, running, source, lost)
		apiserver.ClearInapplicable(svc) // The external traffic policy may have rested on an externalIP.
	}
	if translatesName {
		problems, err := o.translateExternalName(&svc.Spec, source.Namespace)
		if err != nil {
			return targetCopy{}, err
		}
		copied.problems = append(copied.problems, problems...)
	}
	svc, err := o.runTargetHook(source, svc)
	if err != nil {
		return targetCopy{}, err
	}
	copied.service = svc
	copied.imposed = o.changedFields(plain, svc)
	copied.problems = append(copied.problems, refuseLosses(svc, lost)...)
	return copied, nil
}

// checkSource returns the reasons for which a source can have no target.
func (o *Options) checkSource(source *corev1.Service) field.ErrorList {
	var errs field.ErrorList
	// A Service that records its own key as its source is in another cluster, and cannot nest.
	if origin, err := o.Scheme.Source(source); err == nil && origin != shape.Key(source) {
		problem := fmt.Sprintf("this Service is the target of %s, and so cannot be a source", origin)
		errs = append(errs, field.Forbidden(rules.PathOf(nil, plan.FieldAnnotations), problem))
	}
	if o.reaches(Target, plan.FieldSelector) {
		for _, key := range stoppedKeys(o.Scheme, source.Spec.Selector) {
			path := rules.PathOf(nil, plan.FieldSelector).Key(key)
			errs = append(errs, field.Forbidden(path, "this key is reserved, and without it more pods would be selected"))
		}
	}
	return errs
}

// plainCopy returns all of from that reaches the side, under the side's names.
func (o *Options) plainCopy(side Side, key types.NamespacedName, from *corev1.Service) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	translateKey := func(name string) (string, bool) {
		if side == Source {
			return o.Scheme.SourceKey(name)
		}
		return o.Scheme.TargetKey(name)
	}
	for name, value := range from.Labels {
		translated, ok := translateKey(name)
		onSource := pick(side, translated, name)
		onTarget := pick(side, name, translated)
		if ok && !policy.IsBookkeeping(onTarget) && o.keyDirection(plan.FieldLabels, onSource).leadsTo(side) {
			svc.Labels = keys.Put(svc.Labels, translated, value)
		}
	}
	for name, value := range from.Annotations {
		if !o.reserves(name) && o.keyDirection(plan.FieldAnnotations, name).leadsTo(side) {
			svc.Annotations = keys.Put(svc.Annotations, name, value)
		}
	}
	o.copySpec(side, &svc.Spec, &from.Spec)
	if o.reaches(side, plan.FieldSelector) {
		svc.Spec.Selector = translateKeys(from.Spec.Selector, translateKey)
	}
	apiserver.ClearInapplicable(svc)
	return svc
}

// copySpec copies all but the selector.
func (o *Options) copySpec(side Side, spec, from *corev1.ServiceSpec) {
	for f := range rules.SpecFields {
		if f.Field != plan.FieldSelector && f.Field != plan.FieldClusterIPs && f.IsSet(from) && o.reaches(side, f.Field) {
			f.Copy(spec, from)
		}
	}
	if shape.IsHeadless(from) {
		spec.ClusterIP = from.ClusterIP
	} else if spec.ClusterIP != "" {
		shape.SetClusterIPs(spec, addressesFor(spec, from))
	}
	if _, isSet := o.Directions[plan.FieldIPFamilyPolicy]; !isSet && !asksForBothFamilies(from) {
		spec.IPFamilyPolicy = nil
	}
	if !o.reaches(side, plan.FieldNodePorts) {
		shape.ClearNodePorts(spec)
	}
}

// asksForBothFamilies is false for a headless Service without a selector, which gets both unasked.
func asksForBothFamilies(spec *corev1.ServiceSpec) bool {
	return shape.FamilyPolicy(spec) != corev1.IPFamilyPolicySingleStack && !shape.IsHeadlessWithoutSelector(spec)
}

// addressesFor returns as many of from's addresses as spec's family policy allows.
func addressesFor(spec, from *corev1.ServiceSpec) []string {
	ips := shape.ClusterIPs(from)
	if shape.FamilyPolicy(spec) == corev1.IPFamilyPolicySingleStack {
		return ips[:min(len(ips), 1)]
	}
	return ips
}

// runTargetHook shows the hook a marked copy, so that it can ask SourceOf for the source.
func (o *Options) runTargetHook(source, svc *corev1.Service) (*corev1.Service, error) {
	if o.TargetHook == nil {
		return svc, nil
	}
	o.mark(svc, source)
	svc, err := o.runHook(Target, o.TargetHook, svc)
	if err != nil {
		return nil, err
	}
	for key := range o.Scheme.TenantLabels(source.Namespace) {
		delete(svc.Labels, key)
	}
	return svc, nil
}

// mark edits target to have its tenant labels and to record source.
func (o *Options) mark(target, source *corev1.Service) {
	target.Labels = withTenant(target.Labels, o.Scheme.TenantLabels(source.Namespace))
	o.Scheme.Mark(target, source, false)
}

// runHook returns svc as the hook leaves it, less what a hook may not change.
func (o *Options) runHook(side Side, hook func(*corev1.Service) error, svc *corev1.Service) (*corev1.Service, error) {
	if hook == nil {
		return svc, nil
	}
	key := shape.Key(svc)
	if err := hook(svc); err != nil {
		return nil, fmt.Errorf("hook for the %s: %w", side, err)
	}
	svc = svc.DeepCopy() // The hook may have put in maps of its own.
	svc.Namespace = key.Namespace
	svc.Name = key.Name
	if side == Target {
		maps.DeleteFunc(svc.Labels, func(name, _ string) bool { return policy.IsBookkeeping(name) })
	}
	maps.DeleteFunc(svc.Annotations, func(name, _ string) bool { return o.reserves(name) })
	return svc, nil
}

// changedFields lists where two copies for the target differ, under the names that a State uses.
func (o *Options) changedFields(before, after *corev1.Service) []plan.Field {
	var changed []plan.Field
	for _, key := range keys.ChangedKeys(before.Labels, after.Labels) {
		if key, ok := o.Scheme.SourceKey(key); ok {
			changed = append(changed, plan.FieldKey(plan.FieldLabels, key))
		}
	}
	for _, key := range keys.ChangedKeys(before.Annotations, after.Annotations) {
		changed = append(changed, plan.FieldKey(plan.FieldAnnotations, key))
	}
	for f := range rules.SpecFields {
		if !f.Equal(&before.Spec, &after.Spec) {
			changed = append(changed, f.Field)
		}
	}
	if shape.IsHeadless(&before.Spec) != shape.IsHeadless(&after.Spec) && !slices.Contains(changed, plan.FieldType) {
		changed = append(changed, plan.FieldType) // Being headless is part of the type.
	}
	return changed
}

func (o *Options) reserves(annotation string) bool {
	return policy.IsBookkeeping(annotation) || o.Scheme.Reserves(annotation)
}
