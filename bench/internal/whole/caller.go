//go:build linux

package whole

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/tailscale/wireguard-go/conn"
	"github.com/tailscale/wireguard-go/device"
	"go4.org/mem"
	"tailscale.com/disco"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/types/key"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

// caller is the least that carries a node's traffic: WireGuard, a TCP stack, and answers to the pings
// with which peers find the path. Hundreds of whole Tailscale clients would not fit on the machine.
type caller struct {
	wireGuard *device.Device
	stack     *callerStack
	socket    *net.UDPConn
}

func newCaller(node *tailnet.Device, socket *net.UDPConn) (*caller, error) {
	stack, err := newCallerStack(node.IPv4)
	if err != nil {
		return nil, err
	}
	b := &bind{Bind: conn.NewStdNetBind(), socket: socket, key: node.DiscoKey}
	silent := device.NewLogger(device.LogLevelSilent, "")
	c := &caller{wireGuard: device.NewDevice(stack, b, silent), stack: stack, socket: socket}
	if err := c.wireGuard.SetPrivateKey(node.NodeKey.Raw32()); err != nil {
		return nil, err
	}
	return c, c.wireGuard.Up()
}

func (c *caller) addPeer(peer *ipnstate.PeerStatus) error {
	return c.wireGuard.IpcSet(fmt.Sprintf("public_key=%x\nendpoint=%s\nallowed_ip=%s/32\n",
		peer.PublicKey.AppendTo(nil), peer.CurAddr, peer.TailscaleIPs[0]))
}

func (c *caller) close() {
	c.wireGuard.Close()
	c.socket.Close()
}

// bind is WireGuard's socket. Of the embedded one it uses only the parsing of endpoints.
type bind struct {
	conn.Bind
	socket *net.UDPConn
	key    key.DiscoPrivate
}

func (*bind) BatchSize() int { return 1 }

func (b *bind) Open(uint16) ([]conn.ReceiveFunc, uint16, error) {
	return []conn.ReceiveFunc{b.receive}, 0, b.socket.SetReadDeadline(time.Time{})
}

func (b *bind) Close() error { return b.socket.SetReadDeadline(time.Unix(1, 0)) }

func (b *bind) Send(bufs [][]byte, to conn.Endpoint, offset int) error {
	for _, buf := range bufs {
		if _, err := b.socket.WriteToUDPAddrPort(buf[offset:], to.(*conn.StdNetEndpoint).AddrPort); err != nil {
			return err
		}
	}
	return nil
}

func (b *bind) receive(bufs [][]byte, sizes []int, endpoints []conn.Endpoint) (int, error) {
	n, from, err := b.socket.ReadFromUDPAddrPort(bufs[0])
	if err != nil {
		return 0, net.ErrClosed
	}
	if sender, ok := disco.Source(bufs[0][:n]); ok {
		b.answer(key.DiscoPublicFromRaw32(mem.B(sender)), bufs[0][len(disco.Magic)+len(sender):n], from)
		return 0, nil
	}
	sizes[0] = n
	endpoints[0] = &conn.StdNetEndpoint{AddrPort: from}
	return 1, nil
}

// answer ignores all but a ping.
func (b *bind) answer(sender key.DiscoPublic, sealed []byte, from netip.AddrPort) {
	shared := b.key.Shared(sender)
	text, _ := shared.Open(sealed)
	message, _ := disco.Parse(text)
	if ping, ok := message.(*disco.Ping); ok {
		pong := (&disco.Pong{TxID: ping.TxID, Src: from}).AppendMarshal(nil)
		reply := slices.Concat([]byte(disco.Magic), b.key.Public().AppendTo(nil), shared.Seal(pong))
		_, _ = b.socket.WriteToUDPAddrPort(reply, from) // The peer pings again.
	}
}
