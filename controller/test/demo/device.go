package demo

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// user is who the demo joins as. The policy treats this user like any other.
const user = "demo@"

// device is the user's machine. It reaches what the tailnet lets it, and never the host's network.
type device struct {
	peer *tailnet.Peer
	// names has the published names and those of the nodes.
	names     map[string][]netip.Addr
	resolvers []resolver
}

// resolver is a router's DNS server.
type resolver struct {
	router  plan.Ref
	zones   []string
	address netip.AddrPort
	// open tells whether the policy lets the user ask it.
	open bool
}

func zonesOf(gw *plan.Router) []string {
	config := gw.Workload.Envelope.Gateway.DNS
	zones := slices.Concat([]string{config.Zone}, config.AliasZones)
	for _, extra := range config.ExtraZones {
		zones = append(zones, extra.Zone)
	}
	return zones
}

// learnNames tells the device what the final plan publishes.
func (d *demo) learnNames() {
	d.device.names = map[string][]netip.Addr{}
	for _, node := range d.seen.Headscale.Nodes {
		d.device.names[node.GivenName] = node.Addresses[:1]
		d.device.names[node.GivenName+"."+tailnet.BaseDomain] = node.Addresses[:1]
	}
	published := map[string][]netip.Addr{}
	for _, host := range d.plan.Hosts {
		published[host.Name] = append(published[host.Name], host.Address)
	}
	maps.Copy(d.device.names, published)
	for _, gw := range d.plan.Routers {
		m := d.member(gw.Ref)
		if m == nil {
			continue
		}
		r := resolver{router: gw.Ref, zones: zonesOf(gw), address: netip.AddrPortFrom(d.node(m).Addresses[0], 53)}
		for _, addr := range gw.DNSAddresses {
			if address := netip.AddrPortFrom(addr, 53); !r.open && d.admits("udp", address) {
				r.address = address
				r.open = true
			}
		}
		d.device.resolvers = append(d.device.resolvers, r)
	}
}

// admits reports whether the live policy lets the user reach an address.
func (d *demo) admits(proto string, to netip.AddrPort) bool {
	destination := policy.Destination{Addrs: []netip.Addr{to.Addr()}}
	for _, node := range d.seen.Headscale.Nodes {
		if slices.Contains(node.Addresses, to.Addr()) {
			destination = policy.Destination{Tags: node.Tags, Addrs: node.Addresses}
		}
	}
	live, port := d.seen.Headscale.Policy, policy.Port{Proto: proto, Number: to.Port()}
	return live.Allows(user, destination, port) || live.Allows(d.device.peer.IPv4.String(), destination, port)
}

// agentAdmits reports whether an ingress's agent lets the user use a route, on a port and under a name.
func (d *demo) agentAdmits(m *member, route envelope.Route, port uint16, host string) bool {
	in := func(names []string) bool {
		names = m.planned.SetsInForce(names, time.Now())
		return slices.ContainsFunc(m.planned.Callers, func(set envelope.Callers) bool {
			return slices.Contains(names, set.Name) && set.HasPort(port) && set.HasHost(host) && d.hasUser(set)
		})
	}
	node := d.node(m)
	live, destination := d.seen.Headscale.Policy, policy.Destination{Tags: node.Tags, Addrs: node.Addresses}
	capable := live.AllowsExpose(user, destination, route.Target) ||
		live.AllowsExpose(d.device.peer.IPv4.String(), destination, route.Target)
	return in(route.Access.Allow) && (!route.Restricted || capable || in(route.Access.RestrictedTo))
}

func (d *demo) hasUser(set envelope.Callers) bool {
	isUser := func(u headscale.User) bool { return u.Name+"@" == user && slices.Contains(set.Users, u.ID) }
	hasDevice := func(prefix netip.Prefix) bool { return prefix.Contains(d.device.peer.IPv4) }
	return set.AnyUser || slices.ContainsFunc(d.seen.Headscale.Users, isUser) ||
		slices.ContainsFunc(set.Prefixes, hasDevice)
}

func (v *device) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addr, err := v.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	return v.peer.Dial(ctx, network, net.JoinHostPort(addr.String(), port))
}

// preferredAddress is the key of a context's netip.Addr. Of a name's addresses,
// that one is dialled, so that each replica can be tried.
type preferredAddress struct{}

// fixedAddress is the key of a context's netip.Addr, which is dialled whatever the name.
// A Gateway also serves names that are not published.
type fixedAddress struct{}

// maxAliases bounds a chain of CNAMEs that leaves one router's zones.
const maxAliases = 8

func (v *device) resolve(ctx context.Context, host string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr, nil
	}
	if addr, fixed := ctx.Value(fixedAddress{}).(netip.Addr); fixed {
		return addr, nil
	}
	name := host
	for range maxAliases {
		name = strings.TrimSuffix(strings.ToLower(name), ".")
		if addrs, ok := v.names[name]; ok {
			preferred, _ := ctx.Value(preferredAddress{}).(netip.Addr)
			return addrs[max(0, slices.Index(addrs, preferred))], nil
		}
		i := slices.IndexFunc(v.resolvers, func(r resolver) bool {
			return r.open && slices.ContainsFunc(r.zones, func(zone string) bool {
				return dns.IsSubDomain(zone+".", name+".")
			})
		})
		if i < 0 {
			break
		}
		addr, alias, err := v.lookUp(ctx, v.resolvers[i].address, name)
		if err != nil || addr.IsValid() {
			return addr, err
		}
		name = alias
	}
	return netip.Addr{}, fmt.Errorf("the tailnet has no name %q", host)
}

// lookUp returns a name's address, or else the end of its CNAME chain, or neither.
func (v *device) lookUp(
	ctx context.Context, server netip.AddrPort, name string,
) (addr netip.Addr, alias string, err error) {
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		answer, err := v.query(ctx, server, name, kind)
		if err != nil {
			return addr, "", err
		}
		for _, record := range answer.Answer {
			switch record := record.(type) {
			case *dns.A:
				addr, _ = netip.AddrFromSlice(record.A.To4())
			case *dns.AAAA:
				addr, _ = netip.AddrFromSlice(record.AAAA)
			case *dns.CNAME:
				alias = record.Target
			}
		}
		if addr.IsValid() {
			break
		}
	}
	return addr, alias, nil
}

func (v *device) query(ctx context.Context, server netip.AddrPort, name string, kind uint16) (*dns.Msg, error) {
	conn, err := v.peer.Dial(ctx, "udp", server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := dns.Client{Timeout: 10 * time.Second}
	answer, _, err := client.ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind),
		&dns.Conn{Conn: conn})
	return answer, err
}
