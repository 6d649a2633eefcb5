package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/plan"
)

// These are the things that happen between the passes of a hardSequence.

// The pins that no cluster can give. A dry run sees only that takenNodePort is taken.
const (
	takenNodePort      = 30050
	outOfRangeNodePort = 29999
)

// takenAddress is the 50th address of the cluster's first range.
func takenAddress(c *cluster) netip.Addr {
	address := c.prefixes()[0].Addr()
	for range 50 {
		address = address.Next()
	}
	return address
}

// holdPinsElsewhere creates the Service, in a namespace that no pass reads, that has the taken pins.
func holdPinsElsewhere(t *testing.T, c *cluster) {
	fields := fmt.Sprintf(
		"type: NodePort, clusterIP: '%s', ports: [{port: 80, nodePort: %d}]",
		takenAddress(c),
		takenNodePort,
	)
	create(t, c.services(), fixture.Service("edge/holder", fields))
}

// webhook is what admission does with a create. The zero webhook lets it through.
type webhook struct {
	name    string
	refuses func(*corev1.Service) bool
	// sparesDryRuns has it refuse only once the old Service is gone.
	sparesDryRuns bool
	edits         func(*corev1.Service)
}

func (w *webhook) admit(svc *corev1.Service, dryRun bool) error {
	if w.refusesRealCreateOf(svc) && (!dryRun || !w.sparesDryRuns) {
		return errors.New(w.name)
	}
	if w.edits != nil {
		w.edits(svc)
	}
	return nil
}

func (w *webhook) refusesRealCreateOf(svc *corev1.Service) bool {
	return w.refuses != nil && w.refuses(svc)
}

func webhooks() []*webhook {
	everything := func(*corev1.Service) bool { return true }
	isHeadless := func(svc *corev1.Service) bool { return shape.IsHeadless(&svc.Spec) }
	setClass := func(class *string) func(*corev1.Service) {
		return func(svc *corev1.Service) {
			if shape.IsLoadBalancer(&svc.Spec) {
				svc.Spec.LoadBalancerClass = class
			}
		}
	}
	return []*webhook{
		{name: "allows everything"},
		{name: "refuses everything", refuses: everything},
		{name: "refuses everything but dry runs", refuses: everything, sparesDryRuns: true},
		{name: "refuses headless Services", refuses: isHeadless},
		{name: "refuses headless Services but in dry runs", refuses: isHeadless, sparesDryRuns: true},
		{name: "overrides the class", edits: setClass(new("example.com/injected"))},
		{name: "removes the class", edits: setClass(nil)},
		{name: "adds an annotation", edits: func(svc *corev1.Service) {
			svc.Annotations = keys.Put(svc.Annotations, "example.com/admitted", "yes")
		}},
	}
}

func (s *hardSequence) disturb() {
	if len(s.desired.list()) == 0 {
		s.desired.edit(s.roll)
		s.desired.edit(s.roll)
		s.desired.edit(s.roll)
		s.fitToCluster()
		s.refresh()
		return
	}
	s.held = nil
	for range 1 + s.roll(3) {
		fixture.Pick(s.roll,
			s.editDesired, s.editDesired, s.editDesired, s.askForRecreate, s.askForRecreate, s.askTheImpossible,
			s.changeOption, s.changeOption, s.changeOption, s.changeWebhook, s.hold, s.meddle, s.replaceOwner,
		)()
	}
	for _, svc := range s.desired.list() {
		s.t.Logf("desired %s: %s", svc.Name, fixture.Must(json.Marshal(svc.Spec)))
	}
}

func (s *hardSequence) editDesired() {
	s.desired.edit(s.roll)
	if s.roll(4) > 0 {
		s.fitToCluster()
	}
}

// fitToCluster drops the families that the cluster lacks, so that there are Services to lose.
func (s *hardSequence) fitToCluster() {
	for _, svc := range s.desired.list() {
		if s.needsMissingFamily(&svc.Spec) {
			svc.Spec.IPFamilies = nil
			svc.Spec.IPFamilyPolicy = nil
			if !shape.IsHeadless(&svc.Spec) {
				shape.SetClusterIPs(&svc.Spec, nil)
			}
		}
	}
}

func (s *hardSequence) needsMissingFamily(spec *corev1.ServiceSpec) bool {
	has := s.cluster.families()
	requiresBoth := ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack
	return !sets.New(has...).HasAll(shape.Families(spec)...) || requiresBoth && len(has) < 2
}

func (s *hardSequence) askForRecreate() { s.desired.askForRecreate(s.roll) }

func (s *hardSequence) askTheImpossible() {
	s.desired.tryEdit(s.roll, func(spec *corev1.ServiceSpec) {
		if shape.HasNodePorts(spec) && s.roll(2) == 0 {
			spec.Ports[0].NodePort = fixture.Pick[int32](s.roll, takenNodePort, outOfRangeNodePort)
			return
		}
		spec.IPFamilies = nil
		taken := takenAddress(s.cluster).String()
		shape.SetClusterIPs(spec, []string{fixture.Pick(s.roll, taken, taken, "10.200.0.1", "fd00:200::1")})
	})
}

// mayBeRefused reports whether the server has a cause, which cannot be known offline, to refuse a write.
func (s *hardSequence) mayBeRefused(name string, live snapshot) bool {
	want := s.desired[name]
	if want == nil {
		return false
	}
	if s.hook.Load().refuses != nil || s.needsMissingFamily(&want.Spec) {
		return true
	}
	return slices.ContainsFunc(shape.Allocations(&want.Spec), func(pin shape.Allocation) bool {
		for _, other := range live {
			isUnread := s.desired[other.Name] == nil
			if isUnread && slices.Contains(shape.Allocations(&other.Spec), pin) {
				return true
			}
		}
		if pin.IP.IsValid() {
			inRange := slices.ContainsFunc(s.cluster.prefixes(), func(p netip.Prefix) bool { return p.Contains(pin.IP) })
			return !inRange || pin.IP == takenAddress(s.cluster)
		}
		return pin.NodePort == takenNodePort || pin.NodePort == outOfRangeNodePort
	})
}

func narrowScopes() []plan.Scope {
	return []plan.Scope{plan.Only(), plan.Only(plan.FieldPorts, plan.FieldSelector), plan.Except(plan.FieldPorts)}
}

func (s *hardSequence) hasNarrowScope() bool {
	return slices.ContainsFunc(
		narrowScopes(),
		func(scope plan.Scope) bool { return reflect.DeepEqual(scope, s.opts.Merge.Scope) },
	)
}

func (s *hardSequence) changeOption() {
	claim, merge := &s.opts.Ownership, &s.opts.Merge
	switch s.roll(7) {
	case 0:
		wide := []plan.Scope{{}, plan.Everything(), plan.Everything(), plan.Except(plan.FieldSelector)}
		merge.Scope = fixture.Pick(s.roll, append(wide, narrowScopes()...)...)
	case 1:
		merge.Record = fixture.Pick(s.roll, plan.Record{}, plan.RecordAt("example.com/record"), plan.NoRecord())
	case 2, 3:
		claim.Reference = fixture.Pick(s.roll, ownership.Controller, ownership.Shared, ownership.NoReference)
	case 4:
		ours := ownership.Labels(map[string]string{"example.com/owner": "main"})
		claim.Marker = fixture.Pick(s.roll, ownership.Marker{}, ownership.InSet("other"), ours, ownership.NoMarker())
	case 5:
		claim.Takeover = fixture.Pick(s.roll, ownership.Reclaim, ownership.Adopt, ownership.NoTakeover)
	case 6:
		s.opts.Recreate = fixture.Pick(s.roll, plan.RecreateNever, plan.RecreateIfLossless, plan.RecreateAlways)
	}
	// Pruning needs a claim to list by.
	_, s.opts.Prune = fixture.Must(ownership.NewClaim(s.opts.Owner, *claim)).Selector()
	s.t.Logf("options: %+v", s.opts)
}

func (s *hardSequence) changeWebhook() {
	s.hook.Store(fixture.Pick(s.roll, webhooks()...))
	s.t.Log("the webhook", s.hook.Load().name)
}

func (s *hardSequence) hold() {
	s.held = append(s.held, fixture.Key(fixture.Pick(s.roll, sequenceNames...)))
	s.t.Log("held:", s.held)
}

// meddle has a stranger edit a Service, or put a finalizer on it.
func (s *hardSequence) meddle() {
	name, drift := fixture.Pick(s.roll, sequenceNames...), s.roll(5)
	if !isThere(s.live[name]) {
		return
	}
	edit(s.t, s.cluster.services(), fixture.Key(name), func(svc *corev1.Service) {
		editAsStranger(svc, drift)
		if drift > 2 {
			svc.Finalizers = []string{"example.com/cleanup"}
		}
	})
	s.t.Log("a stranger edits", name, drift)
	s.refresh()
}

// runFinalizers lets the Services that are being deleted go.
func (s *hardSequence) runFinalizers() {
	for name, svc := range s.live {
		if svc.DeletionTimestamp != nil {
			s.removeFinalizers(svc)
			s.live = maps.Clone(s.live)
			delete(s.live, name)
		}
	}
}

func (s *hardSequence) removeFinalizers(svc *corev1.Service) {
	if len(svc.Finalizers) == 0 {
		return
	}
	patch := []byte(`{"metadata": {"finalizers": null}}`)
	services := s.cluster.clientset.CoreV1().Services(svc.Namespace)
	_, err := services.Patch(context.Background(), svc.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(s.t, err)
}

func (s *hardSequence) createOwner() {
	s.owner = configMap("sequence-owner")
	require.NoError(s.t, s.cluster.client.Create(s.t.Context(), s.owner))
	s.opts.Owner = fixture.Must(ownership.For(s.owner))
}

// replaceOwner deletes the owner, waits for the garbage collector if there is one, and
// creates the owner again. The Services that had no reference to it must outlive it.
func (s *hardSequence) replaceOwner() {
	s.t.Log("the owner is replaced")
	before := s.live
	require.NoError(s.t, s.cluster.client.Delete(s.t.Context(), s.owner))
	isOwned := func(svc *corev1.Service) bool { return len(svc.OwnerReferences) > 0 && len(s.cluster.controllers) > 0 }
	deadline := time.Now().Add(time.Minute)
	for slices.ContainsFunc(slices.Collect(maps.Values(s.live)), isOwned) {
		require.True(s.t, time.Now().Before(deadline), "the garbage collector does not run")
		time.Sleep(10 * time.Millisecond)
		s.refresh()
		s.runFinalizers()
	}
	for name, svc := range before {
		if isOwned(svc) {
			s.seen[sawCollection]++
		} else {
			require.NotNil(s.t, s.live[name])
		}
	}
	s.createOwner()
}
