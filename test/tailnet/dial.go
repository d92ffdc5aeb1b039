package tailnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"tailscale.com/tailcfg"
)

// ErrNoRoute means that a peer knows no node or subnet route for a destination.
var ErrNoRoute = errors.New("no route on the tailnet")

// Dial connects over "tcp" or "udp" to an address or a MagicDNS name, through
// the tailnet or not at all. A TCP connection has CloseWrite. What the policy
// denies ends in [ErrNoRoute] or lasts as long as the context.
func (p *Peer) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return p.dial(ctx, network, addr, patience)
}

// dial gives the connection, once the other node is ready, limit to open.
func (p *Peer) dial(ctx context.Context, network, addr string, limit time.Duration) (net.Conn, error) {
	dialer := p.server.Sys().Dialer.Get()
	connect := dialer.NetstackDialTCP
	switch strings.TrimRight(network, "46") {
	case "tcp":
	case "udp":
		connect = dialer.NetstackDialUDP
	default:
		return nil, net.UnknownNetworkError(network)
	}
	target, err := p.resolve(ctx, network, addr)
	if err == nil {
		err = p.greet(ctx, target)
	}
	if err != nil {
		return nil, fmt.Errorf("dial %s %s: %w", network, addr, err)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := connect(ctx, target)
	if err != nil {
		p.greeted.Delete(target.Addr())
	}
	return conn, err
}

// resolve knows the names of the netmap alone, and never asks a resolver.
func (p *Peer) resolve(ctx context.Context, network, addr string) (netip.AddrPort, error) {
	if target, err := netip.ParseAddrPort(addr); err == nil {
		return netip.AddrPortFrom(target.Addr().Unmap(), target.Port()), nil
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	status, err := p.client.Status(ctx)
	if err != nil {
		return netip.AddrPort{}, err
	}
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), "."), "."+BaseDomain) + "." + BaseDomain + "."
	for _, other := range status.Peer {
		for _, ip := range other.TailscaleIPs {
			if other.DNSName == name && ip.Is6() == strings.HasSuffix(network, "6") {
				return netip.ParseAddrPort(net.JoinHostPort(ip.String(), port))
			}
		}
	}
	return netip.AddrPort{}, ErrNoRoute
}

// greet waits until the node behind target answers a discovery ping, which it
// does once it knows this peer. A WireGuard handshake sent any earlier is
// dropped, and the next one follows only after 5 s.
func (p *Peer) greet(ctx context.Context, target netip.AddrPort) error {
	var routed bool
	wait := 100 * time.Millisecond
	err := retry(ctx, func(ctx context.Context) error {
		_, routed, _ = p.server.Sys().Dialer.Get().UserDialPlan(ctx, "tcp", target.String())
		if _, greeted := p.greeted.Load(target.Addr()); greeted || !routed {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		wait = min(wait*3/2, time.Second)
		pong, err := p.client.Ping(ctx, target.Addr(), tailcfg.PingDisco)
		if err != nil {
			return fmt.Errorf("the node does not answer: %w", err)
		}
		if pong.Err != "" && !pong.IsLocalIP {
			return errors.New(pong.Err)
		}
		p.greeted.Store(target.Addr(), true)
		return nil
	})
	if err == nil && !routed {
		return ErrNoRoute
	}
	return err
}

// WaitReachable waits until a TCP connection to addr opens, and closes it. Use
// it after whatever takes a moment to reach the nodes: a join, a restart, a
// policy or an approval.
func (p *Peer) WaitReachable(ctx context.Context, addr string) error {
	p.greeted.Clear()
	p.forgetStalePath(ctx, addr)
	// A fresh attempt beats TCP's own retransmission, which backs off from 1 s.
	limit := 200 * time.Millisecond
	err := retry(ctx, func(ctx context.Context) error {
		conn, err := p.dial(ctx, "tcp", addr, limit)
		if errors.Is(err, context.DeadlineExceeded) {
			limit = min(limit*3/2, 2*time.Second)
		}
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", addr, err)
	}
	return nil
}

// forgetStalePath helps with a node that has restarted on another UDP port. A
// client otherwise goes on sending to the old one, and only there, for 6.5 s.
func (p *Peer) forgetStalePath(ctx context.Context, addr string) {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	target, err := p.resolve(ctx, "tcp", addr)
	if err == nil && errors.Is(p.greet(ctx, target), context.DeadlineExceeded) {
		p.server.Sys().MagicSock.Get().Rebind()
	}
}
