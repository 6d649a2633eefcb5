package apiserver

import (
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
	"github.com/svckit/svckit/internal/text"
)

const (
	// maxWarnings keeps a long list of addresses from giving as long a list of warnings.
	maxWarnings = 20
	// maxQuoted is how much of a value a warning repeats. Any ordinary address or range fits.
	maxQuoted = 64
)

// Warnings returns one line for each warning that the server would send with its
// answer to a create or update of svc. Each starts with a path below root, which may
// be nil. The words are ours, because the server's differ by version.
func (v Version) Warnings(svc *corev1.Service, root *field.Path) []string {
	defaulted := Defaulted(svc)
	s, spec := &defaulted.Spec, root.Child("spec")

	var w warningList
	if _, ok := svc.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; ok {
		path := rules.PathOf(root, rules.Annotations).Key(corev1.DeprecatedAnnotationTopologyAwareHints)
		w.add(path, "is deprecated; use %s", corev1.AnnotationTopologyMode)
	}
	if len(defaulted.OwnerReferences) < len(svc.OwnerReferences) {
		w.add(rules.PathOf(root, rules.OwnerReferences), "lists the same reference more than once; the server keeps one")
	}
	v.warnOfIgnoredFields(&w, s, spec)
	v.warnOfDeprecatedFields(&w, s, spec)

	for i, ip := range shape.ClusterIPs(s) {
		v.warnOfIP(&w, spec.Child("clusterIPs").Index(i), ip)
	}
	for i, ip := range s.ExternalIPs {
		v.warnOfIP(&w, spec.Child("externalIPs").Index(i), ip)
	}
	if s.LoadBalancerIP != "" {
		v.warnOfIP(&w, spec.Child("loadBalancerIP"), s.LoadBalancerIP)
	}
	for i, cidr := range s.LoadBalancerSourceRanges {
		v.warnOfRange(&w, spec.Child("loadBalancerSourceRanges").Index(i), cidr)
	}
	return w.finish()
}

func (v Version) warnOfIgnoredFields(w *warningList, s *corev1.ServiceSpec, spec *field.Path) {
	if shape.IsExternalName(s) && len(s.ExternalIPs) > 0 {
		w.add(spec.Child("externalIPs"), "is ignored on an ExternalName Service")
	}
	if !shape.IsExternalName(s) && s.ExternalName != "" {
		w.add(spec.Child("externalName"), "is ignored unless type is ExternalName")
	}
	if s.TrafficDistribution != nil && !v.knowsTrafficDistribution() {
		w.add(spec.Child("trafficDistribution"), "is unknown to Kubernetes %s, which drops it", v)
	}
	if !shape.IsHeadless(s) || !v.warnsOfHeadlessExtras() {
		return
	}
	const needsClusterIP = "is ignored on a headless Service"
	if s.LoadBalancerIP != "" {
		w.add(spec.Child("loadBalancerIP"), needsClusterIP)
	}
	if len(s.ExternalIPs) > 0 {
		w.add(spec.Child("externalIPs"), needsClusterIP)
	}
	if shape.HasAffinity(s) {
		w.add(spec.Child("sessionAffinity"), needsClusterIP)
	}
}

func (v Version) warnOfDeprecatedFields(w *warningList, s *corev1.ServiceSpec, spec *field.Path) {
	if ptr.Deref(s.TrafficDistribution, "") == preferClose && v.deprecatesPreferClose() {
		path := spec.Child("trafficDistribution")
		w.add(path, "%s is deprecated; use %s, which means the same", preferClose, preferSameZone)
	}
	// Without a cluster IP, the warning that the field is ignored stands alone.
	if len(s.ExternalIPs) > 0 && shape.HasClusterIP(s) && v.deprecatesExternalIPs() {
		w.add(spec.Child("externalIPs"), "is deprecated, and a cluster may not route these addresses")
	}
}

func (v Version) warnOfIP(w *warningList, path *field.Path, ip string) {
	addr, readable := shape.ParseIP(ip)
	switch {
	case readable && addr.String() == ip:
	case !v.warnsOfAmbiguousIPs() && survivesParsing(ip, netip.ParseAddr):
	case readable:
		w.addSpelling(path, ip, addr)
	case !v.warnsOfAmbiguousIPs():
		// Only loadBalancerIP can hold such text.
		w.add(path, "%q is not an IP address", text.Shorten(ip, maxQuoted))
	}
}

func (v Version) warnOfRange(w *warningList, path *field.Path, cidr string) {
	if !v.warnsOfAmbiguousIPs() {
		v.warnOfRangeText(w, path, cidr)
		return
	}
	ip, network, err := netutils.ParseCIDRSloppy(cidr)
	// These servers accept spaces around a range, and then find nothing in it to warn of.
	if err != nil || network.String() == cidr {
		return
	}
	hasHostBits := !ip.Equal(network.IP)
	if hasHostBits {
		w.add(path, "%q has bits set past its prefix length; it admits all of %q", text.Shorten(cidr, maxQuoted), network)
	}
	// Beside host bits, only leading zeros and an IPv4-mapped address get a second warning.
	exact, err := netip.ParsePrefix(cidr)
	if !hasHostBits || err != nil || exact.Addr().Is4In6() {
		w.addSpelling(path, cidr, network)
	}
}

// warnOfRangeText is warnOfRange for the servers that look only at a range's spelling.
func (v Version) warnOfRangeText(w *warningList, path *field.Path, cidr string) {
	ip, network, err := netutils.ParseCIDRSloppy(cidr)
	hasStandardIPv4 := ip.To4() != nil && strings.HasPrefix(cidr, ip.String()+"/")
	switch {
	case err != nil:
		w.add(path, "%q is not a plain CIDR range; remove any spaces around it", text.Shorten(cidr, maxQuoted))
	case survivesParsing(cidr, netip.ParsePrefix):
	case hasStandardIPv4 && !v.warnsOfZerosInIPv4Length():
	default:
		w.addSpelling(path, cidr, network)
	}
}

// survivesParsing reports whether parsing a value and printing it gives the same text.
func survivesParsing[T fmt.Stringer](value string, parse func(string) (T, error)) bool {
	parsed, err := parse(value)
	return err == nil && parsed.String() == value
}

// warningList keeps the first maxWarnings warnings, and counts the rest.
type warningList struct {
	lines   []string
	omitted int
}

func (w *warningList) add(path *field.Path, format string, args ...any) {
	if len(w.lines) == maxWarnings {
		w.omitted++
		return
	}
	w.lines = append(w.lines, path.String()+": "+fmt.Sprintf(format, args...))
}

func (w *warningList) addSpelling(path *field.Path, value string, standard fmt.Stringer) {
	w.add(path, "%q is not in standard form; write %q", text.Shorten(value, maxQuoted), standard)
}

func (w *warningList) finish() []string {
	if w.omitted > 0 {
		return append(w.lines, fmt.Sprintf("and %d more", w.omitted))
	}
	return w.lines
}
