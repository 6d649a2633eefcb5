package conformance

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/plan"
)

// countingSelector counts the Services that a cache tries it on.
type countingSelector struct {
	labels.Selector
	tried *int
}

func (s countingSelector) Matches(set labels.Labels) bool {
	*s.tried++
	return s.Selector.Matches(set)
}

func TestTheIndexOfLabelsNarrowsAListAndChangesNoAnswer(t *testing.T) {
	c := cached.use(t)
	for name, set := range map[string]string{"a": "{app: web, tier: x}", "b": "{app: web}", "c": "{app: db}", "d": "{}"} {
		svc := fixture.Web("labels: " + set)
		svc.Name = name
		create(t, c.services(), svc)
	}
	var managerOptions ctrl.Options
	managerOptions.Metrics.BindAddress = "0"
	manager := fixture.Must(ctrl.NewManager(c.config, managerOptions))
	adapter := func(prunes bool) *controllerruntime.Services {
		return fixture.Must(
			controllerruntime.New(manager, controllerruntime.Options{Name: "adapter", Plan: plan.Options{Prune: prunes}}),
		)
	}
	plain, indexed, twin := adapter(false), adapter(true), adapter(true)
	throughClient := fixture.Must(controllerruntime.New(manager, controllerruntime.Options{
		Name: "adapter", Plan: plan.Options{Prune: true}, Client: manager.GetClient(),
	}))
	startManager(t, manager)
	require.True(t, manager.GetCache().WaitForCacheSync(t.Context()))
	list := func(services *controllerruntime.Services, selector string) (names []string, tried int) {
		counting := countingSelector{fixture.Must(labels.Parse(selector)), &tried}
		for _, svc := range fixture.Must(services.Client().List(t.Context(), fixture.Key("a").Namespace, counting)) {
			names = append(names, svc.Name)
		}
		return names, tried
	}
	eventually(t, "the cache has all four", func() bool {
		names, _ := list(plain, "")
		return len(names) == 4
	})

	for namespace, count := range map[string]int{metav1.NamespaceAll: 2, "edge": 0} {
		selector := labels.ValidatedSetSelector{"app": "web"}
		require.Len(t, fixture.Must(indexed.Client().List(t.Context(), namespace, selector)), count)
	}

	for _, row := range []struct {
		name, selector string
		services       *controllerruntime.Services
		want           []string
		tried          int
	}{
		{name: "with no pruning there is no index, and all are tried", services: plain, selector: "app=db", want: []string{"c"}, tried: 4},
		{name: "only those with the label are tried", services: indexed, selector: "app=db", want: []string{"c"}, tried: 1},
		{name: "a second adapter of one name works too", services: twin, selector: "app=db", want: []string{"c"}, tried: 1},
		{name: "a second label still counts", services: indexed, selector: "app=web,tier=x", want: []string{"a"}, tried: 2},
		{name: "a value that none has finds nothing", services: indexed, selector: "app=cache", tried: 0},
		{name: "with no exact label, all are tried", services: indexed, selector: "app!=web", want: []string{"c", "d"}, tried: 4},
	} {
		t.Run(row.name, func(t *testing.T) {
			names, tried := list(row.services, row.selector)
			require.ElementsMatch(t, row.want, names)
			require.Equal(t, row.tried, tried)
			if row.services != plain {
				names, tried = list(throughClient, row.selector)
				require.ElementsMatch(t, row.want, names, "through a client of the author's")
				require.Equal(t, row.tried, tried, "through a client of the author's")
			}
		})
	}
}
