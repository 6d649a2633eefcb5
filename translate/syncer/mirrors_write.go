package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/sourcemark"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

// reconcile writes the mirror at each place.
func (p *mirrorPass) reconcile(ctx context.Context) {
	var members []apply.Member
	seen := sets.New[types.NamespacedName]()
	for _, place := range p.at {
		if seen.Has(place) {
			continue
		}
		seen.Insert(place)
		member := p.member(ctx, place)
		if live := p.existingAt(place); live != nil && member.Err == nil && !p.isUnread {
			p.add(apply.Result{}, p.bridgeRenamedPorts(ctx, live, member.Service))
		}
		members = append(members, member)
	}
	result, err := apply.Reconcile(ctx, p.Target, nil, p.claimOptions(), members...)
	if p.takeOverUnnamed(ctx, result) {
		result, err = apply.Reconcile(ctx, pastCache{p.Target}, nil, p.claimOptions(), members...)
	}
	p.add(result, err)
	if p.isUnread {
		p.result.RequeueAfter = policy.NextPass
	}
	for _, member := range members {
		if mirror := result.Existing(shape.Key(member.Service)); mirror != nil {
			p.emptyIfStuck(ctx, mirror, member)
			p.endGrace(ctx, mirror)
		}
	}
}

func (p *mirrorPass) existingAt(place types.NamespacedName) *corev1.Service {
	for _, mirror := range p.existing {
		if shape.Key(mirror) == place {
			return mirror
		}
	}
	return nil
}

// member returns the mirror for one place, or the error that stops only that one.
func (p *mirrorPass) member(ctx context.Context, place types.NamespacedName) apply.Member {
	member := apply.Member{Backends: p.backends, Endpoints: p.Endpoints}
	if p.isUnread {
		member.Hold = func(live *corev1.Service) bool { return live != nil }
	}
	mirror, err := translate.Mirror(p.source, place, p.Options)
	if !slices.Contains(p.Namespaces, metav1.NamespaceAll) && !slices.Contains(p.Namespaces, place.Namespace) {
		// No later pass would find a mirror there to delete it.
		err = rules.AsError(
			field.ErrorList{field.NotSupported(field.NewPath("at", "namespace"), place.Namespace, p.Namespaces)},
		)
	}
	if err == nil && p.Options.Cluster != "" && shape.IsHeadless(&mirror.Spec) {
		err = p.narrowFamilies(ctx, mirror)
		member.Backends = ofFamilies(p.backends, mirror.Spec.IPFamilies)
	}
	member.Service, member.Err = mirror, err
	if err != nil {
		member.Service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: place.Namespace, Name: place.Name}}
	}
	return member
}

// narrowFamilies edits a headless mirror to have only the families of its cluster. The server lets it have
// any, and DNS would then hand out addresses that no client there can reach.
func (p *mirrorPass) narrowFamilies(ctx context.Context, mirror *corev1.Service) error {
	families, err := p.clusterFamilies(ctx, mirror.Namespace)
	if live := p.existingAt(shape.Key(mirror)); err != nil && live != nil && len(live.Spec.IPFamilies) > 0 {
		families = live.Spec.IPFamilies // A full quota refuses a dry run too, and the backends must still follow.
	} else if err != nil {
		return err
	}
	shared := slices.DeleteFunc(slices.Clone(families), func(family corev1.IPFamily) bool {
		return !slices.Contains(p.source.Spec.IPFamilies, family)
	})
	if len(shared) == 0 {
		path := rules.PathOf(field.NewPath("source"), plan.FieldIPFamilies)
		return rules.AsError(
			field.ErrorList{field.Invalid(path, p.source.Spec.IPFamilies, "the mirror's cluster has none of these")},
		)
	}
	if len(shared) == 1 {
		mirror.Spec.IPFamilies = shared
		mirror.Spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicySingleStack)
	}
	return nil
}

// clusterFamilies asks by a dry run which families a Service with an address can have.
func (p *mirrorPass) clusterFamilies(ctx context.Context, namespace string) ([]corev1.IPFamily, error) {
	probe := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "dry-run-"},
		Spec: corev1.ServiceSpec{
			Ports:          []corev1.ServicePort{{Port: 1}},
			IPFamilyPolicy: ptr.To(corev1.IPFamilyPolicyPreferDualStack),
		},
	}
	if err := p.Target.DryRunCreate(ctx, probe); err != nil {
		return nil, fmt.Errorf("find the IP families of the mirror's cluster: %w", err)
	}
	if len(probe.Spec.IPFamilies) == 0 {
		return p.source.Spec.IPFamilies, nil // A fake client fills in none.
	}
	return probe.Spec.IPFamilies, nil
}

// ofFamilies returns all the backends if no family is named.
func ofFamilies(backends []endpoints.Backend, families []corev1.IPFamily) []endpoints.Backend {
	return slices.DeleteFunc(slices.Clone(backends), func(backend endpoints.Backend) bool {
		return len(families) > 0 && !slices.Contains(families, shape.FamilyOf(backend.Address))
	})
}

// emptyIfStuck withdraws the backends of a mirror that cannot follow its source, and can have none of the
// source's. They are pods of an earlier source, whose addresses will be given to others.
func (p *mirrorPass) emptyIfStuck(ctx context.Context, mirror *corev1.Service, member apply.Member) {
	isRefused := errors.As(member.Err, new(*plan.InvalidError)) && len(p.backends) == 0
	hasOtherFamily := len(p.backends) > 0 && len(ofFamilies(p.backends, mirror.Spec.IPFamilies)) == 0
	if !p.isUnread && (isRefused || hasOtherFamily) {
		p.add(apply.ReconcileEndpoints(ctx, p.TargetSlices, mirror, nil, p.Endpoints))
	}
}

// bridgeRenamedPorts has a mirror's slices list each port that is about to be renamed under both names.
// kube-proxy matches the two by name, and would have no backends between the write of one and the other.
func (p *mirrorPass) bridgeRenamedPorts(ctx context.Context, live, desired *corev1.Service) error {
	newNames := map[string]string{}
	for _, old := range live.Spec.Ports {
		for _, port := range desired.Spec.Ports {
			if shape.IDOf(&port) == shape.IDOf(&old) && port.Name != old.Name {
				newNames[old.Name] = port.Name
			}
		}
	}
	if len(newNames) == 0 {
		return nil
	}
	listed, err := p.TargetSlices.ListSlicesUncached(ctx, live.Namespace, shape.SliceSelector(live.Name))
	if err != nil {
		return fmt.Errorf("list the EndpointSlices of mirror %s: %w", shape.Key(live), err)
	}
	for _, slice := range listed {
		isOurs := slice.Labels[discoveryv1.LabelManagedBy] == p.Endpoints.Manager && metav1.IsControlledBy(slice, live)
		bridged := withBothNames(slice, newNames)
		if !isOurs || len(bridged.Ports) == len(slice.Ports) {
			continue
		}
		if _, err := p.TargetSlices.UpdateSlice(ctx, bridged); err != nil {
			return fmt.Errorf("give EndpointSlice %s/%s the new port names: %w", slice.Namespace, slice.Name, err)
		}
	}
	return nil
}

func withBothNames(slice *discoveryv1.EndpointSlice, newNames map[string]string) *discoveryv1.EndpointSlice {
	bridged := slice.DeepCopy()
	for _, port := range slice.Ports {
		name, isRenamed := newNames[ptr.Deref(port.Name, "")]
		isTaken := slices.ContainsFunc(bridged.Ports, func(other discoveryv1.EndpointPort) bool {
			return ptr.Deref(other.Name, "") == name
		})
		if isRenamed && !isTaken {
			port.Name = &name
			bridged.Ports = append(bridged.Ports, port)
		}
	}
	return bridged
}

// takeOverUnnamed gives our cluster's name to each mirror in our way that records this source and manager, and
// no cluster. It reports whether there were any. It spares the mirrors of a namesake in their own cluster.
func (p *mirrorPass) takeOverUnnamed(ctx context.Context, result apply.Result) bool {
	opts := p.claimOptions()
	ours, oursErr := ownership.NewClaim(opts.Owner, opts.Ownership)
	opts.Owner.Cluster = ""
	unnamed, unnamedErr := ownership.NewClaim(opts.Owner, opts.Ownership)
	if p.Options.Cluster == "" || oursErr != nil || unnamedErr != nil {
		return false
	}
	var steps []plan.Step
	for _, outcome := range result.Outcomes {
		live := outcome.Step.Live
		if judgement, _ := unnamed.Judge(live); outcome.Step.Action != plan.Conflict || judgement.Verdict != ownership.Ours {
			continue
		}
		body := live.DeepCopy()
		if _, err := ours.StampInto(body); err == nil {
			const reason = "records the name of its source's cluster"
			steps = append(
				steps,
				plan.Step{Action: plan.Update, Key: shape.Key(live), Live: live, Service: body, Reason: reason},
			)
		}
	}
	if len(steps) == 0 {
		return false
	}
	namesake, err := getOrNil(ctx, p.Target.Uncached(), p.key)
	if err != nil && !apierrors.IsForbidden(err) ||
		namesake != nil && namesake.UID != p.source.UID && !sourcemark.IsMirror(namesake) {
		p.add(apply.Result{}, err)
		return false
	}
	p.run(ctx, steps...)
	return true
}

// pastCache is a client that reads from the server.
type pastCache struct{ apply.Client }

func (c pastCache) Get(ctx context.Context, key types.NamespacedName) (*corev1.Service, error) {
	return c.Uncached().Get(ctx, key)
}
