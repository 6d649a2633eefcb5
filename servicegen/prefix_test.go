package servicegen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/plan"
)

// A prefix means in a plan's options what it means in a lock.
func TestAPrefixWorksInThePlansOptions(t *testing.T) {
	prefix := plan.FieldKey(plan.FieldLabels, "example.com/*")
	for _, c := range []struct {
		name   string
		opts   plan.MergeOptions
		want   keys
		frozen bool
	}{
		{
			name: "Except leaves those keys", opts: plan.MergeOptions{Scope: plan.Except(prefix)},
			want: keys{"example.com/a": "old", "example.com/b": "theirs", "c": "new", "d": "theirs"},
		},
		{
			name: "Only manages just those", opts: plan.MergeOptions{Scope: plan.Only(prefix)},
			want: keys{"example.com/a": "new", "example.com/b": "theirs", "c": "old", "d": "theirs"},
		},
		{
			name: "Exactly removes others' keys there", opts: plan.MergeOptions{Scope: plan.Exactly(prefix)},
			want: keys{"example.com/a": "new", "c": "new", "d": "theirs"},
		},
		{
			name: "a seed makes those keys ours", opts: plan.MergeOptions{Record: plan.Record{}.SeededWith(prefix)},
			want: keys{"example.com/a": "new", "c": "new", "d": "theirs"},
		},
		{
			name: "RecreateOn freezes them", opts: plan.MergeOptions{RecreateOn: []plan.Field{prefix}},
			want:   keys{"example.com/a": "new", "example.com/b": "theirs", "c": "new", "d": "theirs"},
			frozen: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			desired, live := fixture.Web(""), fixture.Web("")
			desired.Labels = keys{"example.com/a": "new", "c": "new"}
			live.Labels = keys{"example.com/a": "old", "example.com/b": "theirs", "c": "old", "d": "theirs"}
			merged, err := plan.Merge(desired, live, c.opts)
			require.NoError(t, err)
			assert.Equal(t, c.want, merged.Service.Labels)
			assert.Equal(t, c.frozen, len(merged.Frozen) > 0)
		})
	}
}
