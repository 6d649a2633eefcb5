package servicegen_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/servicegen/strategic"
)

// These tests model the Service sets and rules of four operators. They follow
// descriptions of their source; the operators themselves were not run.

// step is what a plan does to the Service of that name.
type step struct {
	action plan.Action
	name   string
}

func stepsOf(p plan.Plan) []step {
	var steps []step
	for _, s := range p.Steps {
		steps = append(steps, step{s.Action, s.Key.Name})
	}
	return steps
}

// operator is how one of them would use svckit.
type operator struct {
	selector  keys
	templates []servicegen.Template
	// overridable names the Service that takes a user's override.
	overridable string
	rules       servicegen.OverrideOptions
	// isStrategic is true if the operator merges an override as a strategic merge patch.
	isStrategic bool
	options     plan.Options
	// client has only the verbs that its RBAC grants.
	client func(*servicetest.Server) apply.Funcs
}

func allVerbs(s *servicetest.Server) apply.Funcs {
	return apply.Funcs{
		GetFunc: s.Get, ListFunc: s.List, UncachedReader: s,
		CreateFunc: s.Create, DryRunCreateFunc: s.DryRunCreate, UpdateFunc: s.Update, DeleteFunc: s.Delete,
	}
}

func getCreateUpdate(s *servicetest.Server) apply.Funcs {
	return apply.Funcs{
		GetFunc:        s.Get,
		UncachedReader: apply.Funcs{GetFunc: s.Get},
		CreateFunc:     s.Create,
		UpdateFunc:     s.Update,
	}
}

func cloudNativePG() operator {
	ports := spec("ports: [{name: postgres, port: 5432}]")
	labels := keys{"cnpg.io/cluster": "main"}
	role := func(suffix, key, value string) servicegen.Template {
		return servicegen.Template{Suffix: suffix, Labels: labels, Spec: ports, ExtraSelector: keys{key: value}}
	}
	return operator{
		selector: labels,
		templates: []servicegen.Template{
			role("-rw", "cnpg.io/instanceRole", "primary"),
			role("-ro", "cnpg.io/instanceRole", "replica"),
			role("-r", "cnpg.io/podRole", "instance"),
		},
		overridable: "main-rw",
		rules: servicegen.OverrideOptions{
			Ports:  servicegen.PortsByName,
			Reject: []plan.Field{plan.FieldSelector},
			Ignore: []plan.Field{plan.FieldKey(plan.FieldLabels, "cnpg.io/cluster")},
		},
		options: plan.Options{Ownership: ownership.Policy{Marker: ownership.Labels(labels)}, Prune: true},
		client:  allVerbs,
	}
}

func elastic() operator {
	return operator{
		selector: keys{"cluster-name": "main"},
		templates: []servicegen.Template{
			{Suffix: "-es-internal-http", Spec: spec("ports: [{name: https, port: 9200}]")},
			{
				Suffix: "-es-transport",
				Spec:   spec("clusterIP: None, publishNotReadyAddresses: true, ports: [{name: tls-transport, port: 9300}]"),
			},
		},
		overridable: "main-es-transport",
		rules:       servicegen.OverrideOptions{Ports: servicegen.PortsReplace, Allow: []plan.Field{plan.FieldSelector}},
		options: plan.Options{
			Ownership: ownership.Policy{Takeover: ownership.Adopt},
			Recreate:  plan.RecreateAlways,
			Prune:     true,
		},
		client: allVerbs,
	}
}

func rabbitMQ() operator {
	return operator{
		selector: keys{"app.kubernetes.io/name": "main"},
		templates: []servicegen.Template{
			{
				Spec: spec(
					"ports: [{name: amqp, port: 5672, appProtocol: amqp}, {name: management, port: 15672, appProtocol: http}]",
				),
			},
			{Suffix: "-nodes", Spec: spec("clusterIP: None, publishNotReadyAddresses: true, ports: [{name: epmd, port: 4369}]")},
		},
		overridable: "main",
		isStrategic: true,
		rules:       servicegen.OverrideOptions{Allow: []plan.Field{plan.FieldSelector}},
		options:     plan.Options{Ownership: ownership.Policy{Marker: ownership.NoMarker(), Takeover: ownership.Adopt}},
		client:      getCreateUpdate,
	}
}

const meshPorts = "ports: [{name: web, port: 9093, targetPort: web}, {name: tcp-mesh, port: 9094}, {name: udp-mesh, port: 9094, protocol: UDP}]"

func prometheusOperator() operator {
	return operator{
		selector:    keys{"app.kubernetes.io/name": "alertmanager"},
		templates:   []servicegen.Template{{Name: "alertmanager-operated", Spec: spec("clusterIP: None, " + meshPorts)}},
		overridable: "alertmanager-operated",
		options: plan.Options{
			Ownership: ownership.Policy{Reference: ownership.Shared, Marker: ownership.NoMarker(), Takeover: ownership.Adopt},
		},
		client: getCreateUpdate,
	}
}

func (o operator) build(user servicegen.Override) ([]*corev1.Service, error) {
	w := servicegen.Workload{
		Namespace: fixture.Namespace,
		Name:      "main",
		Selector:  &metav1.LabelSelector{MatchLabels: o.selector},
	}
	services, err := servicegen.Generate(w, servicegen.Options{Services: o.templates})
	applyOverride := servicegen.ApplyOverride
	if o.isStrategic {
		applyOverride = strategic.ApplyOverride
	}
	for i, svc := range services {
		if svc.Name == o.overridable {
			services[i], err = applyOverride(svc, user, o.rules)
		}
	}
	return services, err
}

func TestOperatorsTakeOverTheirServices(t *testing.T) {
	controlled := ", " + fixture.ControlledBy("main")
	cnpg := func(name, selector, fields string) string {
		return fmt.Sprintf(
			"%s: labels: {cnpg.io/cluster: main}, selector: {cnpg.io/cluster: main, %s}, %s",
			name,
			selector,
			fields,
		)
	}
	const postgres = "ports: [{name: postgres, port: 5432}]"
	replicas := []string{
		cnpg("main-ro", "cnpg.io/instanceRole: replica", postgres+controlled),
		cnpg("main-r", "cnpg.io/podRole: instance", postgres+controlled),
	}
	const es = "selector: {cluster-name: main}, "
	const rabbit = "selector: {app.kubernetes.io/name: main}, "
	esInternal := "main-es-internal-http: " + es + "ports: [{name: https, port: 9200}]" + controlled
	rabbitNodes := "main-nodes: " + rabbit + "clusterIP: None, publishNotReadyAddresses: true, ports: [{name: epmd, port: 4369}]"
	const sharers = ", ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: other, uid: other-uid}"
	const operated = "alertmanager-operated: selector: {app.kubernetes.io/name: alertmanager}, clusterIP: None, "

	for _, c := range []struct {
		name     string
		operator operator
		user     servicegen.Override
		// live is what the operator's own code left.
		live    []string
		steps   []step
		refusal string
	}{
		{
			name:     "CloudNativePG, with a user's load balancer and an extra that is no longer listed",
			operator: cloudNativePG(),
			user:     servicegen.Override{Labels: keys{"cnpg.io/cluster": "forged"}, Spec: spec("type: LoadBalancer, ports: [{name: postgres, port: 6432}]")},
			live: append([]string{
				cnpg("main-rw", "cnpg.io/instanceRole: primary", "type: LoadBalancer, annotations: {cnpg.io/lastAppliedSpec: '{}'}, ports: [{name: postgres, port: 6432, targetPort: 5432}]"+controlled),
				cnpg("extra", "a: b", postgres+controlled),
			}, replicas...),
			steps: []step{{plan.Update, "main-rw"}, {plan.Update, "main-ro"}, {plan.Update, "main-r"}, {plan.Delete, "extra"}},
		},
		{
			name:     "CloudNativePG knows its cluster by name, and refuses another's Service",
			operator: cloudNativePG(),
			live: []string{
				cnpg("main-rw", "cnpg.io/instanceRole: primary", postgres+", ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: main, uid: old, controller: true}]"),
				cnpg("main-ro", "a: b", postgres+", "+fixture.ControlledBy("other")),
			},
			steps:   []step{{plan.Update, "main-rw"}, {plan.Conflict, "main-ro"}, {plan.Create, "main-r"}},
			refusal: "belongs to",
		},
		{
			name:     "CloudNativePG rejects a user's selector",
			operator: cloudNativePG(),
			user:     servicegen.Override{Spec: spec("selector: {a: b}")},
			refusal:  "may not be overridden",
		},
		{
			name:     "Elastic's transport is headless by default",
			operator: elastic(),
			live:     []string{esInternal, "main-es-transport: " + es + "clusterIP: None, publishNotReadyAddresses: true, ports: [{name: tls-transport, port: 9300}]"},
			steps:    []step{{plan.Update, "main-es-internal-http"}, {plan.Update, "main-es-transport"}},
		},
		{
			name:     "Elastic's user wins the type, the selector and all ports, and server values stay",
			operator: elastic(),
			user:     servicegen.Override{Spec: spec("type: LoadBalancer, externalTrafficPolicy: Local, selector: {role: master}, ports: [{name: a, port: 1}, {name: b, port: 2}]")},
			live: []string{esInternal, "main-es-transport: type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerClass: injected, ipFamilyPolicy: PreferDualStack, " +
				"selector: {role: master}, publishNotReadyAddresses: true, ports: [{name: a, port: 1}, {name: b, port: 2}]" + controlled},
			steps: []step{{plan.Update, "main-es-internal-http"}, {plan.Update, "main-es-transport"}},
		},
		{
			name:     "RabbitMQ merges a port by number, and keeps live's order",
			operator: rabbitMQ(),
			user:     servicegen.Override{Annotations: keys{"a": "b"}, Spec: spec("type: NodePort, ipFamilyPolicy: PreferDualStack, ports: [{port: 5672, nodePort: 30672}]")},
			live: []string{rabbitNodes, "main: " + rabbit + "type: NodePort, ipFamilyPolicy: PreferDualStack, annotations: {a: b}, " +
				"ports: [{name: management, port: 15672, appProtocol: http}, {name: amqp, port: 5672, appProtocol: amqp, nodePort: 30672}]" + controlled},
			steps: []step{{plan.Update, "main"}, {plan.Update, "main-nodes"}},
		},
		{
			name:     "RabbitMQ adds a user's selector to its own",
			operator: rabbitMQ(),
			user:     servicegen.Override{Spec: spec("selector: {zone: a}")},
			live: []string{rabbitNodes, "main: selector: {app.kubernetes.io/name: main, zone: a}, " +
				"ports: [{name: amqp, port: 5672, appProtocol: amqp}, {name: management, port: 15672, appProtocol: http}]" + controlled},
			steps: []step{{plan.Update, "main"}, {plan.Update, "main-nodes"}},
		},
		{
			name:     "prometheus-operator shares one Service among its resources",
			operator: prometheusOperator(),
			live:     []string{operated + meshPorts + sharers + ", {apiVersion: example.com/v1, kind: Shop, name: main, uid: main-uid}]"},
			steps:    []step{{plan.None, "alertmanager-operated"}},
		},
		{
			name:     "prometheus-operator joins the others",
			operator: prometheusOperator(),
			live:     []string{operated + meshPorts + sharers + "]"},
			steps:    []step{{plan.Update, "alertmanager-operated"}},
		},
		{
			name:     "prometheus-operator's sharers cannot overwrite each other's port name",
			operator: prometheusOperator(),
			user:     servicegen.Override{Spec: spec("ports: [{name: ui, port: 9093}]")},
			live:     []string{operated + meshPorts + sharers + "]"},
			steps:    []step{{plan.Conflict, "alertmanager-operated"}},
			refusal:  "shared with",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			require.NoError(t, server.Seed(fixture.Services(c.live...)...))
			client := c.operator.client(server)
			opts := c.operator.options
			opts.Owner = fixture.Owner("main")

			var result apply.Result
			desired, err := c.operator.build(c.user)
			if err == nil {
				p := fixture.Must(apply.Plan(t.Context(), client, desired, opts))
				assert.Equal(t, c.steps, stepsOf(p))
				result, err = apply.Run(t.Context(), client, p)
				assert.Len(t, server.Writes(), p.Writes())
				assert.Zero(t, fixture.Must(apply.Plan(t.Context(), client, desired, opts)).Writes())
			}
			if c.refusal == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.refusal)
			}
			for _, outcome := range result.Outcomes {
				if before, after := outcome.Step.Live, outcome.Stored; before != nil && after != nil {
					assert.Equal(t, before.UID, after.UID)
					assert.Equal(t, before.Spec, after.Spec)
				}
			}
		})
	}
}
