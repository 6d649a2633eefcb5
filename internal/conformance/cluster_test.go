package conformance

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/svckit/svckit/internal/fixture"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// Each control plane starts on first use, on loopback. Node ports and addresses
// are cluster-wide, so tests run one at a time and leave no Service behind.
var (
	// dualStack has the ranges of the recorded cases. It has no garbage collector,
	// so owners need not exist.
	dualStack = &cluster{ranges: "10.96.0.0/16,fd00:10:96::/112"}
	// otherRanges is the second cluster of a sync.
	otherRanges = &cluster{ranges: "10.112.0.0/16,fd00:10:112::/112", nodePorts: "20000-22767"}
	// collected is single-stack and runs the garbage collector.
	collected = &cluster{ranges: "10.96.0.0/16", collects: true}
	// cached keeps the server's watch cache of Services, as production does. A test
	// on it must not pin a node port: see loseRaces.
	cached = &cluster{ranges: "10.96.0.0/16", cachesServices: true}
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// Seeded and quick unless the command line says otherwise.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	code := m.Run()
	for _, c := range []*cluster{dualStack, otherRanges, collected, cached} {
		if err := c.stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the control plane:", err)
			code = 1
		}
	}
	os.Exit(code)
}

type cluster struct {
	ranges, nodePorts string
	collects          bool
	cachesServices    bool

	once      sync.Once
	err       error
	env       *envtest.Environment
	collector *exec.Cmd

	config    *rest.Config
	clientset *kubernetes.Clientset
	client    client.Client
	version   *version.Version
}

// use returns the running cluster, which is emptied of Services after the test.
func (c *cluster) use(t testing.TB) *cluster {
	t.Helper()
	c.once.Do(func() { c.err = c.start() })
	require.NoError(t, c.err, "start the control plane")
	t.Cleanup(func() { require.NoError(t, c.clear()) })
	return c
}

func (c *cluster) start() error {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return fmt.Errorf(`KUBEBUILDER_ASSETS is not set: run "make conformance"`)
	}
	env := &envtest.Environment{UseExistingCluster: new(false)}
	env.ControlPlane.GetAPIServer().Configure().
		Set("service-cluster-ip-range", c.ranges).
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	if c.nodePorts != "" {
		env.ControlPlane.GetAPIServer().Configure().Set("service-node-port-range", c.nodePorts)
	}
	if !c.cachesServices {
		env.ControlPlane.GetAPIServer().Configure().Set("watch-cache-sizes", "services#0")
	}
	config, err := env.Start()
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c.env, c.config = env, config
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return orphanSweeper{next, c} })
	if c.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	if c.client, err = client.New(config, client.Options{}); err != nil {
		return err
	}
	info, err := c.clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	if c.version, err = version.ParseGeneric(info.GitVersion); err != nil {
		return err
	}
	if err := c.addNamespaces(fixture.Namespace, "edge", "tenant"); err != nil || !c.collects {
		return err
	}

	kubeconfig := filepath.Join(env.ControlPlane.GetAPIServer().CertDir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, env.KubeConfig, 0o600); err != nil {
		return err
	}
	collector := exec.Command(filepath.Join(assets, "kube-controller-manager"), "--kubeconfig", kubeconfig,
		"--secure-port=0", "--leader-elect=false", "--controllers=garbage-collector-controller")
	if err := collector.Start(); err != nil {
		return err
	}
	c.collector = collector
	return nil
}

func (c *cluster) stop() error {
	if c.collector != nil {
		if err := c.collector.Process.Kill(); err != nil {
			return err
		}
		_ = c.collector.Wait() // It reports the kill.
	}
	if c.env == nil {
		return nil
	}
	return c.env.Stop()
}

func (c *cluster) addNamespaces(names ...string) error {
	for _, name := range names {
		err := c.client.Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		if client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// clear deletes every Service but the API server's own.
func (c *cluster) clear() error {
	ctx := context.Background()
	list, err := c.clientset.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, svc := range list.Items {
		if svc.Namespace == metav1.NamespaceDefault && svc.Name == "kubernetes" {
			continue
		}
		services := c.clientset.CoreV1().Services(svc.Namespace)
		if len(svc.Finalizers) > 0 {
			svc.Finalizers = nil
			if _, err := services.Update(ctx, &svc, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		if err := services.Delete(ctx, svc.Name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) services() apply.Funcs { return apply.ClientGo(c.clientset.CoreV1().Services) }

// twin returns an in-memory server with the cluster's version and ranges.
func (c *cluster) twin() *servicetest.Server {
	opts := servicetest.Options{ServerVersion: c.version}
	for prefix := range strings.SplitSeq(c.ranges, ",") {
		opts.ServiceRanges = append(opts.ServiceRanges, netip.MustParsePrefix(prefix))
	}
	return servicetest.NewServer(opts)
}

// add creates objects that are deleted after the test.
func (c *cluster) add(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		require.NoError(t, c.client.Create(t.Context(), obj))
		key := obj.DeepCopyObject().(client.Object)
		t.Cleanup(func() { require.NoError(t, client.IgnoreNotFound(c.client.Delete(context.Background(), key))) })
	}
}
