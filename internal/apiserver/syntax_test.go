package apiserver

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/svckit/svckit/internal/keys"
)

func TestTheShortCutsAgreeWithApimachinery(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{
		"a", "z", "0", "9", "A", "-", "_", ".", "/", " ", "é", "`", "{", ":",
		strings.Repeat("a", 14), strings.Repeat("a", 61),
	}
	cases := 100_000
	if testing.Short() {
		cases = 2_000
	}
	for range cases {
		var text string
		for range random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		require.Equal(t, len(validation.IsDNS1123Label(text)), len(DNSLabelProblems(text)), text)
		require.Equal(t, len(validation.IsDNS1035Label(text)), len(DefaultVersion.nameProblems(text, false)), text)
		require.Equal(t, len(validation.IsValidPortName(text)), len(PortNameProblems(text)), text)
		require.Equal(t, len(validation.IsValidLabelValue(text)), len(labelValueProblems(text)), text)
		require.Equal(t, len(validation.IsQualifiedName(text)), len(keys.Problems(text)), text)
	}
}

// The short cuts are worth their lines only while this shows a large ratio.
func BenchmarkSyntax(b *testing.B) {
	const key, value = "app.kubernetes.io/name", "web-frontend"
	b.Run("by=short-cut", func(b *testing.B) {
		for b.Loop() {
			keys.Problems(key)
			labelValueProblems(value)
			DNSLabelProblems(value)
		}
	})
	b.Run("by=apimachinery", func(b *testing.B) {
		for b.Loop() {
			validation.IsQualifiedName(key)
			validation.IsValidLabelValue(value)
			validation.IsDNS1123Label(value)
		}
	})
}
