//go:build linux

package traffic

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/svckit/svckit/internal/fixture"
)

const (
	nodeName = "node"
	// patience bounds every wait. It is long because the machine may be busy.
	patience = 3 * time.Minute
)

// rig is the one cluster that all cases share.
type rig struct {
	// config and client have every right, and their writes do not pause.
	config *rest.Config
	client client.Client
	// cache is for conditions that are polled.
	cache client.Reader
	nodes []node
	hosts hosts
	pacer *pacer
	// scenes has the *scene of each namespace.
	scenes sync.Map
}

func startRig(t *testing.T) *rig {
	if os.Getenv(assetsVariable) == "" {
		t.Skip(`needs root and kube-proxy: run "make traffic"`)
	}
	r := &rig{nodes: buildNetwork(t, "iptables", "nftables")}
	r.startAPIServer(t)
	r.startProxies(t)
	r.pacer = startPacer(t, r)
	r.startControllers(t)

	informers := fixture.Must(cache.New(r.config, cache.Options{}))
	background(t, informers.Start)
	require.True(t, informers.WaitForCacheSync(t.Context()))
	r.cache = informers
	for _, granted := range allRights {
		r.startWriters(t, granted)
	}
	return r
}

func (r *rig) startAPIServer(t *testing.T) {
	const etcd = "http://127.0.0.1:2379"
	spawn(t, "etcd", "--data-dir="+t.TempDir(), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:2380")

	token := rand.Text()
	key := x509.MarshalPKCS1PrivateKey(fixture.Must(rsa.GenerateKey(rand.Reader, 2048)))
	keyFile := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key}))
	spawn(t, "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+t.TempDir(),
		"--bind-address="+apiServerIP.String(), "--advertise-address="+apiServerIP.String(),
		"--token-auth-file="+writeFile(t, []byte(token+",admin,admin,system:masters\n")), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--service-cluster-ip-range="+serviceRange.String(), "--endpoint-reconciler-type=none",
		fmt.Sprintf("--service-node-port-range=%d-%d", firstNodePort, lastNodePort),
		"--disable-admission-plugins=ServiceAccount", "--enable-priority-and-fairness=false")

	r.config = &rest.Config{
		Host:            "https://" + netip.AddrPortFrom(apiServerIP, 6443).String(),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		QPS:             -1,
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	server := kubernetes.NewForConfigOrDie(r.config).RESTClient()
	until(
		t,
		"the API server is ready",
		func() bool { return server.Get().AbsPath("/readyz").Do(t.Context()).Error() == nil },
	)
	r.client = fixture.Must(client.New(r.config, client.Options{}))
}

func (r *rig) startProxies(t *testing.T) {
	require.NoError(t, r.client.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP.String()}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}))
	kubeconfig := writeKubeconfig(t, r.config)
	for _, n := range r.nodes {
		n.host.do(func() {
			spawn(t, "kube-proxy", "--kubeconfig="+kubeconfig, "--hostname-override="+nodeName, "--proxy-mode="+n.mode,
				"--cluster-cidr="+podRange.String(), "--nodeport-addresses="+nodeIP.String()+"/32",
				"--iptables-min-sync-period=300ms", "--iptables-localhost-nodeports=false",
				"--healthz-bind-address=127.0.0.1:10256", "--metrics-bind-address=127.0.0.1:10249",
				// The zeros keep it from changing settings that the whole machine shares.
				"--conntrack-max-per-core=0", "--conntrack-min=0", "--conntrack-tcp-timeout-established=0",
				"--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
		})
	}
}

// startControllers starts Kubernetes' own. They pause twice before each write, and so lose
// every race with a writer that does not wait for them.
func (r *rig) startControllers(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(r.config.Host)))
	proxy.Transport = fixture.Must(rest.TransportFor(r.pausing(2)))
	proxy.FlushInterval = -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)

	controllers := []string{
		"deployment-controller", "replicaset-controller", "garbage-collector-controller",
		"endpointslice-controller", "endpoints-controller", "endpointslice-mirroring-controller",
	}
	spawn(t, "kube-controller-manager", "--kubeconfig="+writeKubeconfig(t, &rest.Config{Host: front.URL}),
		"--controllers="+strings.Join(controllers, ","), "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=1000", "--concurrent-service-endpoint-syncs=50")
}

// spawn runs one of the Kubernetes binaries until the test ends, however it ends.
func spawn(t *testing.T, program string, args ...string) {
	log := fixture.Must(os.Create(filepath.Join(t.TempDir(), "log")))
	cmd := exec.Command(asset(program), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GOGC=400"}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already, which is reported below.
		_ = cmd.Wait()
		require.NoError(t, log.Close())
		if cmd.ProcessState.Exited() {
			text := fixture.Must(os.ReadFile(log.Name()))
			t.Errorf("%s ended by itself:\n%s", program, text[max(0, len(text)-2000):])
		}
	})
}

// background calls run, and cancels and awaits it when the test ends.
func background(t *testing.T, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-done) })
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func writeKubeconfig(t *testing.T, config *rest.Config) string {
	return writeFile(t, fixture.Must(clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"rig": {Server: config.Host, InsecureSkipTLSVerify: config.Insecure},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	})))
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
