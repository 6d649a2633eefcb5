package text_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/svckit/svckit/internal/text"
)

func TestAnEventMessageIsOnePrintableLine(t *testing.T) {
	for given, want := range map[string]string{
		"Zoë's port":        "Zoë's port",
		"one\r\ntwo":        "one two",
		"a\x1b[2Jb":         "a [2Jb",
		"a\u2028b\u202ec":   "a b c",
		"not \xff\xfe utf8": "not ? utf8",
	} {
		assert.Equal(t, want, text.EventMessage(given))
	}
}
