package node

import (
	"fmt"
	"time"

	"github.com/tailscale/wireguard-go/device"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"

	"github.com/tailmoor/tailmoor/agent/internal/link"
)

// firstPacketTimeout bounds the wait for wireguard-go's reader when a node starts.
const firstPacketTimeout = 30 * time.Second

// installLink puts a link.Link between netstack and WireGuard. It comes before the other hooks on
// packets, which wrap those that it sets.
func (n *Node) installLink() error {
	dev, err := wireGuardDevice(n.sys.Engine.Get())
	if err != nil {
		return err
	}
	tun := n.sys.Tun.Get()
	n.outbound = boundQueues(dev, n.budget.packets)
	n.link = link.New(tun, link.Hooks{AwaitRoom: n.outbound.awaitRoom, Inspect: func(p *packet.Parsed) {
		// This is what tsnet does with a packet from netstack. The filter then admits the answer to a datagram.
		if current := tun.GetFilter(); current != nil {
			current.UpdateOutboundFlowState(p)
		}
		tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept(p, tun)
	}})

	nic := *private.linkDispatcher.of(*private.linkEndpoint.of(n.netstack))
	discipline, err := queueingDiscipline(nic)
	if err != nil {
		return err
	}
	*discipline = linkQueue{QueueingDiscipline: *discipline, link: n.link, tun: tun}
	deliverSegments(tun, nic)
	return n.replaceDevice(dev, tun)
}

// replaceDevice has WireGuard read from the link. Its reader has been running for a while, and only
// on that goroutine can the device and the pool be changed safely. So a first packet is sent for that.
func (n *Node) replaceDevice(dev *device.Device, tun *tstun.Wrapper) error {
	*private.tunEvents.of(tun) <- 0 // The one other goroutine that looks at the device has then done so.
	replaced := make(chan struct{})
	first := true
	tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept = func(*packet.Parsed, *tstun.Wrapper) filter.Response {
		if !first {
			return filter.Accept
		}
		first = false
		n.outbound.startCounting()
		*private.tunDevice.of(dev) = n.link
		close(replaced)
		return filter.DropSilently
	}
	_ = tun.InjectOutbound([]byte{0}) // It fails only for a packet that is too big.
	select {
	case <-replaced:
		return nil
	case <-time.After(firstPacketTimeout):
		return fmt.Errorf("WireGuard did not read its first packet within %v", firstPacketTimeout)
	}
}

// deliverSegments takes admitted segments past netstack's own way of joining them. That copies each
// twice, and when several connections are busy it leaves some behind for a later batch.
func deliverSegments(tun *tstun.Wrapper, nic stack.NetworkDispatcher) {
	next := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, _ *gro.GRO,
	) (filter.Response, *gro.GRO) {
		if link.Deliver(p.Buffer(), nic) {
			return filter.DropSilently, nil
		}
		response, held := next(p, w, nil)
		if held != nil {
			held.Flush()
		}
		return response, nil
	}
}

// linkQueue sends netstack's packets over the link. While some peer is jailed or knows the node by
// another address, which Headscale never asks for, they go tsnet's way, which sees to that.
type linkQueue struct {
	stack.QueueingDiscipline
	link *link.Link
	tun  *tstun.Wrapper
}

func (q linkQueue) WritePacket(pkt *stack.PacketBuffer) tcpip.Error {
	if hasPeerRules(q.tun) {
		return q.QueueingDiscipline.WritePacket(pkt)
	}
	return q.link.WritePacket(pkt)
}

// delayAcknowledgements tells the link which packets belong to e.
func delayAcknowledgements(e *tcp.Endpoint) {
	e.LockUser()
	defer e.UnlockUser()
	e.SetOwner(new(link.Flow))
}
