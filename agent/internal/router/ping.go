package router

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/proxy"
)

const (
	echoTimeout = 5 * time.Second
	// maxEchoes bounds the requests that wait for a host, each with a socket.
	maxEchoes = 512
)

// pinger answers a peer's echo request if, and when, the real host answers.
type pinger struct {
	// ping returns nil if a host answers.
	ping   func(ctx context.Context, addr netip.Addr, data []byte) error
	meters *meters
	// unavailable is why this host lets the agent send no echo request, if so.
	unavailable error
	waiting     *flows
}

// newPinger uses ICMP sockets, unless dial stands for the host's network.
func newPinger(dial proxy.DialFunc, m *meters) *pinger {
	p := &pinger{ping: pingHost, meters: m, waiting: newFlows(maxEchoes)}
	if dial != nil {
		p.ping = func(ctx context.Context, addr netip.Addr, _ []byte) error {
			conn, err := dial(ctx, "ping", addr.String())
			if err == nil {
				conn.Close()
			}
			return err
		}
	} else if conn, err := icmp.ListenPacket("udp4", "0.0.0.0"); err != nil {
		p.unavailable = fmt.Errorf(
			"ping is not routed, because the sysctl net.ipv4.ping_group_range does not cover the agent's group: %w",
			err,
		)
	} else {
		conn.Close()
	}
	return p
}

func (p *pinger) handle(current *rules, e node.Echo) {
	dst := netip.AddrPortFrom(e.Dst, 0)
	if _, ok := current.route(dst); !ok && !slices.Contains(current.dnsAddresses, e.Dst) {
		p.meters.refused.Inc()
		return
	}
	f := p.waiting.add(e.Src, dst)
	if f == nil {
		return
	}
	go func() {
		defer p.waiting.finish(f)
		ctx, cancel := context.WithTimeout(f.ctx, echoTimeout)
		defer cancel()
		if !slices.Contains(current.dnsAddresses, e.Dst) && p.ping(ctx, e.Dst, e.Data) != nil {
			p.meters.echoes.WithLabelValues("unanswered").Inc()
			return
		}
		p.meters.echoes.WithLabelValues("answered").Inc()
		e.Reply()
	}()
}

// pingHost uses an ICMP datagram socket, which needs no capability. The kernel
// gives the socket an identifier of its own, and only the replies that bear it.
func pingHost(ctx context.Context, addr netip.Addr, data []byte) error {
	network := "udp4"
	local := "0.0.0.0"
	var request, reply icmp.Type = ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply
	if addr.Is6() {
		network = "udp6"
		local = "::"
		request = ipv6.ICMPTypeEchoRequest
		reply = ipv6.ICMPTypeEchoReply
	}
	packed, err := (&icmp.Message{Type: request, Body: &icmp.Echo{Seq: 1, Data: data}}).Marshal(nil)
	if err != nil {
		return err
	}
	conn, err := icmp.ListenPacket(network, local)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	host := &net.UDPAddr{IP: addr.AsSlice()}
	if _, err := conn.WriteTo(packed, host); err != nil {
		return err
	}
	for {
		n, from, err := conn.ReadFrom(packed)
		if err != nil {
			return err
		}
		message, err := icmp.ParseMessage(reply.Protocol(), packed[:n])
		if sender, ok := from.(*net.UDPAddr); ok && err == nil && message.Type == reply && sender.IP.Equal(host.IP) {
			return nil
		}
	}
}
