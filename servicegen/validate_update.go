package servicegen

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/podtemplate"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// ValidateUpdate is [Validate] for an admission webhook that sees a desired Service
// change from old to svc. It returns what is invalid in svc, and a Forbidden error
// for each change that would need the Service to be deleted and created again:
//
//   - another name or namespace;
//   - becoming headless, or ceasing to be;
//   - another cluster IP, primary IP family or healthCheckNodePort;
//   - a loadBalancerClass that is added, changed or dropped on a LoadBalancer;
//   - a number that passes between a nodePort and the healthCheckNodePort.
//
// Where old left a cluster IP or the healthCheckNodePort to the server, the server
// chose one at random, so pinning it now counts as a change. Where old left the IP
// family open, it is taken to be IPv4. To be exact about these, copy them into old
// from the live Service. Dropping a pin is no change, as the value stays.
//
// A name or an address that old has too is excused from rules that came with newer
// Kubernetes versions, as the server excuses it. Any other fault that old has too is no
// error either, so that it bars no other edit. With a nil old, this is [Validate].
func ValidateUpdate(old, svc *corev1.Service, opts ValidateOptions) field.ErrorList {
	if old == nil {
		return Validate(svc, opts)
	}
	errs, frozen := validateChange(old, svc, opts)
	return append(errs, frozen...)
}

// validateChange returns what is invalid in svc, and apart from that the changes that need a recreate.
func validateChange(old, svc *corev1.Service, opts ValidateOptions) (errs, frozen field.ErrorList) {
	if errs := validateSize(svc, opts.Path); len(errs) > 0 {
		return errs, nil
	}
	server := apiserver.VersionOf(opts.ServerVersion)
	errs = podtemplate.Excuse(svc, server.ValidateUpdate(svc, old, opts.Path), opts.Path)
	if len(errs) > 0 && len(validateSize(old, nil)) == 0 {
		errs = withoutKnown(errs, server.ValidateUpdate(old, old, opts.Path), svc, old, opts.Path)
	}

	const needsRecreate = "this change needs the Service to be deleted and created again"
	if svc.Namespace != old.Namespace {
		frozen = append(frozen, field.Forbidden(opts.Path.Child("metadata", "namespace"), needsRecreate))
	}
	if svc.Name != old.Name {
		frozen = append(frozen, field.Forbidden(opts.Path.Child("metadata", "name"), needsRecreate))
	}
	for _, f := range apiserver.Frozen(&svc.Spec, assumeStored(&old.Spec, &svc.Spec)) {
		frozen = append(frozen, field.Forbidden(rules.PathOf(opts.Path, f), needsRecreate))
	}
	return errs, frozen
}

// withoutKnown edits errs to lose the faults that old has too. The text of an error need not show
// the value, so a spec field must also be unchanged.
func withoutKnown(errs, ofOld field.ErrorList, svc, old *corev1.Service, root *field.Path) field.ErrorList {
	known := sets.New[string]()
	for _, err := range ofOld {
		known.Insert(err.Error())
	}
	changed := sets.New[string]()
	for f := range rules.SpecFields {
		if !f.Equal(&svc.Spec, &old.Spec) {
			changed.Insert(rules.PathOf(root, f.Field).String())
		}
	}
	return slices.DeleteFunc(
		errs,
		func(err *field.Error) bool { return known.Has(err.Error()) && !changed.Has(err.Field) },
	)
}

// assumeStored returns the desired spec old with the addresses that a server is
// taken to have stored for it, ready to be compared as text with next's.
func assumeStored(old, next *corev1.ServiceSpec) *corev1.ServiceSpec {
	if !shape.HasClusterIP(old) {
		return old
	}
	stored := *old
	stored.IPFamilies = shape.Families(old)
	if len(stored.IPFamilies) == 0 {
		stored.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}

	// This stands for an address that the server chose, and equals no pin.
	const chosenByServer = "?"
	ips := []string{chosenByServer}
	if shape.FamilyPolicy(old) != corev1.IPFamilyPolicySingleStack {
		ips = append(ips, chosenByServer)
	}
	copy(ips, shape.ClusterIPs(old))
	for _, pin := range shape.ClusterIPs(next) {
		// A merge keeps the stored spelling, so another spelling is no change.
		if i := slices.IndexFunc(ips, func(ip string) bool { return shape.SameIP(ip, pin) }); i >= 0 {
			ips[i] = pin
		}
	}
	shape.SetClusterIPs(&stored, ips)
	return &stored
}
