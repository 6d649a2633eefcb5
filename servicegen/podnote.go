package servicegen

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/names"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/shape"
)

// notesPods reports whether the template's Service gets a note of the pod template.
func (g *generator) notesPods(t *Template) bool {
	return !g.hasAssumedPorts && selectsPods(t) && len(g.workload.Containers) > 0
}

// notePods edits svc to carry the note by which a plan follows the pods, and targets the ports
// that svc has from containers by their names.
func (g *generator) notePods(svc *corev1.Service, t *Template) {
	if !g.notesPods(t) {
		return
	}
	note := podtemplate.Note{Templates: []podtemplate.Template{g.podTemplate(t)}}
	note.Selector = names.SumEntries(svc.Spec.Selector)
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

// podTemplate returns the container ports, each with its name unless that would not lead to it.
func (g *generator) podTemplate(t *Template) podtemplate.Template {
	sources := portSources(t)
	named := declaredPorts(g.workload.Containers)
	// Other pods that a selector of the author's finds may not have the names.
	findsOtherPods := len(t.Spec.Selector) > 0 && !g.selectsOnlyOwnPods(t.Spec.Selector)
	template := make(podtemplate.Template, 0, min(len(named), podtemplate.MaxPorts))
	for c, declared := range notedPorts(g.workload) {
		port := podtemplate.Port{
			ID: shape.PortID{Number: declared.ContainerPort, Protocol: shape.Protocol(declared.Protocol)},
		}
		found := named[namedTarget{declared.Name, port.ID.Protocol}]
		if found.number == port.ID.Number && g.resolves(found) && len(apiserver.PortNameProblems(declared.Name)) == 0 {
			port.Name = declared.Name
			if found.isSidecar && g.version == nil {
				port.Naming = podtemplate.MayNotResolve
			} else if findsOtherPods {
				port.Naming = podtemplate.MayBeLacking
			}
		}
		isListed := slices.ContainsFunc(t.Spec.Ports, func(p corev1.ServicePort) bool { return shape.IDOf(&p) == port.ID })
		port.IsExposed = !isListed && slices.ContainsFunc(sources, func(p Ports) bool { return p.takes(c, declared) })
		template = append(template, port)
	}
	return template
}

// notedPorts yields the container ports that fit in a note. If not all do, those without a name give way.
func notedPorts(w *Workload) iter.Seq2[Container, corev1.ContainerPort] {
	return func(yield func(Container, corev1.ContainerPort) bool) {
		room := podtemplate.MaxPorts
		roomForUnnamed := room - countNamedPorts(w)
		for _, c := range w.Containers {
			for _, declared := range c.Ports {
				if declared.Name == "" {
					if roomForUnnamed <= 0 {
						continue
					}
					roomForUnnamed--
				}
				if room == 0 || !yield(c, declared) {
					return
				}
				room--
			}
		}
	}
}

func countNamedPorts(w *Workload) (count int) {
	for _, c := range w.Containers {
		for _, declared := range c.Ports {
			if declared.Name != "" {
				count++
			}
		}
	}
	return count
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
