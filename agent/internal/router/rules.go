package router

import (
	"net"
	"net/netip"
	"slices"
)

const dnsPort = 53

// rules say what becomes of a flow. They are never changed, only replaced.
type rules struct {
	routes []netip.Prefix
	// dnsAddresses are answered by the agent itself, on port 53 and to ping.
	dnsAddresses []netip.Addr
	// private are the agent's listeners on the host. They are meant for the
	// host's own network, and one that a route covers must not admit the tailnet.
	private []netip.AddrPort
	// hostAddresses lists the addresses of the host's interfaces.
	hostAddresses func() ([]net.Addr, error)
}

// route returns the longest route that dst may be forwarded along.
func (r *rules) route(dst netip.AddrPort) (route netip.Prefix, ok bool) {
	addr := dst.Addr()
	// Linux takes all of 0.0.0.0/8 for unicast, but it means "this network".
	if !addr.IsGlobalUnicast() || addr.Is4In6() || addr.Is4() && addr.As4()[0] == 0 {
		return route, false
	}
	for _, candidate := range r.routes {
		if candidate.Contains(addr) && candidate.Bits() > route.Bits() {
			route = candidate
		}
	}
	// Such a route brings queries to the agent, and stands for no host.
	if route.IsSingleIP() && slices.Contains(r.dnsAddresses, addr) &&
		!slices.ContainsFunc(r.routes, func(wider netip.Prefix) bool {
			return wider != route && wider.Contains(addr)
		}) {
		return route, false
	}
	return route, route.IsValid() && !r.isPrivate(dst)
}

func (r *rules) isPrivate(dst netip.AddrPort) bool {
	return slices.ContainsFunc(r.private, func(listener netip.AddrPort) bool {
		if !listener.IsValid() || listener.Port() != dst.Port() {
			return false
		}
		bound := listener.Addr().WithZone("").Unmap()
		return bound == dst.Addr() || bound.IsUnspecified() && r.isHost(dst.Addr())
	})
}

// isHost asks each time, since addresses come and go. In doubt it says yes.
func (r *rules) isHost(addr netip.Addr) bool {
	addresses, err := r.hostAddresses()
	return err != nil || slices.ContainsFunc(addresses, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
