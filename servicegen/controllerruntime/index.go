package controllerruntime

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// labelIndex names an index of a cache's objects by each of their labels. Without
// one, the cache tries a label selector on every object of the namespace. The
// empty name stands for no index.
type labelIndex string

// newIndexName never gives a name twice. A cache would refuse it, and several Services values may
// share a manager.
func newIndexName() string { return "svckit-labels-" + rand.Text() }

func addLabelIndex(ctx context.Context, cache client.FieldIndexer, kind client.Object) (labelIndex, error) {
	name := newIndexName()
	err := cache.IndexField(ctx, kind, name, func(obj client.Object) []string {
		var entries []string
		for key, value := range obj.GetLabels() {
			entries = append(entries, indexEntry(key, value))
		}
		return entries
	})
	return labelIndex(name), err
}

func indexEntry(key, value string) string { return key + "=" + value }

// candidatesFor returns a field selector for the objects that have one of the labels
// which the selector requires. It is nil if the index cannot narrow the search.
func (index labelIndex) candidatesFor(selector labels.Selector) fields.Selector {
	if index == "" {
		return nil
	}
	if entry, isRequired := requiredEntry(selector); isRequired {
		return fields.OneTermEqualSelector(string(index), entry)
	}
	return nil
}

// requiredEntry returns an entry that all the objects which the selector matches have in an index.
func requiredEntry(selector labels.Selector) (entry string, isRequired bool) {
	if selector == nil {
		return "", false
	}
	if set, isSet := selector.(labels.ValidatedSetSelector); isSet && len(set) == 1 {
		for key, value := range set { // That is a claim's selector, whose requirements would be built anew.
			return indexEntry(key, value), true
		}
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, isExact := selector.RequiresExactMatch(requirement.Key()); isExact {
			return indexEntry(requirement.Key(), value), true
		}
	}
	return "", false
}

// readsFromCache reports false if the client is set to ask the server, which has no
// indexes. It lists by one that does not exist, to see which of the two refuses.
func readsFromCache(ctx context.Context, c client.Reader, list client.ObjectList, namespace string) bool {
	err := c.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{"svckit-probe": "none"}, untracked{})
	return !errors.As(err, new(apierrors.APIStatus)) && !isOutsideCache(err)
}

// sliceIndex is a labelIndex of EndpointSlices. It is added only after a list of them has succeeded,
// since an index starts a watch, and a controller without backends has no right to that.
// A nil sliceIndex never has an index.
type sliceIndex struct {
	indexer client.FieldIndexer
	client  client.Reader

	wasTried atomic.Bool
	added    atomic.Pointer[labelIndex]
}

func (i *sliceIndex) current() labelIndex {
	if i == nil || i.added.Load() == nil {
		return ""
	}
	return *i.added.Load()
}

// addOnce reports no error, as lists give the same answers without the index.
func (i *sliceIndex) addOnce(ctx context.Context, namespace string) {
	if i == nil || i.wasTried.Swap(true) {
		return
	}
	// A cache of several namespaces waits for a watch in each, and may not be allowed them all.
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if !readsFromCache(ctx, i.client, &discoveryv1.EndpointSliceList{}, namespace) {
		return
	}
	index, err := addLabelIndex(ctx, i.indexer, &discoveryv1.EndpointSlice{})
	if err != nil {
		return
	}
	// A client of the author's may read from another cache than the manager's.
	byIndex := client.MatchingFields{string(index): "none"}
	if i.client.List(ctx, &discoveryv1.EndpointSliceList{}, client.InNamespace(namespace), byIndex, untracked{}) == nil {
		i.added.Store(&index)
	}
}
