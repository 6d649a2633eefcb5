package servicegen

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// Set describes all the Services of one custom resource. Write one function that returns it,
// and use that in your controller and in your webhook.
type Set struct {
	// Owner gives the Services their namespace, and the start of their names.
	Owner metav1.Object
	// PodLabels select the owner's pods, and Ports are those that the pods serve. The Services
	// target the ports by number, so the pods need not declare them.
	PodLabels map[string]string
	Ports     []corev1.ContainerPort
	// Replicas is for [Template].PerPod. The pods are those of a StatefulSet with the owner's name.
	Replicas int32
	// Workload, if set, takes the place of PodLabels, Ports and Replicas. Give the owner's child as it is
	// stored, and the Services follow its pods through a rollout. They keep the Owner's name.
	Workload *Workload

	// Services and ServerVersion are as in [Options].
	Services      []Template
	ServerVersion *version.Version

	// Recreate, if set, takes the place of that in the plan's options. Set it here, so that
	// [Set.Validate] admits the changes that your controller will make by a recreate.
	Recreate plan.RecreatePolicy
}

// Members returns the Services, for [apply.Reconcile]. The Services of a template that has a
// fault are members in error: they stay as they are, and stop no other.
//
// The error is for a fault that leaves the names of the Services in doubt. It is a *[SkipError] or
// an *[InvalidError].
func (s Set) Members() ([]apply.Member, error) {
	built, err := s.build()
	if err != nil {
		return nil, err
	}
	members := make([]apply.Member, len(built))
	for i, one := range built {
		members[i] = apply.Member{
			Service:   one.service,
			Backends:  one.backends(),
			Endpoints: endpoints.Options{Allow: one.AllowAddress},
			Recreate:  s.Recreate,
			Err:       rules.AsError(one.problems),
		}
	}
	return members, nil
}

// setMember is one Service of a Set. With problems, it may have only its namespace and name.
type setMember struct {
	origin
	service  *corev1.Service
	problems field.ErrorList
	// stale has the problems that bar only a create. A plan knows whether it is one.
	stale field.ErrorList
}

func (m setMember) backends() []endpoints.Backend {
	var backends []endpoints.Backend
	for _, address := range m.Addresses {
		backends = append(backends, endpoints.Backend{Address: address})
	}
	return backends
}

func (s Set) build() ([]setMember, error) {
	g, err := s.generator()
	if err != nil {
		return nil, err
	}
	var members []setMember
	var services []*corev1.Service
	var origins []origin
	for i := range g.templates {
		from := g.originOf(i)
		built, problems := g.build(from.Template, from.path)
		problems = from.locate(problems)
		var stale field.ErrorList
		if len(problems) > 0 {
			lenient := *g
			lenient.mayExist = true
			if ifExisting, others := lenient.build(from.Template, from.path); len(others) == 0 {
				built, stale, problems = ifExisting, problems, nil
			}
		}
		if len(problems) > 0 {
			var areKnown bool
			if built, areKnown = g.namesOnly(from.Template); !areKnown {
				return nil, rules.AsError(problems)
			}
		}
		for _, svc := range built {
			members = append(members, setMember{from, svc, problems, stale})
			services = append(services, svc)
			origins = append(origins, from)
		}
	}
	for _, found := range clashesAmong(services, origins) {
		if found.problem.Type == field.ErrorTypeDuplicate {
			return nil, rules.AsError(field.ErrorList{found.problem})
		}
		member := &members[found.index]
		member.problems = append(slices.Clip(member.problems), found.problem)
	}
	return members, nil
}

func (s Set) generator() (*generator, error) {
	w := s.Workload
	if w == nil && s.Owner == nil {
		return nil, rules.AsError(field.ErrorList{field.Required(field.NewPath("Owner"), "")})
	}
	if w == nil && s.Replicas < 0 { // Taken for none, it would prune the Service of every pod.
		problem := field.Invalid(field.NewPath("Replicas"), s.Replicas, "must not be negative")
		return nil, rules.AsError(field.ErrorList{problem})
	}
	if w == nil {
		w = &Workload{
			Namespace: s.Owner.GetNamespace(), Name: s.Owner.GetName(),
			Selector: &metav1.LabelSelector{MatchLabels: s.PodLabels}, PodLabels: s.PodLabels,
			Containers:  []Container{{Ports: s.Ports}},
			StatefulSet: &StatefulSet{Replicas: s.Replicas},
		}
	}
	templates := s.Services
	if slices.ContainsFunc(templates, func(t Template) bool { return t.AllowAddress != nil }) {
		templates = slices.Clone(templates)
		for i := range templates {
			templates[i].NoSelector = templates[i].NoSelector || templates[i].AllowAddress != nil
		}
	}
	g, errs, err := newGenerator(w, Options{Services: templates, ServerVersion: s.ServerVersion})
	if err := cmp.Or(err, rules.AsError(errs)); err != nil {
		return nil, err
	}
	g.hasAssumedPorts = s.Workload == nil
	if s.Owner != nil {
		g.stem = cmp.Or(s.Owner.GetName(), g.stem)
	}
	return g, nil
}

// namesOnly returns the Services of a template with nothing but their namespaces and names.
func (g *generator) namesOnly(t *Template) (services []*corev1.Service, areKnown bool) {
	podSuffixes := []string{""}
	if t.PerPod {
		if g.workload.StatefulSet == nil {
			return nil, false
		}
		ordinals, errs := podOrdinals(g.workload)
		if len(errs) > 0 {
			return nil, false
		}
		podSuffixes = nil
		for _, ordinal := range ordinals {
			podSuffixes = append(podSuffixes, podSuffixOf(ordinal))
		}
	}
	for _, podSuffix := range podSuffixes {
		name := metav1.ObjectMeta{Namespace: cmp.Or(t.Namespace, g.workload.Namespace), Name: g.nameOf(t, podSuffix)}
		if len(apiserver.DNSLabelProblems(name.Name)) > 0 ||
			t.Namespace != "" && len(apiserver.DNSLabelProblems(t.Namespace)) > 0 {
			return nil, false // It is misspelt, so the Service that was meant would be pruned.
		}
		services = append(services, &corev1.Service{ObjectMeta: name})
	}
	return services, g.workload.Name != "" || t.Name != "" && !t.PerPod
}
