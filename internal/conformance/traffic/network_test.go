//go:build linux

package traffic

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/svckit/svckit/internal/fixture"
)

// All addresses are in the range that RFC 2544 sets aside for tests.
var (
	testRange    = netip.MustParsePrefix("198.18.0.0/15")
	podRange     = netip.MustParsePrefix("198.18.128.0/17")
	serviceRange = netip.MustParsePrefix("198.19.0.0/16")
	apiServerIP  = netip.MustParseAddr("198.18.0.1")
	// nodeIP is the same on both nodes, as each has a client of its own.
	nodeIP = netip.MustParseAddr("198.18.0.2")
)

const threadsNamespace = "/proc/thread-self/ns/net"

// netns is a network namespace, which lives while its file is open or a process is in it.
type netns struct{ file *os.File }

// home returns the namespace of the test itself.
func home(t *testing.T) netns {
	file := fixture.Must(os.Open(threadsNamespace))
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return netns{file}
}

func newNetns(t *testing.T) (ns netns) {
	visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() { ns = home(t) })
	return ns
}

// do calls f in the namespace, where the sockets and processes that it makes then stay.
func (ns netns) do(f func()) { visit(ns.enter, f) }

func (ns netns) enter() error { return unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET) }

// visit calls f on a thread that enter has moved to another namespace, and moves it back.
func visit(enter func() error, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	origin := netns{fixture.Must(os.Open(threadsNamespace))}
	if err := enter(); err != nil {
		panic(err)
	}
	defer func() {
		if err := origin.enter(); err != nil {
			panic(err)
		}
		_ = origin.file.Close()
	}()
	f()
}

func (ns netns) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// ip runs one command of iproute2 in the namespace.
func (ns netns) ip(t *testing.T, format string, args ...any) {
	command := fmt.Sprintf(format, args...)
	ns.do(func() {
		output, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput()
		require.NoError(t, err, "ip %s: %s", command, output)
	})
}

// node is a host that kube-proxy programs, and the client behind it.
type node struct {
	mode         string
	host, client netns
}

// buildNetwork gives the test's own namespace its addresses, and returns a node for each mode.
func buildNetwork(t *testing.T, modes ...string) []node {
	center := home(t)
	center.ip(t, "link set lo up")
	center.ip(t, "address add %s/32 dev lo", apiServerIP)
	center.ip(t, "route add local %s dev lo", podRange)

	var nodes []node
	for i, mode := range modes {
		n := node{mode: mode, host: newNetns(t), client: newNetns(t)}
		uplink, downlink := fmt.Sprintf("198.18.%d", 2*i+1), fmt.Sprintf("198.18.%d", 2*i+2)
		connect(t, center, n.host, mode, uplink)
		connect(t, n.host, n.client, "client", downlink)
		center.ip(t, "route add %s.0/24 via %s.2", downlink, uplink)

		n.host.ip(t, "address add %s/32 dev lo", nodeIP)
		// The node itself refuses what kube-proxy does not translate, so no client has to time out.
		n.host.ip(t, "route add local %s dev lo", serviceRange)
		n.host.do(func() {
			// Both settings belong to this namespace alone. The second lets every refusal be sent.
			require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
			require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
		})
		nodes = append(nodes, n)
	}
	return nodes
}

// connect links two namespaces as subnet.1 and subnet.2, and makes the first the other's router.
func connect(t *testing.T, router, host netns, link, subnet string) {
	router.ip(t, "link add %s type veth peer name eth0 netns %s", link, host.path())
	router.ip(t, "address add %s.1/24 dev %s", subnet, link)
	router.ip(t, "link set %s up", link)
	host.ip(t, "link set lo up")
	host.ip(t, "address add %s.2/24 dev eth0", subnet)
	host.ip(t, "link set eth0 up")
	host.ip(t, "route add %s via %s.1", testRange, subnet)
}
