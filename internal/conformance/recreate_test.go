package conformance

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

const (
	// localBalancer has every kind of allocation, and classedBalancer needs a recreate of it.
	localBalancer   = "type: LoadBalancer, externalTrafficPolicy: Local"
	classedBalancer = localBalancer + ", loadBalancerClass: example.com/new"
)

func (c *cluster) recreating(policy plan.RecreatePolicy) plan.Options {
	return plan.Options{Recreate: policy, Merge: plan.MergeOptions{ServerVersion: c.version}}
}

// requireUntouchedBy checks that a pass fails with the server's words and sends no write.
func requireUntouchedBy(t *testing.T, client apply.Client, desired *corev1.Service, opts plan.Options, says string) {
	t.Helper()
	before := get(t, client, shape.Key(desired))
	spy := servicetest.NewSpy(client)
	_, err := apply.Reconcile(t.Context(), spy, []*corev1.Service{desired}, opts)
	require.ErrorContains(t, err, says)
	require.Empty(t, spy.Writes())
	requireSame(t, before, get(t, client, shape.Key(desired)))
}

func TestARecreateAsksFirst(t *testing.T) {
	for name, live := range map[string]string{"at once": "", "behind a finalizer": "finalizers: [example.com/lb]"} {
		t.Run("a family that the cluster lacks, "+name, func(t *testing.T) {
			c := collected.use(t)
			create(t, c.services(), ours(fixture.Web(live)))
			requireUntouchedBy(
				t,
				c.services(),
				fixture.Web("ipFamilies: [IPv6]"),
				c.recreating(plan.RecreateAlways),
				"not configured",
			)
		})
	}

	t.Run("a node port that another Service holds", func(t *testing.T) {
		const pin = ", ports: [{name: http, port: 80, nodePort: 30001}]"
		c := dualStack.use(t)
		create(t, c.services(), ours(fixture.Web(localBalancer)), fixture.Service("holder", "type: NodePort"+pin))
		requireUntouchedBy(
			t,
			c.services(),
			fixture.Web(classedBalancer+pin),
			c.recreating(plan.RecreateAlways),
			"already allocated",
		)
	})

	t.Run("a webhook", func(t *testing.T) {
		c := dualStack.use(t)
		create(t, c.services(), ours(fixture.Web(localBalancer)))
		admit(t, c, func(*corev1.Service, bool) error { return errors.New("not on Fridays") })
		requireUntouchedBy(
			t,
			c.services(),
			fixture.Web(classedBalancer),
			c.recreating(plan.RecreateIfLossless),
			"not on Fridays",
		)
	})

	t.Run("a role that may delete but not create", func(t *testing.T) {
		c := dualStack.use(t)
		create(t, c.services(), ours(fixture.Web(localBalancer)))
		meta := metav1.ObjectMeta{Name: "no-create"}
		c.add(t,
			&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"get", "update", "delete"}},
			}},
			&rbacv1.ClusterRoleBinding{
				ObjectMeta: meta,
				RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
				Subjects:   []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
			})
		config := rest.CopyConfig(c.config)
		config.Impersonate.UserName = meta.Name
		client := apply.ClientGo(kubernetes.NewForConfigOrDie(config).CoreV1().Services)
		eventually(t, "the role holds", func() bool {
			_, err := client.Get(t.Context(), fixture.Key("web"))
			return err == nil
		})
		requireUntouchedBy(t, client, fixture.Web(classedBalancer), c.recreating(plan.RecreateIfLossless), "cannot create")
	})
}

func TestARecreateAtAFullQuota(t *testing.T) {
	c := dualStack.use(t)
	require.NoError(t, c.addNamespaces("full"))
	create(t, c.services(), ours(fixture.Service("full/web", "")))
	// This cluster has no quota controller, so the test does its counting.
	one := corev1.ResourceList{corev1.ResourceServices: resource.MustParse("1")}
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "full", Name: "one"},
		Spec:       corev1.ResourceQuotaSpec{Hard: one},
	}
	c.add(t, quota)
	count := func(used string, until func(error) bool) {
		quota.Status = corev1.ResourceQuotaStatus{
			Hard: one,
			Used: corev1.ResourceList{corev1.ResourceServices: resource.MustParse(used)},
		}
		require.NoError(t, c.client.Status().Update(t.Context(), quota))
		eventually(t, "admission has seen the count", func() bool {
			return until(c.services().DryRunCreate(t.Context(), fixture.Service("full/probe", "")))
		})
	}
	count("1", func(err error) bool { return err != nil && strings.Contains(err.Error(), "exceeded quota") })
	desired := fixture.Service("full/web", "clusterIP: None")

	requireUntouchedBy(t, c.services(), desired, c.recreating(plan.RecreateIfLossless), "exceeded quota")

	spy := servicetest.NewSpy(c.services())
	spy.Inject(2, servicetest.Cancel(func() { count("0", func(err error) bool { return err == nil }) }))
	result := reconcile(t, spy, []*corev1.Service{desired}, c.recreating(plan.RecreateAlways))
	require.Equal(t, []plan.Action{plan.Recreate}, actions(result))
}

func TestARecreateThatTheDryRunMissesIsUndone(t *testing.T) {
	for _, row := range []struct {
		name, desired, says string
		webhook             admitter
	}{
		{name: "another Service's address", desired: localBalancer + ", clusterIP: 10.96.0.9", says: "already allocated"},
		{
			name:    "a node port out of range",
			desired: classedBalancer + ", ports: [{name: http, port: 80, nodePort: 20000}]",
			says:    "not in the valid range",
		},
		{name: "a health check port out of range", desired: localBalancer + ", healthCheckNodePort: 20000", says: "not in the valid range"},
		{
			name:    "a webhook that passes every dry run",
			desired: classedBalancer,
			says:    "not on Fridays",
			webhook: func(svc *corev1.Service, dryRun bool) error {
				if !dryRun && svc.Spec.LoadBalancerClass != nil {
					return errors.New("not on Fridays")
				}
				return nil
			},
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			c := dualStack.use(t)
			spy := servicetest.NewSpy(c.services())
			opts := c.recreating(plan.RecreateIfLossless)
			create(t, spy, fixture.Service("holder", "clusterIP: 10.96.0.9"))
			before := reconcile(t, spy, fixture.Services("web: "+localBalancer), opts).Service(fixture.Key("web"))
			if row.webhook != nil {
				admit(t, c, row.webhook)
			}
			desired := fixture.Web(row.desired)

			_, err := apply.Reconcile(t.Context(), spy, []*corev1.Service{desired}, opts)
			require.ErrorAs(t, err, new(*apply.UndoneError))
			require.ErrorContains(t, err, row.says)
			requireSame(t, before.Spec, get(t, spy, fixture.Key("web")).Spec)
			requireUntouchedBy(t, spy, desired, opts, "has failed before")

			reverted := reconcile(t, spy, fixture.Services("web: "+localBalancer), opts).Service(fixture.Key("web"))
			requireSame(t, before.Annotations, reverted.Annotations)
		})
	}
}

func TestAnUndoGivesUpWhatAnotherServiceTookMeanwhile(t *testing.T) {
	for lost, thief := range map[string]string{
		"cluster IP 10.96.0.8": "clusterIP: 10.96.0.8",
		"node port 30001":      "type: NodePort, ports: [{port: 80, nodePort: 30001}]",
		"node port 30002":      "type: NodePort, ports: [{port: 80, nodePort: 30002}]",
	} {
		t.Run(lost, func(t *testing.T) {
			c := dualStack.use(t)
			const pins = ", clusterIP: 10.96.0.8, healthCheckNodePort: 30002, ports: [{name: http, port: 80, nodePort: 30001}]"
			create(t, c.services(), ours(fixture.Web(localBalancer+pins)))
			spy := servicetest.NewSpy(c.services())
			spy.Inject(2, servicetest.Cancel(func() { create(t, c.services(), fixture.Service("thief", thief)) }))
			desired, opts := fixture.Services("web: "+classedBalancer), c.recreating(plan.RecreateIfLossless)

			_, err := apply.Reconcile(t.Context(), spy, desired, opts)
			require.ErrorAs(t, err, new(*apply.UndoneError))
			require.ErrorContains(t, err, lost)
			require.Equal(t, []plan.Action{plan.Recreate}, actions(reconcile(t, spy, desired, opts)))
		})
	}
}

func TestAWebhookThatOverridesTheClassEndsInABlock(t *testing.T) {
	eachWriter(t, dualStack, func(t *testing.T, client apply.Funcs) {
		admit(t, dualStack, func(svc *corev1.Service, _ bool) error {
			svc.Spec.LoadBalancerClass = new("example.com/forced")
			return nil
		})
		create(t, client, ours(fixture.Web(localBalancer)))
		desired, opts := fixture.Web(classedBalancer), dualStack.recreating(plan.RecreateIfLossless)

		outcome := reconcile(t, client, []*corev1.Service{desired}, opts).Outcomes[0]
		require.Equal(t, plan.Recreate, outcome.Step.Action)
		require.Equal(t, apply.NotKept, outcome.State)
		requireUntouchedBy(t, client, desired, opts, "the server did not keep spec.loadBalancerClass")
	})
}

func TestAnotherManagerStillOwnsItsFields(t *testing.T) {
	for _, row := range []struct {
		name, desired string
		isUndone      bool
	}{
		{name: "after a recreate", desired: classedBalancer},
		{name: "after an undo", desired: localBalancer + ", healthCheckNodePort: 20000", isUndone: true},
	} {
		t.Run(row.name, func(t *testing.T) {
			eachWriter(t, dualStack, func(t *testing.T, client apply.Funcs) {
				applyAsMesh := func(annotations string) *corev1.Service {
					body := "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {" + annotations + "}}}"
					stored, err := dualStack.clientset.CoreV1().Services(fixture.Namespace).
						Patch(t.Context(), "web", types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: "mesh"})
					require.NoError(t, err)
					return stored
				}
				create(t, client, ours(fixture.Web(localBalancer)))
				before := applyAsMesh("changed: a, removed: a")

				_, err := apply.Reconcile(
					t.Context(),
					client,
					fixture.Services("web: "+row.desired),
					dualStack.recreating(plan.RecreateIfLossless),
				)
				require.Equal(t, row.isUndone, err != nil, "%v", err)

				after := applyAsMesh("changed: b")
				require.NotEqual(t, before.UID, after.UID)
				require.Equal(t, "b", after.Annotations["changed"])
				require.NotContains(t, after.Annotations, "removed")
			})
		})
	}
}

// resender lets one write land, and answers it so that client-go sends it again.
type resender struct {
	next   http.RoundTripper
	method string
	// then, if set, is the status of the second try, which does not reach the server.
	then  int
	tries int
}

func (r *resender) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != r.method || request.URL.Query().Has("dryRun") {
		return r.next.RoundTrip(request)
	}
	r.tries++
	answer := httptest.NewRecorder()
	switch {
	case r.tries == 1:
		landed, err := r.next.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		answer.Header().Set("Retry-After", "0")
		answer.WriteHeader(http.StatusInternalServerError)
		return answer.Result(), landed.Body.Close()
	case r.tries == 2 && r.then != 0:
		answer.WriteHeader(r.then)
		return answer.Result(), nil
	}
	return r.next.RoundTrip(request)
}

func TestARecreateWhoseWriteIsResent(t *testing.T) {
	for name, resend := range map[string]*resender{
		"the create":                     {method: http.MethodPost},
		"the delete":                     {method: http.MethodDelete},
		"the delete, and then throttled": {method: http.MethodDelete, then: http.StatusTooManyRequests},
	} {
		t.Run(name, func(t *testing.T) {
			c := dualStack.use(t)
			create(t, c.services(), ours(fixture.Web(localBalancer)))
			before := get(t, c.services(), fixture.Key("web"))
			config := rest.CopyConfig(c.config)
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				resend.next = next
				return resend
			})
			client := apply.ClientGo(kubernetes.NewForConfigOrDie(config).CoreV1().Services)

			outcome := reconcile(t, client, fixture.Services("web: "+classedBalancer), c.recreating(plan.RecreateIfLossless)).Outcomes[0]
			require.Equal(t, 2, resend.tries)
			require.Equal(t, apply.Applied, outcome.State)
			requireSame(t, get(t, client, fixture.Key("web")), outcome.Stored)
			require.Equal(t, shape.Allocations(&before.Spec), shape.Allocations(&outcome.Stored.Spec))
		})
	}
}

func TestATerminatingNamespaceIsNoFailure(t *testing.T) {
	c := dualStack.use(t)
	// With no namespace controller, it stays terminating.
	require.NoError(t, c.addNamespaces("leaving"))
	create(t, c.services(), ours(fixture.Service("leaving/old", "")))
	require.NoError(t, c.clientset.CoreV1().Namespaces().Delete(t.Context(), "leaving", metav1.DeleteOptions{}))
	eventually(t, "admission has seen it", func() bool {
		return c.services().DryRunCreate(t.Context(), fixture.Service("leaving/probe", "")) != nil
	})

	desired := fixture.Services("leaving/new", "leaving/old: clusterIP: None")
	result := reconcile(t, c.services(), desired, c.recreating(plan.RecreateAlways))
	require.Equal(t, []plan.Action{plan.Create, plan.Recreate}, actions(result))
	for _, outcome := range result.Outcomes {
		require.Equal(t, apply.NamespaceTerminating, outcome.State)
	}
	require.NotNil(t, get(t, c.services(), fixture.Key("leaving/old")))
}
