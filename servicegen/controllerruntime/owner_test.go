package controllerruntime_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/servicegen/plan"
)

// fakeClients has the clients that give an owner no UID.
var fakeClients = map[string]func() client.Client{
	"the plain fake": func() client.Client { return fake.NewClientBuilder().Build() },
	"servicefake":    func() client.Client { c, _ := newCluster(); return c },
}

func ownerWithoutUID(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

// writesOf returns the writes that went through, such as "create web".
func writesOf(result apply.Result) []string {
	var writes []string
	for _, outcome := range result.Outcomes {
		if outcome.State == apply.Applied {
			writes = append(writes, string(outcome.Step.Action)+" "+outcome.Step.Key.Name)
		}
	}
	return writes
}

func TestOwnersWithoutUIDsKeepToTheirOwnServices(t *testing.T) {
	for _, c := range []struct {
		name            string
		marker          ownership.Marker
		listsItsOwnRefs bool
	}{
		{name: "the default claim"},
		{name: "a reference alone", marker: ownership.NoMarker()},
		{name: "a reference that desired lists too", listsItsOwnRefs: true},
		{name: "a reference alone that desired lists too", marker: ownership.NoMarker(), listsItsOwnRefs: true},
	} {
		for kind, newClient := range fakeClients {
			t.Run(c.name+" on "+kind, func(t *testing.T) {
				cluster := newClient()
				services := controllerruntime.NewForClient(cluster, controllerruntime.Options{
					Name: "shop-operator", APIReader: cluster,
					Plan: plan.Options{
						Prune:     true,
						Spare:     func(*corev1.Service) bool { return false },
						Ownership: ownership.Policy{Marker: c.marker, Takeover: ownership.Adopt},
					},
				})
				pass := func(owner client.Object, names ...string) ([]string, error) {
					var desired []*corev1.Service
					for _, name := range names {
						svc := service("shop", name)
						if c.listsItsOwnRefs {
							require.NoError(t, controllerutil.SetControllerReference(owner, svc, scheme.Scheme))
						}
						desired = append(desired, svc)
					}
					result, err := services.Apply(t.Context(), owner, desired)
					return writesOf(result), err
				}
				passes := func(want []string, owner client.Object, names ...string) {
					t.Helper()
					writes, err := pass(owner, names...)
					require.NoError(t, err)
					assert.Equal(t, want, writes)
				}
				one, two := ownerWithoutUID("one"), ownerWithoutUID("two")

				passes([]string{"create a"}, one, "a")
				passes([]string{"create b"}, two, "b")
				passes(nil, one, "a")

				want, stored := service("shop", "a"), &corev1.Service{}
				require.NoError(t, controllerutil.SetControllerReference(one, want, scheme.Scheme))
				require.NoError(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(want), stored))
				assert.Equal(t, want.OwnerReferences, stored.OwnerReferences)

				writes, err := pass(two, "a", "b")
				require.ErrorAs(t, err, new(*ownership.ConflictError))
				assert.Empty(t, writes)

				passes([]string{"delete a"}, one)
				passes(nil, two, "b")
			})
		}
	}
}

func TestAnOwnerWithoutAUIDHasBackends(t *testing.T) {
	for kind, newClient := range fakeClients {
		t.Run(kind, func(t *testing.T) {
			cluster := newClient()
			services := controllerruntime.NewForClient(cluster, controllerruntime.Options{Name: "shop-operator"})
			pass := func(addresses ...string) (writes int, published []string) {
				member := apply.Member{Service: service("shop", "db"), Endpoints: endpoints.Options{Allow: endpoints.AnyAddress}}
				for _, address := range addresses {
					member.Backends = append(member.Backends, endpoints.Backend{Address: address})
				}
				result, err := services.Apply(t.Context(), ownerWithoutUID("one"), nil, member)
				require.NoError(t, err)
				var list discoveryv1.EndpointSliceList
				require.NoError(t, cluster.List(t.Context(), &list))
				for _, slice := range list.Items {
					for _, endpoint := range slice.Endpoints {
						published = append(published, endpoint.Addresses...)
					}
				}
				return len(writesOf(result)), published
			}

			writes, published := pass("192.0.2.1")
			assert.Equal(t, 2, writes)
			assert.Equal(t, []string{"192.0.2.1"}, published)

			writes, _ = pass("192.0.2.1")
			assert.Zero(t, writes)

			writes, published = pass("192.0.2.2")
			assert.Equal(t, 1, writes)
			assert.Equal(t, []string{"192.0.2.2"}, published)

			_, published = pass()
			assert.Empty(t, published)
		})
	}
}

func TestMergeIntoTellsReferencesWithoutUIDsApart(t *testing.T) {
	for kind, newClient := range fakeClients {
		t.Run(kind, func(t *testing.T) {
			cluster := newClient()
			pass := func(owners ...string) (controllerutil.OperationResult, []string) {
				desired := service("shop", "web")
				for _, name := range owners {
					require.NoError(t, controllerutil.SetOwnerReference(ownerWithoutUID(name), desired, scheme.Scheme))
				}
				live := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
				operation, err := controllerutil.CreateOrUpdate(t.Context(), cluster, live, func() error {
					return plan.MergeInto(desired, live, plan.MergeOptions{})
				})
				require.NoError(t, err)
				var stored []string
				for _, ref := range live.OwnerReferences {
					stored = append(stored, ref.Name)
				}
				return operation, stored
			}

			_, stored := pass("one", "two")
			assert.Equal(t, []string{"one", "two"}, stored)

			operation, _ := pass("one", "two")
			assert.Equal(t, controllerutil.OperationResultNone, operation)

			_, stored = pass("two")
			assert.Equal(t, []string{"two"}, stored)
		})
	}
}
