package apiserver

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// PrepareUpdate edits svc, the body of an update of the stored Service old, as the
// server does before it allocates anything. It returns the reasons for which the
// server would refuse the result.
//
//  1. Defaults are filled in, as on a create.
//  2. The status, and the metadata that the server sets, are old's.
//  3. Addresses, node ports and the family policy that svc leaves out are old's.
//  4. Values that only repeat old's, and have stopped applying, are cleared.
//  5. The result must be valid, and may change no frozen field.
func (v Version) PrepareUpdate(svc, old *corev1.Service) field.ErrorList {
	s, was := &svc.Spec, &old.Spec

	// 1. On an update, a missing clusterIPs is inherited and not made from clusterIP.
	listedIPs := s.ClusterIPs
	Default(svc)
	s.ClusterIPs = listedIPs

	// 2. Keep the identity.
	inheritIdentity(svc, old)

	// 3. Inherit the allocations.
	inheritClusterIPs(s, was)
	v.inheritNodePorts(s, was)
	errs := inheritFamilies(s, was)

	// 4. Clear the leftovers.
	DropLeftovers(s, was)

	// 5. Validate the result.
	errs = append(errs, v.ValidateUpdate(svc, old, nil)...)
	for _, f := range Frozen(s, was) {
		errs = append(errs, field.Invalid(rules.PathOf(nil, f), field.OmitValueType{},
			"cannot be changed in this way by one update"))
	}
	return append(errs, validateNoNewFinalizers(svc, old)...)
}

func inheritIdentity(svc, old *corev1.Service) {
	svc.UID = old.UID
	svc.ResourceVersion = old.ResourceVersion
	svc.Generation = old.Generation
	svc.CreationTimestamp = old.CreationTimestamp
	svc.DeletionTimestamp = old.DeletionTimestamp
	svc.DeletionGracePeriodSeconds = old.DeletionGracePeriodSeconds
	svc.Status = *old.Status.DeepCopy()
	if !shape.IsLoadBalancer(&svc.Spec) {
		svc.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func inheritClusterIPs(s, old *corev1.ServiceSpec) {
	if !shape.IsExternalName(s) && !shape.IsExternalName(old) {
		s.ClusterIP = cmp.Or(s.ClusterIP, old.ClusterIP)
		if len(s.ClusterIPs) == 0 {
			s.ClusterIPs = slices.Clone(old.ClusterIPs)
		}
	}
	// A client that knows only clusterIP changes the list through it.
	if s.ClusterIP != old.ClusterIP && slices.Equal(s.ClusterIPs, old.ClusterIPs) {
		s.ClusterIPs = nil
		if s.ClusterIP != "" {
			s.ClusterIPs = []string{s.ClusterIP}
		}
	}
}

// inheritNodePorts gives a port without a nodePort that of old's port of the same
// name, unless s asks for that number elsewhere.
func (v Version) inheritNodePorts(s, old *corev1.ServiceSpec) {
	if shape.HasHealthCheck(s) && shape.HasHealthCheck(old) {
		s.HealthCheckNodePort = cmp.Or(s.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if !shape.HasNodePorts(s) || !shape.HasNodePorts(old) {
		return
	}
	bothAllocate := shape.AllocatesNodePorts(s) && shape.AllocatesNodePorts(old)
	if !bothAllocate && v.ReleasesNodePorts() {
		return
	}
	requested := shape.NodePorts(s)
	byName := map[string]int32{}
	for _, port := range old.Ports {
		if !requested[port.NodePort] {
			byName[port.Name] = port.NodePort
		}
	}
	for i := range s.Ports {
		port := &s.Ports[i]
		port.NodePort = cmp.Or(port.NodePort, byName[port.Name])
	}
}

// inheritFamilies applies old's family policy. The secondary family is released only
// under SingleStack, and then even if s repeats old's lists.
func inheritFamilies(s, old *corev1.ServiceSpec) field.ErrorList {
	if shape.IsExternalName(s) {
		return nil
	}
	if s.IPFamilyPolicy == nil && old.IPFamilyPolicy != nil {
		s.IPFamilyPolicy = ptr.To(*old.IPFamilyPolicy)
	}
	policy := shape.FamilyPolicy(s)
	if policy == corev1.IPFamilyPolicySingleStack {
		s.ClusterIPs = primaryIfRepeated(s.ClusterIPs, old.ClusterIPs)
		s.IPFamilies = primaryIfRepeated(s.IPFamilies, old.IPFamilies)
		return nil
	}
	dropsAddress := len(s.ClusterIPs) == 1 && len(old.ClusterIPs) == 2
	dropsFamily := len(s.IPFamilies) == 1 && len(old.IPFamilies) == 2
	if dropsAddress || dropsFamily {
		path := rules.PathOf(nil, rules.IPFamilyPolicy)
		return field.ErrorList{field.Invalid(path, policy, "must be SingleStack to release the secondary family")}
	}
	return nil
}

func primaryIfRepeated[T comparable](list, old []T) []T {
	if len(list) > 1 && slices.Equal(list, old) {
		return list[:1]
	}
	return list
}

// OutgrowsFamilyPolicy reports whether old's policy must not be carried over to s.
// RequireDualStack is the default for a headless Service without a selector even
// on a single-stack cluster, which refuses it for any other Service.
func OutgrowsFamilyPolicy(s, old *corev1.ServiceSpec) bool {
	losesExemption := shape.IsHeadlessWithoutSelector(old) && !shape.IsHeadlessWithoutSelector(s)
	return losesExemption && shape.FamilyPolicy(old) == corev1.IPFamilyPolicyRequireDualStack
}

// DropLeftovers edits s as the server edits an update of old: it clears what stopped
// applying, but only where s repeats old's value. Source ranges are never cleared.
func DropLeftovers(s, old *corev1.ServiceSpec) {
	for f := range rules.SpecFields {
		stoppedApplying := f.Applies(old) && !f.Applies(s)
		if stoppedApplying && f.Equal(s, old) && f.Field != rules.SourceRangeList {
			f.Clear(s)
		}
	}
	dropLeftoverNodePorts(s, old)
}

// dropLeftoverNodePorts edits s to lose its nodePorts if its type stopped having
// any and they are all left over from old.
func dropLeftoverNodePorts(s, old *corev1.ServiceSpec) {
	if !shape.HasNodePorts(old) || shape.HasNodePorts(s) {
		return
	}
	held := shape.NodePorts(old)
	for number := range shape.NodePorts(s) {
		if !held[number] {
			return
		}
	}
	shape.ClearNodePorts(s)
}
