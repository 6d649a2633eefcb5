package svckit_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
)

func TestDocsQuoteTestedCodeAndLinkToFiles(t *testing.T) {
	block := regexp.MustCompile("(?s)(?:<!-- from (\\S+) -->\n)?```go\n(.*?)```")
	link := regexp.MustCompile(`\]\(([^)#:]+)[)#]`)
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }

	manual := append(fixture.Must(filepath.Glob("docs/*.md")), "README.md", "CONTRIBUTING.md", "CHANGELOG.md")
	pages := append(fixture.Must(filepath.Glob("examples/*/README.md")), manual...)
	require.Greater(t, len(pages), 2)
	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			text := string(fixture.Must(os.ReadFile(page)))
			for _, match := range block.FindAllStringSubmatch(text, -1) {
				source, err := os.ReadFile(match[1])
				require.NoError(t, err, "a Go block needs <!-- from FILE --> above it:\n%s", match[2])
				assert.True(
					t,
					strings.Contains(words(string(source)), words(match[2])),
					"%s no longer has:\n%s",
					match[1],
					match[2],
				)
			}
			for _, match := range link.FindAllStringSubmatch(text, -1) {
				_, err := os.Stat(filepath.Join(filepath.Dir(page), match[1]))
				assert.NoError(t, err)
			}
		})
	}
}
