package balance

import (
	"context"
	"errors"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

var (
	errNoBackend    = errors.New("the route has no backend")
	errRefusedShare = errors.New("the route refuses this share of its connections")
)

// Dialer connects to the backends of a tcp or udp route. It is safe for concurrent use.
type Dialer struct {
	// Leases, if set before the first Dial, has an entry for each backend, which is nil unless that is revocable.
	Leases []context.Context

	network string
	weights *Weights
	// groups has nil for a share that is refused.
	groups []*Group[*target]
}

// target is a member of a Dialer's group.
type target struct {
	dial proxy.DialFunc
	// life ends when the member leaves.
	life context.Context
	end  context.CancelFunc
}

func (t *target) Retire() { t.end() }

// NewDialer returns a dialer that must be closed. backends has an entry for each of refs.
func NewDialer(
	network string, refs []envelope.BackendRef, backends []envelope.Backend, directory *Directory, dial proxy.DialFunc,
) *Dialer {
	d := &Dialer{network: network, weights: NewWeights(refs)}
	open := func(endpoint Endpoint) *target {
		t := &target{dial: endpoint.Dialer(dial)}
		t.life, t.end = context.WithCancel(context.Background())
		return t
	}
	d.groups = make([]*Group[*target], len(backends))
	for i, backend := range backends {
		if refs[i].Status == 0 {
			d.groups[i] = NewGroup(backend, directory, open)
		}
	}
	return d
}

// Dial tries the endpoints of one backend until one connects or ctx ends. A UDP
// socket is closed when its endpoint leaves, since a busy flow never ends by itself.
func (d *Dialer) Dial(ctx context.Context) (net.Conn, error) {
	if len(d.groups) == 0 {
		return nil, errNoBackend
	}
	share := d.weights.Pick()
	switch {
	case d.groups[share] == nil && d.network == "udp":
		return newSink(), nil
	case d.groups[share] == nil:
		return nil, errRefusedShare
	}
	conn, err := d.connect(ctx, d.groups[share])
	if err != nil || d.Leases == nil || d.Leases[share] == nil {
		return conn, err
	}
	if cause := context.Cause(d.Leases[share]); cause != nil {
		conn.Close()
		return nil, cause
	}
	return proxy.Leased{Conn: conn, Lease: d.Leases[share]}, nil
}

func (d *Dialer) connect(ctx context.Context, group *Group[*target]) (net.Conn, error) {
	var tried []*Member[*target]
	failure := ErrNoEndpoint
	for m := group.Pick(nil); m != nil; m = group.Pick(tried) {
		conn, err := m.Connections.dial(ctx, d.network, m.Address)
		if socket, ok := conn.(*net.UDPConn); ok && err == nil && m.Key != "" {
			return &flowConn{socket, context.AfterFunc(m.Connections.life, func() { socket.Close() })}, nil
		}
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		m.Failed()
		failure = err
		tried = append(tried, m)
	}
	return nil, failure
}

// Close stops following the Services. Open TCP connections carry on.
func (d *Dialer) Close() {
	for _, group := range d.groups {
		if group != nil {
			group.Close()
		}
	}
}

// flowConn is a UDP socket that its endpoint's leaving closes.
type flowConn struct {
	*net.UDPConn
	unwatch func() bool
}

func (c *flowConn) Close() error {
	c.unwatch()
	return c.UDPConn.Close()
}

// sink is the backend of a refused UDP flow. If the flow failed instead, its next
// datagram would start another, and soon reach a share that is not refused.
type sink struct{ net.Conn }

func newSink() sink {
	silent, _ := net.Pipe()
	return sink{silent}
}

func (sink) Write([]byte) (int, error) { return 0, errRefusedShare }
