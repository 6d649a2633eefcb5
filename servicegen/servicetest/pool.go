package servicetest

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/rules"
	"github.com/svckit/svckit/internal/shape"
)

// pool hands out cluster IPs and node ports. Where the real server picks at
// random, it moves on through each range, so a freed value does not come straight
// back. Like the real one it starts above the low values that people pin.
type pool struct {
	// These three have an entry for each of the cluster's families, the primary one first.
	families []corev1.IPFamily
	ranges   []netip.Prefix
	lastIP   []netip.Addr

	// first and last bound the node ports, and lastPort was the last to be handed out.
	first, last, lastPort int32

	held   map[shape.Allocation]bool
	dryRun bool
}

func newPool(opts Options) *pool {
	p := &pool{
		first: cmp.Or(opts.FirstNodePort, 30000),
		last:  cmp.Or(opts.LastNodePort, 32767),
		held:  map[shape.Allocation]bool{},
	}
	p.lastPort = p.first + (p.last-p.first)*3/4
	ranges := opts.ServiceRanges
	if len(ranges) == 0 {
		ranges = []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16"), netip.MustParsePrefix("fd00:10:96::/112")}
	}
	for _, prefix := range ranges {
		start := prefix.Masked().Addr()
		for range 256 {
			start = start.Next()
		}
		p.ranges = append(p.ranges, prefix.Masked())
		p.lastIP = append(p.lastIP, start)
		p.families = append(p.families, shape.FamilyOf(prefix.Addr().String()))
	}
	return p
}

// forDryRun returns a pool that answers as the server's allocators do in a dry run, and
// leaves p as it is. They check an address only against the range, and a node port only
// against those that are taken. What they hand out is a placeholder, so they are never full.
func (p *pool) forDryRun() *pool {
	dry := *p
	dry.dryRun = true
	return &dry
}

func (p *pool) hold(svc *corev1.Service) {
	for _, value := range shape.Allocations(&svc.Spec) {
		p.held[value] = true
	}
}

func (p *pool) release(svc *corev1.Service) {
	if svc == nil {
		return
	}
	for _, value := range shape.Allocations(&svc.Spec) {
		delete(p.held, value)
	}
}

// allocate edits a valid Service to have its families, addresses and node ports.
// was is nil on a create. Nothing is held until hold is called.
func (p *pool) allocate(svc *corev1.Service, was *corev1.ServiceSpec) error {
	spec := &svc.Spec
	creating := was == nil
	if creating {
		was = &corev1.ServiceSpec{}
	}
	if !shape.IsExternalName(spec) && !keepsPreferredFamilies(spec, was) {
		if err := p.completeFamilies(spec); err != nil {
			return invalid(svc, err)
		}
	}
	if shape.HasClusterIP(spec) {
		if err := p.allocateIPs(spec, was); err != nil {
			return asRefusal(svc, err)
		}
	}
	if shape.HasNodePorts(spec) {
		return asRefusal(svc, p.allocateNodePorts(spec, was, creating))
	}
	return nil
}

// keepsPreferredFamilies reports whether an update leaves the families and addresses of a
// PreferDualStack Service alone. The server then neither checks nor completes them.
func keepsPreferredFamilies(spec, was *corev1.ServiceSpec) bool {
	prefer := ptr.To(corev1.IPFamilyPolicyPreferDualStack)
	return ptr.Equal(spec.IPFamilyPolicy, prefer) && ptr.Equal(was.IPFamilyPolicy, prefer) &&
		slices.Equal(spec.IPFamilies, was.IPFamilies) && slices.Equal(spec.ClusterIPs, was.ClusterIPs)
}

func asRefusal(svc *corev1.Service, err error) error {
	var fieldErr *field.Error
	switch {
	case err == nil:
		return nil
	case errors.As(err, &fieldErr):
		return refusal(svc, field.ErrorList{fieldErr})
	}
	return apierrors.NewInternalError(err)
}

func (p *pool) completeFamilies(spec *corev1.ServiceSpec) *field.Error {
	policy := shape.FamilyPolicy(spec)
	families := shape.Families(spec)
	available := p.families
	if shape.IsHeadlessWithoutSelector(spec) {
		available = append(slices.Clone(available), corev1.IPv4Protocol, corev1.IPv6Protocol)
	}
	if policy == corev1.IPFamilyPolicyRequireDualStack && len(available) < 2 {
		const problem = "this cluster is not configured for dual-stack services"
		return field.Invalid(rules.PathOf(nil, rules.IPFamilyPolicy), policy, problem)
	}
	for i, family := range families {
		if !slices.Contains(available, family) {
			return field.Invalid(rules.PathOf(nil, rules.IPFamilies).Index(i), family, "not configured on this cluster")
		}
	}
	for _, family := range available {
		if !slices.Contains(families, family) && (len(families) == 0 || policy != corev1.IPFamilyPolicySingleStack) {
			families = append(families, family)
		}
	}
	spec.IPFamilyPolicy = &policy
	spec.IPFamilies = families
	return nil
}

func (p *pool) allocateIPs(spec, was *corev1.ServiceSpec) error {
	ips := slices.Clone(shape.ClusterIPs(spec))
	for i, family := range spec.IPFamilies {
		r := slices.Index(p.families, family)
		if i == len(ips) {
			ip, err := p.nextIP(r)
			if err != nil {
				return err
			}
			ips = append(ips, ip.String())
			continue
		}
		switch addr, _ := shape.ParseIP(ips[i]); {
		case slices.Contains(was.ClusterIPs, ips[i]):
		case !p.usable(r, addr):
			problem := "the provided IP is not in the valid range, " + p.ranges[r].String()
			return field.Invalid(rules.PathOf(nil, rules.ClusterIPList), ips, problem)
		case p.held[shape.Allocation{IP: addr}] && !p.dryRun:
			return field.Invalid(rules.PathOf(nil, rules.ClusterIPList), ips, "provided IP is already allocated")
		}
	}
	shape.SetClusterIPs(spec, ips)
	return nil
}

// usable leaves out the network address, and in IPv4 the broadcast address.
func (p *pool) usable(r int, addr netip.Addr) bool {
	prefix := p.ranges[r]
	return prefix.Contains(addr) && addr != prefix.Addr() && (addr.Is6() || prefix.Contains(addr.Next()))
}

func (p *pool) nextIP(r int) (netip.Addr, error) {
	if p.dryRun {
		return p.ranges[r].Addr(), nil
	}
	for range len(p.held) + 1 {
		p.lastIP[r] = p.lastIP[r].Next()
		if !p.usable(r, p.lastIP[r]) {
			p.lastIP[r] = p.ranges[r].Addr().Next()
		}
		if addr := p.lastIP[r]; p.usable(r, addr) && !p.held[shape.Allocation{IP: addr}] {
			return addr, nil
		}
	}
	return netip.Addr{}, errors.New("failed to allocate a serviceIP: range is full")
}

func (p *pool) allocateNodePorts(spec, was *corev1.ServiceSpec, creating bool) error {
	own := shape.NodePorts(was)
	used := shape.NodePorts(spec)
	used[spec.HealthCheckNodePort] = true
	ofTwins := map[int32]int32{}
	for i, port := range spec.Ports {
		if port.NodePort == 0 {
			continue
		}
		ofTwins[port.Port] = cmp.Or(ofTwins[port.Port], port.NodePort)
		err := p.checkPin(port.NodePort, rules.PathOf(nil, rules.Ports).Index(i).Child("nodePort"))
		if err != nil && !own[port.NodePort] {
			return err
		}
	}
	var err error
	for i := 0; i < len(spec.Ports) && shape.AllocatesNodePorts(spec); i++ {
		port := &spec.Ports[i]
		if creating { // Only then do twins share.
			port.NodePort = cmp.Or(port.NodePort, ofTwins[port.Port])
		}
		if port.NodePort == 0 {
			port.NodePort, err = p.nextPort(used)
			if err != nil {
				return err
			}
			ofTwins[port.Port] = port.NodePort
		}
	}
	switch {
	case !shape.HasHealthCheck(spec) || shape.HasHealthCheck(was):
	case spec.HealthCheckNodePort == 0:
		spec.HealthCheckNodePort, err = p.nextPort(used)
	default:
		err = p.checkPin(spec.HealthCheckNodePort, rules.PathOf(nil, rules.HealthCheckNodePort))
	}
	return err
}

func (p *pool) checkPin(number int32, path *field.Path) error {
	switch {
	case (number < p.first || number > p.last) && !p.dryRun:
		const format = "provided port is not in the valid range. The range of valid ports is %d-%d"
		return field.Invalid(path, number, fmt.Sprintf(format, p.first, p.last))
	case p.held[shape.Allocation{NodePort: number}]:
		return field.Invalid(path, number, "provided port is already allocated")
	}
	return nil
}

func (p *pool) nextPort(used map[int32]bool) (int32, error) {
	if p.dryRun {
		return p.first, nil
	}
	for range p.last - p.first + 1 {
		p.lastPort++
		if p.lastPort > p.last {
			p.lastPort = p.first
		}
		if !used[p.lastPort] && !p.held[shape.Allocation{NodePort: p.lastPort}] {
			used[p.lastPort] = true
			return p.lastPort, nil
		}
	}
	return 0, errors.New("failed to allocate a nodePort: range is full")
}
