package servicetest

import (
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/svckit/svckit/servicegen/apply"
)

// The verbs of the writes that a [Server] gets as an [apply.EndpointsClient]. Its reads
// are recorded as [Get] and [List]. Of the faults, [FailBefore], [FailAfter] and
// [Cancel] apply to these writes.
const (
	CreateSlice     Verb = "create-slice"
	UpdateSlice     Verb = "update-slice"
	DeleteSlice     Verb = "delete-slice"
	DeleteEndpoints Verb = "delete-endpoints"
)

// EndpointsClient implements [apply.Client]. It returns the Server itself.
func (s *Server) EndpointsClient() apply.EndpointsClient { return s }

// SeedSlices creates EndpointSlices. Like [Server.Seed] it takes stored ones too, and keeps their
// UID and timestamps. The Server runs no controllers, so seed the slices that a selector would
// have given a Service.
func (s *Server) SeedSlices(slices ...*discoveryv1.EndpointSlice) error {
	for i, slice := range slices {
		if err := s.slices.seed(slice); err != nil {
			return fmt.Errorf("seed EndpointSlice %d: %w", i, err)
		}
	}
	return nil
}

// SeedEndpoints stores the metadata of an Endpoints object, for a test that retires it.
func (s *Server) SeedEndpoints(meta metav1.ObjectMeta) { s.slices.seedEndpoints(meta.DeepCopy()) }

// Slices returns a copy of every EndpointSlice, sorted by namespace and name.
func (s *Server) Slices() []*discoveryv1.EndpointSlice {
	return s.slices.list(metav1.NamespaceAll, labels.Everything())
}
