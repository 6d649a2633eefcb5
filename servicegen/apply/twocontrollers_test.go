package apply_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/ownership"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/plan"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func withoutOwner(name string, formerNames ...string) plan.Options {
	return plan.Options{Ownership: ownership.Policy{Name: name, FormerNames: formerNames}}
}

// In each row the first controller has made "web". The second wants it otherwise, and they take turns.
func TestTwoControllersDoNotUndoEachOtherWithoutAnOwner(t *testing.T) {
	adopting := func(opts plan.Options) plan.Options {
		opts.Ownership.Takeover = ownership.Adopt
		return opts
	}
	unrecorded, sharing := adopting(withoutOwner("b")), adopting(named("b"))
	unrecorded.Merge.Record = plan.NoRecord()
	sharing.Ownership.Reference = ownership.Shared
	for _, c := range []struct {
		name          string
		first, second plan.Options
		isHandedOver  bool
	}{
		{name: "another name is a conflict", first: withoutOwner("a"), second: withoutOwner("b")},
		{name: "even under Adopt", first: withoutOwner("a"), second: adopting(withoutOwner("b"))},
		{name: "even with an owner", first: withoutOwner("a"), second: adopting(named("b"))},
		{name: "even with no record", first: withoutOwner("a"), second: unrecorded},
		{name: "even for a sharer", first: withoutOwner("a"), second: sharing},
		{name: "so is no name", first: withoutOwner("a"), second: withoutOwner("")},
		{name: "a name is any text", first: withoutOwner("a;name=b c"), second: withoutOwner("a")},
		{name: "a name takes over from none", first: withoutOwner(""), second: withoutOwner("b"), isHandedOver: true},
		{name: "and from a former one", first: withoutOwner("a"), second: withoutOwner("b", "a"), isHandedOver: true},
		{name: "a controller may gain an owner", first: withoutOwner("a"), second: adopting(named("a")), isHandedOver: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := servicetest.NewServer(servicetest.Options{})
			isRefused := func(opts plan.Options, desired string) bool {
				_, err := apply.Reconcile(t.Context(), server, fixture.Services(desired), opts)
				isConflict := errors.As(err, new(*ownership.ConflictError))
				require.True(t, err == nil || isConflict, err)
				return isConflict
			}
			require.False(t, isRefused(c.first, "web"))
			server.Reset()

			for range 3 {
				assert.Equal(t, !c.isHandedOver, isRefused(c.second, "web: type: NodePort"))
				assert.Equal(t, c.isHandedOver, isRefused(c.first, "web"))
			}

			var want []servicetest.Verb
			if c.isHandedOver {
				want = []servicetest.Verb{servicetest.Update}
			}
			assert.Equal(t, want, writeVerbs(server))
		})
	}
}

func TestTheNameBesideARecord(t *testing.T) {
	const key = "svckit/controller"
	for _, c := range []struct {
		name, stored string
		opts         plan.Options
		want, err    string
	}{
		{name: "is written to a Service that is already as desired", opts: withoutOwner("a/b"), want: "v1;name=a%2Fb"},
		{name: "is replaced if it is unreadable", stored: "junk", opts: withoutOwner("a"), want: "v1;name=a"},
		{name: "is another's if it is newer", stored: "v2;name=a", opts: withoutOwner("a"), want: "v2;name=a", err: "newer release"},
		{name: "is named in a conflict", stored: "v1;name=b", opts: withoutOwner("a"), want: "v1;name=b", err: `the controller "b"`},
		{
			name: "is left to the marker once there is an owner", stored: "v1;name=a",
			opts: plan.Options{Owner: fixture.Owner("main"), Ownership: ownership.Policy{Name: "a", Takeover: ownership.Adopt}},
		},
		{
			name: "does not concern a controller with a record of its own", stored: "v1;name=b", want: "v1;name=b",
			opts: plan.Options{Ownership: ownership.Policy{Name: "a"}, Merge: plan.MergeOptions{Record: plan.RecordAt("a.example/record")}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server, live := servicetest.NewServer(servicetest.Options{}), fixture.Web("")
			if c.stored != "" {
				live.Annotations = map[string]string{key: c.stored}
			}
			require.NoError(t, server.Seed(live))

			_, err := apply.Reconcile(t.Context(), server, fixture.Services("web"), c.opts)

			if c.err == "" {
				assert.NoError(t, err)
				assert.Len(t, server.Writes(), 1)
			} else {
				assert.ErrorContains(t, err, c.err)
				assert.Empty(t, server.Writes())
			}
			assert.Equal(t, c.want, server.Service(webKey).Annotations[key])
		})
	}
}
