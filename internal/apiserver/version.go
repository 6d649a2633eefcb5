package apiserver

import (
	_ "embed" // For releases.txt.
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/svckit/svckit/internal/rules"
)

// Version is the minor version of a Kubernetes 1.x API server. The methods in this
// file are the rules that differ by version, under default feature gates. A version
// outside the supported range gets the rules of the nearest one inside it.
type Version uint

const (
	// Unknown stands for any supported version. It refuses only what all of them refuse,
	// is taken to store what any of them stores, and calls nothing deprecated.
	Unknown Version = 0
	// DefaultVersion is that of a fake server that is given none. Users' tests depend on
	// that, so it does not move with the supported range.
	DefaultVersion Version = 34
)

// releases has one line for each supported version, oldest first. The Makefile reads it too.
//
//go:embed releases.txt
var releases string

// Supported returns the versions that are tested on real servers, oldest first.
func Supported() []Version {
	var versions []Version
	for release := range strings.FieldsSeq(releases) {
		versions = append(versions, VersionOf(version.MustParseGeneric(release)))
	}
	return versions
}

// VersionOf returns the Version of a caller's option. It is [Unknown] for nil, and for
// what is no Kubernetes 1.x, such as the v0.0.0-master of a server built without a version.
func VersionOf(v *version.Version) Version {
	if v == nil || len(v.Components()) < 2 || v.Major() != 1 {
		return Unknown
	}
	return Version(v.Minor())
}

// Parsed returns v as a caller's option would give it.
func (v Version) Parsed() *version.Version {
	if v == Unknown {
		return nil
	}
	return version.MajorMinor(1, uint(v))
}

// String returns text such as "1.34".
func (v Version) String() string {
	if v == Unknown {
		return "unknown"
	}
	return fmt.Sprintf("1.%d", uint(v))
}

// mayBeFrom and isSurelyFrom both report whether v is that minor version or a later
// one. They differ for [Unknown], so a rule uses the one under which it refuses less.
func (v Version) mayBeFrom(minor Version) bool { return v == Unknown || v >= minor }

func (v Version) isSurelyFrom(minor Version) bool { return v != Unknown && v >= minor }

// What is stored, and what it does.

// KeepsIPMode reports whether ipMode is stored, and defaulted, in a status.
func (v Version) KeepsIPMode() bool { return v.mayBeFrom(30) }

// ReleasesNodePorts reports whether an update lets go of the nodePorts that it
// omits while allocateLoadBalancerNodePorts is false.
func (v Version) ReleasesNodePorts() bool { return v.mayBeFrom(30) }

// KeepsTrafficDistribution reports whether the field is stored or dropped.
func (v Version) KeepsTrafficDistribution() bool {
	return v.Keeps(rules.Lookup(rules.TrafficDistribution))
}

// ResolvesSidecarPortNames reports whether a named targetPort finds a port of a
// restartable init container. Where it does not, the Service gets no endpoints.
func (v Version) ResolvesSidecarPortNames() bool { return v.mayBeFrom(33) }

// keepsNodeHints reports whether an endpoint's hints.forNodes is stored or dropped.
func (v Version) keepsNodeHints() bool { return v.mayBeFrom(34) }

// What is refused.

// checksIPMode and checksTrafficDistribution report whether a bad value is refused. A
// server that drops the field does not look at it.
func (v Version) checksIPMode() bool { return v != Unknown && v.KeepsIPMode() }

func (v Version) checksTrafficDistribution() bool {
	return v != Unknown && v.KeepsTrafficDistribution()
}

// wantsCanonicalEndpoints reports whether an IPv6 address in an EndpointSlice must be
// in canonical form.
func (v Version) wantsCanonicalEndpoints() bool { return v.isSurelyFrom(33) }

// allowsKubeletPort reports whether a LoadBalancer may have port 10250.
func (v Version) allowsKubeletPort() bool { return v.mayBeFrom(33) }

// skipsUnchangedRangesAnnotation reports whether an update leaves the source ranges
// annotation unread if its whole text is the stored one.
func (v Version) skipsUnchangedRangesAnnotation() bool { return v.mayBeFrom(33) }

// allowsSameZoneAndNode reports whether trafficDistribution may be PreferSameZone or PreferSameNode.
func (v Version) allowsSameZoneAndNode() bool { return v.mayBeFrom(34) }

// skipsNameOnUpdate reports whether an update leaves the syntax of the name unchecked.
func (v Version) skipsNameOnUpdate() bool { return v.mayBeFrom(34) }

// allowsLeadingDigit reports whether a name may start with a digit.
func (v Version) allowsLeadingDigit() bool { return v.mayBeFrom(36) }

// refusesAmbiguousIPs reports whether leading zeros, IPv4-mapped addresses and host
// bits in a range are refused, unless the field holds that value already.
func (v Version) refusesAmbiguousIPs() bool { return v.isSurelyFrom(36) }

// What draws a warning.

// knowsTrafficDistribution reports whether the field is in the API. Before that it
// draws the warning for an unknown field.
func (v Version) knowsTrafficDistribution() bool { return v.mayBeFrom(30) }

// warnsOfZerosInIPv4Length reports whether a range such as 10.0.0.0/08 draws a warning.
func (v Version) warnsOfZerosInIPv4Length() bool { return v.mayBeFrom(30) }

// warnsOfAmbiguousIPs reports whether there is a warning, in spec and status, for
// each value that refusesAmbiguousIPs is about. Earlier servers warn of text in the
// spec that does not come back the same from Go's net/netip.
func (v Version) warnsOfAmbiguousIPs() bool { return v.mayBeFrom(33) }

// warnsOfHeadlessExtras reports whether there is a warning for fields that need a cluster IP.
func (v Version) warnsOfHeadlessExtras() bool { return v.mayBeFrom(34) }

// deprecatesPreferClose reports whether that trafficDistribution draws a warning.
func (v Version) deprecatesPreferClose() bool { return v.isSurelyFrom(35) }

// deprecatesExternalIPs reports whether externalIPs draws a warning even where it is not ignored.
func (v Version) deprecatesExternalIPs() bool { return v.isSurelyFrom(36) }
