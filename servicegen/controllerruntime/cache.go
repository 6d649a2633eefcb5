package controllerruntime

import (
	"context"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cache returns what a pass reads from first. What that returns is the caller's to edit.
func (s *Services) cache() cacheReader { return cacheReader{cache: s.client, server: s.server()} }

// cacheReader reads from the manager's cache, and from the server in a namespace that the cache does not watch.
type cacheReader struct {
	cache, server client.Reader
	// lends is true if the cache is to make no copies, so that nothing that it returns may be edited.
	lends bool
}

func (r cacheReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	cacheOpts := append(opts, untracked{})
	if r.lends {
		cacheOpts = append(cacheOpts, client.UnsafeDisableDeepCopy)
	}
	err := r.cache.Get(ctx, key, obj, cacheOpts...)
	if isOutsideCache(err) {
		return r.server.Get(ctx, key, obj, opts...)
	}
	return err
}

func (r cacheReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	cacheOpts := append(opts, untracked{})
	if r.lends {
		cacheOpts = append(cacheOpts, client.UnsafeDisableDeepCopy)
	}
	err := r.cache.List(ctx, list, cacheOpts...)
	if !isOutsideCache(err) {
		return err
	}
	unindexed := (&client.ListOptions{}).ApplyOptions(opts)
	unindexed.FieldSelector = nil // The server has no index.
	return r.server.List(ctx, list, unindexed)
}

// cacheShowsAll reports whether Services are read from a cache that is not limited to some of them.
// A cache does not tell its selectors, so the sign is that it shows the API server's own Service.
func (s *Services) cacheShowsAll(ctx context.Context) bool {
	return s.readsFromCache() && s.client.Get(ctx, apiServerKey, &corev1.Service{}, untracked{}) == nil
}

// isOutsideCache goes by the text, since the cache's error has no type.
func isOutsideCache(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unknown namespace for the cache")
}

// selectsNothing reports a selector such as labels.Nothing. It prints as the empty string, which
// the server takes for everything.
func selectsNothing(selector labels.Selector) bool {
	if selector == nil {
		return false
	}
	_, canMatch := selector.Requirements()
	return !canMatch
}

// untracked takes one request out of a client's EnableReadYourWritesConsistency, under which:
//
//   - a dry run that succeeds is an error;
//   - a delete first starts a watch of its kind, and hangs if it may not;
//   - a read waits until the cache shows the last write, which one that filters may never do.
//
// A pass needs no such consistency. v0.22 has neither it nor the option that turns it off, so
// this sets that option's field by name.
type untracked struct{}

func (untracked) ApplyToGet(opts *client.GetOptions)       { disableReadYourWrites(opts) }
func (untracked) ApplyToList(opts *client.ListOptions)     { disableReadYourWrites(opts) }
func (untracked) ApplyToCreate(opts *client.CreateOptions) { disableReadYourWrites(opts) }
func (untracked) ApplyToUpdate(opts *client.UpdateOptions) { disableReadYourWrites(opts) }
func (untracked) ApplyToPatch(opts *client.PatchOptions)   { disableReadYourWrites(opts) }
func (untracked) ApplyToDelete(opts *client.DeleteOptions) { disableReadYourWrites(opts) }

func disableReadYourWrites[Options any](opts *Options) {
	field := reflect.ValueOf(opts).Elem().FieldByName("DisableReadYourWritesConsistency")
	if field.Kind() == reflect.Bool {
		field.SetBool(true)
	}
}
