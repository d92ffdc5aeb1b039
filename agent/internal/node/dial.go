package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/tailcfg"
)

// ErrNoRoute means that no peer has an address or offers a route to it.
var ErrNoRoute = errors.New("no peer on the tailnet offers a route to it")

// AcceptRoutes makes the node use its peers' subnet routes. tsnet forgets this
// on every start.
func (n *Node) AcceptRoutes() error { return n.SetAcceptRoutes(true) }

// SetAcceptRoutes turns the use of subnet routes on or off. While it is off, no
// packet comes in from an address behind a router either.
func (n *Node) SetAcceptRoutes(accept bool) error {
	prefs := &ipn.MaskedPrefs{Prefs: ipn.Prefs{RouteAll: accept}, RouteAllSet: true}
	if _, err := n.backend.EditPrefs(prefs); err != nil {
		return fmt.Errorf("changing the use of subnet routes: %w", err)
	}
	return nil
}

// Route is the way to an address.
type Route struct {
	// Prefix is the longest one that covers the address.
	Prefix netip.Prefix
	// Peer is the name of the node that gets the packets, and Tags are its tags.
	Peer string
	Tags []string
	// ToPeer is true if the address is that node's own, and not behind it.
	ToPeer bool
}

// Route finds the way to addr right now. An exit node's default route is none.
func (n *Node) Route(addr netip.Addr) (Route, bool) {
	found, ok := n.backend.PeerForIP(addr)
	if !ok || found.IsSelf || found.Route.Bits() == 0 {
		return Route{}, false
	}
	return Route{
		Prefix: found.Route,
		Peer:   bareName(found.Node.Name()),
		Tags:   found.Node.Tags().AsSlice(),
		ToPeer: slices.Contains(addressesOf(found.Node.Addresses().AsSlice()), addr),
	}, true
}

// RouterAway reports whether a peer that offers a route to addr counts as offline.
// Headscale takes such a peer's routes out of the netmap, though it may be well:
// after Headscale's own restart, every node is offline until it has called again.
func (n *Node) RouterAway(addr netip.Addr) bool {
	covers := func(route netip.Prefix) bool { return route.Bits() > 0 && route.Contains(addr) }
	return len(n.backend.NodeBackend().AppendMatchingPeers(nil, func(peer tailcfg.NodeView) bool {
		return !peer.Online().Get() && peer.Hostinfo().Valid() && peer.Hostinfo().RoutableIPs().ContainsFunc(covers)
	})) > 0
}

// Dial connects over "tcp" (giving a *Conn) or "udp" through the tailnet or not
// at all. tsnet's own Dial uses the host's network for want of a route.
func (n *Node) Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	if _, ok := n.Route(to.Addr()); !ok {
		return nil, fmt.Errorf("%s: %w", to.Addr(), ErrNoRoute)
	}
	own := n.Addresses()
	i := slices.IndexFunc(own, func(addr netip.Addr) bool { return addr.Is4() == to.Addr().Is4() })
	if i < 0 {
		return nil, fmt.Errorf("this node has no tailnet address of the same family as %s", to.Addr())
	}
	switch network {
	case "tcp":
		conn, err := n.netstack.DialContextTCPWithBind(ctx, own[i], to)
		if err != nil {
			return nil, err
		}
		return n.newConn(conn), nil
	case "udp":
		conn, err := n.netstack.DialContextUDPWithBind(ctx, own[i], to)
		if err != nil {
			return nil, err
		}
		return newUDPConn(conn), nil
	}
	return nil, net.UnknownNetworkError(network)
}

// Greet waits, for 1.5 s at most, until the peer on the way to addr knows this
// node. It would drop an earlier WireGuard handshake, and the next comes 5 s later.
func (n *Node) Greet(ctx context.Context, addr netip.Addr) {
	for wait := 100 * time.Millisecond; wait < time.Second && ctx.Err() == nil; wait *= 2 {
		attempt, cancel := context.WithTimeout(ctx, wait)
		_, err := n.backend.Ping(attempt, addr, tailcfg.PingDisco, 0)
		cancel()
		if err == nil {
			return
		}
	}
}
