package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// DefaultStatus edits status as the server does before it validates one.
func (v Version) DefaultStatus(status *corev1.LoadBalancerStatus) {
	for i := range status.Ingress {
		switch entry := &status.Ingress[i]; {
		case !v.KeepsIPMode():
			entry.IPMode = nil
		case entry.IP != "" && entry.IPMode == nil:
			entry.IPMode = ptr.To(corev1.LoadBalancerIPModeVIP)
		}
	}
}

// ValidateStatus returns the reasons for which the server would refuse to give
// the stored Service svc this status.
func (v Version) ValidateStatus(status *corev1.LoadBalancerStatus, svc *corev1.Service) field.ErrorList {
	path := rules.PathOf(nil, rules.LoadBalancerStatus).Child("ingress")
	if len(status.Ingress) > 0 && !shape.IsLoadBalancer(&svc.Spec) {
		return field.ErrorList{field.Forbidden(path, onlyLoadBalancer)}
	}
	var stored []string
	for _, entry := range svc.Status.LoadBalancer.Ingress {
		stored = append(stored, entry.IP)
	}
	var errs field.ErrorList
	for i, entry := range status.Ingress {
		errs = append(errs, v.validateIngress(entry, stored, path.Index(i))...)
	}
	return errs
}

func (v Version) validateIngress(
	entry corev1.LoadBalancerIngress,
	storedIPs []string,
	path *field.Path,
) field.ErrorList {
	var errs field.ErrorList
	if entry.IP != "" {
		errs = v.validateIP(entry.IP, storedIPs, path.Child("ip"))
	}
	switch {
	case entry.IPMode == nil || !v.checksIPMode():
	case entry.IP == "":
		errs = append(errs, field.Forbidden(path.Child("ipMode"), "needs an ip"))
	default:
		errs = append(errs, rules.ChildOneOf(path, "ipMode", *entry.IPMode,
			corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)...)
	}
	switch host := entry.Hostname; {
	case host == "":
	case shape.FamilyOf(host) != "":
		errs = append(errs, field.Invalid(path.Child("hostname"), host, "must be a DNS name, not an address"))
	default:
		errs = append(errs, rules.ChildInvalid(path, "hostname", host, validation.IsDNS1123Subdomain(host))...)
	}
	return errs
}

// StatusWarnings is [Version.Warnings] for a write to the status.
func (v Version) StatusWarnings(status *corev1.LoadBalancerStatus) []string {
	if !v.warnsOfAmbiguousIPs() {
		return nil
	}
	var w warningList
	path := rules.PathOf(nil, rules.LoadBalancerStatus).Child("ingress")
	for i, entry := range status.Ingress {
		v.warnOfIP(&w, path.Index(i), entry.IP)
	}
	return w.finish()
}
