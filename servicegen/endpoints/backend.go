package endpoints

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/policy"
)

// Backend is one address that a Service sends traffic to. Only Address is required.
//
// A Service can have 50,000 backends, and backends times their ports can be five million.
type Backend struct {
	// Address is an IPv4 or IPv6 address in any spelling, without a port. It cannot
	// be a host name: use an ExternalName Service for that.
	Address string
	// Ports gives the number that this backend listens on for each port of the Service,
	// by that port's name, which is "" for an unnamed one. The backend gets no traffic
	// for a port that is left out. Nil means every port, at its numeric targetPort. A
	// backend with no port is bad, unless the Service is headless and so serves its name.
	Ports map[string]int32
	// State says whether the backend takes traffic.
	State BackendState
	// Hostname gives the backend a DNS name of its own below the Service's.
	Hostname string
	// NodeName is the backend's node. A Local traffic policy needs it.
	NodeName string
	// Zone is the backend's topology zone. A trafficDistribution needs it.
	Zone string
	// TargetRef names the object behind the address, such as a pod.
	TargetRef *corev1.ObjectReference
}

// AnyAddress is an [Options].Allow that refuses nothing. Use it only if whoever names the
// backends may already reach everything that the cluster can.
func AnyAddress(netip.Addr) bool { return true }

// BackendState says whether a [Backend] takes traffic. A Service with
// publishNotReadyAddresses sends traffic to backends in every state.
type BackendState string

// The states.
const (
	// Ready takes traffic. It is the zero value, and may also be spelt "Ready".
	Ready BackendState = ""
	// Draining is shutting down, and takes traffic only if no backend is ready.
	Draining BackendState = "Draining"
	// NotReady takes no traffic.
	NotReady BackendState = "NotReady"
	// Terminating is shutting down, and takes no traffic.
	Terminating BackendState = "Terminating"
)

// states lists every BackendState, the most useful first.
func states() []BackendState { return []BackendState{Ready, Draining, NotReady, Terminating} }

func stateOf(serving, terminating bool) BackendState {
	switch {
	case serving && terminating:
		return Draining
	case serving:
		return Ready
	case terminating:
		return Terminating
	}
	return NotReady
}

// conditions sets all three, because proxies disagree on what an absent one means.
func (s BackendState) conditions(publishNotReady bool) discoveryv1.EndpointConditions {
	return discoveryv1.EndpointConditions{
		Ready:       ptr.To(s == Ready || publishNotReady),
		Serving:     ptr.To(s == Ready || s == Draining),
		Terminating: ptr.To(s == Draining || s == Terminating),
	}
}

// checkSize refuses input past the limits. ports is the sum over all the backends.
func checkSize(argument string, backends, ports int) field.ErrorList {
	path := field.NewPath(argument)
	switch {
	case backends > policy.MaxBackends:
		return field.ErrorList{field.TooMany(path, backends, policy.MaxBackends)}
	case ports > policy.MaxBackendPorts:
		detail := fmt.Sprintf("have %d ports between them, and the limit is %d", ports, policy.MaxBackendPorts)
		return field.ErrorList{field.Forbidden(path, detail)}
	}
	return nil
}
