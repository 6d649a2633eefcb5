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
	"time"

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
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/servicegen/apply"
	"github.com/svckit/svckit/servicegen/servicetest"
)

// Each control plane starts on first use, on loopback. Node ports and addresses
// are cluster-wide, so tests run one at a time and leave no Service behind.
var (
	// dualStack has the ranges of the recorded cases. It has no garbage collector,
	// so owners need not exist.
	dualStack = &cluster{ranges: "10.96.0.0/16,fd00:10:96::/112"}
	// collected is IPv4-only and runs the garbage collector.
	collected = &cluster{ranges: "10.96.0.0/16", controllers: []string{"garbage-collector-controller"}}
	// onlyIPv6 is the same with the other family.
	onlyIPv6 = &cluster{ranges: "fd00:10:96::/112", controllers: collected.controllers}
	// cached keeps the server's watch cache of Services, as production does. A test
	// on it must not pin a node port: see loseRaces.
	cached = &cluster{ranges: "10.96.0.0/16", cachesServices: true}
)

// started has the clusters that TestMain must stop.
var started []*cluster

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
	for _, c := range started {
		if err := c.stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the control plane:", err)
			code = 1
		}
	}
	os.Exit(code)
}

type cluster struct {
	ranges, nodePorts string
	// controllers are those of kube-controller-manager to run, if any.
	controllers    []string
	cachesServices bool
	// isOldest has the API server be that of OLDEST_ASSETS, if that is set, whichever version is being tested.
	isOldest bool

	once    sync.Once
	err     error
	env     *envtest.Environment
	manager *exec.Cmd

	config    *rest.Config
	clientset *kubernetes.Clientset
	client    client.Client
	version   *version.Version
}

// use returns the running cluster, which is emptied of Services after the test.
func (c *cluster) use(t testing.TB) *cluster {
	t.Helper()
	c.once.Do(func() {
		started = append(started, c)
		c.err = c.start()
	})
	require.NoError(t, c.err, "start the control plane")
	t.Cleanup(func() { require.NoError(t, c.clear()) })
	return c
}

func (c *cluster) start() error {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return fmt.Errorf(`KUBEBUILDER_ASSETS is not set: run "make conformance"`)
	}
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().
		Set("service-cluster-ip-range", c.ranges).
		Set("advertise-address", c.loopback()).
		Set("endpoint-reconciler-type", "none").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	if oldest := os.Getenv("OLDEST_ASSETS"); c.isOldest && oldest != "" {
		env.ControlPlane.GetAPIServer().Path = filepath.Join(oldest, "kube-apiserver")
	}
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
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	c.env = env
	c.config = config
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return orphanSweeper{next, c} })
	if err := c.connect(); err != nil {
		return err
	}
	if err := c.addNamespaces(fixture.Namespace, "edge", "tenant"); err != nil {
		return err
	}
	if len(c.controllers) == 0 {
		return nil
	}
	return c.startControllers(assets)
}

// loopback returns the address to advertise, which must be of the cluster's first family.
func (c *cluster) loopback() string {
	if c.families()[0] == corev1.IPv6Protocol {
		return "::1"
	}
	return "127.0.0.1"
}

func (c *cluster) prefixes() []netip.Prefix {
	var prefixes []netip.Prefix
	for prefix := range strings.SplitSeq(c.ranges, ",") {
		prefixes = append(prefixes, netip.MustParsePrefix(prefix))
	}
	return prefixes
}

func (c *cluster) families() []corev1.IPFamily {
	var families []corev1.IPFamily
	for _, prefix := range c.prefixes() {
		families = append(families, shape.FamilyOf(prefix.Addr().String()))
	}
	return families
}

func (c *cluster) connect() error {
	var err error
	c.clientset, err = kubernetes.NewForConfig(c.config)
	if err != nil {
		return err
	}
	c.client, err = client.New(c.config, client.Options{})
	if err != nil {
		return err
	}
	info, err := c.clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	c.version, err = version.ParseGeneric(info.GitVersion)
	return err
}

func (c *cluster) startControllers(assets string) error {
	kubeconfig := filepath.Join(c.env.ControlPlane.GetAPIServer().CertDir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, c.env.KubeConfig, 0o600); err != nil {
		return err
	}
	manager := exec.Command(filepath.Join(assets, "kube-controller-manager"),
		"--kubeconfig", kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=1000", "--controllers="+strings.Join(c.controllers, ","))
	if err := manager.Start(); err != nil {
		return err
	}
	c.manager = manager
	return nil
}

func (c *cluster) stop() error {
	if c.manager != nil {
		if err := c.manager.Process.Kill(); err != nil {
			return err
		}
		_ = c.manager.Wait() // It reports the kill.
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

func (c *cluster) services() apply.Funcs {
	client := apply.ClientGo(c.clientset.CoreV1().Services)
	client.Endpoints = apply.ClientGoEndpoints(c.clientset.DiscoveryV1().EndpointSlices)
	return client
}

// twin returns an in-memory server with the cluster's version and ranges.
func (c *cluster) twin() *servicetest.Server {
	return servicetest.NewServer(servicetest.Options{ServerVersion: c.version, ServiceRanges: c.prefixes()})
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
