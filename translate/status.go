package translate

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/servicegen/plan"
)

// Decision is what to do about a Service's status.
type Decision string

// The decisions.
const (
	KeepStatus  Decision = "keep"
	SetStatus   Decision = "set"
	ClearStatus Decision = "clear"
)

// Address is where a load balancer can be reached. With neither IP nor Hostname,
// it has no address.
type Address struct {
	IP, Hostname string
	// IPMode says how traffic to the IP is delivered. Empty means VIP.
	IPMode corev1.LoadBalancerIPMode
	Ready  bool
	// Withdraw clears a published address while it is not ready. The default is to
	// keep it, so that DNS records outlast a restart.
	Withdraw bool
}

func (a Address) isReady() bool { return a.Ready && (a.IP != "" || a.Hostname != "") }

// Cluster decides about the status of Services. The zero value suits any supported version.
type Cluster struct {
	// ServerVersion selects the rules that differ by Kubernetes version. Nil refuses only
	// what every supported version refuses, and the live status shows whether ipMode is kept.
	ServerVersion *version.Version
}

// Publish decides whether live's status should show the addresses. The plan has one
// step: status, none, or invalid for an address that the server would refuse. For
// a nil live it has none.
//
// It keeps the status of a Service that is terminating or no LoadBalancer. It
// never asks for a second write over ipMode, which servers drop before 1.30 and
// default from then on.
//
// The status lists, in
// order, those that are ready and those that it has already and that are not withdrawn.
// While none is ready or withdrawn, it stays as it is.
func (c Cluster) Publish(live *corev1.Service, addresses ...Address) (Decision, plan.Plan) {
	if live == nil {
		return KeepStatus, plan.Plan{}
	}
	status := live.Status
	if slices.ContainsFunc(addresses, func(a Address) bool { return a.isReady() || a.Withdraw }) {
		status.LoadBalancer.Ingress = ingressFor(addresses, live.Status.LoadBalancer.Ingress)
	}
	return c.decideStatus(live, status)
}

func ingressFor(addresses []Address, published []corev1.LoadBalancerIngress) []corev1.LoadBalancerIngress {
	var ingress []corev1.LoadBalancerIngress
	for _, address := range addresses {
		stored := slices.IndexFunc(published, func(entry corev1.LoadBalancerIngress) bool {
			return entry.IP == address.IP && entry.Hostname == address.Hostname
		})
		switch {
		case address.isReady():
			entry := corev1.LoadBalancerIngress{IP: address.IP, Hostname: address.Hostname}
			if address.IPMode != "" {
				entry.IPMode = ptr.To(address.IPMode)
			}
			ingress = append(ingress, entry)
		case stored >= 0 && !address.Withdraw:
			ingress = append(ingress, published[stored])
		}
	}
	return ingress
}

// CopyStatus is [Cluster.Publish] for the whole status of another Service, conditions
// included. If from is nil or no LoadBalancer, the status is cleared.
func (c Cluster) CopyStatus(live, from *corev1.Service) (Decision, plan.Plan) {
	switch {
	case live == nil:
		return KeepStatus, plan.Plan{}
	case from == nil || !shape.IsLoadBalancer(&from.Spec):
		return c.decideStatus(live, corev1.ServiceStatus{})
	}
	return c.decideStatus(live, from.Status)
}

// SyncStatus returns, as a plan for the source's side, only what [Sync] would do about the
// status. The plan is empty if that is nothing. Use it to keep a write of the spec that
// is refused from holding back the status.
func SyncStatus(pair Pair, opts Options) (plan.Plan, error) {
	p, err := newPass(pair, &opts)
	if err != nil || p.Source == nil || p.Ignore != nil && p.Ignore(p.Source, p.Target) {
		return plan.Plan{}, err
	}
	if plans := p.statusPlans(p.Target, p.State); len(plans) > 0 {
		return plans[0].Plan, nil
	}
	return plan.Plan{}, nil
}

// statusPlans returns the write that gives the source the status of target, if it needs one.
func (p *pass) statusPlans(target *corev1.Service, state State) []SidePlan {
	status, isLacking := p.statusFor(p.Source, target)
	if !isLacking {
		return nil
	}
	_, decided := Cluster{}.decideStatus(p.Source, status)
	return p.plans(Source, decided.Steps, state)
}

// statusFor returns the status that the source should have, and whether it lacks that. Only
// a target that is a LoadBalancer, or would be one if it were there, has a say on it.
func (p *pass) statusFor(source, target *corev1.Service) (status corev1.ServiceStatus, isLacking bool) {
	if source == nil || p.Directions[plan.FieldLoadBalancerStatus] == NeitherWay {
		return status, false
	}
	hasTarget := p.notOurs == nil && !isGone(target)
	if hasTarget && shape.IsLoadBalancer(&target.Spec) {
		status = target.Status
		if p.Untrusted != nil {
			status.Conditions = nil // Their messages speak of the host's accounts, pools and quotas.
		}
		return status, Cluster{}.statusDiffers(source, status)
	}
	// Another syncer, or a later release, may be serving this source from such a Service.
	mayBeServed := p.notOurs != nil && (errors.Is(p.notOurs, ErrUnmarked) || hasNewerState(target))
	// Only the preset takes a load balancer away from a source that asks for one.
	isOtherByChoice := hasTarget && p.Untrusted == nil
	// The tenant's own controller may serve a type that the target's cluster does not offer.
	isNotOffered := p.Untrusted != nil && !slices.Contains(p.Untrusted.Types, corev1.ServiceTypeLoadBalancer)
	if mayBeServed || isOtherByChoice || isNotOffered || !(Cluster{}).statusDiffers(source, status) {
		return status, false
	}
	wanted, err := p.copyForTarget(source, p.targetKey, nil)
	return status, err == nil && shape.IsLoadBalancer(&wanted.service.Spec)
}

func (c Cluster) decideStatus(live *corev1.Service, status corev1.ServiceStatus) (Decision, plan.Plan) {
	step := plan.Step{Action: plan.None, Key: shape.Key(live), Live: live.DeepCopy(), Reason: "its status stays"}
	if !c.statusDiffers(live, status) {
		return KeepStatus, plan.Plan{Steps: []plan.Step{step}}
	}
	server := apiserver.VersionOf(c.ServerVersion)
	if errs := server.ValidateStatus(&status.LoadBalancer, live); len(errs) > 0 {
		refused := plan.Refusal(step.Key, rules.AsError(errs))
		refused.Live = step.Live
		return KeepStatus, plan.Plan{Steps: []plan.Step{refused}}
	}

	step.Action = plan.Status
	step.Service = live.DeepCopy()
	step.Service.Status = *status.DeepCopy()
	step.Changes = c.statusChanges(live.Status, status)
	step.Warnings = server.StatusWarnings(&status.LoadBalancer)
	decision := SetStatus
	switch {
	case len(status.LoadBalancer.Ingress) > 0:
		step.Reason = "publishes " + formatIngress(status)
	case len(live.Status.LoadBalancer.Ingress) > 0:
		decision = ClearStatus
		step.Reason = "has no address"
	default:
		step.Reason = "has other conditions"
	}
	return decision, plan.Plan{Steps: []plan.Step{step}}
}

// statusDiffers reports whether live may, and needs to, be given the status.
func (c Cluster) statusDiffers(live *corev1.Service, status corev1.ServiceStatus) bool {
	return shape.IsLoadBalancer(&live.Spec) && !isGone(live) && len(c.statusChanges(live.Status, status)) > 0
}

func (c Cluster) statusChanges(from, to corev1.ServiceStatus) []plan.Change {
	var changes []plan.Change
	if !slices.EqualFunc(to.LoadBalancer.Ingress, from.LoadBalancer.Ingress, c.sameIngress) {
		changes = append(changes, plan.Change{
			Field: plan.FieldLoadBalancerStatus,
			From:  formatIngress(from),
			To:    formatIngress(to),
		})
	}
	if !equality.Semantic.DeepEqual(to.Conditions, from.Conditions) {
		changes = append(changes, plan.Change{
			Field: "status.conditions",
			From:  formatConditions(from),
			To:    formatConditions(to),
		})
	}
	return changes
}

func (c Cluster) sameIngress(want, stored corev1.LoadBalancerIngress) bool {
	// Unless we are told better, an entry that was stored without ipMode shows that the server drops it.
	server := apiserver.VersionOf(c.ServerVersion)
	keepsIPMode := stored.IPMode != nil || server != apiserver.Unknown && server.KeepsIPMode()
	const vip = corev1.LoadBalancerIPModeVIP
	if keepsIPMode && ptr.Deref(want.IPMode, vip) != ptr.Deref(stored.IPMode, vip) {
		return false
	}
	want.IPMode = stored.IPMode
	return equality.Semantic.DeepEqual(want, stored)
}

func formatIngress(status corev1.ServiceStatus) string {
	var addresses []string
	for _, entry := range status.LoadBalancer.Ingress {
		address := strings.TrimSpace(entry.IP + " " + entry.Hostname)
		if mode := ptr.Deref(entry.IPMode, corev1.LoadBalancerIPModeVIP); mode != corev1.LoadBalancerIPModeVIP {
			address += " (" + string(mode) + ")"
		}
		addresses = append(addresses, text.Printable(address))
	}
	return strings.Join(addresses, ", ")
}

func formatConditions(status corev1.ServiceStatus) string {
	var conditions []string
	for _, c := range status.Conditions {
		conditions = append(conditions, text.Printable(c.Type+"="+string(c.Status)+" ("+c.Reason+")"))
	}
	return strings.Join(conditions, ", ")
}
