package controllerruntime

import (
	"context"
	"crypto/rand"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// labelIndex names an index of a cache's Services by each of their labels. Without
// one, the cache tries a label selector on every Service of the namespace. The
// empty name stands for no index.
type labelIndex string

func addLabelIndex(cache client.FieldIndexer) (labelIndex, error) {
	// A cache refuses a name twice, and several Services values may share a manager.
	name := "svckit-labels-" + rand.Text()
	err := cache.IndexField(context.Background(), &corev1.Service{}, name, func(svc client.Object) []string {
		var entries []string
		for key, value := range svc.GetLabels() {
			entries = append(entries, indexEntry(key, value))
		}
		return entries
	})
	return labelIndex(name), err
}

func indexEntry(key, value string) string { return key + "=" + value }

// candidatesFor returns a field selector for the Services that have one of the labels
// which the selector requires. It is nil if the index cannot narrow the search.
func (index labelIndex) candidatesFor(selector labels.Selector) fields.Selector {
	if index == "" || selector == nil {
		return nil
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, isExact := selector.RequiresExactMatch(requirement.Key())
		if isExact {
			return fields.OneTermEqualSelector(string(index), indexEntry(requirement.Key(), value))
		}
	}
	return nil
}

// readsServicesFromCache reports false if the client is set to ask the server, which has no
// indexes. It lists by one that does not exist, to see which of the two refuses.
func readsServicesFromCache(c client.Reader) bool {
	err := c.List(context.Background(), &corev1.ServiceList{}, client.MatchingFields{"svckit-probe": "none"}, untracked{})
	return !errors.As(err, new(apierrors.APIStatus))
}
