package servicetest_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/servicetest"
)

func TestSlicesGetTheRecordedVerdicts(t *testing.T) {
	cases := slicetest.Cases()
	require.Len(t, cases, 83)
	for _, release := range []string{"1.29.4", "1.34.3"} {
		server := servicetest.NewServer(servicetest.Options{ServerVersion: version.MustParseGeneric(release)})
		for _, c := range cases {
			t.Run(release+"/"+c.Name, func(t *testing.T) {
				assert.Equal(t, c.Recorded(release == "1.29.4"), c.Try(t.Context(), server))
			})
		}
	}
}

func TestSliceDeletesHonourPreconditionsAndFinalizers(t *testing.T) {
	server, key := servicetest.NewServer(servicetest.Options{}), fixture.Key("held")
	require.NoError(t, server.SeedSlices(slicetest.Slice("held", "other", "metadata: {finalizers: [example.com/hold]}")))

	err := server.DeleteSlice(t.Context(), key, metav1.Preconditions{ResourceVersion: ptr.To("stale")})
	assert.True(t, apierrors.IsConflict(err), err)

	require.NoError(t, server.DeleteSlice(t.Context(), key, metav1.Preconditions{}))
	held := fixture.Must(server.GetSlice(t.Context(), key))
	assert.NotNil(t, held.DeletionTimestamp)

	held.Finalizers = nil
	fixture.Must(server.UpdateSlice(t.Context(), held))
	assert.Empty(t, server.Slices())
}

func TestSeedSlicesTakesAStoredSlice(t *testing.T) {
	first, second := servicetest.NewServer(servicetest.Options{}), servicetest.NewServer(servicetest.Options{})
	require.NoError(t, first.SeedSlices(slicetest.Slice("a", "m", ""), slicetest.Slice("b", "m", "")))
	stored := first.Slices()[1]

	require.NoError(t, second.SeedSlices(stored))

	assert.Equal(t, stored.UID, second.Slices()[0].UID)
	assert.Error(t, second.SeedSlices(stored), "its name is taken")
	assert.Empty(t, second.Requests())
}

func TestSliceWritesAreCountedAndMeetFaults(t *testing.T) {
	server, timeout := servicetest.NewServer(servicetest.Options{}), errors.New("timeout")
	server.Inject(1, servicetest.FailBefore(timeout))
	server.Inject(2, servicetest.FailAfter(timeout))

	for _, name := range []string{"lost", "landed"} {
		_, err := server.CreateSlice(t.Context(), slicetest.Slice(name, "other", ""))
		assert.ErrorIs(t, err, timeout)
	}

	require.Len(t, server.Slices(), 1)
	assert.Equal(t, "landed", server.Slices()[0].Name)
	assert.Equal(t, []servicetest.Request{
		{Verb: servicetest.CreateSlice, Key: fixture.Key("lost")},
		{Verb: servicetest.CreateSlice, Key: fixture.Key("landed")},
	}, server.Writes())
}
