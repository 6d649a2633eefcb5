package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/rules"
)

func TestAPIErrorsKnowsAnInvalidError(t *testing.T) {
	err := rules.AsError(field.ErrorList{field.Required(field.NewPath("spec", "ports"), "")})
	wrapped := fmt.Errorf("reconcile: %w", err)

	assert.True(t, apierrors.IsInvalid(wrapped))
	cause, found := apierrors.StatusCause(wrapped, metav1.CauseTypeFieldValueRequired)
	assert.True(t, found)
	assert.Equal(t, "spec.ports", cause.Field)
}

func TestAnInvalidErrorQuotesWhatCannotBePrinted(t *testing.T) {
	type word string
	path := field.NewPath("spec")
	for name, c := range map[string]struct {
		problem *field.Error
		want    string
	}{
		"in a path":          {field.Forbidden(path.Key("a\nb"), "no"), `"spec[a\nb]": Forbidden: no`},
		"in a detail":        {field.Forbidden(path, "a\x1bb"), `"spec: Forbidden: a\x1bb"`},
		"in a typed value":   {field.Invalid(path, word("a\u009bb"), "no"), `a\u009bb`},
		"and nothing beside": {field.Forbidden(path.Key("é"), "no"), `spec[é]: Forbidden: no`},
	} {
		invalid := &rules.InvalidError{Errors: field.ErrorList{c.problem}}
		assert.Contains(t, invalid.Error(), c.want, name)
		cause := invalid.Status().Details.Causes[0]
		assert.False(t, strings.ContainsAny(cause.Field+cause.Message, "\n\x1b\u009b"), name)
	}
}

func TestAnInvalidErrorIsBounded(t *testing.T) {
	long := strings.Repeat("é", 1<<19)
	labels := field.NewPath("metadata", "labels")
	for _, c := range []struct {
		name       string
		problem    *field.Error
		times      int
		wantKept   int
		wantSuffix string
	}{
		{
			name:    "as many problems as the limit are all kept",
			problem: field.Required(labels, "why"), times: rules.MaxErrors,
			wantKept: rules.MaxErrors, wantSuffix: "why",
		},
		{
			name:    "one last problem stands for those past the limit",
			problem: field.Required(labels, "why"), times: 100_000,
			wantKept: rules.MaxErrors + 1, wantSuffix: "the rest are left out",
		},
		{
			name:    "a long key and value leave room for the reason",
			problem: field.Invalid(labels.Key(long), long, "why"), times: 1,
			wantKept: 1, wantSuffix: `...": why`,
		},
		{
			name:    "many long problems are cut off",
			problem: field.Invalid(labels, []string{long}, "why"), times: 20,
			wantKept: 20, wantSuffix: "; and more",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			var invalid *rules.InvalidError
			require.ErrorAs(t, rules.AsError(slices.Repeat(field.ErrorList{c.problem}, c.times)), &invalid)
			assert.Len(t, invalid.Errors, c.wantKept)

			message := invalid.Error()
			assert.LessOrEqual(t, len(message), 16<<10)
			assert.Equal(t, c.wantSuffix, message[len(message)-len(c.wantSuffix):])
			assert.LessOrEqual(t, len(invalid.Status().Details.Causes[0].Message), 1<<10)
		})
	}
}
