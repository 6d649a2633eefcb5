package translate_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
)

func TestUntrusted(t *testing.T) {
	const claims = lb + ", externalIPs: [192.0.2.1, 198.51.100.1], loadBalancerIP: 192.0.2.2, " +
		"annotations: {lb.example.com/id: x, prometheus.io/port: x}"
	strict := options{Untrusted: &translate.Untrusted{Types: synctest.AllTypes()}}
	noNodePorts := options{Untrusted: &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeClusterIP}}}
	tell(t, []story{
		{"no address or annotation crosses by default", strict, []act{
			synced(claims), has(target, lb), has(source, claims),
		}},
		{
			"what is allowed crosses",
			options{Untrusted: &translate.Untrusted{
				Types:       synctest.AllTypes(),
				Annotations: []string{"prometheus.io/*"},
				Addresses:   []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")},
			}},
			[]act{synced(claims), has(target, lb+", externalIPs: [198.51.100.1], annotations: {prometheus.io/port: x}")},
		},
		{"the target's own annotations are neither shown nor touched", strict, []act{
			synced(""), annotate(target, "id: host"), settles(steps{updateTarget}), has(source, ""),
			annotate(source, "id: tenant"), settles(), annotate(source, "id: null"), settles(),
			has(target, "annotations: {id: host}"),
		}},
		{"turning the preset on takes off what the source gave, and not what the target did", options{}, []act{
			synced(claims), annotate(target, "id: host"), settles(updateBoth),
			reconfigure("the preset", func(o *options) { o.Untrusted = strict.Untrusted }),
			settles(steps{updateTarget}), has(target, lb+", annotations: {id: host}"),
		}},
		{"a source of another type gets no target", noNodePorts, []act{
			put(source, "type: NodePort"), stops(`spec.type: Unsupported value: "NodePort"`, invalidSource), isGone(target),
		}},
		{"a change to another type leaves the target, which still goes with its source", noNodePorts, []act{
			synced(""), spec(source, lb), stops("spec.type", invalidSource), has(target, ""),
			remove(source), settles(steps{deleteTarget}),
		}},
		{"an adopted selector is scoped", options{Untrusted: strict.Untrusted, Adopt: true}, []act{
			put(target, ""), put(source, ""), settles(steps{updateTarget}), selects(target, "app: web, "+scope),
		}},
	})
}

// allowing returns the preset for every type, with whatever else the function allows.
func allowing(more func(*translate.Untrusted)) *translate.Untrusted {
	preset := &translate.Untrusted{Types: synctest.AllTypes()}
	if more != nil {
		more(preset)
	}
	return preset
}

func usePreset(preset *translate.Untrusted) act {
	return reconfigure("another preset", func(o *options) { o.Untrusted = preset })
}

func TestThePresetOpensNoLoadBalancer(t *testing.T) {
	const (
		internal   = "type: LoadBalancer, annotations: {service.beta.kubernetes.io/aws-load-balancer-internal: 'true'}"
		unknown    = "type: LoadBalancer, annotations: {service.beta.kubernetes.io/new-cloud-vpc-only: 'true'}"
		annotated  = "type: LoadBalancer, annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 10.0.0.0/8}"
		classed    = "type: LoadBalancer, loadBalancerClass: example.com/a"
		couldOpen  = "could be open to more clients"
		addUnknown = "service.beta.kubernetes.io/new-cloud-vpc-only: 'true'"
	)
	strict := options{Untrusted: allowing(nil)}
	refused := func(fields string) []act {
		return []act{put(source, fields), stops(couldOpen, invalidSource), isGone(target)}
	}
	tell(t, []story{
		{"Kubernetes' annotation for source ranges crosses", strict, []act{synced(annotated), bothHave(annotated)}},
		{"one that would lose a known annotation is refused", strict, refused(internal)},
		{"one that would lose any annotation of a cloud is refused", strict, refused(unknown)},
		{
			"one that would lose an annotation which sounds closing is refused",
			strict,
			refused("type: LoadBalancer, annotations: {lb.example.com/internal: x}"),
		},
		{"one that would lose its class is refused", strict, refused(classed)},
		{"one that would lose a private address is refused", strict, refused(lb + ", loadBalancerIP: 10.0.0.5")},
		{"a running one keeps its private address, even if its source asks for another", options{}, []act{
			synced(lb + ", loadBalancerIP: 10.0.0.5"), usePreset(strict.Untrusted), settlesSomehow,
			has(target, lb+", loadBalancerIP: 10.0.0.5"),
			spec(source, "loadBalancerIP: 10.0.0.6"), rests(stops(couldOpen, invalidSource)),
			has(target, lb+", loadBalancerIP: 10.0.0.5"),
		}},
		{"it loses that address once its source asks for none", options{}, []act{
			synced(lb + ", loadBalancerIP: 10.0.0.5"), usePreset(strict.Untrusted), settlesSomehow,
			spec(source, "loadBalancerIP: null"), settlesSomehow, has(target, lb),
		}},
		{
			"one that would lose its ranges by a direction is refused",
			options{Untrusted: strict.Untrusted, Directions: directions{plan.FieldAnnotations: translate.NeitherWay}},
			refused(annotated),
		},
		{
			"an allowed class crosses",
			options{Untrusted: allowing(func(u *translate.Untrusted) { u.Classes = []string{"example.com/a"} })},
			[]act{synced(classed), bothHave(classed)},
		},
		{"a hook makes up for what is withheld", options{Untrusted: strict.Untrusted, TargetHook: makeInternal}, []act{
			synced("type: LoadBalancer, annotations: {lb.example.com/internal: x}"),
			has(target, "type: LoadBalancer, annotations: {lb.example.com/internal: 'true'}"),
		}},
		{
			"another type only loses the annotation",
			strict,
			[]act{synced("annotations: {" + addUnknown + "}"), has(target, "")},
		},
		{"a running one keeps its annotation, and goes on syncing", options{}, []act{
			synced(internal), usePreset(strict.Untrusted), settlesSomehow, bothHave(internal),
			spec(source, "ports: [{port: 81}]"), settles(steps{updateTarget}), bothHave(internal + ", ports: [{port: 81}]"),
		}},
		{"a running one keeps its class, and goes on syncing", options{}, []act{
			synced(classed), asOfTheLastRelease, usePreset(strict.Untrusted), settles(steps{updateTarget}),
			label(source, "a: x"), settles(steps{updateTarget}), bothHave(classed + ", labels: {a: x}"),
		}},
		{"one whose source becomes private is closed, and comes back with the source", strict, []act{
			synced(lb), patch(target, "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}"), settles(steps{statusSource}),
			annotate(source, "service.beta.kubernetes.io/aws-load-balancer-internal: 'true'"),
			stops(couldOpen, updateTarget, invalidSource), stops(couldOpen, statusSource, invalidSource),
			has(target, ""), has(source, internal), replace(lb), settles(steps{updateTarget}), bothHave(lb),
		}},
		{"a refused one takes narrower ranges, and drops them with the source", strict, []act{
			synced(lb), annotate(source, addUnknown), rests(stops(couldOpen, invalidSource)),
			spec(source, "loadBalancerSourceRanges: [10.0.0.0/8]"), stops(couldOpen, updateTarget, invalidSource),
			has(target, "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]"),
			replace(lb), settles(steps{updateTarget}), bothHave(lb),
		}},
		{"a refused one is not opened", strict, []act{
			synced(annotated), replace(unknown), rests(stops(couldOpen, invalidSource)),
		}},
		{"one that the last release opened is reported, and not closed by the upgrade", strict, []act{
			synced(lb), asOfTheLastRelease, replace(internal), rests(stops(couldOpen, invalidSource)),
		}},
	})
}

func TestThePresetAndKeys(t *testing.T) {
	strict := options{Untrusted: allowing(nil)}
	teams := options{Untrusted: allowing(func(u *translate.Untrusted) {
		u.Labels = []string{"example.com/*"}
		u.Annotations = []string{"id", "networking.gke.io/*"}
	})}
	tell(t, []story{
		{"a label with a prefix crosses only if it is listed", teams, []act{
			synced("labels: {a: x, example.com/team: x, app.kubernetes.io/name: web, istio.io/global: x, other.example/a: x}"),
			has(target, "labels: {a: x, example.com/team: x, app.kubernetes.io/name: web}"),
		}},
		{"a label of app.kubernetes.io that a component obeys does not", strict, []act{
			synced("labels: {app.kubernetes.io/name: aws-load-balancer-controller}"), has(target, ""),
		}},
		{"a selector is not affected", strict, []act{
			synced("selector: {example.com/a: x}"), selects(target, "example.com/a: x, "+scope),
		}},
		{"a label that is no longer listed is taken off", teams, []act{
			synced("labels: {example.com/team: x}"), usePreset(strict.Untrusted), settles(steps{updateTarget}), has(target, ""),
		}},
		{"a label that the last release let cross is frozen, unless it reaches other tenants", options{}, []act{
			synced("labels: {example.com/team: a, topology.istio.io/network: a}"), asOfTheLastRelease,
			usePreset(strict.Untrusted), settles(steps{updateTarget}), has(target, "labels: {example.com/team: a}"),
			label(source, "example.com/team: b"), settles(), has(target, "labels: {example.com/team: a}"),
		}},
		{
			"Argo CD's label that the last release let cross is taken off",
			options{Directions: directions{plan.FieldKey(plan.FieldLabels, "app.kubernetes.io/instance"): translate.BothWays}},
			[]act{
				synced("labels: {app.kubernetes.io/instance: a}"), asOfTheLastRelease,
				reconfigure("the preset alone", func(o *options) { o.Untrusted, o.Directions = strict.Untrusted, nil }),
				settles(steps{updateTarget}), has(target, ""),
			},
		},
		{"the host's own keys stay, whatever the tenant sets or removes", teams, []act{
			synced(""), label(target, "pool: host"), annotate(target, "id: host"), settlesSomehow,
			label(source, "pool: tenant"), annotate(source, "id: host"), settlesSomehow, restart,
			label(source, "pool: other"), settlesSomehow, has(target, "labels: {pool: host}, annotations: {id: host}"),
			replace(""), settlesSomehow, has(target, "labels: {pool: host}, annotations: {id: host}"),
		}},
		{"the tenant's key crosses once the host drops its own", strict, []act{
			synced(""), label(target, "pool: host"), label(source, "pool: tenant"), settlesSomehow,
			label(target, "pool: null"), settles(steps{updateTarget}), has(target, "labels: {pool: tenant}"),
		}},
		{"the host's key gives way to one that closes further", teams, []act{
			synced(lb), annotate(target, "networking.gke.io/load-balancer-type: External"), settlesSomehow,
			annotate(source, "networking.gke.io/load-balancer-type: Internal"), settles(steps{updateTarget}),
			bothHave("type: LoadBalancer, annotations: {networking.gke.io/load-balancer-type: Internal}"),
		}},
	})
}

func TestForbiddenValuesAreTakenOff(t *testing.T) {
	const claims = "externalIPs: [192.0.2.1], labels: {istio.io/global: x}, annotations: {a: x}"
	onlyClusterIP := &translate.Untrusted{Types: []corev1.ServiceType{corev1.ServiceTypeClusterIP}}
	tell(t, []story{
		{"a refused pair", options{}, []act{
			synced("type: NodePort, " + claims), annotate(target, "own: x"), settles(updateBoth), usePreset(onlyClusterIP),
			stops("spec.type", updateTarget, invalidSource), has(target, "type: NodePort, annotations: {own: x}"),
			stops("spec.type", invalidSource),
		}},
		{"an adopted pair", options{Untrusted: onlyClusterIP, Adopt: true}, []act{
			put(source, claims), put(target, claims), annotate(target, "own: x"),
			settles(steps{updateTarget}), has(target, "annotations: {own: x}"),
		}},
		{"a pair that is taken over as it stands", options{Untrusted: onlyClusterIP, Adopt: true, AssumeAgreed: true}, []act{
			put(source, claims), put(target, claims), settles(steps{updateTarget}), has(target, ""),
		}},
		{"a refused pair that is up for adoption", options{Untrusted: onlyClusterIP, Adopt: true}, []act{
			put(source, "type: NodePort, "+claims), put(target, "type: NodePort, "+claims),
			stops("spec.type", updateTarget, invalidSource), has(target, "type: NodePort"),
		}},
	})
}

func TestThePresetAndTheHost(t *testing.T) {
	strict := options{Untrusted: allowing(nil)}
	nodePorts := func(direction translate.Direction) options {
		return options{Untrusted: strict.Untrusted, Directions: directions{plan.FieldNodePorts: direction}}
	}
	tell(t, []story{
		{
			"a tenant does not choose a node port",
			nodePorts(translate.BothWays),
			[]act{
				synced(
					"type: NodePort",
				),
				spec(source, nodePort(30443)),
				settlesSomehow,
				bothHave("type: NodePort, " + nodePort(31501)),
			},
		},
		{"it does where node ports travel to the target", nodePorts(translate.ToTarget), []act{
			synced("type: NodePort, " + nodePort(30443)), bothHave("type: NodePort, " + nodePort(30443)),
		}},
		{"a source in kube-system gets no target there", strict, []act{
			{"the source is in kube-system", func(w *world) {
				w.Key = fixture.Key("kube-system/web")
				require.NoError(w, w.servers[source].Seed(fixture.Service("kube-system/web", "")))
			}},
			stops("Kubernetes itself", invalidSource),
		}},
		{
			"a name in kube-system does not lead to the host's",
			strict,
			[]act{
				put(
					source,
					"type: ExternalName, externalName: kube-dns.kube-system.svc",
				),
				stops("points into a cluster", invalidSource),
			},
		},
		{"a conflict names no other tenant", strict, []act{
			synced(""),
			reconfigure("another tenant", func(o *options) { o.Scheme = fixture.Must(translate.OneToOneScheme("blue", "")) }),
			stops("belongs to someone else", conflictTarget),
		}},
		{"the host's conditions stay there", strict, []act{
			synced(lb), edit(target, "it gets an address and a condition", func(svc *corev1.Service) {
				svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
				svc.Status.Conditions = []metav1.Condition{
					{
						Type:               "Ready",
						Status:             metav1.ConditionTrue,
						Reason:             "Pool",
						Message:            "shared with blue",
						LastTransitionTime: metav1.NewTime(fixture.Clock()),
					},
				}
			}),
			settles(steps{statusSource}), has(source, "type: LoadBalancer, ingress: [{hostname: lb.example.com}]"),
		}},
	})
}

func TestWithheld(t *testing.T) {
	svc := fixture.Web("externalIPs: [192.0.2.1, 192.0.02.1], loadBalancerIP: 198.51.100.1, " +
		"annotations: {a: x, allowed: x, svckit/received: x, kubectl.kubernetes.io/last-applied-configuration: x}")
	opts := options{Scheme: flat("red"), Untrusted: &translate.Untrusted{
		Types:       synctest.AllTypes(),
		Annotations: []string{"allowed"},
		Addresses:   []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
	}}
	want := []string{"metadata.annotations[a]", "spec.externalIPs[1]", "spec.loadBalancerIP"}
	assert.Equal(t, want, fixture.Paths(translate.Withheld(svc, opts)))
	assert.Empty(t, translate.Withheld(svc, options{Trusted: true, Scheme: flat("red")}))
}

func TestExternalNames(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		name, domain, externalName string
		trusted, untrusted         string
	}{
		{"a Service", "", "db.shop.svc.cluster.local", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"a final dot", "", "db.shop.svc.cluster.local.", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"no domain", "", "db.shop.svc", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"one pod of a Service", "", "a.db.shop.svc", "a.db.edge.svc.cluster.local", "a.db.edge.svc.cluster.local"},
		{"the target's domain", "host.test", "db.shop.svc.host.test", "db.edge.svc.host.test", "db.edge.svc.host.test"},
		{"the default domain", "host.test", "db.shop.svc.cluster.local", "db.edge.svc.host.test", "db.edge.svc.host.test"},
		{"a namespace without targets", "", "db.other.svc", "db.other.svc", refused},
		{"a pod's address", "", "1-2-3-4.shop.pod.cluster.local", "1-2-3-4.shop.pod.cluster.local", refused},
		{"a short name", "", "db", "db", refused},
		{"an IP address", "", "192.0.2.1", "192.0.2.1", refused},
		{"a Service by its namespace", "", "db.shop", "db.edge.svc.cluster.local", "db.edge.svc.cluster.local"},
		{"a Service or an outside host", "", "db.other", "db.other", refused},
		{"an outside host by its final dot", "", "db.shop.", "db.shop.", "db.shop."},
		{"a Service in another domain", "", "db.red.svc.corp.example", "db.red.svc.corp.example", refused},
		{"a pod in another domain", "", "1-2-3-4.red.pod.corp.example", "1-2-3-4.red.pod.corp.example", refused},
		{"an outside host by its top-level domain", "", "example.com", "example.com", "example.com."},
		{"an outside name", "", "svc.example.com", "svc.example.com", "svc.example.com."},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := fixture.Web("type: ExternalName, externalName: " + c.externalName)
			opts := options{
				Scheme:        fixture.Must(translate.TableScheme("red", map[string]string{"shop": "edge"})),
				ClusterDomain: c.domain,
				Trusted:       true,
			}
			assert.Equal(t, c.externalName, fixture.Must(translate.Copy(svc, opts)).Spec.ExternalName, "by default")

			opts.TranslateExternalName = true
			assert.Equal(t, c.trusted, fixture.Must(translate.Copy(svc, opts)).Spec.ExternalName)

			opts.TranslateExternalName = false
			opts.Untrusted = &translate.Untrusted{Types: synctest.AllTypes()}
			copied, err := translate.Copy(svc, opts)
			if c.untrusted == refused {
				assert.Equal(t, []string{"spec.externalName"}, fixture.InvalidPaths(err))
			} else {
				assert.Equal(t, c.untrusted, fixture.Must(copied, err).Spec.ExternalName)
			}
		})
	}
	tell(t, []story{{"a translated name does not come back", options{
		Scheme:                fixture.Must(translate.OneToOneScheme("red", "red-")),
		TranslateExternalName: true,
	}, []act{
		synced("type: ExternalName, externalName: db.shop.svc"), spec(target, "externalName: db.red-edge.svc"),
		settles(steps{updateTarget}), has(source, "type: ExternalName, externalName: db.shop.svc"),
	}}})
}

// The preset gives a name that no search path completes, or that of the tenant's own target.
func FuzzExternalName(f *testing.F) {
	seeds := []string{
		"db.shop", "a.db.shop.svc.cluster.local.", "db.edge.svc.corp.example", "example.com", "127.1", "",
		"~.~", "~a#.~example.com", "~a~.shop.svc", "db.~a~.svc", "~a~.db.shop.svc", "db.shop~.svc~", "~\x00~",
	}
	opts := options{
		Scheme:    fixture.Must(translate.TableScheme("red", map[string]string{"shop": "edge"})),
		Untrusted: allowing(nil),
	}
	template := fixture.Web("type: ExternalName, externalName: example.com")
	fixture.FuzzInLinearMemory(f, 200, seeds, func(t *testing.T, name string) {
		svc := template.DeepCopy()
		svc.Spec.ExternalName = name
		if mirror, err := translate.Mirror(
			svc,
			fixture.Key("edge/web"),
			translate.MirrorOptions{Cluster: "east"},
		); err == nil {
			require.Equal(t, name, mirror.Spec.ExternalName)
		}
		copied, err := translate.Copy(svc, opts)
		if err != nil {
			require.Equal(t, []string{"spec.externalName"}, fixture.InvalidPaths(err))
			return
		}
		if got := copied.Spec.ExternalName; !strings.HasSuffix(got, ".edge.svc.cluster.local") {
			require.Equal(t, strings.TrimSuffix(name, ".")+".", got)
			require.False(t, strings.HasSuffix(got, ".cluster.local."), "%.200q", got)
		}
	})
}
