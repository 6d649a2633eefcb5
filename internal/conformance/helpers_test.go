package conformance

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// tester is a *testing.T or a *rapid.T.
type tester interface {
	require.TestingT
	Helper()
	Context() context.Context
}

func dice(t *rapid.T) fixture.Dice {
	return func(n int) int {
		// rapid's own ranges favour their ends, and each choice should get its turn.
		seed := rapid.Uint64().Draw(t, "roll")
		return int(seed * 0x9e3779b97f4a7c15 >> 33 % uint64(n))
	}
}

// get returns nil for a Service that does not exist.
func get(t tester, reader apply.Reader, key types.NamespacedName) *corev1.Service {
	t.Helper()
	svc, err := reader.Get(t.Context(), key)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return svc
}

func create(t tester, c apply.Client, services ...*corev1.Service) {
	t.Helper()
	for _, svc := range services {
		_, err := c.Create(t.Context(), svc.DeepCopy())
		require.NoError(t, err)
	}
}

// edit changes a Service as someone else would.
func edit(t tester, c apply.Client, key types.NamespacedName, change func(*corev1.Service)) {
	t.Helper()
	live := get(t, c, key)
	edited := live.DeepCopy()
	change(edited)
	_, err := c.Update(t.Context(), live, edited)
	require.NoError(t, err)
}

func reconcile(t tester, c apply.Client, desired []*corev1.Service, opts plan.Options) apply.Result {
	t.Helper()
	result, err := apply.Reconcile(t.Context(), c, desired, opts)
	require.NoError(t, err)
	return result
}

// requireQuiet checks that one more pass succeeds without a write request.
func requireQuiet(t tester, c apply.Client, desired []*corev1.Service, opts plan.Options) {
	t.Helper()
	spy := servicetest.NewSpy(c)
	result := reconcile(t, spy, desired, opts)
	require.Empty(t, spy.Writes(), "%v", result.Outcomes)
	require.Zero(t, result.RequeueAfter)
}

func requireSame[T any](t tester, want, got T, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		require.Fail(t, "differs (-want +got)", diff)
	}
}

func actions(result apply.Result) []plan.Action {
	var all []plan.Action
	for _, outcome := range result.Outcomes {
		all = append(all, outcome.Step.Action)
	}
	return all
}

// eachWriter runs a test with updates sent as PUTs, and again as merge patches.
func eachWriter(t *testing.T, c *cluster, test func(*testing.T, apply.Funcs)) {
	t.Run("update", func(t *testing.T) { test(t, c.use(t).services()) })
	t.Run("patch", func(t *testing.T) { test(t, apply.ClientGoPatch(c.use(t).clientset.CoreV1().Services)) })
}

// ours edits and returns svc, so that a pass with no claim takes it for one of its own.
func ours(svc *corev1.Service) *corev1.Service {
	metav1.SetMetaDataAnnotation(&svc.ObjectMeta, "svckit/managed", "v1")
	return svc
}
