// Package keys checks, edits and compares the maps of a Service: labels, annotations and selector.
package keys

import "slices"

// Put returns m, made if need be, with the key set.
func Put(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// NilIfEmpty returns m as the server would: an empty map comes back absent.
func NilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

// ChangedKeys returns, sorted, the keys that only one map has or whose values differ.
func ChangedKeys(a, b map[string]string) []string {
	var keys []string
	for key, value := range a {
		if other, ok := b[key]; !ok || other != value {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, ok := a[key]; !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
