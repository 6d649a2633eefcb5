//go:build linux

package traffic

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
)

// rights are what a scene's writer may do. Each case has the least that the docs give for it.
type rights int

const (
	// onServices are those of the example operator, without its optional rule.
	onServices rights = iota
	// forBridges are all of the example operator's: it may also list, create and delete slices.
	forBridges
	// forBackends has the rule for a Service with addresses in place of that.
	forBackends
	// forLeftovers adds get and delete on Endpoints.
	forLeftovers
)

var allRights = []rights{onServices, forBridges, forBackends, forLeftovers}

func (granted rights) rules() []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	manifests := fixture.Must(os.ReadFile("../../../examples/operator/config/rbac.yaml"))
	for text := range strings.SplitSeq(string(manifests), "\n---\n") {
		if strings.Contains(text, "\nkind: ClusterRole\n") {
			rules = fixture.YAML[rbacv1.ClusterRole](text).Rules
		}
	}
	if granted != forBridges {
		isOptional := func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "endpointslices") }
		rules = slices.DeleteFunc(rules, isOptional)
	}
	if granted >= forBackends {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{"discovery.k8s.io"},
			Resources: []string{"endpointslices"},
			Verbs:     []string{"get", "list", "watch", "create", "update", "delete"},
		})
	}
	if granted == forLeftovers {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"endpoints"}, Verbs: []string{"get", "delete"},
		})
	}
	return rules
}

// userWith returns the name of a new user who has these rights and no others.
func (r *rig) userWith(t *testing.T, granted rights) string {
	meta := metav1.ObjectMeta{Name: fmt.Sprint("writer-", granted)}
	require.NoError(t, r.client.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: granted.rules()}))
	require.NoError(t, r.client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: meta.Name}},
	}))
	return meta.Name
}
