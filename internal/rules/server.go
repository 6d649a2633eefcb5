package rules

import "k8s.io/apimachinery/pkg/util/version"

// Server is the minor version of a Kubernetes 1.x API server. Its methods are
// the rules that differ from 1.29 to 1.37, under default feature gates.
type Server uint

// For returns the Server of a version. Nil means 1.34.
func For(v *version.Version) Server {
	if v == nil || len(v.Components()) < 2 {
		return 34
	}
	return Server(v.Minor())
}

// KeepsIPMode reports whether ipMode is stored, and defaulted, in a status.
func (s Server) KeepsIPMode() bool { return s >= 30 }

// ReleasesNodePorts reports whether an update lets go of the nodePorts that it
// omits while allocateLoadBalancerNodePorts is false.
func (s Server) ReleasesNodePorts() bool { return s >= 30 }

// KeepsTrafficDistribution reports whether the field is stored or dropped.
func (s Server) KeepsTrafficDistribution() bool { return s >= 31 }

func (s Server) balancesKubeletPort() bool     { return s >= 33 }
func (s Server) distributesByZoneOrNode() bool { return s >= 34 }
func (s Server) allowsLeadingDigit() bool      { return s >= 36 }
func (s Server) strictAboutIPs() bool          { return s >= 36 }
