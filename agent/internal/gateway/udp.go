package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

const (
	// udpIdle is the least that RFC 4787 allows a NAT.
	udpIdle = 2 * time.Minute
	// dnsIdle is short because most resolvers use a new flow for each query.
	dnsIdle = 15 * time.Second

	maxDatagram = 1 << 16
)

var datagrams = sync.Pool{New: func() any { return new([maxDatagram]byte) }}

func (r *router) udpFlow(src, dst netip.AddrPort) func(net.Conn) {
	f, _ := r.admit(r.udp, src, dst)
	if f == nil {
		return nil
	}
	return func(peer net.Conn) {
		defer r.udp.finish(f)
		defer peer.Close()
		ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
		host, err := r.dial(ctx, "udp", dst.String())
		cancel()
		if err != nil {
			return
		}
		idle := udpIdle
		if dst.Port() == dnsPort {
			idle = dnsIdle
		}
		relay(f, peer, host, idle)
	}
}

// relay passes datagrams both ways until f ends or has been idle, and closes both.
func relay(f *flow, peer, host net.Conn, idle time.Duration) {
	var directions sync.WaitGroup
	directions.Go(func() { pass(f, host, peer) })
	directions.Go(func() { pass(f, peer, host) })
	for f.ctx.Err() == nil && time.Since(f.lastActive()) < idle {
		select {
		case <-f.ctx.Done():
		case <-time.After(idle - time.Since(f.lastActive())):
		}
	}
	peer.Close()
	host.Close()
	directions.Wait()
}

func pass(f *flow, to, from net.Conn) {
	defer f.cancel()
	buf := datagrams.Get().(*[maxDatagram]byte)
	defer datagrams.Put(buf)
	for {
		// A socket reports a closed port on a later call. The port may open again,
		// as when its server restarts, and the flow should keep its source port.
		n, err := from.Read(buf[:])
		if errors.Is(err, syscall.ECONNREFUSED) {
			continue
		} else if err != nil {
			return
		}
		f.touch()
		// Any other failure is a lost datagram.
		if _, err := to.Write(buf[:n]); errors.Is(err, syscall.ECONNREFUSED) {
			_, _ = to.Write(buf[:n])
		}
	}
}
