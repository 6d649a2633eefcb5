package controller

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/servicegen"
)

// The annotations on a workload.
const (
	// ExposeAnnotation is "true" for the workload's usual Service, or a list such as
	// "ClusterIP,LoadBalancer". Without it the workload's Services are deleted.
	ExposeAnnotation = "svckit.example.com/expose"
	// PatchAnnotation is a JSON merge patch for each of those Services.
	PatchAnnotation = "svckit.example.com/patch"
)

func (r *Reconciler) desiredServices(workload client.Object) ([]*corev1.Service, error) {
	annotations, path := workload.GetAnnotations(), field.NewPath("metadata", "annotations")
	templates, err := parseExpose(annotations[ExposeAnnotation], path.Key(ExposeAnnotation))
	if err != nil {
		return nil, err
	}
	services, err := r.Services.Generate(workload, servicegen.Options{Services: templates})
	if err != nil {
		return nil, err
	}
	override := servicegen.Override{Patch: []byte(annotations[PatchAnnotation])}
	for i, svc := range services {
		services[i], err = servicegen.ApplyOverride(svc, override, servicegen.OverrideOptions{
			Path:          path.Key(PatchAnnotation),
			ServerVersion: r.Services.ServerVersion(),
		})
		if err != nil {
			return nil, err
		}
	}
	return services, nil
}

// parseExpose returns nil for the workload's usual Service, and an empty list for none.
func parseExpose(text string, path *field.Path) ([]servicegen.Template, error) {
	switch text {
	case "true":
		return nil, nil
	case "", "false":
		return []servicegen.Template{}, nil
	}
	var templates []servicegen.Template
	for entry := range strings.SplitSeq(text, ",") {
		t := servicegen.Template{Path: path}
		switch word := strings.TrimSpace(entry); word {
		case "ClusterIP":
		case "Headless":
			t.Suffix = "-headless"
			t.Spec.ClusterIP = corev1.ClusterIPNone
		case "NodePort", "LoadBalancer":
			t.Suffix = "-" + strings.ToLower(word)
			t.Spec.Type = corev1.ServiceType(word)
		default:
			return nil, field.NotSupported(path, word, []string{"ClusterIP", "Headless", "NodePort", "LoadBalancer"})
		}
		templates = append(templates, t)
	}
	return templates, nil
}
