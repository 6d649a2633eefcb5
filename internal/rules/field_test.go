package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		name     string
		named, m Field
		key      string
		want     bool
	}{
		{"a map covers its keys", Labels, Labels, "a", true},
		{"a key covers itself", KeyOf(Labels, "a"), Labels, "a", true},
		{"a key is no prefix", KeyOf(Labels, "a"), Labels, "ab", false},
		{"a prefix covers a key that has it", KeyOf(Labels, "example.com/*"), Labels, "example.com/a", true},
		{"a prefix covers no subdomain", KeyOf(Labels, "example.com/*"), Labels, "a.example.com/a", false},
		{"a prefix covers no other map", KeyOf(Labels, "example.com/*"), Annotations, "example.com/a", false},
		{"a star covers every key", KeyOf(Selector, "*"), Selector, "a", true},
		{"a star is not the field as a whole", KeyOf(Selector, "*"), Selector, "", false},
	} {
		assert.Equal(t, c.want, Covers(c.named, c.m, c.key), c.name)
	}
}

func TestAPatternMustBeAbleToMatchAKey(t *testing.T) {
	longestName := strings.Repeat("a", 63)
	for f, isValid := range map[Field]bool{
		KeyOf(Labels, "*"):                  true,
		KeyOf(Labels, "example.*"):          true,
		KeyOf(Labels, "example.com/*"):      true,
		KeyOf(Labels, "example.com/team-*"): true,
		KeyOf(Labels, longestName+"*"):      true,
		KeyOf(Labels, longestName+".com*"):  true,
		KeyOf(Annotations, "Example.com/*"): true,
		KeyOf(Labels, "Example.com/*"):      false,
		KeyOf(Labels, ""):                   false,
		KeyOf(Labels, "example.com/"):       false,
		KeyOf(Labels, "*.example.com/a"):    false,
		KeyOf(Labels, "example.com/**"):     false,
		KeyOf(Selector, "a/b/*"):            false,
		KeyOf(Annotations, "a, b"):          false,
		KeyOf(Ports, "*"):                   false,
	} {
		assert.Equal(t, isValid, len(ValidateFields([]Field{f}, "Reject")) == 0, f)
	}
}
