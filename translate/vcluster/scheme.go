package vcluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/translate"
)

const (
	prefix = "vcluster.loft.sh/"

	objectName          = prefix + "object-name"
	objectNamespace     = prefix + "object-namespace"
	objectUID           = prefix + "object-uid"
	objectKind          = prefix + "object-kind"
	objectHostName      = prefix + "object-host-name"
	objectHostNamespace = prefix + "object-host-namespace"
	managedAnnotations  = prefix + "managed-annotations"
	managedLabels       = prefix + "managed-labels"
	blockDeletion       = prefix + "block-deletion"
	skipBacksync        = prefix + "skip-backsync"

	serviceKind = "/v1, Kind=Service"
)

// format has the names, labels and annotations of one virtual cluster.
type format struct {
	config Config
	table  namespaceTable
	// rewritten maps each reserved label key to its form on the host, and original back.
	rewritten, original map[string]string
}

func newFormat(config Config, table namespaceTable) *format {
	config.Namespaces = nil // The table stands for it.
	config.Names = maps.Clone(config.Names)
	s := &format{config: config, table: table, rewritten: map[string]string{}, original: map[string]string{}}
	reserved := []string{managedBy, namespaceLabel, controlledBy}
	if config.Mode == singleNamespace {
		reserved = append(reserved, release)
	}
	for _, key := range reserved {
		onHost := fit(prefix + "label-" + config.Name + "-x-" + hexOf(key, 10))
		s.rewritten[key] = onHost
		s.original[onHost] = key
	}
	return s
}

// Target returns the host Service of a virtual one. The formula is ambiguous: a-x-b
// in c and a in b-x-c get one name, and [translate.Sync] reports the second as a conflict.
func (s *format) Target(virtual types.NamespacedName) (types.NamespacedName, error) {
	if host, isStored := s.config.Names[virtual]; isStored {
		return host, nil
	}
	config := &s.config
	mapped, hasRule := s.table.lookup(virtual.Namespace)
	switch {
	case virtual.Name == "":
		return types.NamespacedName{}, nil
	case virtual == kubernetesService():
		return s.ownService(), nil
	case hasRule:
		return types.NamespacedName{Namespace: mapped, Name: virtual.Name}, nil
	case config.Mode == MultiNamespace:
		hashed := "vcluster-" + hexOf(virtual.Namespace, 8) + "-" + hexOf(config.HostNamespace+"x"+config.Name, 8)
		return types.NamespacedName{Namespace: hashed, Name: virtual.Name}, nil
	}
	name := fit(virtual.Name + "-x-" + virtual.Namespace + "-x-" + config.Name)
	return types.NamespacedName{Namespace: config.HostNamespace, Name: name}, nil
}

// Source returns the virtual Service that a host Service's annotations name.
func (s *format) Source(host *corev1.Service) (types.NamespacedName, error) {
	if host == nil || host.Annotations[objectName] == "" {
		return types.NamespacedName{}, translate.ErrUnmarked
	}
	virtual := types.NamespacedName{Namespace: host.Annotations[objectNamespace], Name: host.Annotations[objectName]}
	contradicts := func(key, want string) bool { return cmp.Or(host.Annotations[key], want) != want }
	if s.config.Mode != MultiNamespace && host.Labels[managedBy] != s.config.Name {
		return types.NamespacedName{}, &translate.HeldError{Holder: fmt.Sprintf("virtual cluster %q", host.Labels[managedBy])}
	}
	expected, err := s.Target(virtual)
	isCopy := contradicts(objectHostName, host.Name) || contradicts(objectHostNamespace, host.Namespace)
	if err != nil || expected != shape.Key(host) || isCopy || contradicts(objectKind, serviceKind) {
		const holder = "another virtual cluster, or someone who copied a host Service"
		return types.NamespacedName{}, &translate.HeldError{Holder: holder}
	}
	return virtual, nil
}

// Mark edits host to have vcluster's annotations, and if it is new, its owner.
func (s *format) Mark(host, virtual *corev1.Service, isNew bool) {
	if host == nil || virtual == nil {
		return
	}
	set := func(key, value string) { host.Annotations = keys.Put(host.Annotations, key, value) }
	if isNew {
		if len(host.Annotations) > 0 {
			set(managedAnnotations, strings.Join(slices.Sorted(maps.Keys(host.Annotations)), "\n"))
		}
		// vcluster passes this one on, and nothing reads it on a Service.
		if value, ok := virtual.Annotations[managedLabels]; ok {
			set(managedLabels, value)
		}
		if s.config.OwnerUID != "" && host.Namespace == s.config.HostNamespace {
			host.OwnerReferences = append(host.OwnerReferences, metav1.OwnerReference{
				APIVersion: "v1",
				Kind:       "Service",
				Name:       s.config.Name,
				UID:        s.config.OwnerUID,
				Controller: ptr.To(metav1.GetControllerOfNoCopy(virtual) != nil),
			})
		}
	}
	set(objectName, virtual.Name)
	set(objectNamespace, virtual.Namespace)
	set(objectUID, string(virtual.UID))
	set(objectKind, serviceKind)
	set(objectHostName, host.Name)
	set(objectHostNamespace, host.Namespace)
	delete(host.Annotations, blockDeletion)
}

// Reserves reports whether an annotation is vcluster's bookkeeping.
func (s *format) Reserves(annotation string) bool {
	switch annotation {
	case objectName, objectNamespace, objectUID, objectKind, objectHostName, objectHostNamespace,
		managedAnnotations, managedLabels, blockDeletion, skipBacksync:
		return true
	}
	return false
}

func (s *format) ownService() types.NamespacedName {
	return types.NamespacedName{Namespace: s.config.HostNamespace, Name: s.config.Name}
}

// fit is vcluster's way to shorten, which differs from svckit's.
func fit(text string) string {
	if len(text) <= 63 {
		return text
	}
	return strings.ReplaceAll(text[:52]+"-"+hexOf(text, 10), ".-", "-")
}

func hexOf(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}
