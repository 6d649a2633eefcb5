// Package infra is the Service code of Airship SIP, on svckit.
package infra

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
)

// Deploy checks the whole set, and then applies one component at a time.
func Deploy(ctx context.Context, client apply.Client, s *SIPCluster, deploy DeployFunc) (apply.Result, error) {
	desired, err := services(s)
	if err != nil {
		return apply.Result{}, err
	}
	p, err := apply.Plan(ctx, client, desired, options(s))
	if err = errors.Join(err, p.Err()); err != nil {
		return apply.Result{}, err
	}
	return apply.RunEach(ctx, client, p, func(step plan.Step, run func() error) error {
		if step.Action == plan.Delete || step.Action == plan.Wait {
			return run()
		}
		return deploy(step.Key.Name, run)
	})
}

// Finalize deletes the Services, whatever the spec now says.
func Finalize(ctx context.Context, client apply.Client, s *SIPCluster) (apply.Result, error) {
	return apply.Teardown(ctx, client, options(s))
}

func options(s *SIPCluster) plan.Options {
	return plan.Options{Owner: ownership.ForKind(s, schema.GroupVersionKind{Group: "airship.airshipit.org", Version: "v1", Kind: "SIPCluster"}), Prune: true}
}

func services(s *SIPCluster) ([]*corev1.Service, error) {
	templates, errs := []servicegen.Template{}, []error{}
	add := func(entries []Entry, prefix, app string, port corev1.ServicePort) {
		for i, entry := range entries {
			name, component := servicegen.Name(strings.TrimSuffix(fmt.Sprintf("%s-%s-%d", prefix, s.Name, i), "-0")), strings.Split(prefix, "-")[0]
			t := servicegen.Template{Name: name, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Selector: map[string]string{
				"app.kubernetes.io/part-of": "sip", "app.kubernetes.io/component": component, "app.kubernetes.io/name": app, "app.kubernetes.io/instance": name,
			}}}
			if port.NodePort = entry.NodePort; port.Port != 0 {
				t.Spec.Ports = []corev1.ServicePort{port}
			} else {
				t.Ports = []servicegen.Ports{servicegen.NodePortRange(corev1.ProtocolTCP, entry.RangeStart, entry.RangeEnd)}
			}
			if templates = append(templates, t); entry.ClusterIP != "" {
				errs = append(errs, &UnsupportedError{"clusterIP", entry})
			}
		}
	}
	add(s.ControlPlanes, "loadbalancer-controlplane", "haproxy", corev1.ServicePort{Name: "http", Port: 6443})
	add(s.Workers, "loadbalancer-worker", "haproxy", corev1.ServicePort{})
	add(s.JumpHosts, "jumphost", "jumphost", corev1.ServicePort{Name: "ssh", Port: 22})
	for _, entry := range s.Auth {
		errs = append(errs, &UnsupportedError{"auth", entry})
	}
	desired, err := servicegen.Generate(servicegen.Workload{Namespace: s.Namespace}, servicegen.Options{Services: templates})
	return desired, errors.Join(append(errs, err)...)
}
