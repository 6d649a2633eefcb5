package vcluster_test

import (
	"cmp"
	"maps"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/vcluster"
)

// The vectors were recorded from vcluster's own code; each file names the commits.

type stringMap = map[string]string

const (
	managedBy        = "vcluster.loft.sh/managed-by"
	namespaceLabel   = "vcluster.loft.sh/namespace"
	rewrittenRelease = "vcluster.loft.sh/label-vc-x-a4d451ec23"
	// clashingNames is how the vectors label two Services that get one host name.
	clashingNames = "V1"
)

type setting struct {
	Mode, Vcluster, HostNamespace string
	Owner                         struct{ UID types.UID }
}

func (s setting) scheme() *vcluster.Scheme {
	mode := map[string]vcluster.Mode{"multi": vcluster.MultiNamespace}[s.Mode]
	return fixture.Must(
		vcluster.New(vcluster.Config{Name: s.Vcluster, HostNamespace: s.HostNamespace, Mode: mode, OwnerUID: s.Owner.UID}),
	)
}

// each runs the vectors of a file. corrections has an entry for each one that shows
// a defect, and for each in which we differ on purpose. Only names that clash are kept as they are.
func each[In, Out any](t *testing.T, file string, corrections map[string]func(*Out), test func(*testing.T, In, Out)) {
	for _, v := range fixture.Vectors[In, Out](file) {
		t.Run(v.ID, func(t *testing.T) {
			want := cmp.Or(v.Want, new(Out))
			if correct, ok := corrections[v.ID]; ok {
				correct(want)
			} else {
				require.Contains(t, []string{"", clashingNames}, v.Defect, "the right result is missing")
			}
			test(t, v.Input, *want)
		})
	}
}

func TestNames(t *testing.T) {
	type in struct {
		setting
		Namespace, Name string
	}
	type out struct {
		Namespace, Name string
		DNS1035         bool
	}
	each(t, "vcluster-names.json", nil, func(t *testing.T, in in, want out) {
		host := fixture.Must(in.scheme().Target(types.NamespacedName{Namespace: in.Namespace, Name: in.Name}))
		assert.Equal(t, want, out{host.Namespace, host.Name, len(validation.IsDNS1035Label(host.Name)) == 0})
	})
}

func TestLabelKeys(t *testing.T) {
	type in struct {
		setting
		Key string
	}
	type out struct{ ToHost, ToVirtual string }
	each(t, "vcluster-label-keys.json", nil, func(t *testing.T, in in, want out) {
		var got out
		got.ToHost, _ = in.scheme().TargetKey(in.Key)
		if key, ok := in.scheme().SourceKey(in.Key); ok {
			got.ToVirtual = key
		}
		assert.Equal(t, want, got)
	})
}

func TestLabelMaps(t *testing.T) {
	type in struct {
		setting
		Direction, Namespace string
		Metadata             bool
		Virtual, Host        stringMap
	}
	type out struct{ Map stringMap }
	each(t, "vcluster-label-maps.json", map[string]func(*out){
		"empty-selector":            func(want *out) { want.Map = nil },
		"back-host-has-own-release": func(want *out) { want.Map = stringMap{"app": "web", "release": "r1"} },
		// On purpose: a selector that a tenant wrote is always scoped.
		"host-selector-unscoped": func(want *out) {
			want.Map[managedBy] = "vc"
			want.Map[namespaceLabel] = "shop"
		},
		// On purpose: without its forged key, the selector would be wider.
		"reserved-keys-in-input": func(want *out) { want.Map = nil },
		// A copy starts from nothing. What the other side has already is left to Sync, as in TestMerge.
		"metadata-keeps-controlled-by": func(want *out) { delete(want.Map, "vcluster.loft.sh/controlled-by") },
		"back-with-existing":           func(want *out) { want.Map = stringMap{"app": "new"} },
	}, func(t *testing.T, in in, want out) {
		virtual, host := pairOf(in.scheme())
		var got stringMap
		switch {
		case in.Direction == "toVirtual":
			host.Spec.Selector = in.Host
			got = fixture.Must(translate.CopyBack(host, in.scheme().Options())).Spec.Selector
		case in.Metadata:
			got = translate.TargetLabels(in.scheme(), in.Namespace, in.Virtual)
		default:
			virtual.Spec.Selector = in.Virtual
			if host, err := translate.Copy(virtual, in.scheme().Options()); err == nil {
				got = host.Spec.Selector
			}
		}
		assert.Equal(t, want.Map, got)
	})
}

func TestServices(t *testing.T) {
	type in struct {
		setting
		Direction string
		Service   *corev1.Service
	}
	type out struct{ Service *corev1.Service }
	each(t, "vcluster-services.json", map[string]func(*out){
		"loadbalancer": func(want *out) {
			want.Service.Spec.HealthCheckNodePort = 0
			want.Service.Status = corev1.ServiceStatus{}
		},
		// On purpose: the families cross, or a borrowed address could be of another one.
		"clusterip-dual-stack": func(want *out) {
			want.Service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
			want.Service.Spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicyRequireDualStack)
		},
		"back": func(want *out) {
			want.Service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
			want.Service.Spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicySingleStack)
		},
		"back-block-deletion": func(want *out) { want.Service.Annotations = nil },
	}, func(t *testing.T, in in, want out) {
		copyOf := translate.Copy
		if in.Direction == "toVirtual" {
			copyOf = translate.CopyBack
		}
		assert.Equal(t, want.Service, fixture.Must(copyOf(in.Service, in.scheme().Options())))
	})
}

// pairOf returns shop/web and its host Service, with their metadata in sync.
func pairOf(scheme *vcluster.Scheme) (virtual, host *corev1.Service) {
	virtual = fixture.Web("uid: u1")
	return virtual, fixture.Must(translate.Copy(virtual, scheme.Options()))
}

// outcome is what Sync makes of a pair.
type outcome struct {
	virtual, host *corev1.Service
	isRecreated   bool
}

// settle runs passes over a pair that agreed as the old Services, and takes each body for stored.
func settle(t *testing.T, scheme *vcluster.Scheme, virtualOld, virtual, hostOld, host *corev1.Service) outcome {
	opts := scheme.Options()
	opts.CallerKeepsState = true
	old := translate.Pair{Key: shape.Key(virtual), Source: virtualOld, Target: hostOld, Now: fixture.Clock()}
	state := fixture.Must(translate.Sync(old, opts))[0].State
	got := outcome{virtual: virtual, host: host}
	for range synctest.MostPasses {
		pair := translate.Pair{
			Key:    shape.Key(virtual),
			Source: got.virtual,
			Target: got.host,
			State:  state,
			Now:    fixture.Clock(),
		}
		for _, p := range fixture.Must(translate.Sync(pair, opts)) {
			require.NoError(t, p.Plan.Err())
			state = p.State
			step := p.Plan.Steps[0]
			if p.Side == translate.Target {
				got.host = cmp.Or(step.Service, got.host)
			} else {
				got.virtual = cmp.Or(step.Service, got.virtual)
				got.isRecreated = got.isRecreated || step.Action == plan.Recreate
			}
		}
	}
	return got
}

func TestMerge(t *testing.T) {
	type in struct {
		setting
		Map                                string
		VirtualOld, Virtual, HostOld, Host stringMap
	}
	type out struct{ Virtual, Host stringMap }
	reachesVirtual := func(want *out) { want.Virtual["h"] = "1" }
	each(t, "vcluster-merge.json", map[string]func(*out){
		"labels-different-keys":             reachesVirtual,
		"annotations-different-keys":        reachesVirtual,
		"labels-host-changes-rewritten-key": func(want *out) { *want = out{stringMap{"release": "r2"}, stringMap{rewrittenRelease: "r2"}} },
		"labels-forged-rewritten-key":       func(want *out) { delete(want.Host, rewrittenRelease) },
	}, func(t *testing.T, in in, want out) {
		mapOf := func(svc *corev1.Service) *stringMap {
			return map[string]*stringMap{"labels": &svc.Labels, "annotations": &svc.Annotations}[in.Map]
		}
		// Some vectors leave out the bookkeeping that makes a host Service ours.
		with := func(base *corev1.Service, entries stringMap) *corev1.Service {
			svc := base.DeepCopy()
			for key, value := range entries {
				*mapOf(svc) = keys.Put(*mapOf(svc), key, value)
			}
			return svc
		}
		v, h := pairOf(in.scheme())
		got := settle(t, in.scheme(), with(v, in.VirtualOld), with(v, in.Virtual), with(h, in.HostOld), with(h, in.Host))
		assert.Equal(t, want.Virtual, *mapOf(got.virtual))
		assert.True(t, maps.Equal(*mapOf(with(h, want.Host)), *mapOf(got.host)), "%v", *mapOf(got.host))
	})
}

func TestSync(t *testing.T) {
	type in struct {
		setting
		VirtualOld, Virtual, HostOld, Host corev1.Service
	}
	type out struct {
		Action        string
		Virtual, Host corev1.Service
	}
	each(t, "vcluster-sync.json", map[string]func(*out){
		"ports-conflict": func(want *out) {
			want.Virtual.Spec.Ports[0].NodePort = 31000
			want.Host = want.Virtual
		},
		"unmerged-field":  func(want *out) { want.Host = want.Virtual },
		"to-externalname": func(want *out) { want.Host = want.Virtual },
		// vcluster leaves the edit to its next pass.
		"cluster-ip-differs": func(want *out) { want.Host = want.Virtual },
		// The server clears the host's own status as it leaves LoadBalancer.
		"leave-loadbalancer": func(want *out) { want.Virtual.Status = corev1.ServiceStatus{} },
	}, func(t *testing.T, in in, want out) {
		v, h := pairOf(in.scheme())
		named := func(svc corev1.Service, as *corev1.Service) *corev1.Service {
			svc.ObjectMeta = as.ObjectMeta
			return &svc
		}
		got := settle(t, in.scheme(), named(in.VirtualOld, v), named(in.Virtual, v), named(in.HostOld, h), named(in.Host, h))
		assert.Equal(t, want.Action == "recreateVirtual", got.isRecreated)
		// A body also spells out the defaults and the family of its address.
		spelledOut := cmpopts.IgnoreFields(corev1.Service{}, "ObjectMeta", "Spec.IPFamilies")
		assert.Empty(t, gocmp.Diff(apiserver.Defaulted(&want.Virtual), apiserver.Defaulted(got.virtual), spelledOut))
		assert.Empty(t, gocmp.Diff(apiserver.Defaulted(&want.Host), apiserver.Defaulted(got.host), spelledOut))
	})
}
