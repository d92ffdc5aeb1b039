//go:build e2e && linux

package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// hubAddress is where the tailnet listens.
const hubAddress = "192.168.0.1"

const policy = `{
	"tagOwners": {"tag:agent": []},
	"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:agent"]}},
	"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`

// world is a tailnet, in a namespace that routes between its hosts. There is one at a time.
type world struct {
	*tailnet.Tailnet
	t     testing.TB
	hub   *netns.Namespace
	hosts int
}

func newWorld(t testing.TB) *world {
	hub := netns.Self(t)
	hub.IP(t, "address", "replace", hubAddress+"/32", "dev", "lo")
	hub.Sysctl(t, "net.ipv4.ip_forward", "1")
	tn := tailnet.New(t, tailnet.Options{Addr: netip.MustParseAddr(hubAddress), Policy: policy})
	return &world{Tailnet: tn, t: t, hub: hub}
}

// host is a namespace that is linked to the hub.
type host struct {
	*netns.Namespace
	t testing.TB
	// address is its own on that link.
	address string
	// Either link or wire is set.
	link netns.Link
	wire *netns.Wire
}

// newHost returns a host behind a fast and faultless link.
func (w *world) newHost() *host {
	return w.addHost(func(h *host, hub, own netns.End) { h.link = netns.Join(w.t, hub, own) })
}

// newRemoteHost returns a host behind a wire, to which a test can give faults.
func (w *world) newRemoteHost() *host {
	return w.addHost(func(h *host, hub, own netns.End) { h.wire = netns.JoinByWire(w.t, hub, own) })
}

func (w *world) addHost(join func(h *host, hub, own netns.End)) *host {
	w.hosts++
	network := fmt.Sprintf("192.168.%d.", w.hosts)
	h := &host{Namespace: netns.New(w.t), t: w.t, address: network + "2"}
	join(h, w.hub.End(network+"1/24"), h.End(h.address+"/24"))
	h.IP(w.t, "route", "add", "default", "via", network+"1")
	return h
}

// serve runs handle on each connection to an address of the host, and then closes it.
func (h *host) serve(address string, handle func(net.Conn)) {
	listener := must(h.Listen("tcp", address))
	var wg sync.WaitGroup
	h.t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer context.AfterFunc(h.t.Context(), func() { conn.Close() })()
				defer conn.Close()
				handle(conn)
			})
		}
	})
}

// peer is a host whose kernel reaches the tailnet through tailscaled.
type peer struct {
	*host
	*stock.Node
}

// startPeer joins h to the tailnet. It has a direct path to each of the given nodes, and
// sends to them with CUBIC, which is Linux's default whatever this machine's is.
func (w *world) startPeer(h *host, nodes ...netip.Addr) *peer {
	p := &peer{host: h, Node: stock.Start(w.t, w.Tailnet, h.Namespace, "demo", fmt.Sprint("peer-", w.hosts))}
	for _, node := range nodes {
		p.reach(node)
	}
	return p
}

func (p *peer) reach(node netip.Addr) {
	p.AwaitDirect(p.t, node)
	// Tailscale's routes are in table 52.
	p.IP(p.t, "route", "replace", node.String(), "dev", stock.Interface, "table", "52", "congctl", "cubic")
}

// dial connects over "tcp" or "udp". The connection has a deadline.
func (p *peer) dial(network string, to netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	conn, err := p.Dial(ctx, network, to.String())
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(2 * patience))
}
