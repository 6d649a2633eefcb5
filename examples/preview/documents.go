package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/servicegen"
)

const (
	// maxProblems is where the search for mistakes in one input stops.
	maxProblems = 100
	// maxNesting bounds lists within lists, as the place of each item repeats all of theirs.
	maxNesting = 8
)

// document is one object, and where it was found.
type document struct {
	*unstructured.Unstructured
	place string
}

// String says where the document is, and what.
func (d document) String() string {
	// Each problem repeats this, so a name is cut to the most that is valid.
	what := fmt.Sprintf("%.63s %.253s", d.GetKind(), d.GetName())
	return fmt.Sprintf("%s (%s)", d.place, printable(strings.TrimSpace(what)))
}

// blame puts the document before each problem in err.
func (d document) blame(err error) error {
	var invalid *servicegen.InvalidError
	if !errors.As(err, &invalid) {
		return fmt.Errorf("%s: %w", d, err)
	}
	var problems []error
	for _, problem := range invalid.Errors {
		problems = append(problems, fmt.Errorf("%s: %s", d, oneLine(asError(field.ErrorList{problem}).Error())))
	}
	return errors.Join(problems...)
}

func asError(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return &servicegen.InvalidError{Errors: errs}
}

// readDocuments returns the objects of the files, and every problem with them.
func readDocuments(files []string, c console) ([]document, error) {
	r := reader{stdin: c.stdin, stderr: c.stderr}
	for _, name := range files {
		r.readFile(name)
	}
	if r.isFull() {
		r.problems = append(r.problems, errors.New("too many problems: the rest of the input was not read"))
	}
	return r.documents, errors.Join(r.problems...)
}

type reader struct {
	stdin     io.Reader
	stderr    io.Writer
	documents []document
	problems  []error
}

func (r *reader) isFull() bool { return len(r.problems) >= maxProblems }

func (r *reader) readFile(name string) {
	file := printable(name)
	if name == "-" {
		file = "standard input"
	}
	text, err := readText(name, r.stdin)
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("%s: %w", file, err))
		return
	}
	count := 0
	for _, part := range split(text) {
		if r.isFull() {
			return
		}
		value, err := part.parse()
		if value == nil && err == nil {
			continue // Empty documents are not counted.
		}
		count++
		place := fmt.Sprintf("%s: document %d", file, count)
		if err != nil {
			r.problems = append(r.problems, fmt.Errorf("%s: %w", place, err))
			continue
		}
		r.add(value, place, nil, 0)
	}
	if count == 0 {
		fmt.Fprintf(r.stderr, "%s: has no documents\n", file)
	}
}

// add takes an object, or each item of a list. Those of a typed list may leave
// their kind to it.
func (r *reader) add(value any, place string, list *unstructured.Unstructured, depth int) {
	if depth > maxNesting {
		r.problems = append(r.problems, fmt.Errorf("%s: is inside more than %d lists", place, maxNesting))
		return
	}
	if items, isArray := value.([]any); isArray {
		for i, item := range items {
			if r.isFull() {
				return
			}
			r.add(item, fmt.Sprintf("%s, item %d", place, i+1), list, depth+1)
		}
		return
	}
	object, isObject := value.(map[string]any)
	if !isObject {
		r.problems = append(r.problems, fmt.Errorf("%s: is not a Kubernetes object", place))
		return
	}
	d := document{&unstructured.Unstructured{Object: object}, place}
	if list != nil && d.GetKind() == "" && list.GetKind() != "List" {
		d.SetAPIVersion(list.GetAPIVersion())
		d.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
	}
	switch items, hasItems := object["items"]; {
	case hasItems && strings.HasSuffix(d.GetKind(), "List"):
		if items != nil {
			r.add(items, place, d.Unstructured, depth)
		}
	case object["apiVersion"] == nil && object["kind"] == nil && object["metadata"] == nil && object["spec"] == nil:
		// Helm puts such lines, about the chart, before its output.
		fmt.Fprintf(r.stderr, "%s: ignored, as it is no Kubernetes object\n", place)
	default:
		if errs := validateKind(d); len(errs) > 0 {
			r.problems = append(r.problems, d.blame(asError(errs)))
		} else {
			r.documents = append(r.documents, d)
		}
	}
}
