package servicegen

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
)

// origin is the template that a Service came from, and its place in the author's resource.
type origin struct {
	*Template
	path *field.Path
}

func (g *generator) originOf(i int) origin { return origin{&g.templates[i], pathOf(g.templates, i)} }

// locate edits errs to have the paths of the author's resource, and returns them.
func (o origin) locate(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		err.Field = o.pathFor(err.Field)
	}
	return errs
}

// fieldOfPort matches the path of one port's field, and captures the end of it.
var fieldOfPort = regexp.MustCompile(`^spec\.ports\[[^]]*\](\.\w+)$`)

// pathFor turns a path that takes the author's resource for a Service into its real one.
func (o origin) pathFor(path string) string {
	if o.Fields == nil {
		return path
	}
	inService, isBelow := strings.CutPrefix(path, o.path.String()+".")
	if !isBelow {
		return path
	}
	if match := fieldOfPort.FindStringSubmatch(inService); match != nil {
		if name, isListed := o.Fields[rules.Ports+Field(match[1])]; isListed {
			return o.path.Child(name).String()
		}
	}
	// The longest listed start wins. What follows it is an index, a key or a field of its own.
	for end := len(inService); end > 0; end = strings.LastIndexAny(inService[:end], ".[") {
		if name, isListed := o.Fields[Field(inService[:end])]; isListed {
			return o.path.Child(name).String() + inService[end:]
		}
	}
	return o.path.String()
}

// clash is a name or a pin that the Service at index has, and an earlier one too.
type clash struct {
	index   int
	problem *field.Error
}

func clashesAmong(services []*corev1.Service, origins []origin) []clash {
	var clashes []clash
	problems := policy.Clashes(services, func(i int) *field.Path {
		clashes = append(clashes, clash{index: i})
		return origins[i].path
	})
	for i, problem := range problems {
		problem.Field = origins[clashes[i].index].pathFor(problem.Field)
		clashes[i].problem = problem
	}
	return clashes
}
