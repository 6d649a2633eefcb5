// Package infra is the Service code of Airship SIP, on svckit.
// ../README.md says how it differs from the original.
package infra

import (
	"context"
	"errors"
	"fmt"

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
	if err := errors.Join(err, p.Err()); err != nil {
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
	kind := schema.GroupVersionKind{Group: "airship.airshipit.org", Version: "v1", Kind: "SIPCluster"}
	return plan.Options{Owner: ownership.ForKind(s, kind), Prune: true}
}

// component is one of the lists of a SIPCluster.
type component struct {
	entries []Entry
	// prefix starts the names of its Services. label and app are in their selectors.
	prefix, label, app string
	// port is the zero value if each entry has a range of ports.
	port corev1.ServicePort
}

func services(s *SIPCluster) ([]*corev1.Service, error) {
	templates := []servicegen.Template{} // Nil would ask for the default Service.
	var errs []error
	for _, c := range []component{
		{s.ControlPlanes, "loadbalancer-controlplane", "loadbalancer", "haproxy", corev1.ServicePort{Name: "http", Port: 6443}},
		{s.Workers, "loadbalancer-worker", "loadbalancer", "haproxy", corev1.ServicePort{}},
		{s.JumpHosts, "jumphost", "jumphost", "jumphost", corev1.ServicePort{Name: "ssh", Port: 22}},
	} {
		for i, entry := range c.entries {
			name := c.prefix + "-" + s.Name
			if i > 0 {
				name += fmt.Sprint("-", i) // The first keeps the name that SIP gave it.
			}
			templates = append(templates, c.template(servicegen.Name(name), entry))
			if entry.ClusterIP != "" {
				errs = append(errs, &UnsupportedError{"clusterIP", entry})
			}
		}
	}
	for _, entry := range s.Auth {
		errs = append(errs, &UnsupportedError{"auth", entry})
	}
	workload := servicegen.Workload{Namespace: s.Namespace}
	desired, err := servicegen.Generate(workload, servicegen.Options{Services: templates})
	return desired, errors.Join(append(errs, err)...)
}

func (c component) template(name string, entry Entry) servicegen.Template {
	t := servicegen.Template{Name: name, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort,
		Selector: map[string]string{
			"app.kubernetes.io/part-of":   "sip",
			"app.kubernetes.io/component": c.label,
			"app.kubernetes.io/name":      c.app,
			"app.kubernetes.io/instance":  name,
		},
	}}
	if c.port.Port == 0 {
		t.Ports = []servicegen.Ports{servicegen.NodePortRange(corev1.ProtocolTCP, entry.RangeStart, entry.RangeEnd)}
		return t
	}
	port := c.port
	port.NodePort = entry.NodePort
	t.Spec.Ports = []corev1.ServicePort{port}
	return t
}
