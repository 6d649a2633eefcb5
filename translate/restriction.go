package translate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/cloud"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
)

// A restriction is whatever may keep clients away from a load balancer. The table in internal/cloud
// cannot list them all, so a class counts as one, and so do a private address and any annotation
// that is meant for a cloud.

// mayRestrict reports whether a load balancer could be more open without an annotation.
func mayRestrict(key string) bool {
	lower := strings.ToLower(key)
	isForBalancer := cloud.IsCloudKey(key) ||
		strings.Contains(lower, "load-balancer") || strings.Contains(lower, "loadbalancer")
	return (isForBalancer || soundsClosed(key)) && !cloud.IsWrittenByController(key)
}

// soundsClosed goes by the words that providers use, for the ones that we do not know.
func soundsClosed(key string) bool { return nameHas(key, "internal", "private", "source-range") }

func nameHas(key string, words ...string) bool {
	name := strings.ToLower(key[strings.Index(key, "/")+1:])
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

// restrictionsOf returns, sorted, the fields and annotations of svc that may be restrictions.
func restrictionsOf(svc *corev1.Service) []plan.Field {
	var fields []plan.Field
	for key := range svc.Annotations {
		if mayRestrict(key) {
			fields = append(fields, plan.FieldKey(plan.FieldAnnotations, key))
		}
	}
	if svc.Spec.LoadBalancerClass != nil {
		fields = append(fields, plan.FieldLoadBalancerClass)
	}
	if len(svc.Spec.LoadBalancerSourceRanges) > 0 {
		fields = append(fields, plan.FieldLoadBalancerSourceRanges)
	}
	if asksForPrivateAddress(svc) {
		fields = append(fields, plan.FieldLoadBalancerIP)
	}
	slices.Sort(fields)
	return fields
}

// asksForPrivateAddress reports a loadBalancerIP without which the cloud could choose a public address.
func asksForPrivateAddress(svc *corev1.Service) bool {
	if svc.Spec.LoadBalancerIP == "" {
		return false
	}
	address, isReadable := shape.ParseIP(svc.Spec.LoadBalancerIP)
	return isReadable && address.IsPrivate()
}

// valueOf returns the text of an annotation or a spec field, and whether svc has it.
func valueOf(svc *corev1.Service, f plan.Field) (string, bool) {
	if _, key, hasKey := rules.SplitKey(f); hasKey {
		value, ok := svc.Annotations[key]
		return value, ok
	}
	if row := rules.Lookup(f); row.IsSet(&svc.Spec) {
		return row.Text(&svc.Spec), true
	}
	return "", false
}

func hasValue(svc *corev1.Service, f plan.Field) bool {
	_, ok := valueOf(svc, f)
	return ok
}

// takeValue edits svc to have, or to lack, an annotation or a spec field as from does.
func takeValue(svc, from *corev1.Service, f plan.Field) {
	if _, key, hasKey := rules.SplitKey(f); hasKey {
		svc.Annotations = takeKey(svc.Annotations, from.Annotations, key)
	} else {
		rules.Lookup(f).Copy(&svc.Spec, &from.Spec)
	}
}

// lostRestrictions returns the source's own that its copy lacks, whether by the preset or by a direction.
func (o *Options) lostRestrictions(source, copied *corev1.Service) []plan.Field {
	return slices.DeleteFunc(restrictionsOf(source), func(f plan.Field) bool {
		return hasValue(copied, f) || o.direction(f) == ToSource
	})
}

// keepRunningRestrictions edits copied to have again, from plain, each lost restriction that a running
// load balancer has just as its source does. To take it off could open that. It returns the others.
func keepRunningRestrictions(copied, plain, running, source *corev1.Service, lost []plan.Field) []plan.Field {
	if running == nil || !shape.IsLoadBalancer(&running.Spec) || !shape.IsLoadBalancer(&source.Spec) {
		return lost
	}
	var others []plan.Field
	for _, f := range lost {
		asked, _ := valueOf(source, f)
		if value, ok := valueOf(running, f); ok && value == asked {
			takeValue(copied, plain, f)
		} else {
			others = append(others, f)
		}
	}
	return others
}

// refuseLosses has an error for each lost restriction that no hook has made up for.
func refuseLosses(copied *corev1.Service, lost []plan.Field) field.ErrorList {
	const problem = "is not allowed, and without it the load balancer could be open to more clients"
	var errs field.ErrorList
	for _, f := range lost {
		if shape.IsLoadBalancer(&copied.Spec) && !hasValue(copied, f) {
			errs = append(errs, field.Forbidden(rules.PathOf(nil, f), problem))
		}
	}
	return errs
}
