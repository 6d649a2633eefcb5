package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/internal/fixture/slicetest"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/controllerruntime"
	"github.com/svckit/svckit/servicegen/endpoints"
)

// quietManager returns a manager that listens on nothing.
func quietManager(config *rest.Config, opts ctrl.Options) ctrl.Manager {
	opts.Metrics.BindAddress = "0"
	return fixture.Must(ctrl.NewManager(config, opts))
}

func TestEveryEventOfTheAdapterCanBeRead(t *testing.T) {
	t.Run("two warnings of one pass, and a second bad backend", func(t *testing.T) {
		c, owner := collected.use(t), configMap("events-backends")
		c.add(t, owner, slicetest.Slice("left", "endpointslicemirroring-controller.k8s.io", ""))
		create(t, c.services(), fixture.Web("selector: null, internalTrafficPolicy: Local"))
		svc, services := get(t, c.services(), fixture.Key("web")), startAdapter(t, c.config, controllerruntime.Options{})
		opts := endpoints.Options{Allow: endpoints.AnyAddress}

		for _, bad := range []string{"first.example.com", "second.example.com"} {
			fixture.Must(services.ReconcileEndpoints(t.Context(), owner, svc, slicetest.At("192.0.2.1", bad), opts))
			eventually(t, "an Event names "+bad, c.raised(t, "BackendSkipped", owner.Name, bad))
		}

		eventually(t, "one warning is there", c.raised(t, "BackendWarning", owner.Name, "Local traffic policy"))
		eventually(t, "so is the other", c.raised(t, "BackendWarning", owner.Name, "leftover slice"))
	})

	t.Run("two errors of the caller's, each as one line", func(t *testing.T) {
		c, owner := collected.use(t), configMap("events-errors")
		c.add(t, owner)
		services := startAdapter(t, c.config, controllerruntime.Options{})

		for _, word := range []string{"first", "second"} {
			_, err := services.Report(owner, apply.Result{}, field.Forbidden(field.NewPath("spec"), word+"\nline"))
			require.Error(t, err)
			eventually(t, "an Event has the "+word, c.raised(t, "ServiceInvalid", owner.Name, word+" line"))
		}
	})

	t.Run("a pass that ends during shutdown", func(t *testing.T) {
		c, owner := collected.use(t), configMap("events-shutdown")
		c.add(t, owner)
		mgr := quietManager(c.config, ctrl.Options{})
		services := fixture.Must(controllerruntime.New(mgr, controllerruntime.Options{Name: "adapter"}))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		// Such a runnable stops along with the controllers.
		require.NoError(t, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			result, err := services.Apply(ctx, owner, []*corev1.Service{fixture.Web("")})
			stop()
			<-ctx.Done()
			_, reported := services.Report(owner, result, err)
			return errors.Join(err, reported)
		})))

		require.NoError(t, mgr.Start(ctx))

		require.True(t, c.raised(t, "ServiceCreate", owner.Name, "shop/web")(), "the process may exit now")
	})
}

func TestANameOfAnyLengthWorks(t *testing.T) {
	// nameOf returns a qualified name of n bytes.
	nameOf := func(n int) string { return (strings.Repeat("abcdefghi.", 20))[:n-3] + "x/y" }
	longest := 128 - len("-"+fixture.Must(os.Hostname()))
	for name, length := range map[string]int{
		"the longest for an Event":        longest,
		"one byte more":                   longest + 1,
		"the longest for a field manager": 128,
		"one byte more than that":         129,
	} {
		t.Run(name, func(t *testing.T) {
			c, owner := collected.use(t), configMap(fmt.Sprint("name-", length))
			c.add(t, owner)
			services := startAdapter(t, c.config, controllerruntime.Options{Name: nameOf(length)})

			fixture.Must(services.Reconcile(t.Context(), owner, fixture.Services("web")))

			eventually(t, "there is an Event", c.raised(t, "ServiceCreate", owner.Name, "shop/web"))
			manager := get(t, c.services(), fixture.Key("web")).ManagedFields[0].Manager
			assert.Equal(t, length <= 128, manager == nameOf(length))
		})
	}
}

func TestNewReadsTheVersionThatAServerFollows(t *testing.T) {
	tests := []struct {
		name, answer string
		want         *version.Version
	}{
		{"a provider's build", `{"gitVersion": "v1.31.4-eks-abc"}`, version.MajorMinor(1, 31)},
		{
			"an emulated one",
			`{"gitVersion": "v1.35.1", "emulationMajor": "1", "emulationMinor": "34+"}`,
			version.MajorMinor(1, 34),
		},
		{
			"an unstamped build that says what it emulates",
			`{"gitVersion": "v0.0.0-master+$Format:%H$", "emulationMajor": "1", "emulationMinor": "34"}`,
			version.MajorMinor(1, 34),
		},
		{"an unstamped build that does not", `{"gitVersion": "v0.0.0-master+$Format:%H$"}`, nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, tt.answer)
			}))
			defer server.Close()
			mgr := quietManager(&rest.Config{Host: server.URL}, ctrl.Options{})

			got := fixture.Must(controllerruntime.New(mgr, controllerruntime.Options{Name: "adapter"})).ServerVersion()

			if got != nil {
				got = version.MajorMinor(got.Major(), got.Minor())
			}
			assert.Equal(t, tt.want, got)
		})
	}
}
