package node

import (
	"net"
	"reflect"

	"tailscale.com/net/batching"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/magicsock"

	"github.com/tailmoor/tailmoor/agent/internal/link"
)

// adoptSockets has WireGuard's sockets make their system calls through link.NewSocket. tsnet opens
// new ones when the host's network changes, so it has to be called again and again.
func (n *Node) adoptSockets() {
	conn := n.sys.MagicSock.Get()
	n.adopt(private.socket4.of(conn), "udp4", &n.adopted[0])
	n.adopt(private.socket6.of(conn), "udp6", &n.adopted[1])
}

// adopt replaces tsnet's wrapper of a socket, which is in use, with a new one around the same socket.
func (n *Node) adopt(holder *magicsock.RebindingUDPConn, network string, last *nettype.PacketConn) {
	mu := private.socketMu.of(holder)
	mu.Lock()
	defer mu.Unlock()
	current := private.socket.of(holder)
	if _, batches := (*current).(batching.Conn); !batches || *current == *last {
		return
	}
	*last = *current
	udp, err := fieldBehind[*net.UDPConn](*current, "pc")
	if err != nil {
		return // A test shows this, and the socket works as it is.
	}
	fresh := batching.TryUpgradeToConn(*udp, network, batching.IdealBatchSize, "", n.sys.ControlKnobs())
	calls := link.NewSocket(*udp)
	if calls == nil || setFieldBehind(fresh, "xpc", reflect.ValueOf(calls)) != nil {
		return
	}
	*last = fresh
	*current = fresh
	private.socketInUse.of(holder).Store(&fresh)
}
