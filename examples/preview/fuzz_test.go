package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/svckit/svckit/internal/fixture"
)

// Whatever the file, standard error can be printed, and a failure prints no result.
func FuzzManifests(f *testing.F) {
	const service = "apiVersion: v1\nkind: Service\n"
	seeds := []string{
		shop(),
		"~[~1~]~",
		"[~1,~1]",
		"~--- {}\n~",
		"~{}~",
		"a: &a ~xxxxxxxx~\nb: [~*a,~*a]",
		"a: &a [~1,~1]\nb: &b [*a,*a,*a]\nc: [~*b,~*b]",
		"spec: {~a: 1,~}\nspec: {~a: 1,~}",
		"{apiVersion: ~a.~b/v1, kind: ~K~List, items: [~{},~{}]}",
		"~{kind: List, items: [~~]}~",
		service + "metadata: {name: ~aaaaaaaa~}\nspec: {ports: [~1,~1], \"\\e\": 1}",
		service + "metadata: {name: a, labels: {~k#: 1,~}}\nspec: {ports: [~{},~{port: a}]}",
		"~--- {apiVersion: v1, kind: Service, metadata: {name: a#}, spec: {ports: [{port: 1}]}}\n~",
		"~--- {apiVersion: v1, kind: Pod, metadata: {name: a#, labels: {a: b}}, spec: {containers: [{ports: [{containerPort: 1}]}]}}\n~",
	}
	fixture.FuzzInLinearMemory(f, 8000, seeds, func(t *testing.T, file string) {
		for _, flags := range []string{"-", "-services -"} {
			code, stdout, stderr := call(file, strings.Fields(flags)...)
			require.True(t, code == 0 || code == exitBadInput && stdout == "", "exit code %d", code)
			require.False(
				t,
				strings.ContainsFunc(stderr, func(r rune) bool { return r != '\n' && isUnprintable(r) }),
				"%q",
				stderr,
			)
		}
	})
}
