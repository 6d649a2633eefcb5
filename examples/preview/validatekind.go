package main

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The most that an API server accepts.
const (
	maxKindLength       = 63
	maxAPIVersionLength = 253 + 1 + 63
)

var kindSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// groupsOf has the API groups of each built-in kind that we read.
func groupsOf() map[string][]string {
	core, apps, batch := []string{""}, []string{"apps", "extensions"}, []string{"batch", "extensions"}
	return map[string][]string{
		"List": core, "Pod": core, "ReplicationController": core, "Service": core,
		"DaemonSet": apps, "Deployment": apps, "ReplicaSet": apps, "StatefulSet": apps, "CronJob": batch, "Job": batch,
	}
}

// validateKind finds the mistakes that would have an object pass for an unknown
// kind, or for a custom workload.
func validateKind(d document) field.ErrorList {
	gvk := d.GroupVersionKind()
	kindPath, versionPath := field.NewPath("kind"), field.NewPath("apiVersion")
	switch {
	case len(gvk.Kind) > maxKindLength:
		return field.ErrorList{field.TooLong(kindPath, "", maxKindLength)}
	case len(d.GetAPIVersion()) > maxAPIVersionLength:
		return field.ErrorList{field.TooLong(versionPath, "", maxAPIVersionLength)}
	case gvk.Version == "":
		return field.ErrorList{field.Required(versionPath, "")}
	case !kindSyntax.MatchString(gvk.Kind):
		return field.ErrorList{field.Invalid(kindPath, gvk.Kind, "must be one word of ASCII letters and digits")}
	case strings.Contains(gvk.Group, "."): // The group of every custom resource has a dot.
		return nil
	}
	for kind, groups := range groupsOf() {
		switch {
		case !strings.EqualFold(kind, gvk.Kind):
		case kind != gvk.Kind:
			return field.ErrorList{field.NotSupported(kindPath, gvk.Kind, []string{kind})}
		case !slices.Contains(groups, gvk.Group) || kind == "Service" && gvk.Version != "v1":
			return field.ErrorList{
				field.NotSupported(versionPath, d.GetAPIVersion(), []string{strings.TrimPrefix(groups[0]+"/v1", "/")}),
			}
		default:
			return nil
		}
	}
	for _, sign := range []string{"template", "ports"} {
		if _, found, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", sign); found {
			return field.ErrorList{field.Invalid(kindPath, gvk.Kind, "is not a kind of "+d.GetAPIVersion())}
		}
	}
	return nil
}
