package node

import (
	"math"
	"net"
	"sync"

	"tailscale.com/envknob"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
)

const (
	// assumedPathMTU is the least that IPv6 allows, and what nearly every path carries.
	assumedPathMTU = 1280
	// leastLinkMTU leaves out interfaces that carry no IP.
	leastLinkMTU = 576
	// wireOverhead is what WireGuard, UDP and IPv6 add to a packet.
	wireOverhead = 80
	// wirePadding is the multiple to which WireGuard pads a packet.
	wirePadding = 16
)

// largestTCPPacket is the size to which TCP packets are held inside the tunnel, in
// both directions. A tunnel's MTU above the default promises a path that carries it.
//
// A full packet of the default MTU takes 1,360 bytes on the path. A narrower path
// either drops it silently, or makes the sender's kernel refuse each batch of them.
// Tailscale notices neither, and only the peer could tell that its packets are lost.
func largestTCPPacket(tunnelMTU int, links []net.Interface) int {
	path := assumedPathMTU
	if tunnelMTU > defaultMTU {
		path = tunnelMTU + wireOverhead
	}
	return largestPacket(path, links)
}

// largestPacket is the size of a packet in the tunnel that fits a path and the host's own links.
func largestPacket(path int, links []net.Interface) int {
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.MTU >= leastLinkMTU {
			path = min(path, link.MTU)
		}
	}
	return (path - wireOverhead) / wirePadding * wirePadding
}

// fragmentLargeDatagrams turns UDP segmentation offload off when the first packet is sent that is
// too large for a link of the host. The kernel fragments a single datagram, but refuses a batch,
// and tsnet never falls back. TCP always fits, so a node that carries only that keeps the offload.
func (n *Node) fragmentLargeDatagrams() {
	links, _ := net.Interfaces() // Without them, no link is known to be small.
	largest := largestPacket(math.MaxUint16, links)
	stopOffload := sync.OnceFunc(func() {
		n.cfg.Logger.Info("a datagram is too large for a link of the host; turning UDP segmentation offload off")
		envknob.Setenv("TS_DEBUG_DISABLE_UDP_GSO", "true")
		n.sys.MagicSock.Get().Rebind()
	})
	tun := n.sys.Tun.Get()
	next := tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept
	tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept = func(
		p *packet.Parsed, w *tstun.Wrapper,
	) filter.Response {
		if p.IPProto != ipproto.TCP && len(p.Buffer()) > largest {
			stopOffload()
		}
		return next(p, w)
	}
}
