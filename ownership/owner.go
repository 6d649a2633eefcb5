package ownership

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/text"
)

// Owner is the object that Services are made for. The zero Owner is nobody.
type Owner struct {
	GVK schema.GroupVersionKind
	// Namespace is empty for a cluster-scoped owner.
	Namespace string
	Name      string
	// UID is empty behind a fake client. Such an owner is known by its kind and name, and has no
	// claim to what names it with a UID. A real server refuses a reference to it.
	UID types.UID
	// Cluster is your name for the owner's cluster, if its Services are in another.
	Cluster string
	// Terminating is true once the owner has a deletion timestamp.
	Terminating bool
	// Confirmed is true if the server, and no cache, has just shown that the owner exists with
	// this UID. Package apply sets it. Only a confirmed owner gets its reference back on an
	// orphaned Service, or prunes what an earlier owner of its name left behind.
	Confirmed bool
}

// For describes obj as an owner. It needs no Scheme: the types of k8s.io/api work
// with an empty TypeMeta, and anything else must carry its apiVersion and kind.
// For a typed custom resource, whose TypeMeta clients leave empty, use [ForKind].
func For(obj metav1.Object) (Owner, error) {
	if isNil(obj) {
		return Owner{}, rules.AsError(field.ErrorList{field.Required(field.NewPath("object"), "")})
	}
	gvk := builtInKind(reflect.TypeOf(obj))
	if typed, ok := obj.(interface{ GetObjectKind() schema.ObjectKind }); ok && gvk.Empty() {
		gvk = typed.GetObjectKind().GroupVersionKind()
	}
	if gvk.Kind == "" || gvk.Version == "" {
		return Owner{}, rules.AsError(field.ErrorList{field.Required(field.NewPath("kind"),
			fmt.Sprintf("a %T must have its apiVersion and kind set", obj))})
	}
	return ForKind(obj, gvk), nil
}

// ForKind describes obj as an owner of the given kind.
func ForKind(obj metav1.Object, gvk schema.GroupVersionKind) Owner {
	if isNil(obj) {
		return Owner{GVK: gvk}
	}
	return Owner{
		GVK:         gvk,
		Namespace:   obj.GetNamespace(),
		Name:        obj.GetName(),
		UID:         obj.GetUID(),
		Terminating: obj.GetDeletionTimestamp() != nil,
	}
}

// OwnersOf returns the owners of one kind that a Service names, by svckit's
// marker or by owner reference. A marker gives no version, and a reference gives
// no namespace, so the Service's is assumed.
func OwnersOf(service metav1.Object, kind schema.GroupKind) []Owner {
	if isNil(service) {
		return nil
	}
	meta := metadataOf(service)
	var owners []Owner
	for _, m := range readMarkers(&meta).valid {
		if m.owner.GVK.GroupKind() == kind {
			owners = append(owners, m.owner)
		}
	}
	for _, ref := range meta.references {
		owner := ownerIn(ref, meta.key.Namespace)
		isKnown := slices.ContainsFunc(owners, func(o Owner) bool { return o.isNamedBy(ref, meta.key.Namespace) })
		if owner.GVK.GroupKind() == kind && !isKnown {
			owners = append(owners, owner)
		}
	}
	return owners
}

// String returns a form for people, such as "Deployment.apps shop/web".
func (o Owner) String() string {
	name := o.Name
	if o.Namespace != "" {
		name = o.Namespace + "/" + o.Name
	}
	line := o.GVK.GroupKind().String() + " " + name
	if o.Cluster != "" {
		line += " in cluster " + o.Cluster
	}
	return text.Printable(line)
}

func (o Owner) sameAs(other Owner) bool {
	return o.Name == other.Name && o.Namespace == other.Namespace && o.Cluster == other.Cluster &&
		o.GVK.GroupKind() == other.GVK.GroupKind()
}

// visibleFrom reports whether the garbage collector would find the owner from a
// Service in the namespace. If not, it takes the owner for gone and deletes.
func (o Owner) visibleFrom(namespace string) bool {
	return o.Cluster == "" && (o.Namespace == "" || o.Namespace == namespace)
}

// isNamedBy reports whether ref means this owner, now or before a re-creation.
func (o Owner) isNamedBy(ref metav1.OwnerReference, namespace string) bool {
	if o.UID != "" && ref.UID == o.UID {
		return true
	}
	return ref.Name == o.Name && o.visibleFrom(namespace) && o.hasKindOf(ref)
}

// isExactlyNamedBy reports whether ref means this owner, and none that had its name before or after.
func (o Owner) isExactlyNamedBy(ref metav1.OwnerReference, namespace string) bool {
	return ref.UID == o.UID && o.isNamedBy(ref, namespace)
}

func (o Owner) hasKindOf(ref metav1.OwnerReference) bool {
	return ownerIn(ref, "").GVK.GroupKind() == o.GVK.GroupKind()
}

func ownerIn(ref metav1.OwnerReference, namespace string) Owner {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	return Owner{GVK: gvk, Namespace: namespace, Name: ref.Name, UID: ref.UID}
}

// builtInKind reads the kind of a k8s.io/api type from its package path.
func builtInKind(t reflect.Type) schema.GroupVersionKind {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	path, builtIn := strings.CutPrefix(t.PkgPath(), "k8s.io/api/")
	if !builtIn {
		return schema.GroupVersionKind{}
	}
	group, version, _ := strings.Cut(path, "/")
	switch group {
	case "core":
		group = ""
	case "apps", "autoscaling", "batch", "extensions", "policy":
		// The folder has the whole name.
	case "rbac":
		group = "rbac.authorization.k8s.io"
	case "flowcontrol":
		group = "flowcontrol.apiserver.k8s.io"
	case "apiserverinternal":
		group = "internal.apiserver.k8s.io"
	default:
		group += ".k8s.io"
	}
	return schema.GroupVersionKind{Group: group, Version: version, Kind: t.Name()}
}

func isNil(obj metav1.Object) bool {
	value := reflect.ValueOf(obj)
	return obj == nil || value.Kind() == reflect.Pointer && value.IsNil()
}
