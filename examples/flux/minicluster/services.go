// Package minicluster is the Service code of the Flux Operator, on svckit.
// ../README.md says how it differs from the original.
package minicluster

import (
	"cmp"
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// MiniCluster has the parts of the custom resource that bear on Services.
type MiniCluster struct {
	metav1.ObjectMeta
	HeadlessName   string
	MinimalService bool
	Containers     []Container
}

// Container is the one that runs Flux, or a sidecar.
type Container struct {
	Name    string
	RunFlux bool
	Ports   []int32
}

// Reconcile creates the Services that are missing. With followEdits it also
// updates, recreates and prunes, which the operator itself never does.
func Reconcile(ctx context.Context, client apply.Client, c *MiniCluster, followEdits bool) (apply.Result, error) {
	workload := servicegen.Workload{Namespace: c.Namespace}
	desired, err := servicegen.Generate(workload, servicegen.Options{Services: templates(c)})
	if err != nil {
		return apply.Result{}, err
	}
	kind := schema.GroupVersionKind{Group: "flux-framework.org", Version: "v1alpha2", Kind: "MiniCluster"}
	owner := ownership.ForKind(c, kind)
	opts := plan.Options{Owner: owner, Prune: followEdits, Recreate: plan.RecreateIfLossless}
	members := make([]apply.Member, len(desired))
	for i, svc := range desired {
		members[i] = apply.Member{Service: svc, Hold: func(live *corev1.Service) bool { return live != nil && !followEdits }}
	}
	return apply.Reconcile(ctx, client, nil, opts, members...)
}

func templates(c *MiniCluster) []servicegen.Template {
	// Brokers dial this name, so it is used exactly as given.
	cluster := servicegen.Template{
		Name: cmp.Or(c.HeadlessName, c.Name),
		Spec: corev1.ServiceSpec{Selector: map[string]string{"job-name": c.Name}},
	}
	if c.MinimalService {
		cluster.ExtraSelector = map[string]string{"job-index": "0"}
		cluster.Spec.Ports = []corev1.ServicePort{{Port: 8050}}
	} else {
		cluster.Spec.ClusterIP = corev1.ClusterIPNone
	}
	all := []servicegen.Template{cluster}
	for _, container := range c.Containers {
		if !container.RunFlux && len(c.Containers) > 1 && len(container.Ports) > 0 {
			all = append(all, servicegen.Template{
				Name:  container.Name,
				Ports: []servicegen.Ports{servicegen.PortNumbers(corev1.ProtocolTCP, container.Ports...)},
				// The second key leaves out the extra pod, which runs no sidecar.
				Spec: corev1.ServiceSpec{
					Selector: map[string]string{"app.kubernetes.io/name": c.Name, batchv1.JobNameLabel: c.Name},
				},
			})
		}
	}
	return all
}
