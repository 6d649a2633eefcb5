package servicegen

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/override"
	"github.com/svckit/svckit/internal/rules"
)

// Field names a part of a Service by its path. The constants are in
// [github.com/svckit/svckit/servicegen/plan].
type Field = svckit.Field

// Override is what an end user wants changed. It holds only plain types, so your
// CRD needs none of svckit's.
type Override struct {
	// Labels and Annotations are laid over the Service's, key by key.
	Labels, Annotations map[string]string
	// Spec replaces each field that it sets, the selector as a whole. Its ports
	// follow the [PortRule].
	Spec corev1.ServiceSpec
	// Patch is a JSON merge patch of the whole Service, of at most 3 MiB, and is applied
	// last. It is the way to unset a field. As in any such patch, a list of ports
	// replaces them all.
	Patch []byte
}

// OverrideOptions are the author's rules for an [Override].
//
// The keys that need Allow are those of svckit's table of clouds and meshes, which cannot know every
// controller. To accept no annotation at all, reject the whole field.
//
// Two locks leave the rest of the ports to the user. Under FieldTargetPorts each of your ports keeps
// its target, and a new port must lead to one of those targets. Under FieldNodePorts your pins stay,
// and the user can pin no node port. Under Reject and Ignore alike, it is an error to get round a lock:
//
//   - by a type that cannot have the locked value;
//   - by removing a port whose node port is pinned and locked;
//   - by type ExternalName, when the selector or one of its keys is locked;
//   - by setting source ranges in the annotation when the field is locked, or the reverse.
type OverrideOptions struct {
	// Allow lists what users may set although it lets them reach or claim others'
	// traffic. Unless they are listed, a change of these is an error:
	//
	//   - the selector, which can also be allowed key by key;
	//   - externalName, which stands for type ExternalName too;
	//   - externalIPs, loadBalancerIP, and the annotations by which a cloud pins an address;
	//   - the labels by which a mesh or DNS sends others' traffic to a Service.
	//
	// The other spec fields are open anyway, and it is an error to list one.
	Allow []Field
	// Reject makes it an error to change these fields, and Ignore keeps them
	// silently. Both win over Allow, and both also take a prefix of keys and
	// [github.com/svckit/svckit/servicegen/plan.FieldTargetPorts] and FieldNodePorts.
	// The name, namespace, owners, finalizers and status are always rejected, and
	// svckit's own keys always ignored.
	Reject, Ignore []Field
	// Ports says how the ports of [Override.Spec] meet the Service's.
	Ports PortRule
	// Path roots the errors in your own resource, as if it had a metadata and a spec there.
	// A fault of the Service itself gets that root too, so [Validate] one that you built.
	Path *field.Path
	// ServerVersion selects the rules that differ by Kubernetes version. Nil refuses
	// only what every supported version refuses.
	ServerVersion *version.Version
	// Live is the stored Service, if there is one. With it, the result is validated as
	// an update, so a value that an older server accepted is excused as the server
	// would excuse it. So is one that an earlier type left in the override, of which a plan
	// warns. Nothing is copied from it.
	Live *corev1.Service
	// MayExist is for a result that goes to a plan, when you have not read the stored Service. A value
	// that an earlier type left in the override is then no error here. The plan leaves it out of a
	// Service that exists, with a warning, and refuses to create one with it.
	MayExist bool
}

// ApplyOverride returns svc with the user's override laid over it. What svc had
// and the user's choice of type forbids is dropped, so a headless Service can
// become a LoadBalancer. What the user wrote is never dropped for that reason. A
// user's port that takes the name of one of svc's, and names no target, has its target,
// except under [PortsUserWins].
//
// The result is valid, or the error is an *[InvalidError], in which a port's index is
// its place in the user's own list.
//
// For strategic merge patches, use
// [github.com/svckit/svckit/servicegen/strategic.ApplyOverride].
//
// A generated port that the user did not list goes by its number there, as in
// spec.ports[5432/TCP].nodePort. A named target is not checked against the containers. No list or map
// of an override may have more than 20,000 entries.
func ApplyOverride(svc *corev1.Service, changes Override, opts OverrideOptions) (*corev1.Service, error) {
	edit, errs := override.Begin(svc, override.Changes(changes), override.Options{
		Allow: opts.Allow, Reject: opts.Reject, Ignore: opts.Ignore,
		Live: opts.Live, Path: opts.Path, ServerVersion: opts.ServerVersion, MayExist: opts.MayExist,
		InheritsNoTarget: opts.Ports == PortsUserWins,
	})
	errs = append(errs, opts.Ports.validate()...)
	if len(errs) > 0 {
		return nil, rules.AsError(errs)
	}

	generated := edit.Service.Spec.Ports
	for f := range rules.SpecFields {
		if f.IsSet(&changes.Spec) {
			f.Copy(&edit.Service.Spec, &changes.Spec)
		}
	}
	merged := opts.Ports.merge(generated, changes.Spec.Ports)
	edit.Service.Spec.Ports = merged.ports
	edit.ListedAt(merged.listedAt)

	edit.Patch(changes.Patch, func(service, patch mergepatch.Object) (mergepatch.Object, field.ErrorList) {
		return mergepatch.Merge(service, patch), nil
	})
	return edit.Finish()
}
