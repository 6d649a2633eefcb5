// Package rancher makes the Services that Rancher (github.com/rancher/rancher)
// makes for a workload, from the same annotation and with the same marks, so that a
// controller can take them over. examples/rancher/README.md lists where the two differ.
//
// Like servicegen, the package is pure.
package rancher

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

const (
	creatorAnnotation = "field.cattle.io/creatorId"
	targetsAnnotation = "field.cattle.io/targetWorkloadIds"
	noopAnnotation    = "workload.cattle.io/targetWorkloadIdNoop"
	madeAnnotation    = "workload.cattle.io/workloadPortBased"
)

// Options adjust [Generate].
type Options struct {
	// AlwaysHeadless makes the fallback Service headless, as Rancher 2.0 did. Later
	// releases do that only for a workload without ports.
	AlwaysHeadless bool
}

// Generate returns a Service for each name in the workload's [PortsAnnotation]. If
// none is of type ClusterIP, and the workload's name is free, it adds the fallback:
// a Service of that name with the containers' ports.
//
// The error is a *[servicegen.SkipError] or a *[servicegen.InvalidError]. Besides servicegen's
// reasons for a skip, there are Rancher's:
//
//   - "UnsupportedKind", for a Pod or a custom resource;
//   - "Controlled", for a workload with any controller;
//   - "NoCreator", for one without the annotation field.cattle.io/creatorId;
//   - "InvalidName", for one whose name is not a DNS subdomain.
func Generate(w servicegen.Workload, opts Options) ([]*corev1.Service, error) {
	if reason := skipReason(&w); reason != "" {
		return nil, &servicegen.SkipError{Reason: reason}
	}
	templates, err := annotatedTemplates(&w)
	if err != nil {
		return nil, err
	}
	ownName := servicegen.Name(w.Name)
	displacesFallback := func(t servicegen.Template) bool {
		return t.Spec.Type == corev1.ServiceTypeClusterIP || t.Name == ownName
	}
	if !slices.ContainsFunc(templates, displacesFallback) {
		templates = append(templates, fallback(&w, opts))
	}
	targets, err := json.Marshal([]string{strings.ToLower(w.Owner.GVK.Kind) + ":" + w.Namespace + ":" + w.Name})
	if err != nil {
		return nil, err
	}
	for i := range templates {
		templates[i].Annotations = map[string]string{
			targetsAnnotation: string(targets),
			noopAnnotation:    "true",
			madeAnnotation:    "true",
		}
	}
	return servicegen.Generate(w, servicegen.Options{Services: templates})
}

func skipReason(w *servicegen.Workload) servicegen.SkipReason {
	_, hasCreator := w.Annotations[creatorAnnotation]
	switch {
	case w.Skip != "":
		return w.Skip
	case !slices.Contains([]string{"DaemonSet", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"}, w.Owner.GVK.Kind):
		return "UnsupportedKind"
	case w.Controlled:
		return "Controlled"
	case !hasCreator:
		return "NoCreator"
	case len(validation.IsDNS1123Subdomain(w.Name)) > 0:
		return "InvalidName"
	}
	return ""
}

func annotatedTemplates(w *servicegen.Workload) ([]servicegen.Template, error) {
	text, annotated := w.PodAnnotations[PortsAnnotation]
	if !annotated {
		return nil, nil
	}
	containers, err := ParsePorts(text)
	if err != nil {
		return nil, err
	}
	var templates []servicegen.Template
	var errs field.ErrorList
	position := map[string]int{}
	for i, ports := range containers {
		for j, port := range ports {
			path := portsPath().Index(i).Index(j)
			badKind := rules.OneOf(path.Child("kind"), port.Kind, ClusterIP, HostPort, LoadBalancer, NodePort)
			errs = append(errs, badKind...)
			if len(errs) > rules.MaxErrors {
				return nil, rules.AsError(errs)
			}
			if len(badKind) > 0 || port.Kind == HostPort {
				continue
			}
			name := cmp.Or(port.DNSName, servicegen.Name(w.Name))
			if _, seen := position[name]; !seen {
				position[name] = len(templates)
				typed := corev1.ServiceSpec{Type: corev1.ServiceType(port.Kind)}
				templates = append(templates, servicegen.Template{Name: name, Path: path, Spec: typed})
			}
			spec := &templates[position[name]].Spec
			spec.Ports = append(spec.Ports, port.servicePort())
			if spec.Type != corev1.ServiceType(port.Kind) {
				problem := fmt.Sprintf("is already a Service of kind %s", spec.Type)
				errs = append(errs, field.Invalid(path.Child("dnsName"), name, problem))
			}
		}
	}
	return templates, rules.AsError(errs)
}

func (p *Port) servicePort() corev1.ServicePort {
	port := corev1.ServicePort{
		Name:       p.Name,
		Protocol:   p.Protocol,
		Port:       p.ContainerPort,
		TargetPort: intstr.FromInt32(p.ContainerPort),
	}
	switch {
	case p.SourcePort == nil || *p.SourcePort == 0:
	case p.Kind == NodePort:
		port.NodePort = *p.SourcePort
	default:
		port.Port = *p.SourcePort
	}
	return port
}

func fallback(w *servicegen.Workload, opts Options) servicegen.Template {
	var spec corev1.ServiceSpec
	ids := sets.New[shape.PortID]()
	names := sets.New[string]()
	for _, c := range w.Containers {
		for _, declared := range c.Ports {
			port := corev1.ServicePort{
				Name:     cmp.Or(declared.Name, strconv.Itoa(int(declared.ContainerPort))) + "-" + c.Name,
				Protocol: declared.Protocol, Port: declared.ContainerPort, TargetPort: intstr.FromInt32(declared.ContainerPort),
			}
			if names.Has(port.Name) || len(apiserver.DNSLabelProblems(port.Name)) > 0 {
				port.Name = policy.PortName(&port)
			}
			if c.Sidecar || ids.Has(shape.IDOf(&port)) {
				continue
			}
			ids.Insert(shape.IDOf(&port))
			names.Insert(port.Name)
			spec.Ports = append(spec.Ports, port)
		}
	}
	if opts.AlwaysHeadless || len(spec.Ports) == 0 {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	if len(spec.Ports) == 0 {
		// Rancher gives a workload without ports this placeholder.
		spec.Ports = []corev1.ServicePort{
			{Name: "default", Protocol: corev1.ProtocolTCP, Port: 42, TargetPort: intstr.FromInt32(42)},
		}
	}
	return servicegen.Template{Spec: spec, Path: field.NewPath("fallback")}
}

// PlanOptions returns the options under which the workload's Services are Rancher's:
// they are known by the UID in their owner reference alone, are pruned, and switch
// between headless and not. One that lacks Rancher's mark of a generated Service is never pruned.
func PlanOptions(w servicegen.Workload) plan.Options {
	return plan.Options{
		Owner: w.Owner, Ownership: ownership.Policy{Marker: ownership.NoMarker()},
		Prune: true, Recreate: plan.RecreateIfLossless, Merge: plan.MergeOptions{Record: plan.NoRecord()},
		Spare: func(live *corev1.Service) bool { return !metav1.HasAnnotation(live.ObjectMeta, madeAnnotation) },
	}
}
