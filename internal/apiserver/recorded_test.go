package apiserver_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/fixture"
)

// What is stored depends on allocation too, so servicetest's tests check that part.
func TestTheModelGivesEachServersVerdictsAndWarnings(t *testing.T) {
	probes := fixture.Probes()
	for _, v := range apiserver.Supported() {
		t.Run(v.String(), func(t *testing.T) {
			answers, err := fixture.Answers(v, probes)
			require.NoError(t, err)
			for _, probe := range probes {
				want := answers[probe.Name]
				errs, warnings := ask(v, probe)
				switch {
				case probe.ClusterDependent:
					assert.Empty(t, errs, probe.Name)
				case want.Code == 0:
					assert.Empty(t, errs, probe.Name)
					assert.Equal(t, fixture.WarningTopics(want.Warnings), fixture.WarningTopics(warnings), probe.Name)
				case probe.Verb == fixture.Put && !probe.Legacy:
					// We blame the frozen field, where the server may blame one that depends on it.
					assert.NotEmpty(t, errs, probe.Name)
				default:
					assert.NotEmpty(t, errs, probe.Name)
					assert.Subset(t, ourCauses(errs), serversCauses(want.Causes), probe.Name)
				}
			}
		})
	}
}

func TestAnUnknownVersionRefusesJustWhatEveryServerRefused(t *testing.T) {
	probes := fixture.Probes()
	acceptedBySome := map[string]bool{}
	for _, v := range apiserver.Supported() {
		for name, answer := range fixture.Must(fixture.Answers(v, probes)) {
			acceptedBySome[name] = acceptedBySome[name] || answer.Code == 0
		}
	}
	for _, probe := range probes {
		errs, _ := ask(apiserver.Unknown, probe)
		assert.Equal(t, acceptedBySome[probe.Name] || probe.ClusterDependent, len(errs) == 0, "%s: %v", probe.Name, errs)
	}
}

func ask(v apiserver.Version, probe fixture.Probe) (field.ErrorList, []string) {
	switch probe.Verb {
	case fixture.Put:
		body := probe.Body.DeepCopy()
		errs := v.PrepareUpdate(body, probe.Live)
		return errs, v.Warnings(body, nil)
	case fixture.PutStatus:
		status := &probe.Body.Status.LoadBalancer
		return v.ValidateStatus(status, probe.Live), v.StatusWarnings(status)
	}
	return v.ValidateCreate(probe.Body, nil), v.Warnings(probe.Body, nil)
}

func ourCauses(errs field.ErrorList) []fixture.Cause {
	var causes []fixture.Cause
	for _, err := range errs {
		causes = append(causes, comparableCause(err.Field, string(err.Type)))
	}
	return causes
}

func serversCauses(recorded []fixture.Cause) []fixture.Cause {
	causes := []fixture.Cause{}
	for _, cause := range recorded {
		causes = append(causes, comparableCause(cause.Field, cause.Reason))
	}
	return causes
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// comparableCause removes the differences that we intend, or have no say in.
func comparableCause(path, reason string) fixture.Cause {
	switch {
	case strings.HasPrefix(path, "metadata.ownerReferences"):
		// These errors are apimachinery's, so their form follows the importer's release of it.
		return fixture.Cause{Field: listIndex.ReplaceAllString(path, "")}
	case strings.HasPrefix(strings.ToLower(path), "spec.loadbalancersourceranges"):
		// The server spells this path with a capital L, and the oldest gives no index.
		return fixture.Cause{Field: "spec.loadBalancerSourceRanges", Reason: reason}
	}
	return fixture.Cause{Field: path, Reason: reason}
}
