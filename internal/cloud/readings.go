package cloud

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file has the functions that rows of the table name: how one cloud reads a value, and
// which edits do no harm there.

// awsBalancerKind tells a network load balancer of cloud-provider-aws from one of the AWS Load
// Balancer Controller. Any other value means a classic one.
func awsBalancerKind(value string) string {
	switch value {
	case "nlb":
		return "nlb"
	case "external", "nlb-ip":
		return "external"
	}
	return ""
}

func parsedBool(value string) string {
	if on, err := strconv.ParseBool(value); err == nil && on {
		return "true"
	}
	return ""
}

// asksForTheKindThatAWSMade holds for an edit that undoes someone else's. It also holds where the
// class picks the controller, and the annotation no longer does.
func asksForTheKindThatAWSMade(live, next *corev1.Service, key string) bool {
	asked, host := awsBalancerKind(next.Annotations[key]), hostnameOf(live)
	switch {
	case live.Spec.LoadBalancerClass != nil:
		return true
	case slices.Contains(live.Finalizers, awsControllerFinalizer):
		return asked == "external"
	case strings.Contains(host, ".elb.amazonaws.com"):
		return asked == ""
	case strings.Contains(host, ".amazonaws.com"): // The region comes after "elb".
		return asked == "nlb"
	}
	return false
}

// asksForTheNameThatAWSGave goes by the host name, which starts with the name, a dash and an id.
func asksForTheNameThatAWSGave(live, next *corev1.Service, key string) bool {
	first, _, _ := strings.Cut(hostnameOf(live), ".")
	dash := strings.LastIndex(first, "-")
	return dash > 0 && strings.EqualFold(first[:dash], next.Annotations[key])
}

func hostnameOf(svc *corev1.Service) string {
	if !IsProvisioned(svc) {
		return ""
	}
	return svc.Status.LoadBalancer.Ingress[0].Hostname
}

func isRemoved(_, next *corev1.Service, key string) bool { return next.Annotations[key] == "" }

func pinsWhatItHas(live, next *corev1.Service, key string) bool {
	pinned := items(next.Annotations[key])
	return len(pinned) > 0 && !slices.ContainsFunc(pinned, func(ip string) bool { return !hasAddress(live, ip) })
}

func keepsAddress(live, next *corev1.Service, key string) bool {
	return isRemoved(live, next, key) || pinsWhatItHas(live, next, key)
}

func namesItsPool(live, next *corev1.Service, key string) bool {
	pool := next.Annotations[key]
	return pool == "" || pool == live.Annotations["metallb.io/ip-allocated-from-pool"] ||
		pool == live.Annotations["metallb.universe.tf/ip-allocated-from-pool"]
}

// asksForTheKindThatGKEMade goes by the finalizers, which show a load balancer with a backend service.
func asksForTheKindThatGKEMade(live, next *corev1.Service, key string) bool {
	made := slices.Contains(live.Finalizers, gkeNetLBv2) || slices.Contains(live.Finalizers, gkeNetLBv3)
	return made == (next.Annotations[key] == "enabled")
}

var gkeInternal = oneOf("Internal", "internal")

// staysInternal holds where the other of Google's two keys still says the same.
func staysInternal(live, next *corev1.Service, _ string) bool {
	isInternal := func(svc *corev1.Service) bool {
		return gkeInternal(svc.Annotations[gkeType]) != "" || gkeInternal(svc.Annotations[gkeOlderType]) != ""
	}
	return isInternal(live) && isInternal(next)
}
