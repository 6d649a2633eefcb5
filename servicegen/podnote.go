package servicegen

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/shape"
)

// notesPods reports whether the template's Service gets a note of the pod template.
func (g *generator) notesPods(t *Template) bool {
	w := g.workload
	return !g.hasAssumedPorts && selectsPods(t) && len(w.Containers) > 0 &&
		ContainerPorts().size(w) <= podtemplate.MaxPorts
}

// notePods edits svc to carry the note by which a plan follows the pods, and to target the ports
// that it has from containers by their names.
func (g *generator) notePods(svc *corev1.Service, t *Template) {
	if !g.notesPods(t) {
		return
	}
	template := g.podTemplate(t)
	// Other pods that a selector of the author's finds may not have the names.
	if len(t.Spec.Selector) == 0 || g.selectsOnlyOwnPods(t.Spec.Selector) {
		targetByName(svc.Spec.Ports[len(t.Spec.Ports):], template)
	}
	note := podtemplate.Note{Templates: []podtemplate.Template{template}}
	if g.workload.HasOldPods {
		note.Rollout = &podtemplate.Rollout{
			Labels:            g.templateLabels(t),
			ExposesContainers: slices.ContainsFunc(portSources(t), func(p Ports) bool { return p.kind == fromContainers }),
			IsPortless:        len(svc.Spec.Ports) == 0 && shape.NeedsPorts(&svc.Spec),
		}
	}
	svc.Annotations = keys.Put(svc.Annotations, podtemplate.Annotation, note.String())
}

func (g *generator) selectsOnlyOwnPods(selector map[string]string) bool {
	own, errs := deriveSelector(g.workload.Selector)
	return len(errs) == 0 && labels.ValidatedSetSelector(own).Matches(labels.Set(selector))
}

// podTemplate returns the container ports, each with its name only if that is sure to lead to it.
func (g *generator) podTemplate(t *Template) podtemplate.Template {
	sources := portSources(t)
	named := declaredPorts(g.workload.Containers)
	var template podtemplate.Template
	for _, c := range g.workload.Containers {
		for _, declared := range c.Ports {
			port := podtemplate.Port{
				ID: shape.PortID{Number: declared.ContainerPort, Protocol: shape.Protocol(declared.Protocol)},
			}
			found := named[namedTarget{declared.Name, port.ID.Protocol}]
			isResolved := !found.isSidecar || g.version != nil && g.resolves(found)
			if found.number == port.ID.Number && isResolved && len(validation.IsValidPortName(declared.Name)) == 0 {
				port.Name = declared.Name
			}
			isListed := slices.ContainsFunc(t.Spec.Ports, func(p corev1.ServicePort) bool { return shape.IDOf(&p) == port.ID })
			port.IsExposed = !isListed && slices.ContainsFunc(sources, func(p Ports) bool { return p.takes(c, declared) })
			template = append(template, port)
		}
	}
	return template
}

// takes reports whether the source asks for a port because a container declares it.
func (p Ports) takes(c Container, declared corev1.ContainerPort) bool {
	switch p.kind {
	case fromContainers:
		return len(p.names) == 0 || slices.Contains(p.names, c.Name)
	case byPortName:
		return slices.Contains(p.names, declared.Name)
	}
	return false
}

// targetByName edits ports. Kubernetes looks a name up pod by pod, so it survives a renumbering.
func targetByName(ports []corev1.ServicePort, template podtemplate.Template) {
	for i := range ports {
		port := &ports[i]
		isNamed := func(p podtemplate.Port) bool { return p.ID == shape.IDOf(port) && p.IsExposed && p.Name != "" }
		if at := slices.IndexFunc(template, isNamed); at >= 0 {
			port.TargetPort = intstr.FromString(template[at].Name)
		}
	}
}

// templateLabels returns the labels that an old pod may lack. Every pod has those of the workload's
// selector, and those of ExtraSelector do not come from the template.
func (g *generator) templateLabels(t *Template) map[string]string {
	shared, _ := deriveSelector(g.workload.Selector) // What it cannot derive is only held for longer.
	lacking := maps.Clone(g.workload.PodLabels)
	maps.DeleteFunc(lacking, func(key, _ string) bool {
		_, isShared := shared[key]
		_, isExtra := t.ExtraSelector[key]
		return isShared || isExtra
	})
	return lacking
}

// buildPortless returns what stands for the default Service of a workload that declares no port.
// That is nothing, unless old pods may still need the live Service, which would be pruned.
func (g *generator) buildPortless(t *Template, path *field.Path) []*corev1.Service {
	if !g.workload.HasOldPods || !g.notesPods(t) {
		return nil
	}
	selector, errs := buildSelector(g.workload, t, path)
	if len(errs) > 0 {
		return nil
	}
	return []*corev1.Service{g.service(t, nil, selector)}
}
