//go:build linux

package traffic

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

const (
	// assetsVariable names the folder of the Kubernetes binaries. "make traffic" sets it.
	assetsVariable = "SVCKIT_TRAFFIC_ASSETS"
	// sealedVariable is set for the copy of the test that runs in a new network namespace.
	sealedVariable = "SVCKIT_TRAFFIC_SEALED"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var err error
	switch {
	case os.Getenv(assetsVariable) == "":
		os.Exit(m.Run()) // The tests that need the rig skip themselves.
	case os.Getenv(sealedVariable) == "":
		err = runSealed()
	default:
		if err = checkSealed(); err == nil {
			os.Exit(m.Run())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "traffic:", err)
		os.Exit(1)
	}
}

// runSealed runs this program again, in a new network namespace.
func runSealed() error {
	if err := checkMachine(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), sealedVariable+"=true")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the test in a network namespace of its own: %w", err)
	}
	return cmd.Wait()
}

func checkMachine() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests make network namespaces, so they must run as root")
	}
	var errs []error
	for _, program := range []string{"ip", "iptables-restore", "nft", "conntrack"} {
		if _, err := exec.LookPath(program); err != nil {
			errs = append(errs, fmt.Errorf("install iproute2, iptables, nftables and conntrack: %w", err))
		}
	}
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-proxy"} {
		if _, err := exec.LookPath(asset(program)); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// checkSealed refuses any namespace but a new one, in which even loopback is down.
func checkSealed() error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is up, so this is no new network namespace: unset %s", link.Name, sealedVariable)
		}
	}
	return nil
}

func asset(program string) string { return filepath.Join(os.Getenv(assetsVariable), program) }
