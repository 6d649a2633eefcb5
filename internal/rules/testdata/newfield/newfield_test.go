// These tests compile only under the overlay of TestANewFieldNeedsOneRow, in which
// ServiceSpec has exampleMode and exampleRowless, and ServicePort has exampleWeight.
// Only exampleMode has a row in the table.
package newfield_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

const recordKey = "svckit/managed"

var hasMode = version.MajorMinor(1, 35)

func newServer() *servicetest.Server {
	return servicetest.NewServer(servicetest.Options{ServerVersion: hasMode})
}

// reconcile returns the Service after a pass that writes once and a pass that does not.
func reconcile(t *testing.T, server *servicetest.Server, fields string, scope plan.Scope) *corev1.Service {
	t.Helper()
	server.Reset()
	opts := plan.Options{Owner: fixture.Owner("main"), Merge: plan.MergeOptions{ServerVersion: hasMode, Scope: scope}}
	for range 2 {
		fixture.Must(apply.Reconcile(t.Context(), server, []*corev1.Service{fixture.Web(fields)}, opts))
	}
	require.Len(t, server.Writes(), 1)
	return server.Services()[0]
}

func TestOnlyFieldsWithoutARowAreUndeclared(t *testing.T) {
	assert.Equal(t, []string{"spec.exampleRowless", "spec.ports[].exampleWeight"}, rules.Undeclared())
}

func TestAFieldWithARowIsMergedRecordedAndReset(t *testing.T) {
	server := newServer()
	svc := reconcile(t, server, "type: LoadBalancer, exampleMode: Plain", plan.Scope{})
	assert.NotContains(t, svc.Annotations, recordKey, "its default is not recorded")

	svc = reconcile(t, server, "type: LoadBalancer, exampleMode: Fancy", plan.Scope{})
	assert.Equal(t, "Fancy", svc.Spec.ExampleMode)
	assert.Equal(t, "v1;spec=exampleMode", svc.Annotations[recordKey])

	svc = reconcile(t, server, "type: LoadBalancer", plan.Scope{})
	assert.Equal(t, "Plain", svc.Spec.ExampleMode, "it is reset to its default")
	assert.NotContains(t, svc.Annotations, recordKey)

	svc = reconcile(t, server, "type: NodePort", plan.Scope{})
	assert.Empty(t, svc.Spec.ExampleMode, "it is cleared where it does not apply")
}

func TestAFieldIsNotSentToAServerOlderThanItsRow(t *testing.T) {
	desired := fixture.Web("type: LoadBalancer, exampleMode: Fancy")
	merged := fixture.Must(plan.Merge(desired, nil, plan.MergeOptions{ServerVersion: version.MajorMinor(1, 34)}))
	assert.Empty(t, merged.Service.Spec.ExampleMode)
}

func TestAFieldWithoutARowIsResetOnlyIfWeSetIt(t *testing.T) {
	server := newServer()
	svc := reconcile(t, server, "exampleRowless: ours", plan.Scope{})
	assert.Equal(t, "v1;spec=exampleRowless", svc.Annotations[recordKey])
	assert.Empty(t, reconcile(t, server, "", plan.Scope{}).Spec.ExampleRowless)

	require.NoError(t, server.Edit(fixture.Key("web"), func(svc *corev1.Service) { svc.Spec.ExampleRowless = "theirs" }))
	assert.Equal(t, "theirs", reconcile(t, server, "type: NodePort", plan.Everything()).Spec.ExampleRowless)
}

func TestANewPortFieldIsEnforcedIfSetAndKeptIfNot(t *testing.T) {
	light, heavy := fixture.Ports("{port: 80, exampleWeight: 1}"), fixture.Ports("{port: 80, exampleWeight: 2}")
	assert.Equal(t, "[changed 80/TCP exampleWeight=1 => 80/TCP exampleWeight=2]", fmt.Sprint(portdiff.Diff(heavy, light)))
	assert.False(t, portdiff.Identical(fixture.Ports("{port: 80}"), light))

	server := newServer()
	reconcile(t, server, "ports: [{port: 80, exampleWeight: 1}]", plan.Scope{})
	svc := reconcile(t, server, "ports: [{port: 80, exampleWeight: 2}]", plan.Scope{})
	assert.EqualValues(t, 2, svc.Spec.Ports[0].ExampleWeight)
	svc = reconcile(t, server, "ports: [{port: 81}]", plan.Scope{})
	assert.EqualValues(t, 2, svc.Spec.Ports[0].ExampleWeight)
}

func TestEachNewFieldIsSynced(t *testing.T) {
	source, target := newServer(), newServer()
	servers := map[translate.Side]*servicetest.Server{translate.Source: source, translate.Target: target}
	opts := translate.Options{
		Scheme:  fixture.Must(translate.OneToOneScheme("red", "red-")),
		Trusted: true,
	}
	key := fixture.Key("web")
	targetKey := fixture.Must(opts.Scheme.Target(key))
	sync := func() {
		for range 2 {
			pair := translate.Pair{Key: key, Source: source.Service(key), Target: target.Service(targetKey)}
			for _, p := range fixture.Must(translate.Sync(pair, opts)) {
				fixture.Must(apply.Run(t.Context(), servers[p.Side], p.Plan))
			}
		}
	}

	require.NoError(t, source.Seed(fixture.Web("type: LoadBalancer, exampleMode: Fancy, exampleRowless: x")))
	sync()
	assert.Equal(t, "Fancy", target.Service(targetKey).Spec.ExampleMode)
	assert.Equal(t, "x", target.Service(targetKey).Spec.ExampleRowless)

	require.NoError(t, target.Edit(targetKey, func(svc *corev1.Service) { svc.Spec.ExampleMode = "Fancier" }))
	sync()
	assert.Equal(t, "Fancier", source.Service(key).Spec.ExampleMode, "an edit of the target comes back")

	require.NoError(t, source.Edit(key, func(svc *corev1.Service) {
		svc.Spec.ExampleMode = ""
		svc.Spec.ExampleRowless = ""
		svc.Spec.Ports[0].ExampleWeight = 3
	}))
	sync()
	assert.Equal(t, "Plain", target.Service(targetKey).Spec.ExampleMode)
	assert.Empty(t, target.Service(targetKey).Spec.ExampleRowless)
	assert.EqualValues(t, 3, target.Service(targetKey).Spec.Ports[0].ExampleWeight)
}
