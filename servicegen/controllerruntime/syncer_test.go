package controllerruntime_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
	"github.com/svckit/svckit/translate"
	"github.com/svckit/svckit/translate/syncer"
)

// internal/conformance runs both controllers on real servers.
func TestBadSettingsAreRefusedBeforeAControllerIsAdded(t *testing.T) {
	addSyncer := func(opts translate.Options) error {
		_, err := controllerruntime.AddSyncer(nil, nil, controllerruntime.SyncOptions{Name: "red", Translate: opts})
		return err
	}
	scheme, err := translate.FlatScheme("red", "host")
	require.NoError(t, err)
	nowhere := func(*corev1.Service) []types.NamespacedName { return nil }
	named := syncer.Mirrors{Endpoints: endpoints.Options{Manager: "export.example.com"}}

	for _, c := range []struct {
		name string
		err  error
		says string
	}{
		{"a syncer with no scheme", addSyncer(translate.Options{Trusted: true}), "Scheme: Required"},
		{"a syncer with no word on trust", addSyncer(translate.Options{Scheme: scheme}), "Untrusted: Required"},
		{"a syncer with no manager", addSyncer(translate.Options{Scheme: scheme, Trusted: true}), "the manager is nil"},
		{"mirrors with no places", controllerruntime.AddMirrors(nil, nil, named, nil), "places"},
		{"mirrors with no name", controllerruntime.AddMirrors(nil, nil, syncer.Mirrors{}, nowhere), "Endpoints.Manager"},
		{"mirrors abroad with no cluster name", controllerruntime.AddMirrors(nil, &rest.Config{}, named, nowhere), "Options.Cluster"},
		{"mirrors with a client", controllerruntime.AddMirrors(nil, nil, syncer.Mirrors{Source: apply.Funcs{}}, nowhere), "clients"},
	} {
		t.Run(c.name, func(t *testing.T) { assert.ErrorContains(t, c.err, c.says) })
	}
}
