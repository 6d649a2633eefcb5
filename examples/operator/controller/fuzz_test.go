package controller

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/fixture"
)

// Only an annotation that says so gives no Services, which would prune them all.
func FuzzExpose(f *testing.F) {
	fixture.FuzzInLinearMemory(
		f,
		1000,
		[]string{"~NodePort,~Headless", "~ ~ClusterIP", "~,~", "false"},
		func(t *testing.T, text string) {
			templates, err := parseExpose(text, field.NewPath("expose"))
			isEmpty := err == nil && templates != nil && len(templates) == 0
			require.Equal(t, text == "" || text == "false", isEmpty)
		},
	)
}
