package translate_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/synctest"
	"github.com/svckit/svckit/internal/mergepatch"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/portdiff"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
	"github.com/svckit/svckit/translate"
)

// The tests of Sync are stories: lists of things that happen to one pair, and of what
// is then expected.

const (
	source = translate.Source
	target = translate.Target
	lb     = "type: LoadBalancer"
)

type (
	options    = translate.Options
	directions = map[plan.Field]translate.Direction
	// steps are those of one pass.
	steps = []synctest.Step
)

var (
	createSource   = synctest.Step{Action: plan.Create, Side: source}
	createTarget   = synctest.Step{Action: plan.Create, Side: target}
	updateSource   = synctest.Step{Action: plan.Update, Side: source}
	updateTarget   = synctest.Step{Action: plan.Update, Side: target}
	recreateSource = synctest.Step{Action: plan.Recreate, Side: source}
	recreateTarget = synctest.Step{Action: plan.Recreate, Side: target}
	deleteSource   = synctest.Step{Action: plan.Delete, Side: source}
	deleteTarget   = synctest.Step{Action: plan.Delete, Side: target}
	waitSource     = synctest.Step{Action: plan.Wait, Side: source}
	waitTarget     = synctest.Step{Action: plan.Wait, Side: target}
	blockedSource  = synctest.Step{Action: plan.Blocked, Side: source}
	blockedTarget  = synctest.Step{Action: plan.Blocked, Side: target}
	statusSource   = synctest.Step{Action: plan.Status, Side: source}
	invalidSource  = synctest.Step{Action: plan.Invalid, Side: source}
	invalidTarget  = synctest.Step{Action: plan.Invalid, Side: target}
	conflictTarget = synctest.Step{Action: plan.Conflict, Side: target}

	updateBoth = steps{updateSource, updateTarget}
)

var errDown = errors.New("the server is down")

// world is shop/web of tenant red, and its target of the same name in a cluster
// that has the upper half of the source's range.
type world struct {
	*testing.T
	synctest.Link
	servers map[translate.Side]*servicetest.Server
	// webhooks are asked about each write on a side.
	webhooks map[translate.Side]func(*corev1.Service) error
	// cached is what a cache that has stopped shows of a side.
	cached map[translate.Side]*corev1.Service
	backup *corev1.Service
}

func newWorld(t *testing.T, opts options) *world {
	if opts.Scheme == nil {
		opts.Scheme = fixture.Must(translate.OneToOneScheme("red", ""))
	}
	opts.Trusted = true
	w := &world{
		T:        t,
		webhooks: map[translate.Side]func(*corev1.Service) error{},
		cached:   map[translate.Side]*corev1.Service{},
	}
	admit := func(side translate.Side) func(*corev1.Service) error {
		return func(svc *corev1.Service) error {
			if webhook := w.webhooks[side]; webhook != nil {
				return webhook(svc)
			}
			return nil
		}
	}
	w.servers = map[translate.Side]*servicetest.Server{
		source: servicetest.NewServer(servicetest.Options{
			Now:   fixture.Clock,
			Admit: admit(source),
		}),
		target: servicetest.NewServer(servicetest.Options{
			Now:          fixture.Clock,
			Admit:        admit(target),
			LastNodePort: 32000,
			ServiceRanges: []netip.Prefix{
				netip.MustParsePrefix("10.96.128.0/17"),
				netip.MustParsePrefix("fd00:10:96::8000/113"),
			},
		}),
	}
	w.Link = synctest.Link{
		Source:  w.servers[source],
		Target:  w.servers[target],
		Key:     fixture.Key("web"),
		Options: opts,
		Now:     fixture.Clock(),
	}
	return w
}

func (w *world) live(side translate.Side) *corev1.Service { return w.Get(w.Context(), side) }

// act is one event or expectation of a story.
type act struct {
	name string
	run  func(*world)
}

type story struct {
	name string
	opts options
	acts []act
}

func tell(t *testing.T, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(t, s.opts)
			for _, act := range s.acts {
				t.Logf("%.200s", act.name)
				act.run(w)
			}
		})
	}
}

// What happens.

func put(side translate.Side, fields string) act {
	return act{fmt.Sprintf("the %s is created with {%s}", side, fields), func(w *world) {
		require.NoError(w, w.servers[side].Seed(fixture.Web(fields)))
	}}
}

// bystander creates another Service in the cluster of a side.
func bystander(side translate.Side, fields string) act {
	return act{fmt.Sprintf("another Service beside the %s has {%s}", side, fields), func(w *world) {
		require.NoError(w, w.servers[side].Seed(fixture.Service("other", fields)))
	}}
}

// synced starts a story with a pair that agrees.
func synced(fields string) act {
	return act{fmt.Sprintf("a source with {%s} is synced", fields), func(w *world) {
		put(source, fields).run(w)
		settlesSomehow.run(w)
	}}
}

func edit(side translate.Side, what string, change func(*corev1.Service)) act {
	return act{fmt.Sprintf("the %s is edited: %s", side, what), func(w *world) {
		require.NoError(w, w.servers[side].Edit(w.KeyOn(side), change))
	}}
}

// patch edits one side by a merge patch, written in YAML without its outer braces.
func patch(side translate.Side, yaml string) act {
	return edit(side, yaml, func(svc *corev1.Service) {
		body := fixture.Must(json.Marshal(fixture.YAML[map[string]any]("{" + yaml + "}")))
		patched, errs := mergepatch.Apply(svc, body, nil)
		*svc = *fixture.Must(patched, errs.ToAggregate())
	})
}

func spec(side translate.Side, fields string) act { return patch(side, "spec: {"+fields+"}") }

func label(side translate.Side, entries string) act {
	return patch(side, "metadata: {labels: {"+entries+"}}")
}

func annotate(side translate.Side, entries string) act {
	return patch(side, "metadata: {annotations: {"+entries+"}}")
}

func finalizers(side translate.Side, list string) act {
	return patch(side, "metadata: {finalizers: "+list+"}")
}

// replace overwrites the source with a manifest, as kubectl replace does.
func replace(fields string) act {
	return edit(source, "replaced by {"+fields+"}", func(svc *corev1.Service) {
		manifest := fixture.Web(fields)
		svc.Labels = manifest.Labels
		svc.Annotations = manifest.Annotations
		svc.Spec = manifest.Spec
	})
}

func remove(side translate.Side) act {
	return act{fmt.Sprintf("the %s is deleted", side), func(w *world) {
		require.NoError(w, w.servers[side].Remove(w.KeyOn(side)))
	}}
}

func backUp(side translate.Side) act {
	return act{fmt.Sprintf("the %s is backed up", side), func(w *world) { w.backup = w.live(side) }}
}

// restore does as Velero does: the Service comes back with a new UID.
func restore(side translate.Side) act {
	return act{fmt.Sprintf("the %s is restored from the backup", side), func(w *world) {
		remove(side).run(w)
		w.backup.UID, w.backup.ResourceVersion = "", ""
		require.NoError(w, w.servers[side].Seed(w.backup))
	}}
}

// asOfTheLastRelease takes from the state and the receipt the entries that earlier releases did not write.
var asOfTheLastRelease = act{"the pair is as the last release stored it", func(w *world) {
	newer := regexp.MustCompile(`;(target\.(tied|added\[[^=]*)|source\.checked)=[^;]*`)
	for side, key := range map[translate.Side]string{source: "svckit/received", target: "svckit/agreed"} {
		edit(side, "", func(svc *corev1.Service) {
			if text, ok := svc.Annotations[key]; ok {
				svc.Annotations[key] = newer.ReplaceAllString(text, "")
			}
		}).run(w)
	}
	restart.run(w)
}}

var restart = act{"the syncer restarts", func(w *world) { w.State = translate.State{} }}

func reconfigure(what string, change func(*options)) act {
	return act{"the options change: " + what, func(w *world) { change(&w.Options) }}
}

func after(d time.Duration) act {
	return act{fmt.Sprint(d, " go by"), func(w *world) { w.Now = w.Now.Add(d) }}
}

// fails has the given writes on a side fail, where 1 is the next.
func fails(side translate.Side, writes ...int) act {
	return act{fmt.Sprintf("writes %v of the %s will fail", writes, side), func(w *world) {
		for _, n := range writes {
			w.servers[side].Inject(n, servicetest.FailBefore(errDown))
		}
	}}
}

// refuses is fails for the creates of a recreate, which outlast any error but a refusal.
func refuses(side translate.Side, writes ...int) act {
	return act{fmt.Sprintf("writes %v of the %s will be refused", writes, side), func(w *world) {
		for _, n := range writes {
			w.servers[side].Inject(n, servicetest.FailBefore(apierrors.NewBadRequest(errDown.Error())))
		}
	}}
}

func webhook(side translate.Side, admit func(*corev1.Service) error) act {
	return act{fmt.Sprintf("the webhook of the %s changes", side), func(w *world) { w.webhooks[side] = admit }}
}

// isOld starts a story by giving a side a server that drops trafficDistribution and ipMode.
func isOld(side translate.Side) act {
	return act{fmt.Sprintf("the %s's cluster runs 1.29", side), func(w *world) {
		w.servers[side] = servicetest.NewServer(
			servicetest.Options{Now: fixture.Clock, ServerVersion: version.MajorMinor(1, 29)},
		)
		w.Source, w.Target = w.servers[source], w.servers[target]
	}}
}

// hostMutates gives the target's cluster a webhook that edits every write.
func hostMutates(change func(*corev1.Service)) act {
	return webhook(target, func(svc *corev1.Service) error {
		change(svc)
		return nil
	})
}

func refuseAll(*corev1.Service) error { return errDown }

func cacheStops(side translate.Side) act {
	return act{fmt.Sprintf("the cache of the %s stops", side), func(w *world) { w.cached[side] = w.live(side) }}
}

// What is expected.

// settles expects passes with these steps, and then silence.
func settles(want ...steps) act {
	return act{fmt.Sprint("it settles by ", want), func(w *world) {
		passes, err := w.Settle(w.Context())
		require.NoError(w, err)
		require.Equal(w, want, passes)
	}}
}

var settlesSomehow = act{"it settles", func(w *world) {
	_, err := w.Settle(w.Context())
	require.NoError(w, err)
}}

// passes expects one pass with these steps, and no error.
func passes(want ...synctest.Step) act {
	return act{fmt.Sprint("a pass has ", want), func(w *world) {
		got, _, err := w.Pass(w.Context())
		require.NoError(w, err)
		require.Equal(w, want, got)
	}}
}

// passesUncached is passes, for a caller that says it has read from the servers. The pass may be refused.
func passesUncached(want ...synctest.Step) act {
	return act{fmt.Sprint("a pass over what the servers show has ", want), func(w *world) {
		pair := w.Pair(w.Context())
		pair.Uncached = true
		got, _, err := w.PassOver(w.Context(), pair)
		require.Equal(w, want, got, "%v", err)
	}}
}

// passesStale is passes, with what the stopped caches show.
func passesStale(want ...synctest.Step) act {
	return act{fmt.Sprint("a pass over the stopped caches has ", want), func(w *world) {
		pair := w.Pair(w.Context())
		if cached, ok := w.cached[source]; ok {
			pair.Source = cached
		}
		if cached, ok := w.cached[target]; ok {
			pair.Target = cached
		}
		got, _, err := w.PassOver(w.Context(), pair)
		require.NoError(w, err)
		require.Equal(w, want, got)
	}}
}

// stops expects one pass with these steps, and an error that says this.
func stops(says string, want ...synctest.Step) act {
	return act{fmt.Sprintf("a pass has %v and stops with %q", want, says), func(w *world) {
		got, _, err := w.Pass(w.Context())
		require.Equal(w, want, got, "%v", err)
		require.ErrorContains(w, err, says)
	}}
}

// has checks one side, apart from bookkeeping, and the pins and status that fields give.
func has(side translate.Side, fields string) act {
	return act{fmt.Sprintf("the %s has {%s}", side, fields), func(w *world) {
		want := fixture.Web(fields)
		got := w.live(side)
		require.Empty(w, gocmp.Diff(want, got, servicetest.IgnoreServerSet(), servicetest.IgnoreBookkeeping()))
		require.True(w, portdiff.Equal(want.Spec.Ports, got.Spec.Ports), "%v", got.Spec.Ports)
		require.Subset(w, shape.Allocations(&got.Spec), shape.Allocations(&want.Spec))
		require.Equal(w, want.Status, got.Status)
	}}
}

func bothHave(fields string) act {
	return act{fmt.Sprintf("both have {%s}", fields), func(w *world) {
		has(source, fields).run(w)
		has(target, fields).run(w)
	}}
}

// selects checks a whole selector, scope included.
func selects(side translate.Side, entries string) act {
	return act{fmt.Sprintf("the %s selects {%s}", side, entries), func(w *world) {
		require.Equal(w, fixture.YAML[map[string]string]("{"+entries+"}"), w.live(side).Spec.Selector)
	}}
}

// keeps checks the keys of all the annotations, bookkeeping included.
func keeps(side translate.Side, annotations ...string) act {
	return act{fmt.Sprintf("the %s has the annotations %v", side, annotations), func(w *world) {
		require.Equal(w, annotations, slices.Sorted(maps.Keys(w.live(side).Annotations)))
	}}
}

func hasFamilies(side translate.Side, families ...corev1.IPFamily) act {
	return act{fmt.Sprintf("the %s has the families %v", side, families), func(w *world) {
		require.Equal(w, families, w.live(side).Spec.IPFamilies)
	}}
}

// rests runs an act that may send writes, and expects both sides to keep their resourceVersions.
func rests(during act) act {
	return act{during.name + ", and changes nothing", func(w *world) {
		before := w.Pair(w.Context())
		during.run(w)
		require.Equal(w, before.Source, w.live(source))
		require.Equal(w, before.Target, w.live(target))
	}}
}

func isGone(side translate.Side) act {
	return act{fmt.Sprintf("the %s is gone", side), func(w *world) { require.Nil(w, w.live(side)) }}
}

func nodePort(number int) string {
	return fmt.Sprintf("ports: [{name: http, port: 80, nodePort: %d}]", number)
}

// scope is that of the world's selectors.
const scope = "svckit/tenant: red, svckit/namespace: shop"
