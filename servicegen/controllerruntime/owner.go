package controllerruntime

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/detail"
)

// confirmOwner reports whether the server has the owner. If the pass is for that owner, the
// server must also have the version of it that the desired Services were built from.
func (s *Services) confirmOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
	stored := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
	// The reader leaves out the namespace for a cluster-scoped kind.
	err := s.opts.APIReader.Get(ctx, types.NamespacedName{Namespace: namespace, Name: ref.Name}, stored)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if stored.UID != ref.UID || stored.DeletionTimestamp != nil {
		return false, nil
	}
	read, isKnown := ctx.Value(detail.OwnerAsReadKey{}).(metav1.Object)
	return !isKnown || read.GetUID() != ref.UID || isSameVersion(read, stored), nil
}

// isSameVersion overlooks a change of the status, which may come more often than a pass does.
// An owner that was built by hand has no version.
func isSameVersion(read, stored metav1.Object) bool {
	if read.GetResourceVersion() == "" || read.GetResourceVersion() == stored.GetResourceVersion() {
		return true
	}
	return read.GetGeneration() != 0 && read.GetGeneration() == stored.GetGeneration() &&
		maps.Equal(read.GetLabels(), stored.GetLabels()) && maps.Equal(read.GetAnnotations(), stored.GetAnnotations())
}
