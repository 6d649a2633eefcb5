//go:build linux

package traffic

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// answerTimeout is reached only by a connection that is lost, since the rig refuses at
// once what it cannot deliver.
const answerTimeout = 20 * time.Second

// hosts hands out the addresses of pods and other backends. None is used twice.
type hosts struct {
	mutex sync.Mutex
	last  netip.Addr
}

// host answers each connection with a line that says whose it is.
type host struct {
	ip        netip.Addr
	listeners []net.Listener
}

func (h *hosts) start(t *testing.T, answer string, ports ...int32) *host {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.last.IsValid() {
		h.last = podRange.Addr()
	}
	h.last = h.last.Next()

	started := &host{ip: h.last}
	t.Cleanup(started.stop)
	for _, port := range ports {
		listener, err := net.Listen("tcp4", netip.AddrPortFrom(started.ip, uint16(port)).String())
		require.NoError(t, err)
		started.listeners = append(started.listeners, listener)
		go serve(listener, answer)
	}
	return started
}

func (h *host) stop() {
	for _, listener := range h.listeners {
		_ = listener.Close() // A host may be stopped twice.
	}
}

func serve(listener net.Listener, answer string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			// The client reports whatever goes wrong, and is the one to hang up.
			fmt.Fprintln(conn, answer)
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}()
	}
}

// ask opens one connection from the node's client. It fails unless the answer is the wanted one.
func (n node) ask(address netip.AddrPort, want string) (err error) {
	if !testRange.Contains(address.Addr()) {
		return fmt.Errorf("%s is no test host", address)
	}
	var conn net.Conn
	n.client.do(func() { conn, err = net.DialTimeout("tcp4", address.String(), answerTimeout) })
	if err != nil {
		return err
	}
	defer func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // A reset keeps the node's table of connections small.
		_ = conn.Close()
	}()
	if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	answer, err := bufio.NewReaderSize(conn, 128).ReadString('\n')
	if err == nil && answer != want+"\n" {
		return fmt.Errorf("%s was answered by %q", address, answer)
	}
	return err
}

// probe counts the connections to one port of a Service.
type probe struct {
	name string
	// addresses returns where the port is. A connection fails if none of them answers.
	addresses func() []netip.AddrPort
	answer    string

	mutex     sync.Mutex
	isStopped bool
	// tallies has one entry for each mode.
	tallies map[string]tally
}

type tally struct {
	tried, failed int
	firstFailure  string
}

func (p *probe) reach(n node) error {
	err := fmt.Errorf("%s has no address", p.name)
	for _, address := range p.addresses() {
		if err = n.ask(address, p.answer); err == nil {
			break
		}
	}
	return err
}

func (p *probe) try(n node) {
	err := p.reach(n)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.isStopped {
		return
	}
	count := p.tallies[n.mode]
	count.tried++
	if err != nil {
		count.failed++
		if count.firstFailure == "" {
			count.firstFailure = fmt.Sprintf("%s %s: %v", time.Now().Format(clock), p.name, err)
		}
	}
	p.tallies[n.mode] = count
}

// stop ends the count. The tallies may be read after it.
func (p *probe) stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.isStopped = true
}

func (p *probe) stopped() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.isStopped
}
