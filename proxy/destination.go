package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
)

// MaxBurst is how many bytes of one flow's datagrams should be able to wait, in each direction.
const MaxBurst = 512 << 10

// DialTimeout bounds the dial of a [Destination].
const DialTimeout = 10 * time.Second

// Destination is where a forwarder sends new TCP connections or UDP flows.
type Destination struct {
	// Target names it in logs and records.
	Target string
	// To is the host and port, if Target is a network of them.
	To netip.AddrPort
	// Dial must return when ctx ends, which is after 10 seconds at most. The
	// connection must outlive ctx.
	Dial func(ctx context.Context) (net.Conn, error)
	// ProxyProtocol starts each TCP connection with a PROXY v2 header, which
	// gives the addresses of the accepted one.
	ProxyProtocol bool
	// Gate, if set, says who may use it. Nothing is dialled for anyone else.
	Gate *access.Gate
}

// ConnRecord describes a finished connection.
type ConnRecord struct {
	Target string
	// Peer is the caller's address and port.
	Peer string
	// To is as in a [Destination].
	To netip.AddrPort
	// Connected is false if the caller was refused, or the dial failed.
	Connected bool
	// BytesIn went from the peer to the backend, and BytesOut the other way.
	BytesIn, BytesOut int64
	Duration          time.Duration
	// Err is nil if both directions ended in good order.
	Err error
}
