package dnsrelay

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// Dial connects to the DNS server over "udp" or "tcp".
type Dial func(ctx context.Context, network string) (net.Conn, error)

const (
	patience    = 10 * time.Second
	maxMessage  = 64 << 10
	maxInFlight = 256
)

// Relay is a UDP and a TCP socket on one port.
type Relay struct {
	tcp net.Listener
	udp net.PacketConn
}

// Listen finds a port that is free for both protocols. Serve closes the sockets.
func Listen() (*Relay, error) {
	for attempt := 0; ; attempt++ {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return &Relay{tcp, udp}, nil
		}
		_ = tcp.Close()
		if attempt == 20 {
			return nil, err
		}
	}
}

// Addr is where the relay listens, as host:port.
func (r *Relay) Addr() string { return r.tcp.Addr().String() }

// Serve relays until ctx ends, and returns when all that it started has stopped.
func (r *Relay) Serve(ctx context.Context, dial Dial) {
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := r.tcp.Accept()
			if err != nil {
				return
			}
			running.Go(func() { relayStream(ctx, client, dial) })
		}
	})
	running.Go(func() {
		buffer, slots := make([]byte, maxMessage), make(chan struct{}, maxInFlight)
		for {
			n, client, err := r.udp.ReadFrom(buffer)
			if err != nil {
				return
			}
			query := slices.Clone(buffer[:n])
			slots <- struct{}{}
			running.Go(func() {
				r.relayDatagram(ctx, query, client, dial)
				<-slots
			})
		}
	})
	<-ctx.Done()
	_ = r.tcp.Close()
	_ = r.udp.Close()
	running.Wait()
}

func relayStream(ctx context.Context, client net.Conn, dial Dial) {
	defer client.Close()
	dialCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if server, err := dial(dialCtx, "tcp"); err == nil {
		defer server.Close()
		_, _, _ = tcpproxy.Splice(ctx, client, server) // The client sees how it ended.
	}
}

// relayDatagram says nothing when it fails: to the client that is a lost packet, as on the tailnet itself.
func (r *Relay) relayDatagram(ctx context.Context, query []byte, client net.Addr, dial Dial) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	server, err := dial(ctx, "udp")
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if _, err := server.Write(query); err != nil {
		return
	}
	answer := make([]byte, maxMessage)
	if n, err := server.Read(answer); err == nil {
		_, _ = r.udp.WriteTo(answer[:n], client)
	}
}
