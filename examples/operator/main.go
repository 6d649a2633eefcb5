// Operator gives every annotated Deployment, StatefulSet and DaemonSet its
// Services. It uses your kubeconfig, or in a pod its service account.
// README.md says how to use it.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/svckit/svckit/examples/operator/controller"
)

func main() {
	opts := ctrl.Options{}
	flag.StringVar(&opts.Metrics.BindAddress, "metrics-bind-address", "127.0.0.1:8080",
		`where to serve metrics, or "0" for nowhere`)
	flag.StringVar(&opts.HealthProbeBindAddress, "health-probe-bind-address", "0",
		`where to serve /healthz, or "0" for nowhere`)
	flag.BoolVar(&opts.LeaderElection, "leader-elect", false, "let only one of several replicas work")
	flag.StringVar(&opts.LeaderElectionNamespace, "leader-election-namespace", "",
		"the namespace of the Lease; by default the pod's own")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))

	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(opts ctrl.Options) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("find a cluster (set KUBECONFIG or -kubeconfig): %w", err)
	}
	manager, err := controller.NewManager(config, opts)
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
