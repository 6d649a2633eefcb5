// Package export is a complete controller that mirrors labelled Services into another cluster.
package export

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// Add has the manager of the cluster "east" mirror its exported Services into west's namespace "edge".
func Add(east ctrl.Manager, west *rest.Config) error {
	mirrors := syncer.Mirrors{
		Options:    translate.MirrorOptions{Cluster: "east"},
		Endpoints:  endpoints.Options{Manager: "export.example.com", Allow: netip.MustParsePrefix("10.0.0.0/8").Contains},
		Namespaces: []string{"edge"},
	}
	return controllerruntime.AddMirrors(east, west, mirrors, func(source *corev1.Service) []types.NamespacedName {
		if source.Labels["example.com/export"] != "true" {
			return nil
		}
		return []types.NamespacedName{{Namespace: "edge", Name: source.Name}}
	})
}
