package apply

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/succession"
	"github.com/svckit/svckit/servicegen/plan"
)

// unreadyService is a desired Service that is not ready after its write.
type unreadyService struct {
	succession.Candidate
	// err is that of its create, if that failed.
	err error
}

// noteIfUnready remembers a Service that a prune may have to wait for. The plan has seen to those
// that it does not write.
func (r *runner) noteIfUnready(outcome *Outcome, existing *corev1.Service) {
	step := &outcome.Step
	if step.Service == nil || step.IsUndesired || step.MakesWay {
		return
	}
	unready := unreadyService{Candidate: succession.Candidate{Key: step.Key, Desired: step.Service, Live: existing}}
	if step.Action == plan.Create {
		unready.err = outcome.Err
	}
	if !unready.IsReady() {
		r.unready = append(r.unready, unready)
	}
}

// delays returns what the prune of old has to wait for, or "".
func (r *runner) delays(old *corev1.Service) string {
	for _, unready := range r.unready {
		until := unready.Delays(old)
		lacksOnlyQuota := until != "" && unready.Key.Namespace == old.Namespace && fitsQuotaWithout(old, unready.err)
		if until != "" && !lacksOnlyQuota {
			return until
		}
	}
	return ""
}

func postponedPrune(prune plan.Step, until string) Outcome {
	wait := plan.Step{
		Action: plan.Wait, Key: prune.Key, Live: prune.Live, Wait: policy.FinalizerPoll, Reason: "not pruned until " + until,
	}
	wait.IsUndesired = true
	return Outcome{Step: wait, State: Waiting}
}

// quotaPattern matches the server's words for a create that exceeds a quota. They list only the
// resources that are exceeded, and there is no other account of them.
var quotaPattern = regexp.MustCompile(`exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)$`)

// fitsQuotaWithout reports whether err is a quota's refusal that the delete of old would end.
func fitsQuotaWithout(old *corev1.Service, err error) bool {
	if !exceedsQuota(err) {
		return false
	}
	match := quotaPattern.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	requested, used, limited := parseAmounts(match[1]), parseAmounts(match[2]), parseAmounts(match[3])
	for name, amount := range requested {
		if used[name]-quotaUse(old, name)+amount > limited[name] {
			return false
		}
	}
	return len(requested) > 0
}

// parseAmounts reads a list such as "services=1,services.nodeports=2".
func parseAmounts(list string) map[corev1.ResourceName]int64 {
	amounts := map[corev1.ResourceName]int64{}
	for entry := range strings.SplitSeq(list, ",") {
		name, number, _ := strings.Cut(entry, "=")
		if quantity, err := resource.ParseQuantity(number); err == nil {
			amounts[corev1.ResourceName(name)] = quantity.Value()
		}
	}
	return amounts
}

// quotaUse returns how much of a resource a stored Service counts for.
func quotaUse(svc *corev1.Service, name corev1.ResourceName) int64 {
	switch {
	case name == corev1.ResourceServices, name == "count/services":
		return 1
	case name == corev1.ResourceServicesLoadBalancers && shape.IsLoadBalancer(&svc.Spec):
		return 1
	case name == corev1.ResourceServicesNodePorts:
		hasNone := func(port corev1.ServicePort) bool { return port.NodePort == 0 }
		return int64(len(slices.DeleteFunc(slices.Clone(svc.Spec.Ports), hasNone)))
	}
	return 0
}
