package vcluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
)

func kubernetesService() types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
}

// SyncKubernetes returns the plan, for the virtual cluster, that gives its
// default/kubernetes Service the addresses and ports of host, the virtual cluster's
// own Service. The port named "kubelet" is left out. If either Service is nil the
// plan is empty.
func SyncKubernetes(host, virtual *corev1.Service) (plan.Plan, error) {
	if host == nil || virtual == nil {
		return plan.Plan{}, nil
	}
	from := host.Spec.DeepCopy()
	shape.ClearNodePorts(from)
	desired := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: virtual.Namespace, Name: virtual.Name},
		Spec: corev1.ServiceSpec{
			ClusterIP:      from.ClusterIP,
			ClusterIPs:     from.ClusterIPs,
			IPFamilies:     from.IPFamilies,
			IPFamilyPolicy: from.IPFamilyPolicy,
			Ports:          slices.DeleteFunc(from.Ports, func(port corev1.ServicePort) bool { return port.Name == "kubelet" }),
		},
	}
	scope := plan.Only(plan.FieldClusterIP, plan.FieldIPFamilies, plan.FieldIPFamilyPolicy, plan.FieldPorts)
	sameAddresses := slices.Equal(shape.ClusterIPs(from), shape.ClusterIPs(&virtual.Spec))
	if sameAddresses && portdiff.Equal(desired.Spec.Ports, virtual.Spec.Ports) {
		scope = plan.Only() // The virtual API server has its own idea of the family policy.
	}
	return plan.Compute([]*corev1.Service{desired}, []*corev1.Service{virtual}, plan.Options{
		Ownership: ownership.Policy{Takeover: ownership.Adopt}, // The virtual API server makes it.
		Recreate:  plan.RecreateAlways,
		Merge:     plan.MergeOptions{Scope: scope, Record: plan.NoRecord()},
	})
}
