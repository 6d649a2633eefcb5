package servicegen

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// Generate returns the workload's desired Services, in the order of the options.
// A template may give none or many, so find them by name and not by index. They
// carry no claim, which the plan adds.
//
// Each Service that selects pods has the annotation svckit/pods, which lists the container ports: at
// most 250, and the named ones before any other. A plan uses it in two ways:
//
//   - It follows the pods through a rollout. While there are old pods, a workload that declares no
//     port gives a Service without any, which a plan never creates. It only keeps the live one
//     from being pruned.
//   - It gives a new port the container port's name as its target, where that is sure to work. A
//     live port keeps the number or the name that it has for the same container port.
//
// If you replace the annotations, or write the Service without a plan, nothing is held for old
// pods and a new port targets the number. A name that a plan has stored stays.
//
// Either the whole set is valid or there is none. The error is a *[SkipError] or
// an *[InvalidError]. With no templates listed, a workload without ports gives an
// empty set and no error. A listed template whose Service would lack ports is an error,
// so that it cannot cause a prune.
//
// # Selectors
//
// The selector is the workload's, and an expression that equality cannot state exactly is an error. A
// Job that was never stored is selected by batch.kubernetes.io/job-name. A Pod and a CronJob have no
// selector, so all their pod labels are used, which other pods may have too.
//
// The old pods' labels are not known. So any label of the template that you add to a Template's
// Spec.Selector waits for the rollout, and for the whole of a pause. Put it in ExtraSelector to narrow
// at once.
//
// # Limits
//
// These are checked before anything is built. A set may have 10,000 Services and 1,000,000 ports, and
// as many labels, annotations, selector keys and addresses. A Service may have 20,000 ports, and 256
// KiB of annotations with svckit's own.
func Generate(w Workload, opts Options) ([]*corev1.Service, error) {
	g, errs, err := newGenerator(&w, opts)
	if err != nil {
		return nil, err
	}
	services := []*corev1.Service{}
	var origins []origin
	for i := range g.templates {
		from := g.originOf(i)
		if from.AllowAddress != nil {
			errs = append(errs, field.Forbidden(from.path.Child("AllowAddress"), "a Service cannot carry addresses: use a Set"))
		}
		built, problems := g.build(from.Template, from.path)
		errs = appendUnreported(errs, from.locate(problems))
		if len(errs) > rules.MaxErrors {
			return nil, rules.AsError(errs)
		}
		for _, svc := range built {
			services = append(services, svc)
			origins = append(origins, from)
		}
	}
	for _, found := range clashesAmong(services, origins) {
		errs = append(errs, found.problem)
	}
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}
	return services, nil
}

// newGenerator returns the faults of the workload that let the templates be checked all the
// same, and as an error those that do not.
func newGenerator(w *Workload, opts Options) (*generator, field.ErrorList, error) {
	if w.Skip != "" && (w.Skip != skipJob || !opts.IncludeJobs) {
		return nil, nil, &SkipError{Reason: w.Skip}
	}
	g := &generator{
		workload:    w,
		stem:        w.Name,
		templates:   opts.Services,
		isDefault:   opts.Services == nil,
		server:      apiserver.VersionOf(opts.ServerVersion),
		version:     opts.ServerVersion,
		labels:      opts.Inherit.inherited(opts.Inherit.Labels, w.Labels),
		annotations: opts.Inherit.inherited(opts.Inherit.Annotations, w.Annotations),
	}
	var errs field.ErrorList
	switch {
	case g.isDefault && w.StatefulSet == nil:
		g.templates = plainDefault
	case g.isDefault:
		g.templates = []Template{DefaultTemplate(*w)}
		errs = validateServiceName(g.templates[0].Name)
		if len(errs) > 0 {
			g.templates[0].Name = "" // The fault is the workload's, and is reported once.
		}
	}
	if tooLarge := g.validateSize(g.templates); len(tooLarge) > 0 {
		return nil, nil, rules.AsError(append(errs, tooLarge...))
	}
	return g, errs, nil
}

// plainDefault is the default template of every workload but a StatefulSet. It is never edited.
var plainDefault = []Template{DefaultTemplate(Workload{})}

// DefaultTemplate returns the one [Template] that zero options stand for, so that you
// can change it or list others beside it. Once listed, it needs ports like any other.
//
// If several StatefulSets share a serviceName, the first owns that Service by default, and the others
// get a conflict. Give each this Template with the selector that all their pods have, and no ports, and
// reconcile it under [ownership.Shared]. If they have a common parent, it is simpler to make that the
// owner.
func DefaultTemplate(w Workload) Template {
	t := Template{Path: field.NewPath("Service")}
	if w.StatefulSet != nil && w.StatefulSet.ServiceName != "" {
		t.Name = w.StatefulSet.ServiceName
		t.Spec.ClusterIP = corev1.ClusterIPNone
	}
	return t
}

func validateServiceName(name string) field.ErrorList {
	if name == "" {
		return nil
	}
	return rules.Invalid(field.NewPath("spec", "serviceName"), name, apiserver.DNSLabelProblems(name))
}

func pathOf(templates []Template, i int) *field.Path {
	if path := templates[i].Path; path != nil {
		return path
	}
	return field.NewPath("Services").Index(i)
}

// appendUnreported appends a template's problems, but not those that an earlier one
// had too, as each has a fault of the workload's selector.
func appendUnreported(errs, problems field.ErrorList) field.ErrorList {
	earlier := errs
	for _, problem := range problems {
		if !slices.ContainsFunc(earlier, func(err *field.Error) bool { return reflect.DeepEqual(err, problem) }) {
			errs = append(errs, problem)
		}
	}
	return errs
}

// generator has what the templates of one set have in common.
type generator struct {
	workload *Workload
	// stem is how the names of the Services start.
	stem      string
	templates []Template
	server    apiserver.Version
	// version is nil if server is only assumed.
	version *version.Version
	// isDefault is true if the caller listed no templates, and so asked for no Service by name.
	isDefault bool
	// hasAssumedPorts is true if no pod template shows the ports, so no name is sure to lead to one.
	hasAssumedPorts bool
	// mayExist lets the values that an earlier type left behind pass, for a plan to judge.
	mayExist bool
	// labels and annotations are what each Service inherits.
	labels, annotations map[string]string
}

// build returns the Services of one template, and all of their problems.
func (g *generator) build(t *Template, path *field.Path) ([]*corev1.Service, field.ErrorList) {
	errs := g.validateTemplate(t, path)
	ports, portErrs := g.buildPorts(t, path)
	asksForPorts := len(t.Ports) > 0
	if len(ports) == 0 && !asksForPorts && shape.NeedsPorts(&t.Spec) {
		if g.isDefault && len(errs) == 0 {
			return g.buildPortless(t, path), nil
		}
		portErrs = append(portErrs, field.Required(rules.PathOf(path, rules.Ports),
			"the workload declares no container port: declare one, list ports in the template, or leave the template out"))
	}
	selector, selectorErrs := buildSelector(g.workload, t, path)
	errs = slices.Concat(errs, portErrs, selectorErrs)

	svc := g.service(t, ports, selector)
	if t.Override != nil && len(errs) == 0 {
		// Most users override nothing, and finding that out the long way takes several copies.
		if overridesNothing(t) && !t.PerPod && !g.mayExist && len(g.validate(svc, path)) == 0 {
			return []*corev1.Service{svc}, nil
		}
		opts := t.OverrideOptions
		opts.Path = path
		opts.ServerVersion = g.version
		opts.MayExist = opts.MayExist || g.mayExist
		var err error
		if svc, err = ApplyOverride(svc, *t.Override, opts); err != nil {
			return nil, rules.ProblemsIn(err)
		}
	}
	if t.PerPod && len(errs) == 0 {
		return g.copyForEachPod(svc, t, path)
	}
	problems := g.validate(svc, path)
	if len(portErrs) > 0 {
		// A source that failed is why there are no ports.
		portsPath := rules.PathOf(path, rules.Ports).String()
		problems = slices.DeleteFunc(problems, func(err *field.Error) bool { return err.Field == portsPath })
	}
	if len(errs) > 0 {
		return nil, append(errs, problems...)
	}
	return []*corev1.Service{svc}, problems
}

// overridesNothing reports whether the template's override is empty, and has no options that could be wrong.
func overridesNothing(t *Template) bool {
	return reflect.ValueOf(t.Override).Elem().IsZero() && reflect.ValueOf(&t.OverrideOptions).Elem().IsZero()
}

func (g *generator) service(t *Template, ports []corev1.ServicePort, selector map[string]string) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace:   cmp.Or(t.Namespace, g.workload.Namespace),
		Name:        g.nameOf(t, ""),
		Labels:      layered(g.labels, t.Labels),
		Annotations: layered(g.annotations, t.Annotations),
	}}
	t.Spec.DeepCopyInto(&svc.Spec)
	svc.Spec.Type = shape.Type(&svc.Spec)
	svc.Spec.Ports = ports
	svc.Spec.Selector = selector
	g.notePods(svc, t)
	return svc
}

// validate returns what the server would refuse, and what a plan would.
func (g *generator) validate(svc *corev1.Service, path *field.Path) field.ErrorList {
	if g.mayExist {
		svc, _ = apiserver.WithoutStale(svc, svc)
	}
	return append(g.server.ValidateCreate(svc, path), policy.HarmfulValues(svc, path)...)
}

func (g *generator) validateTemplate(t *Template, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if t.Name != "" && t.Suffix != "" {
		errs = append(errs, field.Forbidden(path.Child("Suffix"), "may not be set along with Name"))
	}
	if g.workload.Name == "" && (t.Name == "" || t.PerPod) {
		errs = append(errs, field.Required(path.Child("metadata", "name"), "the workload has no name to derive it from"))
	}
	if t.PerPod && g.workload.StatefulSet == nil {
		errs = append(errs, field.Forbidden(path.Child("PerPod"), "needs a StatefulSet"))
	}
	if t.EachPod != nil && !t.PerPod {
		errs = append(errs, field.Forbidden(path.Child("EachPod"), "needs PerPod"))
	}
	if len(t.Addresses) > 0 && t.AllowAddress == nil {
		errs = append(errs, field.Required(path.Child("AllowAddress"), policy.AllowRequired))
	}
	return errs
}

// nameOf returns the name of a template's Service. podSuffix is empty, or such as "-0".
func (g *generator) nameOf(t *Template, podSuffix string) string {
	if t.Name != "" {
		return t.Name + podSuffix
	}
	return Name(g.stem + podSuffix + t.Suffix)
}

// layered returns a new map with the entries of both, or nil if there are none.
func layered(under, over map[string]string) map[string]string {
	if len(under) == 0 {
		return keys.NilIfEmpty(maps.Clone(over))
	}
	entries := make(map[string]string, len(under)+len(over))
	maps.Copy(entries, under)
	maps.Copy(entries, over)
	return entries
}
