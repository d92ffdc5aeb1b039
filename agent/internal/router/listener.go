package router

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/dnsserver"
)

// listener serves DNS on the host's own network.
type listener struct {
	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// listen calls failed if a socket fails later.
func listen(address string, server *dnsserver.Server, set *sockets.Set, failed func(error)) (*listener, error) {
	stream, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("gateway.dns.listen: %w", err)
	}
	packets, err := net.ListenPacket("udp", address)
	if err != nil {
		stream.Close()
		return nil, fmt.Errorf("gateway.dns.listen: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &listener{stop: stop}
	note := func(err error) {
		if err != nil {
			failed(err)
		}
	}
	l.stopped.Go(func() { note(server.ServeListener(ctx, set.Listener(stream), dnsserver.Local)) })
	l.stopped.Go(func() { note(server.ServePacket(ctx, packets, dnsserver.Local)) })
	return l, nil
}

func (l *listener) close() {
	if l != nil {
		l.stop()
		l.stopped.Wait()
	}
}

// boundTo reads an address that the envelope has checked. It is invalid for "".
func boundTo(address string) netip.AddrPort {
	if address != "" && address[0] == ':' {
		address = "[::]" + address
	}
	bound, _ := netip.ParseAddrPort(address)
	return bound
}
