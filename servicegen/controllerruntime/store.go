package controllerruntime

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// serviceStore lists Services straight from the informer behind the manager's cache. Every pass that
// prunes makes a list, and the client's way to the same informer took a fifth of a quiet one.
type serviceStore struct {
	informer toolscache.SharedIndexInformer
	index    string
}

// indexServices gives s a store. It gives it only an index if the author has a client that must see
// the lists, or the cache is limited to namespaces, and so has an informer for each.
func (s *Services) indexServices(from cache.Cache) error {
	ctx := context.Background()
	informer, err := from.GetInformer(ctx, &corev1.Service{})
	if err != nil {
		return err
	}
	shared, isOne := informer.(toolscache.SharedIndexInformer)
	if !isOne || !s.mayBorrow {
		s.index, err = addLabelIndex(ctx, from, &corev1.Service{})
		return err
	}
	s.store = &serviceStore{informer: shared, index: newIndexName()}
	return shared.AddIndexers(toolscache.Indexers{s.store.index: storeEntries})
}

// storeEntries has each label of a Service twice, for a list in its namespace and for one in all.
func storeEntries(item any) ([]string, error) {
	svc, isService := item.(*corev1.Service)
	if !isService {
		return nil, nil
	}
	var entries []string
	for key, value := range svc.Labels {
		entry := indexEntry(key, value)
		entries = append(entries, inNamespace(svc.Namespace, entry), inNamespace(metav1.NamespaceAll, entry))
	}
	return entries, nil
}

func inNamespace(namespace, entry string) string { return namespace + "/" + entry }

// lister returns a List that gives the answers of the client's. It leaves to that a selector
// which the index cannot narrow, and an informer that is not running, for which the client waits.
func (s *serviceStore) lister(
	client reader, lends bool,
) func(context.Context, string, labels.Selector) ([]*corev1.Service, error) {
	return func(ctx context.Context, namespace string, selector labels.Selector) ([]*corev1.Service, error) {
		entry, isRequired := requiredEntry(selector)
		if !isRequired || !s.informer.HasSynced() || s.informer.IsStopped() {
			return client.List(ctx, namespace, selector)
		}
		candidates, err := s.informer.GetIndexer().ByIndex(s.index, inNamespace(namespace, entry))
		var services []*corev1.Service
		for _, item := range candidates {
			svc, isService := item.(*corev1.Service)
			if !isService || !selector.Matches(labels.Set(svc.Labels)) {
				continue
			}
			if !lends {
				svc = svc.DeepCopy()
			}
			services = append(services, svc)
		}
		return services, err
	}
}
