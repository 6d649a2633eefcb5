package endpoints

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/svckit/svckit/internal/fixture"
)

// Whatever a slice's record says, writing it back changes nothing that it lists.
func FuzzRecordOfASlice(f *testing.F) {
	seeds := []string{"v1;labels=~a#,~b;spec=trafficDistribution", "v1~;labels=,~", "v2;labels=a"}
	fixture.FuzzInLinearMemory(f, 200, seeds, func(t *testing.T, stored string) {
		meta := &metav1.ObjectMeta{Annotations: map[string]string{recordKey: stored}}
		read := readRecord(meta)
		read.writeInto(meta)
		require.Equal(t, read, readRecord(meta))
	})
}
