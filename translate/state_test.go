package translate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/translate"
)

func TestStatesAreEqualIfTheirStoredFormsAre(t *testing.T) {
	// Each differs from the second in one part.
	stored := []string{
		"",
		"v1;1;2;3;spec.type=4",
		"v1;9;2;3;spec.type=4",
		"v1;1;9;3;spec.type=4",
		"v1;1;2;3:9;spec.type=4",
		"v1;1;2;3;spec.type=4:9",
		"v1;1;2;3",
		"v1;1;2;3;source.checked=1;spec.type=4",
		"v1;1;2;3;spec.type=4;target.answered[spec.type]=9",
		"v1;1;2;3;spec.type=4;target.gave[spec.type]=1",
		"v1;1;2;3;spec.type=4;target.tied=1",
		"v1;1;2;3;spec.type=4;target.uid=9",
	}
	for _, a := range stored {
		for _, b := range stored {
			isEqual := fixture.Must(translate.ParseState(a)).Equal(fixture.Must(translate.ParseState(b)))
			assert.Equal(t, a == b, isEqual, "%q and %q", a, b)
		}
	}
}
