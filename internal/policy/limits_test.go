//go:build linux && !race

// The race detector needs far more memory than the limit allows.

package policy_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/servicegen/strategic"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

const (
	// memoryLimit is what the kernel lets the whole process have, its input included.
	memoryLimit = 384 << 20
	// These are the most that one refusal may allocate, and say.
	maxAllocated = 1 << 20
	maxErrorText = 32 << 10

	underLimit = "SVCKIT_TEST_UNDER_MEMORY_LIMIT"
)

// TestInputPastALimitIsRefused runs itself again in a process with little memory, and there
// gives each entry point more than a limit allows.
func TestInputPastALimitIsRefused(t *testing.T) {
	if os.Getenv(underLimit) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		// Each thread's stack counts towards the limit.
		child.Env = append(os.Environ(), underLimit+"=1", "GOMAXPROCS=2")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%.4000s", output)
		return
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryLimit, Max: memoryLimit}))
	_, err := syscall.Mmap(-1, 0, memoryLimit, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.ErrorIs(t, err, syscall.ENOMEM, "the limit must hold")

	server := servicetest.NewServer(servicetest.Options{})
	refusals := slices.Concat(
		tooManyPorts(t.Context(), server),
		setsTooLarge(t.Context(), server),
		generatedTooLarge(),
		endpointsTooLarge(t.Context(), server),
	)
	for _, r := range refusals {
		t.Run(r.name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := r.call()
			runtime.ReadMemStats(&after)

			require.ErrorAs(t, err, new(*field.Error))
			assert.ErrorContains(t, err, r.says)
			assert.Less(t, len(err.Error()), maxErrorText)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(maxAllocated))
			assert.Empty(t, server.Writes())
		})
	}
}

// refusal is a call with input past a limit.
type refusal struct {
	name string
	call func() error
	// says is the limit, as the error gives it.
	says string
}

func errorOf[T any](_ T, err error) error { return err }

func planError(p plan.Plan, err error) error { return errors.Join(err, p.Err()) }

func withPorts(count int) *corev1.Service {
	svc := fixture.Web("type: NodePort")
	svc.Spec.Ports = make([]corev1.ServicePort, count)
	for i := range svc.Spec.Ports {
		svc.Spec.Ports[i] = corev1.ServicePort{Port: int32(i + 1), NodePort: int32(i + 1)}
	}
	return svc
}

func manyKeys(count int) map[string]string {
	entries := make(map[string]string, count)
	for i := range count {
		entries[fmt.Sprint("key-", i)] = "value"
	}
	return entries
}

func tooManyPorts(ctx context.Context, server *servicetest.Server) []refusal {
	big := withPorts(10 * policy.MaxPorts)
	small := fixture.Web("")
	set := []*corev1.Service{big, fixture.Service("other", "type: Bad")}
	override := servicegen.Override{Spec: big.Spec}
	syncing := translate.Options{Trusted: true, Scheme: fixture.Must(translate.FlatScheme("red", "host"))}
	bigTarget := fixture.Must(translate.Copy(small, syncing))
	bigTarget.Spec.Ports = big.Spec.Ports

	var refusals []refusal
	for name, call := range map[string]func() error{
		"Validate": func() error { return rules.AsError(servicegen.Validate(big, servicegen.ValidateOptions{})) },
		"ValidateUpdate": func() error {
			return rules.AsError(servicegen.ValidateUpdate(small, big, servicegen.ValidateOptions{}))
		},
		"ApplyOverride": func() error {
			return errorOf(servicegen.ApplyOverride(small, override, servicegen.OverrideOptions{}))
		},
		"ApplyOverride's base": func() error {
			return errorOf(servicegen.ApplyOverride(big, servicegen.Override{}, servicegen.OverrideOptions{}))
		},
		"strategic.ApplyOverride": func() error {
			return errorOf(strategic.ApplyOverride(small, override, servicegen.OverrideOptions{}))
		},
		"Merge":     func() error { return errorOf(plan.Merge(big, small, plan.MergeOptions{})) },
		"MergeInto": func() error { return plan.MergeInto(big, small, plan.MergeOptions{}) },
		"Write":     func() error { return errorOf(plan.Write(small, big, plan.WriteOptions{})) },
		"Compute":   func() error { return planError(plan.Compute(set, nil, plan.Options{})) },
		"Compute of an update": func() error {
			adopt := plan.Options{Ownership: ownership.Policy{Takeover: ownership.Adopt}}
			return planError(plan.Compute(set, []*corev1.Service{small}, adopt))
		},
		"Reconcile": func() error { return errorOf(apply.Reconcile(ctx, server, set, plan.Options{})) },
		"ReconcileOne": func() error {
			_, _, err := apply.ReconcileOne(ctx, server, big, plan.Options{})
			return err
		},
		"Copy":     func() error { return errorOf(translate.Copy(big, syncing)) },
		"CopyBack": func() error { return errorOf(translate.CopyBack(bigTarget, syncing)) },
		"Mirror": func() error {
			return errorOf(translate.Mirror(big, fixture.Key("edge/web"), translate.MirrorOptions{}))
		},
		"Sync": func() error {
			plans, err := translate.Sync(translate.Pair{Key: shape.Key(big), Source: big}, syncing)
			for _, side := range plans {
				err = planError(side.Plan, err)
			}
			return err
		},
	} {
		refusals = append(refusals, refusal{name: "ports/" + name, call: call, says: fmt.Sprint(policy.MaxPorts)})
	}
	return refusals
}

// setsTooLarge has sets whose Services share their lists. They are small in memory, and
// would take gigabytes once copied.
func setsTooLarge(ctx context.Context, server *servicetest.Server) []refusal {
	copies := func(count int, like *corev1.Service) []*corev1.Service {
		set := make([]*corev1.Service, count)
		for i := range set {
			set[i] = ptr.To(*like)
			set[i].Name = fmt.Sprint("s", i)
		}
		return set
	}
	labelled := fixture.Web("")
	labelled.Labels = manyKeys(3000)

	var refusals []refusal
	for _, c := range []struct {
		name  string
		set   []*corev1.Service
		limit int
	}{
		{"Services", copies(policy.MaxServices+1, fixture.Web("")), policy.MaxServices},
		{"ports in a set", copies(policy.MaxServices, withPorts(policy.MaxPorts)), policy.MaxPortsInSet},
		{"labels in a set", copies(policy.MaxServices, labelled), policy.MaxEntriesInSet},
	} {
		for name, call := range map[string]func() error{
			"NewPlanner": func() error { return errorOf(plan.NewPlanner(c.set, plan.Options{})) },
			"Compute":    func() error { return errorOf(plan.Compute(c.set, nil, plan.Options{})) },
			"MoveOut": func() error {
				return errorOf(plan.MoveOut(c.set, nil, plan.Options{}, plan.MoveOutOptions{}))
			},
			"Gather":    func() error { return errorOf(apply.Gather(ctx, server, c.set, plan.Options{})) },
			"Plan":      func() error { return errorOf(apply.Plan(ctx, server, c.set, plan.Options{})) },
			"Reconcile": func() error { return errorOf(apply.Reconcile(ctx, server, c.set, plan.Options{})) },
		} {
			refusals = append(refusals, refusal{name: c.name + "/" + name, call: call, says: fmt.Sprint(c.limit)})
		}
	}
	return refusals
}

func generatedTooLarge() []refusal {
	perPod := func(replicas int32, labels map[string]string, lastPort int32) func() error {
		w := servicegen.Workload{
			Namespace:   fixture.Namespace,
			Name:        "db",
			Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
			StatefulSet: &servicegen.StatefulSet{Replicas: replicas},
		}
		template := servicegen.Template{
			PerPod: true,
			Labels: labels,
			Ports:  []servicegen.Ports{servicegen.PortRange(corev1.ProtocolUDP, 1, lastPort)},
		}
		return func() error {
			return errorOf(servicegen.Generate(w, servicegen.Options{Services: []servicegen.Template{template}}))
		}
	}
	hugePatch := servicegen.Override{Patch: []byte(`{"spec":{"ports":[` + strings.Repeat("{},", 5<<20) + `{}]}}`)}
	svc := fixture.Web("")
	return []refusal{
		{
			name: "Services/Generate",
			call: perPod(2_000_000_000, nil, 1),
			says: fmt.Sprint(policy.MaxServices),
		},
		{
			name: "ports/Generate",
			call: perPod(1, nil, 65535),
			says: fmt.Sprint(policy.MaxPorts),
		},
		{
			name: "ports in a set/Generate",
			call: perPod(policy.MaxServices, nil, policy.MaxPorts),
			says: fmt.Sprint(policy.MaxPortsInSet),
		},
		{
			name: "labels in a set/Generate",
			call: perPod(policy.MaxServices, manyKeys(3000), 1),
			says: fmt.Sprint(policy.MaxEntriesInSet),
		},
		{
			name: "patch/ApplyOverride",
			call: func() error { return errorOf(servicegen.ApplyOverride(svc, hugePatch, servicegen.OverrideOptions{})) },
			says: fmt.Sprint(3 << 20),
		},
		{
			name: "patch/strategic.ApplyOverride",
			call: func() error { return errorOf(strategic.ApplyOverride(svc, hugePatch, servicegen.OverrideOptions{})) },
			says: fmt.Sprint(3 << 20),
		},
	}
}

func endpointsTooLarge(ctx context.Context, server *servicetest.Server) []refusal {
	svc := fixture.Web("selector: null, uid: web-uid")
	backends := make([]endpoints.Backend, policy.MaxBackends+1)
	opts := endpoints.Options{Manager: "shop.example.com", Allow: endpoints.AnyAddress}

	source := servicetest.Cache(withPorts(policy.MaxPorts))
	mirrors := syncer.Mirrors{
		Source: apply.Funcs{GetFunc: source.Get, UncachedReader: source}, SourceSlices: server,
		Target: server, TargetSlices: server,
		Endpoints: opts,
	}
	places := make([]types.NamespacedName, policy.MaxServices)
	for i := range places {
		places[i] = fixture.Key(fmt.Sprint("edge/s", i))
	}
	return []refusal{
		{
			name: "backends/Compute",
			call: func() error { return errorOf(endpoints.Compute(svc, backends, endpoints.Live{}, opts)) },
			says: fmt.Sprint(policy.MaxBackends),
		},
		{
			name: "backends/ReconcileEndpoints",
			call: func() error { return errorOf(apply.ReconcileEndpoints(ctx, server, svc, backends, opts)) },
			says: fmt.Sprint(policy.MaxBackends),
		},
		{
			name: "ports in a set/Mirrors",
			call: func() error { return errorOf(mirrors.Reconcile(ctx, fixture.Key("web"), places)) },
			says: fmt.Sprint(policy.MaxPortsInSet),
		},
	}
}
