package vcluster

import (
	"strings"
)

const (
	managedBy      = prefix + "managed-by"
	namespaceLabel = prefix + "namespace"
	controlledBy   = prefix + "controlled-by"
	// ofNamespace starts the keys under which pods carry their namespace's labels.
	ofNamespace = prefix + "ns-label"
	release     = "release"
)

// TenantLabels returns vcluster's two. In [MultiNamespace] mode there are
// none, as no two virtual namespaces share one of the host's.
func (s *format) TenantLabels(namespace string) map[string]string {
	switch {
	case s.config.Mode == MultiNamespace:
		return nil
	case namespace == "":
		return map[string]string{managedBy: s.config.Name}
	}
	return map[string]string{managedBy: s.config.Name, namespaceLabel: namespace}
}

// KeepsBack keeps back nothing, since the labels must be the very ones that vcluster gives.
func (s *format) KeepsBack(string) bool { return false }

// TargetKey rewrites a reserved key, and stops one that would pass for a rewritten one.
func (s *format) TargetKey(key string) (string, bool) { return convert(key, s.rewritten, s.original) }

// SourceKey restores a rewritten key, and stops a reserved one.
func (s *format) SourceKey(key string) (string, bool) { return convert(key, s.original, s.rewritten) }

func convert(key string, converted, stopped map[string]string) (string, bool) {
	if other, ok := converted[key]; ok {
		return other, true
	}
	_, isStopped := stopped[key]
	return key, !isStopped && !strings.HasPrefix(key, ofNamespace)
}
