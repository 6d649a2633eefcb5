package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	serializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/svckit/svckit/servicegen/plan"
)

// printable quotes a name that is empty, or could break a line or steer a terminal.
func printable(name string) string {
	if name == "" || strings.ContainsFunc(name, isUnprintable) {
		return strconv.Quote(name)
	}
	return name
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

// oneLine makes a message that repeats the input safe to print, and keeps it short.
func oneLine(message string) string {
	return fmt.Sprintf("%.1024s", strings.Join(strings.FieldsFunc(message, isUnprintable), " "))
}

// manifest returns a body as kubectl takes it, or nil.
func manifest(svc *corev1.Service) (map[string]any, error) {
	if svc == nil {
		return nil, nil
	}
	svc.APIVersion, svc.Kind = "v1", "Service"
	for i := range svc.Spec.Ports {
		// Go cannot leave it out, and a zero would be applied again on every run.
		if port := &svc.Spec.Ports[i]; port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(svc)
	if len(svc.Status.LoadBalancer.Ingress)+len(svc.Status.Conditions) == 0 {
		delete(object, "status")
	}
	return object, err
}

func printServices(out io.Writer, creates plan.Plan, as format) error {
	items := []map[string]any{}
	for _, step := range creates.Steps {
		item, err := manifest(step.Service)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	if as == formatJSON {
		return printJSON(out, map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	}
	asYAML := serializer.SerializerOptions{Yaml: true}
	yaml := serializer.NewSerializerWithOptions(serializer.DefaultMetaFactory, nil, nil, asYAML)
	for i, item := range items {
		if i > 0 {
			fmt.Fprintln(out, "---")
		}
		if err := yaml.Encode(&unstructured.Unstructured{Object: item}, out); err != nil {
			return err
		}
	}
	return nil
}

type jsonStep struct {
	Action    plan.Action    `json:"action"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Reason    string         `json:"reason"`
	Service   map[string]any `json:"service"`
}

func printPlanJSON(out io.Writer, p plan.Plan) error {
	steps := []jsonStep{}
	for _, step := range p.Steps {
		body, err := manifest(step.Service)
		if err != nil {
			return err
		}
		steps = append(steps, jsonStep{step.Action, step.Key.Namespace, step.Key.Name, step.Reason, body})
	}
	return printJSON(out, steps)
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func printPlan(out io.Writer, p plan.Plan, colour bool) {
	const red, green, yellow, dim, alarm = "31", "32", "33", "2", "1;31"
	byFirstWord := map[string]string{
		"+": green, "-": red, "~": yellow,
		string(plan.None): dim, string(plan.Wait): dim, string(plan.Create): green, string(plan.Update): yellow,
		string(plan.Recreate): red, string(plan.Delete): red,
		string(plan.Blocked): alarm, string(plan.Conflict): alarm, string(plan.Invalid): alarm,
	}
	for line := range strings.Lines(p.String()) {
		if colour {
			line = "\x1b[" + byFirstWord[strings.Fields(line)[0]] + "m" + strings.TrimSuffix(line, "\n") + "\x1b[0m\n"
		}
		fmt.Fprint(out, line)
	}
}
