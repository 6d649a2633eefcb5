package controller

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/plan"
)

// The annotations on a workload.
const (
	// ExposeAnnotation is "true" for the workload's usual Service, or a list such as
	// "ClusterIP,LoadBalancer". Without it the workload's Services are deleted.
	ExposeAnnotation = "svckit.example.com/expose"
	// PatchAnnotation is a JSON merge patch for each of those Services.
	PatchAnnotation = "svckit.example.com/patch"
)

func desiredServices(w servicegen.Workload, server *version.Version) ([]*corev1.Service, error) {
	annotations := field.NewPath("metadata", "annotations")
	opts := servicegen.Options{ServerVersion: server}
	if text := w.Annotations[ExposeAnnotation]; text != "true" {
		var err error
		if opts.Services, err = parseExpose(text, annotations.Key(ExposeAnnotation)); err != nil {
			return nil, err
		}
	}
	services, err := servicegen.Generate(w, opts)
	if err != nil {
		return nil, err
	}
	for i, svc := range services {
		services[i], err = servicegen.ApplyOverride(svc, servicegen.Override{Patch: []byte(w.Annotations[PatchAnnotation])}, servicegen.OverrideOptions{
			// Whoever may edit a workload should not get at others' traffic through us.
			Reject: []servicegen.Field{plan.FieldSelector, plan.FieldExternalIPs, plan.FieldExternalName},
			Path:   annotations.Key(PatchAnnotation), ServerVersion: server,
		})
		if err != nil {
			return nil, err
		}
	}
	return services, nil
}

func parseExpose(text string, path *field.Path) ([]servicegen.Template, error) {
	templates := []servicegen.Template{}
	if text == "" || text == "false" {
		return templates, nil
	}
	for word := range strings.SplitSeq(text, ",") {
		t := servicegen.Template{Path: path}
		switch word = strings.TrimSpace(word); word {
		case "ClusterIP":
		case "Headless":
			t.Suffix, t.Spec.ClusterIP = "-headless", corev1.ClusterIPNone
		case "NodePort", "LoadBalancer":
			t.Suffix, t.Spec.Type = "-"+strings.ToLower(word), corev1.ServiceType(word)
		default:
			return nil, field.NotSupported(path, word, []string{"ClusterIP", "Headless", "NodePort", "LoadBalancer"})
		}
		templates = append(templates, t)
	}
	return templates, nil
}
